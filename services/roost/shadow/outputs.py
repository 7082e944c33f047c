"""Taking in one attempt's files. Each is written to a draft beside its place, and renamed once it is whole.

A draft's name follows from the job and the output, so a shadow that restarts carries on with it, and a later
attempt uses up what an earlier one left.
"""

import errno
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple, TypeVar

from roost.formats.transfers import cause_of, from_wire
from roost.runtime.disks import start_writing_back, sync_filesystem
from roost.runtime.files import sync_folder
from roost.wire.transfer import BLOCK_BYTES, Deliver, Delivered, Finished, Output, Piece, Trouble, checksum_of

# Beyond so many files, syncing their whole file system is quicker.
_FSYNCS = 16
_WRITE_BACK_BYTES = 32 << 20
_OPENING = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK
os.umask(_UMASK := os.umask(0))

# For an output, and whether it is a folder: the path that the job named, and the worker's names below it.
Locate = Callable[[Output, bool], tuple[str, list[str]]]
Part = TypeVar("Part")


class Place(NamedTuple):
    target: str
    draft: str


def _resolved(path: str) -> str:
    """A name for what `path` leads to, in the folder that holds it. `realpath` looks at each one above."""
    folder, name = os.path.split(path)
    is_plain = name not in ("", ".", "..", os.path.basename(os.devnull)) and not os.path.islink(path)
    return path if is_plain and os.path.isdir(folder) else os.path.realpath(path)


