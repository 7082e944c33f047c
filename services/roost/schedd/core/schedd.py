"""The schedd as a machine with no I/O: messages and the time go in, events and messages come out."""

from collections.abc import Iterable
from itertools import islice
from typing import Protocol

from msgspec.structs import replace

from roost.classad import Pacer, effort
from roost.classad.limits import BRIEF_STEPS
from roost.formats.settings.queue import QueueSettings
from roost.schedd.core import events, policy, rerun, submit
from roost.schedd.core.books import Books
from roost.schedd.core.confirmations import Confirmations
from roost.schedd.core.control import control, keep_back
from roost.schedd.core.courier import Courier
from roost.schedd.core.dispatch import Dispatcher
from roost.schedd.core.feed import Feed
from roost.schedd.core.leases import Leases
from roost.schedd.core.numbering import Numbering
from roost.schedd.core.orders import facts_for
from roost.schedd.core.selection import account_of
from roost.schedd.core.state import Cluster, Job, Queue
from roost.schedd.core.tasks import SLICE, Task, Tasks
from roost.wire import queue as wire
from roost.wire.addresses import DAGMAN, EVERY_STARTD, NEGOTIATOR, Address, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.errors import RefusedError
from roost.wire.execution import Report, RollCall
from roost.wire.joblog import ConfirmLogs, ShadowReady
from roost.wire.leases import ExtendLeases, RenewLease
from roost.wire.logins import require_admin
from roost.wire.machines import Goodbye
from roost.wire.message import Done, Message, Refusal
from roost.wire.placement import Proposals, Subscribe, Unsubscribed
from roost.wire.tracking import (
    DAGMAN_MACHINE,
    AnnotateWorkflows,
    EachAnswered,
    KeepBack,
    KeptBack,
    ReserveClusters,
    SubmitEach,
)
from roost.wire.transfer import AskAttempt

_SUBMISSIONS_PER_SLICE = 200


class Archive(Protocol):
    """What has left the queue's state for history."""

    def submission(self, owner: str, key: str) -> wire.Accepted | None:
        """The answer that a submission with this idempotency key got, if there was one."""

    def cluster(self, number: int, /) -> Cluster:
        """RefusedError if it has none of that number."""

    def jobs_of(self, cluster: int, only_unsuccessful: bool) -> Iterable[Job]: ...


