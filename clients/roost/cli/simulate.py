"""`roost simulate`. The simulator has the services' cores in it, so it runs as a process of its own."""

import re
import subprocess
import sys
from argparse import ArgumentParser, ArgumentTypeError
from typing import TYPE_CHECKING, get_args

import msgspec

from roost.cli.options import parser_for, whole_number
from roost.cli.output import print_json, print_table, tell
from roost.formats.units import counted, duration
from roost.wire.errors import RefusedError, RoostError
from roost.wire.jobs import Attributes
from roost.wire.message import Refusal
from roost.wire.simulation import MAX_MACHINES, Hardware, Limits, Simulate, Simulated

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

_MACHINES = re.compile(r"([1-9]\d{0,8})x([1-9]\d{0,5})(?::([1-9]\d{0,8})?(?::(\d{1,3}))?)?", re.I | re.ASCII)
# What ran, where its files went, and rules about real time and real results. None bears on placement.
_NOT_REPLAYED = re.compile(
    r"env(ironment)?|arg(ument)?s|iwd|in|out|err|userlog.*|dagmannodeslog|transfer(in|out).*|periodic.*|onexit.*"
    r"|timerremove|cron.*|deferral.*|jobnotification|jobmaterialize.*|jobmaxretries|jobsuccessexitcode",
    re.IGNORECASE,
)
# A slot's state, as opposed to what its machine is.
_OF_THE_MOMENT = re.compile(
    r"(total|totalslot|child|assigned|available)?(cpus|memory|disk|gpus)|name|state|activity|entered.*|slot.*"
    r"|(partitionable|dynamic)slot|remote.*|job(id|start)|drain.*|isowner|.*loadavg|.*idle|clock.*|mycurrenttime",
    re.IGNORECASE,
)


