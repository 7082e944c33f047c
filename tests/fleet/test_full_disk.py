import pytest

from tests.pools import until

HELD = "executable = /bin/true\nhold = true\narguments = {}\nqueue"


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_full_disk_under_the_journal_acknowledges_nothing_and_loses_nothing(fleet):
    alice = fleet.host("lab").account("alice")
    alice.host.sh("mkdir /home/alice/roost; mount -t tmpfs -o size=24m,uid=61001 none /home/alice/roost")
    alice.roost("up", "--detach")
    running = alice.queue("executable = /bin/sleep\narguments = 7010\nqueue")
    ((_, process),) = until(lambda: fleet.sleepers(7010))
    alice.host.sh("cat /dev/zero > /home/alice/roost/filler || true")
    alice.write("big.sub", HELD.format("x" * 50_000))
    refused = alice.roost("submit", "big.sub", code=1)
    assert "disk" in refused.stderr and "disk" in alice.roost("ps", "--check", code=1).stderr

    alice.host.sh("rm /home/alice/roost/filler")
    until(lambda: alice.run("ps", "--check").returncode == 0, 60)
    later = alice.queue(HELD.format("y"))
    alice.roost("restart")
    assert {running, later} <= {ad["ClusterId"] for ad in alice.json("q")}
    assert fleet.sleepers(7010) == [("lab", process)]
