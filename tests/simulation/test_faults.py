"""All the cores together, under crashes, freezes, partitions, slow and repeated messages and clock jumps.

ROOST_SEEDS=10000 pytest tests/simulation/test_faults.py runs more of them; ROOST_FIRST_SEED shifts them.
"""

import os
from collections import Counter
from contextlib import closing
from functools import partial
from unittest.mock import patch

import msgspec
import pytest

from roost.classad import AdTable
from roost.formats.dag import Options, read_dag
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.matching import read_match_settings
from roost.formats.settings.queue import read_queue_settings
from roost.runtime.journal import Journal
from roost.schedd.core import events, feed, leases, reports
from roost.schedd.core.state import Queue
from roost.schedd.history import History
from roost.simulate.world import ADMIN
from roost.startd.core import admission
from roost.wire import queue as wire
from roost.wire.addresses import DAGMAN, NEGOTIATOR, SCHEDD, Address, Role, shadow_of
from roost.wire.jobs import End, JobId
from roost.wire.machines import DrainMachines, UndrainMachines
from roost.wire.message import Refusal
from tests.simulation import daemons
from tests.simulation.workers import WorkerDaemon
from tests.simulation.world import as_stored, configuration, mutate

FIRST_SEED = int(os.environ.get("ROOST_FIRST_SEED", 0))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("ROOST_SEEDS", 10)))
LEASE = 60
DAG = "".join(f"JOB {name} job.sub\n" for name in "ABCD") + "PARENT A CHILD B C\nPARENT B C CHILD D\n"
PARENTS = {"A": "", "B": "A", "C": "A", "D": "BC"}


