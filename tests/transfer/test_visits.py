"""roost logs, run and shell, with the job on a worker that shares no files."""

import asyncio
import os
import pty
import select
import subprocess
import termios
from types import SimpleNamespace

from roost.startd.relay import Relay
from roost.wire.addresses import Address, Role
from roost.wire.jobs import JobId
from roost.wire.message import Done, Refusal
from roost.wire.visits import OpenShell, Visit
from tests.pools import ROOST, until
from tests.services.startd.model import Model
from tests.services.startd.model import job as job_start


def waiting(tmp_path):
    return f"until [ -e {tmp_path}/go ]; do sleep 0.02; done"


def test_logs_reads_and_follows_a_job_on_its_worker(far, tmp_path):
    far.write("out", "from an earlier job\n")
    job = far.shell(f"echo first; echo warned >&2; {waiting(tmp_path)}; echo last")
    follower = far.spawn("logs", "-f", job)
    assert follower.stdout.readline() == "first\n"
    so_far = far.roost("logs", job)
    assert (so_far.stdout, so_far.stderr, far.read("out")) == ("first\n", "warned\n", "from an earlier job\n")
    (tmp_path / "go").touch()
    assert (follower.stdout.read(), follower.stderr.read(), follower.wait()) == ("last\n", "warned\n", 0)


def test_run_takes_files_along_and_streams_both_ways(far):
    far.script(
        "bin/tool", 'read -r line; echo "$line $(cat "$1" data/more)"; cat > copy; echo oops >&2; exit 7'
    )
    far.write("named", "N")
    far.write("data/more", "M")
    command = [ROOST, "run", "--send", "data", "--", "bin/tool", "named"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=far.work, env=far.environment, text=True, **pipes) as run:
        print("typed", file=run.stdin, flush=True)
        assert run.stdout.readline() == "typed NM\n"
        assert run.communicate("x" * 500_000) == ("", "oops\n")
    assert (run.returncode, far.read("copy")) == (7, "x" * 500_000)


def test_a_command_runs_beside_a_job_with_its_folder_and_environment(far, tmp_path):
    job = far.shell(f"echo inside > note; touch {tmp_path}/ready; {waiting(tmp_path)}", environment="A=1")
    until((tmp_path / "ready").exists)
    script = "cat note -; echo $A >&2; exit 3"
    done = far.roost("shell", job, "--", "sh", "-c", script, input="typed\n", code=3)
    assert (done.stdout, done.stderr) == ("inside\ntyped\n", "1\n")
    assert len(far.roost("shell", job, "--", "head", "-c", "3000000", "/dev/zero").stdout) == 3_000_000
    ended = far.roost("shell", job, "--", "sh", "-c", f"touch {tmp_path}/go; sleep 60", code=1)
    assert ended.stderr.startswith("roost: ")
    assert far.settled(job)["ExitCode"] == 0
    assert "has ended" in far.roost("shell", job, code=1).stderr


def test_an_interactive_job_has_a_terminal_and_its_inputs_and_ends_with_its_shell(far):
    far.write("given", "g1ven")
    far.write(
        "job.sub",
        "shell = exit 9\ntransfer_input_files = $(f)\ntransfer_output_files = never\nqueue 2 f in given x",
    )
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (31, 97))
    before, seen = termios.tcgetattr(theirs), bytearray()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    client = subprocess.Popen(
        [ROOST, "shell", "--new", "job.sub"], cwd=far.work, env=far.environment, **streams
    )

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    until(lambda: termios.tcgetattr(theirs) != before)
    os.write(ours, b"stty size; sh -c 'cat given; exec sleep 1000'\r")
    until(lambda: shows(b"31 97\r\ng1ven"))
    os.write(ours, b"\x03")
    until(lambda: shows(b"^C"))
    os.write(ours, b"echo made > result; exit 4\r")
    assert client.wait(30) == 4
    assert (far.read("result"), far.sdk.jobs(), termios.tcgetattr(theirs)) == ("made\n", [], before)
    os.close(ours)
    os.close(theirs)


async def test_only_its_owner_reaches_a_job():
    """The relay alone, since a personal pool has one user."""
    sent, model = [], Model()
    start = model.start(job_start(0))

    async def send(outgoing):
        sent.append(outgoing[0].message)

    async def call(attempt, action):
        return Done()

    daemon = SimpleNamespace(inbox=None, link=SimpleNamespace(send=send))
    relay = Relay(daemon, model.machine, SimpleNamespace(call=call))
    for sender in (Address(Role.USER, "ann"), Address(Role.USER, "bob"), Address(Role.ADMIN, "root")):
        relay.visit(sender, Visit(JobId(*start.attempt[:2]), OpenShell("s")), "inbox")
    await asyncio.sleep(0)
    assert list(map(type, sent)) == [Done, Refusal, Refusal]
