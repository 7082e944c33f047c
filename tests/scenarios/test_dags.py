"""Whole DAGs on a real pool: running, steering and restarting them."""

import json
import os
import random
import signal
from collections import Counter
from contextlib import chdir
from functools import partial

import pytest

from roost.client.builder import DagBuilder
from roost.wire.errors import RefusedError
from tests.pools import is_alive, is_stopped, logged_events, until
from tests.scenarios.dag_cases import STEP

STEP_SUB = "executable = step\narguments = $(JOB) $(codes:0)\nshould_transfer_files = no\nqueue\n"
# As in real workflows, a job that is found held is removed.
WAIT_SUB = """executable = waiter
arguments = $(JOB)
should_transfer_files = no
periodic_remove = JobStatus == 5 && HoldReasonCode == 1 && DAGNodeName != "own"
queue
"""


@pytest.fixture
def dags(shared, tmp_path):
    """The shared pool, in a folder of the test's own."""
    waiter, work = (shared.work / "waiter").read_text(), shared.work
    shared.work = work / tmp_path.name
    prepare(shared, waiter)
    with chdir(shared.work):
        yield shared
    shared.work = work


def prepare(pool, waiter=None):
    pool.script("step", STEP)
    pool.write("step.sub", STEP_SUB)
    pool.write("wait.sub", WAIT_SUB)
    if waiter:
        pool.script("waiter", waiter)


def submit(pool, text, name="work.dag", **options):
    pool.write(name, text)
    with chdir(pool.work):
        return pool.sdk.submit_dag(name, **options).cluster


def trace(pool):
    path = pool.work / "trace"
    return path.read_text().splitlines() if path.exists() else []


def nodes(pool, dag):
    return {node.name: node for node in pool.sdk.dag_nodes(dag)} if pool.sdk.dags(dag) else {}


def until_state(pool, dag, name, state):
    return until(lambda: (node := nodes(pool, dag).get(name)) and node.state == state and node)


def until_queued(pool, dag, name):
    return until(lambda: (node := nodes(pool, dag).get(name)) and node.state == "queued" and node.cluster)


def succeeds(pool, dag):
    return pool.sdk.wait(dag, timeout=60).ok


def nested(pool):
    """Waiters on three levels, one of them a script, which fill all four cores."""
    pool.write(
        "low.dag", "JOB deep wait.sub\nJOB deeper wait.sub\nJOB last step.sub\nPARENT deep deeper CHILD last"
    )
    pool.write(
        "mid.dag",
        "SUBDAG EXTERNAL low low.dag\nJOB middle wait.sub\nJOB scripted step.sub\n"
        "SCRIPT PRE scripted waiter pre",
    )
    dag = submit(pool, "SUBDAG EXTERNAL mid mid.dag\nJOB own wait.sub\nFINAL end step.sub")
    return dag, {name: pool.pid(name) for name in ("deep", "deeper", "middle", "pre", "own")}


def test_a_failed_dag_goes_on_from_its_rescue_file_and_leaves_dagmans_files(dags):
    dags.write(
        "work.dag",
        'JOB A step.sub\nJOB B step.sub\nJOB C step.sub\nVARS B codes="3,0"\nPARENT A CHILD B\n'
        "PARENT B CHILD C\n"
        "NODE_STATUS_FILE status\nDOT graph.dot UPDATE\nSAVE_POINT_FILE B\nSET_JOB_ATTR Study = 7\n"
        "SCRIPT DEBUG debug STDOUT POST A /bin/echo $NODE $EXIT_CODE_LIST",
    )
    failed = dags.roost("dag", "submit", "--wait", "--json", "work.dag", code=1)
    dag = json.loads(failed.stdout)["cluster"]
    assert "node B failed: its job" in failed.stderr and "rescue001" in failed.stderr
    assert "cannot run, as it depends on B (failed)" in dags.roost("why", dag, "--node", "C").stdout
    assert "1 done, 1 failed, 1 futile" in dags.roost("dag", "status", dag).stdout
    ad = dags.ad(dag)
    assert (ad["DAG_NodesDone"], ad["DAG_NodesFailed"], ad["DAG_Status"], ad["Study"]) == (1, 1, 2, 7)
    assert [number for number, _ in logged_events(dags.work / "work.dag.dagman.log")] == [0, 1, 5]
    assert [number for number, _ in logged_events(dags.work / "work.dag.nodes.log")].count(5) == 2

    def text(name):
        return (dags.work / name).read_text()

    assert text("work.dag.dagman.out").endswith("EXITING WITH STATUS 1\n")
    assert json.loads(text("work.dag.metrics"))["jobs_failed"] == 1
    assert "NodesFutile = 1;" in text("status") and '"B (E)"' in text("graph.dot")
    assert "DONE A" in text("save_files/B-work.dag.save")
    assert text("debug").endswith("A 0\n")
    assert not (dags.work / "work.dag.lock").exists()

    assert "going on from" in dags.roost("dag", "submit", "--wait", "work.dag").stderr
    assert trace(dags) == ["A", "B", "B", "C"]
    assert succeeds(dags, dags.sdk.submit_dag("work.dag", force=True))
    assert trace(dags)[4:] == ["A", "B", "C"] and (dags.work / "work.dag.rescue001.old").exists()


