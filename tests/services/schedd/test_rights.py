import msgspec
import pytest

from roost.classad import AdTable, Expr
from roost.schedd.core.state import Queue
from roost.schedd.history import History
from roost.schedd.inquiries import Inquiries
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.batches import ListBatches
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.execution import AttemptStatus, Report
from roost.wire.joblog import WriteLogs
from roost.wire.jobs import AttemptId, End, Ending, Haste, JobId, Usage
from roost.wire.machines import DrainMachines, Goodbye, TurnOff, UndrainMachines
from roost.wire.sharing import AdjustShare, ExplainWait, ListShares
from roost.wire.tracking import ReserveClusters
from roost.wire.transfer import AskAttempt, AttemptFacts
from tests.simulation.world import World, as_stored

ANA, BEN = Address(Role.USER, "ana"), Address(Role.USER, "ben")


@pytest.fixture
def world():
    return World("START = False\nGROUP_NAMES = physics\nGROUP_USERS_physics = ana")


def inquire(world, tmp_path, caller, question):
    inquiries = Inquiries(world.schedd.books, History(tmp_path / "history"))
    return inquiries.answer([Envelope(caller, question, "inbox")], world.now)[0].message


def test_others_see_only_public_attributes_and_cannot_probe_the_rest(world, tmp_path):
    cluster = world.submit(caller=ANA, Environment="TOKEN=secret", JobPrio=Expr('size("secret")'))
    world.control(wire.HoldJobs, cluster, caller=ANA, reason="secret")
    probe = wire.Selection(constraint='regexp("secret", Environment)')
    for question in (wire.ListJobs(wire.Selection()), wire.ExplainJob(wire.Target(cluster))):
        assert "secret" in repr(inquire(world, tmp_path, ANA, question))
        assert "secret" not in repr(inquire(world, tmp_path, BEN, question))
    assert inquire(world, tmp_path, ANA, wire.ListJobs(probe)).groups
    assert not inquire(world, tmp_path, BEN, wire.ListJobs(probe)).groups


def test_a_user_controls_only_their_own_jobs_and_no_machine(world):
    cluster = world.submit(caller=ANA)
    for verb in wire.ControlRequest.__args__:
        options = {"name": "Cmd", "value": "x"} if verb is wire.EditJobs else {}
        assert world.control(verb, cluster, caller=BEN, **options).skipped == {"another user's": 1}
        assert world.ask(SCHEDD, verb(wire.Selection(constraint="true"), **options), BEN) == wire.Controlled(
            0
        )
    with pytest.raises(RefusedError, match="no workflow"):
        world.submit(caller=BEN, parent=world.submit(caller=ANA, IsWorkflow=True, JobUniverse=7))
    for to, request in (
        (SCHEDD, wire.SwitchQueue(closed=True)),
        (SCHEDD, wire.StopQueue()),
        (NEGOTIATOR, DrainMachines(["node1"])),
        (NEGOTIATOR, UndrainMachines(["node1"])),
        (NEGOTIATOR, TurnOff(Haste.FAST)),
        (NEGOTIATOR, AdjustShare("ben", forget_usage=True)),
    ):
        with pytest.raises(RefusedError, match="only an admin"):
            world.ask(to, request, ANA)


def test_owner_state_and_accounting_cannot_be_forged(world):
    forged = world.job(world.submit(caller=BEN, owner="ana", User="ana@x", NumJobStarts=9))
    assert (forged["Owner"], forged["User"][:4], forged["NumJobStarts"], "owner" in forged) == (
        "ben",
        "ben@",
        0,
        False,
    )
    world.submit(caller=ANA, AccountingGroup="physics.ana")
    for claim in (
        {"AccountingGroup": "physics.ben"},
        {"AccountingGroup": ".ben"},
        {"AccountingGroup": "ben", "AcctGroup": "physics"},
        {"AccountingGroup": Expr('"ana"')},
        {"AcctGroup": "physics"},
        {"AcctGroupUser": "ana"},
        {"AcctGroupUser": ["ben", "ana"], "jobs": 2},
    ):
        with pytest.raises(RefusedError):
            world.submit(caller=BEN, **claim)
    with pytest.raises(RefusedError, match="not in accounting group"):
        world.control(wire.EditJobs, forged["ClusterId"], caller=BEN, name="acctgroup", value="physics")


