"""The Standard Workload Format of the Parallel Workloads Archive: a line for each job, of 18 numbers."""

import gzip
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

from roost.formats.errors import FormatError, Location, excerpt
from roost.simulate.workload import Room, TracedJob
from roost.wire.simulation import MAX_MACHINES, Hardware

_FIELDS = 18
_LONGEST_LINE = 1 << 20
_LARGEST_NUMBER = 1e15
_LONGEST_SECONDS = 1e10
_SIZE = re.compile(r";\s*Max(Nodes|Procs)\s*:\s*(\d{1,9})\b", re.IGNORECASE)
# A job that ran in parts has a line for each, beside the one that sums them up.
_PARTIAL_STATUSES = (2, 3, 4)


def machines_of(path: str) -> list[Hardware]:
    header = takewhile(lambda line: line.startswith(";"), (line for _, line in _lines(path)))
    sizes = {found[1].lower(): int(found[2]) for line in header if (found := _SIZE.match(line))}
    cores = sizes.get("procs") or sizes.get("nodes")
    if not cores:
        raise FormatError("its header has no MaxProcs or MaxNodes; give --machines", Location(path))
    count = min(sizes.get("nodes") or cores, cores)
    if count > MAX_MACHINES:
        raise FormatError(
            f"it has over {MAX_MACHINES:,} machines; give fewer with --machines", Location(path)
        )
    each, spare = divmod(cores, count)
    return [kind for kind in (Hardware(spare, each + 1), Hardware(count - spare, each)) if kind.count]


def jobs_of(path: str, left_out: Counter[str]) -> Iterator[TracedJob]:
    for location, line in _lines(path):
        if line.startswith(";"):
            continue
        numbers = _numbers(line, location)
        submitted, wait, seconds, given, _, used_kib, asked, limit, asked_kib, status, user = numbers[1:12]
        cores = int(asked if asked >= 1 else given)
        if max(submitted, wait, seconds, limit) > _LONGEST_SECONDS:
            raise FormatError(f"a time must be at most {_LONGEST_SECONDS:,.0f} seconds", location)
        if status in _PARTIAL_STATUSES:
            continue
        if submitted < 0 or seconds < 0 or cores < 1:
            left_out["with no submit time, run time or processors"] += 1
            continue
        memory_mb = max(1, math.ceil(cores * (asked_kib if asked_kib > 0 else used_kib) / 1024))
        yield TracedJob(
            submitted,
            seconds,
            f"user{int(user)}" if user >= 0 else "unknown",
            Room(cores, memory_mb),
            limit_seconds=limit if limit > 0 else None,
            recorded_wait=wait if wait >= 0 else None,
        )


def _numbers(line: str, location: Location) -> list[float]:
    """Some sites add fields of their own, which are passed over."""
    words = line.split(maxsplit=_FIELDS)[:_FIELDS]
    if len(words) < _FIELDS:
        raise FormatError(f"a job's line has {_FIELDS} fields, and this has {len(words)}", location)
    numbers = []
    for word in words[:12]:
        try:
            numbers.append(number := float(word))
        except ValueError:
            number = math.nan
        if not abs(number) < _LARGEST_NUMBER:
            raise FormatError(f"{excerpt(word)} is not a number that a trace can have", location)
    return numbers


def _lines(path: str) -> Iterator[tuple[Location, str]]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    try:
        # Only comments have anything but ASCII, in whatever encoding their site used.
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise FormatError("this line is too long for a trace", Location(path, number))
                if line := line.strip():
                    yield Location(path, number), line
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(
            f"cannot read it: {getattr(error, 'strerror', '') or error}", Location(path)
        ) from None
