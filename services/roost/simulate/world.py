"""The daemons' cores, the clock and the links between them. Subclasses supply the work, and watch."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import count

from roost.formats.settings.machine import MachineSettings
from roost.formats.settings.matching import MatchSettings
from roost.formats.settings.queue import QueueSettings
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.negotiator import Negotiator
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Cluster, Job, Queue
from roost.simulate.worker import OWNER, Process, Worker
from roost.wire.addresses import EVERY_STARTD, NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.jobs import End, Ending, JobId
from roost.wire.message import Message, Refusal
from roost.wire.starter import Run

ADMIN = Address(Role.ADMIN, OWNER)
EPOCH = 1_800_000_000.0
_ANSWER_SECONDS = 10.0
_LINK_SECONDS = 1e-3


class Archive:
    """The simulated queue keeps its departed clusters."""

    def __init__(self, finished: Mapping[JobId, Job]) -> None:
        self.finished = finished

    def submission(self, owner: str, key: str) -> None:
        return None

    def cluster(self, number: int) -> Cluster:
        raise RefusedError(f"there is no cluster {number}")

    def jobs_of(self, cluster: int, only_unsuccessful: bool) -> Iterable[Job]:
        return [job for job in self.finished.values() if job.cluster == cluster]


class World:
    """Messages between any two daemons arrive in order."""

    def __init__(
        self, queue: QueueSettings, matching: MatchSettings, machines: Mapping[str, MachineSettings]
    ) -> None:
        self.queue_settings, self.match_settings = queue, matching
        self.now = EPOCH
        self.in_flight = 0
        self.finished: dict[JobId, Job] = {}
        self._agenda: list[tuple[float, int, Callable[[], object]]] = []
        self._serials = count()
        self._link_clock: defaultdict[tuple[Address, Address], float] = defaultdict(float)
        self._alarms: dict[Address, float] = {}
        self._incarnations: defaultdict[Address, int] = defaultdict(int)
        self._replies: dict[str, Message] = {}
        self.workers = {name: Worker(self, name, settings) for name, settings in machines.items()}
        self.start_schedd(Queue())
        self.start_negotiator(Memory())

    def seconds_of(self, run: Run) -> float:
        """How long the process needs on its cores."""
        raise NotImplementedError

    def ending_of(self, machine: str, process: Process) -> Ending:
        return Ending(End.EXITED, exit_code=0)

    def started(self, worker: Worker, process: Process) -> None:
        pass

    def ran(self, process: Process, since: float) -> None:
        """It was on its cores from then until now."""

    def ended(self, process: Process, ending: Ending) -> None:
        pass

    def committed(self, daemon: Address, events: Sequence[object]) -> None:
        pass

    def delay(self) -> float:
        return _LINK_SECONDS

    def time_is_up(self) -> bool:
        """For the negotiator's turn."""
        return False

    def carried(self, message: Message) -> Message:
        """What one receiver gets."""
        return message

    def start_schedd(self, queue: Queue) -> None:
        self._incarnations[SCHEDD] += 1
        self.schedd = Schedd(queue, self.queue_settings, Archive(self.finished), self.now)
        self.schedd.connected()
        self._settle(SCHEDD)

    def start_negotiator(self, memory: Memory) -> None:
        self._incarnations[NEGOTIATOR] += 1
        name = str(next(self._serials))
        self.negotiator = Negotiator(memory, self.match_settings, name, self.now)
        self.negotiator.connected(self.now)
        self._settle(NEGOTIATOR)

    def at(self, when: float, action: Callable[[], object]) -> None:
        heappush(self._agenda, (when, next(self._serials), action))

    def run(self, seconds: float, until: Callable[[], object] = lambda: False) -> bool:
        """Whether `until` came true in that time."""
        end = self.now + seconds
        while not until():
            if not self._agenda or self._agenda[0][0] > end:
                self.now = end
                return False
            when, _, action = heappop(self._agenda)
            self.now = max(self.now, when)
            action()
        return True

    def ask(self, to: Address, request: Message, caller: Address = ADMIN) -> Message:
        reply_to = f"inbox.{next(self._serials)}"
        self._deliver(to, Envelope(caller, request, reply_to))
        if not self.run(_ANSWER_SECONDS, lambda: reply_to in self._replies):
            raise UnreachableError(f"the simulated {to.role} did not answer")
        if isinstance(reply := self._replies.pop(reply_to), Refusal):
            raise RefusedError(reply.reason)
        return reply

    def send(self, sender: Address, to: Address | str, message: Message) -> None:
        if isinstance(to, str):
            self._replies[to] = message
            return
        for receiver in [w.address for w in self.workers.values()] if to == EVERY_STARTD else [to]:
            link = sender, receiver
            due = self._link_clock[link] = max(self._link_clock[link], self.now + self.delay())
            envelope = Envelope(sender, self.carried(message))
            self.in_flight += 1
            self.at(due, partial(self._arrive, receiver, self._incarnations[receiver], envelope))

    def wake(self, address: Address, when: float | None) -> None:
        if when is not None and when < self._alarms.get(address, math.inf):
            when = self._alarms[address] = max(when, self.now + 1e-3)
            self.at(when, partial(self._ring, address, when))

    def _ring(self, address: Address, when: float) -> None:
        if self._alarms.get(address) == when:
            del self._alarms[address]
            self._settle(address)

    def _arrive(self, receiver: Address, incarnation: int, envelope: Envelope) -> None:
        self.in_flight -= 1
        if incarnation == self._incarnations[receiver]:
            self._deliver(receiver, envelope)

    def _deliver(self, receiver: Address, envelope: Envelope) -> None:
        if receiver.role is Role.STARTD:
            if receiver.name not in self.workers:
                return
            self.workers[receiver.name].handle(envelope)
        elif receiver in (SCHEDD, NEGOTIATOR):
            (self.schedd if receiver == SCHEDD else self.negotiator).handle(envelope, self.now)
        self._settle(receiver)

    def _settle(self, address: Address) -> None:
        if address.role is Role.STARTD:
            self.workers[address.name].settle()
        elif address in (SCHEDD, NEGOTIATOR):
            core = self.schedd if address == SCHEDD else self.negotiator
            decided, outgoing = (
                self.schedd.settle(self.now)
                if address == SCHEDD
                else self.negotiator.settle(self.now, self.time_is_up)
            )
            self.committed(address, decided)
            if address == SCHEDD:
                self._archive()
            for to, message in outgoing:
                self.send(address, to, message)
            self.wake(address, core.due_at())

    def _archive(self) -> None:
        queue = self.schedd.queue
        self.finished |= {job.id: job for job in queue.departed_jobs}
        queue.departed_jobs = []
        self.schedd.books.touched.clear()
