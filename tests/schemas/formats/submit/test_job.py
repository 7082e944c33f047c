import pytest

from roost.classad import ClassAd, Expr, evaluate_attribute
from roost.formats.arguments import split_environment
from roost.formats.submit import NODE_PLACEHOLDER


@pytest.mark.parametrize(
    ("value", "argv"),
    [
        ("-n  5 'a b'", ["-n", "5", "'a", "b'"]),
        (r"say \"hi\" C:\x", ["say", '"hi"', "C:\\x"]),
        ('''"a ""b"" 'c ''d' \'\'"''', ["a", '"b"', "c 'd", ""]),
        ('--name="a b" c', ["--name=a b", "c"]),
        ("$$(Arch) # kept", ["$$(Arch)", "#", "kept"]),
    ],
)
def test_arguments_are_read_in_both_styles(folder, value, argv):
    assert folder.argv(f"arguments = {value}") == [argv]


@pytest.mark.parametrize(
    ("text", "variables"),
    [
        ("environment = \"A=1 B='x y' A=2\"", {"A": "2", "B": "x y"}),
        ("environment = A=1; B='x' y", {"A": "1", "B": "'x' y"}),
        ("environment = |A=1;2|B=", {"A": "1;2", "B": ""}),
        ('getenv = true\nenvironment = "HOME=/mine"', {"PATH": "/usr/bin:/bin", "HOME": "/mine"}),
        ("getenv = h*, unset", {"HOME": "/home/ann"}),
        ("getenv = !HOME", {"PATH": "/usr/bin:/bin"}),
        ("getenv = false", {}),
    ],
)
def test_the_environment_is_given_or_inherited(folder, text, variables):
    assert split_environment(folder.job(text)["Environment"]) == variables


def test_a_variable_that_is_not_text_is_left_out(folder):
    folder.environ = {"A": "1", "B": "\udcff"}
    table, warnings = folder.submit("getenv = true")
    assert table.common["Environment"] == "A=1"
    assert warnings == ["job.sub:2: getenv: 'B' is left out, as it is not UTF-8"]


@pytest.mark.parametrize(
    ("text", "attributes"),
    [
        ("", {"RequestCpus": 1, "RequestMemory": 128, "JobStatus": 1, "JobUniverse": 5, "In": "/dev/null"}),
        ("request_memory = 1.5 GB\nrequest_disk = 2M", {"RequestMemory": 1536, "RequestDisk": 2048}),
        ("request_memory = 100K\nrequest_disk = 1GiB", {"RequestMemory": 1, "RequestDisk": 1 << 20}),
        ("request_memory = RequestCpus * 2GB", {"RequestMemory": Expr("RequestCpus * 2048")}),
        ("request_memory = undefined", {"RequestMemory": None}),
        ("RequestMemory = 512\nstdout = o\nprio = -2", {"RequestMemory": 512, "Out": "o", "JobPrio": -2}),
        ("hold = true", {"JobStatus": 5, "HoldReasonCode": 15}),
        ("pausable = false\nmax_idle = 5", {"Pausable": False, "JobMaterializeMaxIdle": 5}),
        ("kill_sig = 2\nhold_kill_sig = usr1", {"KillSig": "SIGINT", "HoldKillSig": "SIGUSR1"}),
        ("universe = Local", {"JobUniverse": 12, "KillSig": "SIGTERM"}),
        ("cron_minute = */5", {"CronMinute": "*/5", "DeferralWindow": 0, "DeferralPrepTime": 300}),
        ("accounting_group = physics", {"AccountingGroup": "physics.ann", "AcctGroupUser": "ann"}),
        ("nice_user = true", {"AccountingGroup": "nice-user.ann", "MaxJobRetirementTime": 0}),
        ("concurrency_limits = lic, DB:2", {"ConcurrencyLimits": "db:2,lic"}),
        ("job_lease_duration = 5", {"JobLeaseDuration": 20}),
        ("shell = ls | wc", {"Cmd": "/bin/sh", "Arguments": "-c 'ls | wc'", "TransferExecutable": False}),
        ("should_transfer_files = no", {"ShouldTransferFiles": "NO", "WhenToTransferOutput": None}),
        ('transfer_output_files = ""', {"TransferOutput": ""}),
        ('transfer_output_remaps = "a = b; c=d"', {"TransferOutputRemaps": "a = b; c=d"}),
        (
            "container_image = https://h/i.sif",
            {"ContainerImage": "i.sif", "TransferInput": "https://h/i.sif"},
        ),
    ],
)
def test_commands_become_attributes(folder, text, attributes):
    job = folder.job(text)
    assert {name: job.get(name) for name in attributes} == attributes


