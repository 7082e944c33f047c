"""Growing requests, reruns, kept results, and machines that fail jobs."""

import pytest

from roost.classad import Expr
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.execution import AttemptStatus, Orders, Report
from roost.wire.jobs import AttemptId, End, Ending, JobId, JobStatus
from roost.wire.machines import Goodbye, UndrainMachines
from roost.wire.sharing import ExplainWait, ListSetAside
from tests.simulation.world import ADMIN, World

ANA, BEN, CY = (Address(Role.USER, name) for name in ("ana", "ben", "cy"))
WELL, BADLY = Ending(End.EXITED, exit_code=0), Ending(End.EXITED, exit_code=1)
TOO_BIG = Ending(End.EVICTED, reason="over its memory", code=34, subcode=102)
RETRIED = {"OnExitRemove": Expr("ExitCode == 0 || NumJobCompletions > 2"), "Seconds": 1.0}
PAIR = ["NUM_CPUS = 8", "NUM_CPUS = 8"]


def watch_starts(world, describe):
    seen = []
    world.on_start.append(lambda worker, process: seen.append(describe(worker.address.name, process)))
    return seen


def why_waiting(world, cluster):
    line = world.schedd.books.waiting.line_of(job := JobId(cluster, 0))
    return " ".join(world.ask(NEGOTIATOR, ExplainWait(job, line.shape.described.id, 0)).sentences)


@pytest.mark.parametrize(
    ("policy", "tried", "status"),
    [
        ({}, [1024], JobStatus.HELD),
        ({"": Expr("{2048, 4096, 8192}")}, [1024, 2048, 4096], JobStatus.COMPLETED),
        ({"": 2048}, [1024, 2048], JobStatus.HELD),
        ({"Increase": 1024}, [1024, 2048], JobStatus.HELD),
        ({"Increase": 1024, "Max": 3500}, [1024, 2048, 3072, 3584], JobStatus.HELD),
        ({"Increase": Expr("RequestMemory * 4"), "Max": 16384}, [1024, 4096], JobStatus.COMPLETED),
        ({"Max": 4096}, [1024, 4096], JobStatus.COMPLETED),
    ],
)
def test_a_job_that_outgrows_its_memory_is_retried_larger_or_held(policy, tried, status):
    world = World()
    world.ending_of = lambda _, process: TOO_BIG if process.resources["Memory"] < 4096 else WELL
    given = watch_starts(world, lambda _, process: process.resources["Memory"])
    cluster = world.submit(RequestMemory=1024, **{f"RetryRequestMemory{k}": v for k, v in policy.items()})
    world.run(100)
    ad = world.job(cluster)
    assert (given, ad["JobStatus"]) == (tried, status)
    assert ad.get("HoldReasonCode") == (34 if status is JobStatus.HELD else None)


def test_a_rerun_takes_the_failed_and_removed_jobs_with_their_edits():
    world = World()
    cluster = world.submit(4, caller=ANA, Code=[0, 1, 0, 0], Name=list("abcd"), JobStatus=[1, 1, 5, 5])
    world.control(wire.EditJobs, cluster, 2, name="requestmemory", value=512)
    world.control(wire.RemoveJobs, cluster, 2)
    world.run(20)
    with pytest.raises(RefusedError, match="another user's"):
        world.ask(SCHEDD, wire.RerunJobs("k", cluster), BEN)
    with pytest.raises(RefusedError, match="has failed"):
        world.ask(SCHEDD, wire.RerunJobs("k", cluster, [0, 3], failed=True))
    again = world.ask(SCHEDD, request := wire.RerunJobs("k", cluster, failed=True))
    assert world.ask(SCHEDD, request) == again and again.jobs == 2
    ads = [world.job(again.cluster, proc) for proc in range(2)]
    assert [(ad["Name"], ad["RequestMemory"], ad["RerunOf"], ad["Owner"]) for ad in ads] == [
        ("b", 128, f"{cluster}.1", "ana"),
        ("c", 512, f"{cluster}.2", "ana"),
    ]
    assert world.ask(SCHEDD, wire.RerunJobs("all", cluster), ANA).jobs == 3


def test_a_retry_prefers_another_machine_and_waits_only_so_long_for_one():
    world = World(machines=["NUM_CPUS = 1", "NUM_CPUS = 2"])
    world.ending_of = lambda machine, _: BADLY if machine == "node1" else WELL
    places = watch_starts(world, lambda machine, _: machine)
    world.submit(**RETRIED)
    world.run(5)
    assert places == ["node1", "node2"]

    world.submit(RequestCpus=2, Seconds=1e6)
    cluster = world.submit(**RETRIED)
    world.run(30)
    assert world.job(cluster)["NumJobStarts"] == 1 and "last failed on node1" in why_waiting(world, cluster)
    assert world.run(35, lambda: world.job(cluster)["NumJobStarts"] == 2)


