import json
import os
import signal
from email import message_from_bytes

import pytest

from tests.pools import until


@pytest.mark.parametrize("jobs", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_stopped_subscriber_sees_every_event_once_through_the_death_of_the_bus(pool, jobs):
    pool.up(cpus=8)
    pool.script("gated.sh", f'while [ ! -e "gate$(($1 * 4 / {jobs}))" ]; do sleep 0.05; done')
    subscriber = pool.spawn("events", "--json", "--after", pool.sdk.event_cursor())
    cluster = pool.submit("gated.sh", jobs, arguments="$(Process)")
    seen = []

    def read_until_completed(count):
        while count:
            seen.append(json.loads(subscriber.stdout.readline()))
            count -= seen[-1]["kind"] == "completed"

    try:
        pool.write("gate0", "")
        read_until_completed(jobs // 8)
        subscriber.send_signal(signal.SIGSTOP)
        for gate, role in enumerate(("nats", "schedd"), 1):
            victim = pool.daemon(role)
            pool.write(f"gate{gate}", "")
            os.kill(victim, signal.SIGKILL)
            pool.roost("wait", f"{cluster}.{(gate + 1) * jobs // 4 - 1}")
        subscriber.send_signal(signal.SIGCONT)
        read_until_completed(jobs // 2)
        pool.kill("nats")
        pool.write("gate3", "")
        read_until_completed(jobs - jobs // 8 - jobs // 2)
    finally:
        subscriber.kill()
        subscriber.communicate()

    lives = {}
    for event in seen:
        lives.setdefault(event["job"], []).append(event["kind"])
    assert lives == {f"{cluster}.{proc}": ["submitted", "started", "completed"] for proc in range(jobs)}
    assert seen == list(map(json.loads, pool.roost("events", "--json", "--no-follow").stdout.splitlines()))
    assert "another pool" in pool.roost("events", "--after", "0-0", code=1).stderr


def test_the_failures_of_a_sweep_are_mailed_and_rerun(pool):
    sendmail = pool.script("sendmail", 'cat > "$0.part" && mv "$0.part" "$0.$2"')
    pool.up(config=f"SENDMAIL = {sendmail}\nEMAIL_DOMAIN = example.org\n")
    pool.script("step.sh", 'echo "$1" >> ran; [ "$1" != 2 ] || [ -e mended ]')
    cluster = pool.submit("step.sh", 4, arguments="$(Process)", notification="error", notify_user="ana")
    pool.roost("wait", cluster, code=1)
    until((mail := pool.work / "sendmail.ana@example.org").exists)
    message = message_from_bytes(mail.read_bytes())
    assert message["Subject"] == f"[Roost] Job {cluster}.2: failed"
    assert "exited with code 1" in message.get_payload()
    assert "with code 1" in pool.roost("events", f"{cluster}.2", "--no-follow").stdout

    pool.write("mended", "")
    (again,) = pool.json("rerun", cluster, "--failed")
    pool.roost("wait", again["cluster"])
    assert sorted((pool.work / "ran").read_text().split()) == ["0", "1", "2", "2", "3"]
    assert "has failed" in pool.roost("rerun", again["cluster"], "--failed", code=1).stderr
    assert pool.json("rerun", cluster, "--constraint", "ProcId < 2")[0]["jobs"] == 2
    assert 7100 < pool.json("lease", "2h")["seconds"] <= 7200
