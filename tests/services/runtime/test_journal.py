import asyncio

import msgspec
import pytest

from roost.formats.home import Home
from roost.runtime import ledger as ledger_module
from roost.runtime.daemon import Daemon
from roost.runtime.journal import TAIL_FILE, FencedError, Journal, Tail
from roost.runtime.ledger import Ledger
from roost.wire.addresses import SCHEDD
from roost.wire.chunks import CHUNK_BYTES
from roost.wire.errors import RoostError
from tests.servers import Server

LARGE = bytes(range(256)) * (CHUNK_BYTES // 100)


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "nats", [SCHEDD])
    yield server
    server.kill()


@pytest.fixture
async def daemon(server, tmp_path):
    daemon = Daemon(server.credentials(SCHEDD), Home(tmp_path), None, {}, print)
    task = asyncio.create_task(daemon.link.maintain())
    yield daemon
    task.cancel()
    await asyncio.wait([task])


async def opened(daemon):
    journal = Journal(daemon.link, SCHEDD, daemon.folder)
    await journal.open(0)
    return journal, [batch async for batch in journal.take_over()]


async def test_batches_of_any_size_survive_the_server_being_killed(daemon, server):
    journal, _ = await opened(daemon)
    await journal.append(b"one")
    server.kill()
    appending = asyncio.create_task(journal.append(LARGE))
    await asyncio.to_thread(server.start)
    await appending
    assert (await opened(daemon))[1] == [b"one", LARGE]


async def test_a_restored_ledger_knows_so_until_its_first_commit_however_often_it_starts(daemon):
    (daemon.folder / TAIL_FILE).write_bytes(msgspec.msgpack.encode(Tail(0, [])))
    said = []
    for events in ([], [1], []):
        ledger = Ledger(daemon, msgspec.defstruct("Nothing", []), int)
        await ledger.open(lambda state, event: None)
        said.append(ledger.restored)
        await ledger.commit(events)
    assert said == [True, True, False]


async def test_a_deposed_writer_adds_nothing(daemon):
    old, _ = await opened(daemon)
    new, _ = await opened(daemon)
    with pytest.raises(FencedError):
        await old.append(b"stale")
    await new.append(b"fresh")
    assert (await opened(daemon))[1] == [b"fresh"]


async def test_a_publish_whose_answer_was_lost_is_stored_once(daemon, monkeypatch):
    journal, _ = await opened(daemon)
    bus = await daemon.link.bus()
    exchange = bus.exchange

    async def lose_the_answer(*arguments):
        monkeypatch.undo()
        await exchange(*arguments)

    monkeypatch.setattr(bus, "exchange", lose_the_answer)
    await journal.append(b"once")
    assert (await opened(daemon))[1] == [b"once"]


async def test_a_batch_without_its_last_part_never_happened(daemon, monkeypatch):
    journal, _ = await opened(daemon)
    publish = journal._publish

    async def die_after_one(payload):
        await publish(payload)
        raise InterruptedError

    monkeypatch.setattr(journal, "_publish", die_after_one)
    with pytest.raises(InterruptedError):
        await journal.append(LARGE)
    await (await opened(daemon))[0].append(b"next")
    assert (await opened(daemon))[1] == [b"next"]


async def test_a_journal_with_a_flipped_bit_is_refused(daemon, server, tmp_path):
    journal, _ = await opened(daemon)
    for number in range(20):
        await journal.append(b"batch %02d" % number)
    server.kill()
    (block,) = tmp_path.rglob("*.blk")
    block.write_bytes(block.read_bytes().replace(b"batch 10", b"batch 11"))
    await asyncio.to_thread(server.start)
    with pytest.raises(RoostError, match="backup"):
        await opened(daemon)


class Sums(msgspec.Struct):
    seen: list[int] = []


async def test_snapshots_let_the_journal_be_purged_and_lose_nothing(daemon, monkeypatch):
    monkeypatch.setattr(ledger_module, "_LEAST_BACKLOG_BYTES", 5000)
    ledger = Ledger(daemon, Sums, int)
    state = await ledger.open(lambda state, event: state.seen.append(event))
    for number in range(20):
        state.seen.append(number)
        await ledger.commit([number])
        if ledger.snapshot_due:
            ledger.begin_snapshot()
            await ledger.collect_snapshot(wait=True)
    assert len(list((daemon.folder / "snapshots").iterdir())) == 2
    recovered = await Ledger(daemon, Sums, int).open(lambda state, event: state.seen.append(event))
    assert recovered.seen == list(range(20))
    with pytest.raises(RoostError, match="lacks entry 1"):
        await opened(daemon)


async def test_a_state_that_would_not_open_again_makes_no_snapshot(daemon):
    ledger = Ledger(daemon, Sums, int)
    state = await ledger.open(lambda state, event: state.seen.append(event))
    state.seen.append("one")
    await ledger.commit([1])
    await ledger.close()
    assert (await Ledger(daemon, Sums, int).open(lambda state, event: state.seen.append(event))).seen == [1]
