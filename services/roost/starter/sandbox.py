"""File transfer on a shared file system: filling a job's sandbox and emptying it, by copying.

`fill` and `empty` yield before each step, saying how many bytes it will move. The starter takes small steps
itself and leaves the rest to a child, which may be stopped or killed at any point.
"""

import errno
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import unquote, urlsplit

from roost.formats.submit.values import file_names, remaps, url_scheme
from roost.starter.job import Job, JobError
from roost.starter.scratch import JOB_AD, MACHINE_AD
from roost.wire.jobs import HoldCode

_DOWNLOAD_SILENCE_SECONDS = 300

Steps = Iterator[float]
# For each file at the top of a sandbox, what changes when it is written.
Listing = dict[str, tuple[int, int, int]]


def list_files(scratch: str) -> Listing:
    with os.scandir(scratch) as entries:
        found = {entry.name: entry.stat() for entry in entries if entry.is_file()}
    return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in found.items()}


def fill(job: Job, scratch: str) -> Steps:
    iwd, program = job.text("iwd"), job.text("cmd")
    preserving = job.value("preserverelativepaths") is True
    for name in file_names(job.text("transferinput")):
        yield from _bring(name, iwd, scratch, preserving)
    stdin = job.text("in")
    if job.value("transferin") is not False and os.path.isfile(os.path.join(iwd, stdin)):
        yield from _bring(stdin, iwd, scratch, preserving=False)
    if job.value("transferexecutable") is not False:
        yield from _bring(program, iwd, scratch, preserving=False)
        with _holding(HoldCode.INPUT_TRANSFER, f"cannot make {program} executable"):
            os.chmod(os.path.join(scratch, os.path.basename(program)), 0o755)


def empty(job: Job, scratch: str, inputs: Listing) -> Steps:
    """Copies all that it can, and then raises the first failure."""
    iwd = job.text("iwd")
    preserving = job.value("preserverelativepaths") is True
    with _holding(HoldCode.OUTPUT_TRANSFER, "cannot find the job's output files"):
        renames = {name.rstrip("/"): target for name, target in remaps(job.text("transferoutputremaps"))}
        if job.lookup("transferoutput") is not None:
            # Those are in their places already.
            streams = {os.path.basename(job.text(stream)) for stream in ("out", "err")}
            names = file_names(job.text("transferoutput"))
            names = [name for name in names if name not in streams or os.path.exists(f"{scratch}/{name}")]
        else:
            ours = (JOB_AD, MACHINE_AD, os.path.basename(job.text("cmd")))
            written = list_files(scratch).items()
            names = sorted(name for name, mark in written if inputs.get(name) != mark and name not in ours)
    failures = []
    for name in names:
        try:
            with _holding(HoldCode.OUTPUT_TRANSFER, f"cannot transfer output {name}"):
                place = _place(name, preserving)
                # A remap may name it as it is listed, or as it would arrive.
                own = renames | {place: renames[name]} if name in renames else renames
                for source, relative in _walk(os.path.join(scratch, name), place):
                    yield os.path.getsize(source)
                    _deliver(source, _renamed(relative, own), iwd, os.path.basename(relative))
        except JobError as error:
            failures.append(error)
    if failures:
        raise failures[0]


@contextmanager
def _holding(code: HoldCode, doing: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        about = f" ({error.filename})" if isinstance(error, OSError) and error.filename else ""
        raise JobError(code, doing + about, error) from None


def _place(name: str, preserving: bool) -> str:
    """Where a listed name goes at the other end. With a final slash, a folder stands for its contents."""
    if preserving and not os.path.isabs(name) and ".." not in name.split("/"):
        return os.path.normpath(name)
    last = os.path.basename(name)
    return "" if last in (".", "..") else last


def _walk(
    source: str, place: str, skipping: str = "", above: tuple[str, ...] = ()
) -> Iterator[tuple[str, str]]:
    """Each file and folder with its place, folders before what they hold."""
    yield source, place
    if os.path.isdir(source):
        real = os.path.realpath(source)
        if skipping and real == os.path.realpath(skipping):
            return
        if real in above:
            raise OSError(errno.ELOOP, "a link leads back to a folder above it", source)
        for name in sorted(os.listdir(source)):
            path = os.path.join(source, name)
            # Sockets and pipes cannot be copied; a broken link is reported when it is.
            if os.path.isfile(path) or os.path.isdir(path) or not os.path.exists(path):
                yield from _walk(path, os.path.join(place, name), skipping, (*above, real))


def _bring(name: str, iwd: str, scratch: str, preserving: bool) -> Steps:
    with _holding(HoldCode.INPUT_TRANSFER, f"cannot transfer input {name}"):
        scheme = url_scheme(name)
        if scheme in ("http", "https"):
            yield math.inf
            _download(name, os.path.join(scratch, os.path.basename(unquote(urlsplit(name).path))))
            return
        name = _local_path(name)
        # The sandbox may lie within the folder that is being copied.
        for source, place in _walk(os.path.join(iwd, name), _place(name, preserving), skipping=scratch):
            target = os.path.join(scratch, place)
            yield os.path.getsize(source)
            if os.path.isdir(source):
                os.makedirs(target, exist_ok=True)
                continue
            if "/" in place:
                os.makedirs(os.path.dirname(target), exist_ok=True)
            # It may be listed twice, and read-only.
            with suppress(FileNotFoundError):
                os.unlink(target)
            shutil.copy(source, target)


def _download(url: str, target: str) -> None:
    # Slow to import, and few jobs need it.
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_DOWNLOAD_SILENCE_SECONDS) as response, open(target, "wb") as file:
            shutil.copyfileobj(response, file)
            if response.length:
                raise OSError(errno.EIO, f"the server hung up with {response.length:,} bytes still to send")
    except HTTPException as error:
        raise OSError(errno.EIO, repr(error)) from None
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error)) from None


def _local_path(name: str) -> str:
    scheme = url_scheme(name)
    if scheme not in (None, "file"):
        raise OSError(errno.EPROTONOSUPPORT, f"this machine cannot do that with {scheme}:// URLs")
    return unquote(urlsplit(name).path) if scheme else name


def _renamed(relative: str, renames: dict[str, str]) -> str:
    """A folder's new name applies to all within it."""
    folder, name = os.path.split(relative)
    return renames.get(relative) or (os.path.join(_renamed(folder, renames), name) if folder else relative)


def _deliver(source: str, destination: str, iwd: str, name: str) -> None:
    target = os.path.join(iwd, _local_path(destination))
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        return
    if target.endswith("/"):
        target += name
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.path.exists(target) and not os.path.isfile(target):
        shutil.copyfile(source, target)  # /dev/null, or the error that a folder is in the way
    else:
        _replace(source, os.path.realpath(target))


def _replace(source: str, target: str) -> None:
    """A copy that fails leaves an older file of that name as it was."""
    draft = os.path.join(os.path.dirname(target), f".roost-{os.urandom(6).hex()}")
    try:
        shutil.copyfile(source, draft)
        # The sandbox is cleared next, and with it the only other copy.
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        shutil.copymode(source, draft)
        os.replace(draft, target)
    except OSError as error:
        with suppress(OSError):
            os.unlink(draft)
        if error.filename == draft:
            error.filename = target
        raise
