import pytest

from roost import classad
from roost.formats.dag import (
    NodeReport,
    NodeState,
    apply_rescue,
    format_dot,
    format_node_status,
    format_rescue,
    next_rescue_path,
    rescue_numbers,
    resumed,
    superseded_rescues,
)
from roost.formats.errors import FormatError

TEXT = "JOB A a\nJOB B a\nJOB C a\nFINAL F a\nRETRY B 3 UNLESS-EXIT 2\n"
DONE = NodeReport(NodeState.DONE)
FAILED = [DONE, NodeReport(NodeState.ERROR, 'said "no"', retries=1), NodeReport(NodeState.FUTILE), DONE]


def done(dag):
    return [node.name for node in dag.nodes if dag.rules[node.rules].done]


def test_a_rescue_file_marks_what_is_done_but_for_the_final_node(read):
    dag = read(TEXT + "PARENT B CHILD C")
    text = format_rescue(dag, FAILED, 0)
    assert "# Created 1/1/1970 00:00:00 UTC\n" in text
    assert text.endswith("# Nodes that failed: 1\n#   B,<ENDLIST>\n\nDONE A\n")
    again = apply_rescue(dag, text, "r")
    assert (done(again), again.rules_of(1).retries) == (["A"], 3)


def test_spent_retries_may_be_remembered(read):
    dag = read(TEXT + "CONFIG c", {"c": "DAGMAN_RESET_RETRIES_UPON_RESCUE = false"})
    rules = apply_rescue(dag, format_rescue(dag, FAILED, 0), "r").rules_of(1)
    assert (rules.retries, rules.unless_exit) == (2, 2)


def test_a_failed_node_with_only_weak_children_is_not_run_again(read):
    for extra, wanted in (("", ["A", "B"]), ("PARENT B CHILD C", ["A"])):
        dag = read(TEXT + "WEAK PARENT B CHILD C\n" + extra)
        assert done(apply_rescue(dag, format_rescue(dag, FAILED, 0), "r")) == wanted


def test_the_newest_rescue_file_is_used_unless_options_say_otherwise(read, tmp_path):
    dag = read(TEXT, {"w.dag.rescue001": "DONE A", "w.dag.rescue003": "DONE B", "save_files/s": "DONE C"})
    assert (rescue_numbers(dag), done(resumed(dag)), superseded_rescues(dag, [1, 3])) == ([1, 3], ["B"], [])
    assert [next_rescue_path(dag, have).suffix for have in ([], [1, 3], [100])] == [
        ".rescue001",
        ".rescue004",
        ".rescue100",
    ]
    earlier = read(TEXT, rescue_from=1)
    assert (done(resumed(earlier)), superseded_rescues(earlier, [1, 3])) == (
        ["A"],
        [tmp_path / "w.dag.rescue003"],
    )
    assert done(resumed(read(TEXT, force=True))) == []
    assert done(resumed(read(TEXT, load_save="s"))) == ["C"]


def test_a_rescue_file_for_other_nodes_is_refused(read):
    with pytest.raises(FormatError, match="r:2: the DAG has no node named 'Z'"):
        apply_rescue(read(TEXT), "DONE A\nDONE Z", "r")


def test_the_status_file_is_a_series_of_ads(read):
    dag = read(TEXT + "NODE_STATUS_FILE s 30")
    reports = [*FAILED[:3], NodeReport(NodeState.SUBMITTED, queued=2, idle=1)]

    def ads(*ending):
        text = format_node_status(dag, reports, 100, *ending)
        return [classad.parse_ad(part + "]") for part in text.split("\n]\n")[:-1]]

    whole, _, b, _, final, end = ads()
    assert [whole[name] for name in ("DagStatus", "NodesDone", "NodesQueued", "JobProcsIdle")] == [3, 1, 1, 1]
    assert (b["StatusDetails"], final["StatusDetails"], end["NextUpdate"]) == ('said "no"', "not_idle", 130)
    whole, *_, final, end = ads(NodeState.ERROR, "removed")
    assert (whole["NodesFailed"], final["StatusDetails"], end["NextUpdate"]) == (2, "Was STATUS_SUBMITTED", 0)


def test_dot_draws_a_wide_join_through_one_point(read):
    dag = read("".join(f"JOB {name} x\n" for name in "ABCDEF") + "PARENT A B C CHILD D E F")
    text = format_dot(dag, [DONE] * 6, 0)
    assert '"A" [shape=ellipse label="A (Done)" style=bold];' in text
    assert text.count("->") == 6
