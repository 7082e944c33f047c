"""Three control hosts, of which any one may be lost."""

import os
import signal
import time

import psutil
import pytest

from tests.pools import until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TRACED = """executable = /bin/sh
transfer_executable = false
arguments = "-c 'echo $(Cluster).$(Process) >> /home/alice/trace; sleep 0.2'"
log = jobs.log
queue {}"""


def start(control, controls, wait=True):
    peers = [other.host.address for other in controls]
    arguments = (
        "up",
        "-d",
        "--workers",
        0,
        "--listen",
        control.host.address,
        "--peers",
        *peers,
        "--key",
        "key",
    )
    return control.roost(*arguments) if wait else control.spawn(*arguments)


def leader(controls, role="schedd"):
    def leading():
        return [c for c in controls if c.daemon(role, "main") and c.run("ps", "--check").returncode == 0]

    return until(lambda: len(found := leading()) == 1 and found[0], 60)


@pytest.fixture
def trio(fleet):
    controls = [fleet.host(f"control{n}").account("root") for n in (1, 2, 3)]
    key = os.urandom(24).hex()
    for control in controls:
        control.write("key", key)
    for started in [start(control, controls, wait=False) for control in controls]:
        assert started.wait() == 0, started.communicate()
    admin = leader(controls, "registrar")
    node = fleet.host("node1").account("root").join(admin, "worker")
    node.write("roost/roost.conf", "NUM_CPUS = 4")
    node.roost("reconfig")
    return controls, node, fleet.host("login").account("alice").join(admin, "user")


def test_losing_each_control_host_in_turn_loses_nothing_and_disturbs_no_job(fleet, trio):
    controls, node, alice = trio
    long = alice.queue("executable = /bin/sleep\narguments = 7001\nqueue")
    ((_, sleeper),) = until(lambda: fleet.sleepers(7001))
    clusters, unharmed = [], list(controls)
    while unharmed:
        victim = first if (first := leader(controls)) in unharmed else unharmed[0]
        unharmed.remove(victim)
        clusters.append(alice.queue(TRACED.format(60)))
        until(lambda: alice.json("history", clusters[-1]))
        victim.host.lose_power()
        lost_at = time.monotonic()
        clusters.append(alice.queue(TRACED.format(5)))
        print(f"without {victim.host.name}, a submit took {time.monotonic() - lost_at:.1f} s")
        alice.roost("wait", *clusters, "--timeout", 120)
        assert len(alice.json("history")) == 65 * (len(clusters) // 2)
        victim.host.reconnect()
        start(victim, controls)
        until(lambda victim=victim: victim.run("ps", "--check").returncode == 0, 60)
    traces = (node.host.disk / "alice" / "trace").read_text().split()
    assert len(traces) == len(set(traces)) == 195
    assert (alice.work / "jobs.log").read_text().count("Job terminated.\n") == 195
    assert fleet.sleepers(7001) == [("node1", sleeper)] and alice.ads(long)[0]["NumJobStarts"] == 1


def test_a_frozen_leader_is_replaced_and_writes_nothing_when_it_wakes(trio):
    controls, _, alice = trio
    frozen = psutil.Process((old := leader(controls)).daemon("schedd"))
    held = alice.queue("executable = /bin/true\nhold = true\nqueue")
    frozen.send_signal(signal.SIGSTOP)
    # It hears this too, and would carry it out again on waking, after the one below.
    alice.roost("prio", held, 1)
    alice.roost("prio", held, 2)
    assert leader([control for control in controls if control is not old])
    frozen.send_signal(signal.SIGCONT)
    until(lambda: old.daemon("schedd", "standby"), 60)
    assert not frozen.is_running()
    assert "standing down" in (old.home / "logs" / "schedd.log").read_text()
    assert alice.ads(held)[0]["JobPrio"] == 2


def test_a_lost_host_is_replaced_from_a_backup_and_the_whole_pool_turns_off(fleet, trio):
    controls, node, alice = trio
    alice.roost("wait", done := alice.queue(TRACED.format(3)))
    source = leader(controls)
    spare = next(control for control in controls if control is not source)
    source.roost("backup", "pool.tar.gz")
    spare.host.kill()
    spare.host.sh("rm -r /home/root/roost")
    (spare.work / "pool.tar.gz").write_bytes((source.work / "pool.tar.gz").read_bytes())
    spare.roost("restore", "pool.tar.gz")
    start(spare, controls)
    until(lambda: spare.daemon("schedd", "standby"), 60)
    while (first := leader(controls)) is not spare:
        first.roost("restart")
    assert len(alice.json("history", done)) == 3

    spare.roost("off", "--peaceful")
    until(lambda: not any(account.host.processes() for account in (*controls, node)), 90)
