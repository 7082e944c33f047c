"""A lab's pool: a control host, a submit host with two users, and workers that share no disk with either."""

import os
import shutil
import signal

import pytest

from tests.pools import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

SLEEPER = "executable = /bin/sleep\ntransfer_executable = false\narguments = {}\n{}\nqueue"


@pytest.fixture
def lab(fleet):
    admin = fleet.host("control").account("root")
    admin.roost("up", "--detach", "--workers", 0, "--listen", admin.host.address, "--set", "LEASE_MARGIN=3")
    login = fleet.host("login")
    fleet.host("node1").account("root").join(admin, "worker")
    return admin, login.account("alice").join(admin, "user")


def test_each_users_jobs_run_under_their_account_and_files_come_home(fleet, lab):
    admin, alice = lab
    bob = alice.host.account("bob").join(admin, "user")
    for user in (alice, bob):
        user.write("in.txt", f"from {user.name}\n")
        user.script(
            "job", "id -un; hostname; cat in.txt; cat /home/root/roost/hosts/*/worker.json; env >env.txt"
        )
        job = user.queue("executable = job\ntransfer_input_files = in.txt\noutput = out\nlog = log\nqueue")
        user.roost("wait", job, "--timeout", 60)
        assert (user.work / "out").read_text() == f"{user.name}\nnode1\nfrom {user.name}\n"
        assert {(user.work / name).stat().st_uid for name in ("out", "log")} == {user.work.stat().st_uid}
        assert "ROOST_HOME" not in (user.work / "env.txt").read_text()

    alice.script("pre", "{ id -un; hostname; } > pre.txt")
    alice.write("node.sub", "executable = job\ntransfer_input_files = in.txt\nqueue\n")
    alice.write("flow.dag", "JOB a node.sub\nSCRIPT PRE a pre\nJOB b node.sub\nPARENT a CHILD b\n")
    alice.roost("dag", "submit", "--wait", "flow.dag")
    assert (alice.work / "pre.txt").read_text() == "alice\nlogin\n"


def test_a_job_is_held_where_its_owner_has_no_account_or_is_root(fleet, lab):
    admin, _ = lab
    carol = fleet.host("laptop").account("bob")
    carol.roost("join", input=admin.json("user", "add", "carol")["token"])
    for user in (carol, admin):
        job = user.queue(SLEEPER.format(7002, ""))
        assert until(lambda user=user, job=job: user.ads(job)[0].get("HoldReasonCode")) == 23
    assert not fleet.sleepers(7002)


def test_a_user_can_neither_read_nor_control_what_is_anothers_or_the_admins(fleet, lab):
    admin, alice = lab
    bob = alice.host.account("bob").join(admin, "user")
    job = alice.queue(SLEEPER.format(7003, 'environment = "KEY=swordfish"\noutput = private.out'))
    alice.until_running(job)
    assert "swordfish" in str(alice.ads(job))
    seen = [
        bob.run(*command)
        for command in (["q", "--json"], ["q", "--long"], ["why", job], ["status", "--json"])
    ]
    assert "alice" in seen[0].stdout
    assert not any(word in done.stdout for done in seen for word in ("swordfish", "7003", "private.out"))
    assert bob.json("q", "--constraint", 'regexp("swordfish", Environment)') == []
    for command in (
        *([verb, job] for verb in ("hold", "rm", "suspend", "vacate", "logs", "shell", "rerun")),
        *(
            ["edit", job, "Arguments", '"1"'],
            ["prio", job, 5],
            ["drain", "node1"],
            ["off"],
            ["queue", "close"],
        ),
        *(
            ["userprio", "bob", "--factor", 1],
            ["worker", "add", "mine"],
            ["user", "remove", "alice"],
            ["lease", 60],
        ),
    ):
        assert bob.run(*command).returncode == 1, command
    bob.run("rm", "--all")
    forged = bob.write("forged.sub", SLEEPER.format(7004, '+Owner = "alice"\nhold = true'))
    bob.run("submit", forged.name)
    own = bob.queue(SLEEPER.format(7004, "hold = true"))
    bob.roost("edit", own, "Owner", '"alice"', code=1)
    assert [ad["ClusterId"] for ad in admin.json("q", "--constraint", 'Owner == "alice"')] == [job]
    assert alice.ads(job)[0]["JobStatus"] == 2 and len(fleet.sleepers(7003)) == 1

    admin.roost("user", "remove", "bob")
    assert "refused the login" in bob.roost("q", code=1).stderr


