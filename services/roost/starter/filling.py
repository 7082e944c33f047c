"""Filling a job's sandbox with its inputs."""

import errno
import os
from collections.abc import Iterable, Iterator
from io import FileIO

from roost.formats.submit.values import url_scheme
from roost.formats.transfers import from_wire
from roost.starter.cache import Cache
from roost.starter.door import ShadowLine
from roost.starter.job import Job, JobError
from roost.starter.transfer import Outcome
from roost.wire.jobs import HoldCode
from roost.wire.transfer import (
    BLOCK_BYTES,
    SMALL_BYTES,
    Blocks,
    Input,
    Inputs,
    ListInputs,
    Read,
    Trouble,
    checksum_of,
)

_TRIES = 3
# Each part of a request costs the shadow about as much as this many bytes do.
_PART_BYTES = 1024
_DAMAGED = Trouble("a file was damaged on its way", errno.ESTALE)


class _TroubleError(Exception):
    def __init__(self, trouble: Trouble) -> None:
        self.trouble = trouble


def fill(job: Job, scratch: str, line: ShadowLine, cache: Cache) -> Outcome:
    for tries_left in reversed(range(_TRIES)):
        try:
            return _Filling(job, scratch, line, cache).run()
        except _TroubleError as error:
            if error.trouble.errno != errno.ESTALE or not tries_left:
                raise JobError(
                    HoldCode.INPUT_TRANSFER, error.trouble.reason, subcode=error.trouble.errno
                ) from None
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or not tries_left:
                doing = (
                    f"cannot write the job's input files under {os.path.dirname(scratch)} on {job.machine}"
                )
                raise JobError(HoldCode.INPUT_TRANSFER, doing, error) from None
            cache.shrink(0)
    raise AssertionError


class _Filling:
    def __init__(self, job: Job, scratch: str, line: ShadowLine, cache: Cache) -> None:
        self._job = job
        self._scratch = scratch
        self._line = line
        self._cache = cache
        self._folders = {scratch}
        self._moved_bytes = 0

    def run(self) -> Outcome:
        transfers, transfer = self._job.transfers, self._line.transfer
        urls = [(name, place) for name, place in transfers.inputs if url_scheme(name)]
        inputs: list[Input] = []
        if len(urls) < len(transfers.inputs) or transfers.streamed or transfers.saves_checkpoints:
            inputs = self._list()
        if (total := sum(entry.size or 0 for entry in inputs)) > (limit := transfers.limit_bytes("input")):
            reason = (
                f"its inputs take {total / 2**20:,.1f} MB, and max_transfer_input_mb is {limit / 2**20:g}"
            )
            raise JobError(HoldCode.INPUT_TOO_LARGE, reason)
        small = []
        for entry in inputs:
            transfer.spend(entry.size or 0)
            if entry.size is None:
                self._make_folder(os.path.join(self._scratch, from_wire(entry.place)))
            elif entry.content is not None:
                self._write(entry, entry.content)
            elif entry.size < SMALL_BYTES:
                small.append(entry)
            else:
                self._bring(entry, entry.size)
        for entry, content in zip(small, self._read([(e.stamp, 0, e.size or 0) for e in small]), strict=True):
            self._write(entry, content)
        for program in filter(None, (transfers.executable, *transfers.plugins.values())):
            if not url_scheme(program):
                os.chmod(os.path.join(self._scratch, os.path.basename(program)), 0o755)
        if urls:
            transfer.take_long()
            moves = [(url, os.path.join(self._scratch, place)) for url, place in urls]
            self._job.transfer_urls(moves, self._scratch, upload=False)
        restored = [entry.place for entry in inputs if entry.saved and "/" not in entry.place]
        return Outcome(self._moved_bytes, restored)

    def _list(self) -> list[Input]:
        listing = self._line.ask(ListInputs())
        if not isinstance(listing, Inputs):
            raise _TroubleError(listing if isinstance(listing, Trouble) else _DAMAGED)
        contents = [entry.content or b"" for entry in listing.inputs]
        if checksum_of(contents) != listing.checksum:
            raise _TroubleError(_DAMAGED)
        self._moved_bytes += sum(map(len, contents))
        return listing.inputs

    def _read(self, parts: Iterable[tuple[str, int, int]]) -> Iterator[bytes]:
        def requests() -> Iterator[Read]:
            batch: list[tuple[str, int, int]] = []
            size = 0
            for part in parts:
                if batch and size + part[2] > BLOCK_BYTES:
                    yield Read(batch)
                    batch, size = [], 0
                batch.append(part)
                size += part[2] + _PART_BYTES
            if batch:
                yield Read(batch)

        for reply in self._line.ask_each(requests()):
            if not isinstance(reply, Blocks) or checksum_of(reply.blocks) != reply.checksum:
                raise _TroubleError(reply if isinstance(reply, Trouble) else _DAMAGED)
            self._moved_bytes += sum(map(len, reply.blocks))
            yield from reply.blocks

    def _bring(self, entry: Input, size: int) -> None:
        def fetch(file: FileIO, start: int) -> None:
            offsets = range(start, size, BLOCK_BYTES)
            for block in self._read((entry.stamp, at, min(BLOCK_BYTES, size - at)) for at in offsets):
                _write_all(file, block)

        with self._create(entry) as file:
            path = os.path.join(self._scratch, from_wire(entry.place))
            if not self._cache.copy(entry.stamp, size, path, fetch, self._line.transfer.take_long):
                fetch(file, 0)

    def _write(self, entry: Input, content: bytes) -> None:
        with self._create(entry) as file:
            _write_all(file, content)

    def _create(self, entry: Input) -> FileIO:
        path = os.path.join(self._scratch, from_wire(entry.place))
        self._make_folder(os.path.dirname(path))
        return FileIO(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, entry.mode | 0o600), "w")

    def _make_folder(self, path: str) -> None:
        if path not in self._folders:
            os.makedirs(path, exist_ok=True)
            self._folders.add(path)


def _write_all(file: FileIO, content: bytes) -> None:
    view = memoryview(content)
    while view:
        view = view[file.write(view) :]
