import json, os
from pathlib import Path
from roost.cli.options import parser_for
from roost.formats.config import load_config
def config_command(argv):
    p = parser_for("config", "")
    p.add_argument("action"); p.add_argument("names", nargs="+"); p.add_argument("--file", type=Path)
    o = p.parse_intermixed_args(argv)
    c = load_config(o.file, environ=os.environ)
    print(json.dumps({n: c.get(n) for n in o.names}))
    return 0
