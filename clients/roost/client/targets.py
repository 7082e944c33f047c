"""The ways in which a caller may name jobs."""

import re
from collections.abc import Iterable

from roost.wire.errors import RefusedError
from roost.wire.jobs import JobId
from roost.wire.queue import MAX_ID, Selection, Target

# A cluster, or one job: 12, "12", "12.3" or JobId(12, 3).
OneId = int | str | JobId | Target
Ids = OneId | Iterable[OneId]

_ID = re.compile(r"(\d{1,10})(?:\.(\d{1,10})?)?", re.ASCII)


def target(name: OneId) -> Target:
    found = _ID.fullmatch(str(name).strip())
    if found is None or max(int(found[1]), int(found[2] or 0)) > MAX_ID:
        raise RefusedError(f"{str(name)[:40]!r} is not a job id, such as 12 or 12.3")
    return Target(int(found[1]), None if found[2] is None else int(found[2]))


def targets(ids: Ids) -> list[Target]:
    return [target(ids)] if isinstance(ids, OneId) else list(map(target, ids))


def selection(ids: Ids | None, constraint: str | None) -> Selection:
    return Selection(None if ids is None else targets(ids), constraint)
