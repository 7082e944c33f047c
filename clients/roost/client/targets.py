"""The ways in which a caller may name jobs."""

import re
from collections.abc import Iterable, Sequence

from roost.wire.errors import RefusedError
from roost.wire.jobs import JobId
from roost.wire.queue import MAX_ID, Selection, Target


class Handle:
    """What the job objects of both faces have in common."""

    def __init__(self, id: Target, jobs: int, warnings: Sequence[str]) -> None:
        self.id = id
        self.cluster = id.cluster
        self.jobs = jobs
        self.warnings = list(warnings)

    def __str__(self) -> str:
        return str(self.id)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Handle) and self.id == other.id

    def __hash__(self) -> int:
        return hash(self.id)

    def __len__(self) -> int:
        return self.jobs

    def _member(self, index: int) -> Target:
        if not -self.jobs <= index < self.jobs:
            raise IndexError(f"{self} has no job number {index}")
        return Target(self.cluster, index % self.jobs) if self.id.proc is None else self.id


# A cluster, or one job: 12, "12", "12.3", JobId(12, 3), or what `submit` gave.
OneId = int | str | JobId | Target | Handle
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
