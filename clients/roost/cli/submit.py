import json, os, sys, time, getpass
from pathlib import Path
from roost.cli.options import parser_for
from roost.classad import to_json
from roost.formats.submit import SubmitContext, read_submit
def submit_command(argv):
    p = parser_for("submit", "")
    p.add_argument("words", nargs="*"); p.add_argument("--dry-run", action="store_true")
    p.add_argument("-a", action="append", default=[]); p.add_argument("-queue"); p.add_argument("-file")
    o = p.parse_intermixed_args(argv)
    name = o.file or [w for w in o.words if "=" not in w][0]
    context = SubmitContext(cwd=Path.cwd(), environ=os.environ, owner=getpass.getuser(), now=int(time.time()), dry_run=True)
    s = read_submit(Path(name).read_text(encoding="utf-8-sig"), name, context, overrides=[w for w in o.words if "=" in w], append=o.a, queue=o.queue).jobs(1)
    for w in s.warnings: print(w, file=sys.stderr)
    print(json.dumps([{"ClusterId": 1, "ProcId": i} | {k: to_json(v) for k, v in s.table.row(i).items()} for i in range(s.table.count)]))
    return 0
