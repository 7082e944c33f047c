"""What the negotiator has worked out must not outlive its grounds, nor its short cuts change a choice."""

from random import Random

import pytest
from msgspec.structs import replace

from roost.classad import Expr
from roost.negotiator.core import attention, planning, preemption, victims
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, Address, Role
from roost.wire.machines import Goodbye
from roost.wire.placement import QueueUpdate
from tests.simulation.world import World

HEALTHY = "Healthy = True\nSTARTD_ATTRS = Healthy"


def publish(world, name, **attributes):
    machine = world.workers[name].machine
    machine.settings = replace(machine.settings, ad=machine.settings.ad | attributes)
    machine.ad, machine.offer_due = machine.ad | attributes, True
    world.workers[name].settle()


def test_a_job_whose_time_has_come_may_preempt():
    world = World("PREEMPT_BY = jobprio", ["NUM_CPUS = 1"])
    world.heartbeat = lambda worker: None
    world.submit(Seconds=1e6)
    world.run(11)
    late = world.submit(JobPrio=1, Requirements=Expr(f"time() > {int(world.now) + 3}"))
    assert not world.run(2, lambda: world.running(ClusterId=late))
    assert world.run(4, lambda: world.running(ClusterId=late))


def test_no_job_starts_once_its_time_has_passed():
    world = World()
    early = Expr(f"time() < {int(world.now) + 5}")
    world.submit(Requirements=early, Seconds=1e6)
    world.run(7.2)
    world.submit(Requirements=early, Seconds=1e6)
    world.run(3)
    assert len(world.starts) == 1


@pytest.mark.parametrize("by_the_clock", [False, True])
def test_a_claim_is_not_reused_once_the_machine_stops_meeting_the_requirements(by_the_clock):
    world = World(machines=[f"NUM_CPUS = 1\n{HEALTHY}"])
    world.submit(5, Requirements=Expr(f"time() < {int(world.now) + 14}" if by_the_clock else "Healthy"))
    world.run(15)
    publish(world, "node1", Healthy=False)
    world.run(60)
    assert len(world.starts) == 2


def test_room_made_for_a_job_is_given_up_if_the_machine_stops_meeting_its_requirements():
    config = (
        "PREEMPT_BY = jobprio\nPREEMPT_ACTION = vacate\nMAXJOBRETIREMENTTIME = 30\nMachineMaxVacateTime = 1"
    )
    world = World(config, [f"NUM_CPUS = 1\n{HEALTHY}"])
    world.submit(Seconds=1e6)
    world.run(1)
    world.submit(JobPrio=1, Requirements=Expr("Healthy"))
    world.run(5)
    publish(world, "node1", Healthy=False)
    world.run(60)
    assert len(world.starts) == 1 and not world.evicted


def test_requirements_may_lead_through_the_machines_ad_and_back_to_the_job():
    world = World(machines=['Welcome = TARGET.Project =?= "a"\nSTARTD_ATTRS = Welcome'])
    world.submit(2, Project=["b", "a"], Requirements=Expr("TARGET.Welcome"))
    world.run(5)
    assert [job.proc for _, job in world.starts] == [1]


def test_a_parallel_job_that_would_pass_its_quota_neither_starts_nor_holds_up_others(monkeypatch):
    monkeypatch.setattr(planning, "_MAX_STEPS", 3)
    groups = "GROUP_NAMES = a\nGROUP_QUOTA_a = 5"
    world = World(groups, ["NUM_CPUS = 1", "NUM_CPUS = 4\nSLOT_WEIGHT = 2 * Cpus"])
    world.submit(JobUniverse=11, MinHosts=4, AcctGroup="a")
    behind = world.submit(AcctGroup="a")
    world.run(30)
    assert [job.cluster for _, job in world.starts] == [behind]


