import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roost.classad import ClassAd, Expr
from roost.formats.arguments import split_arguments, split_environment
from roost.formats.errors import FormatError
from roost.formats.late import expand_late
from roost.formats.submit import escape, from_commands, literal_arguments, literal_environment, read_submit

CLEAN = "executable = run.sh\narguments = 1 \\\n $(x)\nrequest_memory = 2gb\nqueue x in (\n3\n4\n)\n"
AWKWARD = st.lists(
    st.sampled_from([*"$()'\" \\\n#;=é", "$(Process)", "$$(Arch)", "$ENV(HOME)", "$(arguments)", "$(DOLLAR)"])
).map("".join)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.rstrip(),
        CLEAN.upper().replace("RUN.SH", "run.sh"),
        "\n\n" + CLEAN.replace(" = ", "\t=\t").replace("\n", "  \n"),
    ],
)
def test_how_a_file_was_saved_changes_nothing(folder, text):
    saved, clean = (read_submit(each, "job.sub", folder.context).jobs(1) for each in (text, CLEAN))
    assert saved == clean
    assert clean.table.columns == {"Arguments": ["1 3", "1 4"]}


def test_a_description_makes_jobs_for_any_cluster(folder):
    description = read_submit(
        "executable = run.sh\noutput = $(Cluster).out\nqueue 2", "job.sub", folder.context
    )
    assert description.count == 2
    assert [description.jobs(cluster).table.common["Out"] for cluster in (1, 2)] == ["1.out", "2.out"]


def test_each_queue_statement_sees_the_lines_above_it(folder):
    table = folder.submit("+A = 1\nqueue 2\n+a = $(Process)\nqueue\n+B = true\n-A\nqueue").table
    assert table.columns == {"A": [1, 1, 2, None], "B": [None, None, None, True]}


def test_an_error_among_many_statements_names_its_own_line(folder):
    text = "".join(f"priority = {'high' if n == 37 else n}\nqueue\n" for n in range(50))
    assert folder.error(text) == "job.sub:76: priority: 'high' is not an integer"


def test_conditionals_and_includes_may_hold_queue_statements(folder):
    folder.write("more.inc", "arguments = $(arguments) b\nqueue 2")
    text = "arguments = a\nif defined fast\nqueue 9\nelse\ninclude : more.inc\nendif"
    assert folder.argv(text) == [["a", "b"]] * 2


def test_an_error_in_an_included_file_names_that_file(folder):
    folder.write("more.inc", "\nrequest_cpus = 2 +")
    assert folder.error("include : more.inc").startswith(f"{folder.path}/more.inc:2: request_cpus: ")


def test_the_file_overrules_overrides_and_appended_lines_overrule_the_file(folder):
    text = "a = file\nc = file\narguments = $(a) $(b) $(c)\nqueue\nqueue"
    options = {"overrides": ["a=given", "b=given"], "append": ["c = $(c)+appended"]}
    assert folder.argv(text, **options) == [["file", "given", "file+appended"]] * 2
    assert folder.warnings(text, **options) == []


def test_the_command_line_may_supply_the_only_queue_statement(folder):
    assert folder.argv("arguments = $(x)", queue="x in (a b)") == [["a"], ["b"]]
    assert len(folder.jobs("", append=["queue 3"])) == 3
    assert "both here and on the command line" in folder.error("queue", queue="2")


def test_a_file_may_redefine_a_predefined_macro(folder):
    text = "Step = big\nProcess = $(Process)+1\n"
    text += "arguments = $(Step) $INT(Process) $(ProcId) $(SUBMIT_TIME)\nqueue 2"
    assert folder.argv(text) == [["big", "1", "0", "1700000000"], ["big", "2", "1", "1700000000"]]


def test_a_site_offers_templates(folder):
    folder.settings |= {"SUBMIT_TEMPLATE_NAMES": "Big", "SUBMIT_TEMPLATE_Big": "request_cpus = $(1)"}
    assert folder.job("use template : big(8)")["RequestCpus"] == 8


def test_custom_attributes_are_expressions_that_overrule_commands(folder):
    job = folder.job('priority = 1\n+JobPrio = 9\nMY.Path = "C:\\new"\n+ Twice = JobPrio*2\n+None =')
    assert (job["JobPrio"], job["Path"], job["Twice"]) == (9, "C:\\new", Expr("JobPrio * 2"))
    assert "None" not in job


def test_a_file_cannot_choose_a_job_s_identity(folder):
    table, warnings = folder.submit('+Owner = "root"\n+ProcId = 5')
    assert not {"Owner", "ProcId", "ClusterId"} & table.common.keys()
    assert len(warnings) == 2


def test_lines_that_do_nothing_are_pointed_out(folder):
    assert folder.warnings("reqest_memory = 1\nrequest_gpu = 1\nqueue x in (a)\noutput = o") == [
        "job.sub:5: output is ignored: it follows the last queue statement",
        "job.sub:2: reqest_memory is not a command, and nothing uses it; did you mean request_memory?",
        "job.sub:3: request_gpu is not a command, and nothing uses it; did you mean request_gpus?",
        "job.sub:4: x is not a command, and nothing uses it",
    ]


def test_a_line_that_is_no_statement_is_refused(folder):
    error = folder.error("JOB A a.sub")
    assert error.startswith("job.sub:2: expected NAME = value")
    assert error.endswith("is this a DAG file?")


def test_commands_take_a_count_and_items(folder):
    commands = {"executable": "run.sh", "arguments": "$(Item)$(n)", "request_cpus": 2, "+Tag": '"t"'}
    table = from_commands(commands, folder.context, count=2, items=["a", {"n": 1}]).jobs(1).table
    assert table.columns == {"Arguments": ["a", "a", "1", "1"]}
    assert (table.common["RequestCpus"], table.common["Tag"]) == (2, "t")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None)
@given(st.lists(AWKWARD, max_size=3), AWKWARD)
def test_escaped_text_reaches_the_job_exactly(folder, argv, text):
    commands = {
        "executable": escape(f"/bin/{text}"),
        "transfer_executable": False,
        "arguments": literal_arguments(argv),
        "environment": literal_environment({"A": text}),
    }
    job = from_commands(commands, folder.context).jobs(1).table.row(0)
    command, arguments, environment = (
        expand_late(job[name], job, ClassAd()) for name in ("Cmd", "Arguments", "Environment")
    )
    assert (command, split_arguments(arguments)) == (f"/bin/{text}", argv)
    assert split_environment(environment) == {"A": text}


@pytest.mark.parametrize(("argument", "cause"), [("a\0b", "NUL"), ("caf\udce9", "not UTF-8")])
def test_text_that_a_job_cannot_hold_is_refused(folder, argument, cause):
    with pytest.raises(FormatError, match=cause):
        from_commands({"executable": "run.sh", "arguments": argument}, folder.context).jobs(1)
