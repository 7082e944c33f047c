"""The real cores of every daemon, each in a shell that can crash, freeze, lose its connection or its time.

As on the real bus, one sender's messages to one receiver keep their order, and are lost only when one of the
two connections breaks. Unlike there, any message may come twice. The journal is the real one, on a list.
"""

from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count
from random import Random
from types import SimpleNamespace

import msgspec

from roost.classad import AdTable
from roost.dagman.core import events as dag_events
from roost.dagman.core.dagman import Dagman
from roost.dagman.core.state import Workflows
from roost.formats.settings.workflows import WorkflowSettings
from roost.negotiator.core import memory
from roost.negotiator.core.negotiator import Negotiator
from roost.runtime.journal import Entry, FencedError, Journal
from roost.runtime.stream import WRONG_SEQUENCE
from roost.schedd.core import events
from roost.schedd.core.apply import apply
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Queue
from roost.schedd.inquiries import Inquiries
from roost.simulate.world import EPOCH, World
from roost.wire import steps
from roost.wire.addresses import DAGMAN, EVERY_STARTD, SCHEDD, Role
from roost.wire.bus import Envelope
from roost.wire.joblog import ConfirmLogs, ShadowReady, WriteLogs
from roost.wire.message import Refusal
from roost.wire.queue import ReserveCluster, SubmitJobs
from roost.wire.tracking import TrackClusters
from tests.simulation.world import as_stored

CONNECTED = object()


class Network:
    at, run = World.at, World.run

    def __init__(self, seed):
        self.random, self.now = Random(seed), EPOCH
        self._agenda, self._serials = [], count()
        self.daemons, self._link_clock, self._awaited = {}, {}, {}
        # The chance that a message is slow, and that it is repeated.
        self.trouble = 0.0

    def after(self, seconds, action):
        self.at(self.now + seconds, action)

    def send(self, sender, to, message, reply_to=""):
        if isinstance(to, str):
            if answered := self._awaited.pop(to, None):
                self.after(0.001, partial(answered, message))
            return
        everyone = [address for address in self.daemons if address.role is Role.STARTD]
        for address in everyone if to == EVERY_STARTD else [to]:
            for repeat in range(1 + (self.random.random() < self.trouble)):
                slow = repeat or self.random.random() < self.trouble
                delay = self.random.uniform(0, 3) if slow else self.random.choice((0.001, 0.002, 0.03))
                link = sender, address
                due = self._link_clock[link] = max(self._link_clock.get(link, 0), self.now + delay)
                envelope = Envelope(sender, as_stored(message, type(message)), reply_to)
                self.at(due, partial(self._arrive, link, self._connections(link), envelope))

    def request(self, sender, to, message, answered, wanted=lambda: True):
        """Asks until it is answered, as every client does."""
        reply_to = f"inbox.{next(self._serials)}"
        self._awaited[reply_to] = lambda reply: wanted() and answered(reply)
        self.send(sender, to, message, reply_to)
        again = partial(self.request, sender, to, message, answered, wanted)
        self.after(8, lambda: self._awaited.pop(reply_to, None) and wanted() and again())

    def submit(self, sender, key, table, parent, answered, wanted=lambda: True):
        def reserved(reply):
            self.request(sender, SCHEDD, SubmitJobs(key, reply.cluster, table, parent), accepted, wanted)

        def accepted(reply):
            if isinstance(reply, Refusal) or reply.jobs:
                answered(reply)
            else:
                self.submit(sender, key, table, parent, answered, wanted)

        self.request(sender, SCHEDD, ReserveCluster(), reserved, wanted)

    def _connections(self, link):
        return [self.daemons[end].connection if end in self.daemons else True for end in link]

    def _arrive(self, link, connections, envelope):
        if all(connections) and connections == self._connections(link):
            self.daemons[link[1]].take(envelope)


