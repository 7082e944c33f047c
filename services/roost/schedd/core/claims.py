"""The claims that the schedd holds. Only those with a job survive a restart, and those are not used again."""

from dataclasses import dataclass

from roost.schedd.core.ads import is_suspended
from roost.schedd.core.demand import KnownShape, Waiting
from roost.schedd.core.state import SCHEDULER, Claim, Job
from roost.wire.addresses import is_local_machine
from roost.wire.jobs import VacateCode
from roost.wire.placement import ClaimView
from roost.wire.tracking import DAGMAN_MACHINE

PREEMPTION_CODES = (VacateCode.RANK, VacateCode.PRIORITY)


@dataclass(slots=True, eq=False)
class HeldClaim:
    terms: Claim
    shape: KnownShape
    # It takes no further job after this time.
    reusable_until: float = 0.0
    job: Job | None = None
    node: int = 0
    priority: int = 0
    # When it is given back, if it is still idle.
    idle_until: float = 0.0

    def view(self, now: float) -> ClaimView:
        terms = self.terms
        place = terms.id, terms.machine, terms.slot, terms.resources, self.shape.described.id
        job = self.job
        if job is None or job.attempt is None:
            return ClaimView(*place, reusable=now < self.reusable_until)
        attempt, eviction = job.attempt, job.attempt.wish.eviction
        run = attempt.runs[self.node]
        memory_mb = (run.usage.memory_kib + 1023) // 1024
        lending = any(stop.lends and stop.source != SCHEDULER for stop in job.stops)
        return ClaimView(
            *place,
            job=job.id,
            node=self.node,
            priority=self.priority,
            running_since=attempt.started_at + attempt.stopped_for(now),
            measured_memory_mb=memory_mb if memory_mb > terms.resources.get("Memory", 0) else 0,
            reusable=now < self.reusable_until,
            borrowed=attempt.borrowed,
            suspended=is_suspended(job),
            lending=lending,
            paused=attempt.wish.lends and not lending,
            leaving=eviction is not None,
            preempted=eviction is not None and eviction.code in PREEMPTION_CODES,
        )


class Claims:
    def __init__(self, waiting: Waiting) -> None:
        self.by_id: dict[int, HeldClaim] = {}
        self.by_machine: dict[str, dict[int, HeldClaim]] = {}
        self.idle: dict[int, HeldClaim] = {}
        # What the negotiator has yet to hear. One job following another on a claim is no reason to hurry.
        self.changed: set[int] = set()
        self.urgent = False
        self._waiting = waiting

    def open(self, claim: HeldClaim) -> HeldClaim:
        self.by_id[claim.terms.id] = claim
        self.by_machine.setdefault(claim.terms.machine, {})[claim.terms.id] = claim
        claim.shape.claims += 1
        self.mark(claim)
        return claim

    def close(self, claim: HeldClaim) -> None:
        terms = claim.terms
        del self.by_id[terms.id], self.by_machine[terms.machine][terms.id]
        if not self.by_machine[terms.machine]:
            del self.by_machine[terms.machine]
        self.idle.pop(terms.id, None)
        self._waiting.unclaim(claim.shape)
        self.mark(claim)

    def reshape(self, claim: HeldClaim, shape: KnownShape) -> None:
        if shape is not claim.shape:
            self._waiting.unclaim(claim.shape)
            shape.claims += 1
            claim.shape, claim.reusable_until = shape, 0.0
            self.mark(claim)

    def mark(self, claim: HeldClaim, urgent: bool = True) -> None:
        if claim.terms.machine != DAGMAN_MACHINE:
            self.changed.add(claim.terms.id)
            self.urgent |= urgent

    def on_machines(self) -> int:
        workers = (name for name in self.by_machine if name != DAGMAN_MACHINE and not is_local_machine(name))
        return sum(len(self.by_machine[name]) for name in workers)