def test_a_nodes_retry_prefers_another_machine():
    world = World(machines=["NUM_CPUS = 1", "NUM_CPUS = 2"])
    dag = world.submit(IsWorkflow=True, JobUniverse=7)
    places = watch_starts(world, lambda machine, _: machine)
    for name in "AAB":
        world.submit(parent=dag, DAGNodeName=name, Code=1)
        world.run(15)
    assert places == ["node1", "node2", "node1"]


def test_a_machine_that_fails_jobs_is_set_aside_for_their_owner_and_then_for_all():
    world = World("SET_ASIDE_TIME = 500", PAIR)
    world.ending_of = lambda machine, _: BADLY if machine == "node1" else WELL
    places = watch_starts(world, lambda machine, _: machine)

    def machines_used(caller):
        places.clear()
        cluster = world.submit(16, caller=caller, **RETRIED)
        world.run(20)
        assert all(world.job(cluster, proc)["ExitCode"] == 0 for proc in range(16))
        return sorted(set(places))

    assert machines_used(ANA) == ["node1", "node2"]
    (aside,) = world.ask(NEGOTIATOR, ListSetAside()).machines
    assert (aside.machine, aside.owner) == ("node1", "ana") and "exited with code 1" in aside.reason
    assert "exited" not in world.ask(NEGOTIATOR, ListSetAside(), BEN).machines[0].reason
    world.restart_negotiator()
    assert machines_used(ANA) == ["node2"]
    assert machines_used(BEN) == ["node1", "node2"]
    assert machines_used(CY) == ["node2"]

    pinned = world.submit(caller=CY, Requirements=Expr('Machine == "node1"'))
    full, waiting = world.submit(RequestCpus=8, Seconds=5.0), world.submit()
    world.run(1)
    assert world.job(pinned)["NumJobStarts"] == world.job(full)["NumJobStarts"] == 1
    assert "node1 is set aside" in why_waiting(world, waiting)

    # It is asked again before the next pass has lifted the bar.
    world.time_is_up = lambda: True
    world.negotiator.handle(Envelope(ADMIN, UndrainMachines(["node1"]), "inbox.undrain"), world.now)
    assert "set aside" not in why_waiting(world, waiting)
    del world.time_is_up
    world.run(20)
    assert machines_used(CY) == ["node1", "node2"]
    world.run(500)
    assert world.ask(NEGOTIATOR, ListSetAside()).machines == []


def test_a_broken_script_sets_no_machine_aside_even_once_it_is_mended():
    world = World(machines=PAIR)
    world.ending_of = lambda *_: BADLY
    cluster = world.submit(40, caller=ANA, Seconds=1.0, OnExitHold=Expr("ExitCode != 0"))
    world.run(20)
    world.ending_of = lambda *_: WELL
    # Only one machine is free to show that the script now works.
    world.submit(RequestCpus=8, Seconds=1e6)
    world.control(wire.ReleaseJobs, cluster)
    world.run(100)
    assert world.job(cluster, 39)["JobStatus"] == JobStatus.COMPLETED
    assert world.ask(NEGOTIATOR, ListSetAside()).machines == []


class TestKeptResults:
    UNDELIVERED = Ending(End.FAILED, exit_code=7, reason="the disk is full", code=12, kept=True)

    @pytest.fixture
    def world(self):
        """Job 1.0 is held with its result kept, and the test speaks for its machine from then on."""
        world = World()
        world.ending_of = lambda *_: self.UNDELIVERED
        world.submit()
        world.run(15)
        assert world.job(1)["HoldReasonCode"] == 12
        world.workers["node1"].handle = lambda envelope: None
        world.orders = []
        world.on_message.append(lambda message: isinstance(message, Orders) and world.orders.append(message))
        return world

    def tell(self, world, message):
        world.send(world.workers["node1"].address, SCHEDD, message)
        world.run(1)

    def starts(self, world):
        return [start for orders in world.orders for start in orders.starts]

    def test_a_release_delivers_it_once_the_machine_is_there_and_runs_nothing(self, world):
        self.tell(world, Goodbye())
        world.control(wire.ReleaseJobs, 1)
        world.run(30)
        assert self.starts(world) == []
        self.tell(world, Report([], claims=[], kept=[AttemptId(1, 0, 1), AttemptId(9, 0, 1)]))
        assert [gone for orders in world.orders for gone in orders.discarded] == [AttemptId(9, 0, 1)]
        (start,) = self.starts(world)
        assert (start.kept.attempt, start.claim.resources) == (AttemptId(1, 0, 1), {})
        self.tell(world, Report([AttemptStatus(start.attempt, ending=Ending(End.EXITED, exit_code=7))]))
        ad = world.job(1)
        assert (ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"], ad["CommittedTime"]) == (4, 7, 1, 10)

    def test_the_job_runs_again_if_it_is_lost(self, world):
        world.control(wire.ReleaseJobs, 1)
        world.run(1)
        self.tell(world, Report([AttemptStatus(AttemptId(1, 0, 2), ending=Ending(End.LOST))]))
        assert [start.kept is None for start in self.starts(world)] == [False, True]

    def test_it_is_discarded_with_its_job(self, world):
        world.control(wire.RemoveJobs, 1)
        assert world.orders[-1].discarded == [AttemptId(1, 0, 1)]
