"""Random pools, jobs, orders and restarts against the guarantees in docs/architecture.md.

ROOST_SEEDS=1000 pytest tests/simulation runs more of them.
"""

import os
from collections import Counter
from random import Random

import pytest

from roost.classad import Expr
from roost.formats.settings import matching
from roost.negotiator.core import attention, grounds, planning
from roost.schedd.core import feed
from roost.schedd.core.lifecycle import Phase
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR
from roost.wire.bus import Envelope
from roost.wire.jobs import JobId
from roost.wire.machines import DrainMachines, UndrainMachines
from roost.wire.placement import Proposals
from roost.wire.sharing import AdjustShare, ExplainWait, ListShares
from tests.simulation.world import ADMIN, World, mutate

SEEDS = range(int(os.environ.get("ROOST_SEEDS", 5)))
MIN_INTERVAL = 120
POLICIES = {
    "default": "",
    "jobprio": "PREEMPT_BY = jobprio",
    "jobprio vacating": "PREEMPT_BY = jobprio\nPREEMPT_ACTION = vacate\n"
    "MAXJOBRETIREMENTTIME = 15\nMachineMaxVacateTime = 1",
    "fairshare": f"PREEMPT_BY = fairshare\nPREEMPT_MIN_INTERVAL = {MIN_INTERVAL}\nPRIORITY_HALFLIFE = 60",
    "all, either way": "PREEMPT_BY = jobprio fairshare rank\n"
    "PREEMPT_ACTION = pause_or_vacate\nRANK = TARGET.RequestGPUs",
}