def test_a_slot_that_refused_a_job_is_not_left_idle_when_the_clock_is_set_back():
    world = World()
    pool = world.negotiator.pool
    pool.advance(world.now + 3600)
    pool.take_update(QueueUpdate("", 0, refusing=[("node1", "slot1@node1")]), [])
    world.submit()
    assert world.run(2, world.running)


def test_a_slot_weight_goes_by_the_negotiators_clock():
    world = World()
    publish(
        world,
        "node1",
        SlotWeight=Expr(f"time() >= {int(world.now)} && time() < {int(world.now) + 9} ? 3 : 1"),
    )
    world.submit()
    world.run(1)
    assert [claim.weight for claim in world.negotiator.pool.claims.values()] == [3]


def test_machines_that_have_left_are_forgotten():
    world = World()
    offer = world.negotiator.pool.machines["node1"].offer
    for number in range(3):
        for message in (offer, Goodbye()):
            world.send(Address(Role.STARTD, f"cloud{number}"), NEGOTIATOR, message)
        world.run(12)
    assert list(world.negotiator.pool.machines) == ["node1"]
    world.submit(4)
    assert world.run(1, lambda: len(world.running()) == 4)


def test_a_change_that_no_job_reads_leaves_every_judgment_standing():
    world = World(machines=[HEALTHY])
    world.submit(9, Requirements=Expr("Healthy"), Seconds=1e6)
    world.run(1)
    before = (matcher := world.negotiator.pool.matcher).version, matcher.judgments
    publish(world, "node1", Temperature=40)
    world.run(30)
    assert (matcher.version, matcher.judgments) == before


def test_in_a_large_pool_a_newcomer_has_its_share_within_a_second(monkeypatch):
    monkeypatch.setattr(attention, "SMALL_POOL", -1)
    world = World("PREEMPT_BY = fairshare", ["NUM_CPUS = 32"] * 2)
    world.submit(64, AcctGroupUser="ana", Seconds=1e6)
    world.run(2)
    world.submit(64, AcctGroupUser="ben", Seconds=1e6)
    world.run(1)
    assert len(world.running(AcctGroupUser="ben")) == 32


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("action", ["pause", "vacate"])
def test_looking_from_the_weakest_claim_up_finds_what_weighing_every_slot_does(action, seed, monkeypatch):
    def displaced():
        random = Random(seed)
        config = (
            f"PREEMPT_BY = jobprio fairshare rank\nPREEMPT_ACTION = {action}\nRANK = TARGET.Urgent =?= True"
        )
        world = World(config, ["NUM_CPUS = 4"] * 6)
        world.delay = lambda: 0.001
        found = []
        world.on_message.append(lambda message: found.extend(getattr(message, "displacements", ())))
        for _ in range(30):
            user, cores = random.choice(("ana", "ana", "ben", "cy")), random.choice((1, 1, 1, 2, 3))
            ad = {"JobPrio": random.randint(0, 3), "Urgent": random.random() < 0.1}
            cluster = world.submit(AcctGroupUser=user, RequestCpus=cores, Seconds=1e6, **ad)
            world.run(random.uniform(1, 2))
            if not world.running(ClusterId=cluster):
                world.control(wire.RemoveJobs, cluster)
        return [displacement.job for displacement in found]

    walking = victims.slots_to_weigh
    monkeypatch.setattr(preemption, "slots_to_weigh", lambda d, *_: [(((), 0.0), s) for s in d.pool.slots])
    expected = displaced()
    monkeypatch.setattr(preemption, "slots_to_weigh", walking)
    monkeypatch.setattr(victims, "SAMPLE", 0)
    assert displaced() == expected and len(expected) > 3


def test_a_rank_on_what_is_free_spreads_jobs():
    world = World("NEGOTIATOR_POST_JOB_RANK = Cpus", ["NUM_CPUS = 4"] * 3)
    world.submit(6)
    world.run(1)
    assert [len(worker.processes) for worker in world.workers.values()] == [2, 2, 2]
