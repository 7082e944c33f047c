"""A starter keeps its job to a lease, a cgroup and an account."""

import os
import pwd
import signal
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest

from roost.wire.jobs import End, Eviction, Haste, HoldCode, VacateCode
from roost.wire.starter import Call, Lease
from roost.wire.visits import Peek
from tests.services.startd.worker import state_of
from tests.services.starter.rig import Rig, eventually

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")


def boot_seconds():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def test_a_job_is_stopped_when_its_lease_ends_even_with_no_startd_and_goes_on_when_it_is_renewed(rig):
    rig.begin("echo $$ > pids; exec sleep 60", terms={"lease_until": boot_seconds() + 600})
    (pid,) = rig.pids(1)
    rig.send(Lease(boot_seconds() + 0.2))
    rig.connection.close()
    eventually(lambda: state_of(pid) == "T")
    rig.reconnect()
    # Neither an order to run nor a soft signal may wake it.
    rig.settle()
    rig.settle(eviction=Eviction(Haste.SOFT, "asked to", VacateCode.USER), vacate_seconds=600)
    assert state_of(pid) == "T"
    rig.send(Lease(boot_seconds() + 600))
    assert rig.end().ending.signal == 15


def test_a_job_whose_lease_has_ended_does_not_start_until_it_is_renewed(rig):
    rig.begin("true", terms={"lease_until": boot_seconds() - 1})
    assert rig.settle().launch is None
    rig.send(Lease(boot_seconds() + 600))
    assert rig.end().ending.exit_code == 0


def test_a_cgroup_gets_the_jobs_limits_and_its_kill_holds_the_job(tmp_path):
    """With plain files standing in for the kernel's, and the job for the kernel."""
    with closing(Rig(tmp_path, cgroup=str(tmp_path / "cgroup"))) as rig:
        (own,) = (tmp_path / "cgroup").iterdir()
        limit = {"memory_limit_mb": 100}
        assert rig.run("true", terms=limit).kind is End.EXITED
        written = [(own / name).read_text() for name in ("memory.max", "memory.swap.max", "cpu.weight")]
        assert written == [str(116 << 20), "0", "300"]
        ending = rig.run(f"echo oom_kill 1 > {own}/memory.events; kill -9 $$", terms=limit)
        assert (ending.kind, ending.code, ending.subcode) == (End.FAILED, 34, 102)
        assert rig.run("true").kind is End.EXITED
        assert (own / "memory.max").read_text() == "max"


@needs_root
def test_a_job_has_its_owners_rights_and_no_more():
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        (root := Path(name)).chmod(0o755)
        (root / "roots").write_text("secret")
        (root / "roots").chmod(0o600)
        with closing(Rig(root, account="nobody")) as rig:
            os.chown(rig.iwd, nobody.pw_uid, -1)
            script = "touch $_CONDOR_SCRATCH_DIR/x && ! kill -0 $PPID"
            script += " && grep -E '^(Uid|Gid|Groups|CapPrm)' /proc/self/status"
            assert rig.output(script).split() == [
                *("Uid:", *[str(nobody.pw_uid)] * 4, "Gid:", *[str(nobody.pw_gid)] * 4),
                *("Groups:", str(nobody.pw_gid), "CapPrm:", "0" * 16),
            ]
            assert (rig.iwd / "out").stat().st_uid == nobody.pw_uid
            rig.output("cd $_CONDOR_SCRATCH_DIR; mkdir -p a/b; touch a/b/c; chmod 0 a/b a .")
            assert rig.output("ls $_CONDOR_SCRATCH_DIR") == ""
            assert rig.run("true", In=str(root / "roots")).code == HoldCode.CANNOT_OPEN_INPUT
            rig.begin("echo $$ > pids; sleep 60")
            rig.pids(1)
            # As its owner could, with good timing.
            os.kill(int(rig.hello.name.partition(".")[0]), signal.SIGSTOP)
            rig.send(Call(1, Peek(str(root / "roots"), is_file=True)))
            assert "Permission denied" in rig.receive(lambda said: hasattr(said, "reaction")).reaction.reason


@needs_root
@pytest.mark.parametrize(
    ("account", "code", "words"),
    [("no-such-user", HoldCode.NO_ACCOUNT, "no account"), ("nobody", HoldCode.CANNOT_START, "cannot reach")],
)
def test_a_job_is_held_if_its_account_or_its_way_to_the_sandbox_is_missing(tmp_path, account, code, words):
    tmp_path.chmod(0o700)
    with closing(Rig(tmp_path, account=account)) as rig:
        assert (rig.hello.hold_code, words in rig.hello.reason) == (code, True)