def test_suspend_freezes_the_whole_tree_and_continue_undoes_only_that(dags):
    dag, pids = nested(dags)
    own = until_queued(dags, dag, "own")
    dags.sdk.suspend(own)
    dags.sdk.suspend(dag)
    assert all(map(is_stopped, pids.values()))
    assert "suspended" in dags.roost("dag", "status").stdout
    dags.sdk.resume(dag)
    assert [name for name, pid in pids.items() if is_stopped(pid)] == ["own"]
    dags.sdk.resume(own)
    for name in pids:
        dags.finish(name)
    assert succeeds(dags, dag)
    assert sorted(trace(dags)) == ["end", "last", "scripted"]


def test_lent_cores_serve_others_and_no_work_is_lost(dags):
    dag, pids = nested(dags)
    dags.sdk.suspend(dag, lend=True)
    assert succeeds(dags, dags.submit("/bin/true", request_cpus=4))
    dags.sdk.resume(dag)
    for name, pid in pids.items():
        assert dags.pids(name) == [pid]
        dags.finish(name)
    assert succeeds(dags, dag)


def test_hold_frees_every_slot_and_spends_no_retry(dags):
    dag, pids = nested(dags)
    own = until_queued(dags, dag, "own")
    dags.sdk.hold(own)
    dags.sdk.hold(dag)
    assert succeeds(dags, dags.submit("/bin/true", request_cpus=4))
    until(lambda: not any(map(is_alive, pids.values())))
    assert {ad["JobStatus"] for ad in dags.sdk.jobs(constraint=f"DAGManJobId == {dag}")} == {5}
    dags.sdk.release(dag)
    assert dags.ad(own)["JobStatus"] == 5
    until(lambda: "Node own" in " ".join(dags.sdk.why_dag(dag)))
    dags.sdk.release(own)
    for name in pids:
        until(lambda name=name: len(dags.pids(name)) == 2)
        dags.finish(name)
    assert succeeds(dags, dag)
    assert not any(
        node.retries for sub in dags.sdk.dags(dag, tree=True) for node in nodes(dags, sub.id).values()
    )


def test_removal_covers_the_tree_runs_final_and_writes_rescue_files(dags):
    dag, pids = nested(dags)
    dags.finish("own")
    until_state(dags, dag, "own", "done")
    dags.sdk.hold(dag)
    dags.sdk.remove(dag)
    assert dags.sdk.wait(dag, timeout=60).removed == 1
    assert not any(map(is_alive, pids.values())) and not dags.sdk.jobs()
    assert trace(dags) == ["end"]
    assert "DONE own" in (dags.work / "work.dag.rescue001").read_text()
    assert (dags.work / "low.dag.rescue001").exists()
    assert [sub.state for sub in dags.sdk.dags(dag, tree=True)] == ["removed"] * 3


