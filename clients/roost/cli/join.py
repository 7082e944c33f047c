"""roost join"""

import asyncio
import getpass
import sys
from pathlib import Path

from roost.cli.options import parser_for
from roost.cli.output import print_json, tell
from roost.client.joining import join
from roost.client.master import Master
from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.settings.sources import home_config, last_launch
from roost.wire.membership import Token

_SHOWN = {
    "user": ("UID_DOMAIN", "FILESYSTEM_DOMAIN"),
    "worker": ("UID_DOMAIN", "FILESYSTEM_DOMAIN", "EXECUTE"),
}


def join_command(arguments: list[str]) -> int:
    about = (
        "Make this machine a worker, or this account a user, of a token's pool, and start Roost.\n"
        "Without TOKEN or --file it is read from standard input, which keeps it out of the list of processes."
    )
    parser = parser_for("join", about, "", "< token", "--file /run/secrets/token --no-start")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("token", nargs="?", metavar="TOKEN")
    source.add_argument("--file", type=Path, help="read the token from this file")
    parser.add_argument("--name", help="with a reusable token, the worker's name; by default the host's")
    parser.add_argument("--execute", type=Path, metavar="DIR", help="a local folder for jobs' sandboxes")
    parser.add_argument("--no-start", action="store_true", help="leave `roost up` to a service manager")
    parser.add_argument("--if-needed", action="store_true", help="do nothing if this home has joined already")
    options = parser.parse_args(arguments)
    token, home = Token.read(_token_text(options.token, options.file)), Home.locate()
    if options.if_needed and (home.worker_file if token.kind == "worker" else home.user_file).exists():
        return 0
    if token.reusable and options.token not in (None, "-"):
        parser.error(
            "other accounts can read a command line; give a reusable token by --file or standard input"
        )
    if options.name and not token.reusable:
        parser.error("this token has the name in it; --name goes with a reusable one")
    address = asyncio.run(join(home, token, options.name, options.execute)).credentials.address
    config = home_config(
        home, last_launch(home), "STARTD" if token.kind == "worker" else "SUBMIT", address.name
    )
    settings = {name: value for name in _SHOWN[token.kind] if (value := config.get(name))}
    if options.json:
        print_json({"kind": token.kind, "name": address.name, "settings": settings})
    else:
        print(
            f"Joined as the {token.kind} {address.name}.",
            *(f"  {n} = {v}" for n, v in settings.items()),
            sep="\n",
        )
        print("Jobs' files are transferred between hosts whose FILESYSTEM_DOMAIN differs.", flush=True)
    if not options.no_start:
        master = Master(home, tell)
        (master.restart if master.is_running() else master.bring_up)(last_launch(home))
        if token.kind == "worker" and not options.json:
            print("Roost is running here, and takes jobs; `roost down` stops it.")
    return 0


def _token_text(argument: str | None, file: Path | None) -> str:
    if file:
        return read_file(file)
    if argument not in (None, "-"):
        return argument or ""
    return getpass.getpass("Token: ") if sys.stdin.isatty() else sys.stdin.buffer.read().decode("utf-8-sig")
