"""roost config"""

import os
from functools import partial
from pathlib import Path

from roost.cli.options import parser_for
from roost.cli.output import plain, print_json, tell
from roost.formats.config import Config, load_config
from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.settings.sources import home_config, last_launch
from roost.wire.errors import RefusedError

_DAEMONS = ("MASTER", "SCHEDD", "SHADOW", "NEGOTIATOR", "COLLECTOR", "STARTD", "STARTER", "DAGMAN", "SUBMIT")


def config_command(arguments: list[str]) -> int:
    parser = parser_for(
        "config",
        "get     print settings as they expand; with no names, all that are set\n"
        "check   find bad values, misspelt settings and policies that cannot work\n"
        "push    check a file, and make it the configuration beneath every host's own, in a shared pool\n"
        "pull    print that configuration",
        "get NUM_CPUS START",
        "check --file new.conf",
        "push pool.conf",
    )
    parser.add_argument("action", choices=("get", "check", "push", "pull"))
    parser.add_argument("names", nargs="*", metavar="NAME", help="settings to get, or the file to push")
    parser.add_argument("--file", type=Path, help="read this file, and not the pool's roost.conf")
    options = parser.parse_intermixed_args(arguments)
    home = Home.locate()
    if options.action == "pull":
        return _pull(options.json)
    if options.action == "push" and not options.file:
        if len(options.names) != 1:
            parser.error("push takes one file")
        options.file = Path(options.names[0])

    def from_file(subsystem: str | None, local_name: str | None) -> Config:
        return load_config(options.file, environ=os.environ, subsystem=subsystem, local_name=local_name)

    load = from_file if options.file else partial(home_config, home, last_launch(home))
    if options.action == "get":
        return _get(load(None, None), options.names, options.json)

    from roost.formats.settings.host import read_host_settings

    workers = _machines_named(load(None, None)) if options.file else last_launch(home).workers
    advice = read_host_settings(load, workers).advice
    mistakes = any(item.is_mistake for item in advice)
    if options.action == "push":
        for item in advice:
            tell(str(item))
        if mistakes:
            raise RefusedError("nothing was pushed")
        return _push(options.file, options.json)
    if options.json:
        print_json([item._asdict() for item in advice])
    else:
        print(*(plain(str(item)) for item in advice), *([] if mistakes else ["No mistakes found."]), sep="\n")
    return int(mistakes)


def _machines_named(config: Config) -> list[str]:
    """This host, and each `node7` of a `node7.START`, whose own settings need checking too."""
    prefixes = {name.rpartition(".")[0] for name in config.assigned()} - {"", *_DAEMONS}
    return [config.get("HOSTNAME") or "localhost", *sorted(prefixes)]


def _push(file: Path, as_json: bool) -> int:
    from roost.cli.connection import with_pool
    from roost.client.membership import push_config

    revision = with_pool(lambda pool: push_config(pool, read_file(file))).revision
    if as_json:
        print_json({"revision": revision})
    else:
        print(
            f"The pool's configuration is at revision {revision}; `roost status` shows which workers have it."
        )
    return 0


def _pull(as_json: bool) -> int:
    from roost.cli.connection import with_pool
    from roost.client.membership import pool_config

    config = with_pool(pool_config)
    print_json({"revision": config.revision, "text": config.text}) if as_json else print(config.text, end="")
    return 0


def _get(config: Config, names: list[str], as_json: bool) -> int:
    values = {name: config.get(name) for name in names or sorted(config.assigned())}
    if as_json:
        print_json(values)
        return 0
    for name, value in values.items():
        if value is None and names:
            tell(f"roost: {name} is not defined")
        else:
            print(value if len(names) == 1 else f"{name} = {value or ''}")
    return int(bool(names) and None in values.values())
