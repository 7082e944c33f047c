"""The simulator's world, with journals to restart from, and encoded messages that take a random time.

A process runs for its job's Seconds, then exits with its job's Code.
"""

import inspect
import textwrap
from collections import defaultdict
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
from roost.schedd.core import events
from roost.schedd.core.ads import JobAd
from roost.schedd.core.apply import apply
from roost.schedd.core.state import Queue
from roost.simulate import world
from roost.simulate.world import ADMIN
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD
from roost.wire.jobs import End, Ending, JobId


def configuration(text):
    with NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        return load_config(Path(file.name), environ={})


def as_stored(value, kind):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


def mutate(monkeypatch, holder, name, old, new):
    """Changes a piece of a function's source, to show that a simulation notices."""
    function = getattr(holder, name)
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1
    found = {}
    exec(source.replace(old, new), function.__globals__, found)
    monkeypatch.setattr(function, "__code__", found[name].__code__)


class World(world.World):
    def __init__(self, config="", machines=("NUM_CPUS = 4",), seed=0):
        self.random = Random(seed)
        self.starts, self.evicted, self.exits = [], [], defaultdict(int)
        # Called with each message as it is sent, and with each process as it starts.
        self.on_message, self.on_start = [], []
        self.journal, self.memories = [], []
        settings = {
            f"node{n}": read_machine_settings(configuration(f"MEMORY = 16384\n{config}\n{own}\n"))
            for n, own in enumerate(machines, 1)
        }
        self.config = configuration(config)
        super().__init__(read_queue_settings(self.config), read_match_settings(self.config), settings)
        for worker in self.workers.values():
            self.heartbeat(worker)
        self.run(1)

    def heartbeat(self, worker):
        worker.machine.offer_due = True
        worker.settle()
        self.at(self.now + 10, lambda: self.heartbeat(worker))

    def replayed(self):
        queue = Queue()
        for event in as_stored(self.journal, list[events.Event]):
            apply(queue, event)
        return queue

    def restart_schedd(self):
        self.start_schedd(self.replayed())

    def restart_negotiator(self):
        remembered = memory.Memory()
        for event in as_stored(self.memories, list[memory.Event]):
            memory.apply(remembered, event)
        self.start_negotiator(remembered)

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

    def ended(self, process, ending):
        if ending.kind is End.EVICTED:
            self.evicted.append((self.now, process.job))
        elif ending.kind is End.EXITED and process.run.attempt.node == 0:
            self.exits[process.job] += 1

    def seconds_of(self, run):
        return run.ad["Seconds"]

    def ending_of(self, machine, process):
        return Ending(End.EXITED, exit_code=process.run.ad.get("Code", 0))

    def committed(self, daemon, decided):
        (self.journal if daemon == SCHEDD else self.memories).extend(decided)

    def delay(self):
        return self.random.choice((0.001, 0.002, 0.03))

    def carried(self, message):
        return as_stored(message, type(message))

    def send(self, sender, to, message):
        for watcher in self.on_message:
            watcher(message)
        super().send(sender, to, message)
