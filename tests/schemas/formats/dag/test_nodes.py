import json
from pathlib import Path

import pytest

from roost.cli.dag import dag_command
from roost.formats.arguments import split_arguments
from roost.formats.dag import (
    Graph,
    NodeReader,
    Options,
    Outcome,
    Progress,
    dag_environment,
    dagman_invocation,
    script_command,
    subdag_invocation,
)
from roost.formats.errors import FormatError
from roost.formats.submit import SubmitContext

TRUE = "executable = /bin/true\n"


def job(dag, node=0, retry=0):
    context = SubmitContext(Path("/"), {}, "user", 0, dry_run=True)
    description = NodeReader(dag, context).description(node, Progress(7, retry), Graph(dag).parents_of(node))
    table, warnings = description.jobs(8)
    assert warnings == []
    return table.row(0)


def test_a_job_knows_its_node_and_its_dag(read, tmp_path):
    dag = read(
        "JOB C c.sub DIR d\nJOB A a\nJOB B b\nPARENT A B CHILD C\nPRIORITY C 3\n"
        "CONFIG c\nSET_JOB_ATTR Tag = 5",
        {
            "d/c.sub": TRUE + "arguments = $(JOB) $(RETRY) $(DAGManJobId) $(DAG_PARENT_NAMES)\n"
            "+DAGManJobId = 1\nqueue",
            "c": "DAGMAN_INHERIT_ATTRS = tag",
        },
        priority=10,
    )
    wanted = {
        "Arguments": "C 2 7 A,B",
        "DAGManJobId": 7,
        "DAGNodeName": "C",
        "DAGParentNodeNames": "A,B",
        "JobPrio": 13,
        "Iwd": str(tmp_path / "d"),
        "JobBatchName": "w.dag+7",
        "SubmitEventNotes": "DAG Node: C",
        "Tag": 5,
    }
    ad = job(dag, retry=2)
    assert {name: ad[name] for name in wanted} == wanted


def test_prepended_variables_yield_to_the_file_and_appended_ones_override_it(read):
    dag = read(
        'JOB A a\nVARS A a="v" c="old"\nVARS A APPEND e="x\\\\" b="v"\nVARS ALL_NODES C="all" d="all"\n'
        'VARS A D = \'$(JOB)\' +Tag="\\"t\\""',
        {"a": TRUE + "a = file\nb = file\narguments = $(a) $(b) $(c) $(d) $(e)\nqueue"},
    )
    assert (job(dag)["Arguments"], job(dag)["Tag"]) == ("file v all A x\\", "t")


def test_escapes_in_variables_reach_the_arguments(read):
    dag = read(
        r"""JOB A a
        VARS A one="\"\"a b\"\"" two="c\\ d" three="it''s" """,
        {"a": TRUE + """arguments = "'$(one)' '$(two)' '$(three)'"\nqueue"""},
    )
    assert split_arguments(job(dag)["Arguments"]) == ['"a b"', "c\\ d", "it's"]


def test_a_nodes_name_stays_text(read):
    ad = job(read("JOB $(x) a", {"a": TRUE + "arguments = $(JOB)"}))
    assert ad["Arguments"] == ad["DAGNodeName"] == "$(x)"


def test_descriptions_may_be_inline_or_named(read):
    dag = read(
        f"JOB A named\nSUBMIT-DESCRIPTION named {{\n{TRUE}arguments = outer\n}}\n"
        f"JOB B @=end\n{TRUE}arguments = }} \\\n# c\n b\n@end NOOP\nSPLICE S in",
        {"in": f"JOB X named\nSUBMIT-DESCRIPTION named {{\n{TRUE}arguments = inner\n}}"},
    )
    assert [job(dag, node)["Arguments"] for node in range(3)] == ["outer", "} b", "inner"]
    assert dag.rules_of(1).noop


def test_a_node_must_make_a_permitted_number_of_jobs(read):
    files = {"a": TRUE + "queue 0", "b": TRUE + "queue 2", "c": "DAGMAN_PROHIBIT_MULTI_JOBS = true"}
    dag = read("JOB A a\nJOB B b\nCONFIG c", files)
    for node, message in enumerate(["makes no jobs", "makes 2 jobs"]):
        with pytest.raises(FormatError, match=message):
            job(dag, node)