class Trial:
    def __init__(self, policy, seed):
        random = self.random = Random(seed)
        sizes = [(random.choice((2, 4, 8)), random.choice((0, 0, 2))) for _ in range(random.randint(1, 3))]
        machines = [f"NUM_CPUS = {c}\nMEMORY = 8192\nMACHINE_RESOURCE_GPUs = {g}" for c, g in sizes]
        self.world = world = World(POLICIES[policy], machines, seed)
        self.policy, self.sizes = policy, sizes
        self.clusters = {}
        self.held, self.removed, self.drained, self.suspended = set(), set(), set(), set()
        self.ordered_off = set()
        self.gains = {}
        world.on_start.append(self.check_start)
        world.on_message.append(self.check_displacements)

    def act(self):
        random, world = self.random, self.world
        action = random.choices(
            (
                self.submit,
                self.hold,
                self.suspend,
                self.remove,
                self.drain,
                world.restart_schedd,
                world.restart_negotiator,
            ),
            (10, 2, 3, 1, 1, 0.5, 0.5),
        )[0]
        action()

    def submit(self):
        random = self.random
        cores, gpus = random.choice(self.sizes)
        ad = {
            "AcctGroupUser": random.choice(("ana", "ben")),
            "JobPrio": random.randint(0, 3),
            "Seconds": random.uniform(1, 40),
            "RequestCpus": random.choice((1, 1, 1, 2, cores)),
            "RequestMemory": random.choice((128, 128, 1024, 4096)),
            "RequestGPUs": random.choice((0, 0, gpus)),
            "Pausable": random.random() < 0.85,
        }
        if random.random() < 0.15:
            nodes = random.randint(2, sum(cores for cores, _ in self.sizes))
            ad |= {
                "JobUniverse": 11,
                "MinHosts": nodes,
                "RequestCpus": 1,
                "RequestMemory": 128,
                "RequestGPUs": 0,
            }
        elif random.random() < 0.2:
            ad["AllowedExecuteDuration"] = 3600
        jobs = 1 if "MinHosts" in ad else random.randint(1, 6)
        self.clusters[self.world.submit(jobs, **ad)] = jobs

    def toggle(self, chosen, do, undo, **options):
        if chosen and self.random.random() < 0.6:
            chosen.remove(cluster := self.random.choice(sorted(chosen)))
            self.world.control(undo, cluster)
        elif self.world.schedd.queue.clusters:
            cluster = self.random.choice(sorted(self.world.schedd.queue.clusters))
            if do is not wire.SuspendJobs:
                self.ordered_off.add(cluster)
            assert not self.world.control(do, cluster, **options).silent_machines
            chosen.add(cluster)

    def hold(self):
        self.toggle(self.held, wire.HoldJobs, wire.ReleaseJobs)

    def suspend(self):
        self.toggle(self.suspended, wire.SuspendJobs, wire.ContinueJobs, lend=self.random.random() < 0.7)

    def remove(self):
        fresh = set()
        self.toggle(fresh, wire.RemoveJobs, None)
        self.removed |= fresh

    def drain(self):
        name = self.random.choice(sorted(self.world.workers))
        self.world.run(0.2)
        if name in self.drained:
            self.drained.remove(name)
            self.world.ask(NEGOTIATOR, UndrainMachines([name]))
        else:
            assert not self.world.ask(NEGOTIATOR, DrainMachines([name])).silent
            self.drained.add(name)

    def interrupt(self):
        """Now and then, and someone asks a question while the negotiator is in the middle of its work."""
        world, random = self.world, self.random
        if random.random() > 0.05:
            return False
        waiting = world.negotiator.pool.waiting.values()
        lines = [line for kind in waiting for line in kind.lines.values()]
        whys = [ExplainWait(line.oldest, line.shape, line.priority) for line in lines]
        question = Envelope(ADMIN, random.choice([ListShares(), *whys]), "inbox.nobody")
        world.at(world.now, lambda: world.negotiator.handle(question, world.now))
        return True

    def check_start(self, worker, process):
        assert process.job.cluster not in self.held | self.removed, "5: started after a hold or removal"
        assert worker.address.name not in self.drained, "5: started after a drain"
        attempts = {other.run.attempt.number for other in self.world.processes() if other.job == process.job}
        assert len(attempts) == 1, "2: running in two places"

    def check_displacements(self, message):
        if not isinstance(message, Proposals):
            return
        pool, now = self.world.negotiator.pool, self.world.now
        newcomers = [(pool.kinds[line.shape].submitter.name, line.priority) for line in message.newcomers]
        for displacement in message.displacements:
            victim = self.world.job(*displacement.job)
            if "borrowed" in displacement.reason:
                assert victim["Pausable"] and not displacement.vacate_code
                continue
            assert displacement.vacate_code or (victim["Pausable"] and victim["JobUniverse"] != 11)
            user = victim["AcctGroupUser"]
            assert self.policy != "default", "4: preempted by default"
            if self.policy.startswith("jobprio"):
                assert any(u == user and p > victim["JobPrio"] for u, p in newcomers), "6: not strictly worse"
            elif self.policy == "fairshare":
                assert now - self.gains.get(user, -MIN_INTERVAL) >= MIN_INTERVAL, "6: reversed too soon"
                self.gains["ana" if user == "ben" else "ben"] = now

    def check_booking(self):
        for worker in self.world.workers.values():
            for resource, total in worker.machine.totals.items():
                assert worker.in_use(resource) <= total, f"{resource} booked twice"
        return False

    def waiting_beside_room(self):
        """Jobs that fit in what is plainly free: on a machine with no reservation and nothing stopped."""
        world, found = self.world, set()
        for name, worker in world.workers.items():
            slot = world.negotiator.pool.slot(name, f"slot1@{name}")
            stopped = any(process.since is None for process in worker.processes.values())
            if name in self.drained or stopped or slot.reservation or any(slot.earmarked.values()):
                continue
            for job in world.schedd.queue.jobs():
                ad = world.job(*job.id) if job.phase is Phase.IDLE else None
                if (
                    ad
                    and ad["JobUniverse"] != 11
                    and all(
                        ad[f"Request{resource}"]
                        <= worker.machine.totals.get(resource, 0) - worker.in_use(resource)
                        for resource in ("Cpus", "Memory", "GPUs")
                    )
                ):
                    found.add((job.id, name))
        return found

    def run(self):
        world = self.world
        for _ in range(50):
            self.act()
            world.run(self.random.choice((0, 0.002, 0.05, 1, 6)), self.check_booking)
            if self.random.random() < 0.2:
                # A slot that has refused a job rests for a second.
                stuck = self.waiting_beside_room()
                for _ in range(5):
                    world.run(0.5, self.check_booking)
                    stuck &= self.waiting_beside_room()
                assert not stuck, "7: waits beside free capacity"
        self.undo_everything()
        assert world.run(20_000, lambda: self.check_booking() or not world.schedd.queue.clusters), (
            "7: never ran"
        )

    def undo_everything(self):
        self.world.run(0.2)
        held, self.held, self.drained = self.held, set(), set()
        self.world.ask(NEGOTIATOR, UndrainMachines(sorted(self.world.workers)))
        for cluster in held:
            self.world.control(wire.ReleaseJobs, cluster)
        for cluster in self.suspended:
            self.world.control(wire.ContinueJobs, cluster)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("policy", POLICIES)