def test_reports_from_another_machine_or_an_old_attempt_are_ignored():
    world = World(machines=["NUM_CPUS = 1", "START = False"])
    cluster = world.submit(Seconds=100.0)
    world.run(1)
    world.control(wire.VacateJobs, cluster)
    world.run(1)
    for machine, number in (("node2", 2), ("node1", 1)):
        status = AttemptStatus(AttemptId(cluster, 0, number), ending=Ending(End.EXITED, exit_code=0))
        world.send(Address(Role.STARTD, machine), SCHEDD, Report([status]))
    world.run(1)
    assert world.job(cluster)["JobStatus"] == 2


def test_a_job_sent_to_a_machine_as_it_shut_down_starts_elsewhere():
    world = World(machines=["NUM_CPUS = 1", "NUM_CPUS = 2"])
    gone = world.workers["node1"]
    gone.handle = lambda envelope: None
    cluster = world.submit()
    world.run(1)
    assert world.job(cluster)["RemoteHost"] == "slot1@node1"
    for daemon in (SCHEDD, NEGOTIATOR):
        world.send(gone.address, daemon, Goodbye())
    world.run(1)
    assert [process.run.slot for process in world.running()] == ["slot1_1@node2"]


def test_history_and_summaries_show_others_nothing_private(tmp_path):
    world = World()
    cluster = world.submit(caller=ANA, Cmd="secret", JobBatchName="secret", Code=1)
    world.run(20)
    history = History(tmp_path / "history")
    history.absorb(world.replayed())
    target = wire.Target(cluster)
    for question, private in (
        (wire.ListJobs(wire.Selection(), finished=True), "secret"),
        (wire.ListJobs(wire.Selection(), finished=True, attributes=["Cmd", "ProcId"]), "secret"),
        (wire.ListJobs(wire.Selection(constraint='Cmd == "secret"'), finished=True), "ProcId"),
        (wire.ListJobs(wire.Selection(constraint='eval("Cmd") == "secret"'), finished=True), "ProcId"),
        (wire.WatchJobs([target], 0), "code 1"),
        (wire.ExplainJob(target), "code 1"),
        (ListBatches([cluster]), "secret"),
    ):
        assert private in repr(inquire(world, tmp_path, ANA, question))
        assert private not in repr(inquire(world, tmp_path, BEN, question))


def test_the_negotiator_explains_a_job_only_to_its_owner(world):
    job = JobId(world.submit(caller=ANA, Requirements=Expr('Site == "secret"')), 0)
    world.run(1)
    question = ExplainWait(job, world.schedd.books.waiting.line_of(job).shape.described.id, 0)
    assert "secret" in repr(world.ask(NEGOTIATOR, question, ANA))
    assert world.ask(NEGOTIATOR, question, BEN).sentences == []


def test_what_roost_keeps_and_what_the_pool_protects_cannot_be_edited():
    world = World("IMMUTABLE_JOB_ATTRS = Project\nPROTECTED_JOB_ATTRS = Tier")
    cluster = world.submit(caller=ANA)
    for name in ("OWNER", "User", "SubmitHost", "DAGManJobId", "QDate", "project", "tier"):
        with pytest.raises(RefusedError):
            world.control(wire.EditJobs, cluster, caller=ANA, name=name, value="ben")
    assert world.control(wire.EditJobs, cluster, name="Tier", value=1).changed


def test_another_spelling_of_a_group_is_the_same_account(world):
    for group in ("physics", "PHYSICS"):
        world.submit(caller=ANA, AcctGroup=group)
    world.run(1)
    assert [(s.name, s.waiting_jobs) for s in world.ask(NEGOTIATOR, ListShares()).submitters] == [
        ("physics.ana", 2)
    ]


