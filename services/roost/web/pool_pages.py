"""The pages about the pool as a whole: the queue, the machines and the users."""

import asyncio
from contextlib import suppress

from roost.client import RefusedError, UnreachableError
from roost.client.overview import Counts, Machine, standings, total_use
from roost.web import chart
from roost.web.rendering import PAGE_ROWS, Visit
from roost.web.usage import UsageLog
from roost.wire.batches import Batches
from roost.wire.sharing import SetAside

_SLOT_ATTRIBUTES = ("SlotType", "TotalJobRunTime", "MemoryUsage", "OpSys", "Arch", "DaemonStartTime")
_COLLECTOR_SECONDS = 2


async def queue(visit: Visit) -> str:
    pool, offset = visit.pool, min(visit.number("offset") or 0, 2**31)
    found = await pool.batches(owner=visit.text("owner") or None, offset=offset, limit=PAGE_ROWS)
    known: list[Machine] = []
    with suppress(UnreachableError, TimeoutError):  # the queue is worth showing without them
        known = await asyncio.wait_for(pool.machines(), _COLLECTOR_SECONDS)
    rows = await standings(pool, found)
    return await visit.render(
        "queue.html", found=found, rows=rows, offset=offset, jobs=_jobs(found), **_totals(known)
    )


async def machines(visit: Visit) -> str:
    known, offset = await visit.pool.machines(), visit.number("offset") or 0
    wanted = visit.text("find").lower()
    chosen = [one for one in known if wanted in one.name.lower() or wanted == one.state]
    return await visit.render(
        "machines.html", aside=await _set_aside(visit), chosen=chosen, offset=offset, **_totals(known)
    )


async def machine(visit: Visit) -> str:
    name = visit.request.path_params["name"]
    if not (found := await visit.pool.machines([name], attributes=_SLOT_ATTRIBUTES)):
        raise RefusedError(f"the pool has no machine named {name!r}")
    return await visit.render(
        "machine.html",
        aside=[one for one in await _set_aside(visit) if one.machine == name],
        machine=found[0],
    )


async def users(visit: Visit, log: UsageLog) -> str:
    key = visit.text("period") if visit.text("period") in chart.PERIODS else "1h"
    period = chart.PERIODS[key]
    drawn = chart.stack(log.series(period.step_seconds, period.columns), period, log.until)
    shares = await visit.pool.shares()
    rows = sorted(shares.submitters, key=lambda row: (-row.in_use, -row.used_seconds))
    offset = visit.number("offset") or 0
    return await visit.render(
        "users.html", chart=chart, drawn=drawn, key=key, rows=rows, groups=shares.groups, offset=offset
    )


async def _set_aside(visit: Visit) -> list[SetAside]:
    with suppress(UnreachableError):
        return await visit.pool.machines_set_aside()
    return []


def _jobs(found: Batches) -> Counts:
    owners = found.owners.values()
    return Counts(
        **{state: sum(getattr(jobs, state) for jobs in owners) for state in ("idle", "running", "held")}
    )


def _totals(known: list[Machine]) -> dict[str, object]:
    uses = {name: total_use(getattr(one, name) for one in known) for name in ("cpus", "memory_mb", "gpus")}
    return {"machines": known, **uses}