def test_halt_lets_running_nodes_finish_and_keeps_queued_ones_from_starting(dags):
    dags.write(
        "low.dag",
        'JOB first wait.sub\nVARS first request_cpus="4"\nSCRIPT POST first step post 0\n'
        "JOB gate step.sub NOOP\nSCRIPT PRE gate waiter gate\nJOB queued step.sub\nPARENT gate CHILD queued\n"
        "JOB next step.sub\nPARENT first CHILD next",
    )
    dag = submit(dags, "SUBDAG EXTERNAL low low.dag")
    low = until_queued(dags, dag, "low")
    dags.pid("first")
    dags.finish("gate")
    queued = until_queued(dags, low, "queued")
    dags.roost("dag", "halt", dag)
    dags.finish("first")
    assert until_state(dags, low, "next", "ready").reason == "the DAG is halted"
    assert succeeds(dags, dags.submit("/bin/true", request_cpus=4))
    assert trace(dags) == ["post"] and "halted" in dags.why(queued)
    with pytest.raises(RefusedError, match="above"):
        dags.sdk.resume_dag(low)
    dags.roost("dag", "resume", dag)
    assert succeeds(dags, dag)
    assert sorted(trace(dags)) == ["next", "post", "queued"]


def test_rerun_repeats_nodes_and_their_descendants_in_a_live_and_a_finished_dag(dags):
    dags.write("low.dag", "JOB inner step.sub")
    dag = submit(
        dags,
        "JOB A step.sub\nJOB B step.sub\nSUBDAG EXTERNAL S low.dag\nJOB W wait.sub\n"
        "PARENT A CHILD B\nPARENT B CHILD S\nPARENT S CHILD W",
    )
    first = dags.pid("W")
    assert dags.sdk.rerun_dag(dag, "B") == (dag, 3)
    until(lambda: len(dags.pids("W")) == 2)
    assert not is_alive(first)
    dags.finish("W")
    assert succeeds(dags, dag)
    assert trace(dags) == ["A", "B", "inner", "B", "inner"]

    assert "no node named 'X'" in dags.roost("dag", "rerun", dag, "X", code=1).stderr
    again = dags.json("dag", "rerun", dag, "S")["cluster"]
    until(lambda: len(dags.pids("W")) == 3)
    dags.finish("W")
    assert again != dag and succeeds(dags, again)
    assert trace(dags)[5:] == ["inner"]


def test_files_are_read_when_their_node_is_due(dags):
    dags.script("write", "cp step.sub late.sub; echo 'JOB inner late.sub' > late.dag")
    dag = submit(
        dags,
        "JOB A {\nexecutable = write\nshould_transfer_files = no\n}\nJOB B late.sub\n"
        "SUBDAG EXTERNAL C late.dag\nPARENT A CHILD B\nPARENT B CHILD C",
    )
    assert succeeds(dags, dag)
    assert trace(dags) == ["B", "inner"]


def test_a_submit_file_that_runs_condor_dagman_becomes_a_dag(dags):
    dags.write("work.dag", "JOB A step.sub")
    dags.write(
        "dag.sub", "universe = scheduler\nexecutable = /usr/bin/condor_dagman\narguments = -f -Dag work.dag"
    )
    assert "1 done" in dags.roost("submit", "--wait", "dag.sub").stdout
    assert trace(dags) == ["A"]


def test_what_cannot_run_fails_with_its_cause(dags):
    dags.write("bad.dag", "JOB A step.sub\nPARENT A CHILD Z")
    dags.write("text", "not a program")
    dags.write("once.conf", "DAGMAN_MAX_SUBMIT_ATTEMPTS = 1")
    dag = submit(
        dags,
        "CONFIG once.conf\nJOB A absent.sub\nJOB B step.sub\nSCRIPT PRE B absent\nJOB C step.sub\n"
        "SCRIPT PRE C text\nSUBDAG EXTERNAL D bad.dag\nSUBDAG EXTERNAL E work.dag",
    )
    assert dags.sdk.wait(dag, timeout=60).failed
    found = nodes(dags, dag)
    assert "absent.sub" in found["A"].reason
    assert "could not be started" in found["B"].reason and "could not be started" in found["C"].reason
    assert "bad.dag:2" in " ".join(dags.sdk.why_dag(found["D"].cluster))
    assert f"running as DAG {dag}" in " ".join(dags.sdk.why_dag(found["E"].cluster))
    assert "bad.dag:2" in dags.roost("dag", "submit", "bad.dag", code=1).stderr


def test_waiting_tells_of_trouble_in_a_sub_dag(dags):
    dags.write(
        "low.dag", 'JOB bad step.sub\nJOB huge step.sub\nVARS bad codes="4"\nVARS huge request_cpus="999"'
    )
    waiting = dags.spawn("wait", dag := submit(dags, "SUBDAG EXTERNAL low low.dag"))
    said = waiting.stderr.readline() + waiting.stderr.readline()
    dags.sdk.remove(dag)
    assert "(low.dag), node bad failed" in said and "999" in said
    assert "removed" in waiting.communicate()[0] and waiting.returncode == 1


