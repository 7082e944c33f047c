import os
import signal

import psutil
import pytest

from roost.client import JobStatus
from tests.pools import is_alive, is_stopped, logged_events, until

BY_PRIORITY = "PREEMPT_BY = jobprio\n"
VACATING = BY_PRIORITY + "PREEMPT_ACTION = vacate\n"
BY_RANK = "RANK = TARGET.JobPrio\nALLOW_PSLOT_PREEMPTION = True\n"
SEVERAL = "NODE1.NUM_CPUS = 5\n"


def fill_seventeen_cores(pool, config):
    """Gives the job of each priority from 1 to 20."""
    pool.up(workers=3 if SEVERAL in config else 1, cpus=6 if SEVERAL in config else 17, config=config)
    pool.roost("queue", "pause")
    cluster = pool.waiters(items=map(str, range(1, 21)), priority="$(Item)")
    pool.roost("queue", "resume")
    jobs = {priority: f"{cluster}.{priority - 1}" for priority in range(1, 21)}
    for priority in range(4, 21):
        pool.pid(jobs[priority])
    return jobs


def five_more(pool):
    cluster = pool.waiters(items=map(str, range(11, 16)), priority="$(Item)")
    return [f"{cluster}.{proc}" for proc in range(5)]


def let_negotiator_settle(pool):
    """A job that nothing can run gets its verdict from a later pass than any that came before it."""
    for size in range(3):
        cluster = pool.submit("/bin/true", request_cpus=1000 + size, priority=-100)
        until(lambda cluster=cluster: pool.sdk.obstacles(cluster))
        pool.sdk.remove(cluster)


@pytest.mark.parametrize(
    "config", [BY_PRIORITY, BY_PRIORITY + SEVERAL, BY_PRIORITY + "MAXJOBRETIREMENTTIME = 3600\n"]
)
def test_the_five_worst_jobs_are_paused_and_resume_first(pool, config):
    jobs = fill_seventeen_cores(pool, config)
    newcomers = five_more(pool)
    for job in newcomers:
        pool.pid(job)
    let_negotiator_settle(pool)
    assert [p for p in range(4, 21) if is_stopped(pool.pid(jobs[p]))] == [4, 5, 6, 7, 8]
    assert pool.ad(jobs[4])["JobStatus"] == JobStatus.RUNNING and "priority" in pool.why(jobs[4])

    def machine(job):
        return pool.ad(job)["RemoteHost"].rpartition("@")[2]

    paused = {p: machine(jobs[p]) for p in range(4, 9)}
    for job in newcomers:
        best = max(p for p, where in paused.items() if where == machine(job))
        pool.finish(job)
        until(lambda best=best: not is_stopped(pool.pid(jobs[best])))
        del paused[best]
        assert all(is_stopped(pool.pid(jobs[p])) for p in paused)
    assert [len(pool.pids(jobs[p])) for p in range(1, 21)] == [0] * 3 + [1] * 17
    assert [pool.ad(jobs[p])["TotalSuspensions"] for p in range(4, 21)] == [1] * 5 + [0] * 12


@pytest.mark.parametrize(
    "config",
    [
        VACATING,
        VACATING + SEVERAL,
        VACATING + SEVERAL + "MAXJOBRETIREMENTTIME = 3\nMachineMaxVacateTime = 1\n",
        BY_RANK,
    ],
)
def test_the_five_worst_jobs_are_vacated_once_each(pool, config):
    jobs = fill_seventeen_cores(pool, config)
    for job in five_more(pool):
        pool.pid(job)
    let_negotiator_settle(pool)
    assert [p for p in range(4, 21) if not is_alive(pool.pid(jobs[p]))] == [4, 5, 6, 7, 8]
    assert [len(pool.pids(jobs[p])) for p in range(1, 21)] == [0] * 3 + [1] * 17
    if "RETIREMENT" in config:
        assert all(pool.ad(jobs[p])["RemoteWallClockTime"] >= 1.9 for p in range(4, 9))


