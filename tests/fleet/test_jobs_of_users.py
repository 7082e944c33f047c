"""What a root worker does as an ordinary user from another host: shells, `roost run`, URLs and Docker."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.docker_engine import DockerEngine
from tests.fleet.hosts import ACCOUNTS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def lab(fleet, execute="/home/execute", **variables):
    admin = fleet.host("control").account("root")
    admin.roost("up", "--detach", "--workers", 0, "--listen", admin.host.address)
    worker = fleet.host("node1").account("root")
    worker.environment |= variables
    worker.roost("join", "--execute", execute, input=admin.json("worker", "add", "node1")["token"])
    fleet.admin = admin
    return fleet.host("login").account("alice").join(admin, "user")


def test_run_shell_and_urls_act_as_the_owner(fleet):
    alice = lab(fleet)
    alice.write("notes", "mine\n")
    done = alice.roost(
        "run", "--", "sh", "-c", 'id -un; hostname; cat "$0" -; touch made', "notes", input="fed\n"
    )
    assert (done.stdout, "a copy of notes" in done.stderr) == ("alice\nnode1\nmine\nfed\n", True)
    assert (alice.work / "made").exists()
    assert alice.roost("shell", "--new", "--", "id", "-un").stdout == "alice\n"

    job = alice.queue("shell = echo hers\noutput = /home/alice/out")
    alice.roost("wait", job)
    assert alice.roost("logs", job).stdout == "hers\n"
    assert "alice's" in fleet.admin.roost("logs", job, code=1).stderr
    elsewhere = fleet.host("laptop").account("alice").join(fleet.admin, "user")
    assert "/home/alice/out on login" in elsewhere.roost("logs", job, code=1).stderr

    (fleet.hosts["node1"].disk / "bob" / "private").write_text("bob's")
    job = alice.queue("shell = true\ntransfer_input_files = file:///home/bob/private")
    assert "Permission denied" in alice.roost("wait", job, code=1).stderr

    # The worker has her folder, as far as she says, but not the one in which `roost run` keeps output.
    alice.environment["_CONDOR_FILESYSTEM_DOMAIN"] = alice.json("status")[0]["FileSystemDomain"]
    assert alice.roost("run", "--", "sh", "-c", "pwd; hostname").stdout == "/home/alice\nnode1\n"


def test_a_docker_job_runs_as_its_owner_who_has_no_access_to_the_engine(fleet):
    with DockerEngine() as engine, tempfile.TemporaryDirectory() as execute:
        Path(execute).chmod(0o755)
        client = shutil.copy(engine.client, engine.folder)
        alice = lab(fleet, execute, _CONDOR_DOCKER=f"{client} -H {engine.host}")
        image = engine.busybox_image()
        job = alice.queue(f"docker_image = {image}\nshell = id -u > who; until [ -e go ]; do sleep 0.1; done")
        alice.until_running(job)
        assert alice.roost("shell", job, "--", "id", "-u").stdout == f"{ACCOUNTS['alice']}\n"
        for verb in ("suspend", "continue"):
            alice.roost(verb, job)
        alice.run("shell", job, "--", "touch", "go")
        alice.roost("wait", job)
        assert (alice.work / "who").read_text() == f"{ACCOUNTS['alice']}\n"
        assert engine.docker("ps", "--all", "--quiet") == ""