def test_script_macros_are_whole_words_in_any_case(read, tmp_path):
    dag = read(
        "JOB A a DIR d\nSERVICE V v\nRETRY A 4\nSCRIPT PRE A /bin/echo $node $RETURN\n"
        "SCRIPT POST A p.sh $JOB x$JOB $RETRY $MAX_RETRIES $RETURN $JOBID $SUCCESS $DAG_STATUS $NODE_COUNT "
        "$EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST $JOB_ABORT_COUNT $PRE_SCRIPT_RETURN"
    )
    rules, outcome = dag.rules_of(0), Outcome(3, False, 9, (3, None, 0, 3))
    assert script_command(dag, 0, rules.pre, Progress(7)) == ["/bin/echo", "A", "$RETURN"]
    assert read.warnings == ["w.dag:4: $RETURN has no value before the job has run, and is passed as it is"]
    program, *arguments = script_command(dag, 0, rules.post, Progress(7, 1), outcome)
    assert program == str(tmp_path / "d/p.sh")
    assert " ".join(arguments) == "A x$JOB 1 4 3 9.3 False 0 1 0,3 0:1,3:2 3,,0,3 1 -1"


def test_a_job_that_runs_condor_dagman_names_a_dag():
    words = split_arguments(
        "-p 0 -f -l . -Dag a -Dag b -MaxIdle 5 -CsdVersion '$V: 1 $' -AutoRescue 0 -UseDagDir"
    )
    options = Options(max_idle=5, auto_rescue=False, use_dag_dir=True)
    assert dagman_invocation("/usr/bin/condor_dagman", words) == (("a", "b"), options)
    assert dagman_invocation("/bin/echo", words) is None
    for wrong in (["-f"], ["-Dag"], ["-Dag", "a", "-DryRun"], ["-Dag", "a", "-MaxJobs", "-1"]):
        with pytest.raises(FormatError):
            dagman_invocation("condor_dagman", wrong)


def test_a_sub_dag_inherits_priority_and_is_forced_only_at_first(read):
    dag = read("SUBDAG EXTERNAL S s.dag\nPRIORITY S 2", force=True, max_jobs=1)
    assert subdag_invocation(dag, 0) == (("s.dag",), Options(priority=2, force=True))
    assert not subdag_invocation(dag, 0, retry=1).options.force


def test_a_dag_keeps_only_the_variables_it_asks_for(read):
    environ = {"PATH": "/bin", "SECRET": "x", "MY_A": "a"}
    assert dag_environment(read("ENV GET MY_*\nENV SET K=v"), environ) == {
        "PATH": "/bin",
        "MY_A": "a",
        "K": "v",
    }


def test_check_counts_and_only_warns_of_missing_files(read, tmp_path, monkeypatch, capfd):
    read("JOB A a\nJOB B b\nJOB C c NOOP\nPARENT A CHILD B C", {"a": TRUE})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROOST_HOME", str(tmp_path / "home"))
    assert dag_command(["check", "--json", "w.dag"]) == 0
    warnings = ["node B: the submit file b does not exist yet"]
    assert json.loads(capfd.readouterr().out) == {"nodes": 3, "edges": 2, "warnings": warnings}


def test_check_reads_the_rescue_file_that_submit_would(read, tmp_path, monkeypatch, capfd):
    read("JOB A gone\nJOB B b", {"b": TRUE, "w.dag.rescue001": "DONE A"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROOST_HOME", str(tmp_path / "home"))
    assert dag_command(["check", "w.dag"]) == 0
    said = capfd.readouterr().err
    assert "rescue001, with 1 of 2 nodes done" in said and "gone" not in said
    (tmp_path / "w.dag.rescue002").write_text("DONE C")
    with pytest.raises(FormatError, match="no node named 'C'"):
        dag_command(["check", "w.dag"])
    assert dag_command(["check", "--force", "w.dag"]) == 0
