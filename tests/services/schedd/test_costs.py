"""What one user's requests and jobs may take of the schedd."""

import pytest

from roost.classad import AdTable, Expr, effort
from roost.classad.limits import MAX_STEPS
from roost.schedd.core import numbering
from roost.schedd.core.state import Queue
from roost.schedd.core.tasks import SLICE_STEPS
from roost.schedd.history import History
from roost.schedd.inquiries import MAX_WATCHED, Inquiries
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.execution import Report
from roost.wire.jobs import JobStatus
from roost.wire.message import Refusal
from tests.simulation.world import World

ANA, BEN = Address(Role.USER, "ana"), Address(Role.USER, "ben")
# Evaluating An takes about 4 * 2**n steps.
DOUBLING = {"A0": 1} | {f"A{n + 1}": Expr(f"A{n} + A{n}") for n in range(20)}
TABLE = AdTable(1, {"Requirements": False}, {})


def test_a_priority_that_takes_too_long_to_work_out_is_refused_not_ignored():
    world = World()
    cluster = world.submit(JobPrio=Expr("A3"), **DOUBLING)
    assert world.schedd.books.priority_of(world.schedd.queue.clusters[cluster].jobs[0]) == 8
    with pytest.raises(RefusedError, match="JobPrio takes more than 200 steps"):
        world.submit(JobPrio=Expr("A7"), **DOUBLING)
    with pytest.raises(RefusedError, match="JobPrio takes more than 200 steps"):
        world.control(wire.EditJobs, cluster, name="JobPrio", value=Expr("A7"))


def test_exit_policies_that_turn_costly_wait_their_turn_and_lose_nothing():
    world = World(machines=("NUM_CPUS = 30",))
    policy, text = Expr("NumJobStarts == 0 || size(Text) + size(Text) + size(Text) > 0"), "x" * 500_000
    costly = world.submit(
        29, Seconds=1.0, OnExitRemove=policy, OnExitHold=Expr(f"!({policy.text})"), Text=text
    )
    plain, reports = world.submit(Seconds=2.0), []
    world.on_message.append(lambda message: isinstance(message, Report) and reports.append(message))
    world.run(3)
    assert world.job(plain)["JobStatus"] == JobStatus.COMPLETED
    assert 0 < len(world.schedd.queue.clusters[costly].jobs) < 29
    for _ in range(10):
        world.run(2)
        for report in reports[:]:
            world.send(Address(Role.STARTD, "node1"), SCHEDD, report)
            reports.pop()
    assert not world.schedd.queue.clusters and set(world.exits.values()) == {1}


@pytest.mark.parametrize(
    "config",
    [
        "SUBMIT_REQUIREMENT_NAMES = r\nSUBMIT_REQUIREMENT_r = Mine > 0",
        "JOB_TRANSFORM_NAMES = t\nJOB_TRANSFORM_t @=end\nEVALSET Theirs Mine\n@end",
    ],
    ids=["requirement", "transform"],
)
def test_the_pools_rules_on_costly_jobs_are_applied_in_short_turns(config):
    world = World(config, machines=())
    schedd, cluster = world.schedd, world.ask(SCHEDD, wire.ReserveCluster(), ANA).cluster
    table = AdTable(2000, {"Text": "x" * 8000, "Mine": Expr("ProcId + size(Text)")}, {})
    schedd.handle(Envelope(ANA, wire.SubmitJobs("key", cluster, table), "inbox"), world.now)
    turns = []
    while schedd.tasks:
        began = effort()
        schedd.settle(world.now)
        turns.append(effort() - began)
    assert cluster in schedd.queue.clusters
    assert len(turns) > 1 and max(turns) < SLICE_STEPS + MAX_STEPS
    assert [caller for caller, steps in schedd.tasks.take_efforts() if steps > SLICE_STEPS] == [ANA]


def test_only_the_next_id_can_be_guessed():
    world = World(machines=())

    def queued(caller, cluster):
        return world.ask(SCHEDD, wire.SubmitJobs(f"{caller.name}{cluster}", cluster, TABLE), caller).jobs

    assert queued(ANA, 1) and not queued(BEN, 1) and not queued(BEN, 3)
    assert world.ask(SCHEDD, wire.ReserveCluster(), ANA).cluster == 2
    assert not queued(BEN, 2) and queued(BEN, 3) and queued(ANA, 2)


def test_reserving_alone_cannot_use_up_the_ids():
    ids = numbering.Numbering(Queue())
    ids.reserve("ana", 0.0, numbering.MAX_UNUSED)
    with pytest.raises(RefusedError, match="not finished them"):
        ids.reserve("ana", 60.0)
    assert ids.reserve("ben", 60.0) == numbering.MAX_UNUSED + 1
    assert ids.use("ana", ids.reserve("ana", numbering.UNUSED_SECONDS)) and not ids.use("ana", 1)


def test_an_owner_may_queue_up_to_the_limit_and_no_more():
    world = World("MAX_JOBS_PER_OWNER = 5", machines=())
    world.submit(5, caller=ANA)
    with pytest.raises(RefusedError, match="6 jobs, and MAX_JOBS_PER_OWNER is 5"):
        world.submit(caller=ANA)
    world.submit(caller=BEN)
    with pytest.raises(RefusedError, match="1,000,001 jobs, and MAX_JOBS_PER_OWNER is 1,000,000"):
        World(machines=()).submit(1_000_001, caller=ANA)


def test_one_users_waiting_is_bounded_and_does_not_crowd_out_anothers(tmp_path):
    world = World(machines=())
    inquiries = Inquiries(world.schedd.books, history := History(tmp_path / "history"))
    many = wire.WatchJobs([wire.Target(world.submit())] * wire.MAX_TARGETS, 10)
    one = wire.WatchJobs(many.targets[:1], 20)

    def answers(caller, request, now):
        return [type(reply.message) for reply in inquiries.answer([Envelope(caller, request, "inbox")], now)]

    assert not any(answers(ANA, many, 0.0) for _ in range(MAX_WATCHED // wire.MAX_TARGETS))
    assert answers(ANA, one, 0.0) == [Refusal] and not answers(BEN, one, 0.0)
    assert set(answers(BEN, one, 10.0)) == {wire.Progress} and not answers(ANA, one, 10.0)
    history.close()
