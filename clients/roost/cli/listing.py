"""roost q, and roost history"""

import os.path
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from roost.classad import ClassAd, Expr, evaluate_attribute, format_ad
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, parser_for, whole_number
from roost.cli.output import AdPrinter, print_table, tell
from roost.client.pool import AsyncPool
from roost.formats.units import counted, duration, size
from roost.wire.jobs import Attributes, JobStatus

_SHARED = ("ClusterId", "ProcId", "Owner", "JobStatus", "RemoteWallClockTime", "Cmd", "Arguments")
_QUEUED = (*_SHARED, "QDate", "JobPrio", "RemoteHost", "HoldReason", "PausedFor")
_FINISHED = (*_SHARED, "EnteredCurrentStatus", "ExitCode", "ExitSignal", "MemoryUsage", "LastRemoteHost")
# A longer run of a cluster's jobs that are all in one state takes one row.
_LONGEST_RUN = 20
_DEFAULT_HISTORY_ROWS = 50
_COMMAND_WIDTH = 60


def q_command(arguments: list[str]) -> int:
    parser = parser_for(
        "q",
        f"List the jobs in the queue. More than {_LONGEST_RUN} of a cluster in one state share a row.",
        "",
        "12 --each",
        "--constraint 'JobStatus == 5' --json",
    )
    parser.add_argument("--each", action="store_true", help="a row for every job")
    options = _parse(parser, arguments)

    async def show(pool: AsyncPool) -> None:
        if (ads := await _fetch(pool, options, _QUEUED, finished=False)) is None:
            return
        headings = ("ID", "OWNER", "STATE", "SUBMITTED", ">RUN", ">PRIO", "MACHINE", "COMMAND", "REASON")
        runs, states = [list(run) for _, run in groupby(ads, _standing)], Counter[str]()
        if ads:
            print_table(headings, list(_queue_rows(runs, options.each)))
        for run in runs:
            states[_state(run[0])] += len(run)
        totals = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
        print(f"{counted(len(ads), 'job')}: {totals}." if ads else "No jobs are in the queue.")
        switches = await pool.switch_queue()
        if switches.closed:
            print("The queue is closed to new jobs.")
        if switches.paused:
            print("The queue is paused: nothing starts.")

    with_pool(show)
    return 0


def history_command(arguments: list[str]) -> int:
    parser = parser_for(
        "history",
        f"List finished jobs, newest first. The table has by default the last {_DEFAULT_HISTORY_ROWS}.",
        "",
        "12 --json",
        "--constraint 'ExitCode != 0' --limit 10",
    )
    options = _parse(parser, arguments)
    chose = options.ids or options.all or options.constraint or options.limit or options.json or options.long
    options.limit = options.limit if chose else _DEFAULT_HISTORY_ROWS

    async def show(pool: AsyncPool) -> None:
        ads = await _fetch(pool, options, _FINISHED, finished=True)
        if ads:
            headings = ("ID", "OWNER", "RESULT", "ENDED", ">RUN", ">MEMORY", "MACHINE", "COMMAND")
            print_table(headings, list(map(_history_row, ads)))
            if not chose and len(ads) == _DEFAULT_HISTORY_ROWS:
                tell(f"These are the last {_DEFAULT_HISTORY_ROWS}; --all lists every one.")
        elif ads is not None:
            print("No finished jobs.")

    with_pool(show)
    return 0


def _parse(parser: ArgumentParser, arguments: list[str]) -> Namespace:
    add_selection(parser)
    parser.add_argument("--limit", type=whole_number(1), metavar="N", help="list at most N jobs")
    parser.add_argument("-l", "--long", action="store_true", help="print each job's whole ad")
    parser.add_argument("--attributes", metavar="A,B", help="with --json or --long, only these")
    return parser.parse_intermixed_args(arguments)