def test_a_retirement_is_cancelled_when_the_newcomer_starts_elsewhere(pool):
    pool.up(workers=2, cpus=1, config=VACATING + "MAXJOBRETIREMENTTIME = 3600\n")
    worst, better = pool.running_waiter(priority=1), pool.running_waiter(priority=2)
    newcomer = f"{pool.waiters(priority=3)}.0"
    until(lambda: "leaving" in pool.why(worst))
    assert worst in pool.why(newcomer)
    pool.finish(better)
    pool.pid(newcomer)
    until(lambda: "leaving" not in pool.why(worst))
    assert is_alive(pool.pid(worst))


def test_a_rank_of_the_running_job_never_thrashes_and_is_called_out(pool):
    jobs = fill_seventeen_cores(pool, "RANK = -My.JobPrio\nALLOW_PSLOT_PREEMPTION = True\n")
    five_more(pool)
    let_negotiator_settle(pool)
    assert all(len(pool.pids(jobs[p])) == 1 and is_alive(pool.pid(jobs[p])) for p in range(4, 21))
    assert "PREEMPT_BY = jobprio" in pool.roost("config", "check", code=1).stdout


def test_fair_share_pauses_long_jobs_for_a_burst_and_loses_no_work(pool):
    pool.up(cpus=8, config="PREEMPT_BY = fairshare\n")
    long = pool.waiters(8, accounting_group_user="first")
    longs = [f"{long}.{proc}" for proc in range(8)]
    pids = list(map(pool.pid, longs))
    short = pool.waiters(12, accounting_group_user="second")
    for proc in range(12):
        pool.pid(f"{short}.{proc}")
        if proc < 8:
            until(lambda: sum(map(is_stopped, pids)) >= 3)
            assert sum(map(is_stopped, pids)) <= 5
        pool.finish(f"{short}.{proc}")
    pool.roost("wait", short)
    until(lambda: not any(map(is_stopped, pids)))
    for job in longs:
        pool.finish(job)
    pool.roost("wait", long)
    assert [ad["NumJobStarts"] for ad in pool.json("history", long)] == [1] * 8

    pool.roost("userprio", "second", "--factor", 500)
    pool.roost("down")
    pool.roost("up", "--detach")
    shares = {row["name"]: row for row in pool.json("userprio")["submitters"]}
    assert shares["second"]["factor"] == 500 and shares["first"]["used_seconds"] > 0


def test_nothing_is_paused_where_memory_would_not_fit_and_why_says_so(pool):
    pool.up(cpus=4, memory=4096, config="PREEMPT_BY = fairshare\n")
    long = pool.waiters(4, request_memory=1024, accounting_group_user="first")
    pids = [pool.pid(f"{long}.{proc}") for proc in range(4)]
    short = pool.waiters(8, request_memory=1024, accounting_group_user="second")
    let_negotiator_settle(pool)
    assert all(map(is_alive, pids)) and not any(map(is_stopped, pids))
    assert "a paused job keeps its memory" in pool.roost("why", f"{short}.0").stdout


def test_quotas_and_concurrency_limits_hold_jobs_back_and_say_so(pool):
    pool.up(cpus=6, config="GROUP_NAMES = physics\nGROUP_QUOTA_physics = 2\nSOLVER_LIMIT = 3\n")
    group, licensed = (
        pool.waiters(3, accounting_group="physics"),
        pool.waiters(2, concurrency_limits="solver:2"),
    )
    for job in (f"{group}.0", f"{group}.1", f"{licensed}.0"):
        pool.pid(job)
    assert "quota of 2" in pool.why(f"{group}.2")
    assert f"limit solver is 3, and job {licensed}.0" in pool.why(f"{licensed}.1")
    pool.finish(f"{licensed}.0")
    pool.pid(f"{licensed}.1")


def parallel(pool, machine, nodes=4, **commands):
    where = {"requirements": f'Machine == "{machine}"'} if machine else {}
    return pool.waiters(
        universe="parallel", machine_count=nodes, arguments="$(Cluster).$(Node)", **where, **commands
    )


