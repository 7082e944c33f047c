"""A starter's scratch folder, with the job's and the machine's ad. Each job finds it as if new."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from roost.runtime.disks import sync_filesystem
from roost.runtime.folders import empty_folder, settles_at
from roost.starter import account
from roost.wire.starter import CACHE_PREFIX

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"
AD_FILES = (JOB_AD, MACHINE_AD)


class _AdFile:
    """Kept open and overwritten in place, which costs a tenth of making a file."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        self._made = os.fstat(self.descriptor)

    def is_in_place(self) -> bool:
        return os.path.samestat(os.lstat(self._path), self._made)

    def write(self, content: bytes) -> bool:
        """False if it has been removed, linked to or given another mode."""
        status = os.fstat(self.descriptor)
        if status.st_nlink != self._made.st_nlink or status.st_mode != self._made.st_mode:
            return False
        written = 0
        while written < len(content):
            written += os.pwrite(self.descriptor, content[written:], written)
        if status.st_size > written:
            os.ftruncate(self.descriptor, written)
        return True


class Scratch:
    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self._files: list[_AdFile] = []
        self._mode = 0
        # Its ctime when it was last seen to be as new, if any change since must have moved that.
        self._clean_at: int | None = None
        self._as_new = False

    def make(self) -> None:
        _make_private(self.path)
        for name in AD_FILES:
            self._files.append(_AdFile(f"{self.path}/{name}"))
        self._mode, self._as_new = os.lstat(self.path).st_mode, True

    def prepare(self, job_ad: bytes, machine_ad: bytes) -> None:
        if not (self._as_new and self._files[0].write(job_ad) and self._files[1].write(machine_ad)):
            self.remove()
            self.make()
            self._files[0].write(job_ad)
            self._files[1].write(machine_ad)
        self._as_new = False

    def replace_machine_ad(self, content: bytes) -> None:
        """The job may be reading it, and may have put anything in the draft's place."""
        draft = f"{self.path}/{MACHINE_AD}.new"
        with suppress(OSError):
            with open(draft, "xb") as file:
                file.write(content)
            os.replace(draft, f"{self.path}/{MACHINE_AD}")

    def is_untouched(self) -> bool:
        """Whether it surely is as the job found it. No job may be running."""
        try:
            self._as_new = os.lstat(self.path).st_ctime_ns == self._clean_at
        except OSError:
            self._as_new = False
        return self._as_new

    def clear(self) -> None:
        """Removes what the last job left."""
        if self._as_new:
            return
        with suppress(OSError):
            if empty_folder(self.path, AD_FILES) and self._files:
                status = os.lstat(self.path)
                self._as_new = status.st_mode == self._mode and all(map(_AdFile.is_in_place, self._files))
                settled = self._as_new and time.time() > settles_at(status)
                self._clean_at = status.st_ctime_ns if settled else None

    def sizes_kib(self) -> Iterator[int]:
        """What the job's files take, adding up file by file."""
        blocks, folders = 0, [self.path]
        while folders:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.name not in AD_FILES:
                        with suppress(OSError):
                            blocks += entry.stat(follow_symlinks=False).st_blocks
                    yield blocks // 2

    def beside(self, name: str) -> str:
        return f"{self.path.rpartition('/')[0]}/{name}"

    def cache(self) -> str:
        """The folder for this account's cached inputs."""
        if not os.path.isdir(path := self.beside(f"{CACHE_PREFIX}{os.geteuid()}")):
            # Without it, inputs go straight to the sandbox.
            with suppress(OSError):
                _make_private(path)
        return path

    def keep(self, folder: str, name: str) -> str:
        """Renames this folder or one that was kept before, and says what to."""
        with account.as_startd():
            os.rename(folder, kept := self.beside(name))
        with suppress(OSError):
            sync_filesystem(kept)
        return kept

    def remove(self) -> None:
        self._as_new, self._clean_at = False, None
        while self._files:
            os.close(self._files.pop().descriptor)
        discard(self.path)


def discard(path: str) -> None:
    """What is in the folder is its owner's to remove, and the folder itself the startd's."""
    with suppress(OSError):
        empty_folder(path)
        with account.as_startd():
            os.rmdir(path)


def _make_private(path: str) -> None:
    """Only the startd may write in EXECUTE, so no user can put a link in the place of such a folder."""
    with account.as_startd():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.mkdir(path, 0o700)
        account.hand_over(path)
