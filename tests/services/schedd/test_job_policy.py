from datetime import datetime
from itertools import pairwise

import pytest

from roost.classad import Expr
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError
from roost.wire.jobs import JobStatus
from tests.simulation.world import World

RAN_A_WHILE = Expr("JobStatus == 2 && RemoteWallClockTime > 5")


def picked(ad, *names):
    return tuple(ad.get(name) for name in names)


def test_periodic_hold_gives_its_reason_and_periodic_release_undoes_it():
    world = World()
    cluster = world.submit(
        PeriodicHold=Expr(f"NumHolds == 0 && {RAN_A_WHILE.text}"),
        PeriodicHoldReason=Expr('strcat("job ", ProcId, " is slow")'),
        PeriodicHoldSubCode=42,
        PeriodicRelease=Expr("time() - EnteredCurrentStatus > 20"),
    )
    world.run(15)
    assert picked(world.job(cluster), "HoldReason", "HoldReasonCode", "HoldReasonSubCode") == (
        "job 0 is slow",
        3,
        42,
    )
    world.run(30)
    assert picked(world.job(cluster), "JobStatus", "NumJobStarts", "LastHoldReasonCode") == (4, 2, 3)


def test_a_policy_never_releases_what_a_person_held():
    world = World()
    cluster = world.submit(PeriodicRelease=True)
    world.control(wire.HoldJobs, cluster)
    world.run(300)
    assert world.job(cluster)["JobStatus"] == JobStatus.HELD


def test_releases_of_a_job_that_keeps_being_held_slow_down():
    world = World()
    world.submit(Seconds=0.01, OnExitHold=True, PeriodicRelease=True)
    world.run(200)
    gaps = [later - earlier for (earlier, _), (later, _) in pairwise(world.starts)]
    assert gaps == pytest.approx([delay + 0.6 for delay in (1, 2, 4, 8, 16, 32, 60, 60)], abs=0.6)


def test_system_policies_apply_to_every_job_by_name():
    world = World(
        f"SYSTEM_PERIODIC_HOLD_NAMES = slow\nSYSTEM_PERIODIC_HOLD_slow = {RAN_A_WHILE.text}\n"
        'SYSTEM_PERIODIC_HOLD_slow_REASON = "site limit"\n'
        "SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 30"
    )
    cluster = world.submit()
    world.run(15)
    assert picked(world.job(cluster), "HoldReason", "HoldReasonCode") == ("site limit", 26)
    world.run(30)
    assert "SYSTEM_PERIODIC_REMOVE" in world.job(cluster)["RemoveReason"]


def test_on_exit_policies_see_how_the_job_ended():
    world = World()
    retried = world.submit(Code=1, OnExitRemove=Expr("ExitCode == 0 || NumJobCompletions > 2"))
    held = world.submit(Code=7, OnExitHold=Expr("ExitCode == 7"))
    unsure = world.submit(OnExitRemove=Expr("NoSuchThing"))
    world.run(100)
    assert picked(world.job(retried), "JobStatus", "NumJobStarts", "ExitCode") == (4, 3, 1)
    assert picked(world.job(held), "JobStatus", "ExitCode") == (5, 7)
    assert picked(world.job(unsure), "JobStatus", "NumJobStarts") == (4, 1)


@pytest.mark.parametrize(("limit", "code"), [("AllowedJobDuration", 46), ("AllowedExecuteDuration", 47)])
def test_time_stopped_counts_toward_no_limit(limit, code):
    world = World()
    cluster = world.submit(Seconds=1000.0, **{limit: 20})
    world.run(5)
    world.control(wire.SuspendJobs, cluster)
    world.run(100)
    world.control(wire.ContinueJobs, cluster)
    world.run(10)
    assert world.job(cluster)["JobStatus"] == 2 and world.job(cluster)["CumulativeSuspensionTime"] in (
        99,
        100,
    )
    world.run(10)
    assert world.job(cluster)["HoldReasonCode"] == code


