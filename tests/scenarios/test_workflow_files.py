"""The files through which other programs steer and follow a DAG."""

import os
import signal

import pytest

from tests.pools import logged_events, until
from tests.scenarios.test_dags import prepare, submit, until_queued


@pytest.fixture
def dags(shared):
    prepare(shared)
    return shared


def test_a_halt_file_keeps_the_next_node_back_across_restarts_until_it_is_removed(dags):
    halt = dags.write("halts.dag.halt", "left by an earlier run")
    nodes = "JOB A step.sub\nJOB B step.sub\nPARENT A CHILD B\nSCRIPT POST A /bin/touch halts.dag.halt\n"
    dag = submit(dags, nodes, "halts.dag")
    until(lambda: "removing halts.dag.halt" in dags.run("why", dag).stdout)
    assert "remove that file" in dags.roost("dag", "resume", dag, code=1).stderr
    for role in ("dagman", "shadow"):
        dags.kill(role)
    assert [node.state for node in dags.sdk.dag_nodes(dag)] == ["done", "ready"]
    halt.unlink()
    dags.roost("wait", dag, "--timeout", 30)


def test_a_dag_with_a_halt_file_can_be_removed_and_runs_its_final_node(dags):
    dag = submit(dags, "JOB A wait.sub\nFINAL F step.sub\n", "final.dag")
    dags.pid("A")
    dags.write("final.dag.halt", "")
    until(lambda: "is halted" in dags.run("why", dag).stdout)
    dags.roost("rm", dag)
    dags.roost("wait", dag, "--timeout", 30, code=1)
    assert [node.state for node in dags.sdk.dag_nodes(dag)][1] == "done"


def test_the_log_of_nodes_has_the_end_of_each_post_script_under_its_nodes_id(dags):
    nodes = "JOB A step.sub\nJOB B step.sub\nSCRIPT PRE A /bin/true\nSCRIPT POST A /bin/true\n"
    dag = submit(dags, f"{nodes}SCRIPT POST B /bin/false\n", "post.dag")
    dags.roost("wait", dag, "--timeout", 30, code=1)
    log = dags.work / "post.dag.nodes.log"
    until(lambda: log.read_text().count("POST Script terminated") == 2)
    by_job = {f"{node.cluster}.0": [] for node in dags.sdk.dag_nodes(dag)}
    for number, job in logged_events(log):
        by_job[job] += [number] * (number != 6)
    assert list(by_job.values()) == [[0, 1, 5, 16]] * 2
    assert "(return value 1)\n    DAG Node: B\n" in log.read_text()


def test_the_log_of_a_failed_dag_has_the_lines_that_scripts_search_for(dags):
    dags.roost("wait", submit(dags, 'JOB A step.sub\nVARS A codes="3"\n', "fails.dag"), code=1)
    lines = [line[18:] for line in (dags.work / "fails.dag.dagman.out").read_text().splitlines()]
    assert {"Dag contains 1 total jobs", "ERROR: the following job(s) failed:", "      Node Name: A"} < {
        *lines
    }
    assert "Writing Rescue DAG to fails.dag.rescue001..." in lines and "All jobs Completed!" not in lines


@pytest.mark.slow
def test_a_halt_that_the_schedd_has_not_confirmed_fails_and_applies_when_it_returns(dags):
    dags.write("never.sub", "executable = /bin/true\nrequirements = false\nqueue\n")
    dag = submit(dags, "JOB A never.sub\n", "silent.dag")
    cluster = until_queued(dags, dag, "A")
    schedd = dags.daemon("schedd")
    os.kill(schedd, signal.SIGSTOP)
    try:
        halt = dags.roost("dag", "halt", dag, code=1)
    finally:
        os.kill(schedd, signal.SIGCONT)
    assert "no answer from the schedd" in halt.stderr and not halt.stdout
    until(lambda: "halted" in dags.why(cluster))
    assert dags.json("dag", "halt", dag) == {"changed": 0, "silent": []}
    dags.roost("rm", dag)
