"""roost up, down, ps and reconfig"""

import os
from argparse import ArgumentTypeError

from roost.cli.options import add_haste, parser_for, whole_number
from roost.cli.output import print_json, print_table, tell
from roost.client.master import Master
from roost.formats.home import Home
from roost.formats.settings.sources import last_launch
from roost.wire.errors import RefusedError
from roost.wire.host import Launch
from roost.wire.jobs import Haste

_MAX_WORKERS = 256


def up_command(arguments: list[str]) -> int:
    parser = parser_for(
        "up",
        "Start a pool on this host, or whatever part of it was turned off.\n"
        "It stays in the foreground unless it is detached. --workers, --cpus and --memory are remembered.",
        "--detach",
        "--detach --workers 3 --cpus 4 --memory 8192",
        "--set PREEMPT_BY=jobprio",
    )
    parser.add_argument("-d", "--detach", action="store_true", help="return once jobs can run")
    parser.add_argument(
        "--workers", type=whole_number(1, _MAX_WORKERS), metavar="N", help="named node1 to nodeN"
    )
    parser.add_argument("--cpus", type=whole_number(1), metavar="N", help="for each worker")
    parser.add_argument("--memory", type=whole_number(1), metavar="MB", help="for each worker")
    parser.add_argument(
        "--set",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="override roost.conf until the next `up`",
    )
    options = parser.parse_args(arguments)
    home = Home.locate()
    master, last = Master(home, tell), last_launch(home)
    overrides = dict(options.set)
    running = master.is_running()
    launch = Launch(
        options.workers or last.workers,
        options.cpus or last.cpus,
        options.memory or last.memory_mb,
        last.overrides if running and not overrides else overrides,
    )
    if running and launch != last:
        raise RefusedError(f"a pool is already running in {home.root} with other options; `roost down` first")
    if not (options.detach or running):
        command = master.command(launch)
        os.execv(command[0], command)
    started = master.bring_up(launch)
    if options.json:
        print_json({"home": str(home.root), "started": started})
    else:
        print(f"The pool in {home.root} is {'up' if started else 'already up'}; `roost down` stops it.")
    return 0


def down_command(arguments: list[str]) -> int:
    about = (
        "Stop Roost on this host. The queue and history are kept.\nWhile jobs are running it needs a flag."
    )
    parser = parser_for("down", about, "", "--peaceful")
    add_haste(parser)
    options = parser.parse_args(arguments)
    master = Master(Home.locate(), tell)
    running = master.is_running()
    if running:
        if options.haste in (None, Haste.PEACEFUL) and any(p.role == "starter" for p in master.processes()):
            from roost.cli.machines import mind_running_jobs

            mind_running_jobs(options.haste)
        master.stop(options.haste or Haste.PEACEFUL)
    if options.json:
        print_json({"stopped": running})
    else:
        print("Roost has stopped." if running else "Roost is not running.")
    return 0


def ps_command(arguments: list[str]) -> int:
    options = parser_for("ps", "List Roost's processes on this host.", "", "--json").parse_args(arguments)
    processes = Master(Home.locate()).processes()
    if options.json:
        print_json(processes)
    else:
        print_table(("ROLE", "NAME", ">PID"), [[p.role, p.name, str(p.pid)] for p in processes])
    return 0


def reconfig_command(arguments: list[str]) -> int:
    about = "Read roost.conf again. No job is touched, and a bad file changes nothing."
    options = parser_for("reconfig", about, "").parse_args(arguments)
    Master(Home.locate(), tell).reconfigure()
    if options.json:
        print_json({"reconfigured": True})
    else:
        print("The new configuration is in force.")
    return 0


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    return name.strip(), value
