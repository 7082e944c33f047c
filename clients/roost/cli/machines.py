"""roost drain, undrain and off"""

import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import suppress

from roost.classad import ClassAd
from roost.cli.bars import progress_bar
from roost.cli.connection import with_pool
from roost.cli.control import report_silence
from roost.cli.options import add_haste, add_selection, chosen, parser_for, seconds
from roost.cli.output import print_json, tell
from roost.cli.status import machine_names
from roost.client.master import Master
from roost.client.pool import AsyncPool
from roost.formats.home import Home
from roost.formats.units import counted
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.jobs import Haste
from roost.wire.machines import Ordered

_POLL_SECONDS = 0.1
_NAMED_JOBS = 10
_FLAGS = """Say what should become of running jobs:
  roost down --peaceful   let them finish
  roost down --graceful   vacate them; they start again after `roost up`
  roost down --fast       kill them now; they start again after `roost up`"""


def drain_command(arguments: list[str]) -> int:
    about = (
        "Start nothing more on machines. Running jobs finish however long they take. It survives restarts."
    )
    parser = parser_for("drain", about, "node1 --reason 'new disk' --wait", "--all --deadline 3600")
    add_selection(parser, "machine")
    parser.add_argument("--reason", default="", help="shown by `roost status`")
    parser.add_argument(
        "--deadline", type=seconds, metavar="S", help="vacate what still runs after so many seconds"
    )
    parser.add_argument("--wait", action="store_true", help="return once the last job has left")
    options = parser.parse_intermixed_args(arguments)

    async def drain(pool: AsyncPool) -> Ordered:
        ordered = await pool.drain(
            await _named(pool, parser, options), reason=options.reason, deadline=options.deadline
        )
        _report(options, "Draining", ordered)
        if options.wait:
            await _follow(pool, ordered, lambda slot: "JobId" in slot or slot.get("Draining") is not True)
            if not options.json:
                print("Drained.")
        return ordered

    return int(bool(with_pool(drain).silent))


def undrain_command(arguments: list[str]) -> int:
    parser = parser_for("undrain", "Let drained machines take jobs again.", "node1", "--all")
    add_selection(parser, "machine")
    options = parser.parse_intermixed_args(arguments)

    async def undrain(pool: AsyncPool) -> Ordered:
        return await pool.undrain(await _named(pool, parser, options))

    _report(options, "Undrained", ordered := with_pool(undrain))
    return int(bool(ordered.silent))


def off_command(arguments: list[str]) -> int:
    parser = parser_for(
        "off",
        "Turn off the whole pool in order: workers, the queue once it has every result, the rest.\n"
        "With machines named, only those. It is peaceful by default, and carries on if interrupted.\n"
        "`roost up` starts again whatever was turned off.",
        "--peaceful",
        "node1 node2 --fast",
        "--schedd",
    )
    add_selection(parser, "machine")
    add_haste(parser)
    parser.add_argument(
        "--schedd", action="store_true", help="stop only the queue, once its running jobs end"
    )
    options = parser.parse_intermixed_args(arguments)
    some = options.ids or options.constraint is not None
    if options.schedd and (some or options.haste not in (None, Haste.PEACEFUL)):
        parser.error("--schedd waits for running jobs, and takes no machines, --graceful or --fast")

    async def turn_off(pool: AsyncPool) -> int:
        master = Master(pool.home)
        if options.schedd:
            await pool.stop_queue()
            done = "stops once its running jobs have ended" if pool.home.joined else "is off"
            while not pool.home.joined and any(process.role == "schedd" for process in master.processes()):
                await asyncio.sleep(_POLL_SECONDS)
            print_json({"schedd": "off"}) if options.json else print(f"The schedd {done}.")
            return 0
        names = await _named(pool, parser, options) if some else None
        ordered = await pool.turn_off(options.haste or Haste.PEACEFUL, names)
        _report(options, "Turning off", ordered)
        with suppress(UnreachableError):
            await _follow(pool, ordered, lambda slot: True, over=lambda: not master.is_running())
        if names is None and not pool.home.joined:
            await asyncio.to_thread(master.outlast)
        if not options.json:
            print("The pool is off." if names is None else "Off.")
        return int(bool(ordered.silent))

    return with_pool(turn_off)


def mind_running_jobs(machines: set[str], haste: Haste | None) -> None:
    """Refuses to go on unless told what is to become of them."""
    if (home := Home.locate()).joined and not home.user_file.exists():
        # A worker's login cannot read the queue.
        if haste is None:
            raise RefusedError(f"jobs may be running on this worker.\n{_FLAGS}")
        tell("Waiting for any running jobs to end.")
        return
    try:
        ads = with_pool(
            lambda pool: pool.jobs(
                constraint="CurrentHosts > 0 && IsWorkflow =!= true",
                attributes=["ClusterId", "ProcId", "RemoteHost", "AllRemoteHosts"],
            )
        )
    except UnreachableError as error:
        if haste is None:
            raise RefusedError(f"cannot tell whether jobs are running, as {error}\n{_FLAGS}") from None
        return
    jobs = [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads if machines & _machines_of(ad)]
    if jobs and haste is None:
        raise RefusedError(f"{counted(len(jobs), 'job')} running ({_listed(jobs)}).\n{_FLAGS}")
    if jobs:
        tell(f"Waiting for {counted(len(jobs), 'job')} to end ({_listed(jobs)}).")


def _machines_of(job: ClassAd) -> set[str]:
    slots = str(job.get("AllRemoteHosts") or job.get("RemoteHost", "")).split(",")
    return {slot.rpartition("@")[2] for slot in slots}


async def _named(pool: AsyncPool, parser: ArgumentParser, options: Namespace) -> list[str]:
    names, constraint = chosen(parser, options)
    if names and constraint is None:
        return [name.rpartition("@")[2] for name in names]
    found = machine_names(await pool.slots(names, constraint=constraint, attributes=["Machine"]))
    if not found:
        raise RefusedError("no machine matches")
    return found


def _report(options: Namespace, doing: str, ordered: Ordered) -> None:
    if options.json:
        print_json({"machines": ordered.machines, "silent": ordered.silent})
    else:
        print(f"{doing} {counted(len(ordered.machines), 'machine')}.", flush=True)
    report_silence(ordered.silent)


async def _follow(
    pool: AsyncPool,
    ordered: Ordered,
    pending: Callable[[ClassAd], bool],
    over: Callable[[], bool] = lambda: False,
) -> None:
    names = sorted(set(ordered.machines) - set(ordered.silent))
    most, told = 0, set[str]()
    with progress_bar("Jobs ended") as show:
        while names and not over():
            slots = await pool.slots(names, attributes=["Machine", "JobId", "Activity", "Draining"])
            names = machine_names(filter(pending, slots))
            jobs = {str(slot["JobId"]): slot["Activity"] for slot in slots if "JobId" in slot}
            most = max(most, len(jobs))
            show(most - len(jobs), most, f"on {counted(len(names), 'machine')}")
            if stopped := [
                job for job, activity in jobs.items() if activity == "Suspended" and job not in told
            ]:
                told.update(stopped)
                tell(f"Waiting for jobs that are suspended or paused: {_listed(stopped)}")
            await asyncio.sleep(_POLL_SECONDS if names else 0)


def _listed(jobs: list[str]) -> str:
    return ", ".join(jobs[:_NAMED_JOBS]) + (", ..." if jobs[_NAMED_JOBS:] else "")
