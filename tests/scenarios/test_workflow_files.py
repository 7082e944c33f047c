"""The files through which other programs steer and follow a DAG."""

import pytest

from tests.pools import logged_events, until
from tests.scenarios.test_dags import prepare, submit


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
