"""The negotiator's CPU time on a very large pool: filling it from empty, single changes, and preempting.

    ./run python benchmarks/negotiation.py [--machines 10000] [--jobs 1000000] [--shapes 1000] [--users 200]

Simulated: the real cores of the negotiator and the schedd talk directly, with each message decoded on the
negotiator's time. Offers come from real startd cores, of 20 kinds, and no two machines have the same disk.
"""

import argparse
import gc
import time
from pathlib import Path
from random import Random
from statistics import median

import msgspec
from msgspec.structs import replace

import roost.runtime.prelude  # noqa: F401 - a daemon's garbage collection
from roost.client.describing import context_for
from roost.formats.config import load_config
from roost.formats.home import Home
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.matching import MatchSettings
from roost.formats.settings.queue import QueueSettings
from roost.formats.submit import from_commands
from roost.negotiator.core.memory import Memory
from roost.negotiator.core.negotiator import Negotiator
from roost.schedd.core.schedd import Schedd
from roost.schedd.core.state import Queue
from roost.simulate.worker import READINGS
from roost.simulate.world import Archive
from roost.startd.core import ads, machine
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.execution import AttemptStatus, Report
from roost.wire.jobs import End, Ending
from roost.wire.queue import ReserveCluster, SubmitJobs

SITES = "abcde"


class Pair:
    def __init__(self):
        self.now, self.spent, self.turns = time.time(), 0.0, []
        self.schedd = Schedd(Queue(), QueueSettings(), Archive({}), self.now)
        self.negotiator = Negotiator(Memory(), MatchSettings(), "bench", self.now)
        self.context = context_for(Home(Path("/nonexistent")))
        self.clusters = 0

    def submit(self, user, count, commands):
        self.clusters += 1
        table, _ = from_commands(commands, self.context, count=count).jobs(self.clusters)
        for request in (ReserveCluster(), SubmitJobs(str(self.clusters), self.clusters, table)):
            self.schedd.handle(Envelope(Address(Role.ADMIN, user), request), self.now)

    def negotiate(self, messages=()):
        """One turn of the negotiator's loop."""
        payloads = [(sender, msgspec.msgpack.encode(message), type(message)) for sender, message in messages]
        began = time.process_time()
        for sender, payload, kind in payloads:
            self.negotiator.handle(Envelope(sender, msgspec.msgpack.decode(payload, type=kind)), self.now)
        proposals = [message for to, message in self.negotiator.settle(self.now)[1] if to == SCHEDD]
        msgspec.msgpack.encode(proposals)
        self.spent += (turn := time.process_time() - began)
        self.turns.append(turn)
        for message in proposals:
            self.schedd.handle(Envelope(NEGOTIATOR, message), self.now)

    def settle(self):
        """The negotiator's CPU seconds until neither has more to say."""
        self.spent, self.turns = 0.0, []
        while updates := [(SCHEDD, m) for to, m in self.schedd.settle(self.now)[1] if to == NEGOTIATOR]:
            self.negotiate(updates)
        return self.spent

    def print_turns(self):
        longest = ", ".join(f"{turn * 1000:.0f}" for turn in sorted(self.turns, reverse=True)[:4])
        print(f"  {len(self.turns)} turns: median {median(self.turns) * 1000:.0f} ms, longest {longest}")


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
    commands = {"executable": "/bin/true", "request_cpus": cores, "should_transfer_files": "yes"}
    commands |= {"request_memory": cores * random.randrange(500, 6000), "request_disk": "1GB"}
    if random.random() < 0.3:
        commands["requirements"] = f'Site != "{random.choice(SITES)}"'
    if random.random() < 0.1:
        commands["rank"] = f'Site == "{random.choice(SITES)}"'
    return commands | ({"request_gpus": 1} if random.random() < 0.05 else {})


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("machines", 10_000), ("jobs", 1_000_000), ("shapes", 1000), ("users", 200)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options, random, pair = parser.parse_args(), Random(1), Pair()
    for number in range(options.shapes):
        pair.submit(f"user{number % options.users}", options.jobs // options.shapes, shape(random))
    pair.schedd.settle(pair.now)
    # In a real pool the schedd's objects are not the negotiator's collector's to walk.
    gc.freeze()
    pair.negotiator.connected(pair.now)
    pair.negotiate(offers(options.machines, random))
    print(f"{options.machines:,} offers taken in {pair.spent:.2f} s")

    spent, claims = pair.settle(), pair.schedd.books.claims.by_id
    cores = sum(claim.terms.resources["Cpus"] for claim in claims.values())
    offered = sum(slot.total["Cpus"] for slot in pair.negotiator.pool.slots)
    print(f"Full negotiation: {len(claims):,} jobs on {cores / offered:.0%} of the cores in {spent:.2f} s")
    pair.print_turns()

    def job_leaves():
        claim = random.choice(list(claims.values()))
        status = AttemptStatus(claim.job.attempt_id(), ending=Ending(End.EVICTED))
        pair.schedd.handle(Envelope(Address(Role.STARTD, claim.terms.machine), Report([status])), pair.now)
        return pair.settle()

    def job_arrives():
        pair.submit(f"user{random.randrange(options.users)}", 1, shape(random))
        return pair.settle()

    def second_passes():
        pair.now += 1
        pair.spent = 0.0
        pair.negotiate()
        return pair.spent + pair.settle()

    def report(name, change):
        times = [change() * 1000 for _ in range(25)]
        print(f"One change, {name}: median {median(times):.1f} ms, worst {max(times):.0f} ms")

    report("a second passes", second_passes)
    report("a job leaves", job_leaves)
    report("a new shape", job_arrives)

    def job_preempts():
        pair.submit(f"user{random.randrange(options.users)}", 1, shape(random) | {"priority": 1})
        return pair.settle()

    def paused():
        return sum(len(slot.paused) for slot in pair.negotiator.pool.slots)

    def burst(name, user, commands):
        before = paused()
        pair.submit(user, 500, {"executable": "/bin/true", "should_transfer_files": "yes"} | commands)
        spent = pair.settle()
        print(f"  {name}: {paused() - before} are paused in {spent:.2f} s")
        pair.print_turns()

    def preempt_by(ground):
        before = paused()
        pair.negotiator.reconfigure(MatchSettings(preempt_by=[ground]), pair.now)
        pair.negotiate()
        spent = pair.settle()
        print(f"By {ground}: the queue is taken afresh and {paused() - before:,} are paused in {spent:.2f} s")

    preempt_by("jobprio")
    burst("one user's 500 urgent jobs", "user0", {"priority": 1})
    report("an urgent job", job_preempts)
    report("a second passes", second_passes)
    preempt_by("fairshare")
    burst("a new user's 500 jobs", "newcomer", {})


if __name__ == "__main__":
    main()
