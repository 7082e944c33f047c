"""Checks of the files that jobs name, and the disk space that those take. Nothing is created."""

import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain

from roost.formats.errors import FormatError
from roost.formats.late import LATE_MARKER
from roost.formats.submit import values
from roost.formats.submit.columns import Column, Varying, distinct, each
from roost.formats.submit.draft import Draft
from roost.formats.submit.program import NO_FILE, joined
from roost.wire.tracking import WORKFLOW_ATTRIBUTE

_SHEBANG_BYTES = 256
# Past this many names in one folder, listing it is quicker than asking about each.
_LIST_FOLDER_FROM = 100


def check_files(draft: Draft) -> None:
    for folder in _known(distinct(draft["Iwd"])):
        with draft.about("initialdir"):
            if not os.path.isdir(folder):
                raise FormatError(f"there is no folder {folder}")
    executable = inputs = 0
    checking = draft.setting("skip_filechecks") is not True and not draft.context.dry_run
    with _checking(draft, "executable"):
        local = each(lambda kind: checking and kind in (values.LOCAL, values.SCHEDULER), draft["JobUniverse"])
        paths = each(_own_executable, draft["Cmd"], draft["TransferExecutable"], local, draft["Iwd"])
        if draft[WORKFLOW_ATTRIBUTE] is not True:
            executable = max(map(_executable_kib, _known(distinct(paths))), default=0)
    with _checking(draft, "input"):
        inputs += _largest_input_kib(draft, _on_submit_host(draft, "In"), checking, is_list=False)
    with _checking(draft, "transfer_input_files"):
        inputs += _largest_input_kib(draft, draft["TransferInput"], checking, is_list=True)
    if checking:
        _check_destinations(draft)
    draft["ExecutableSize"] = executable
    draft.default("ImageSize", executable)
    draft.default("DiskUsage", max(executable + inputs, 1))
    draft["TransferInputSizeMB"] = -(-(executable + inputs) // values.KIB)


@contextmanager
def _checking(draft: Draft, command: str) -> Iterator[None]:
    with draft.about(command):
        try:
            yield
        except FormatError as error:
            if draft.setting("skip_filechecks") != "warn":
                raise
            draft.warn(command, error.cause)


def _known_path(path: str) -> str | None:
    """The path, if it means something on this host before the job is matched. Node 0 stands for all."""
    if path == NO_FILE or LATE_MARKER in path or values.url_scheme(path):
        return None
    return path.replace(values.NODE_PLACEHOLDER, "0")


def _known(paths: Iterable[str | None]) -> list[str]:
    given = list(filter(None, paths))
    text = "\0".join(given)
    if any(mark in text for mark in (NO_FILE, LATE_MARKER, "://", values.NODE_PLACEHOLDER)):
        return list(filter(None, map(_known_path, given)))
    return given


def _on_submit_host(draft: Draft, stream: str) -> Varying[str | None]:
    transferred = draft[f"Transfer{stream}"]
    if transferred is None:
        return draft[stream]
    return each(lambda path, transferred: None if transferred is False else path, draft[stream], transferred)


def _own_executable(path: str, transferred: bool | None, local: bool, folder: str) -> str | None:
    """None if the program is another machine's to provide."""
    return joined(folder, path) if path and (local or transferred is not False) else None


def _executable_kib(path: str) -> int:
    try:
        status = os.stat(path)
    except OSError as error:
        hint = "; its arguments belong in `arguments`" if " " in os.path.basename(path) else ""
        if found := shutil.which(os.path.basename(path)):
            hint = f"; PATH is not searched, so for the program there write `executable = {found}`"
        raise FormatError(f"cannot find {path}: {error.strerror}{hint}") from None
    if not stat.S_ISREG(status.st_mode):
        raise FormatError(f"{path} is not a file")
    if not status.st_size:
        raise FormatError(f"{path} is empty")
    with suppress(OSError), open(path, "rb") as file:  # a program may be executable but not readable
        first_line = file.readline(_SHEBANG_BYTES)
        if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
            raise FormatError(f"{path} has Windows line endings, so it cannot run; convert it with dos2unix")
    return _kib(status.st_size)


def _by_folder(
    folders: Varying[str], entries: Varying[str | None]
) -> Iterable[tuple[str, Iterable[str | None]]]:
    """Each initialdir, with what its jobs name."""
    if not isinstance(folders, Column):
        return [(folders, distinct(entries))]
    if not isinstance(entries, Column):
        return [(folder, [entries]) for folder in distinct(folders)] if _known([entries]) else []
    grouped = defaultdict(list)
    for folder, entry in dict.fromkeys(zip(folders, entries, strict=True)):
        grouped[folder].append(entry)
    return grouped.items()


def _largest_input_kib(draft: Draft, entries: Varying[str | None], must_exist: bool, *, is_list: bool) -> int:
    """One figure for all the jobs, so that they stay alike to the matchmaker."""

    @cache
    def size(path: str) -> int:
        try:
            status = os.stat(path)
        except OSError as error:
            if not must_exist:
                return 0
            hint = "; wildcards are not expanded here" if "*" in path else ""
            raise FormatError(f"cannot find {path}: {error.strerror}{hint}") from None
        if must_exist and not os.access(path, os.R_OK):
            raise FormatError(f"you may not read {path}")
        if not stat.S_ISDIR(status.st_mode):
            return _kib(status.st_size)
        if must_exist and not is_list:
            raise FormatError(f"{path} is a folder")
        return _folder_kib(path)

    largest = 0
    for folder, texts in _by_folder(draft["Iwd"], entries):
        lists = [text.split(",") if is_list else [text] for text in texts if text]
        if not must_exist:  # like HTCondor, go by the first job
            lists = lists[:1]
        sizes = {
            name: size(os.path.join(base, path))
            for base in _known([folder])
            for name in dict.fromkeys(chain.from_iterable(lists))
            if (path := _known_path(name))
        }
        totals = (sum(filter(None, map(sizes.get, names))) for names in lists) if sizes else ()
        largest = max(largest, max(totals, default=0))
        if not must_exist:
            break
    return largest


def _folder_kib(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += _kib(os.lstat(os.path.join(parent, name)).st_size)
    return total


def _kib(size: int) -> int:
    return -(-size // values.KIB)


def _check_destinations(draft: Draft) -> None:
    for command, paths in (
        ("log", draft["UserLog"]),
        ("output", _on_submit_host(draft, "Out")),
        ("error", _on_submit_host(draft, "Err")),
    ):
        with _checking(draft, command):
            names_in: dict[str, list[str]] = defaultdict(list)
            for iwd, entries in _by_folder(draft["Iwd"], paths):
                for base in _known([iwd]):
                    for folder, names in _split_paths(_known(entries)).items():
                        names_in[os.path.join(base, folder)] += names
            for folder, names in names_in.items():
                _check_writable(folder, names)


def _split_paths(paths: list[str]) -> dict[str, list[str]]:
    names_in = defaultdict(list)
    for path in paths:
        folder, slash, name = path.rpartition("/")
        names_in[folder + slash].append(name)
    return names_in


def _check_writable(folder: str, names: list[str]) -> None:
    if not os.path.isdir(folder):
        raise FormatError(f"there is no folder {folder.rstrip('/')} to hold {names[0]}; create it first")
    wanted = set(names)
    if len(wanted) >= _LIST_FOLDER_FROM and os.access(folder, os.R_OK):
        existing = wanted.intersection([*os.listdir(folder), "", ".", ".."])
    else:
        existing = {name for name in wanted if os.path.exists(folder + name)}
    if len(existing) < len(wanted) and not os.access(folder, os.W_OK | os.X_OK):
        raise FormatError(f"you may not create files in {folder}")
    for name in sorted(existing):
        if os.path.isdir(folder + name):
            raise FormatError(f"{folder + name} is a folder; name a file")
        if not os.access(folder + name, os.W_OK):
            raise FormatError(f"you may not write {folder + name}")