def test_a_worker_that_is_cut_off_keeps_its_job_within_the_lease_and_stops_it_before_it_moves(fleet, lab):
    admin, alice = lab
    node1, spare = fleet.hosts["node1"], fleet.host("node2").account("root")
    short = alice.queue(SLEEPER.format(7005, "job_lease_duration = 25"))
    ((_, first),) = until(lambda: fleet.sleepers(7005))
    ending = alice.queue(SLEEPER.format(7006, "log = ending.log"))
    ((_, other),) = until(lambda: fleet.sleepers(7006))
    if shutil.which("faketime"):
        spare.prefix += ["FAKETIME_DONT_FAKE_MONOTONIC=1", "faketime", "-f", "+400d"]
    spare.join(admin, "worker")

    node1.cut_off()
    until(lambda: len(fleet.sleepers(7005)) == 2, 120)
    assert first.status() == "stopped" and other.status() != "stopped"
    other.terminate()
    node1.reconnect()
    until(lambda: [host for host, _ in fleet.sleepers(7005)] == ["node2"], 90)
    (ad,) = until(lambda: alice.json("history", ending), 90)
    assert (ad["NumJobStarts"], ad["ExitSignal"]) == (1, 15)
    assert alice.ads(short)[0]["NumJobStarts"] == 2


def test_an_outage_of_the_control_host_longer_than_the_lease_restarts_no_job(fleet, lab):
    admin, alice = lab
    job = alice.queue(SLEEPER.format(7007, "job_lease_duration = 20"))
    ((_, process),) = until(lambda: fleet.sleepers(7007))
    fleet.host("node2").account("root").join(admin, "worker")
    admin.host.kill()
    until(lambda: process.status() == "stopped", 90)
    admin.roost("up", "--detach")
    until(lambda: process.status() != "stopped", 90)
    for account in (admin, fleet.hosts["node1"].account("root"), alice):
        account.roost("restart")
    assert fleet.sleepers(7007) == [("node1", process)] and alice.ads(job)[0]["NumJobStarts"] == 1


def test_sigterm_drains_a_worker_and_sigusr2_leaves_its_jobs_alone(fleet, lab):
    _, alice = lab
    node = fleet.hosts["node1"].account("root")
    job = alice.queue(SLEEPER.format(7008, ""))
    ((_, process),) = until(lambda: fleet.sleepers(7008))
    os.kill(node.daemon("master"), signal.SIGUSR2)
    until(lambda: node.run("ps").returncode == 1)
    node.roost("up", "--detach")
    os.kill(node.daemon("master"), signal.SIGTERM)
    until(lambda: "ShuttingDown" in alice.json("status")[0])
    waiting = alice.queue(SLEEPER.format(7009, ""))
    process.terminate()
    until(lambda: not node.host.processes())
    assert (alice.ads(job)[0]["ExitSignal"], alice.ads(job)[0]["NumJobStarts"]) == (15, 1)
    assert alice.ads(waiting)[0]["NumJobStarts"] == 0


def test_a_home_that_is_seen_from_a_second_host_gets_a_shadow_of_its_own_there(fleet, lab):
    _, alice = lab
    second = fleet.host("login2")
    shutil.copytree(alice.home, second.disk / "alice" / "roost", ignore=shutil.ignore_patterns("*.sock"))
    second.sh("chown -R alice: /home/alice")
    there = second.account("alice")
    there.roost("wait", there.queue(SLEEPER.format(0, "log = log")), "--timeout", 60)
    assert "Job terminated" in (there.work / "log").read_text() and not (alice.work / "log").exists()
    assert {path.name for path in (there.home / "hosts").iterdir()} == {"login", "login2"}
