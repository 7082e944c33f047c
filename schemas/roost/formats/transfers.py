"""HTCondor's file transfer rules: what a job's ad says goes where. Both ends of a transfer read them here."""

import errno
import os
import stat
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote, urlsplit

from roost import classad
from roost.classad import Expr, Value
from roost.formats.late import LATE_MARKER, expand_late
from roost.formats.submit.values import file_names, remaps, url_scheme, words
from roost.wire.jobs import Attributes
from roost.wire.transfer import Output

# What the job's streams are called in its sandbox.
STDOUT = "_condor_stdout"
STDERR = "_condor_stderr"
_TO_WIRE = {0xDC00 + byte: 0x10FE00 + byte for byte in range(128, 256)}
_FROM_WIRE = {letter: escape for escape, letter in _TO_WIRE.items()}


class MatchedJob:
    """A job's ad beside its slot's. Keys are in lower case."""

    def __init__(self, ad: Attributes, machine_ad: Attributes) -> None:
        self.lookup = dict(zip(map(str.lower, ad), ad.values(), strict=True)).get
        self.machine_ad = machine_ad

    def value(self, key: str) -> Value | None:
        found = self.lookup(key)
        if isinstance(found, Expr):
            return classad.evaluate(found, self, classad.ClassAd(self.machine_ad))
        return found

    def text(self, key: str) -> str:
        """With `$$()` filled in; empty unless the attribute is a string."""
        found: Value | Expr | None = self.lookup(key)
        if found is None:
            return ""
        if not isinstance(found, str) and not isinstance(found := self.value(key), str):
            return ""
        return self.filled_in(found) if LATE_MARKER in found else found

    def filled_in(self, text: str) -> str:
        return expand_late(text, self, classad.ClassAd(self.machine_ad))


class Transfers:
    def __init__(self, job: MatchedJob) -> None:
        self._job = job
        self._preserving = job.value("preserverelativepaths") is True

    @cached_property
    def iwd(self) -> str:
        return self._job.text("iwd")

    @cached_property
    def executable(self) -> str:
        """Empty if it is the worker's own."""
        return "" if self._job.value("transferexecutable") is False else self._job.text("cmd")

    @cached_property
    def plugins(self) -> dict[str, str]:
        """The job's own programs, by the URL scheme that each handles."""
        entries = (entry.partition("=") for entry in self._job.text("transferplugins").split(";"))
        return {scheme.lower(): path.strip() for schemes, _, path in entries for scheme in words(schemes)}

    @cached_property
    def inputs(self) -> list[tuple[str, str]]:
        """Each path or URL, with its place in the sandbox."""
        image = self._job.text("containerimagefullpath")
        listed = [n.rstrip("/") if n == image else n for n in file_names(self._job.text("transferinput"))]
        flat = [*self.plugins.values(), self._stream("in"), self.executable]
        placed = [(name, _place(name, self._preserving)) for name in listed]
        return placed + [(name, _place(name, False)) for name in flat if name]

    @cached_property
    def stdin(self) -> str:
        """Its place in the sandbox, if it is transferred."""
        return _place(self._stream("in"), False)

    @cached_property
    def stream_names(self) -> dict[str, str]:
        """For "out" and "err", where they are transferred: the name in the sandbox. They may share one."""
        out, err = (path and os.path.join(self.iwd, path) for path in map(self._stream, ("out", "err")))
        shared = out and os.path.normpath(out) == os.path.normpath(err)
        return {
            key: name
            for key, name in (("out", out and STDOUT), ("err", STDOUT if shared else err and STDERR))
            if name
        }

    @cached_property
    def streams(self) -> dict[str, str]:
        """Each stream's name in the sandbox, with its path on the submit host."""
        return {name: self._stream(key) for key, name in self.stream_names.items()}

    @cached_property
    def streamed(self) -> list[str]:
        return sorted(
            {name for key, name in self.stream_names.items() if self._job.value(f"stream{key}") is True}
        )

    @cached_property
    def outputs(self) -> list[str] | None:
        """None for whatever is new at the top of the sandbox."""
        return self._listed("transferoutput")

    @cached_property
    def checkpoint_files(self) -> list[str] | None:
        return self._listed("transfercheckpoint") or self.outputs

    @cached_property
    def saves_checkpoints(self) -> bool:
        return self.saves_on_eviction or self._job.lookup("successcheckpointexitcode") is not None

    @cached_property
    def saves_on_eviction(self) -> bool:
        return self._job.text("whentotransferoutput").upper() == "ON_EXIT_OR_EVICT"

    def limit_bytes(self, direction: str) -> float:
        limit = self._job.value(f"maxtransfer{direction}mb")
        return limit * 2**20 if isinstance(limit, int | float) and limit >= 0 else float("inf")

    def destination(self, output: Output, is_folder: bool) -> tuple[str, list[str]]:
        """A path or URL that the job named, and the names below it that the worker chose.

        ValueError for an output that the job did not ask for.
        """
        origin, relative = output.origin, output.relative
        below = parts_of(relative)
        if origin in self.streams and not below and not is_folder:
            return self.streams[origin], []
        if origin not in self._origins or not (origin or (len(below) == 1 and not is_folder)):
            raise ValueError("the job names no such output")
        named = _place(origin, self._preserving)
        # A remap may name it as it is listed, or as it would arrive. A folder's applies to all within it.
        renames = self._renames | {named: self._renames[origin]} if origin in self._renames else self._renames
        whole = [*filter(None, named.split("/")), *below]
        for length in range(len(whole) if renames else 0, 0, -1):
            if target := renames.get("/".join(whole[:length])):
                fixed, below = (
                    whole[length : len(whole) - len(below)],
                    below[max(0, len(below) - len(whole) + length) :],
                )
                if target.endswith("/") and length == len(whole) and not is_folder:
                    fixed = whole[-1:]
                named = os.path.join(target, *fixed)
                break
        if self._prefix and not url_scheme(named):
            named = f"{self._prefix.rstrip('/')}/{named.lstrip('/')}"
        return named, below

    @cached_property
    def _origins(self) -> frozenset[str]:
        return frozenset([""] if self.outputs is None else self.outputs)

    @cached_property
    def _prefix(self) -> str:
        return self._job.text("outputdestination")

    @cached_property
    def _renames(self) -> dict[str, str]:
        return {name.rstrip("/"): target for name, target in remaps(self._job.text("transferoutputremaps"))}

    def _listed(self, key: str) -> list[str] | None:
        return None if self._job.lookup(key) is None else list(dict.fromkeys(file_names(self._job.text(key))))

    def _stream(self, key: str) -> str:
        path = self._job.text(key)
        return "" if path == os.devnull or self._job.value(f"transfer{key}") is False else path


