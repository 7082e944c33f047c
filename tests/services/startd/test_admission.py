import pytest

from roost.startd.core import ads, attempts
from roost.startd.core import machine as whole
from roost.wire.execution import Wish
from roost.wire.jobs import LOCAL_SLOT, AttemptId, End, Haste, HoldCode
from roost.wire.machines import Drain, MachineOrders
from tests.services.startd.model import IDLE, Model, job, settings_of


def test_claims_are_carved_from_a_partitionable_slot_and_go_back_when_released():
    model = Model()
    first = model.start(job(0, cpus=3), job(1))
    slots = model.slots()
    assert {name: slot["Cpus"] for name, slot in slots.items()} == {
        "slot1@m": 0,
        "slot1_1@m": 3,
        "slot1_2@m": 1,
    }
    assert (slots["slot1_2@m"]["JobId"], slots["slot1@m"]["Memory"]) == ("1.1", 768)
    model.end(first)
    assert model.phase() == ("Claimed", "Idle")
    assert model.refusal(job(2)) == "slot1@m has 0 Cpus free, and the job needs 1"
    model.order(released=[first.claim.id], starts=[job(3, cpus=2)])
    assert model.slots()["slot1_1@m"]["JobId"] == "1.3"


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (job(1, memory=1000), "896 Memory free"),
        (job(1, resources={"GPUs": 1}), "0 GPUs free"),
        (job(1, cpus=-1), "needs -1"),
        (job(1, slot="slot9@m"), "no slot9@m"),
        (job(1, claim=100), "still running job 1.0"),
        (job(1, RequestMemory=129), "requests 129"),
    ],
)
def test_what_does_not_fit_is_refused(start, words):
    model = Model()
    model.start(job(0))
    assert words in model.refusal(start)
    assert list(model.machine.claims) == [100]


def test_a_released_claim_keeps_its_resources_until_its_job_ends():
    model = Model()
    wide = model.start(job(0, cpus=4))
    model.order(released=[wide.claim.id])
    assert model.refusal(job(1))
    model.end(wide)
    assert not model.refusal(job(2, cpus=4))


def test_a_static_slot_takes_one_claim_under_its_own_name():
    model = Model(NUM_SLOTS=2)
    model.start(job(0))
    assert model.phase("slot1@m") == ("Claimed", "Busy") and model.phase("slot2@m") == ("Unclaimed", "Idle")
    assert "claimed already" in model.refusal(job(1))


def test_start_is_asked_for_every_job_of_a_claim():
    model = Model(START='TARGET.Wanted && (State == "Claimed" || KeyboardIdle > 60)')
    assert "START" in model.refusal(job(0))
    model.end(model.start(job(1, claim=7, Wanted=True)))
    model.wait(1, keyboard_idle_seconds=0)
    assert "START" in model.refusal(job(2, Wanted=True))
    assert "START" in model.refusal(job(3, claim=7, Wanted=False))
    assert not model.refusal(job(4, claim=7, Wanted=True))


def test_a_slot_may_have_a_policy_of_its_own():
    model = Model(NUM_SLOTS=2, SLOT2_START=False)
    assert model.refusal(job(0, slot="slot2@m")) and not model.refusal(job(1))


def test_an_owner_closes_the_slot_and_the_negotiator_hears_of_it():
    model = Model(IS_OWNER="KeyboardIdle < 60")
    model.machine.offer_due = False
    model.wait(1, keyboard_idle_seconds=0)
    assert model.machine.offer_due and ads.offer(model.machine).slots[0].ad["Start"] is False
    assert model.phase("slot1@m") == ("Owner", "Idle") and "owner" in model.refusal(job(0))


@pytest.mark.parametrize(("start", "offers"), [(True, False), ("Load < 3", True), ("time() > 0", True)])
def test_readings_cause_offers_only_where_matching_reads_them(start, offers):
    model = Model(START=start, Load="LoadAvg", STARTD_ATTRS="Load")
    model.machine.offer_due = False
    model.end(model.start(job(0)))
    assert not model.machine.offer_due
    model.wait(1, load_average=2.0, keyboard_idle_seconds=3, free_disk_kib=999_000)
    assert model.machine.offer_due is offers


def test_another_accounts_job_is_held():
    model = Model()
    ending = model.status(model.start(job(0, Owner='"bob"'))).ending
    assert (ending.kind, ending.code, model.begun) == (End.FAILED, HoldCode.NO_ACCOUNT, [])


def test_a_local_job_ignores_resources_policy_and_drains_but_not_a_shutdown():
    model = Model(START=False, PREEMPT=True)
    model.do(whole.take_orders, MachineOrders(1, Drain("", 0)))
    local = job(0, cpus=99, slot=LOCAL_SLOT)
    assert not model.refusal(local)
    model.wait(2)
    assert not model.told(local).eviction and list(model.slots()) == ["slot1@m"]
    model.do(whole.stop, Haste.GRACEFUL)
    assert model.told(local).eviction and "shutting down" in model.refusal(job(1, slot=LOCAL_SLOT))


def test_each_gpu_goes_to_one_claim_even_across_a_restart():
    model = Model(MACHINE_RESOURCE_GPUs="GPU-a, GPU-b, GPU-c")
    model.start(job(0, resources={"GPUs": 2}), job(1))
    model.restart()
    model.start(job(2, resources={"GPUs": 1}))
    assert [process.run.devices["GPUs"] for process in model.processes.values()] == [
        ["GPU-a", "GPU-b"],
        [],
        ["GPU-c"],
    ]
    assert model.slots()["slot1_1@m"]["AssignedGPUs"] == "GPU-a,GPU-b"


def test_a_repeated_start_is_answered_and_never_run_again():
    model = Model()
    start = model.start(job(0))
    for step in (model.restart, lambda: model.end(start), model.restart):
        step()
        model.statuses.clear()
        model.start(start)
        assert start.attempt in model.statuses
    model.order(acknowledged=[start.attempt], starts=[start])
    assert model.begun == [start.attempt] and attempts.inventory(model.machine).statuses == []


def test_a_wish_for_an_unknown_attempt_and_a_stale_wish_change_nothing():
    model = Model()
    model.order(wishes=[(AttemptId(9, 9, 9), Wish(1, stopped=True))])
    assert not model.statuses
    start = model.start(job(0))
    model.wish(start, 2, stopped=True)
    model.wish(start, 1)
    assert (model.status(start).revision, model.status(start).stopped) == (2, True)


def test_new_slots_wait_for_what_claims_on_the_old_ones_hold():
    model = Model()
    wide = model.start(job(0, cpus=4))
    model.do(whole.configure, settings_of(NUM_SLOTS=4), IDLE)
    assert model.processes[wide.attempt].running and "0 Cpus free" in model.refusal(job(1, slot="slot2@m"))
    model.end(wide)
    model.order(released=[wide.claim.id])
    assert not model.refusal(job(2, slot="slot2@m"))


def test_disk_is_measured_again_only_while_nothing_is_claimed():
    model = Model(RESERVED_DISK=100)
    start = model.start(job(0))
    model.wait(1, free_disk_kib=500_000)
    assert model.machine.totals["Disk"] == 10**6 - 102_400
    model.end(start)
    model.order(released=[start.claim.id])
    model.wait(1)
    assert ads.offer(model.machine).slots[0].resources["Disk"] == 500_000 - 102_400