def test_a_dag_cannot_be_submitted_while_it_runs(dags):
    dag = submit(dags, "JOB W wait.sub")
    dags.pid("W")
    with pytest.raises(RefusedError, match=f"already running, as DAG {dag}"):
        dags.sdk.submit_dag("work.dag")


def test_a_built_dag_runs(dags):
    def step(name):
        return {"executable": "step", "arguments": [name, 0, "it's $(x)"], "should_transfer_files": "no"}

    inner, outer = DagBuilder("inner"), DagBuilder("outer")
    inner.job("i", step("i"))
    first = outer.job("a", "step.sub", variables={"codes": "1,0"}, retries=1, pre=["step", "pre", 0])
    outer.job("b", step("b"), after=outer.subdag("s", inner, after=first))
    outer.final("f", "step.sub")
    assert succeeds(dags, dags.sdk.submit_dag(outer))
    assert trace(dags) == ["pre", "a", "pre", "a", "i it's $(x)", "b it's $(x)", "f"]


def ladder(pool, rungs):
    """Rungs of three nodes, each waiting for the whole rung before it; every fifth rung has a sub-DAG."""
    lines, expected = [], Counter()
    for rung in range(rungs):
        a, b, c = (f"{letter}{rung}" for letter in "abc")
        lines += [f"JOB {a} step.sub", f"JOB {b} step.sub", f"SCRIPT POST {b} step post{rung} 0"]
        pool.write(f"{c}.dag", f"JOB {c} step.sub")
        lines.append(f"JOB {c} step.sub" if rung % 5 else f"SUBDAG EXTERNAL {c} {c}.dag")
        lines += [f"PARENT a{rung - 1} b{rung - 1} c{rung - 1} CHILD {a} {b} {c}"] if rung else []
        expected.update([a, b, c, f"post{rung}"])
    return submit(pool, "\n".join(lines)), expected


@pytest.mark.parametrize("rounds", [1, pytest.param(8, marks=pytest.mark.slow)])
def test_no_node_is_repeated_or_skipped_whatever_is_killed(pool, rounds):
    prepare(pool.up(cpus=3))
    roles = ["dagman", "schedd", "nats", "shadow"] * rounds
    random.shuffle(roles)
    dag, expected = ladder(pool, 10 * len(roles) + 20)
    for role in roles:
        pid = until(lambda role=role: pool.daemon(role))
        mark = min(len(trace(pool)) + random.randint(1, 12), expected.total())
        until(lambda mark=mark: len(trace(pool)) >= mark)
        os.kill(pid, signal.SIGKILL)
        until(lambda role=role, pid=pid: pool.daemon(role) not in (None, pid))
    assert len(trace(pool)) < expected.total(), "it finished before the last kill"
    pool.roost("down", "--peaceful")
    pool.up(cpus=3)
    assert succeeds(pool, dag)
    assert Counter(trace(pool)) == expected
    rungs = [int(name.lstrip("abcpost")) for name in trace(pool)]
    assert rungs == sorted(rungs)


@pytest.mark.slow
def test_a_dag_completes_however_it_is_steered(pool):
    prepare(pool.up(cpus=3))
    dag, expected = ladder(pool, 150)
    sdk = pool.sdk
    pairs = [
        (sdk.hold, sdk.release),
        (sdk.suspend, sdk.resume),
        (partial(sdk.suspend, lend=True), sdk.resume),
        (sdk.halt_dag, sdk.resume_dag),
    ]
    until(lambda: sdk.dags(dag))
    for _ in range(25):
        orders, undoings = zip(*random.sample(pairs, random.randint(1, 3)), strict=True)
        seen = len(trace(pool))
        for order in (*orders, *random.sample(undoings, len(undoings))):
            order(dag)
        until(lambda seen=seen: len(trace(pool)) > seen)
    assert succeeds(pool, dag)
    # A hold vacates, so a node may have begun twice.
    assert set(trace(pool)) == set(expected)
    assert not any(node.retries for node in sdk.dag_nodes(dag))
