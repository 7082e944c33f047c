"""On a real pool with a real worker and shadow: odd attributes crash nothing, and text stays text."""

import email
import re
import subprocess
from contextlib import suppress

import pytest

from roost.classad import AdTable, Expr
from roost.wire import queue as wire
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError
from tests.input.absurd import JOB_NAMES, Absurd
from tests.input.rig import ask, assert_recovers, daemons
from tests.pools import RealPool, free_port, logged_events, until

pytestmark = pytest.mark.slow

WORKER_NAMES = str.split("""
    In Out Err ShouldTransferFiles WhenToTransferOutput TransferInput TransferOutput TransferOutputRemaps
    TransferExecutable TransferIn TransferOut StreamOut StreamErr MaxTransferInputMB MaxTransferOutputMB
    SuccessCheckpointExitCode TransferCheckpoint PreserveRelativePaths TransferPlugins RemoteIwd CoreSize
    StackSize HoldKillSig RemoveKillSig WantGracefulRemoval Arguments Environment JobLeaseDuration
""")
# What would end a quote, a line, a record or a header, or drive a terminal.
TEXT = "x'\"; DROP TABLE jobs; --\x1b]0;t\x07\x1b[2J\x9b\r\nBcc: b@c\n...\n005 (9.0.0) [red]{0}%s *.>"
CONTROLS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


def submit(pool, **attributes):
    ad = {"Cmd": "/bin/true", "Iwd": str(pool.work), "RequestMemory": 1, "TransferExecutable": False}
    cluster = ask(pool, SCHEDD, wire.ReserveCluster(), wire.ClusterReserved).cluster
    request = wire.SubmitJobs(f"{TEXT}{cluster}", cluster, AdTable(1, ad | attributes, {}))
    return ask(pool, SCHEDD, request, wire.Accepted).cluster


def listings(pool, cluster):
    pool.roost("shims", pool.work / "bin")
    for command in (
        ["q"],
        ["history"],
        ["status"],
        ["userprio"],
        ["why", cluster],
        ["wait", "--timeout", 1, "--all"],
    ):
        done = pool.run(*command)
        yield command, done.stdout + done.stderr
    for command in (
        *(
            ["condor_q", *flags]
            for flags in ([], ["-nobatch"], ["-hold"], ["-long"], ["-run"], ["-better-analyze"])
        ),
        *(["condor_history"], ["condor_history", "-long"], ["condor_status"], ["condor_userprio", "-all"]),
    ):
        done = subprocess.run(
            [pool.work / "bin" / command[0], *command[1:]], env=pool.environment, capture_output=True
        )
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        yield command, (done.stdout + done.stderr).decode()


@pytest.mark.timeout(600)
def test_jobs_with_absurd_attributes_crash_no_service_and_no_listing(pool):
    pool.up(cpus=4, config="POLLING_INTERVAL = 1\nRANK = TARGET.JobPrio\nPREEMPT = TARGET.ImageSize < 0")
    before, absurd = daemons(pool), Absurd(1)
    for _ in range(600):
        usual = {"ShouldTransferFiles": absurd.random.choice(("YES", "NO")), "UserLog": "log"}
        # One that is told to run again would never stop.
        attributes = usual | absurd.attributes(JOB_NAMES + 2 * WORKER_NAMES) | {"OnExitRemove": True}
        with suppress(RefusedError):
            cluster = submit(pool, **attributes)
    until(lambda: len(pool.sdk.history(attributes=["ProcId"])) > 300, 120)
    pool.roost("run", "--", "true")
    assert dict(enumerate(listings(pool, cluster)))
    pool.run("why", "--all")
    assert daemons(pool) == before
    assert_recovers(pool)


def test_a_users_text_stays_text_in_terminals_logs_history_and_mail(pool):
    mailer = pool.script(
        "mailer", f"cat > {pool.work}/letter.$$ && mv {pool.work}/letter.$$ {pool.work}/mail.$$"
    )
    pool.up(config=f"SENDMAIL = {mailer}")
    texts = dict.fromkeys(
        ("JobBatchName", "JobDescription", "SubmitEventNotes", "DAGNodeName", "NotifyUser", TEXT), TEXT
    )
    texts |= {"JobNotification": 1, "EmailAttributes": "JobBatchName", "Arguments": TEXT.replace("'", "")}
    done = submit(pool, UserLog="log", **texts)
    pool.roost("wait", done)
    assert pool.ad(done)["JobBatchName"] == TEXT
    assert not pool.sdk.history(constraint="Owner == \"x' OR '1' = '1\"")
    unstartable = submit(pool, **texts | {"Cmd": TEXT.replace("\n", "")})
    pool.until_status(unstartable, 5)
    held = submit(
        pool, UserLog="log", AcctGroupUser=TEXT, Requirements=Expr("TARGET.Arch == JobBatchName"), **texts
    )
    said = [(["why"], pool.roost("why", held).stdout)]
    pool.roost("hold", held, "--reason", TEXT)
    said += listings(pool, held)
    until(lambda: len(logged_events(pool.work / "log")) >= 5 and len(list(pool.work.glob("mail.*"))) == 2)

    said += [
        (path.name, path.read_bytes().decode())
        for path in (pool.work / "log", *pool.home.glob("**/logs/*.log"))
    ]
    assert [where for where, text in said if CONTROLS.search(text)] == []
    assert {job for _, job in logged_events(pool.work / "log")} == {f"{done}.0", f"{held}.0"}
    for path in pool.work.glob("mail.*"):
        letter = email.message_from_bytes(path.read_bytes())
        assert "Bcc" not in letter and "b@c" not in letter["To"]


def test_names_and_paths_never_become_syntax_in_a_subject_or_the_servers_configuration(tmp_path):
    pool = RealPool(tmp_path / "a \"b' $c #d {e}\\ é")
    try:
        pool.roost("up", "--detach", "--listen", f"127.0.0.1:{free_port()}")
        for name in ("a.*", "a b", ">", 'a"}\nport: 1', "../a", "$JS", "a@b", "a+b", "a\n"):
            for kind in ("user", "worker"):
                assert "a name has" in pool.run(kind, "add", name).stderr
        assert len(pool.json("status")) == 1
    finally:
        pool.close()
