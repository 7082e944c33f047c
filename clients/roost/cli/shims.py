"""roost shims"""

import os
import shlex
import sys
from pathlib import Path

from roost.cli.options import parser_for
from roost.cli.output import plain, print_json
from roost.condor.main import COMMANDS
from roost.wire.errors import RefusedError

_MARK = "# Written by `roost shims`."
_LONGEST_INTERPRETER = 120
_COMMAND = """{opening}
{mark}
import sys

from roost.condor.main import start

sys.exit(start({name!r}))
"""
# The program's own packages come first; Roost's environment supplies only what that one lacks.
_MODULE = """{mark}
import site
import sys
from importlib import import_module, util

if not (util.find_spec("roost") and util.find_spec("roost.condor")):
    if sys.implementation.cache_tag != {tag!r}:
        raise ImportError("Roost's {name} needs Roost installed for this Python, or Python {version}")
    site.addsitedir({packages!r})
sys.modules[__name__] = import_module("roost.condor.bindings.{name}")
"""


def shims_command(arguments: list[str]) -> int:
    parser = parser_for(
        "shims",
        "Write condor_submit, condor_q and HTCondor's other commands into a folder.\n"
        "With it on PATH, scripts and workflow tools use Roost. HTCondor's own are never overwritten.",
        "~/roost-shims",
        "~/roost-shims --python",
    )
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--python",
        action="store_true",
        help="also write stand-ins for htcondor2 and classad2 into DIR/python",
    )
    options = parser.parse_args(arguments)
    folder = Path(os.path.abspath(options.folder))
    commands = {folder / f"condor_{name}": _command(name) for name in COMMANDS}
    modules = {folder / "python" / f"{name}.py": _module(name) for name in ("htcondor2", "classad2")}
    files = commands | modules if options.python else commands
    for path in files:
        if os.path.lexists(path) and not _is_ours(path):
            raise RefusedError(f"{path} exists, and `roost shims` did not write it; choose another folder")
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := path.with_name(f".{path.name}.{os.getpid()}")).write_text(text)
        draft.chmod(0o755 if path in commands else 0o644)
        draft.replace(path)
    if options.json:
        print_json({"files": list(map(str, files))})
        return 0
    print(f"Wrote {len(commands)} commands. To use them:")
    print(plain(f'  export PATH={shlex.quote(str(folder))}:"$PATH"'))
    if options.python:
        print(
            plain(f'  export PYTHONPATH={shlex.quote(str(folder / "python"))}"${{PYTHONPATH:+:$PYTHONPATH}}"')
        )
    return 0


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(8192)


def _command(name: str) -> str:
    python = sys.executable
    opening = f"#!{python} -P"
    # A first line cannot hold every path. A shell can, but drops some variables that `getenv` should pass on.
    if len(python) > _LONGEST_INTERPRETER or shlex.quote(python) != python:
        opening = f"#!/bin/sh\n''':'\nexec {shlex.quote(python)} -P \"$0\" \"$@\"\n'''"
    return _COMMAND.format(opening=opening, mark=_MARK, name=name)


def _module(name: str) -> str:
    import msgspec

    return _MODULE.format(
        mark=_MARK,
        name=name,
        tag=sys.implementation.cache_tag,
        version="{}.{}".format(*sys.version_info),
        packages=str(Path(msgspec.__file__).parent.parent),
    )
