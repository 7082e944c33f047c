import asyncio

import pytest
from msgspec.structs import replace

from roost.wire.addresses import SCHEDD, Address, Role, subject_between
from roost.wire.bus import Bus
from roost.wire.errors import RefusedError, RoostError
from roost.wire.execution import Report
from roost.wire.message import Done
from roost.wire.queue import ListJobs, QueueRequest, ReserveCluster, Selection
from tests.servers import Server

ANA, BEN = Address(Role.USER, "ana.b *>"), Address(Role.USER, "ben")
WORKER, SHADOWS = Address(Role.STARTD, "node"), [Address(Role.SHADOW, name) for name in ("ana", "ben")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("nats"), [SCHEDD, ANA, BEN, WORKER, *SHADOWS])
    yield server
    server.kill()


@pytest.fixture
async def buses(server):
    """The schedd's connection, what it has heard, and a user's connection."""
    schedd, user = [await Bus.connect(server.credentials(login)) for login in (SCHEDD, ANA)]
    heard = asyncio.Queue()
    await schedd.listen(SCHEDD, {Role.USER: QueueRequest}, heard.put_nowait)
    await schedd.echoes(5)
    yield schedd, heard, user
    await schedd.close()
    await user.close()


async def hears_only_what_follows(heard, user):
    await user.send(SCHEDD, ReserveCluster())
    return await heard.get() == (ANA, ReserveCluster(), "")


async def test_a_request_larger_than_a_nats_message_arrives_whole_from_its_sender(buses):
    schedd, heard, user = buses
    request = ListJobs(Selection(constraint="x" * 3_000_000))
    asking = asyncio.create_task(user.request(SCHEDD, request, Done, 20))
    sender, message, reply_to = await heard.get()
    await schedd.send(reply_to, Done())
    assert (sender, message, await asking) == (ANA, request, Done())


async def test_a_wrong_password_is_refused(server):
    with pytest.raises(RoostError, match="refused the login"):
        await Bus.connect(replace(server.credentials(ANA), password="guess"))


async def test_a_user_cannot_send_a_daemons_message(buses):
    with pytest.raises(RefusedError, match="does not take this"):
        await buses[2].request(SCHEDD, Report([]), Done, 20)


@pytest.mark.parametrize(
    "subject", [subject_between(BEN, SCHEDD), SCHEDD.journal, "$JS.API.STREAM.PURGE.schedd_main"]
)
async def test_a_user_may_publish_only_as_themselves(buses, subject):
    _, heard, user = buses
    await user.send(subject, ReserveCluster())
    await user.echoes(5)
    assert "permissions violation" in str(user.last_error).lower()
    assert await hears_only_what_follows(heard, user)


async def test_a_user_cannot_listen_to_another(buses):
    user = buses[2]
    await user.listen(SCHEDD, {}, print)
    await user.send(SCHEDD, ReserveCluster())
    await buses[1].get()
    await user.echoes(5)
    assert "permissions violation" in str(user.last_error).lower()


@pytest.mark.parametrize("reply_to", [SCHEDD.journal, f"{BEN.inbox}x"])
async def test_a_request_with_someone_elses_reply_subject_is_dropped(buses, reply_to):
    _, heard, user = buses
    await user.publish(subject_between(ANA, SCHEDD), b"\x81\xa4type\xaeReserveCluster", reply_to)
    assert await hears_only_what_follows(heard, user)


async def test_a_shadow_cannot_answer_what_a_worker_asked_of_another(server):
    worker, ana, ben = [await Bus.connect(server.credentials(login)) for login in (WORKER, *SHADOWS)]
    heard = asyncio.Queue()
    for shadow in (ana, ben):
        await shadow.listen(shadow.address, {Role.STARTD: Done}, heard.put_nowait)
        await shadow.echoes(5)
    asked = []
    for shadow in (ben, ana):
        asking = asyncio.create_task(
            worker.exchange(subject_between(WORKER, shadow.address), b"\x81\xa4type\xa4Done", 20)
        )
        asked.append((asking, (await heard.get()).reply_to))
    (bens_request, to_ben), (anas_request, to_ana) = asked
    for number in range(10):
        await ben.publish(f"{to_ben.rpartition('.')[0]}.{number}", b"ben's program")
    await ben.publish(to_ben, b"ben's program")
    await ben.echoes(5)
    await ana.publish(to_ana, b"ana's program")
    assert (await bens_request, await anas_request) == (b"ben's program", b"ana's program")
    for bus in (worker, ana, ben):
        await bus.close()


@pytest.mark.parametrize("header", [b"12 34\r\n\r\n", b"NATS/1.0 \xff\xfe\r\n\r\n", b"N\r\n"])
async def test_malformed_headers_do_not_derail_the_reader(buses, header):
    _, heard, user = buses
    line = b"HPUB %s %d %d\r\n" % (subject_between(ANA, SCHEDD).encode(), len(header), len(header) + 1)
    await user._client._send_command(line + header + b"\xc1\r\n")
    assert await hears_only_what_follows(heard, user)
