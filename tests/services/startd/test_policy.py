from pathlib import Path

import pytest

from roost.classad import effort
from roost.classad.limits import STEPS_PER_SECOND
from roost.startd.core import ads, attempts
from roost.startd.core import machine as whole
from roost.startd.core.state import Publication
from roost.wire.execution import Wish
from roost.wire.jobs import End, Eviction, Haste, HoldCode, Usage, VacateCode
from roost.wire.machines import Drain, MachineOrders, Movable, Shutdown
from roost.wire.starter import Progress
from tests.services.startd.model import Model, job

DESKTOP = Path(__file__).parents[3] / "examples" / "desktop.conf"
PREEMPTED = Eviction(Haste.GRACEFUL, "preempted", VacateCode.PRIORITY)
TYPING = "KeyboardIdle < 60"


def configured(tmp_path, text, **overrides):
    (tmp_path / "roost.conf").write_text(text)
    return Model(tmp_path / "roost.conf", **overrides)


def seconds_until_evicted(model, start):
    began = model.now
    while not model.told(start).eviction:
        assert model.now - began < 500
        model.wait(1)
    return model.now - began


def test_the_never_evict_policy_never_evicts():
    model = Model(SUSPEND=False, PREEMPT=False, CONTINUE=True, WANT_SUSPEND=False, WANT_VACATE=False)
    start = model.start(job(0))
    model.wait(50, keyboard_idle_seconds=0, load_average=50.0)
    model.do(whole.take_orders, MachineOrders(1, Drain(""), Shutdown(1, Haste.PEACEFUL)))
    model.wait(50)
    assert model.told(start).serial == 0


def test_each_actor_clears_only_its_own_reason_to_be_stopped():
    model = Model(WANT_SUSPEND=True, SUSPEND=TYPING, CONTINUE=f"!({TYPING})")
    start = model.start(job(0))
    model.wish(start, 1, stopped=True)
    model.wait(1, keyboard_idle_seconds=0)
    model.wish(start, 2)
    model.restart()
    assert model.status(start).stopped and model.status(start).machine_suspended
    model.wish(start, 3, stopped=True)
    model.wait(1, keyboard_idle_seconds=99)
    assert model.status(start).stopped and not model.status(start).machine_suspended
    model.wish(start, 4)
    assert not model.status(start).stopped


def test_with_want_suspend_preempt_is_asked_only_of_a_suspended_job():
    model = Model(WANT_SUSPEND=True, SUSPEND=TYPING, PREEMPT=True)
    start = model.start(job(0))
    model.wait(3)
    assert not model.told(start).eviction
    model.wait(2, keyboard_idle_seconds=0)
    assert model.told(start).eviction.code == VacateCode.MACHINE_POLICY
    assert model.phase() == ("Preempting", "Vacating")


def test_a_paused_job_is_not_preempted_for_being_suspended(tmp_path):
    model = configured(tmp_path, "use POLICY : Desktop", MaxSuspendTime=5)
    start = model.start(job(0, JobUniverse=5))
    model.wish(start, 1, stopped=True, lends=True)
    model.wait(20)
    model.wait(4, keyboard_idle_seconds=0)
    assert not model.told(start).eviction
    model.wait(4)
    assert model.told(start).eviction


@pytest.mark.parametrize(
    ("policy", "ad", "waited", "vacate_seconds"),
    [
        ({}, {}, 0, 600),
        ({"MAXJOBRETIREMENTTIME": 100, "MachineMaxVacateTime": 30}, {}, 70, 30),
        ({"MAXJOBRETIREMENTTIME": 100}, {}, 100, 600),
        ({"MAXJOBRETIREMENTTIME": 100, "WANT_VACATE": False}, {}, 100, 0),
        ({"MAXJOBRETIREMENTTIME": 100}, {"MaxJobRetirementTime": 20}, 20, 600),
        ({"MAXJOBRETIREMENTTIME": 100}, {"MaxJobRetirementTime": 900}, 100, 600),
        ({"MAXJOBRETIREMENTTIME": "TARGET.Hours * 10"}, {"Hours": 4}, 40, 600),
        ({}, {"JobMaxVacateTime": 5}, 0, 5),
        ({}, {"KillSigTimeout": 7}, 0, 7),
        ({"MachineMaxVacateTime": 30}, {"JobMaxVacateTime": 50}, 0, 30),
        ({"MAXJOBRETIREMENTTIME": 100, "MachineMaxVacateTime": 30}, {"JobMaxVacateTime": 50}, 50, 50),
    ],
)
def test_retirement_and_vacate_times(policy, ad, waited, vacate_seconds):
    model = Model(**policy)
    start = model.start(job(0, **ad))
    model.wish(start, 1, eviction=PREEMPTED)
    assert model.status(start).revision == 1
    assert seconds_until_evicted(model, start) == waited
    assert model.told(start).vacate_seconds == pytest.approx(vacate_seconds, abs=0.01)


