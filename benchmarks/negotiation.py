"""The negotiator's CPU time on a very large pool: filling it, changes small and large, and preempting.

    ./run python benchmarks/negotiation.py [--machines 10000] [--jobs 1000000] [--shapes 1000] [--users 200]
                                           [--parts PART...]

Simulated: the real cores of the negotiator and the schedd talk directly, with each message decoded on the
negotiator's time. Offers come from real startd cores, of 20 kinds, and no two machines have the same disk.
"""

import argparse
import gc
import math
import time
from collections import deque
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from msgspec.msgpack import decode, encode
from msgspec.structs import replace

import roost.runtime.prelude  # noqa: F401 - a daemon's garbage collection
from roost.classad import Expr
from roost.client.describing import context_for
from roost.formats.config import load_config
from roost.formats.home import Home
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.matching import MatchSettings
from roost.formats.settings.queue import QueueSettings
from roost.formats.submit import from_commands
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.negotiator import Negotiator
from roost.negotiator.service import SLICE_SECONDS, time_limit
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Queue
from roost.simulate.worker import READINGS
from roost.simulate.world import ADMIN, Archive
from roost.startd.core import ads, machine
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import AttemptStatus, Report
from roost.wire.jobs import End, Ending
from roost.wire.machines import DrainMachines, Goodbye, UndrainMachines
from roost.wire.queue import ReserveCluster, SubmitJobs
from roost.wire.sharing import ExplainWait

SITES = "abcde"
PARTS = ("changes", "odd_jobs", "upheavals", "preemption")
# What one read of the bus brings.
BYTES_PER_TURN = 1 << 19
ODD_JOBS = {
    "A job that names its machine": {"requirements": 'Machine == "node9"'},
    "  that names one that is not there": {"requirements": 'Machine == "nowhere"'},
    "  that ranks by what is free": {"rank": "Memory"},
    "  that reads the clock": {"requirements": "time() > 0"},
    "  that has 500 nodes": {"universe": "parallel", "machine_count": 500, "request_cpus": 8},
}
LONG_RUN = Expr("CurrentTime - EnteredCurrentState > 3600 && RemoteUserPrio > 1.2 * SubmitterUserPrio")
RICHEST = Expr("RemoteUserPrio * 1000000 - TotalJobRunTime")
# Each with what makes a job urgent under it.
POLICIES = {
    "PREEMPT_BY = jobprio": (MatchSettings(preempt_by=["jobprio"]), {"priority": 1}),
    "a PREEMPTION_REQUIREMENTS that none meets": (
        MatchSettings(preempt_by=["fairshare"], preemption_requirements=LONG_RUN),
        {},
    ),
    "PREEMPT_BY = fairshare": (MatchSettings(preempt_by=["fairshare"]), {}),
    "PREEMPTION_RANK": (MatchSettings(preempt_by=["fairshare"], preemption_rank=RICHEST), {}),
}


class Pair:
    def __init__(self):
        self.now, self.turns, self.schedd_turns = time.time(), [], []
        self.schedd = Schedd(Queue(), QueueSettings(), Archive({}), self.now)
        self.negotiator = Negotiator(Memory(), MatchSettings(), "bench", self.now)
        self.context = context_for(Home(Path("/nonexistent")))
        self.clusters, self.to_schedd, self.to_negotiator = 0, [], deque()

    def submit(self, user, count, commands):
        self.clusters += 1
        commands = {"executable": "/bin/true", "should_transfer_files": "yes"} | commands
        table, _ = from_commands(commands, self.context, count=count).jobs(self.clusters)
        for request in (ReserveCluster(), SubmitJobs(str(self.clusters), self.clusters, table)):
            self.schedd.handle(Envelope(Address(Role.ADMIN, user), request), self.now)

    def tell(self, messages):
        self.to_negotiator += [(sender, encode(message), type(message)) for sender, message in messages]

    def settle(self):
        """The negotiator's CPU seconds until neither has more to say."""
        self.turns, self.schedd_turns = [], []
        while True:
            self._schedd_turn()
            if self.to_negotiator or self.negotiator.due_at() <= self.now:
                self._negotiator_turn()
            elif not self.schedd.tasks and (self.schedd.due_at() or math.inf) > self.now:
                return sum(self.turns)

    def _schedd_turn(self):
        began = time.process_time()
        for message in self.to_schedd:
            self.schedd.handle(Envelope(NEGOTIATOR, message), self.now)
        self.to_schedd = []
        self.tell((SCHEDD, message) for to, message in self.schedd.settle(self.now)[1] if to == NEGOTIATOR)
        self.schedd.books.touched.clear()
        self.schedd_turns.append(time.process_time() - began)

    def _negotiator_turn(self):
        began, room = time.process_time(), BYTES_PER_TURN
        while self.to_negotiator and room > 0:
            sender, payload, kind = self.to_negotiator.popleft()
            room -= len(payload)
            self.negotiator.handle(Envelope(sender, decode(payload, type=kind), "inbox"), self.now)
        _, outgoing = self.negotiator.settle(self.now, time_limit(SLICE_SECONDS))
        self.to_schedd = [message for to, message in outgoing if to == SCHEDD]
        encode(self.to_schedd)
        self.turns.append(time.process_time() - began)


