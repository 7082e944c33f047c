"""HTCondor's file transfer rules, on a worker that cannot see the submit folder."""

import errno
import os
import re
from pathlib import Path

import pytest

from tests.pools import until
from tests.remote import CAN_MOUNT

LIST = "find . -type f ! -name '.*.ad' ! -name '_condor_*' | LC_ALL=C sort"
ODD = "größe 数据.txt"


def put(pool, files):
    for name, text in files.items():
        pool.write(name, text)


def contents(pool):
    found = {str(p.relative_to(pool.work)): p.read_text() for p in pool.work.rglob("*") if p.is_file()}
    return {name: text for name, text in found.items() if name not in ("out", "err")}


@pytest.mark.skipif(not CAN_MOUNT, reason="hiding the submit folder needs root")
def test_the_worker_cannot_see_the_submit_folder(far):
    far.write("secret", "x")
    assert far.printed(f"ls -A {far.work}") == ""


def test_if_needed_transfers_only_to_another_file_system_domain(far):
    assert far.printed("pwd").startswith(str(far.execute))
    here = {"initialdir": far.work.parent, "output": "where", "error": ""}
    far.printed("pwd", my_FileSystemDomain='"FAR.example"', **here)
    assert far.read("../where") == f"{far.work.parent}\n"
    job = far.shell("true", should_transfer_files="no")
    until(lambda: far.sdk.obstacles(job))
    assert far.ad(job)["JobStatus"] == 1


@pytest.mark.parametrize(
    ("mode", "commands", "sandboxed"),
    [
        (0o755, {"transfer_input_files": "program"}, False),
        (0o644, {}, True),
        (0o755, {"transfer_output_remaps": '"a = b"'}, True),
        (0o755, {"transfer_input_files": "../near/program"}, True),
    ],
)
def test_if_needed_also_transfers_what_would_go_wrong_in_place(far, mode, commands, sandboxed):
    (program := far.script("../near/program", "pwd").resolve()).chmod(mode)
    commands |= {"executable": program, "initialdir": program.parent, "+FileSystemDomain": '"far.example"'}
    assert far.sdk.wait(far.sdk.submit(commands | {"output": "where"}).cluster).ok
    assert far.read("../near/where").startswith(str(far.execute if sandboxed else program.parent))


def test_the_executable_and_inputs_go_in_and_only_new_or_changed_files_come_back(far):
    script = f"#!/bin/sh\n{LIST}; echo more >> changed; echo new > new; mkdir sub; touch sub/ignored\n"
    given = {"bin/run.sh": script, "data/same": "same", "data/changed": "old "}
    put(far, given)
    inputs = {"transfer_input_files": "data/same, data/changed", "getenv": "PATH"}
    ad = far.settled(far.submit("bin/run.sh", output="out", **inputs))
    assert (ad["ExitCode"], ad["BytesSent"]) == (0, len(script) + 8)
    assert far.read("out").split() == ["./changed", "./run.sh", "./same"]
    assert contents(far) == given | {"changed": "old more\n", "new": "new\n"}


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ({"transfer_input_files": "a/b"}, ["b/c/two", f"b/{ODD}"]),
        ({"transfer_input_files": "a/b/"}, ["c/two", ODD]),
        ({"transfer_input_files": f"a/b/{ODD}, a/b/{ODD}"}, [ODD]),
        ({"transfer_input_files": "a/b/c/two", "preserve_relative_paths": True}, ["a/b/c/two"]),
        ({"transfer_input_files": "a/$$(OpSys)", "preserve_relative_paths": True}, ["a/LINUX"]),
        ({"input": "a/b/c/two"}, ["two"]),
    ],
)
def test_inputs_are_laid_out_as_htcondor_would(far, commands, expected):
    put(far, {f"a/b/{ODD}": "1", "a/b/c/two": "2", "a/LINUX": "3"})
    assert far.printed(LIST, **commands).splitlines() == [f"./{name}" for name in expected]


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        ({}, ["top"]),
        ({"transfer_output_files": '""'}, []),
        ({"transfer_output_files": f"d/e/{ODD},out"}, [ODD]),
        ({"transfer_output_files": "d"}, [f"d/e/{ODD}"]),
        ({"transfer_output_files": "d/"}, [f"e/{ODD}"]),
        ({"transfer_output_files": f"d/e/{ODD}", "preserve_relative_paths": True}, [f"d/e/{ODD}"]),
        ({"transfer_output_remaps": '"top = my results/first"'}, ["my results/first"]),
        ({"transfer_output_remaps": '"top = results/"'}, ["results/top"]),
        (
            {"transfer_output_files": "d/e,top", "transfer_output_remaps": '"d/e=x; top=/dev/null"'},
            [f"x/{ODD}"],
        ),
        ({"transfer_output_files": "d", "transfer_output_remaps": '"d/e = y"'}, [f"y/{ODD}"]),
        ({"when_to_transfer_output": "ON_SUCCESS", "success_exit_code": 0}, ["top"]),
        ({"when_to_transfer_output": "ON_SUCCESS", "success_exit_code": 1, "max_retries": 0}, []),
    ],
)
def test_outputs_are_laid_out_as_htcondor_would(far, commands, expected):
    assert far.printed(f"mkdir -p d/e; touch top 'd/e/{ODD}'; echo said", **commands) == "said\n"
    assert sorted(contents(far)) == expected


