"""On a real pool: no message from a member crashes a service, or leaves a journal that cannot be replayed.

The pool has no worker and the user no shadow but the ones played here, so no absurd job is ever run.
"""

import asyncio
import os
import platform
import resource

import msgspec
import psutil
import pytest
from msgspec.structs import replace

from roost.client.session import Session
from roost.formats.dag import Dag
from roost.formats.dag.model import Node, Rules
from roost.formats.home import Home
from roost.formats.memberships import read_membership
from roost.wire import execution, machines, queue, steps
from roost.wire.addresses import COLLECTOR, DAGMAN, NEGOTIATOR, SCHEDD, Address, Role, subject_between
from roost.wire.bus import Bus
from roost.wire.errors import RoostError
from roost.wire.jobs import JobId
from roost.wire.message import Done
from roost.wire.transfer import Carry
from roost.wire.visits import Action, Visit
from roost.wire.workflows import HaltDag, ListDags
from tests.input.absurd import MACHINE_NAMES, SERVICES, Absurd
from tests.input.rig import assert_recovers, daemons
from tests.pools import RealPool, free_port

pytestmark = pytest.mark.slow

ROUNDS, MESSAGES = int(os.environ.get("ABSURD_ROUNDS", "3")), 1500
ARCH = platform.machine()
_HEARD = {Role.SCHEDD: execution.Orders, Role.DAGMAN: steps.Tasks}
_REPLIES = msgspec.msgpack.Decoder(queue.ClusterReserved | queue.Accepted)


@pytest.fixture
def logins(pool, tmp_path):
    pool.configure("MAX_REQUESTS_PER_SECOND = 100000\nPREEMPT_BY = jobprio fairshare rank")
    pool.roost("up", "--detach", "--workers", 0, "--listen", f"127.0.0.1:{free_port()}")
    member = RealPool(tmp_path / "member")
    member.roost("join", "--no-start", input=pool.json("user", "add", "ana")["token"])
    member.roost(
        "join", "--no-start", "--execute", member.work, input=pool.json("worker", "add", "w")["token"]
    )
    home = Home(member.home)
    user, worker = (read_membership(path).credentials for path in (home.user_file, home.worker_file))
    return {
        Role.USER: user,
        Role.SHADOW: replace(user, address=Address(Role.SHADOW, "ana")),
        Role.STARTD: replace(worker, address=Address(Role.STARTD, "w")),
    }


async def connected(logins, hear):
    buses = {role: await Bus.connect(credentials) for role, credentials in logins.items()}
    for bus in buses.values():
        await bus.listen(bus.address, _HEARD, lambda envelope: hear(envelope.message))
    return buses


def damaged(payload, random):
    at = random.randrange(len(payload))
    flipped = payload[:at] + bytes([random.randrange(256)]) + payload[at + 1 :]
    return random.choice((payload[:at], flipped, flipped, b"\x91" * 100_000, b"\xdd\xff\xff\xff\xff"))


async def pester(logins, seed):
    absurd = Absurd(seed)
    buses = await connected(logins, absurd.hear)
    for _ in range(MESSAGES):
        role, to, message = absurd.next()
        if isinstance(message, queue.SubmitJobs):
            message = replace(message, key=f"{seed} {message.key}"[:200])
        bus, payload = buses[role], msgspec.msgpack.encode(message)
        payload = damaged(payload, absurd.random) if absurd.random.random() < 0.1 else payload
        needs_reply = isinstance(message, queue.ReserveCluster | queue.SubmitJobs)
        reply = await bus.exchange(subject_between(bus.address, to), payload, 20 if needs_reply else 0.003)
        try:
            absurd.hear(_REPLIES.decode(reply or b""))
        except msgspec.DecodeError:
            assert reply or not needs_reply, message
    for bus in buses.values():
        for to in SERVICES:
            for label in ("", "a", "a b c", "a -1 -1", "a 0 99999999999", "a 0 " + "9" * 5000):
                await bus.publish(subject_between(bus.address, to), b"x", headers={"Roost-Part": label})
        await bus.echoes(10)
        await bus.close()


@pytest.mark.timeout(200 * ROUNDS)
def test_absurd_and_damaged_messages_crash_nothing_and_every_journal_replays(pool, logins):
    for seed in range(ROUNDS):
        before = daemons(pool)
        asyncio.run(pester(logins, seed))
        pool.roost("q", "--json")
        assert daemons(pool) == before
        assert_recovers(pool)
    ended = {ad["JobStatus"] for ad in pool.sdk.history()}
    assert ended == {3, 4}, "the messages never got as far as ending a job"


