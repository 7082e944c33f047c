"""Transfers across restarts, and full disks."""

import errno
import os
import signal
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.pools import until
from tests.remote import CAN_MOUNT

pytestmark = pytest.mark.slow
needs_mounts = pytest.mark.skipif(not CAN_MOUNT, reason="a small disk of the test's own needs root")
LARGE = 150 * 2**20


def partly(folder, pattern):
    try:
        return any(2**20 < path.stat().st_size < LARGE for path in folder.glob(pattern))
    except FileNotFoundError:
        return False


@pytest.mark.parametrize("role", ["shadow", "nats", "startd"])
def test_a_transfer_goes_on_from_where_it_was_after_a_kill(own, role):
    own.up()
    (own.work / "large").write_bytes(content := os.urandom(2**20) * (LARGE // 2**20))
    own.write("back", "the last good one")
    pid = own.daemon(role)
    job = own.shell("mv large back", transfer_input_files="large")
    for folder, pattern in ((own.execute, "cache_*/*"), (own.work, ".roost-*")):
        until(lambda: partly(folder, pattern), 120)  # noqa: B023
        if role == "startd":
            own.restart_worker()
        else:
            os.kill(pid, signal.SIGKILL)
        assert own.read("back") == "the last good one"
        pid = until(lambda: (new := own.daemon(role)) != pid and new) if role != "startd" else pid  # noqa: B023
    ad = own.settled(job, 120)
    assert (ad["ExitCode"], ad["NumShadowStarts"], ad["BytesSent"], ad["BytesRecvd"]) == (0, 1, LARGE, LARGE)
    assert (own.work / "back").read_bytes() == content
    assert not list(own.work.glob(".roost-*"))


def test_a_result_waits_for_its_shadow_and_why_says_so(own, tmp_path):
    own.up()
    job = own.shell(
        f"echo made > result; touch {tmp_path}/ready; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    )
    until((tmp_path / "ready").exists)
    os.kill(shadow := own.daemon("shadow"), signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        until(lambda: "does not answer" in own.why(job))
    finally:
        os.kill(shadow, signal.SIGCONT)
    assert (own.settled(job)["NumJobStarts"], own.read("result")) == (1, "made\n")


def test_a_job_whose_starter_dies_while_sending_its_outputs_does_not_run_again(own, tmp_path):
    own.up()
    own.write("input", "old")
    own.write("linked", "behind a link")
    script = f"echo $PPID >> {tmp_path}/runs; until [ -e {tmp_path}/go ]; do sleep 0.02; done"
    job = own.shell(
        f"ln -s linked link; echo made > result; {script}; exit 3", transfer_input_files="input, linked"
    )
    starter = int(until(lambda: (tmp_path / "runs").exists() and (tmp_path / "runs").read_text()))
    own.write("input", "new")
    os.kill(shadow := own.daemon("shadow"), signal.SIGSTOP)
    try:
        (tmp_path / "go").touch()
        until(lambda: own.sdk.jobs()[0].get("TransferringOutput") is True)
        psutil.Process(starter).kill()
    finally:
        os.kill(shadow, signal.SIGCONT)
    assert own.settled(job)["ExitCode"] == 3
    assert [own.read(name) for name in ("result", "link", "input")] == ["made\n", "behind a link", "new"]
    assert (tmp_path / "runs").read_text() == f"{starter}\n"


def test_folders_too_deep_to_send_hold_the_job(own):
    own.up()
    ad = own.settled(
        own.shell("mkdir -p $(DOLLAR)(yes a/ | head -1100 | xargs | tr -d ' ')", transfer_output_files="a")
    )
    assert ad["HoldReasonCode"] == 12 and "nest too deeply" in ad["HoldReason"]
    own.sdk.remove(constraint="true")
    until(lambda: not list(own.execute.glob("kept_*")))


def test_transfers_take_turns(own):
    own.up(config="MAX_CONCURRENT_DOWNLOADS = 1")
    cluster = own.shell("head -c 40000000 /dev/zero > made.$(Process)", 4).partition(".")[0]
    most = 0
    while not own.sdk.progress(cluster).settled:
        most = max(most, len(list(own.work.glob(".roost-*"))))
    # One may be syncing while the next begins.
    assert most in (1, 2)
    assert [path.stat().st_size for path in own.work.glob("made.*")] == [40_000_000] * 4


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", folder], check=True)
    try:
        yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@needs_mounts
def test_a_full_disk_on_the_submit_host_holds_the_job_and_keeps_its_result(own):
    own.up()
    with small_disk(disk := own.work / "small") as resize:
        (disk / "result").write_text("the last good one")
        job = own.shell("head -c 9000000 /dev/zero > result; echo done", initialdir=disk)
        ad = own.settled(job)
        assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (12, errno.ENOSPC)
        assert "cannot write result on the submit host: No space left" in ad["HoldReason"]
        assert {path.name: path.read_text() for path in disk.iterdir()} == {
            "result": "the last good one",
            "out": "done\n",
            "err": "",
        }
        own.restart_worker()
        resize("20m")
        own.sdk.release(job)
        ad = own.settled(job)
        assert (ad["ExitCode"], ad["NumJobStarts"], (disk / "result").stat().st_size) == (0, 1, 9_000_000)


@needs_mounts
def test_a_full_disk_on_the_worker_holds_the_job_and_spoils_no_earlier_output(own):
    own.up(execute_size="8m", DISK=10**7)
    own.write("large", "x" * 10**7)
    own.write("result", "the last good one")
    ad = own.settled(own.shell("true", transfer_input_files="large"))
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"]) == (13, errno.ENOSPC)
    assert f"under {own.execute} on far: No space left" in ad["HoldReason"]

    fill = "echo began; head -c 9000000 /dev/zero > result"
    ad = own.settled(own.shell(fill))
    assert (ad["HoldReasonCode"], ad["HoldReasonSubCode"], own.read("out")) == (34, 104, "began\n")
    assert f"exited with code 1 while the disk with {own.execute} on far was full" in ad["HoldReason"]

    # It overlooks the failure, so only its owner can say whether the result is good.
    job = own.shell(f"{fill}; true")
    assert "kept on far" in own.settled(job)["HoldReason"]
    assert own.read("result") == "the last good one"
    own.sdk.release(job)
    assert own.settled(job)["NumJobStarts"] == 1
    assert (own.work / "result").stat().st_size > 7_000_000
    assert own.printed("echo well") == "well\n"


@needs_mounts
def test_a_job_that_fills_a_shared_disk_with_its_output_is_held(pool):
    with small_disk(disk := pool.work / "small"):
        pool.script("flood", "head -c 9000000 /dev/zero; true")
        pool.up().sdk.wait(job := pool.submit("flood", output=disk / "out", getenv="PATH"))
        assert f"the disk with {disk} on" in pool.ad(job)["HoldReason"]
