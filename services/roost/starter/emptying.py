"""Sending a job's outputs, or a checkpoint, from its sandbox. All that can go does, whatever else fails."""

import errno
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote
from zlib import crc32

from roost.formats.submit.values import url_scheme
from roost.formats.transfers import STDERR, STDOUT, cause_of, for_wire, from_wire, is_folder, is_within, walk
from roost.starter.door import ShadowLine
from roost.starter.job import Job, JobError
from roost.starter.scratch import AD_FILES
from roost.starter.transfer import Outcome
from roost.wire.jobs import HoldCode
from roost.wire.transfer import BLOCK_BYTES, Deliver, Delivered, Finished, Output, Piece, Trouble

_TRIES = 3
# What a file adds to a message beside its content and its name.
_FILE_BYTES = 200

# For each file at the top of a sandbox, what changes when it is written.
Listing = dict[str, tuple[int, int, int]]


class _Source(NamedTuple):
    output: Output
    path: str
    status: os.stat_result


def list_files(folder: str) -> Listing:
    with os.scandir(folder) as entries:
        found = {
            entry.name: entry.stat() for entry in entries if entry.name not in AD_FILES and entry.is_file()
        }
    return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in found.items()}


class Emptying:
    def __init__(self, job: Job, folder: str, inputs: Listing, line: ShadowLine) -> None:
        self._job = job
        self._transfers = job.transfers
        self._folder = folder
        self._inputs = inputs
        self._line = line
        self._moved_bytes = 0
        self._lacking: list[tuple[str, int]] = []
        self._failed: dict[Output, Trouble] = {}

    def send_results(self, only_streams: bool) -> Outcome:
        transfers, failure = self._transfers, None
        streams = list(self._find([(name, Output(name)) for name in transfers.streams], optional=True))
        files = [] if only_streams else list(self._find(self._listed(transfers.outputs, preserving=False)))
        total = sum(source.status.st_size for source in files if not is_folder(source.status))
        if total > (limit := transfers.limit_bytes("output")):
            reason = (
                f"its outputs take {total / 2**20:,.1f} MB, and max_transfer_output_mb is {limit / 2**20:g}"
            )
            files, failure = [], JobError(HoldCode.OUTPUT_TOO_LARGE, reason)
        uploads, delivered = [], streams
        for source in files:
            named, below = transfers.destination(source.output, is_folder(source.status))
            if not url_scheme(named):
                delivered.append(source)
            elif not is_folder(source.status):
                parts = (quote(os.fsencode(from_wire(part))) for part in below)
                uploads.append(("/".join([named.rstrip("/"), *parts]), source.path))
        self._deliver(delivered)
        if uploads:
            self._line.transfer.take_long()
            try:
                self._job.transfer_urls(uploads, self._folder, upload=True)
            except JobError as error:
                failure = error
        return self._outcome(HoldCode.OUTPUT_TRANSFER, failure)

    def send_checkpoint(self, number: int) -> Outcome:
        streams = [(name, Output("", name)) for name in self._transfers.streams]
        listed = self._listed(self._transfers.checkpoint_files, preserving=True)
        sources = [*self._find(streams, optional=True), *self._find(listed)]
        if not self._lacking:
            self._deliver(sources, number)
        if not self._lacking and not self._failed:
            self._hear(self._line.ask(Deliver(checkpoint=number, complete=True)), HoldCode.CHECKPOINT)
        return self._outcome(HoldCode.CHECKPOINT, None)

    def _listed(self, names: list[str] | None, preserving: bool) -> list[tuple[str, Output]]:
        """A checkpoint's files are named by their paths in the sandbox, to which they will return."""
        if names is None:
            ours = (STDOUT, STDERR, os.path.basename(self._transfers.executable))
            written = sorted(list_files(self._folder).items())
            new = [name for name, mark in written if self._inputs.get(name) != mark and name not in ours]
            return [(name, Output("", for_wire(name))) for name in new]
        # People list their streams among their outputs.
        streams = set(map(os.path.basename, self._transfers.streams.values()))
        names = [name for name in names if name not in streams or os.path.exists(f"{self._folder}/{name}")]
        if not preserving:
            return [(name, Output(name)) for name in names]
        return [(name, Output("", os.path.relpath(name))) for name in names if is_within(name)]

    def _find(self, listed: list[tuple[str, Output]], optional: bool = False) -> Iterator[_Source]:
        for name, output in listed:
            top = "" if output.relative == "." else output.relative
            try:
                for path, place, status in walk(os.path.join(self._folder, name), top):
                    self._line.transfer.spend(0)
                    yield _Source(Output(output.origin, for_wire(place)), path, status)
            except (OSError, ValueError) as error:
                if not optional:
                    self._lack(name, error)

    def _lack(self, name: str, error: Exception) -> None:
        number = getattr(error, "errno", None) or errno.EINVAL
        absent = number == errno.ENOENT and not os.path.lexists(os.path.join(self._folder, name))
        cause = cause_of(error).replace(f"{self._folder}/", "")
        self._lacking.append(
            (f"did not write {name}" if absent else f"left {name} unreadable: {cause}", number)
        )

    def _deliver(self, sources: list[_Source], checkpoint: int = 0) -> None:
        code = HoldCode.CHECKPOINT if checkpoint else HoldCode.OUTPUT_TRANSFER
        for _ in range(_TRIES):
            damaged = set()
            for reply in self._line.ask_each(self._deliveries(sources, checkpoint)):
                damaged.update(self._hear(reply, code).damaged)
            sources = [source for source in sources if source.output in damaged]
        self._failed |= {source.output: Trouble("it arrives damaged", errno.EIO) for source in sources}

    def _hear(self, reply: object, code: HoldCode) -> Delivered:
        if not isinstance(reply, Delivered):
            assert isinstance(reply, Trouble)
            raise JobError(code, f"cannot send the job's files: {reply.reason}", subcode=reply.errno)
        self._failed.update(reply.failed)
        return reply

    def _deliveries(self, sources: list[_Source], checkpoint: int) -> Iterator[Deliver]:
        delivery, size = Deliver([], [], checkpoint), 0
        for part in self._parts(sources):
            length = len(part.content) if isinstance(part, Piece) else _FILE_BYTES + len(part.output.relative)
            if size and size + length > BLOCK_BYTES:
                yield delivery
                delivery, size = Deliver([], [], checkpoint), 0
            size += length
            if isinstance(part, Piece):
                delivery.pieces.append(part)
            else:
                delivery.finished.append(part)
        if size:
            yield delivery

    def _parts(self, sources: Iterable[_Source]) -> Iterator[Piece | Finished]:
        for output, path, status in sources:
            if is_folder(status):
                yield Finished(output)
                continue
            self._line.transfer.spend(status.st_size)
            offset = checksum = 0
            try:
                with open(path, "rb", buffering=0) as file:
                    while output not in self._failed and (
                        block := file.read(min(BLOCK_BYTES, status.st_size + 1))
                    ):
                        yield Piece(output, offset, block)
                        offset, checksum = offset + len(block), crc32(block, checksum)
            except OSError as error:
                self._lack(os.path.relpath(path, self._folder), error)
                continue
            self._moved_bytes += offset
            yield Finished(output, offset, checksum, status.st_mode & 0o777)

    def _outcome(self, code: HoldCode, failure: JobError | None) -> Outcome:
        for output, trouble in list(self._failed.items())[:1]:
            name = os.path.join(self._transfers.streams.get(output.origin, output.origin), output.relative)
            more = f" (and {len(self._failed) - 1:,} more)" if len(self._failed) > 1 else ""
            reason = f"cannot write {name.rstrip('/')}{more} on the submit host: {trouble.reason}"
            failure = JobError(code, reason, subcode=trouble.errno)
        lacking = None
        if self._lacking:
            lacking = for_wire(", and ".join(text for text, _ in self._lacking[:3])), self._lacking[0][1]
        return Outcome(self._moved_bytes, lacking=lacking, failure=failure.ending if failure else None)