async def _fetch(
    pool: AsyncPool, options: Namespace, columns: tuple[str, ...], finished: bool
) -> list[Attributes] | None:
    """The ads for a table. Other forms are printed as they come, and give None."""
    as_table = not (options.json or options.long)
    names = columns if as_table else options.attributes and options.attributes.replace(",", " ").split()
    pages = pool.scan(
        options.ids or None,
        constraint=options.constraint,
        attributes=names,
        finished=finished,
        limit=options.limit,
    )
    if as_table:
        return [ad async for page in pages for ad in page]
    printer = AdPrinter()
    async for page in pages:
        if options.json:
            printer.add(page)
        else:
            print("".join(format_ad(ad) + "\n" for ad in page), end="")
    if options.json:
        printer.close()
    return None


def _queue_rows(runs: list[list[Attributes]], each: bool) -> Iterator[list[str]]:
    for run in runs:
        if each or len(run) <= _LONGEST_RUN:
            yield from map(_queue_row, run)
            continue
        name, owner, state, date, _, priority, where, *rest = _queue_row(run[0])
        longest = _run_time(max(run, key=_seconds))
        machines = {_machine(ad, "RemoteHost") for ad in run} if where else ()
        where = counted(len(machines), "machine") if len(machines) > 1 else where
        ids, state = f"{name}-{run[-1]['ProcId']}", f"{len(run):,} {state}"
        yield [ids, owner, state, date, longest, priority, where, *rest]


def _standing(ad: Attributes) -> object:
    return ad["ClusterId"], ad["JobStatus"], ad.get("HoldReason"), ad.get("PausedFor")


def _queue_row(ad: Attributes) -> list[str]:
    return [
        *_identity(ad),
        _state(ad),
        _date(ad, "QDate"),
        _run_time(ad),
        _text(ad, "JobPrio"),
        _machine(ad, "RemoteHost"),
        _command(ad),
        _text(ad, "HoldReason") or _text(ad, "PausedFor"),
    ]


def _history_row(ad: Attributes) -> list[str]:
    if ad["JobStatus"] == JobStatus.REMOVED:
        result = "removed"
    else:
        result = f"signal {ad['ExitSignal']}" if "ExitSignal" in ad else f"exit {ad.get('ExitCode', '')}"
    memory = size(used) if isinstance(used := ad.get("MemoryUsage"), int) else ""
    return [
        *_identity(ad),
        result,
        _date(ad, "EnteredCurrentStatus"),
        _run_time(ad),
        memory,
        _machine(ad, "LastRemoteHost"),
        _command(ad),
    ]


def _identity(ad: Attributes) -> tuple[str, str]:
    return f"{ad['ClusterId']}.{ad['ProcId']}", str(ad["Owner"])


def _state(ad: Attributes) -> str:
    status = ad["JobStatus"]
    return "paused" if status == JobStatus.RUNNING and "PausedFor" in ad else _STATE_NAMES[status]


def _text(ad: Attributes, name: str) -> str:
    value = ad.get(name, "")
    return str(evaluate_attribute(name, ClassAd(ad)) if type(value) is Expr else value)


def _command(ad: Attributes) -> str:
    line = f"{os.path.basename(_text(ad, 'Cmd'))} {_text(ad, 'Arguments')}".strip()
    return line if len(line) <= _COMMAND_WIDTH else f"{line[: _COMMAND_WIDTH - 3]}..."


def _machine(ad: Attributes, name: str) -> str:
    return _text(ad, name).rpartition("@")[2]


def _seconds(ad: Attributes) -> float:
    return seconds if isinstance(seconds := ad.get("RemoteWallClockTime"), float) else 0.0


def _run_time(ad: Attributes) -> str:
    return duration(seconds) if (seconds := _seconds(ad)) else ""


def _date(ad: Attributes, name: str) -> str:
    return _clock(at) if isinstance(at := ad.get(name), int) else ""


@lru_cache(maxsize=1024)
def _clock(at: int) -> str:
    return time.strftime("%m-%d %H:%M:%S", time.localtime(at))


_STATE_NAMES: dict[object, str] = {status: status.name.lower() for status in JobStatus}