def test_the_guarantees_hold(policy, seed, monkeypatch):
    if seed % 2:
        # As a large pool is scheduled.
        monkeypatch.setattr(attention, "SMALL_POOL", -1)
    trial = Trial(policy, seed)
    if seed % 4 > 1:
        monkeypatch.setattr(feed, "_RETOLD_PER_UPDATE", 3)
        monkeypatch.setattr(feed, "_SHAPES_PER_UPDATE", 2)
        trial.world.time_is_up = trial.interrupt
    trial.run()
    world = trial.world
    for cluster, jobs in trial.clusters.items():
        for job in (JobId(cluster, proc) for proc in range(jobs) if cluster not in trial.removed):
            assert world.job(*job)["JobStatus"] == 4
            assert world.exits[job] == 1 or world.job(*job)["JobUniverse"] == 11, "2: completed twice"
    if "vacat" not in POLICIES[policy]:
        killed = {job for _, job in world.evicted if job.cluster not in trial.ordered_off}
        assert all(world.job(*job)["JobUniverse"] == 11 for job in killed), "4: killed to make room"
    replayed = world.replayed()
    assert {job.id: job for job in replayed.departed_jobs} == world.finished
    world.run(1)
    assert not world.schedd.books.claims.by_id and not world.negotiator.pool.claims
    assert all(not worker.machine.claims for worker in world.workers.values())