def offers(count, random):
    kinds = []
    for site in SITES:
        for cores, gigabytes, gpus in ((8, 32, 0), (16, 64, 0), (16, 128, 0), (32, 256, 4)):
            values = {"NUM_CPUS": cores, "MEMORY": gigabytes * 1024, "MACHINE_RESOURCE_GPUs": gpus}
            values |= {"Site": f'"{site}"', "STARTD_ATTRS": "Site"}
            config = load_config(None, overrides={k: str(v) for k, v in values.items()}, environ={})
            kinds.append(ads.offer(machine.boot("x", "x", read_machine_settings(config), None, READINGS, 0)))
    for number in range(count):
        offer, name = random.choice(kinds), f"node{number}"
        (slot,) = offer.slots
        resources = slot.resources | {"Disk": random.randrange(10**8, 10**9)}
        slot = replace(slot, name=f"slot1@{name}", resources=resources)
        yield Address(Role.STARTD, name), replace(offer, ad=offer.ad | {"Machine": name}, slots=[slot])


def shape(random):
    cores = random.choice((1, 1, 1, 2, 4, 4, 8, 16))
    commands = {"request_cpus": cores, "request_memory": cores * random.randrange(500, 6000)}
    commands["request_disk"] = "1GB"
    if random.random() < 0.3:
        commands["requirements"] = f'Site != "{random.choice(SITES)}"'
    if random.random() < 0.1:
        commands["rank"] = f'Site == "{random.choice(SITES)}"'
    return commands | ({"request_gpus": 1} if random.random() < 0.05 else {})


