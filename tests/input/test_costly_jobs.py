"""On a real pool: whatever one submission or query holds, the services stay up and others' jobs run."""

from contextlib import suppress

import psutil
import pytest

from roost.classad import AdTable, Expr
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError
from tests.input.rig import ask, assert_recovers, daemons

pytestmark = pytest.mark.slow

# Each is a false condition that takes as long as one evaluation may. None costs anything for job 0.
COSTLY = {
    "backtracking": 'ProcId > 0 && regexp("^(a|aa)+$", strcat(Text, ProcId))',
    "references": "ProcId > 0 && A40 < -ProcId",
    "just within the limit": "ProcId > 0 && A14 < -ProcId",
    "strings": 'ProcId > 0 && size(split(strcat(S8, S8), "a")) < -ProcId',
}
DEFINITIONS = {"Text": "a" * 80, "A0": 1, "S0": "a," * 200}
DEFINITIONS |= {f"A{n + 1}": Expr(f"A{n} + A{n}") for n in range(40)}
DEFINITIONS |= {f"S{n + 1}": Expr(f"strcat(S{n}, S{n})") for n in range(8)}
POLICY = "POLLING_INTERVAL = 1\nPREEMPT = TARGET.Unwelcome =?= true"
JOBS = 1000
CPU_SECONDS, MEMORY_BYTES = 15, 600 << 20


@pytest.fixture
def watched(pool):
    """Afterwards no service may have restarted or have used much, and the queue must replay."""
    pool.up(config="PERIODIC_EXPR_INTERVAL = 1\nSTART = TARGET.Wanted =!= false\n" + POLICY)
    services = {name: psutil.Process(pid) for name, pid in daemons(pool).items()}
    yield pool
    pool.roost("run", "--", "true")
    for name, process in services.items():
        assert process.is_running(), name
        assert sum(process.cpu_times()[:2]) < CPU_SECONDS, name
        assert process.memory_info().rss < MEMORY_BYTES, name
    assert_recovers(pool)


def submit(pool, count=JOBS, columns=None, **attributes):
    """Past the submit language, as any client could."""
    ad = {"Cmd": "/bin/true", "Iwd": str(pool.work), "RequestMemory": 1, "Requirements": False, "JobPrio": -1}
    cluster = ask(pool, SCHEDD, wire.ReserveCluster(), wire.ClusterReserved).cluster
    table = AdTable(count, ad | DEFINITIONS | attributes, columns or {})
    return ask(pool, SCHEDD, wire.SubmitJobs(str(cluster), cluster, table), wire.Accepted).cluster


@pytest.mark.parametrize("name", ["Requirements", "Rank", "Wanted", "RequestDisk", "PeriodicHold", "JobPrio"])
def test_costly_expressions_in_jobs_stall_nothing(watched, name):
    others = {"Requirements": Expr("ProcId == 0")} if name == "Wanted" else {}
    others |= {"Requirements": Expr("TARGET.Cpus > 0"), "RequestCpus": 2} if name == "Rank" else {}
    for text in COSTLY.values():
        with suppress(RefusedError):
            submit(watched, **others | {name: Expr(text)})


@pytest.mark.parametrize("name", ["Requirements", "PeriodicRemove", "DeferralTime", "UserLog", "JobPrio"])
def test_a_costly_edit_stalls_nothing(watched, name):
    selection = wire.Selection([wire.Target(submit(watched))])
    with suppress(RefusedError):
        ask(watched, SCHEDD, wire.EditJobs(selection, name, Expr(COSTLY["backtracking"])), wire.Controlled)
    watched.roost("hold", "--all")
    watched.roost("release", "--all")


def test_a_costly_attribute_that_the_machines_policy_reads_stalls_nothing(watched):
    costly = Expr(COSTLY["backtracking"].removeprefix("ProcId > 0 && "))
    cluster = submit(watched, 1, Cmd="/bin/sleep", Arguments="4", Requirements=True, Unwelcome=costly)
    watched.roost("wait", cluster)


def test_a_costly_constraint_is_refused(watched):
    submit(watched)
    for text in COSTLY.values():
        for verb in ("q", "rm"):
            assert "too much work" in watched.roost(verb, "--constraint", text, code=1).stderr
    assert len(watched.sdk.jobs(attributes=["ProcId"])) == JOBS


def test_a_requirement_of_many_costly_clauses_is_explained_in_brief(watched):
    clauses = " && ".join(f'regexp("^(a|aa)+{n}$", Text)' for n in range(2000))
    cluster = submit(watched, 1, Requirements=Expr(clauses))
    assert "too much work" in watched.roost("why", cluster).stdout


@pytest.mark.parametrize(
    "attributes",
    [
        {"Requirements": Expr("ProcId < 0 && size(Big) > 0")},
        {"SubmitEventNotes": "x" * 900_000, "UserLog": "log"},
        {"CronMinute": "1," * 400_000 + "1"},
        {f"Request{n}": 0 for n in range(50_000)},
    ],
    ids=["shapes", "logs", "cron", "attributes"],
)
def test_what_is_stored_once_is_not_copied_without_bound(watched, attributes):
    with suppress(RefusedError):
        submit(watched, Big="x" * 900_000, **attributes)
    query = wire.ListJobs(wire.Selection(), attributes=["Big"])
    assert ask(watched, SCHEDD, query, wire.JobPage) is not None