def test_paths_start_from_initialdir_except_the_executable(folder):
    folder.write("run0/in")
    folder.write("run1/in")
    job = folder.jobs("initialdir = run$(Process)\ninput = in\nlog = l\narguments = $Ff(input)\nqueue 2")[1]
    top = folder.path
    paths = [f"{top}/run.sh", f"{top}/run1", "in", f"{top}/run1/l", f"{top}/run1/in"]
    assert [job[name] for name in ("Cmd", "Iwd", "In", "UserLog", "Arguments")] == paths


def test_each_queue_statement_of_a_parallel_job_is_a_group_of_nodes(folder):
    text = "universe = parallel\noutput = o.$(Node)\nmachine_count = 1\nqueue\nmachine_count = 4\nqueue"
    table = folder.submit(text).table
    assert table.columns == {"MinHosts": [1, 4], "MaxHosts": [1, 4]}
    assert table.common["Out"] == f"o.{NODE_PLACEHOLDER}"
    assert folder.job("output = o.$(Node)")["Out"] == "o."


@pytest.mark.parametrize(
    ("text", "completions", "code", "leaves"),
    [
        ("max_retries = 1", 1, 3, False),
        ("max_retries = 1", 1, 0, True),
        ("max_retries = 1", 2, 3, True),
        ("success_exit_code = 3", 2, 0, False),
        ("success_exit_code = 3", 1, 3, True),
        ("retry_until = 9", 1, 9, True),
        ("retry_until = ExitCode > 5 ? true : false", 3, 1, True),
        ("retry_until = ExitCode > 5", 1, 5, False),
        ("max_retries = 5\non_exit_remove = ExitCode == 4", 1, 4, True),
    ],
)
def test_retries_decide_when_a_job_leaves(folder, text, completions, code, leaves):
    job = ClassAd({**folder.job(text), "NumJobCompletions": completions, "ExitCode": code})
    assert evaluate_attribute("OnExitRemove", job) is leaves


def test_a_site_sets_defaults_and_additions(folder):
    folder.settings |= {
        "JOB_DEFAULT_REQUESTMEMORY": "1G",
        "APPEND_RANK": "Mips",
        "SUBMIT_ATTRS": "Site",
        "Site": "3",
    }
    job = folder.job("rank = Cpus")
    assert (job["RequestMemory"], job["Rank"], job["Site"]) == (1024, Expr("(Cpus) + (Mips)"), 3)


@pytest.mark.parametrize(
    ("setting", "text"),
    [
        ({"SUBMIT_ALLOW_GETENV": "false"}, "getenv = true"),
        ({"SUBMIT_REQUEST_MISSING_UNITS": "error"}, "request_disk = 5"),
    ],
)
def test_a_site_forbids_what_it_chooses(folder, setting, text):
    folder.settings |= setting
    assert next(iter(setting)) in folder.error(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("executable =", "none is given"),
        ('arguments = "it\'s"', "never closed"),
        ('arguments = "a" "b"', "follows the closing double quote"),
        ('environment = "A=1 B"', "NAME=VALUE"),
        ("request_memory = -1", "negative"),
        ("request_memory = 99999999999999999999T", "too large"),
        ('request_cpus = "2"', "is a string"),
        ('requirements = OpSys = "LINUX"', "not a valid expression"),
        ("requirements = requirements && A", "refers to itself"),
        ("+Note = two words", "not a valid expression"),
        ("hold = perhaps", "neither true nor false"),
        ("universe = cosmic", "not one of"),
        ("universe = docker", "needs docker_image"),
        ("kill_sig = SIGNOPE", "not a signal"),
        ("cron_hour = 24", "from 0 to 23"),
        ("deferral_time = 1\nuniverse = scheduler", "cannot be deferred"),
        ("machine_count = 0\nuniverse = parallel", "1 or more"),
        ("transfer_input_files = run.sh\nshould_transfer_files = NO", "should_transfer_files is NO"),
        ("when_to_transfer_output = ON_EXIT\nshould_transfer_files = NO", "contradicts"),
        ("transfer_output_remaps = a", "NAME = DESTINATION"),
        ("concurrency_limits = a-b", "NAME:COUNT"),
    ],
)
def test_a_bad_value_is_refused_with_line_command_and_cause(folder, text, cause):
    error = folder.error(text)
    assert error.startswith(f"job.sub:2: {text.split()[0]}: ")
    assert cause in error