class Schedd:
    def __init__(self, queue: Queue, settings: QueueSettings, archive: Archive, now: float) -> None:
        self.queue = queue
        self.books = Books(queue, settings, now)
        self._archive = archive
        self._feed = Feed(queue, self.books.waiting, self.books.claims)
        self._dispatcher = Dispatcher(self.books, self._feed)
        self._courier = Courier(self.books)
        self._leases = Leases(self.books, self._dispatcher)
        self._confirmations = Confirmations()
        self._pacer = Pacer()
        self._numbering = Numbering(queue)
        self._outgoing: list[Outgoing] = []
        self.tasks = Tasks()
        # Clusters that may have more jobs to let in at once.
        self._unfolding: set[int] = set()

    def connected(self) -> None:
        self._feed.session = None
        self._courier.forget()
        self._leases.connected()
        self._outgoing += [Outgoing(EVERY_STARTD, RollCall()), Outgoing(DAGMAN, RollCall())]
        self._outgoing.append(Outgoing(NEGOTIATOR, Unsubscribed()))

    def reconfigure(self, settings: QueueSettings) -> None:
        old, self.books.settings = self.books.settings, settings
        if settings.system_policies and not old.system_policies:
            self.books.reindex()

    def handle(self, envelope: Envelope, now: float) -> None:
        self.books.now = now
        sender, message, reply_to = envelope
        match message:
            case Report():
                self._dispatcher.take_report(DAGMAN_MACHINE if sender == DAGMAN else sender.name, message)
            case Proposals() if message.session == self._feed.session:
                self._dispatcher.take_proposals(message)
            case Proposals():
                pass
            case RenewLease(sent_at):
                self._leases.renew(sender.name, sent_at)
            case Goodbye():
                self._dispatcher.take_goodbye(sender.name)
            case ConfirmLogs():
                self._courier.confirm(sender.name, message)
            case ShadowReady():
                self._courier.forget(sender.name)
            case AnnotateWorkflows(changes):
                clusters = self.queue.clusters
                known = {n: new for n, new in changes.items() if n in clusters and clusters[n].is_workflow}
                self.books.record(events.WorkflowsAnnotated(now, known))
            case KeepBack():
                self.books.record_all(keep_back(self.queue, message, now))
                self._outgoing += [Outgoing(DAGMAN, KeptBack(message.receipt))] if message.receipt else []
            case Subscribe():
                self.books.reshape(message.job_attributes)
                self._feed.subscribe(message.session)
            case _:
                self._outgoing += self.tasks.step(self._answer(sender, message, reply_to), sender, reply_to)

    def settle(self, now: float) -> tuple[list[events.Event], list[Outgoing]]:
        """Does all that is due. The events must be committed before any of the messages is sent."""
        books = self.books
        books.now = now
        self._outgoing += self.tasks.step_next()
        books.index_some()
        books.wake_deferred()
        self._leases.expire()
        for job in books.sweep.due(now, books.settings.policy_interval_seconds):
            ad, began = books.ad(job), effort()
            if self._pacer.must_wait(ad.cluster.owner, now, job.cluster):
                continue
            if event := policy.review(ad, books.settings):
                books.record(event)
            if effort() - began > BRIEF_STEPS:
                self._pacer.charge(ad.cluster.owner, began, now, job.cluster)
                books.sweep.reviewed(job)
        self._materialize(books.touched | self._unfolding)
        self._dispatcher.reuse_claims()
        self._dispatcher.start_workflows()
        self._dispatcher.start_deliveries()
        self._materialize(books.touched - self._unfolding)
        outgoing = books.orders.take() + self._leases.messages() + self._outgoing
        if update := self._feed.update(now, self._dispatcher.dispatching, self.queue.next_claim - 1):
            outgoing.append(Outgoing(NEGOTIATOR, update))
        outgoing += self._confirmations.replies(now) + self._courier.batches()
        decided, books.uncommitted, self._outgoing = books.uncommitted, [], []
        return decided, outgoing

    def due_at(self) -> float | None:
        """When `settle` next has something to do unprompted."""
        if self.tasks or self._unfolding or self.books.unindexed:
            return self.books.now
        times = (
            self._feed.due_at(),
            self._courier.due_at(),
            self._confirmations.due_at(),
            self._dispatcher.due_at(),
            self._leases.due_at(),
            self.books.sweep.due_at(),
            self.books.next_deferral(),
        )
        return min((time for time in times if time is not None), default=None)

    @property
    def stopped(self) -> bool:
        """It was told to stop once its running jobs end, and they have."""
        return self.queue.stopping and not self.books.claims.on_machines()

    def switch(self, by: str, **switches: bool | None) -> None:
        queue = self.queue
        current = {"closed": queue.closed, "paused": queue.paused, "stopping": queue.stopping}
        wanted = current | {name: value for name, value in switches.items() if value is not None}
        if wanted != current:
            self.books.record(events.QueueSwitched(self.books.now, by, **wanted))

    def _answer(self, caller: Address, request: Message, reply_to: str) -> Task:
        books = self.books
        match request:
            case wire.ReserveCluster():
                return wire.ClusterReserved(self._numbering.reserve(account_of(caller), books.now))
            case wire.SubmitJobs():
                return (yield from self._submit(request, caller))
            case ReserveClusters(count):
                return wire.ClusterReserved(self._numbering.reserve(account_of(caller), books.now, count))
            case SubmitEach(requests):
                return (yield from self._submit_each(requests, caller))
            case wire.RerunJobs():
                return (yield from self._rerun(request, caller))
            case AskAttempt(attempt):
                return facts_for(caller, self.queue, attempt, books.now)
            case ExtendLeases(seconds):
                if seconds:
                    require_admin(caller)
                    self._outgoing.append(Outgoing(EVERY_STARTD, RollCall()))
                self._leases.extend(caller.name, seconds, reply_to)
                return None
            case wire.SwitchQueue(closed, paused):
                if closed is not None or paused is not None:
                    require_admin(caller)
                self.switch(caller.name, closed=closed, paused=paused)
                return wire.QueueSwitches(self.queue.closed, self.queue.paused)
            case wire.StopQueue():
                require_admin(caller)
                self.switch(caller.name, stopping=True)
                return Done()
        assert isinstance(request, wire.ControlRequest)
        reply, running = yield from control(books, request, caller)
        if reply_to:
            self._confirmations.expect(reply_to, reply, running, books.now)
        return None

    def _cluster(self, number: int) -> Cluster:
        queue = self.queue
        return (
            queue.clusters.get(number) or queue.departed_clusters.get(number) or self._archive.cluster(number)
        )

    def _earlier(self, owner: str, key: str) -> wire.Accepted | None:
        if (known := self.books.keys.get((owner, key))) is not None:
            return wire.Accepted(known, self._cluster(known).table.count)
        return self._archive.submission(owner, key)

    def _rerun(self, request: wire.RerunJobs, caller: Address) -> Task:
        cluster = self._cluster(request.cluster)
        rerun.check(cluster, caller)
        if earlier := self._earlier(cluster.owner, request.key):
            return earlier
        # Taken first, as some may move to history while that is read.
        jobs = [
            *(job for job in self.queue.departed_jobs if job.cluster == cluster.id),
            *cluster.jobs.values(),
        ]
        stored = iter(self._archive.jobs_of(cluster.id, request.failed))
        while some := list(islice(stored, SLICE)):
            jobs += some
            yield None
        table = yield from rerun.table_again(cluster, jobs, request)
        # The jobs stay their owner's, whoever asks.
        owner = Address(caller.role if cluster.trusted else Role.USER, cluster.owner)
        number = self._numbering.reserve(owner.name, self.books.now)
        submission = wire.SubmitJobs(request.key, number, table, host=cluster.submit_host)
        return (yield from self._submit(submission, owner, again=True))

    def _submit(self, request: wire.SubmitJobs, caller: Address, again: bool = False) -> Task:
        books, owner = self.books, account_of(caller)
        if earlier := self._earlier(owner, request.key):
            return earlier
        if not self._numbering.claim(owner, request.cluster, books.now):
            return wire.Accepted(request.cluster, 0)
        if request.parent is not None:
            table = self._dispatcher.suspicion.with_last_failure(request.table, request.parent)
            request = replace(request, table=table)
        decided, warnings = yield from submit.admit(books, request, caller, again)
        # A repeat of the request may have overtaken this one between slices.
        if (owner, request.key) in books.keys or not self._numbering.use(owner, request.cluster):
            return self._earlier(owner, request.key) or wire.Accepted(request.cluster, 0)
        books.keys[owner, request.key] = request.cluster
        books.record_all(decided)
        # So that the submitter's next look at the queue finds all of it.
        while (cluster := self.queue.clusters.get(request.cluster)) and submit.materialize(
            cluster, books.now
        ):
            yield None
        return wire.Accepted(request.cluster, request.table.count, warnings)

    def _submit_each(self, requests: list[wire.SubmitJobs], caller: Address) -> Task:
        replies = []
        for request in requests:
            try:
                reply = yield from self._submit(request, caller)
            except RefusedError as refusal:
                reply = Refusal(str(refusal))
            assert isinstance(reply, wire.Accepted | Refusal)
            replies.append(reply)
            if len(replies) % _SUBMISSIONS_PER_SLICE == 0:
                yield None
        return EachAnswered(replies)

    def _materialize(self, numbers: set[int]) -> None:
        for cluster in filter(None, map(self.queue.clusters.get, sorted(numbers))):
            self._unfolding.discard(cluster.id)
            if event := submit.materialize(cluster, self.books.now):
                self.books.record(event)
                self._unfolding.add(cluster.id)
        self._unfolding = {number for number in self._unfolding if number in self.queue.clusters}