def test_empty_files_empty_folders_modes_and_any_bytes_in_a_name_go_both_ways(far):
    put(far, {"tree/empty file": "", "tree/data": "d"})
    far.script("tree/tool", "echo ran")
    (far.work / "tree" / "hollow é").mkdir()
    (far.work / "tree" / os.fsdecode(b"latin\xe9")).write_text("l")
    (far.work / "tree" / "link").symlink_to("data")
    assert far.printed("tree/tool; mv tree back", transfer_input_files="tree", transfer_output_files="back")

    def described(top):
        return {p.name: (p.stat().st_mode, p.is_file() and p.read_text()) for p in (far.work / top).iterdir()}

    assert described("back") == described("tree")


def test_standard_streams(far):
    far.write("in put", "fed\n")
    far.write("out", "from an earlier and longer run\n")
    assert far.printed("cat; echo oops >&2", input="in put") == "fed\n"
    assert far.read("err") == "oops\n"
    assert far.printed("echo one; echo two >&2; echo three", error="./out") == "one\ntwo\nthree\n"


def test_large_files_and_many_files_go_both_ways(far):
    large = os.urandom(3 * 2**20 + 1)
    (far.work / "large").write_bytes(large)
    files = {f"many/{number}": str(number) * 200 for number in range(700)}
    put(far, files)
    commands = {"transfer_input_files": "large,many", "transfer_output_files": "again,more"}
    far.printed("cp large again; mv many more", **commands)
    assert (far.work / "again").read_bytes() == large
    assert {f"many/{path.name}": path.read_text() for path in (far.work / "more").iterdir()} == files


def test_an_input_of_many_jobs_crosses_once_until_it_changes(far):
    def received(text):
        far.write("big", text * 2**21)
        script = "head -c 1 big; echo spoilt > big"
        job = far.shell(
            script, 6, transfer_input_files="big", transfer_output_files='""', output="$(Process)"
        )
        cluster = job.partition(".")[0]
        assert far.sdk.wait(cluster).ok
        assert {far.read(str(process)) for process in range(6)} == {text}
        return sum(ad.get("BytesSent", 0) for ad in far.sdk.history(cluster))

    assert received("a") == received("b") == 2**21


def test_urls_go_in_and_out(far, site):
    (outside := far.work.parent / "out side").mkdir()
    (outside / "local").write_text("L")
    (far.work.parent / "vault" / "gold").write_text("G")
    local = outside.as_uri()
    commands = {
        "transfer_input_files": f"{site.url}/a/web%20page?v=1, {local}/local, vault://gold",
        "transfer_output_remaps": f'"a = {site.url}/put; b = {local}/copy; c = vault://coin"',
    }
    assert (
        far.printed("cat 'web page' local gold; echo A > a; echo B > b; echo C > c", **commands) == "servedLG"
    )
    assert (site.received, (outside / "copy").read_text(), contents(far)) == ({"/put": b"A\n"}, "B\n", {})
    assert (far.work.parent / "vault" / "coin").read_text() == "C\n"
    far.printed("mkdir d; echo D > 'd/é'", transfer_output_files="d", output_destination=f"{site.url}/all")
    assert site.received["/all/d/%C3%A9"] == b"D\n"


