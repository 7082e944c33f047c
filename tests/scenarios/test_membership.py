"""A shared pool on loopback: each member is a home of its own. tests/fleet has real hosts and accounts."""

import asyncio
import json
import socket
import stat

import msgspec
import pytest
from msgspec.structs import replace

from roost.formats.home import Home
from roost.formats.memberships import read_membership
from roost.wire.addresses import REGISTRAR, SCHEDD, Address, Role
from roost.wire.bus import Bus
from roost.wire.errors import RefusedError
from roost.wire.logins import GATE
from roost.wire.membership import Token
from tests.pools import RealPool, free_port, until


@pytest.fixture(scope="module")
def control(tmp_path_factory):
    pool = RealPool(tmp_path_factory.mktemp("control"))
    pool.port = free_port()
    pool.roost("up", "--detach", "--workers", 0, "--listen", f"127.0.0.1:{pool.port}")
    yield pool
    pool.close()


@pytest.fixture
def newcomer(tmp_path):
    homes = []

    def make():
        homes.append(RealPool(tmp_path / str(len(homes))))
        return homes[-1]

    yield make
    for home in homes:
        home.close()


def token(control, *arguments):
    return control.json(*arguments)["token"]


def joined(control, home, kind, name, *flags, start=False):
    options = ["--execute", home.work] * (kind == "worker") + ["--no-start"] * (not start)
    home.roost("join", *options, input=token(control, kind, "add", name, *flags))
    path = Home(home.home).worker_file if kind == "worker" else Home(home.home).user_file
    return read_membership(path).credentials


def test_a_worker_joins_once_takes_the_pools_configuration_and_is_cut_off_when_removed(control, newcomer):
    worker, secret = newcomer(), token(control, "worker", "add", "node7")
    worker.configure("NUM_CPUS = 3\nUNFINISHED = ((")
    wrapped = worker.write("token", "\ufeff" + secret[:70] + "\r\n" + secret[70:] + "\r\n")
    said = worker.roost("join", "--file", wrapped, "--execute", worker.work).stdout
    assert "worker node7" in said and "UID_DOMAIN = " in said and "FILESYSTEM_DOMAIN = " in said
    assert "used already" in newcomer().roost("join", secret, "--execute", worker.work, code=1).stderr

    def ad():
        return control.sdk.slots(["node7"])[0]

    settings = 'NUM_CPUS = 9\nMEMORY = 100\nnode7.MEMORY = 200\nRack = "a"\nSTARTD_ATTRS = Rack'
    control.roost("config", "push", control.write("pool.conf", settings))
    until(lambda: ad()["ConfigRevision"] == 1)
    assert [ad()[name] for name in ("TotalCpus", "TotalMemory", "Rack")] == [3, 200, "a"]
    assert "rev 1" in control.roost("status").stdout
    assert (
        "not a ClassAd" in control.roost("config", "push", control.write("bad", "START = (("), code=1).stderr
    )
    control.roost("config", "push", control.write("pool.conf", "START = $(UNFINISHED:true)"))
    assert "START" in until(lambda: ad().get("ConfigError"))
    assert (ad()["ConfigRevision"], ad()["Rack"]) == (1, "a")

    control.roost("worker", "remove", "node7")
    until(lambda: not control.sdk.slots(["node7"]), 10)
    until(lambda: "refused the login" in worker.run("ps", "--check").stderr)
    logs = "".join(log.read_text() for home in (control, worker) for log in home.home.rglob("*.log"))
    password = read_membership(Home(worker.home).worker_file).credentials.password
    assert password not in logs and Token.read(secret).secret not in logs


def test_a_reusable_token_gives_each_worker_its_own_identity_until_it_is_voided(control, newcomer):
    secret = token(control, "worker", "add", "fleet", "--reusable")
    homes = [newcomer() for _ in range(3)]
    flags = ("--no-start", "--name", "spot", "--execute", homes[0].work)
    assert [home.json("join", *flags, input=secret)["name"] for home in homes[:2]] == ["spot", "spot-2"]
    assert "command line" in homes[2].roost("join", secret, code=2).stderr
    control.roost("worker", "remove", "fleet")
    assert "withdrawn" in homes[2].roost("join", *flags, input=secret, code=1).stderr
    listed = {m["name"]: m.get("through") for m in control.json("worker", "list")}
    assert listed["spot"] == listed["spot-2"] == "fleet" and "fleet" not in listed


@pytest.mark.parametrize(("text", "cause"), [("", "not a token"), ("roost1_AAAA", "damaged")])
def test_a_bad_token_is_named_and_leaves_nothing(newcomer, text, cause):
    home = newcomer()
    assert cause in home.roost("join", input=text, code=1).stderr
    assert not home.home.exists()