class Trial:
    """With an even seed no worker is rebooted, or away for as long as a lease, so no work may be lost."""

    def __init__(self, seed, folder):
        self.network = network = daemons.Network(seed)
        self.random, self.harsh = network.random, seed % 2
        config = configuration(self.random.choice(("", "PREEMPT_BY = jobprio")))
        self.schedd = daemons.ScheddDaemon(network, SCHEDD, folder)
        self.schedd.settings, self.schedd.history = read_queue_settings(config), History(folder / "history")
        self.schedd.on_commit = self.check_ends
        self.negotiator = daemons.NegotiatorDaemon(network, NEGOTIATOR, folder)
        self.negotiator.settings = read_match_settings(config)
        self.dagman = daemons.DagmanDaemon(network, DAGMAN, folder)
        shadow = daemons.ShadowDaemon(network, shadow_of(ADMIN.name, ""))
        (folder / "a.dag").write_text(DAG)
        shadow.dag = read_dag(["a.dag"], folder, Options())[0]
        shadow.describe = lambda name: self.table(1, DAGNodeName=name)
        machine = read_machine_settings(configuration("NUM_CPUS = 3\nMEMORY = 8192"))
        self.workers = [
            WorkerDaemon(network, Address(Role.STARTD, f"node{n}"), machine, self.check_cores, self.note_end)
            for n in range(self.random.randint(2, 3))
        ]
        self.accepted, self.dags, self.exits, self.starts = {}, set(), Counter(), Counter()
        self.stopped_by, self.confirmed_off, self.ordered_off, self.removed = {}, set(), set(), set()
        self.drained, self.nodes_done, self.calm_until = set(), set(), 0.0
        network.run(2)

    def table(self, jobs, **attributes):
        ad = {"RequestCpus": 1, "RequestMemory": 128, "JobUniverse": 5, "JobLeaseDuration": LEASE}
        seconds = [self.random.choice((0.01, 2, 15, 120, 120)) for _ in range(jobs)]
        return AdTable(jobs, ad | attributes, {"Seconds": seconds})

    def until_answered(self, begin):
        replies = []
        begin(replies.append)
        assert self.network.run(2000, lambda: replies), "a request was never answered"
        return replies[0]

    def ask(self, to, request):
        return self.until_answered(partial(self.network.request, ADMIN, to, request))

    def submit(self):
        random, key = self.random, f"key {len(self.accepted)}"
        table = random.choice(
            (
                self.table(
                    random.randint(1, 6), JobPrio=random.randint(0, 2), RequestCpus=random.randint(1, 2)
                ),
                self.table(random.randint(1, 6), UserLog="/log"),
                self.table(1, JobUniverse=11, MinHosts=random.randint(2, 5)),
                self.table(
                    1, JobUniverse=7, IsWorkflow=True, Arguments=f"-Dag {len(self.accepted)}.dag", Iwd="/"
                ),
            )
        )
        reply = self.until_answered(partial(self.network.submit, ADMIN, key, table, None))
        self.accepted[reply.cluster] = reply.jobs
        self.dags |= {reply.cluster} if "IsWorkflow" in table.common else set()

    def control(self):
        if not (
            live := [n for n in self.accepted if n in self.schedd.state.clusters and n not in self.removed]
        ):
            return
        cluster = self.random.choice(live)
        selection = wire.Selection([wire.Target(cluster)])
        if cluster in self.stopped_by:
            self.undo(cluster)
        elif self.random.random() < 0.25:
            self.ordered_off.add(cluster)
            for _ in range(3):
                self.ask(SCHEDD, wire.VacateJobs(selection))
                self.network.run(1)
        elif self.random.random() < 0.3:
            self.ask(SCHEDD, wire.SuspendJobs(selection, lend=self.random.random() < 0.5))
            self.stopped_by[cluster] = wire.ContinueJobs
        else:
            self.ordered_off.add(cluster)
            if removing := self.random.random() < 0.3:
                self.removed.add(cluster)
            else:
                self.stopped_by[cluster] = wire.ReleaseJobs
            if not self.ask(
                SCHEDD, (wire.RemoveJobs if removing else wire.HoldJobs)(selection)
            ).silent_machines:
                self.confirmed_off.add(cluster)

    def undo(self, cluster):
        self.confirmed_off.discard(cluster)
        self.ask(SCHEDD, self.stopped_by.pop(cluster)(wire.Selection([wire.Target(cluster)])))

    def drain(self):
        name = self.random.choice(self.workers).address.name
        if name in self.drained:
            self.drained.discard(name)
            self.ask(NEGOTIATOR, UndrainMachines([name]))
        elif (
            not isinstance(reply := self.ask(NEGOTIATOR, DrainMachines([name])), Refusal) and not reply.silent
        ):
            self.drained.add(name)

    def fault(self):
        random, network = self.random, self.network
        victim = random.choice(list(network.daemons.values()))
        seconds = random.choice((0.05, 1, 8, 20, 2.5 * LEASE))
        if victim in self.workers and not self.harsh:
            if network.now < self.calm_until:
                return
            seconds = min(seconds, 20)
            self.calm_until = network.now + seconds + 20
        match random.randrange(8):
            case 0:
                victim.cut(seconds)
            case 1:
                victim.freeze(seconds)
            case 2:
                victim.crash(seconds)
            case 3:
                victim.fuse = random.randint(1, 6)
            case 4:
                victim.skew += random.choice((-3600, -10, 10, 86400))
            case 5:
                for daemon in network.daemons.values():
                    daemon.cut(seconds)
            case 6:
                random.choice((self.schedd, self.schedd, self.negotiator, self.dagman)).depose()
            case 7 if self.harsh and victim in self.workers:
                victim.reboot(seconds)

    def check_cores(self, worker, starter, is_new):
        ad, job = starter.run.ad, starter.job
        busy = [other for w in self.workers for other in w.starters.values() if other.since is not None]
        assert len({s.run.attempt.number for s in busy if s.job == job}) == 1, "2: running in two places"
        here = [other for other in worker.starters.values() if other.since is not None]
        assert sum(other.run.claim.resources["Cpus"] for other in here) <= 3, "cores booked twice"
        if is_new:
            assert not {job.cluster, ad.get("DAGManJobId")} & self.confirmed_off, "5: started after a hold"
            assert worker.address.name not in self.drained, "5: started after a drain"
            parents = {(ad.get("DAGManJobId"), name) for name in PARENTS.get(ad.get("DAGNodeName"), "")}
            assert parents <= self.nodes_done, "a node started before its parents had run"
            self.starts[job] += not starter.run.attempt.node
            lost = self.starts[job] > 1 and not {job.cluster, ad.get("DAGManJobId")} & self.ordered_off
            assert self.harsh or not lost or ad["JobUniverse"] == 11, "3: a running job was lost"

    def check_ends(self, decided):
        busy = {s.run.attempt for w in self.workers for s in w.starters.values() if s.since is not None}
        ended = {event.attempt for event in decided if isinstance(event, events.RunEnded)}
        assert not busy & ended, "2: an attempt was given up while it ran"

    def note_end(self, starter):
        if starter.ending.kind is End.EXITED and not starter.run.attempt.node:
            self.exits[starter.job] += 1
            self.nodes_done.add((starter.run.ad.get("DAGManJobId"), starter.run.ad.get("DAGNodeName")))
            self.exits[starter.run.attempt] += 1

    def run(self):
        network, random = self.network, self.random
        network.trouble = random.choice((0.01, 0.03, 0.15))
        for _ in range(30):
            for _ in range(random.randint(0, 2)):
                network.after(random.choice((0, 0.002, 0.02, 0.5)), self.fault)
            random.choice((self.submit, self.submit, self.control, self.control, self.drain))()
            network.run(random.choice((0, 0.002, 0.05, 1, 10)))
        if self.harsh:
            # With nothing else going wrong, since any trouble of the schedd's renews every lease.
            network.run(3 * LEASE)
            self.submit()
            network.run(1)
            random.choice(self.workers).cut(3 * LEASE)
        network.trouble = 0.0
        network.run(3 * LEASE)
        for cluster in list(self.stopped_by):
            self.undo(cluster)
        self.drained.clear()
        for worker in self.workers:
            self.ask(NEGOTIATOR, UndrainMachines([worker.address.name]))
        assert network.run(5000, lambda: not self.schedd.state.clusters), "7: never ran"
        network.run(30)
        self.check_the_end()

    def check_the_end(self):
        journal, history = self.schedd.journalled(), self.schedd.history
        self.schedd.inquiries.archive()
        history.absorb(replayed := self.schedd.replayed())
        assert replayed == as_stored(self.schedd.state, Queue), "replay differs from the live state"
        for daemon in (self.negotiator, self.dagman):
            assert msgspec.to_builtins(daemon.replayed()) == msgspec.to_builtins(daemon.state), (
                "replay differs"
            )

        submitted = [event for event in journal if isinstance(event, events.JobsSubmitted)]
        assert {e.cluster: e.table.count for e in submitted if not e.ancestry} == self.accepted, (
            "1: lost or doubled"
        )
        for dag in self.dags - self.removed:
            nodes = sorted(
                event.table.common["DAGNodeName"] for event in submitted if event.ancestry == (dag,)
            )
            assert nodes == list("ABCD"), "a node was skipped or repeated"
        completions = Counter(event.job for event in journal if isinstance(event, events.JobCompleted))
        for event in submitted:
            for job in (JobId(event.cluster, proc) for proc in range(event.table.count)):
                if not {event.cluster, *event.ancestry} & self.removed:
                    assert completions[job] == 1, "2: not completed once"
                if completions[job] and event.cluster not in self.dags:
                    attempt = (*job, history.job(*job).past[-1].number, 0)
                    assert self.exits[attempt] == 1, "2: completed by an attempt that did not exit"
        assert not self.schedd.core.books.claims.by_id and not self.negotiator.core.pool.claims
        assert not any(worker.machine.claims or worker.starters for worker in self.workers)

    def close(self):
        self.schedd.history.close()
        for daemon in (self.schedd, self.negotiator, self.dagman):
            daemon.close()