def test_a_blocked_parallel_job_holds_up_nothing_else(pool):
    pool.up(workers=2, cpus=4)
    first = parallel(pool, "node1")
    pids = [pool.pid(f"{first}.{node}") for node in range(4)]
    second, third = parallel(pool, "node1"), parallel(pool, "node2")
    for node in range(4):
        pool.pid(f"{third}.{node}")
    assert f"job {first}.0" in pool.roost("why", second).stdout
    assert not any(pool.pids(f"{second}.{node}") for node in range(4))
    pool.finish(f"{first}.0")
    for node in range(4):
        pool.pid(f"{second}.{node}")
    assert not any(map(is_alive, pids))
    pool.roost("wait", first)


def test_parallel_groups_get_their_machines_ranks_and_hosts(pool):
    pool.up(workers=2, cpus=2)
    pool.script("rank.sh", 'echo "$1 $_CONDOR_PROCNO/$_CONDOR_NPROCS $ROOST_HOSTS"')
    pool.write(
        "groups.sub",
        "universe = parallel\nexecutable = rank.sh\narguments = $(Node)\noutput = rank.$(Node)\n"
        "log = rank.log\n"
        '+ParallelShutdownPolicy = "WAIT_FOR_ALL"\nmachine_count = 2\nqueue\n'
        'requirements = Machine == "node1"\nmachine_count = 2\nqueue\n',
    )
    cluster = pool.json("submit", "--wait", "groups.sub")["cluster"]
    for node in range(4):
        assert (pool.work / f"rank.{node}").read_text() == f"{node} {node}/4 node2,node2,node1,node1\n"
    assert [ad["JobStatus"] for ad in pool.json("history", cluster)] == [JobStatus.COMPLETED] * 2
    logged = [number for number, _ in logged_events(pool.work / "rank.log")]
    assert [logged.count(number) for number in (1, 14, 15, 5)] == [1, 4, 4, 1]
    assert "ran on node2, node1" in pool.why(cluster)
    assert "5 nodes" in pool.sdk.obstacles(parallel(pool, None, nodes=5))[0]


def test_the_loss_of_one_node_stops_the_rest_and_all_start_again(pool):
    cluster = parallel(pool.up(workers=2, cpus=1), None, nodes=2)
    first, second = (pool.pid(f"{cluster}.{node}") for node in range(2))
    os.kill(psutil.Process(second).ppid(), signal.SIGKILL)
    until(lambda: [len(pool.pids(f"{cluster}.{node}")) for node in range(2)] == [2, 2])
    assert not is_alive(first) and not is_alive(second)


def test_a_wide_job_starts_under_an_endless_stream_while_its_cores_stay_busy(pool):
    pool.up(cpus=8)
    holder = pool.running_waiter()
    stream = pool.waiters(100_000, max_idle=20)
    for proc in range(7):
        pool.pid(f"{stream}.{proc}")
    wide = f"{pool.waiters(request_cpus=8, request_memory=4096)}.0"
    until(lambda: "reservation" in pool.why(wide))
    # Each core that comes free is lent at once, so none idles while the last job runs on.
    for proc in range(14):
        pool.finish(f"{stream}.{proc}")
        pool.pid(f"{stream}.{proc + 7}")
    borrowers = [pool.pid(f"{stream}.{proc}") for proc in range(14, 21)]
    pool.finish(holder)
    pool.pid(wide)
    assert all(map(is_stopped, borrowers))
    pool.finish(wide)
    until(lambda: not any(map(is_stopped, borrowers)))


def test_reserved_gpus_are_not_lent(pool):
    pool.up(cpus=16, config="MACHINE_RESOURCE_GPUs = 8\n")
    stream = pool.waiters(100_000, max_idle=20, request_gpus=1)
    for proc in range(8):
        pool.pid(f"{stream}.{proc}")
    wide = f"{pool.waiters(request_gpus=8)}.0"
    until(lambda: "reservation" in pool.why(wide))
    for proc in range(8):
        pool.finish(f"{stream}.{proc}")
    pool.pid(wide)
    assert pool.pids(f"{stream}.8") == []