def test_a_deferred_job_waits_without_a_claim_and_one_too_late_is_held():
    world = World()
    due = int(world.now) + 100
    deferred, late = world.submit(DeferralTime=due), world.submit(DeferralTime=due - 200)
    tolerant = world.submit(DeferralTime=due - 200, DeferralWindow=500)
    world.run(50)
    assert not world.schedd.books.claims.by_id
    world.restart_schedd()
    world.run(100)
    assert world.job(deferred)["JobStartDate"] == due
    assert (world.job(late)["HoldReasonCode"], world.job(tolerant)["JobStatus"]) == (20, 4)


def test_a_cron_job_runs_at_each_of_its_minutes():
    world = World()
    world.submit(CronMinute="*/5", OnExitRemove=False)
    never = world.submit(CronDayOfMonth="31", CronMonth="2")
    world.run(901)
    started = [datetime.fromtimestamp(at) for at, _ in world.starts]
    assert [(at.minute % 5, at.second) for at in started] == [(0, 0)] * 3
    assert world.job(never)["HoldReasonCode"] == 25


def test_leave_in_queue_keeps_a_job_until_it_is_false_or_the_job_is_removed():
    world = World()
    timed = world.submit(LeaveJobInQueue=Expr("CompletionDate =?= undefined || time() - CompletionDate < 30"))
    kept = world.submit(LeaveJobInQueue=True)
    world.run(20)
    assert list(world.schedd.queue.clusters) == [timed, kept]
    world.run(30)
    assert list(world.schedd.queue.clusters) == [kept]
    world.control(wire.RemoveJobs, kept)
    assert not world.schedd.queue.clusters and world.job(kept)["JobStatus"] == JobStatus.COMPLETED


@pytest.mark.parametrize(
    ("limit", "present"), [({"JobMaterializeLimit": 3}, 3), ({"JobMaterializeMaxIdle": 2}, 6)]
)
def test_late_materialization_bounds_the_queue_and_runs_every_job(limit, present):
    world = World()
    cluster = world.submit(20, **limit)
    world.run(5)
    assert world.schedd.queue.clusters[cluster].materialized == present
    world.control(wire.HoldJobs, cluster)
    world.control(wire.ReleaseJobs, cluster)
    world.run(200)
    assert sorted(world.exits.values()) == [1] * 20


@pytest.mark.parametrize(("worklife", "claims"), [(-1, 1), (0, 6), (25, 2)])
def test_a_claim_is_reused_for_its_worklife(worklife, claims):
    world = World(f"CLAIM_WORKLIFE = {worklife}", ["NUM_CPUS = 1"])
    world.submit(6)
    world.run(100)
    assert world.schedd.queue.next_claim - 1 == claims


def test_a_claim_kept_idle_serves_its_owners_next_job_but_keeps_nothing_from_other_work():
    world = World(machines=["NUM_CPUS = 1"])
    for _ in range(2):
        world.submit(KeepClaimIdle=600)
        world.run(20)
    assert world.schedd.queue.next_claim - 1 == len(world.schedd.books.claims.idle) == 1
    other = world.submit(AcctGroupUser="ben")
    world.run(1)
    assert world.job(other)["JobStatus"] == JobStatus.RUNNING


def test_limits_on_queued_jobs_refuse_the_whole_submission():
    world = World("MAX_JOBS_PER_OWNER = 5\nMAX_JOBS_PER_SUBMISSION = 3")
    with pytest.raises(RefusedError, match="MAX_JOBS_PER_SUBMISSION"):
        world.submit(4)
    world.submit(3)
    with pytest.raises(RefusedError, match="MAX_JOBS_PER_OWNER"):
        world.submit(3)
    assert len(list(world.schedd.queue.jobs())) == 3


def test_a_reservation_of_an_id_lapses_in_a_restart_and_a_key_does_not():
    world = World()
    # The id just after the first would pass as a guess.
    first, lapsed = world.submit(), max(world.ask(SCHEDD, wire.ReserveCluster()).cluster for _ in range(2))
    table = world.schedd.queue.clusters[first].table
    world.restart_schedd()
    assert world.ask(SCHEDD, wire.SubmitJobs("new", lapsed, table)).jobs == 0
    assert world.ask(SCHEDD, wire.SubmitJobs(str(first), lapsed, table)) == wire.Accepted(first, 1)
