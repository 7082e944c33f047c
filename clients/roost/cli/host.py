"""roost up, restart, down, ps and reconfig"""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from roost.cli.network import add_network, chosen_network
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
        "--detach --listen 10.0.0.1 --workers 0",
    )
    parser.add_argument("-d", "--detach", action="store_true", help="return once jobs can run")
    home = Home.locate()
    master = Master(home, tell)
    running = master.is_running()
    options, launch = _parse_launch(parser, arguments, home, running)
    if running and launch != last_launch(home):
        raise RefusedError(
            f"Roost is already running in {home.root} with other options; `roost restart` takes them"
        )
    if not (options.detach or running):
        command = master.command(launch)
        os.execv(command[0], command)
    started = master.bring_up(launch)
    if options.json:
        print_json({"home": str(home.root), "started": started})
    elif master.trouble() is None:
        what = f"Roost on {home.host}" if home.joined else f"The pool in {home.root}"
        print(f"{what} is {'up' if started else 'already up'}; `roost down` stops it.")
    return 0


def restart_command(arguments: list[str]) -> int:
    about = (
        "Restart every daemon on this host while its jobs run on, as after an upgrade.\n"
        "They start under the Python of this command, with any options of `roost up`."
    )
    home = Home.locate()
    parser = parser_for("restart", about, "", "--listen 10.0.0.1")
    options, launch = _parse_launch(parser, arguments, home, running=True)
    Master(home, tell).restart(launch)
    print_json({"restarted": True}) if options.json else print("Roost has restarted.")
    return 0


def _parse_launch(
    parser: ArgumentParser, arguments: list[str], home: Home, running: bool
) -> tuple[Namespace, Launch]:
    parser.add_argument(
        "--workers", type=whole_number(0, _MAX_WORKERS), metavar="N", help="named node1 to nodeN"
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
    add_network(parser)
    options = parser.parse_args(arguments)
    last, overrides = last_launch(home), dict(options.set)
    if home.joined and options.workers is not None:
        parser.error("a machine that has joined a pool is one worker")
    network = chosen_network(parser, options, home, last.network)
    workers = last.workers if options.workers is None else options.workers
    if not (workers or network):
        parser.error("a personal pool needs a worker; give --workers 1")
    overrides = last.overrides if running and not overrides else overrides
    return options, Launch(
        workers, options.cpus or last.cpus, options.memory or last.memory_mb, overrides, network
    )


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
        patient = options.haste in (None, Haste.PEACEFUL)
        if patient and (machines := {p.name for p in master.processes() if p.role == "starter"}):
            from roost.cli.machines import mind_running_jobs

            mind_running_jobs(machines, options.haste)
        master.stop(options.haste or Haste.PEACEFUL)
    if options.json:
        print_json({"stopped": running})
    else:
        print("Roost has stopped." if running else "Roost is not running.")
    return 0


def ps_command(arguments: list[str]) -> int:
    parser = parser_for("ps", "List Roost's processes on this host.", "", "--json", "--check")
    parser.add_argument(
        "--check", action="store_true", help="fail, and say why, unless all of them are ready"
    )
    options = parser.parse_args(arguments)
    master = Master(Home.locate())
    if options.check and (trouble := master.trouble()):
        raise RefusedError(trouble)
    processes = master.processes()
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
