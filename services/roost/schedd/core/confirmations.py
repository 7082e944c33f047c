"""Holds back the reply to a control request until the workers have acted on it."""

from dataclasses import dataclass

from msgspec.structs import replace

from roost.schedd.core.state import SCHEDULER, Attempt, Job
from roost.wire.bus import Outgoing
from roost.wire.machines import CONFIRM_SECONDS
from roost.wire.queue import Controlled


@dataclass(slots=True)
class _Pending:
    reply_to: str
    reply: Controlled
    attempts: list[tuple[Job, Attempt]]
    deadline: float


class Confirmations:
    def __init__(self) -> None:
        self._pending: list[_Pending] = []

    def expect(self, reply_to: str, reply: Controlled, jobs: list[Job], now: float) -> None:
        attempts = [(job, job.attempt) for job in jobs if job.attempt and job.attempt.wish.revision]
        self._pending.append(_Pending(reply_to, reply, attempts, now + CONFIRM_SECONDS))

    def due_at(self) -> float | None:
        return self._pending[0].deadline if self._pending else None

    def replies(self, now: float) -> list[Outgoing]:
        due, still_pending = [], []
        for pending in self._pending:
            while pending.attempts and _settled(*pending.attempts[-1]):
                pending.attempts.pop()
            if pending.attempts and now < pending.deadline:
                still_pending.append(pending)
                continue
            silent = {machine for job, attempt in pending.attempts for machine in _silent(job, attempt)}
            due.append(Outgoing(pending.reply_to, replace(pending.reply, silent_machines=sorted(silent))))
        self._pending = still_pending
        return due


def _settled(job: Job, attempt: Attempt) -> bool:
    returning = [stop.source for stop in job.stops] == [SCHEDULER] and not attempt.borrowed
    return not _silent(job, attempt) and not (returning and job.attempt is attempt)


def _silent(job: Job, attempt: Attempt) -> list[str]:
    behind = (
        run for run in attempt.runs if not run.ending and run.confirmed_revision < attempt.wish.revision
    )
    return [run.claim.machine for run in behind] if job.attempt is attempt else []
