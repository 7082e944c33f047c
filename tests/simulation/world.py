"""The real cores of the schedd, the negotiator and the startds, on a virtual clock.

Only the bus and the starters are stand-ins. Messages take a random time, in order between any two daemons.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from heapq import heappop, heappush
from itertools import count
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile

import msgspec

from roost.classad import AdTable
from roost.formats.config import load_config
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.matching import read_match_settings
from roost.formats.settings.queue import read_queue_settings
from roost.negotiator.core import memory
from roost.negotiator.core.negotiator import Negotiator
from roost.schedd.core import events
from roost.schedd.core.ads import JobAd
from roost.schedd.core.apply import apply
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Queue
from roost.startd.core import ads, attempts
from roost.startd.core import machine as startd
from roost.startd.core.state import Begin, Readings, Tell
from roost.wire import queue as wire
from roost.wire.addresses import EVERY_STARTD, NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.execution import Launch, Orders, RollCall
from roost.wire.jobs import End, Ending, JobId, Usage
from roost.wire.machines import MachineOrders
from roost.wire.message import Refusal
from roost.wire.starter import Progress, Run, Steer

OWNER = "sim"
ADMIN = Address(Role.ADMIN, OWNER)
EPOCH = 1_800_000_000.0


def configuration(text):
    with NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return load_config(Path(file.name), environ={})


def as_stored(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


@dataclass
class Process:
    """Runs for its job's Seconds, then exits with its job's Code."""

    run: Run
    began: float
    left: float
    since: float | None = None
    # Tells the timer for its end from those that a stop has outdated.
    turn: object = None

    @property
    def job(self):
        return JobId(*self.run.attempt[:2])

    @property
    def resources(self):
        return self.run.claim.resources


class Worker:
    def __init__(self, world, name, config):
        self.world, self.address = world, Address(Role.STARTD, name)
        settings = read_machine_settings(configuration(config))
        self.machine = startd.boot(name, OWNER, settings, None, Readings(free_disk_kib=10**9), world.now)
        self.processes = {}
        self.inventory_due = True

    def handle(self, envelope):
        sender, message, _ = envelope
        if isinstance(message, Orders):
            for start in message.starts:
                # As a root worker would, it runs everyone's jobs.
                start.ad["Owner"] = OWNER
            attempts.obey(self.machine, message, self.world.now)
        elif isinstance(message, MachineOrders):
            startd.take_orders(self.machine, message, self.world.now)
        elif isinstance(message, RollCall):
            self.inventory_due |= sender == SCHEDD
            self.machine.offer_due = True

    def settle(self):
        world, machine = self.world, self.machine
        if world.now >= machine.due:
            startd.meet_deadlines(machine, world.now)
        for instruction in machine.take_instructions():
            if isinstance(instruction, Begin):
                run = instruction.run
                self.processes[run.attempt] = process = Process(run, world.now, run.ad["Seconds"])
                world.started(self, process)
                self.steer(process, run.steer)
            elif isinstance(instruction, Tell) and isinstance(steer := instruction.message, Steer):
                for process in filter(None, [self.processes.get(instruction.attempt)]):
                    self.steer(process, steer)
        if report := attempts.inventory(machine) if self.inventory_due else attempts.report(machine):
            world.send(self.address, SCHEDD, report)
        if machine.offer_due:
            world.send(self.address, NEGOTIATOR, ads.offer(machine))
        self.inventory_due = machine.offer_due = False
        world.wake(self.address, machine.due)

    def steer(self, process, steer):
        now = self.world.now
        if process.since is not None:
            process.left -= now - process.since
        process.since = None if steer.stopped else now
        if eviction := steer.eviction:
            self.world.evicted.append((now, process.job))
            self.end(process, steer.serial, Ending(End.EVICTED, reason=eviction.reason, code=eviction.code))
            return
        self.report(process, steer.serial)
        if not steer.stopped:
            turn = process.turn = object()
            ending = self.world.ending_of(self.address.name, process)
            self.world.at(
                now + process.left,
                lambda: (
                    process.turn is turn
                    and process.since is not None
                    and self.end(process, steer.serial, ending)
                ),
            )

    def end(self, process, serial, ending):
        if self.processes.pop(process.run.attempt, None):
            if ending.kind is End.EXITED and process.run.attempt.node == 0:
                self.world.exits[process.job] += 1
            self.report(process, serial, ending)

    def report(self, process, serial, ending=None):
        run = process.run
        usage = Usage(wall_seconds=self.world.now - process.began + 1e-6)
        progress = Progress(
            run.attempt, serial, Launch(1, run.slot, "/"), process.since is None, usage, ending
        )

        def hear():
            attempts.hear(self.machine, progress, self.world.now)
            self.settle()

        self.world.at(self.world.now + 1e-4, hear)

    def heartbeat(self):
        self.machine.offer_due = True
        self.settle()
        self.world.at(self.world.now + 10, self.heartbeat)

    def in_use(self, resource):
        running = (p for p in self.processes.values() if resource != "Cpus" or p.since is not None)
        return sum(process.resources.get(resource, 0) for process in running)


class Archive:
    """The simulated queue keeps its departed clusters."""

    def __init__(self, finished):
        self.finished = finished

    def submission(self, owner, key):
        return None

    def cluster(self, number):
        raise RefusedError(f"there is no cluster {number}")

    def jobs_of(self, cluster, only_unsuccessful):
        return [job for job in self.finished.values() if job.cluster == cluster]


class World:
    def __init__(self, config="", machines=("NUM_CPUS = 4",), seed=0):
        self.random, self.now = Random(seed), EPOCH
        self._agenda, self._serials = [], count()
        self._link_clock, self._alarms = defaultdict(float), {}
        self._incarnations = defaultdict(int)
        self._replies = {}
        self.in_flight = 0
        self.starts, self.evicted, self.exits = [], [], defaultdict(int)
        # Called with each message as it is sent, and with each process as it starts.
        self.on_message, self.on_start = [], []
        self.ending_of = lambda machine, process: Ending(End.EXITED, exit_code=process.run.ad.get("Code", 0))
        self.journal, self.memories, self.finished = [], [], {}
        self.config = configuration(config)
        self.workers = {
            f"node{n}": Worker(self, f"node{n}", f"MEMORY = 16384\n{config}\n{own}\n")
            for n, own in enumerate(machines, 1)
        }
        self.restart_schedd()
        self.restart_negotiator()
        for worker in self.workers.values():
            worker.heartbeat()
        self.run(1)

    def replayed(self):
        queue = Queue()
        for event in as_stored(self.journal, list[events.Event]):
            apply(queue, event)
        return queue

    def restart_schedd(self):
        self._incarnations[SCHEDD] += 1
        self.schedd = Schedd(
            self.replayed(), read_queue_settings(self.config), Archive(self.finished), self.now
        )
        self.schedd.connected()
        self._settle(SCHEDD)

    def restart_negotiator(self):
        self._incarnations[NEGOTIATOR] += 1
        remembered = memory.Memory()
        for event in as_stored(self.memories, list[memory.Event]):
            memory.apply(remembered, event)
        self.negotiator = Negotiator(
            remembered, read_match_settings(self.config), str(next(self._serials)), self.now
        )
        self.negotiator.connected(self.now)
        self._settle(NEGOTIATOR)

    def at(self, when, action):
        heappush(self._agenda, (when, next(self._serials), action))

    def run(self, seconds, until=lambda: False):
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

    def ask(self, to, request, caller=ADMIN):
        reply_to = f"inbox.{next(self._serials)}"
        self._deliver(to, Envelope(caller, request, reply_to))
        assert self.run(10, lambda: reply_to in self._replies)
        if isinstance(reply := self._replies.pop(reply_to), Refusal):
            raise RefusedError(reply.reason)
        return reply

    def submit(self, jobs=1, *, caller=ADMIN, parent=None, host="", **attributes):
        """The cluster. A list gives each job its own value."""
        attributes = {"Seconds": 10.0, "RequestCpus": 1, "RequestMemory": 128, "JobUniverse": 5} | attributes
        columns = {name: value for name, value in attributes.items() if isinstance(value, list)}
        table = AdTable(jobs, {name: v for name, v in attributes.items() if name not in columns}, columns)
        cluster = self.ask(SCHEDD, wire.ReserveCluster(), caller).cluster
        return self.ask(
            SCHEDD, wire.SubmitJobs(str(cluster), cluster, table, parent, host=host), caller
        ).cluster

    def control(self, verb, *target, caller=ADMIN, **options):
        return self.ask(SCHEDD, verb(wire.Selection([wire.Target(*target)]), **options), caller)

    def job(self, cluster, proc=0):
        """Its ad, whether it is in the queue or has left."""
        job = self.schedd.queue.job(JobId(cluster, proc)) or self.finished[cluster, proc]
        return JobAd(
            (self.schedd.queue.clusters | self.schedd.queue.departed_clusters)[cluster], job, self.now
        ).whole()

    def processes(self):
        return [process for worker in self.workers.values() for process in worker.processes.values()]

    def running(self, **wanted):
        on_cores = (process for process in self.processes() if process.since is not None)
        return [p for p in on_cores if all(p.run.ad.get(name) == value for name, value in wanted.items())]

    def started(self, worker, process):
        self.starts.append((self.now, process.job))
        for watcher in self.on_start:
            watcher(worker, process)

    def send(self, sender, to, message):
        for watcher in self.on_message:
            watcher(message)
        if isinstance(to, str):
            self._replies[to] = message
            return
        for receiver in [w.address for w in self.workers.values()] if to == EVERY_STARTD else [to]:
            delay = self.random.choice((0.001, 0.002, 0.03))
            due = self._link_clock[sender, receiver] = max(
                self._link_clock[sender, receiver], self.now + delay
            )
            envelope = Envelope(sender, as_stored(message, type(message)))
            self.in_flight += 1
            self.at(due, partial(self._arrive, receiver, self._incarnations[receiver], envelope))

    def wake(self, address, when):
        if when is not None and when < self._alarms.get(address, math.inf):
            when = self._alarms[address] = max(when, self.now + 1e-3)
            self.at(when, partial(self._ring, address, when))

    def _ring(self, address, when):
        if self._alarms.get(address) == when:
            del self._alarms[address]
            self._settle(address)

    def _arrive(self, receiver, incarnation, envelope):
        self.in_flight -= 1
        if incarnation == self._incarnations[receiver]:
            self._deliver(receiver, envelope)

    def _deliver(self, receiver, envelope):
        if receiver.role is Role.STARTD:
            if receiver.name not in self.workers:
                return
            self.workers[receiver.name].handle(envelope)
        elif receiver in (SCHEDD, NEGOTIATOR):
            (self.schedd if receiver == SCHEDD else self.negotiator).handle(envelope, self.now)
        self._settle(receiver)

    def _settle(self, address):
        if address.role is Role.STARTD:
            self.workers[address.name].settle()
        elif address in (SCHEDD, NEGOTIATOR):
            core, journal = (
                (self.schedd, self.journal) if address == SCHEDD else (self.negotiator, self.memories)
            )
            decided, outgoing = core.settle(self.now)
            journal += decided
            if address == SCHEDD:
                self._archive()
            for to, message in outgoing:
                self.send(address, to, message)
            self.wake(address, core.due_at())

    def _archive(self):
        queue = self.schedd.queue
        self.finished |= {job.id: job for job in queue.departed_jobs}
        queue.departed_jobs = []
        self.schedd.books.touched.clear()