class Daemon:
    def __init__(self, network, address):
        self.network, self.address = network, address
        network.daemons[address] = self
        self.skew, self.inbox = 0.0, []
        # None while it has none.
        self.connection = None
        self.running = False
        self._cut_until = self._frozen_until = self._down_until = self._turn_at = 0.0
        self._unfinished = None
        # At how many more of its steps it crashes.
        self.fuse = 0
        network.after(0, self._revive)

    @property
    def clock(self):
        return self.network.now + self.skew

    def take(self, item):
        self.inbox.append(item)
        self.wake(0.0005)

    def wake(self, seconds):
        if not self.network.now <= self._turn_at <= self.network.now + seconds:
            self._turn_at = at = self.network.now + seconds
            self.network.at(at, lambda: self._turn_at == at and self._turn())

    def cut(self, seconds):
        self.connection, self._cut_until = None, max(self._cut_until, self.network.now + seconds)
        self.network.at(self._cut_until, self._revive)

    def freeze(self, seconds):
        self._frozen_until = max(self._frozen_until, self.network.now + seconds)
        self.network.at(self._frozen_until, self._revive)

    def crash(self, seconds=0.1):
        self.running, self.connection, self._unfinished, self.inbox = False, None, None, []
        self._frozen_until, self._down_until = 0.0, max(self._down_until, self.network.now + seconds)
        self.network.at(self._down_until, self._revive)

    def commit(self, decided):
        """Whether it has crashed instead."""

    def _revive(self):
        now = self.network.now
        if now < max(self._down_until, self._frozen_until):
            return
        if self.connection is None and now >= self._cut_until:
            if not self.running:
                self.running = True
                self.start()
            self.connection = object()
            self.inbox.append(CONNECTED)
        if self._unfinished and self.connection:
            self._finish(*self._unfinished)
        self.wake(0.0005)

    def _turn(self):
        self._turn_at = 0.0
        if self.running and not self._unfinished and self.network.now >= self._frozen_until:
            items, self.inbox = self.inbox, []
            self._finish(*self.work(items))

    def _finish(self, decided, outgoing):
        # A commit waits for the connection, and everything else waits for the commit.
        self._unfinished = (decided, outgoing) if decided and not self.connection else None
        if self._unfinished or (decided and (self._blows() or self.commit(decided))):
            return
        for to, message in outgoing:
            if self._blows():
                return
            if self.connection:
                self.network.send(self.address, to, message)
        self.wake(min(max(0.001, self.due_at() - self.clock), 2.0))

    def _blows(self):
        self.fuse -= 1
        if self.fuse == 0:
            self.crash()
        return self.fuse == 0


class Stream(list):
    """Answers as JetStream does."""

    async def offer(self, subject, payload, headers):
        if int(headers.get("Nats-Expected-Last-Sequence", len(self))) != len(self):
            return SimpleNamespace(error=SimpleNamespace(err_code=min(WRONG_SEQUENCE)), seq=0)
        self.append(payload)
        return SimpleNamespace(error=None, seq=len(self))

    async def read(self, seq):
        return seq, self[seq - 1]


class Journalled(Daemon):
    def __init__(self, network, address, folder):
        super().__init__(network, address)
        self.folder, self.stream, self._journals = folder, Stream(), []
        self._deposed, self.on_commit = False, lambda decided: None
        self._snapshot = 0, msgspec.msgpack.encode(self.kind())

    def journalled(self, after=0):
        bodies = (msgspec.msgpack.decode(entry, type=Entry).body for entry in self.stream[after:])
        return [
            event for body in bodies if body for event in msgspec.msgpack.decode(body, type=list[self.event])
        ]

    def replayed(self, after=0, snapshot=None):
        state = msgspec.msgpack.decode(snapshot, type=self.kind) if snapshot else self.kind()
        for event in self.journalled(after):
            self.apply(state, event)
        return state

    def start(self):
        self.state = self.replayed(*self._snapshot)
        self.journal = Journal(None, self.address, self.folder)
        self._journals.append(self.journal)
        self.journal._stream, self.journal.sequence = self.stream, len(self.stream)
        self._append(self.journal, b"")
        self.core = self.make_core()

    def commit(self, decided):
        if self._deposed:
            self._deposed = False
            self.crash()
            self.network.after(5, partial(self._wake_deposed, self.journal, decided))
            return True
        self._append(self.journal, msgspec.msgpack.encode(decided))
        self.on_commit(decided)
        if self.network.random.random() < 0.02:
            self._snapshot = len(self.stream), msgspec.msgpack.encode(self.state)
        return False

    def depose(self):
        """It freezes before its next commit, a standby takes over, and it wakes and tries that commit."""
        self._deposed = True

    def _wake_deposed(self, journal, decided):
        if (length := len(self.stream)) > journal.sequence:
            with suppress(FencedError):
                self._append(journal, msgspec.msgpack.encode(decided))
            assert len(self.stream) == length, "a deposed leader wrote to the journal"

    def _append(self, journal, batch):
        with suppress(StopIteration):
            journal.append(batch).send(None)

    def close(self):
        for journal in self._journals:
            journal.close()

    def due_at(self):
        due_at = self.core.due_at()
        return self.clock + 2 if due_at is None else due_at


