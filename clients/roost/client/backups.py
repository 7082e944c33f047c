"""A pool's data as one file: a gzipped tar of what its home needs, with a manifest."""

import gzip
import os
import shutil
import tarfile
import tempfile
import time
import zlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.client.master import Master
from roost.formats.home import Home
from roost.formats.settings.sources import account_name, last_launch
from roost.wire.addresses import shadow_of
from roost.wire.errors import RefusedError
from roost.wire.release import VERSION

FORMAT = 1
_MANIFEST = "manifest.json"


class Manifest(msgspec.Struct, frozen=True):
    format: int
    release: str
    host: str
    made_at: float


def back_up(home: Home, destination: Path) -> None:
    """The pool runs on. The file holds jobs' environments and the pool's key, so it is private."""
    master = Master(home)
    master.processes()
    if not destination.absolute().parent.is_dir():
        raise RefusedError(f"there is no folder {destination.parent}")
    with (
        tempfile.NamedTemporaryFile(dir=destination.absolute().parent, prefix=".roost-backup-") as draft,
        tempfile.TemporaryDirectory(dir=home.root, prefix="backup-") as folder,
    ):
        manifest = Manifest(FORMAT, VERSION, home.host, time.time())
        master.stage_backup(Path(folder).name)
        Path(folder, _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as archive:
            archive.add(folder, ".")
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, finished := f"{draft.name}.done")
        os.replace(finished, destination)


def restore(home: Home, source: Path) -> Manifest:
    """Fills an empty home. `roost up` then starts the pool as it was when the backup was made."""
    if home.root.exists() and any(home.root.iterdir()):
        raise RefusedError(f"{home.root} is not empty; move it aside, or set ROOST_HOME to a new folder")
    Master(home).make_home()
    with tempfile.TemporaryDirectory(dir=home.root) as folder:
        manifest = _unpack(source, staged := Home(Path(folder)))
        if manifest.host == home.host:
            staged.data(*shadow_of(account_name(), "")).mkdir(parents=True)
        else:
            # The addresses were the other host's.
            staged.launch_file.write_bytes(msgspec.json.encode(replace(last_launch(staged), network=None)))
        os.sync()
        for path in staged.root.iterdir():
            shutil.move(path, home.root)
    return manifest


def _unpack(source: Path, staged: Home) -> Manifest:
    with source.open("rb") as file:
        try:
            with gzip.open(file) as plain, tarfile.open(fileobj=plain, mode="r|") as archive:
                for member in archive:
                    _extract(archive, member, staged.root)
                plain.read()  # the checksum is at the very end
            manifest = msgspec.json.decode((staged.root / _MANIFEST).read_bytes(), type=Manifest)
        except (
            tarfile.TarError,
            gzip.BadGzipFile,
            EOFError,
            zlib.error,
            FileNotFoundError,
            msgspec.DecodeError,
        ) as error:
            raise RefusedError(f"{source} is not a whole backup of a pool: {error}") from None
    if manifest.format > FORMAT:
        raise RefusedError(f"{source} is from Roost {manifest.release}, which is later than this one")
    (staged.root / _MANIFEST).unlink()
    return manifest


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    """By hand, as Debian 12's Python (3.11.2) has no extraction filters."""
    path = root / member.name
    if not (member.isdir() or member.isfile()) or not path.resolve().is_relative_to(root.resolve()):
        raise tarfile.TarError(f"{member.name!r} does not belong in one")
    (path if member.isdir() else path.parent).mkdir(0o700, parents=True, exist_ok=True)
    if contents := archive.extractfile(member):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            shutil.copyfileobj(contents, file)
