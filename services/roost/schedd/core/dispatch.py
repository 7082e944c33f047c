"""Puts jobs on claims and takes them off: the negotiator's proposals, startds' reports, and reuse."""

import math

from roost.classad import Pacer, effort
from roost.schedd.core import events, reports, timing
from roost.schedd.core.ads import JobAd
from roost.schedd.core.books import Books
from roost.schedd.core.claims import PREEMPTION_CODES, HeldClaim
from roost.schedd.core.demand import KnownShape
from roost.schedd.core.feed import Feed
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.state import SCHEDULER, Claim, Job, Stop
from roost.schedd.core.suspicion import Suspicion
from roost.wire.execution import AttemptStatus, Report, Wish
from roost.wire.jobs import LOCAL_SLOT, AttemptId, End, Ending, Eviction, Haste, VacateCode
from roost.wire.placement import Displacement, Grant, Proposals
from roost.wire.tracking import DAGMAN_MACHINE

_DELIVERY_RETRY_SECONDS = 5.0
_BY = "the scheduler"
_DISOWNED = Wish(
    2**31, eviction=Eviction(Haste.FAST, "the schedd has given this attempt up", VacateCode.LOST)
)
_TOO_LATE = Ending(End.REFUSED, reason="its machine had shut down", code=VacateCode.SHUTDOWN)
_LOST = Ending(End.LOST, reason="its machine no longer has it", code=VacateCode.LOST)