class OutputFiles:
    def __init__(self, job: str, locate: Locate, streamed: list[str]) -> None:
        self._job = job
        self._locate = locate
        self._streamed = streamed
        self._unfinished: dict[Output, Place] = {}
        self._done: set[Output] = set()
        self._failed: dict[Output, Trouble] = {}
        # Within one request: where named paths lead, folders that are no links, and folders to be synced.
        self._real: dict[str, str] = {}
        self._plain_folders: set[str] = set()
        self._changed: set[str] = set()

    def take(self, delivery: Deliver) -> Delivered:
        self._forget_folders()
        many = len(delivery.finished) > _FSYNCS
        damaged: list[Output] = []
        whole: list[Output] = []

        def check(file: Finished) -> None:
            if file.size is None:
                self._place(file.output, is_folder=True)
            else:
                (whole if self._check(file, sync=not many) else damaged).append(file.output)

        # A stream that could not be written while the job ran gets another chance.
        for piece in delivery.pieces:
            if not piece.offset:
                self._failed.pop(piece.output, None)
            self._try(piece.output, self._write, piece)
        for file in delivery.finished:
            self._try(file.output, check, file)
        try:
            if many:
                self._sync(many)
            for output in whole:
                self._try(output, self._rename, output)
            self._sync(many)
            self._done.update(output for output in whole if output not in self._failed)
        except OSError as error:
            for output in whole:
                self._fail(output, error)
        named = {part.output for part in delivery.pieces} | {part.output for part in delivery.finished}
        return Delivered(damaged, [(output, self._failed[output]) for output in named & self._failed.keys()])

    def restart_streams(self) -> None:
        self._forget_folders()
        for name in self._streamed:
            # If it cannot be written, that is said when the job has ended.
            with suppress(OSError, ValueError):
                os.close(os.open(self._place(Output(name)).draft, _OPENING | os.O_TRUNC, 0o666))

    @property
    def has_drafts(self) -> bool:
        return any(place.draft != place.target for place in self._unfinished.values())

    def abandon(self) -> None:
        for output in list(self._unfinished):
            self._discard(output)

    def _forget_folders(self) -> None:
        self._real.clear()
        self._plain_folders.clear()
        self._changed.clear()

    def _try(self, output: Output, step: Callable[[Part], None], part: Part) -> None:
        if output not in self._done and output not in self._failed:
            try:
                step(part)
            except (OSError, ValueError) as error:
                self._fail(output, error)

    def _write(self, piece: Piece) -> None:
        descriptor = os.open(self._place(piece.output).draft, _OPENING, self._first_mode(piece.output))
        try:
            written = 0
            while written < len(piece.content):
                written += os.pwrite(descriptor, memoryview(piece.content)[written:], piece.offset + written)
            if piece.offset // _WRITE_BACK_BYTES != (piece.offset + written) // _WRITE_BACK_BYTES:
                start_writing_back(descriptor, 0, piece.offset)
        finally:
            os.close(descriptor)

    def _first_mode(self, output: Output) -> int:
        return 0o666 if output.origin in self._streamed else 0o600

    def _check(self, file: Finished, sync: bool) -> bool:
        """What is on disk is read back, whichever life of the shadow wrote it."""
        assert file.size is not None
        place = self._place(file.output)
        if place.target == os.devnull:
            return True
        descriptor = os.open(place.draft, _OPENING, self._first_mode(file.output))
        try:
            if (size := os.fstat(descriptor).st_size) > file.size:
                os.ftruncate(descriptor, file.size)
            blocks = iter(lambda: os.read(descriptor, BLOCK_BYTES), b"")
            if size < file.size or checksum_of(blocks) != file.checksum:
                return False
            if place.draft != place.target:
                # Some file systems have no modes.
                with suppress(PermissionError):
                    os.fchmod(descriptor, (file.mode | 0o600) & 0o777 & ~_UMASK)
            # The sandbox is cleared next, and with it the only other copy.
            if sync and file.size:
                os.fsync(descriptor)
            self._changed.add(os.path.dirname(place.target))
            return True
        finally:
            os.close(descriptor)

    def _rename(self, output: Output) -> None:
        target, draft = self._unfinished[output]
        if draft != target:
            os.replace(draft, target)
        del self._unfinished[output]

    def _sync(self, many: bool) -> None:
        if many:
            for folder in {os.stat(folder).st_dev: folder for folder in self._changed}.values():
                sync_filesystem(folder)
        else:
            for folder in self._changed:
                sync_folder(Path(folder))

    def _place(self, output: Output, is_folder: bool = False) -> Place:
        """Links are followed in what the job named, and never in what the worker did."""
        if place := self._unfinished.get(output):
            return place
        named, below = self._locate(output, is_folder)
        target = self._real.get(named)
        if target is None:
            target = self._real[named] = _resolved(named)
            if target != os.devnull:
                self._make_folders(target if below or is_folder else os.path.dirname(target))
        if target == os.devnull:
            self._unfinished[output] = Place(target, target)
            return self._unfinished[output]
        for depth, name in enumerate(map(from_wire, below), 1):
            target = os.path.join(target, name)
            if (is_folder or depth < len(below)) and target not in self._plain_folders:
                self._make_folder(target)
                self._plain_folders.add(target)
        if is_folder:
            return Place(target, target)
        with suppress(FileNotFoundError):
            mode = os.lstat(target).st_mode
            if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
                raise OSError(
                    errno.EISDIR if stat.S_ISDIR(mode) else errno.EEXIST,
                    "something that is not a file is in the way",
                    target,
                )
        token = blake2b(
            repr((self._job, output.origin, output.relative)).encode(), digest_size=10
        ).hexdigest()
        draft = os.path.join(os.path.dirname(target), f".roost-{token}")
        self._unfinished[output] = Place(target, target if output.origin in self._streamed else draft)
        return self._unfinished[output]

    def _make_folders(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make_folders(os.path.dirname(path))
            self._make_folder(path)

    def _make_folder(self, path: str) -> None:
        try:
            os.mkdir(path)
            self._changed.add(os.path.dirname(path))
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(path).st_mode):
                raise OSError(errno.ENOTDIR, "a file or a link is in the way of a folder", path) from None

    def _fail(self, output: Output, error: Exception) -> None:
        place = self._unfinished.get(output)
        if isinstance(error, OSError) and place and error.filename in (None, place.draft):
            error.filename = place.target
        self._failed[output] = Trouble(cause_of(error), getattr(error, "errno", None) or errno.EINVAL)
        self._discard(output)

    def _discard(self, output: Output) -> None:
        if (place := self._unfinished.pop(output, None)) and place.draft != place.target:
            with suppress(OSError):
                os.unlink(place.draft)