def test_retirement_ends_on_time_between_polls():
    model = Model(MAXJOBRETIREMENTTIME=3)
    start = model.start(job(0))
    model.wish(start, 1, eviction=PREEMPTED)
    assert model.phase() == ("Claimed", "Retiring") and model.machine.due == pytest.approx(
        model.now + 3, abs=0.01
    )
    model.now += 3
    model.do(whole.meet_deadlines)
    assert model.told(start).eviction == PREEMPTED


def test_time_stopped_does_not_count_toward_retirement():
    model = Model(MAXJOBRETIREMENTTIME=10)
    start = model.start(job(0))
    model.wait(4)
    model.wish(start, 1, stopped=True, eviction=PREEMPTED)
    model.wait(50)
    model.wish(start, 2, eviction=PREEMPTED)
    assert seconds_until_evicted(model, start) == 6


def test_a_wish_cancels_its_own_retirement_but_not_a_signal_or_a_preempt():
    model = Model(MAXJOBRETIREMENTTIME="TARGET.Grace", PREEMPT=f"TARGET.Shy && {TYPING}")
    retiring, signalled, shy = job(0, Grace=9), job(1, Grace=0), job(2, Grace=9, Shy=True)
    model.start(retiring, signalled, shy)
    model.order(wishes=[(start.attempt, Wish(1, eviction=PREEMPTED)) for start in (retiring, signalled, shy)])
    model.wait(1, keyboard_idle_seconds=0)
    model.order(wishes=[(start.attempt, Wish(2)) for start in (retiring, signalled, shy)])
    model.wait(1, keyboard_idle_seconds=99)
    model.restart()
    model.wait(20)
    assert [bool(model.told(start).eviction) for start in (retiring, signalled, shy)] == [False, True, True]


def test_kill_cuts_vacating_short_but_a_users_removal_keeps_its_time():
    model = Model(PREEMPT="TARGET.Shy", KILL="time() - EnteredCurrentActivity >= 3")
    shy, removed = job(0, Shy=True), job(1)
    model.start(shy, removed)
    model.wish(removed, 1, eviction=Eviction(Haste.SOFT, "", VacateCode.REMOVED))
    model.wait(3)
    assert not model.status(shy).ending
    model.wait(1)
    assert model.status(shy).ending.kind is End.EVICTED and model.told(removed).vacate_seconds == 600


def test_a_job_over_its_memory_is_held_by_the_template(tmp_path):
    model = configured(tmp_path, "use POLICY : Hold_If_Memory_Exceeded", MAXJOBRETIREMENTTIME=0)
    start = model.start(job(0))
    model.processes[start.attempt].memory_kib = 128 * 1024
    model.wait(1)
    assert not model.told(start).eviction
    model.processes[start.attempt].memory_kib += 1
    model.wait(1)
    eviction = model.told(start).eviction
    assert (eviction.hold, eviction.code, eviction.subcode) == (True, HoldCode.MACHINE_POLICY, 102)
    assert "request_memory" in eviction.reason


def test_the_desktop_policy_suspends_continues_and_moves_only_what_can_move():
    model = Model(DESKTOP, MOVE_AFTER_SECONDS=10)
    assert ads.offer(model.machine).asks_if_movable
    start = model.start(job(0))
    model.wait(1, keyboard_idle_seconds=0)
    assert model.status(start).machine_suspended and model.refusal(job(1))
    model.wait(30)
    assert not model.told(start).eviction
    model.wait(1, keyboard_idle_seconds=300)
    assert not model.status(start).stopped
    model.do(whole.note_movable, Movable({start.claim.id: True}))
    model.wait(1, keyboard_idle_seconds=0)
    assert seconds_until_evicted(model, start) == 10


def test_the_load_of_jobs_is_told_from_the_owners():
    model = Model(NUM_SLOTS=4)
    model.start(job(0))
    model.wait(400, busy_cores=1.0, load_average=2.5)
    loads = [(slot["CondorLoadAvg"], slot["LoadAvg"]) for slot in model.slots().values()]
    assert loads == [(1.0, 1.0), (0.0, 1.0), (0.0, 0.5), (0.0, 0.0)]


def test_a_latch_says_since_when_an_expression_has_held():
    model = Model(STARTD_LATCH_EXPRS="CpuBusy")
    model.wait(5)
    model.wait(3, load_average=1.0)
    slot = model.slots()["slot1@m"]
    assert (slot["CpuBusyValue"], slot["CpuBusyTime"]) == (1, model.now - 2)


def test_listed_attributes_of_the_machine_the_job_and_a_script_are_published():
    model = Model(NUM_SLOTS=2, Rack='"r7"', STARTD_ATTRS="Rack", STARTD_JOB_ATTRS="Project")
    model.start(job(0, project='"moon"'))
    model.do(whole.publish, "probe", "", Publication([], {"RACK": "r8", "machine": "forged"}))
    model.do(whole.publish, "probe", "second", Publication([2], {"Hot": True}))
    first, second = model.slots().values()
    assert (first["Rack"], first["Project"], first.get("Hot"), second["Hot"]) == ("r8", "moon", None, True)
    assert [value for name, value in first.items() if name.lower() == "machine"] == ["m"]


