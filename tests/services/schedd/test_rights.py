import pytest

from roost.classad import Expr
from roost.schedd.history import History
from roost.schedd.inquiries import Inquiries
from roost.wire import queue as wire
from roost.wire.addresses import NEGOTIATOR, SCHEDD, Address, Role
from roost.wire.bus import Envelope
from roost.wire.errors import RefusedError
from roost.wire.execution import AttemptStatus, Report
from roost.wire.jobs import AttemptId, End, Ending
from roost.wire.machines import DrainMachines, Goodbye
from tests.simulation.world import World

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
    assert world.control(wire.RemoveJobs, cluster, caller=BEN).skipped == {"another user's": 1}
    for to, request in ((SCHEDD, wire.SwitchQueue(closed=True)), (NEGOTIATOR, DrainMachines(["node1"]))):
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
    for claim in ({"AccountingGroup": "physics.ben"}, {"AcctGroup": "physics"}, {"AcctGroupUser": "ana"}):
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
