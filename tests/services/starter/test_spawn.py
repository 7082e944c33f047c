import errno
import os
import signal

import pytest

from roost.classad import Expr
from roost.wire.jobs import End, HoldCode
from roost.wire.starter import Describe


def variables(rig, **ad):
    rig.run(Cmd="/usr/bin/env", **ad)
    return dict(line.split("=", 1) for line in (rig.iwd / "out").read_text().splitlines())


def test_a_job_gets_its_folder_arguments_and_streams(rig):
    (rig.iwd / "in").write_text("fed\n")
    (rig.iwd / "out").write_text("from an earlier and longer run\n" * 9)
    script = rig.iwd / "run.sh"
    script.write_text('#!/bin/sh\npwd; printf "[%s]" "$@"; cat; echo oops >&2; exit 7\n')
    script.chmod(0o755)
    ending = rig.run(Cmd=str(script), Arguments="a 'b c' '' 'it''s' $HOME", In="in")
    assert (ending.kind, ending.exit_code) == (End.EXITED, 7)
    assert (rig.iwd / "out").read_text() == f"{rig.iwd}\n[a][b c][][it's][$HOME]fed\n"
    assert (rig.iwd / "err").read_text() == "oops\n"


def test_without_transfer_a_job_runs_in_its_initial_directory_or_the_remote_one(rig, tmp_path):
    assert rig.output("pwd", ShouldTransferFiles="IF_NEEDED") == f"{rig.iwd}\n"
    assert rig.output("pwd", RemoteIwd=str(tmp_path), Out=f"{rig.iwd}/out") == f"{tmp_path}\n"


def test_output_and_error_may_be_one_file(rig):
    assert rig.output("echo one; echo two >&2; echo three", Err="./out") == "one\ntwo\nthree\n"


def test_a_signal_is_recorded_as_the_jobs_own_ending(rig):
    ending = rig.run("kill -USR1 $$")
    assert (ending.kind, ending.exit_code, ending.signal) == (End.EXITED, None, signal.SIGUSR1)


def test_a_job_leads_its_own_group_with_default_signals_and_three_descriptors(rig):
    pid, _, _, _, group = rig.output("cat /proc/$$/stat").split()[:5]
    assert pid == group
    rig.run(Cmd="/bin/cat", Arguments="/proc/self/status")
    status = dict(line.split(":", 1) for line in (rig.iwd / "out").read_text().splitlines())
    standard_signals = 2**31 - 1
    assert int(status["SigIgn"], 16) & standard_signals == int(status["SigBlk"], 16) == 0
    rig.run(Cmd="/bin/ls", Arguments="/proc/self/fd")
    assert (rig.iwd / "out").read_text().split() == ["0", "1", "2", "3"]  # the last is ls's own


def test_the_environment_is_htcondors_and_not_the_daemons(rig):
    found = variables(
        rig, Environment="A='x y' MKL_NUM_THREADS=9 _CONDOR_SLOT=fake", environment={"RANK": "2"}
    )
    assert not {"PATH", "HOME", "USER"} & set(found)
    assert (found["A"], found["RANK"], found["BATCH_SYSTEM"]) == ("x y", "2", "HTCondor")
    assert (found["OMP_NUM_THREADS"], found["MKL_NUM_THREADS"]) == ("3", "9")
    assert (found["_CONDOR_SLOT"], found["_CONDOR_JOB_IWD"]) == ("slot1_2", str(rig.iwd))
    assert found["_CONDOR_JOB_AD"] == found["_CONDOR_SCRATCH_DIR"] + "/.job.ad"


@pytest.mark.parametrize(
    ("ids", "visible"), [(["CUDA1", "CUDA3"], "1,3"), (["GPU-ab"], "GPU-ab"), ([], "10000")]
)
def test_a_job_sees_only_its_own_gpus(rig, ids, visible):
    found = variables(rig, Environment="CUDA_VISIBLE_DEVICES=0", devices={"GPUs": ids})
    assert found["CUDA_VISIBLE_DEVICES"] == visible


def test_late_substitutions_read_the_machine(rig):
    rig.run(Cmd="/bin/echo", Arguments="$$(Machine) $$([Memory * Twice]) $$(Lacking:none)", Twice=2)
    assert (rig.iwd / "out").read_text() == "node1 256 none\n"