class Trial:
    def __init__(self, options):
        self.options, self.random, self.pair = options, Random(1), Pair()
        self.offers = list(offers(options.machines, self.random))
        self.claims = self.pair.schedd.books.claims.by_id

    def report(self, name, change=lambda: None, times=1):
        pair, spent, turns, schedd_turns = self.pair, [], [], []
        jobs, displaced = len(self.claims), self.displaced()
        for _ in range(times):
            change()
            spent.append(pair.settle())
            turns += pair.turns
            schedd_turns += pair.schedd_turns
        print(
            f"{name:<52}{median(spent) * 1000:9.1f}{max(turns) * 1000:8.0f}{max(schedd_turns) * 1000:8.0f}"
            f"{len(self.claims) - jobs:9,}{self.displaced() - displaced:10,}"
        )

    def displaced(self):
        return sum(len(slot.paused) + len(slot.leaving) for slot in self.pair.negotiator.pool.slots)

    def submitting(self, commands, count=1, user=None):
        """A single job has a new shape."""
        user = user or f"user{self.random.randrange(self.options.users)}"
        self.pair.submit(user, count, shape(self.random) | commands if count == 1 else commands)

    def second_passes(self):
        self.pair.now += 1
        self.pair.negotiator.roster.excuse_all(self.pair.now)

    def job_leaves(self):
        claim = self.random.choice(list(self.claims.values()))
        status = AttemptStatus(claim.job.attempt_id(), ending=Ending(End.EVICTED))
        sender = Address(Role.STARTD, claim.terms.machine)
        self.pair.schedd.handle(Envelope(sender, Report([status])), self.pair.now)

    def asks_why(self):
        kind = self.random.choice(list(self.pair.negotiator.pool.waiting.values()))
        line = kind.lines[max(kind.lines)]
        self.pair.tell([(ADMIN, ExplainWait(line.oldest, kind.id, line.priority))])

    def republish(self, ad, **changes):
        self.pair.tell((to, replace(offer, ad=offer.ad | ad, **changes)) for to, offer in self.offers)

    def restart(self):
        pair = self.pair
        # A real one has a new process, and so nothing to collect.
        pair.negotiator.pool.dismantle()
        pair.negotiator = Negotiator(Memory(), MatchSettings(), "again", pair.now)
        gc.collect()
        pair.negotiator.connected(pair.now)
        pair.tell(self.offers)

    def fill(self):
        options, pair = self.options, self.pair
        for number in range(options.shapes):
            pair.submit(f"user{number % options.users}", options.jobs // options.shapes, shape(self.random))
        pair.schedd.switch("bench", paused=True)
        pair.schedd.settle(pair.now)
        # In a real pool the schedd's objects are not the negotiator's collector's to walk.
        gc.freeze()
        pair.negotiator.connected(pair.now)
        self.report("The offers and shapes are taken in", lambda: pair.tell(self.offers))
        self.report("Full negotiation", lambda: pair.schedd.switch("bench", paused=False))

    def changes(self):
        self.report("One change: a second passes", self.second_passes, 25)
        self.report("  a job leaves", self.job_leaves, 25)
        self.report("  a new shape", lambda: self.submitting({}), 25)
        self.report("  a machine joins", lambda: self.pair.tell([newcomer(self.offers, self.random)]), 25)
        self.report("Someone asks why", self.asks_why, 25)

    def odd_jobs(self):
        for name, commands in ODD_JOBS.items():
            self.report(name, partial(self.submitting, commands))
        self.report("  a second passes", self.second_passes, 5)

    def upheavals(self):
        pair, names = self.pair, [to.name for to, _ in self.offers]
        self.report("Every machine's ad changes", lambda: self.republish({"TotalLoadAvg": 1}))
        self.report("  in what jobs read", lambda: self.republish({"HasFileTransfer": 1}))
        self.report(
            "  in what it reads of jobs", lambda: self.republish({"Start": Expr("Unwanted =!= true")})
        )
        self.report("  to ask if jobs could move", lambda: self.republish({}, asks_if_movable=True))
        self.report("  a second passes", self.second_passes, 5)
        self.report("The negotiator restarts", self.restart)
        self.report("Every machine is drained", lambda: pair.tell([(ADMIN, DrainMachines(names))]))
        self.report("  and taken back", lambda: pair.tell([(ADMIN, UndrainMachines(names))]))
        self.report("Every machine leaves", lambda: pair.tell((to, Goodbye()) for to, _ in self.offers))
        self.report("  and comes back", lambda: pair.tell(self.offers))

    def preemption(self):
        for number, (name, (settings, urgent)) in enumerate(POLICIES.items()):
            self.report(f"Turning on {name}", partial(self.pair.negotiator.reconfigure, settings))
            user = "user0" if urgent else f"newcomer{number}"
            self.report("  500 jobs that may preempt", partial(self.submitting, urgent, 500, user))
            self.report("  one", partial(self.submitting, urgent, 1, None if urgent else f"{user}b"), 9)
            self.report("  a second passes", self.second_passes, 5)
            self.report("  someone asks why", self.asks_why, 9)


def newcomer(known, random):
    (_, offer), name = random.choice(known), f"new{random.random()}"
    slots = [replace(slot, name=f"slot1@{name}") for slot in offer.slots]
    return Address(Role.STARTD, name), replace(offer, slots=slots)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("machines", 10_000), ("jobs", 1_000_000), ("shapes", 1000), ("users", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    trial = Trial(options := parser.parse_args())
    print(f"{'CPU ms, and the longest turn of each daemon':<52}{'in all':>9}{'turn':>8}{'schedd':>8}", end="")
    print(f"{'started':>9}{'displaced':>10}")
    for part in ("fill", *options.parts):
        getattr(trial, part)()


if __name__ == "__main__":
    main()
