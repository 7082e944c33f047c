"""A starter's scratch folder, with the job's and the machine's ad. Each job finds it as if new."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from roost.classad import format_ad
from roost.runtime.disks import sync_filesystem
from roost.starter import account
from roost.wire.jobs import Attributes
from roost.wire.starter import CACHE_PREFIX

JOB_AD = ".job.ad"
MACHINE_AD = ".machine.ad"


class _AdText:
    """Formats ads, redoing only the lines that differ from the ad before."""

    def __init__(self) -> None:
        self._ad: Attributes = {}
        self._types: list[type] = []
        self._lines: dict[str, str] = {}

    def of(self, ad: Attributes) -> bytes:
        # To Python 1, 1.0 and True are equal.
        types = list(map(type, ad.values()))
        if types == self._types and list(ad) == list(self._ad):
            for (name, value), old in zip(ad.items(), self._ad.values(), strict=True):
                if value != old:
                    self._lines[name] = format_ad({name: value})
        else:
            self._lines = {name: format_ad({name: ad[name]}) for name in sorted(ad, key=str.lower)}
        self._ad, self._types = ad, types
        return "".join(self._lines.values()).encode(errors="surrogateescape")


class _AdFile:
    """Kept open and overwritten in place, which costs a tenth of making a file."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
        self.inode = os.fstat(self._descriptor).st_ino

    def write(self, content: bytes) -> None:
        os.pwrite(self._descriptor, content, 0)
        if os.lseek(self._descriptor, 0, os.SEEK_END) != len(content):
            os.ftruncate(self._descriptor, len(content))

    def close(self) -> None:
        os.close(self._descriptor)


class Scratch:
    def __init__(self, path: Path) -> None:
        self.path = str(path)
        self._job_text, self._machine_text = _AdText(), _AdText()
        self._machine_content = b""
        self._files: dict[str, _AdFile] = {}
        self._as_new = False

    def make(self) -> None:
        self._close()
        _make_private(self.path)
        self._files = {name: _AdFile(f"{self.path}/{name}") for name in (JOB_AD, MACHINE_AD)}

    def prepare(self, job: Attributes) -> None:
        if not self._as_new and not self.inspect():
            self.remove()
            self.make()
        self._as_new = False
        self._files[JOB_AD].write(self._job_text.of(job))
        self._files[MACHINE_AD].write(self._machine_content)

    def describe(self, ad: Attributes, *, in_use: bool) -> None:
        self._machine_content = self._machine_text.of(ad)
        if in_use:
            # The job may be reading it, and may also have removed its folder.
            with suppress(OSError):
                draft = Path(self.path, f"{MACHINE_AD}.new")
                draft.write_bytes(self._machine_content)
                draft.replace(draft.with_name(MACHINE_AD))

    def inspect(self) -> bool:
        """Whether it is as it was made. No job may be running."""
        try:
            with os.scandir(self.path) as entries:
                found = {entry.name: entry.inode() for entry in entries}
        except OSError:
            found = {}
        ours = {name: file.inode for name, file in self._files.items()}
        self._as_new = bool(found) and found == ours and os.access(self.path, os.W_OK, effective_ids=True)
        return self._as_new

    def clear(self) -> None:
        """Removes what the last job left."""
        if self._as_new:
            return
        try:
            for name in os.listdir(self.path):
                if name not in self._files:
                    os.unlink(f"{self.path}/{name}")
        except OSError:
            self.remove()

    def disk_kib(self) -> int:
        blocks = 0
        for folder, _, names in os.walk(self.path):
            for name in names:
                with suppress(OSError):
                    blocks += os.lstat(f"{folder}/{name}").st_blocks
        return blocks // 2

    def beside(self, name: str) -> str:
        return os.path.join(os.path.dirname(self.path), name)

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
        self._close()
        remove_folder(self.path)

    def _close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()


def _make_private(path: str) -> None:
    """Only the startd may write in EXECUTE, so no user can put a link in the place of such a folder."""
    with account.as_startd():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.mkdir(path, 0o700)
        account.hand_over(path)


def remove_folder(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        if os.path.isdir(path):
            _unlock(path)
            shutil.rmtree(path, ignore_errors=True)
            with account.as_startd():
                os.rmdir(path)


def _unlock(top: str) -> None:
    """Jobs leave read-only folders, as Go's module cache does."""
    folders = [top]
    for folder in folders:
        with suppress(OSError):
            os.chmod(folder, 0o700)
            folders += [entry.path for entry in os.scandir(folder) if entry.is_dir(follow_symlinks=False)]