def test_each_job_finds_its_own_ads_in_an_empty_scratch_folder(rig):
    show = "cd $_CONDOR_SCRATCH_DIR; ls -A; grep -h -e ^Mark -e ^Mem .job.ad .machine.ad"
    for litter, mark, text in [
        ("touch file; echo junk >> .machine.ad", 1, "1"),
        ("mkdir -p a/b; chmod 0 a/b a", True, "true"),
        ("rm .job.ad", "a longer one", '"a longer one"'),
        ("cd /; rm -r $_CONDOR_SCRATCH_DIR", Expr("a + 1"), "a + 1"),
        ("true", 2, "2"),
    ]:
        found = rig.output(f"{show}; {litter}", Mark=mark)
        assert found == f".job.ad\n.machine.ad\nMark = {text}\nMemory = 128\n"
    rig.send(Describe({"Memory": 1}))
    assert rig.output("cat $_CONDOR_MACHINE_AD") == "Memory = 1\n"


@pytest.mark.parametrize(
    ("ad", "code", "subcode", "words"),
    [
        ({"Cmd": "/no/such/program"}, HoldCode.CANNOT_START, errno.ENOENT, "/no/such/program"),
        ({"Cmd": "plain"}, HoldCode.CANNOT_START, errno.EACCES, "chmod +x"),
        ({"Cmd": "crlf"}, HoldCode.CANNOT_START, errno.ENOENT, "CRLF"),
        ({"Cmd": "bare"}, HoldCode.CANNOT_START, errno.ENOEXEC, "#!/bin/sh"),
        ({"Arguments": "'open"}, HoldCode.CANNOT_START, errno.EINVAL, "never closed"),
        ({"Arguments": "a\0b"}, HoldCode.CANNOT_START, errno.EINVAL, "null"),
        ({"Arguments": "x" * 200_000}, HoldCode.CANNOT_START, errno.E2BIG, "too long"),
        ({"Arguments": "$$(Lacking)"}, HoldCode.CANNOT_START, 0, "$$(Lacking)"),
        ({"DockerImage": "debian"}, HoldCode.CANNOT_START, 0, "container"),
        ({"Iwd": "/no/such/folder"}, HoldCode.BAD_INITIAL_DIRECTORY, errno.ENOENT, "/no/such/folder"),
        ({"In": "absent"}, HoldCode.CANNOT_OPEN_INPUT, errno.ENOENT, "absent"),
        ({"Err": "absent/err"}, HoldCode.CANNOT_OPEN_OUTPUT, errno.ENOENT, "standard error"),
        ({"Out": "pipe"}, HoldCode.CANNOT_OPEN_OUTPUT, errno.ENXIO, "pipe"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_job_that_cannot_start_fails_with_htcondors_codes(rig, ad, code, subcode, words):
    (rig.iwd / "plain").write_text("#!/bin/sh\n")
    for name, text in {"crlf": b"#!/bin/sh\r\n", "bare": b"echo\n"}.items():
        (rig.iwd / name).write_bytes(text)
        (rig.iwd / name).chmod(0o755)
    os.mkfifo(rig.iwd / "pipe")
    ending = rig.run(**{"Cmd": "/bin/true"} | ad)
    assert (ending.kind, ending.code, ending.subcode) == (End.FAILED, code, subcode)
    assert words in ending.reason
    assert rig.run("true").exit_code == 0


@pytest.mark.parametrize(
    "harm",
    [
        "chmod 777 .",
        "chmod 0 .job.ad",
        "ln .job.ad $_CONDOR_JOB_IWD/saved",
        "mv .machine.ad other; echo Machine = 1 > .machine.ad",
        "mkdir -p a/b; touch a/b/c; chmod 0 a/b a .",
        "ln -s $_CONDOR_JOB_IWD link",
        'rm -r "$PWD"',
        # Deeper than Python recurses.
        "mkdir -p $(yes a/ | head -1100 | tr -d '\\n')",
    ],
)
def test_nothing_that_a_job_does_to_its_scratch_folder_reaches_the_next(rig, harm):
    look = "cd $_CONDOR_SCRATCH_DIR; stat -c '%n %a' . $(ls -A); stat -c %h .job.ad; cat .machine.ad"
    as_new = rig.output(look)
    assert rig.run(f"cd $_CONDOR_SCRATCH_DIR; {harm}").exit_code == 0
    assert rig.output(look) == as_new


def test_a_scratch_folder_that_has_long_been_clean_is_still_cleared(rig):
    rig.run("sleep 0.05")
    rig.run("touch $_CONDOR_SCRATCH_DIR/left")
    assert rig.output("ls $_CONDOR_SCRATCH_DIR") == ""


def test_a_pipe_in_the_way_of_the_machines_ad_does_not_hang_the_starter(rig):
    rig.begin("mkfifo $_CONDOR_MACHINE_AD.new; echo $$ > pids; sleep 60")
    rig.pids(1)
    rig.send(Describe({"Draining": True}))
    assert rig.settle(stopped=True).stopped


def test_an_ad_that_no_system_call_takes_holds_the_job(rig):
    assert rig.run(Cmd="a\0b", ShouldTransferFiles="IF_NEEDED").code == HoldCode.CANNOT_START