class ScheddDaemon(Journalled):
    kind, event, apply = Queue, events.Event, staticmethod(apply)

    def make_core(self):
        self.history.absorb(self.state)
        core = Schedd(self.state, self.settings, self.history, self.clock)
        self.inquiries, self._questions = Inquiries(core.books, self.history), []
        return core

    def work(self, items):
        # What follows from the last commit.
        answers, self._questions = self.inquiries.answer(self._questions, self.clock), []
        if self.network.random.random() < 0.1:
            self.inquiries.archive()
        for item in items:
            if item is CONNECTED:
                self.core.connected()
            elif isinstance(item.message, TrackClusters):
                self._questions.append(item)
            else:
                self.core.handle(item, self.clock)
        decided, outgoing = self.core.settle(self.clock)
        if decided or self._questions:
            self.wake(0.0005)
        return decided, answers + outgoing


class NegotiatorDaemon(Journalled):
    kind, event, apply = memory.Memory, memory.Event, staticmethod(memory.apply)

    def make_core(self):
        return Negotiator(self.state, self.settings, str(len(self.stream)), self.clock)

    def work(self, items):
        for item in items:
            self.core.connected(self.clock) if item is CONNECTED else self.core.handle(item, self.clock)
        return self.core.settle(self.clock, lambda: self.network.random.random() < 0.03)


class DagmanDaemon(Journalled):
    kind, event, apply = Workflows, dag_events.Event, staticmethod(dag_events.apply)

    def make_core(self):
        return Dagman(self.state, WorkflowSettings(), self.clock)

    def work(self, items):
        for item in items:
            self.core.connected() if item is CONNECTED else self.core.handle(item, self.clock)
        return self.core.settle(self.clock, flush=not items)


class ShadowDaemon(Daemon):
    """A stand-in, as the real one has no core: it queues nodes, and says that logs are written."""

    def start(self):
        self._tasks, self._life = {}, object()

    def due_at(self):
        return self.clock + 2

    def work(self, items):
        outgoing = []
        for item in items:
            message = None if item is CONNECTED else item.message
            if isinstance(message, WriteLogs):
                outgoing.append((SCHEDD, ConfirmLogs(message.entries[-1].number)))
            elif isinstance(message, steps.Tasks):
                self._accept(message)
            else:
                outgoing += [(DAGMAN, steps.ShadowPresent())] + [(SCHEDD, ShadowReady())] * (message is None)
        return [], outgoing

    def _accept(self, message):
        pending = self._tasks.setdefault(message.workflow, deque())
        was_idle = not pending
        pending += [
            t for t in message.tasks if t.serial and all(t.serial != other.serial for other in pending)
        ]
        if was_idle:
            self._work(message.workflow, pending)

    def _work(self, workflow, pending):
        if not pending:
            return
        task, life = pending[0], self._life

        def answer(**fields):
            pending.popleft()
            self.network.send(
                self.address, DAGMAN, steps.Answers(workflow, [steps.Answer(task.serial, **fields)])
            )
            self._work(workflow, pending)

        def accepted(reply):
            answer(error=reply.reason) if isinstance(reply, Refusal) else answer(
                cluster=reply.cluster * bool(reply.jobs)
            )

        def alive():
            return self.running and self._life is life

        if task.action is steps.Action.LOAD:
            answer(loaded=steps.Loaded(self.dag, {}))
        elif task.action not in steps.QUEUEING:
            answer()
        elif task.withdrawn:
            self.network.request(
                self.address, SCHEDD, SubmitJobs(task.key, 0, AdTable(0, {}, {})), accepted, alive
            )
        else:
            table = self.describe(self.dag.nodes[task.node].name)
            self.network.submit(self.address, task.key, table, workflow, accepted, alive)