def test_a_job_may_bring_its_own_plugin(far):
    script = """sed 's/.*LocalFileName = "\\(.*\\)".*/echo mine > \\1/' $2 | sh"""
    script += "; echo '[TransferSuccess = true]' > $4"
    far.write("fetch", f"#!/bin/sh\n{script}\n")
    assert (
        far.printed("cat thing", transfer_input_files="own://thing", transfer_plugins="own=fetch") == "mine\n"
    )


def test_submit_warns_of_a_scheme_that_no_worker_has(far):
    far.write("job.sub", "shell = true\ntransfer_input_files = osdf:///data\nshould_transfer_files = yes\n")
    assert "osdf" in far.roost("submit", "job.sub").stderr


@pytest.mark.parametrize(
    ("name", "words", "subcode"),
    [
        ("absent", "No such file", errno.ENOENT),
        ("{site}/absent?token=hush", "/absent: the server answered 404", 404),
        ("{site}/short", "93 bytes", errno.EIO),
        ("vault://absent", "not in [the] vault", 0),
        ("loop", "leads back", errno.ELOOP),
    ],
)
def test_an_input_that_cannot_be_fetched_holds_the_job_before_it_runs(far, site, name, words, subcode):
    (far.work / "loop").mkdir()
    (far.work / "loop" / "again").symlink_to(".")
    ad = far.settled(far.shell("true", transfer_input_files=name.format(site=site.url), skip_filechecks=True))
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"], ad["NumJobStarts"]) == (13, subcode, 0)
    assert words in ad["HoldReason"]


def test_size_limits_hold_the_job(far):
    far.write("big", "x" * 2**21)
    ad = far.settled(far.shell("true", transfer_input_files="big", max_transfer_input_mb=1))
    assert (ad["HoldReasonCode"], ad["NumJobStarts"]) == (32, 0)
    ad = far.settled(far.shell("head -c 2000000 /dev/zero > made", max_transfer_output_mb=1))
    assert (ad["HoldReasonCode"], far.read("made")) == (33, None)


def test_a_removal_does_not_wait_for_a_download(far, site):
    job = far.shell("true", transfer_input_files=f"{site.url}/slow")
    until(lambda: site.waiting and far.ad(job).get("TransferringInput"))
    far.sdk.remove(job)
    until(lambda: not far.sdk.jobs(job), 10)


def test_a_crash_comes_before_the_output_that_it_did_not_write(far):
    job = far.shell("echo began; echo broke >&2; touch a; exit 3", transfer_output_files="a, result.dat")
    ad = far.settled(job)
    assert (ad["JobStatus"], ad["ExitCode"]) == (4, 3)
    assert (far.read("out"), far.read("err"), far.read("a")) == ("began\n", "broke\n", "")
    assert "exited with code 3, and did not write result.dat" in far.why(job)


def test_a_misspelt_output_holds_the_job_and_can_be_put_right_without_running_it_again(far):
    job = far.shell("echo weeks > result; touch a", transfer_output_files="a, reslut")
    ad = far.settled(job)
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"], far.read("a")) == (12, errno.ENOENT, "")
    assert ad["HoldReason"].startswith("the job exited with code 0, but did not write reslut")
    far.roost("edit", job, "TransferOutput", '"a,result"')
    far.sdk.release(job)
    assert (far.settled(job)["NumJobStarts"], far.read("result")) == (1, "weeks\n")


def test_a_job_whose_output_is_still_missing_on_release_runs_again(far):
    mark = far.work.parent / "second time"
    job = far.shell(f"[ -e '{mark}' ] && touch result; touch '{mark}'", transfer_output_files="result")
    assert far.settled(job)["HoldReasonCode"] == 12
    far.sdk.release(job)
    assert (far.settled(job)["NumJobStarts"], far.read("result")) == (2, "")