def simulate_command(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.history == (options.trace is not None):
        parser.error("give a trace or --history, one of the two")
    if options.constraint is not None and not options.history:
        parser.error("--constraint goes with --history")
    source, machines = options.trace, options.machines or []
    if sum(kind.count for kind in machines) > MAX_MACHINES:
        parser.error(f"at most {MAX_MACHINES:,} machines can be simulated")
    if options.history:
        from roost.cli.connection import with_pool

        newest = options.jobs and options.skip + options.jobs
        source, own = with_pool(lambda pool: _read_pool(pool, options.constraint, newest))
        source, options.skip, machines = source[options.skip :], 0, machines or own
        if not machines:
            raise RefusedError("the pool has no machines now; give --machines")
    policies = list(dict.fromkeys(options.policies or ("current", "fifo", "easy")))
    window = options.skip, options.jobs, options.load
    request = Simulate(policies, source, machines, *window, options.limits, options.pausable, options.plot)
    result = _ask(request)
    print_json(result) if options.json else _print(result)
    return 0


def _parser() -> ArgumentParser:
    parser = parser_for(
        "simulate",
        "Replay a workload through Roost's own scheduler on a virtual clock, to compare policies.\n"
        "A policy is a configuration file; KEY=VALUE[;KEY=VALUE] on top of this home's configuration;\n"
        "or one of: current, defaults, pause, kill (preemption), fifo, easy (backfill), recorded.",
        "--history --try current --try PREEMPT_BY=fairshare --plot trial.svg",
        "HPC2N-2002.swf.gz --machines 120x2 --jobs 3000 --try new.conf --try easy",
    )
    add = parser.add_argument
    add("trace", nargs="?", metavar="TRACE", help="a Standard Workload Format file, or its .gz")
    add("--history", action="store_true", help="replay this pool's finished jobs on its machines")
    add("--constraint", metavar="EXPR", help="only finished jobs for which this expression is true")
    add("--try", dest="policies", action="append", metavar="POLICY", help="default: current, fifo and easy")
    add("--machines", type=_hardware, action="append", metavar="NxCORES[:MB[:GPUS]]", help="may be repeated")
    add("--jobs", type=whole_number(1), metavar="N", help="only a trace's first N jobs, or history's last N")
    add("--skip", type=whole_number(0), default=0, metavar="N", help="pass over so many before those")
    add("--load", type=_factor, default=1.0, metavar="FACTOR", help="submit jobs so many times as fast")
    add("--limits", choices=get_args(Limits), default="recorded", help="the jobs' time limits")
    add("--unpausable", dest="pausable", action="store_false", help="as if no job could be paused")
    add("--plot", metavar="FILE", help="draw the results as SVG")
    return parser


def _hardware(text: str) -> Hardware:
    if not (found := _MACHINES.fullmatch(text)):
        raise ArgumentTypeError(
            f"{text!r} is not a count and a size, such as 16x8, 16x8:32768 or 2x8:32768:4"
        )
    return Hardware(int(found[1]), int(found[2]), int(found[3] or 0) or None, int(found[4] or 0))


def _factor(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 0.001 <= float(text) <= 1e6):
        raise ArgumentTypeError(f"{text!r} is not a number from 0.001 to 1,000,000")
    return float(text)


async def _read_pool(
    pool: "AsyncPool", constraint: str | None, newest: int | None
) -> tuple[list[Attributes], list[Hardware]]:
    from roost.client.overview import summarize_slots

    jobs = []
    async for page in pool.scan(constraint=constraint, finished=True, limit=newest):
        dropped = {name for name in set[str]().union(*page) if _NOT_REPLAYED.fullmatch(name)}
        jobs += [{name: value for name, value in ad.items() if name not in dropped} for ad in page]
    machines = []
    for machine in summarize_slots(await pool.slots()):
        ad = {name: value for name, value in machine.slots[0].items() if not _OF_THE_MOMENT.fullmatch(name)}
        sizes = (int(use.total) for use in (machine.cpus, machine.memory_mb, machine.gpus))
        machines.append(Hardware(1, next(sizes), next(sizes), next(sizes), ad))
    return jobs, machines


def _ask(request: Simulate) -> Simulated:
    # -P, so that no file in the current folder is taken for a module.
    command = [sys.executable, "-P", "-m", "roost.simulate"]
    done = subprocess.run(command, input=msgspec.msgpack.encode(request), stdout=subprocess.PIPE)
    if done.returncode:
        raise RoostError(f"the simulator ended with status {done.returncode}")
    reply: Simulated | Refusal = msgspec.msgpack.decode(done.stdout, type=Simulated | Refusal)
    if isinstance(reply, Refusal):
        raise RefusedError(reply.reason)
    return reply


def _print(result: Simulated) -> None:
    print(
        f"{counted(result.jobs, 'job')} of {counted(result.users, 'user')} on "
        f"{counted(result.machines, 'machine')} with {counted(result.cores, 'core')}; "
        f"offered load {result.offered_load:.0%}\n"
    )
    headings = ["POLICY", ">USED", ">MEAN WAIT", ">MEDIAN", ">95%", ">LONGEST", ">BY CORE", ">BY USER"]
    rows = []
    for one in result.policies:
        waits = one.mean_wait_seconds, one.median_wait_seconds, one.p95_wait_seconds, one.longest_wait_seconds
        row = [one.policy, f"{one.utilisation:.1%}"]
        row += map(duration, (*waits, one.core_wait_seconds, one.user_wait_seconds))
        row += [
            f"{one.mean_slowdown:,.1f}",
            f"{one.lost_core_hours:,.1f}",
            f"{one.kills:,}",
            f"{one.pauses:,}",
        ]
        rows.append([*row, f"{one.unfinished:,}" if one.unfinished else ""])
    print_table([*headings, ">SLOWDOWN", ">LOST CORE-H", ">KILLS", ">PAUSES", ">UNFINISHED"], rows)
    for reason, count in result.left_out.items():
        tell(f"Left out: {counted(count, 'job')} {reason}.")
