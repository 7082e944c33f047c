"""HTCondor's job actions, for its commands and its bindings alike."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from enum import IntEnum, StrEnum

from msgspec.structs import replace

from roost.client.pool import AsyncPool
from roost.condor.selecting import all_of
from roost.wire.queue import Controlled, Target

_REQUESTS_AT_ONCE = 200


class Action(IntEnum):
    Hold = 1
    Release = 2
    Remove = 3
    RemoveX = 4
    Vacate = 5
    VacateFast = 6
    Suspend = 8
    Continue = 9


class Outcome(StrEnum):
    SUCCESS = "Succeeded"
    FAILED = "Failed"
    NOT_FOUND = "Not Found"
    BAD_STATUS = "Bad Status"
    ALREADY_DONE = "Already Done"
    DENIED = "Permission Denied"


async def act(
    pool: AsyncPool,
    action: Action,
    ids: list[Target] | None,
    constraint: str | None,
    reason: str,
    subcode: int = 0,
) -> Controlled:
    match action:
        case Action.Hold:
            return await pool.hold(ids, constraint=constraint, reason=reason, subcode=subcode, alone=True)
        case Action.Release:
            return await pool.release(ids, constraint=constraint, reason=reason)
        case Action.Remove:
            return await pool.remove(ids, constraint=constraint, reason=reason)
        case Action.RemoveX:
            return await _force_removal(pool, ids, constraint, reason)
        case Action.Vacate | Action.VacateFast:
            return await pool.vacate(ids, constraint=constraint, fast=action is Action.VacateFast)
        case Action.Suspend:
            return await pool.suspend(ids, constraint=constraint)
        case Action.Continue:
            return await pool.resume(ids, constraint=constraint)


async def act_on_each(
    pool: AsyncPool,
    action: Action,
    parts: Sequence[tuple[Target | None, str | None]],
    reason: str,
    subcode: int,
) -> list[Controlled]:
    """Requests that are sent together share a commit."""
    results = []
    for start in range(0, len(parts), _REQUESTS_AT_ONCE):
        results += await asyncio.gather(
            *(
                act(pool, action, job and [job], constraint, reason, subcode)
                for job, constraint in parts[start : start + _REQUESTS_AT_ONCE]
            )
        )
    return results


def outcomes(result: Controlled) -> Counter[Outcome]:
    counts = Counter({Outcome.SUCCESS: result.changed, Outcome.NOT_FOUND: len(result.missing)})
    for cause, count in result.skipped.items():
        if cause == "another user's":
            counts[Outcome.DENIED] += count
        elif cause.startswith("already") or cause == "not suspended":
            counts[Outcome.ALREADY_DONE] += count
        else:
            counts[Outcome.BAD_STATUS] += count
    return counts


async def _force_removal(
    pool: AsyncPool, ids: list[Target] | None, constraint: str | None, reason: str
) -> Controlled:
    """A removed job leaves Roost's queue unaided, so one that is leaving or has left counts as done."""
    result = await pool.remove(ids, constraint=all_of([constraint, "JobStatus == 3"]), reason=reason)
    skipped = dict(result.skipped)
    changed = result.changed + skipped.pop("already being removed", 0)
    gone = [job for job in result.missing if await pool.history([job], attributes=["ClusterId"], limit=1)]
    missing = [job for job in result.missing if job not in gone]
    return replace(result, changed=changed + len(gone), skipped=skipped, missing=missing)
