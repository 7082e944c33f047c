"""What a submission is read against, and what comes of it."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from roost.classad import AdTable
from roost.formats.config import Config, load_config

MAX_JOBS = 1_000_000


class SubmitContext(NamedTuple):
    """The submitter's surroundings. A dry run checks only the files that HTCondor's checks."""

    cwd: Path
    environ: Mapping[str, str]
    owner: str
    now: float
    config: Config | None = None
    dry_run: bool = False

    @property
    def site(self) -> Config:
        """The configuration, or the built-in one if none was given."""
        return self.config or _built_in_config()


class Submission(NamedTuple):
    """Row i of the table is the job with ProcId i."""

    table: AdTable
    warnings: list[str]


@cache
def _built_in_config() -> Config:
    return load_config(None, environ={})