async def pester_about_a_job(bus, to, make):
    for _ in range(MESSAGES // 3):
        await bus.exchange(subject_between(bus.address, to), msgspec.msgpack.encode(make()), 0.05)
    await bus.close()


def test_absurd_visits_to_a_running_job_leave_it_running(pool):
    job, absurd = pool.up().running_waiter(), Absurd(1)
    before, machine = daemons(pool), pool.sdk.slots()[0]["Machine"]

    async def visit():
        target = JobId(*map(int, job.split(".")))
        bus = await Session(Home(pool.home)).connect()
        await pester_about_a_job(bus, Address(Role.STARTD, machine), lambda: Visit(target, absurd.of(Action)))

    asyncio.run(visit())
    pool.finish(job)
    assert (pool.until_status(job, 4)["NumJobStarts"], daemons(pool)) == (1, before)


def test_a_workers_absurd_transfers_and_ads_crash_no_shadow_and_no_listing(pool, logins):
    before, absurd = daemons(pool), Absurd(1)
    pool.waiters(should_transfer_files="YES", output="out", requirements="true")

    async def work():
        orders = asyncio.Queue()
        (bus,) = (await connected({Role.STARTD: logins[Role.STARTD]}, orders.put_nowait)).values()
        ad = {"Arch": ARCH, "OpSys": "LINUX", "HasFileTransfer": True}
        slot = machines.SlotOffer("slot1", {"Cpus": 1, "Memory": 1024, "Disk": 10**9}, True, {})
        await bus.send(SCHEDD, execution.Report([], claims=[]))
        await bus.send(NEGOTIATOR, machines.Offer(ad, [slot]))
        while not (starts := (await orders.get()).starts):
            pass
        for _ in range(8):
            slots = [
                {name: absurd.attribute() for name in (*MACHINE_NAMES, "State", "TotalCpus")}
                for _ in range(20)
            ]
            await bus.send(COLLECTOR, machines.Advertise(absurd.attributes(MACHINE_NAMES), slots))
            await bus.echoes(10)
            assert "\x1b" not in pool.roost("status").stdout
        shadow = Address(Role.SHADOW, starts[0].claim.owner)
        await pester_about_a_job(bus, shadow, lambda: replace(absurd.of(Carry), attempt=starts[0].attempt))

    asyncio.run(work())
    assert daemons(pool) == before


MANY = 2_000_000
HUGE = {
    "targets": lambda: (Role.USER, SCHEDD, queue.HoldJobs(queue.Selection([(n, 0) for n in range(MANY)]))),
    "history": lambda: (
        Role.USER,
        SCHEDD,
        queue.ListJobs(queue.Selection([(n, 0) for n in range(MANY)]), True),
    ),
    "attributes": lambda: (
        Role.USER,
        SCHEDD,
        queue.ListJobs(queue.Selection(), attributes=[*map(str, range(MANY))]),
    ),
    "watches": lambda: (Role.USER, SCHEDD, queue.WatchJobs([(1, None)] * MANY, 0)),
    "most targets": lambda: (
        Role.USER,
        SCHEDD,
        queue.ListJobs(queue.Selection([(n, 0) for n in range(queue.MAX_TARGETS)]), True),
    ),
    "dags": lambda: (Role.USER, DAGMAN, ListDags([1] * MANY)),
    "slots": lambda: (
        Role.STARTD,
        NEGOTIATOR,
        machines.Offer(
            {f"A{n}": 1 for n in range(10_000)},
            [machines.SlotOffer(str(n), {}, True, {}) for n in range(10_000)],
        ),
    ),
    "statuses": lambda: (
        Role.STARTD,
        SCHEDD,
        execution.Report([execution.AttemptStatus((n, 0, 1, 0)) for n in range(MANY // 3)]),
    ),
}


def test_a_huge_message_costs_a_service_little(pool, logins):
    pool.waiters(100)
    seconds = {name: cost_of(pool, logins, *make()) for name, make in HUGE.items()}
    assert max(seconds.values()) < 5, seconds


def cost_of(pool, logins, role, to, message):
    service = psutil.Process(pool.daemon(to.role))
    before = sum(service.cpu_times()[:2])
    resource.prlimit(service.pid, resource.RLIMIT_AS, (3 << 30, 3 << 30))

    async def send():
        bus = await Bus.connect(logins[role])
        await bus.exchange(subject_between(bus.address, to), msgspec.msgpack.encode(message), 5)
        await bus.close()

    asyncio.run(send())
    for command in (["queue"], ["userprio"], ["dag", "status"]):
        pool.roost(*command)
    return sum(service.cpu_times()[:2]) - before


async def claim_as_node(logins, victim):
    """Plays a shadow which says that the victim is its DAG's node, then halts and removes that DAG."""
    tasks = asyncio.Queue()
    buses = await connected(logins, tasks.put_nowait)
    user, shadow = buses[Role.USER], buses[Role.SHADOW]
    cluster = (await user.request(SCHEDD, queue.ReserveCluster(), queue.ClusterReserved, 20)).cluster
    ad = {"IsWorkflow": True, "JobUniverse": 7, "Iwd": "nowhere", "Arguments": "-Dag a.dag"}
    await user.request(SCHEDD, queue.SubmitJobs("k", cluster, queue.AdTable(1, ad, {})), queue.Accepted, 20)
    await shadow.send(DAGMAN, steps.ShadowPresent())
    loaded = steps.Loaded(Dag(("a.dag",), "nowhere", (Node("A"),), (Rules(),)), {})
    for action, said in ((steps.Action.LOAD, {"loaded": loaded}), (steps.Action.JOB, {"cluster": victim})):
        while not (found := [task for task in (await tasks.get()).tasks if task.action is action]):
            pass
        await shadow.send(DAGMAN, steps.Answers(cluster, [steps.Answer(found[0].serial, **said)]))
    await shadow.echoes(10)
    await user.request(DAGMAN, HaltDag(cluster), queue.Controlled, 20)
    await user.request(
        SCHEDD, queue.RemoveJobs(queue.Selection([queue.Target(cluster)])), queue.Controlled, 20
    )
    with pytest.raises(RoostError):  # an answer from dagman comes after all that it sent the schedd
        await user.request(DAGMAN, HaltDag(0), Done, 20)
    for bus in buses.values():
        await bus.close()


def test_a_shadow_cannot_have_dagman_stop_or_remove_another_users_job(pool, logins):
    victim = pool.waiters()
    asyncio.run(claim_as_node(logins, victim))
    ad = pool.ad(victim)
    assert (ad["JobStatus"], ad.get("SuspendReason")) == (1, None)