def parts_of(relative: str) -> list[str]:
    """ValueError for a path that could lead anywhere but down."""
    parts = relative.split("/") if relative else []
    if "\0" in relative or not {"", ".", ".."}.isdisjoint(parts):
        raise ValueError("the name leads out of its folder")
    return parts


def is_within(name: str) -> bool:
    return not os.path.isabs(name) and ".." not in name.split("/")


def _place(name: str, preserving: bool) -> str:
    """Where a listed name goes at the other end. With a final slash, a folder stands for its contents."""
    if url_scheme(name):
        parts = urlsplit(name)
        name = unquote(parts.netloc + parts.path)
    elif preserving and is_within(name):
        return "" if (place := os.path.normpath(name)) == "." else place
    last = os.path.basename(name)
    return "" if last in (".", "..") else last


def walk(source: str, place: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, str, os.stat_result]]:
    """Each file and folder with its place, folders before what they hold. Links are followed."""
    status = os.stat(source)
    if is_folder(status):
        identity = hash((status.st_dev, status.st_ino))
        if identity in above:
            raise OSError(errno.ELOOP, "a link leads back to a folder above it", source)
        yield source, place, status
        for name in sorted(os.listdir(source)):
            yield from walk(os.path.join(source, name), os.path.join(place, name), (*above, identity))
    elif stat.S_ISREG(status.st_mode):
        yield source, place, status
    elif not above:
        # Within a folder, sockets and pipes are passed over.
        raise OSError(errno.EINVAL, "it is neither a file nor a folder", source)


def is_folder(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode)


def for_wire(name: str) -> str:
    """A file's name need not be UTF-8, but a message must be. Other bytes travel as private-use letters."""
    return name if name.isascii() else name.translate(_TO_WIRE)


def from_wire(name: str) -> str:
    return name if name.isascii() else name.translate(_FROM_WIRE)


def cause_of(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return for_wire(error.strerror + (f" ({error.filename})" if isinstance(error.filename, str) else ""))
    return for_wire(str(error))
