"""Serving one attempt's input files. A worker asks by stamp, and so can have only what the job listed."""

import errno
import os
import time
from collections.abc import Iterator
from hashlib import blake2b

from roost.formats.submit.values import url_scheme
from roost.formats.transfers import Transfers, cause_of, for_wire, is_folder, walk
from roost.runtime.folders import settles_at
from roost.wire.transfer import (
    BLOCK_BYTES,
    SMALL_BYTES,
    WINDOW,
    Blocks,
    Input,
    Inputs,
    Read,
    Trouble,
    checksum_of,
)

CHANGED = Trouble("a file changed while it was being sent", errno.ESTALE)


class InputFiles:
    def __init__(self, transfers: Transfers, host: str, checkpoint: str | None) -> None:
        self._transfers = transfers
        self._host = host
        self._checkpoint = checkpoint
        self._paths: dict[str, str] | None = None

    def list(self) -> Inputs | Trouble:
        paths, inputs, room, settled_at = {}, {}, BLOCK_BYTES // 2, 0.0
        for name, top, saved in self._sources():
            try:
                for path, place, status in walk(os.path.join(self._transfers.iwd, name), top):
                    if is_folder(status):
                        inputs[place] = Input(for_wire(place), saved=saved)
                        continue
                    size, stamp, content = status.st_size, self._stamp(path, status), None
                    if size < min(SMALL_BYTES, room):
                        with open(path, "rb") as file:
                            content = file.read(SMALL_BYTES)
                        size, room = len(content), room - len(content)
                    elif size >= SMALL_BYTES:
                        settled_at = max(settled_at, settles_at(status))
                    paths[stamp] = path
                    inputs[place] = Input(
                        for_wire(place), size, status.st_mode & 0o777, stamp, content, saved
                    )
            except RecursionError:
                return Trouble(f"cannot read input {name}: its folders nest too deeply", errno.ELOOP)
            except (OSError, ValueError) as error:
                return Trouble(
                    f"cannot read input {name}: {cause_of(error)}", getattr(error, "errno", 0) or 0
                )
        if settled_at:
            time.sleep(max(0.0, settled_at - time.time()))
        self._paths = paths
        inputs.pop("", None)
        return Inputs(list(inputs.values()), checksum_of(entry.content or b"" for entry in inputs.values()))

    def read(self, request: Read) -> Blocks | Trouble:
        if self._paths is None and isinstance(listing := self.list(), Trouble):
            return listing
        assert self._paths is not None
        if sum(length for _, _, length in request.parts) > WINDOW * BLOCK_BYTES:
            return Trouble("too much was asked for at once", errno.EINVAL)
        blocks = []
        for stamp, offset, length in request.parts:
            if (path := self._paths.get(stamp)) is None:
                return CHANGED
            try:
                descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                try:
                    blocks.append(os.pread(descriptor, length, offset))
                    if self._stamp(path, os.fstat(descriptor)) != stamp or len(blocks[-1]) != length:
                        return CHANGED
                finally:
                    os.close(descriptor)
            except OSError as error:
                return Trouble(f"cannot read an input: {cause_of(error)}", error.errno or 0)
        return Blocks(blocks, checksum_of(blocks))

    def _sources(self) -> Iterator[tuple[str, str, bool]]:
        yield from ((name, place, False) for name, place in self._transfers.inputs if not url_scheme(name))
        if self._checkpoint:
            yield self._checkpoint, "", True

    def _stamp(self, path: str, status: os.stat_result) -> str:
        """The same under any of its names, so that jobs with different initialdirs share one copy."""
        marks = (
            self._host,
            status.st_dev,
            status.st_ino,
            status.st_size,
            status.st_mtime_ns,
            status.st_ctime_ns,
        )
        return blake2b(repr(marks if status.st_ino else (path, marks)).encode(), digest_size=16).hexdigest()