class Dispatcher:
    def __init__(self, books: Books, feed: Feed) -> None:
        self._books = books
        self._claims = books.claims
        self._feed = feed
        self._departed: set[str] = set()
        # The machines that have given an inventory, each with when it may next be asked for a kept result.
        self._present: dict[str, float] = {}
        self.suspicion = Suspicion()
        self._pacer = Pacer()

    @property
    def dispatching(self) -> bool:
        return not (self._books.queue.paused or self._books.queue.stopping or self._books.unindexed)

    def take_proposals(self, proposals: Proposals) -> None:
        books = self._books
        self._feed.answer(proposals.number, proposals.recalls)
        for claim in filter(None, map(self._claims.by_id.get, proposals.recalls)):
            claim.reusable_until = claim.idle_until = 0.0
        # The negotiator has assumed that all of it happens; hearing of each claim again corrects that.
        for claim in self._named(proposals.reprieves):
            eviction = claim.job.attempt.wish.eviction if claim.job and claim.job.attempt else None
            if claim.job and eviction and eviction.code in PREEMPTION_CODES:
                books.record(events.JobsEvicted(books.now, [claim.job.id], _BY, None))
        for shape, verdict in proposals.verdicts.items():
            if shape in books.waiting.shapes:
                books.waiting.shapes[shape].verdict = verdict
        self._named([displacement.claim for displacement in proposals.displacements])
        self._named([resumption.claim for resumption in proposals.resumptions])
        if not self._premises_hold(proposals):
            return
        for displacement in proposals.displacements:
            self._displace(displacement)
        for resumption in proposals.resumptions:
            job = held.job if (held := self._claims.by_id.get(resumption.claim)) else None
            if job and any(stop.source == SCHEDULER for stop in job.stops):
                books.record(events.JobsContinued(books.now, [job.id], _BY, SCHEDULER, resumption.borrowed))
        for grant in proposals.grants if self.dispatching else ():
            self._take_grant(grant)

    def take_report(self, machine: str, report: Report) -> None:
        for status in report.statuses:
            if status.ending and status.ending.kind is End.EXITED and machine != DAGMAN_MACHINE:
                self._take_exit(machine, status)
            else:
                self._take_status(machine, status)
            if status.ending and status.ending.kept:
                self._discard_unwanted(machine, [status.attempt])
        if report.claims is not None:
            self._departed.discard(machine)
            self._present[machine] = 0.0
            self._reconcile(machine, report)
            self._discard_unwanted(machine, report.kept)

    def give_up(self, machine: str, attempt: AttemptId, reason: str) -> None:
        if run := reports.current_run(self._books.queue.job(attempt), attempt, machine):
            ending = Ending(End.LOST, reason=reason, code=VacateCode.LOST)
            self._take_status(machine, AttemptStatus(attempt, usage=run.usage, ending=ending))

    def take_goodbye(self, machine: str) -> None:
        """Whatever was sent to it too late never started."""
        self._departed.add(machine)
        self._present.pop(machine, None)
        for claim in list(self._claims.by_machine.get(machine, {}).values()):
            claim.reusable_until = 0.0
            if claim.job:
                self._take_status(machine, AttemptStatus(claim.job.attempt_id(claim.node), ending=_TOO_LATE))

    def reuse_claims(self) -> None:
        now = self._books.now
        for claim in list(self._claims.idle.values()):
            usable = self.dispatching and now < claim.reusable_until and not self._is_outranked(claim)
            if usable and (job := self._next_job(claim.shape)):
                del self._claims.idle[claim.terms.id]
                self._start(job, [claim], borrowed=False)
                self._claims.mark(claim, urgent=False)
            elif not usable or now >= claim.idle_until:
                self._claims.close(claim)
                self._books.orders.to[claim.terms.machine].released.append(claim.terms.id)
            elif claim.terms.id in self._claims.changed:
                self._claims.mark(claim)  # it stays idle, and others may be waiting

    def start_workflows(self) -> None:
        books = self._books
        if not self.dispatching:
            return
        for job in list(books.idle_workflows.values()):
            if job.phase is Phase.IDLE and not job.stops:
                terms = Claim(books.queue.next_claim, DAGMAN_MACHINE, "dagman", {})
                self._start(job, [self._claims.open(HeldClaim(terms, books.shape_of(job)))], borrowed=False)
        books.idle_workflows.clear()

    def start_deliveries(self) -> None:
        """A kept result takes nothing of its machine, so the negotiator has no say."""
        books = self._books
        for machine in [name for name, at in self._deliveries() if at <= books.now]:
            for job in books.undelivered.pop(machine).values():
                if job.phase is Phase.IDLE and not job.stops and job.result:
                    terms = Claim(books.queue.next_claim, machine, LOCAL_SLOT, {})
                    self._start(job, [self._claims.open(HeldClaim(terms, books.shape_of(job)))], False)

    def due_at(self) -> float | None:
        releases = [min(claim.idle_until, claim.reusable_until) for claim in self._claims.idle.values()]
        return min([*releases, *(at for _, at in self._deliveries())], default=None)

    def _deliveries(self) -> list[tuple[str, float]]:
        machines = self._books.undelivered if self.dispatching else ()
        return [(machine, self._present[machine]) for machine in machines if machine in self._present]

    def _discard_unwanted(self, machine: str, kept: list[AttemptId]) -> None:
        for attempt in kept:
            job = self._books.queue.job(attempt)
            wanted = job and job.result and job.result.attempt == attempt
            if not wanted and not reports.current_run(job, attempt, machine):
                self._books.orders.to[machine].discarded.append(attempt)

    def _is_outranked(self, claim: HeldClaim) -> bool:
        """Its next job is worse than its last, and the owner has a better one that asks for something else.

        The negotiator would recall the claim, but a short job can end before it hears.
        """
        shape = claim.shape
        if not shape.lines or (best := max(shape.lines)) >= claim.priority:
            return False
        return any(
            other.described.owner == shape.described.owner and not other.verdict and max(other.lines) > best
            for other in self._books.waiting.shapes.values()
            if other.lines
        )

    def _named(self, ids: list[int]) -> list[HeldClaim]:
        self._claims.changed.update(ids)
        return [self._claims.by_id[claim] for claim in ids if claim in self._claims.by_id]

    def _premises_hold(self, proposals: Proposals) -> bool:
        for newcomer in proposals.newcomers:
            shape = self._books.waiting.shapes.get(newcomer.shape)
            line = shape.lines.get(newcomer.priority) if shape and self.dispatching else None
            if line is None or line.count < newcomer.count:
                return False
        return all(
            claim.job is not None and claim.job.id == displacement.job
            for displacement in proposals.displacements
            if (claim := self._claims.by_id.get(displacement.claim))
        )

    def _displace(self, displacement: Displacement) -> None:
        books, jobs = self._books, [displacement.job]
        if displacement.claim not in self._claims.by_id:
            return
        if displacement.vacate_code:
            eviction = Eviction(Haste.GRACEFUL, f"preempted {displacement.reason}", displacement.vacate_code)
            books.record(events.JobsEvicted(books.now, jobs, _BY, eviction))
        else:
            books.record(events.JobsStopped(books.now, jobs, _BY, Stop(SCHEDULER, displacement.reason, True)))

    def _take_grant(self, grant: Grant) -> None:
        books = self._books
        shape = books.waiting.shapes.get(grant.shape)
        if shape is None or any(place.machine in self._departed for place in grant.places):
            return
        if (job := self._next_job(shape)) is None:
            return
        worklife = math.inf if grant.worklife_seconds is None else grant.worklife_seconds
        until = 0.0 if grant.borrowed or books.queue.clusters[job.cluster].parallel else books.now + worklife
        claims = [
            self._claims.open(HeldClaim(Claim(number, at.machine, at.slot, at.resources), shape, until))
            for number, at in enumerate(grant.places, books.queue.next_claim)
        ]
        self._start(job, claims, grant.borrowed)

    def _next_job(self, shape: KnownShape) -> Job | None:
        books = self._books
        while (best := books.waiting.best(shape)) is not None:
            job = books.queue.clusters[best.cluster].jobs[best.proc]
            if not books.is_timed(job) or (hold := timing.missed(books.ad(job))) is None:
                return job
            books.hold(job, hold)
        return None

    def _start(self, job: Job, claims: list[HeldClaim], borrowed: bool) -> None:
        books = self._books
        priority = books.priority_of(job)
        for node, claim in enumerate(claims):
            claim.job, claim.node, claim.priority = job, node, priority
        books.record(events.AttemptStarted(books.now, job.id, [claim.terms for claim in claims], borrowed))
        books.orders.start(books.queue.clusters[job.cluster], job, books.now)

    def _take_exit(self, machine: str, status: AttemptStatus) -> None:
        """One whose policy is costly may have to wait: unacknowledged, it is reported again."""
        now, number = self._books.now, status.attempt.cluster
        owner = cluster.owner if (cluster := self._books.queue.clusters.get(number)) else ""
        if not self._pacer.must_wait(owner, now, number):
            began = effort()
            self._take_status(machine, status)
            self._pacer.charge(owner, began, now, number)

    def _take_status(self, machine: str, status: AttemptStatus) -> None:
        books = self._books
        if status.ending:
            books.orders.to[machine].acknowledged.append(status.attempt)
        job = books.queue.job(status.attempt)
        run = reports.current_run(job, status.attempt, machine)
        if job is None or job.attempt is None or run is None:
            if not status.ending and status.revision != _DISOWNED.revision:
                books.orders.to[machine].wishes.append((status.attempt, _DISOWNED))
            return
        attempt, cluster = job.attempt, books.queue.clusters[job.cluster]
        if status.usage.memory_kib > max(run.usage.memory_kib, 1024 * run.claim.resources.get("Memory", 0)):
            self._claims.mark(self._claims.by_id[run.claim.id], urgent=False)
        run.usage, run.confirmed_revision = status.usage, status.revision
        run.transferring, run.shadow_away = status.transferring, status.shadow_away
        books.record_all(reports.observe(cluster, job, status, books.settings, books.now))
        if status.ending and status.ending.kind is End.REFUSED:
            self._feed.refusing.append((machine, run.claim.slot))
            if machine in self._present:
                self._present[machine] = books.now + _DELIVERY_RETRY_SECONDS
        if job.attempt is None and attempt.ending:
            clean = attempt.ending.kind in (End.EXITED, End.FAILED)
            linger = (ad := JobAd(cluster, job, books.now)).number("KeepClaimIdle")
            self._feed.suspects += self.suspicion.observe(ad, attempt.number, books.settings.set_aside_after)
            for ended in attempt.runs:
                self._free(self._claims.by_id[ended.claim.id], clean, linger or 0.0)

    def _free(self, claim: HeldClaim, reusable: bool, linger_seconds: float) -> None:
        claim.job, claim.idle_until = None, self._books.now + linger_seconds
        if not reusable:
            claim.reusable_until = 0.0
        self._claims.idle[claim.terms.id] = claim
        self._claims.mark(claim, urgent=False)

    def _reconcile(self, machine: str, inventory: Report) -> None:
        """Says again whatever the machine turns out not to know."""
        books = self._books
        known = {status.attempt: status for status in inventory.statuses}
        held = self._claims.by_machine.get(machine, {})
        books.orders.to[machine].released.extend(
            claim for claim in inventory.claims or () if claim not in held
        )
        for claim in list(held.values()):
            job = claim.job
            if job is None or job.attempt is None or (run := job.attempt.runs[claim.node]).ending:
                continue
            attempt = job.attempt_id(claim.node)
            if attempt in known:
                if known[attempt].revision != job.attempt.wish.revision:
                    books.orders.to[machine].wishes.append((attempt, job.attempt.wish))
            elif run.launch:
                self._take_status(machine, AttemptStatus(attempt, usage=run.usage, ending=_LOST))
            else:
                books.orders.start(books.queue.clusters[job.cluster], job, books.now, claim.node)
