"""The schedd's half of a lease. The test speaks for node1, whose own startd hears and says nothing."""

import pytest

from roost.schedd.core import leases
from roost.schedd.core.events import LeaseLapsed
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.errors import RefusedError
from roost.wire.jobs import AttemptId
from roost.wire.leases import ExtendLeases, LeaseRenewed, RenewLease
from roost.wire.machines import Goodbye
from tests.simulation.world import World

LEASE, MARGIN = 100, 30


@pytest.fixture
def world():
    world = World(machines=["NUM_CPUS = 1", "NUM_CPUS = 2"])
    world.submit(Seconds=1e6, JobLeaseDuration=LEASE)
    world.run(1)
    node1 = world.workers["node1"]
    assert node1.processes
    node1.handle, node1.settle = lambda envelope: None, lambda: None
    world.send(node1.address, NEGOTIATOR, Goodbye())
    return world


def renew(world):
    replies = []
    world.on_message.append(lambda message: isinstance(message, LeaseRenewed) and replies.append(message))
    world.send(world.workers["node1"].address, SCHEDD, RenewLease(42.0))
    world.run(1, lambda: replies)
    return replies[0]


def seconds_until_it_moves(world, most=10_000):
    began = world.now
    return world.run(most, lambda: world.workers["node2"].processes) and world.now - began


def test_a_silent_workers_job_moves_only_after_its_lease_and_a_margin(world):
    for _ in range(3):
        assert renew(world) == LeaseRenewed(42.0, [AttemptId(1, 0, 1)])
        assert not seconds_until_it_moves(world, LEASE + MARGIN - 5)
    renew(world)
    assert LEASE + MARGIN < seconds_until_it_moves(world) < LEASE + MARGIN + 5
    assert renew(world).attempts == []


def test_a_worker_that_never_renewed_holds_no_lease(world):
    assert not seconds_until_it_moves(world, 3000)


@pytest.mark.parametrize("outage", ["restart", "reconnection", "clock jump"])
def test_the_schedds_own_trouble_ends_no_lease(world, outage):
    renew(world)
    if outage == "clock jump":
        world.now += 86400
    else:
        world.run(LEASE + MARGIN - 5)
        world.restart_schedd() if outage == "restart" else world.schedd.connected()
    assert LEASE + MARGIN - 5 < seconds_until_it_moves(world) < LEASE + MARGIN + 15


def test_an_extension_is_for_admins_survives_a_restart_and_is_never_shortened(world):
    renew(world)
    with pytest.raises(RefusedError, match="only an admin"):
        world.ask(SCHEDD, ExtendLeases(1000), Address(Role.USER, "ana"))
    assert world.ask(SCHEDD, ExtendLeases(1000)).silent_machines == ["node1"]
    assert world.ask(SCHEDD, ExtendLeases(10)).seconds_left > 980
    promised = renew(world).extra_seconds
    assert 980 < promised < 1000
    world.run(500)
    world.restart_schedd()
    assert 0 < seconds_until_it_moves(world) - (promised - 500 + LEASE + MARGIN) < 70
    assert world.ask(SCHEDD, ExtendLeases(0)).seconds_left == world.replayed().lease_extension_seconds == 0


def test_a_running_jobs_lease_cannot_be_edited(world):
    assert world.control(wire.EditJobs, 1, name="JobLeaseDuration", value=1).changed == 0


def test_a_pool_that_falls_silent_together_is_reviewed_a_few_machines_at_a_time(monkeypatch):
    monkeypatch.setattr(leases, "_REVIEWED_AT_ONCE", 2)
    world = World(machines=["NUM_CPUS = 2"] * 5)
    cluster = world.submit(10, Seconds=1e6, JobLeaseDuration=LEASE)
    # Past the grace that a schedd gives when it connects.
    world.run(10)
    for worker in world.workers.values():
        worker.handle, worker.settle = lambda envelope: None, lambda: None
        world.send(worker.address, NEGOTIATOR, Goodbye())
        world.send(worker.address, SCHEDD, RenewLease(42.0))
    lapses = []
    world.committed = lambda _, decided: lapses.append(sum(isinstance(e, LeaseLapsed) for e in decided))
    world.run(LEASE + MARGIN - 1)
    assert {world.job(cluster, proc)["JobStatus"] for proc in range(10)} == {2}
    world.run(5)
    assert {world.job(cluster, proc)["JobStatus"] for proc in range(10)} == {1}
    assert (sum(lapses), max(lapses)) == (10, 2)
