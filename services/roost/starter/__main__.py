import sys
from pathlib import Path

from roost.starter.template import serve_template

serve_template(Path(sys.argv[1]))
