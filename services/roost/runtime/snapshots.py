"""Whole states on disk, each named after the journal sequence that it includes."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import structlog

from roost.runtime.files import replace_durably
from roost.wire.errors import require_format

FORMAT = 1
_HEADER = struct.Struct(">II")  # format, checksum

log = structlog.get_logger()


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / "snapshots"
        self._folder.mkdir(exist_ok=True)

    def drop_drafts(self) -> None:
        for draft in self._folder.glob("*.new"):
            draft.unlink()

    def whole(self) -> Iterator[tuple[int, bytes]]:
        """Each one that is undamaged, newest first."""
        for sequence in reversed(self._sequences()):
            content = self._path(sequence).read_bytes()
            body = content[_HEADER.size :]
            version, checksum = _HEADER.unpack_from(content) if body else (0, -1)
            if checksum != zlib.crc32(body):
                log.error("skipping a damaged snapshot", path=str(self._path(sequence)))
            else:
                require_format(self._path(sequence), version, FORMAT)
                yield sequence, body

    def write(self, sequence: int, body: bytes) -> None:
        replace_durably(self._path(sequence), _HEADER.pack(FORMAT, zlib.crc32(body)) + body)

    def oldest(self) -> int:
        """The sequence past which the journal is needed if the newest snapshot turns out damaged."""
        return ([0, 0, *self._sequences()])[-2]

    def size(self, sequence: int) -> int:
        return self._path(sequence).stat().st_size

    def drop_before(self, sequence: int) -> None:
        for older in self._sequences():
            if older < sequence:
                self._path(older).unlink()

    def _sequences(self) -> list[int]:
        return sorted(int(path.stem) for path in self._folder.glob("*.snapshot"))

    def _path(self, sequence: int) -> Path:
        return self._folder / f"{sequence:012}.snapshot"