def test_an_output_that_cannot_be_written_is_kept_until_it_can(far):
    far.write("given", "g")
    (far.work / "result").mkdir()
    job = far.shell("echo weeks > result; touch other; exit 5", transfer_input_files="given")
    for _ in range(2):
        ad = far.settled(job)
        assert (ad["HoldReasonCode"], far.read("other")) == (12, "")
        kept = Path(re.search(r"kept on far, in (.*);", ad["HoldReason"])[1])
        assert (kept / "result").read_text() == "weeks\n"
        if ad["NumHolds"] == 2:
            (far.work / "result").rmdir()
            (far.work / "given").unlink()
        far.sdk.release(job)
    ad = far.settled(job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (5, 1)
    assert contents(far) == {"result": "weeks\n", "other": ""}
    assert not kept.exists()


def test_removing_a_job_discards_its_kept_result(far):
    job = far.shell("true", transfer_output_files="absent")
    kept = Path(re.search(r"kept on far, in (.*);", far.settled(job)["HoldReason"])[1])
    assert kept.exists()
    far.sdk.remove(job)
    until(lambda: not kept.exists())


def test_a_link_on_the_submit_host_is_followed_only_where_the_job_named_it(far):
    put(far, {"elsewhere/precious": "mine", "d/keep": ""})
    for link, target in (
        ("plain", "elsewhere/precious"),
        ("named", "elsewhere/named"),
        ("d/sub", "../elsewhere"),
    ):
        (far.work / link).symlink_to(target)
    far.printed("echo theirs > plain")
    assert far.read("plain") == "theirs\n"
    ad = far.settled(
        far.shell("mkdir -p d/sub; echo theirs | tee named d/sub/precious", transfer_output_files="named,d")
    )
    assert "link is in the way" in ad["HoldReason"]
    assert (far.read("elsewhere/precious"), far.read("elsewhere/named")) == ("mine", "theirs\n")


def test_streamed_output_arrives_while_the_job_runs(far, tmp_path):
    far.write("out", "from an earlier and longer run\n")
    script = f"echo first; echo quiet >&2; until [ -e {tmp_path}/go ]; do sleep 0.02; done; echo last"
    job = far.shell(script, stream_output=True)
    until(lambda: far.read("out") == "first\n")
    assert far.read("err") is None
    (tmp_path / "go").touch()
    far.settled(job)
    assert (far.read("out"), far.read("err")) == ("first\nlast\n", "quiet\n")


@pytest.mark.parametrize(("when", "second"), [("ON_EXIT", "fresh\n"), ("ON_EXIT_OR_EVICT", "fresh\nsaved\n")])
def test_an_evicted_job_resumes_from_its_files_only_if_it_asked_to(far, tmp_path, when, second):
    script = (
        f"cat state || echo fresh; [ -e {tmp_path}/go ] && exit 0; "
        f"trap 'echo saved > state; exit 1' TERM; touch {tmp_path}/go; sleep 60 & wait"
    )
    job = far.shell(script, when_to_transfer_output=when, should_transfer_files="yes")
    until((tmp_path / "go").exists)
    far.sdk.vacate(job)
    assert (far.settled(job)["NumJobStarts"], far.read("out")) == (2, second)
    assert far.read("state") == ("saved\n" if when == "ON_EXIT_OR_EVICT" else None)


def test_a_job_goes_on_from_its_last_checkpoint_wherever_it_next_runs(far, tmp_path):
    far.script(
        "count",
        f"""mkdir -p deep; n=$(($(cat deep/n || echo 0) + 1)); echo $n > deep/n; echo step $n
        [ $n -lt 3 ] && touch unlisted && exit 85
        [ -e {tmp_path}/go ] && ls && exit 0
        touch {tmp_path}/go; sleep 60""",
    )
    commands = {"checkpoint_exit_code": 85, "transfer_checkpoint_files": "deep/n", "getenv": "PATH"}
    job = far.submit("count", output="out", **commands)
    until((tmp_path / "go").exists)
    far.sdk.vacate(job, fast=True)
    assert far.settled(job)["ExitCode"] == 0
    assert far.read("out") == "step 1\nstep 2\nstep 3\n_condor_stdout\ncount\ndeep\n"


def test_a_checkpoint_that_lacks_a_file_holds_the_job(far):
    ad = far.settled(far.shell("exit 85", checkpoint_exit_code=85, transfer_checkpoint_files="state"))
    assert (ad["HoldReasonCode"], "did not write state" in ad["HoldReason"]) == (36, True)