MUTATIONS = {
    "4: preempted by default": (
        "default",
        matching,
        "read_match_settings",
        "get_args(Ground))",
        'get_args(Ground)) or ["jobprio"]',
    ),
    "6: not strictly worse": ("jobprio", grounds, "case_against", "priority > claim", "priority >= claim"),
    "6: reversed too soon": ("fairshare", grounds, "_lost_lately", "lost_at is not None and", "False and"),
    "7: ": (
        "default",
        planning._Pass,
        "_serve",
        "if may_start and",
        "if not self._blocked and",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("complaint", MUTATIONS)
def test_the_simulation_notices_a_broken_rule(complaint, monkeypatch):
    policy, *mutation = MUTATIONS[complaint]
    mutate(monkeypatch, *mutation)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(30):
            Trial(policy, seed).run()


def busy_core_seconds(world, seconds, key):
    used = Counter()
    for _ in range(seconds):
        world.run(1)
        for process in world.running():
            used[process.run.ad[key]] += process.resources["Cpus"]
    return used


@pytest.mark.parametrize("seed", SEEDS[:3])
def test_steady_shares_follow_the_formula(seed):
    world = World("PRIORITY_HALFLIFE = 100", ["NUM_CPUS = 16"] * 2, seed)
    factors = {"ana": 1000, "ben": world.random.choice((2000, 4000)), "cy": world.random.choice((1000, 9000))}
    for user, factor in factors.items():
        world.ask(NEGOTIATOR, AdjustShare(user, factor))
        world.submit(2000, AcctGroupUser=user, Seconds=[world.random.uniform(10, 50) for _ in range(2000)])
    world.run(600)
    used = busy_core_seconds(world, 900, "AcctGroupUser")
    # Use goes as 1 / (factor x real priority), and a steady real priority equals use.
    weights = {user: factor**-0.5 for user, factor in factors.items()}
    for user, weight in weights.items():
        assert used[user] / used.total() == pytest.approx(weight / sum(weights.values()), rel=0.05)


def test_groups_get_their_quotas_and_hand_on_what_they_do_not_use():
    groups = "GROUP_NAMES = a a.x a.y b\nGROUP_ACCEPT_SURPLUS = True\nGROUP_QUOTA_a = 12\nGROUP_QUOTA_b = 4\n"
    world = World(
        groups + "GROUP_QUOTA_DYNAMIC_a.x = 0.75\nGROUP_QUOTA_DYNAMIC_a.y = 0.25", ["NUM_CPUS = 16"]
    )
    clusters = {group: world.submit(1000, AcctGroup=group) for group in ("b", "a.y", "a.x")}

    def use():
        world.run(35)
        return [len(world.running(AcctGroup=group)) for group in ("a.x", "a.y", "b")]

    assert use() == [9, 3, 4]
    world.control(wire.RemoveJobs, clusters["a.x"])
    assert use() == [0, 12, 4]
    world.control(wire.RemoveJobs, clusters["a.y"])
    assert use() == [0, 0, 16]


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("priority", [0, -1])
def test_a_wide_job_starts_under_an_endless_stream_with_the_pool_busy(seed, priority):
    world = World("RESERVATION_AGE = 200", ["NUM_CPUS = 16"], seed)
    world.submit(3000, Kind="stream", Seconds=[world.random.uniform(5, 60) for _ in range(3000)])
    world.run(30)
    wide = world.submit(Kind="wide", JobPrio=priority, RequestCpus=16, RequestMemory=8192)
    samples = []
    while not world.job(wide)["NumJobStarts"]:
        samples.append(len(world.running()))
        world.run(0.37)
    assert len(samples) * 0.37 <= 62 + (200 if priority < 0 else 0)
    assert sum(samples) / len(samples) > 0.9 * 16
    assert not world.evicted


# In 49, a small reservation is always held on the machine whose GPUs the job wants.
@pytest.mark.parametrize("seed", sorted({*SEEDS, 49}))
def test_no_mix_of_endless_streams_starves_a_wide_job(seed):
    random = Random(seed)
    machines = ["NUM_CPUS = 8\nMACHINE_RESOURCE_GPUs = 4"] * random.randint(1, 2)
    world = World("RESERVATION_AGE = 100", machines, seed)
    shapes = [{}, {"RequestGPUs": 1}, {"RequestCpus": 3}, {"RequestMemory": 6000}, {"Pausable": False}]
    for shape in random.sample(shapes, random.randint(1, 3)):
        seconds = [random.uniform(5, 40) for _ in range(1000)]
        user, priority = random.choice(("ana", "ben")), random.randint(0, 1)
        world.submit(1000, Seconds=seconds, AcctGroupUser=user, JobPrio=priority, **shape)
    world.run(30)
    parallel = {"JobUniverse": 11, "MinHosts": 8 * len(machines)}
    shape = random.choice(({"RequestCpus": 8}, {"RequestGPUs": 4}, {"RequestMemory": 16000}, parallel))
    wide = world.submit(AcctGroupUser="ana", **shape)
    assert world.run(400, lambda: world.schedd.queue.job(JobId(wide, 0)).starts), "7: starved"


def test_a_job_for_all_the_gpus_need_not_age_behind_its_owners_endless_cluster():
    world = World(machines=["NUM_CPUS = 16\nMACHINE_RESOURCE_GPUs = 8"])
    world.submit(1000, RequestGPUs=1, Seconds=[world.random.uniform(1, 4) for _ in range(1000)])
    world.run(3)
    wide = world.submit(RequestGPUs=8)
    assert world.run(10, lambda: world.job(wide)["NumJobStarts"])


def test_unpausable_jobs_backfill_only_if_they_will_end_in_time():
    world = World()
    world.submit(Seconds=90.0, AllowedExecuteDuration=100)
    world.submit(RequestCpus=4)
    short, long, unknown = (
        world.submit(Pausable=False, **limit)
        for limit in ({"AllowedExecuteDuration": 50}, {"AllowedExecuteDuration": 500}, {})
    )
    world.run(80)
    assert [world.job(cluster)["NumJobStarts"] for cluster in (short, long, unknown)] == [1, 0, 0]


def test_a_reservation_moves_off_a_machine_whose_job_runs_on():
    world = World(machines=["NUM_CPUS = 2"] * 2)
    world.submit(3000, Seconds=[20.0 + n % 7 for n in range(3000)], Requirements=Expr('Machine == "node2"'))
    world.run(10)
    world.submit(Seconds=1e6)
    wide = world.submit(RequestCpus=2)
    assert world.run(200, lambda: world.job(wide)["NumJobStarts"])


@pytest.mark.parametrize(("allowed", "vacated"), [("", 0), ("ALLOW_PSLOT_PREEMPTION = True", 2)])
def test_preemption_requirements_vacate_only_where_htcondor_would(allowed, vacated):
    world = World(
        "PRIORITY_HALFLIFE = 50\n"
        f"PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio\n{allowed}"
    )
    world.submit(4, AcctGroupUser="ana", Seconds=1e6)
    world.run(10)
    world.submit(2, AcctGroupUser="ben", Seconds=1e6)
    world.run(100)
    assert len(world.evicted) == len(world.running(AcctGroupUser="ben")) == vacated


def test_the_fewest_and_least_advanced_victims_give_way_and_none_in_vain():
    world = World("PREEMPT_BY = jobprio\nPREEMPT_ACTION = vacate")
    old, _ = world.submit(Seconds=1e6), world.run(100)
    young, better = world.submit(Seconds=1e6), world.submit(RequestCpus=2, JobPrio=5, Seconds=1e6)
    world.run(10)
    hopeless = world.submit(RequestCpus=3, JobPrio=4)
    world.run(10)
    assert not world.evicted
    world.control(wire.RemoveJobs, hopeless)
    world.submit(JobPrio=4, Seconds=1e6)
    world.run(10)
    assert [job.cluster for _, job in world.evicted] == [young]
    assert world.job(old)["JobStatus"] == world.job(better)["JobStatus"] == 2


@pytest.mark.parametrize(("kept_cores", "running"), [(0, [2, 4]), (1, [4, 2])])
def test_nice_jobs_give_way_and_gpus_count_toward_a_share_unless_they_would_idle(kept_cores, running):
    world = World(f"CORES_PER_IDLE_GPU = {kept_cores}", ["NUM_CPUS = 6\nMACHINE_RESOURCE_GPUs = 4"])
    world.submit(500, NiceUser=True)
    world.submit(500, AcctGroupUser="ana", RequestGPUs=1)
    world.submit(500, AcctGroupUser="ben")
    world.run(35)
    assert [len(world.running(AcctGroupUser=user)) for user in ("ana", "ben")] == running