def run_trial(seed, folder):
    (folder := folder / str(seed)).mkdir()
    in_parts = patch.multiple(feed, _RETOLD_PER_UPDATE=3, _SHAPES_PER_UPDATE=2)
    with in_parts, closing(Trial(seed, folder)) as trial:
        trial.run()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_guarantees_hold_under_faults(seed, tmp_path):
    run_trial(seed, tmp_path)


@pytest.mark.parametrize(
    "victim", [SCHEDD, NEGOTIATOR, DAGMAN, Address(Role.STARTD, "node0")], ids=lambda a: a.role
)
def test_a_clock_set_back_by_a_day_delays_nothing_for_long(victim, tmp_path):
    with closing(Trial(0, tmp_path)) as trial:
        network, daemon = trial.network, trial.network.daemons[victim]
        while len(trial.accepted) < 12 or not trial.dags:
            trial.submit()
            for seconds in (0.01, 0.2):
                network.run(seconds)
                daemon.skew -= 86400
        network.daemons[shadow_of(ADMIN.name, "")].crash(1)
        assert network.run(3000, lambda: not trial.schedd.state.clusters)
        network.run(30)
        trial.check_the_end()


MUTATIONS = {
    "the fence": (
        Journal,
        "_publish",
        '{"Nats-Expected-Last-Sequence": str(self.sequence)}',
        "{}",
        "deposed",
    ),
    "the attempt check": (reports, "current_run", " or job.attempt.number != attempt.number", "", "2:"),
    "the drain check": (
        admission,
        "closure",
        "machine.standing.orders.drain and",
        "False and",
        "after a drain",
    ),
    "the lease": (leases.Leases, "_review", "since + _DRIFT *", "-1e9 +", "given up while it ran"),
}


def complaint_of(seed, folder):
    folder.mkdir(exist_ok=True)
    try:
        run_trial(seed, folder)
    except AssertionError as error:
        return str(error).splitlines()[0]
    return None


@pytest.mark.slow
@pytest.mark.parametrize("broken", MUTATIONS)
def test_the_simulation_notices_a_broken_guard(broken, monkeypatch, tmp_path):
    """One guard may uphold several guarantees, so this goes on until the named one fails."""
    *mutation, expected = MUTATIONS[broken]
    for seed in range(1000):
        with monkeypatch.context() as context:
            mutate(context, *mutation)
            complaint = complaint_of(seed, tmp_path / "broken")
        if complaint:
            assert complaint_of(seed, tmp_path / "whole") is None, "it fails with the guard in place too"
            if expected in complaint:
                return
    pytest.fail(f"no seed complained of {expected!r}")