def test_a_transform_may_choose_the_account():
    world = World('JOB_TRANSFORM_NAMES = g\nJOB_TRANSFORM_g @=end\nDEFAULT AcctGroup "physics"\n@end')
    assert world.job(world.submit(caller=BEN))["AcctGroup"] == "physics"
    with pytest.raises(RefusedError):
        world.submit(caller=BEN, AcctGroup="physics")


def test_an_owners_limit_counts_their_workflows_nodes_and_nobody_elses_jobs():
    world = World("MAX_JOBS_PER_OWNER = 5")
    dag = world.submit(caller=ANA, IsWorkflow=True, JobUniverse=7)
    world.submit(4, caller=ANA)
    for parent in (None, dag):
        with pytest.raises(RefusedError, match="6 jobs, and MAX_JOBS_PER_OWNER is 5"):
            world.submit(caller=ANA, parent=parent)
    world.run(15)
    world.submit(5, caller=BEN)
    world.submit(4, caller=ANA)


def test_a_jobs_log_and_facts_go_only_to_the_shadow_on_its_submit_host():
    world = World()
    logged_to, send = [], world.send
    world.send = lambda sender, to, message: (
        isinstance(message, WriteLogs) and logged_to.append(to),
        send(sender, to, message),
    )
    cluster = world.submit(caller=ANA, host="login2", UserLog="/log", SubmitHost="login1")
    world.run(1)
    assert [to.name for to in logged_to] == ["ana@login2"]
    question = AskAttempt(AttemptId(cluster, 0, 1))
    facts = world.ask(SCHEDD, question, logged_to[0])
    assert (facts.machine, facts.ad["SubmitHost"]) == ("node1", "login2")
    assert world.ask(SCHEDD, AskAttempt(AttemptId(cluster, 0, 2)), logged_to[0]) == AttemptFacts(queued=True)
    for name in ("ana", "ana@login1", "ben@login2"):
        assert world.ask(SCHEDD, question, Address(Role.SHADOW, name)) == AttemptFacts()


def test_a_worker_cannot_pose_as_another_or_report_infinities():
    world = World(machines=["START = False", "NUM_CPUS = 1"])
    offer = world.negotiator.pool.machines["node2"].offer
    posing = msgspec.structs.replace(offer, ad=offer.ad | {"Machine": "node1"})
    world.send(world.workers["node2"].address, NEGOTIATOR, posing)
    cluster = world.submit(Requirements=Expr('Machine == "node1"'))
    world.run(2)
    assert world.job(cluster)["NumShadowStarts"] == 0
    for seconds in (float("nan"), float("inf")):
        with pytest.raises(msgspec.ValidationError):
            msgspec.msgpack.decode(msgspec.msgpack.encode(Usage(seconds)), type=Usage)


def test_nothing_that_a_user_or_a_startd_says_makes_the_snapshot_unreadable():
    world = World()
    cluster = world.submit(caller=ANA, UserLog="/log", RequestDisk=True, Seconds=1000.0)
    for number in (1, 2):
        world.run(1)
        status = AttemptStatus(
            AttemptId(cluster, 0, number), usage=Usage(1e12, sent_bytes=-(2**56)), ending=Ending(End.EVICTED)
        )
        world.send(world.workers["node1"].address, SCHEDD, Report([status]))
    world.run(1)
    assert as_stored(world.schedd.queue, Queue).job(JobId(cluster, 0)).used.wall_seconds == 1e12
    with pytest.raises(msgspec.ValidationError):
        as_stored(Ending(End.EXITED, signal=2**64 - 1), Ending)


def test_one_user_cannot_push_out_the_reservations_of_another(world):
    cluster = world.ask(SCHEDD, wire.ReserveCluster(), ANA).cluster
    with pytest.raises(RefusedError, match="ben has begun 100,000 submissions"):
        for _ in range(101):
            world.ask(SCHEDD, ReserveClusters(1000), Address(Role.SHADOW, "ben"))
    assert world.ask(SCHEDD, wire.SubmitJobs("key", cluster, AdTable(1, {}, {})), ANA).jobs == 1
