"""What a shadow lets a worker do, with the test in the place of the worker and the schedd."""

import asyncio
import os
from types import SimpleNamespace
from zlib import crc32

import pytest

from roost.formats.settings.shadow import ShadowSettings
from roost.shadow import transfers
from roost.shadow.transfers import TransferDesk
from roost.wire.addresses import shadow_of
from roost.wire.jobs import AttemptId
from roost.wire.transfer import (
    SMALL_BYTES,
    AttemptFacts,
    Carry,
    Deliver,
    Delivered,
    Finished,
    ListInputs,
    Output,
    Piece,
    Read,
    Trouble,
)


class Stage:
    def __init__(self, root):
        self.root, self.iwd = root, root / "iwd"
        self.iwd.mkdir()
        self.ad, self.machine, self.queued = (
            {"Iwd": str(self.iwd), "TransferExecutable": False},
            "node1",
            True,
        )
        self.replies = asyncio.Queue()
        self.restart()

    def restart(self):
        own = {"address": shadow_of("ann", ""), "folder": self.root / "shadow", "settings": ShadowSettings()}
        self.desk = TransferDesk(
            SimpleNamespace(link=self, inbox=SimpleNamespace(put=self.replies.put_nowait), **own)
        )

    async def bus(self):
        return self

    async def request(self, *_):
        return AttemptFacts(self.queued, self.machine, self.ad)

    async def send(self, outgoing):
        self.replies.put_nowait(outgoing[0].message)

    async def ask(self, errand, sender="node1", machine_ad=None):
        self.desk.take(sender, Carry(AttemptId(1, 0, 1), errand, machine_ad or {}), "inbox")
        return await self.replies.get()

    def files(self):
        return sorted(str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_file())


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path)


def whole(output, content=b"x", **more):
    return Deliver(
        [Piece(output, 0, content)], [Finished(output, len(content), crc32(content), 0o4755)], **more
    )


@pytest.mark.parametrize(
    ("listed", "output"),
    [
        (None, Output("", "../escaped")),
        (None, Output("", "/tmp/escaped")),
        (None, Output("", "sub/file")),
        (None, Output("", "..")),
        (None, Output("../escaped")),
        ("d", Output("d", "../../escaped")),
        ("d", Output("d", "a//b")),
        ("d", Output("", "unlisted")),
        ("d", Output("other")),
        ("d", Output("_condor_stdout")),
    ],
)
async def test_only_the_outputs_that_the_job_named_are_taken(stage, listed, output):
    stage.ad |= {"TransferOutput": listed} if listed else {}
    assert [failed for failed, _ in (await stage.ask(whole(output))).failed] == [output]
    assert stage.files() == []


async def test_a_checkpoint_stays_in_the_spool_of_a_job_that_has_them(stage):
    assert isinstance(await stage.ask(whole(Output("", "a"), checkpoint=1)), Trouble)
    stage.ad["SuccessCheckpointExitCode"] = 85
    stage.restart()
    assert (await stage.ask(whole(Output("", "../../../a"), checkpoint=1))).failed
    assert stage.files() == []


async def test_a_machines_attributes_cannot_move_an_output(stage):
    stage.ad |= {"TransferOutputRemaps": "a = $$(Arch)/a"}
    assert (await stage.ask(whole(Output("", "a")), machine_ad={"Arch": ".."})).failed
    assert stage.files() == []


async def test_only_the_machine_that_has_the_attempt_is_served(stage, monkeypatch):
    assert await stage.ask(whole(Output("", "first"))) == Delivered()
    assert os.stat(stage.iwd / "first").st_mode & 0o7100 == 0o100
    for errand in (ListInputs(), whole(Output("", "second"))):
        assert isinstance(await stage.ask(errand, sender="node2"), Trouble)
    monkeypatch.setattr(transfers, "_TRUST_SECONDS", 0)
    stage.machine = ""
    assert isinstance(await stage.ask(whole(Output("", "late"))), Trouble)
    assert stage.files() == ["iwd/first"]


async def test_only_listed_inputs_are_read_and_only_as_they_were_listed(stage):
    stage.ad["TransferInput"] = "data"
    (stage.iwd / "data").write_bytes(b"a" * SMALL_BYTES)
    (entry,) = (await stage.ask(ListInputs())).inputs
    assert isinstance(await stage.ask(Read([(str(stage.iwd / "data"), 0, 1)])), Trouble)
    stage.restart()
    assert (await stage.ask(Read([(entry.stamp, 5, 2)]))).blocks == [b"aa"]
    (stage.iwd / "data").write_bytes(b"b" * SMALL_BYTES)
    assert "changed" in (await stage.ask(Read([(entry.stamp, 7, 2)]))).reason


async def test_a_draft_survives_a_restart_and_takes_its_place_only_if_its_checksum_is_right(stage):
    output = Output("", "result")
    (stage.iwd / "result").write_text("old")
    await stage.ask(Deliver([Piece(output, 0, b"one")]))
    stage.restart()
    finished = [Finished(output, 6, crc32(b"onetwo"), 0o644)]
    assert (await stage.ask(Deliver([Piece(output, 3, b"twX")], finished))).damaged == [output]
    assert (stage.iwd / "result").read_text() == "old"
    for _ in range(2):
        assert await stage.ask(Deliver([Piece(output, 3, b"two")], finished)) == Delivered()
    assert ((stage.iwd / "result").read_text(), stage.files()) == ("onetwo", ["iwd/result"])


async def test_drafts_and_checkpoints_go_once_their_job_has(stage, monkeypatch):
    monkeypatch.setattr(transfers, "_SWEEP_SECONDS", 0.01)
    stage.ad["SuccessCheckpointExitCode"] = 85
    for number in (1, 2):
        await stage.ask(whole(Output("", "state"), checkpoint=number, complete=True))
    await stage.ask(Deliver([Piece(Output("", "half"), 0, b"x")]))
    assert len(stage.files()) == 2
    stage.machine, stage.queued = "", False
    sweeping = asyncio.create_task(stage.desk.run())
    async with asyncio.timeout(20):
        while stage.files():
            await asyncio.sleep(0.01)
    sweeping.cancel()


async def test_another_users_startd_cannot_make_the_shadow_spend_its_requests(stage):
    stage.desk.take("ben+host", Carry(AttemptId(1, 0, 1), ListInputs()), "inbox")
    stage.machine = "ann+host"
    assert not isinstance(await stage.ask(ListInputs(), "ann+host"), Trouble)
