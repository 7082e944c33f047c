"""Jobs' checkpoints, in the shadow's own folder. One counts once it is whole, and replaces the last."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from roost.runtime.files import sync_folder
from roost.wire.jobs import AttemptId


class Spool:
    def __init__(self, root: Path, attempt: AttemptId, submitted: object) -> None:
        # Cluster ids start again in a new queue.
        self.folder = root / f"{attempt.cluster}.{attempt.proc}.{attempt.node}.{submitted}"
        self._attempt = attempt.number

    def latest(self) -> str | None:
        whole = [path for path in self.folder.glob("*.*") if path.suffix != ".new"]
        return max(map(str, whole), default=None)

    def draft(self, number: int) -> Path:
        return self.folder / f"{self._attempt:010}.{number:010}.new"

    def complete(self, number: int) -> None:
        draft = self.draft(number)
        whole = draft.with_suffix("")
        if not whole.exists():
            draft.mkdir(parents=True, exist_ok=True)
            draft.rename(whole)
        sync_folder(self.folder)
        for older in self.folder.iterdir():
            if older.name < whole.name:
                shutil.rmtree(older, ignore_errors=True)


def spooled_jobs(root: Path) -> Iterator[tuple[AttemptId, Path]]:
    for folder in root.glob("*.*.*.*"):
        cluster, proc, *_ = folder.name.split(".")
        yield AttemptId(int(cluster), int(proc), 0), folder