async def test_a_members_password_opens_only_the_members_own_logins(control, newcomer):
    alice = joined(control, newcomer(), "user", "alice")
    joined(control, newcomer(), "user", "bob")
    node = joined(control, newcomer(), "worker", "node8")
    own = [("user", "alice"), ("shadow", "alice@h"), ("master", "alice@h"), ("startd", "alice+h")]
    for role, name in own:
        await (await Bus.connect(replace(alice, address=Address(Role(role), name)))).close()
    others = [("admin", "alice"), ("user", "bob"), ("shadow", "bob@h"), ("startd", "alice"), ("master", "@h")]
    for login in (SCHEDD, REGISTRAR, GATE, *(Address(Role(role), name) for role, name in others)):
        for held in (alice, node, replace(alice, hosted=True)):
            with pytest.raises(RefusedError, match="refused the login"):
                await Bus.connect(replace(held, address=login))


async def test_a_member_can_use_no_subject_but_its_own(control, newcomer):
    bus = await Bus.connect(joined(control, newcomer(), "user", "carol"))
    for subject in (
        SCHEDD.journal,
        "$JS.API.INFO",
        "roost.user.bob.schedd.main",
        "started.schedd",
        "inbox.user.bob.1",
    ):
        bus.last_error = None
        await bus.publish(subject, b"")
        await bus.echoes(5)
        assert "permissions violation" in str(bus.last_error)
    for subject in (">", SCHEDD.incoming, "inbox.user.bob.>", "$SYS.REQ.USER.AUTH"):
        bus.last_error = None
        await bus.overhear(subject, print)
        await bus.echoes(5)
        assert "permissions violation" in str(bus.last_error)
    await asyncio.to_thread(control.roost, "user", "remove", "carol")
    await asyncio.wait_for(bus.closed.wait(), 5)
    await bus.close()


async def test_nothing_is_served_without_a_login_or_without_tls(control, newcomer):
    dave = joined(control, newcomer(), "user", "dave")
    with pytest.raises(RefusedError, match="refused the login"):
        await Bus.connect(replace(dave, password=""))
    with pytest.raises(RefusedError, match="not this pool's"):
        await Bus.connect(replace(dave, trust=replace(dave.trust, authorities=b"")))
    with socket.create_connection(("127.0.0.1", control.port)) as plain, plain.makefile("rb") as lines:
        assert json.loads(lines.readline()[5:])["tls_required"]
        plain.sendall(
            b"CONNECT " + msgspec.json.encode({"user": "user.dave", "pass": dave.password}) + b"\r\nPING\r\n"
        )
        assert b"PONG" not in lines.readline()


def test_only_admins_manage_members_and_a_users_command_starts_their_shadow(control, newcomer):
    joined(control, user := newcomer(), "user", "erin")
    assert "only an admin" in user.roost("user", "add", "mallory", "--admin", code=1).stderr
    assert "shadow" in {process["role"] for process in user.json("ps")}
    assert "remove erin" in control.roost("user", "add", "erin", "--admin", code=1).stderr
    assert "will not do" in control.roost("user", "add", "a@b", code=1).stderr


def test_a_backup_of_a_live_pool_restores_queue_and_history(pool, newcomer):
    pool.up()
    done = pool.submit("/bin/true", 30)
    assert pool.sdk.wait(done).ok
    pool.roost("restart")  # so that there is a snapshot, and a journal past it
    held, running = pool.submit("/bin/true", 2, hold=True), pool.running_waiter()
    pool.roost("backup", archive := pool.work / "pool.tar.gz")
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert "not empty" in pool.roost("restore", archive, code=1).stderr
    pool.roost("down", "--fast")

    copy, whole = newcomer(), archive.read_bytes()
    (cut := pool.work / "cut.tar.gz").write_bytes(whole[:-5])
    assert "not a whole backup" in copy.roost("restore", cut, code=1).stderr
    copy.roost("restore", archive)
    copy.roost("up", "--detach")
    assert len(copy.sdk.history(done)) == 30 and len(copy.sdk.jobs(held)) == 2
    until(lambda: len(pool.pids(running)) == 2)
    assert copy.sdk.wait(copy.submit("/bin/true")).ok


def test_a_restart_leaves_jobs_alone_and_is_refused_under_a_bad_configuration(pool):
    pool.up()
    job, schedd = pool.running_waiter(), pool.daemon("schedd")
    pool.roost("restart", "--set", "START=((", code=1)
    assert pool.daemon("schedd") == schedd
    pool.roost("restart")
    assert pool.daemon("schedd") != schedd
    pool.finish(job)
    assert pool.sdk.wait(job).ok and len(pool.pids(job)) == 1
