"""One user's DAG in a shared pool, whose dagman, shadow and worker are on three hosts."""

import pytest

from tests.pools import is_stopped, until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


def test_only_its_owner_steers_a_dag_and_holding_it_makes_room_for_others(fleet):
    admin = fleet.host("control").account("root")
    admin.roost("up", "--detach", "--workers", 0, "--listen", admin.host.address)
    fleet.host("node1").account("root").join(admin, "worker")
    login = fleet.host("login")
    alice, bob = (login.account(name).join(admin, "user") for name in ("alice", "bob"))
    cpus = until(lambda: admin.json("status"))[0]["TotalCpus"]
    whole = f"executable = /bin/sleep\ntransfer_executable = false\nrequest_cpus = {cpus}\narguments = "
    alice.write("node.sub", f"{whole}7101\nqueue\n")
    alice.write("low.dag", "JOB secret node.sub\n")
    alice.write("mid.dag", "SUBDAG EXTERNAL low low.dag\n")
    alice.write("top.dag", "SUBDAG EXTERNAL mid mid.dag\n")
    dag = alice.json("dag", "submit", "top.dag")["cluster"]
    ((_, sleeper),) = until(lambda: fleet.sleepers(7101))

    assert bob.json("dag", "status") == []
    for command in (["status", dag], ["halt", dag], ["rerun", dag, "mid"]):
        assert "no DAG" in bob.roost("dag", *command, code=1).stderr
    assert "top.dag" not in bob.roost("why", dag).stdout

    alice.roost("suspend", dag)
    assert is_stopped(sleeper.pid)
    alice.roost("continue", dag)
    job = bob.queue(f"{whole}0\nqueue")
    alice.roost("hold", dag)
    bob.roost("wait", job, "--timeout", 60)
    alice.roost("release", dag)
    until(lambda: fleet.sleepers(7101))
    alice.roost("rm", dag)
    assert "DAG" in alice.roost("wait", dag, "--timeout", 60, code=1).stdout
    assert (alice.work / "low.dag.rescue001").stat().st_uid == alice.work.stat().st_uid