def test_a_drain_refuses_reused_claims_and_waiting_starts_until_it_is_lifted():
    model = Model()
    long, short, waiting = job(0), job(1, claim=7), job(2, wish=Wish(1, stopped=True))
    model.start(long, short, waiting)
    model.end(short)
    model.do(whole.take_orders, MachineOrders(8, Drain("disks")))
    assert "draining" in model.refusal(job(3, claim=7)) and model.status(waiting).ending.kind is End.REFUSED
    assert (
        model.phase("slot1@m") == ("Drained", "Retiring")
        and model.slots()["slot1@m"]["DrainReason"] == "disks"
    )
    assert model.processes[long.attempt].description.ad["Draining"] is True
    model.do(whole.take_orders, MachineOrders(2))
    assert ads.offer(model.machine).revision == 2 and not model.refusal(job(4, claim=7))


def test_a_drain_is_confirmed_only_after_a_job_on_its_way_has_started():
    model = Model(prompt=False)
    start = model.start(job(0))
    model.do(whole.take_orders, MachineOrders(1, Drain("")))
    assert (ads.offer(model.machine).revision, ads.offer(model.machine).accepting) == (0, False)
    model.machine.offer_due = False
    model.catch_up(start)
    assert model.machine.offer_due and ads.offer(model.machine).revision == 1


def test_a_drains_deadline_is_not_put_off_by_repeats_restarts_or_retirement():
    model = Model(MAXJOBRETIREMENTTIME=9999)
    start = model.start(job(0))
    model.do(whole.take_orders, MachineOrders(1, Drain("", 30)))
    model.wait(10)
    model.restart()
    model.do(whole.take_orders, MachineOrders(2, Drain("", 30)))
    assert seconds_until_evicted(model, start) == 20 and model.told(start).eviction.code == VacateCode.DRAIN


def test_a_graceful_shutdown_honours_retirement_until_its_timeout():
    model = Model(MAXJOBRETIREMENTTIME=9999, SHUTDOWN_GRACEFUL_TIMEOUT=15)
    start = model.start(job(0))
    model.do(whole.stop, Haste.PEACEFUL)
    model.wait(100)
    model.do(whole.stop, Haste.GRACEFUL)
    model.do(whole.stop, Haste.PEACEFUL)
    assert seconds_until_evicted(model, start) == 15
    assert model.status(start).ending.code == VacateCode.SHUTDOWN


def test_a_shutdown_goes_on_after_a_restart_until_it_is_carried_out():
    model = Model()
    model.do(whole.take_orders, MachineOrders(1, shutdown=Shutdown(4, Haste.PEACEFUL)))
    model.restart()
    assert model.machine.haste is Haste.PEACEFUL
    whole.sign_off(model.machine)
    model.flush()
    model.restart()
    assert model.machine.accepting
    model.do(whole.take_orders, MachineOrders(2, shutdown=Shutdown(5, Haste.FAST)))
    assert model.machine.haste is Haste.FAST


def costly(proc, **more):
    return job(proc, Text=f'"{"a" * 999_000}"', Costly="size(Text) + size(Text) > 0", **more)


def test_one_owners_costly_attributes_get_a_share_of_each_poll_and_hold_nobody_else_up():
    model = Model(
        NUM_CPUS=100,
        MEMORY=10**5,
        WANT_SUSPEND=True,
        SUSPEND=f"TARGET.Costly && {TYPING}",
        CONTINUE="!TARGET.Costly",
        account="root",
    )
    jobs = [model.start(costly(proc)) for proc in range(60)]
    plain = model.start(job(60, owner="bob", Costly=True))
    began = effort()
    model.wait(1, keyboard_idle_seconds=0)
    assert model.told(plain).stopped and not model.told(jobs[-1]).stopped
    model.wait(29)
    assert all(model.told(start).stopped for start in jobs)
    assert effort() - began < 4 * STEPS_PER_SECOND


def test_a_costly_job_that_start_and_retirement_read_waits_its_turn():
    model = Model(
        NUM_CPUS=100, MEMORY=10**5, START="TARGET.Costly", MAXJOBRETIREMENTTIME="TARGET.Costly * 999"
    )
    refusals = [model.refusal(costly(proc)) for proc in range(60)]
    assert refusals[0] is None and "share of time" in refusals[-1]
    model.wish(first := job(0), 1, eviction=Eviction(Haste.SOFT, "asked to", VacateCode.USER))
    assert not model.told(first).eviction
    model.now = model.machine.due
    model.do(whole.meet_deadlines)
    assert model.told(first).eviction


@pytest.mark.parametrize("text", ["", "use POLICY : Hold_If_Disk_Exceeded"])
def test_a_disk_request_is_a_limit_only_by_policy(tmp_path, text):
    model = configured(tmp_path, text)
    start = model.start(job(0, resources={"Disk": 100}))
    model.do(attempts.hear, Progress(start.attempt, usage=Usage(1.0, memory_kib=1, disk_kib=101)))
    model.do(whole.poll, model.readings)
    eviction = model.told(start).eviction
    assert (eviction and (eviction.hold, eviction.subcode)) == ((True, 104) if text else None)
