"""Turns what a caller gives into a description of jobs, in the caller's surroundings."""

import os
import shutil
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from roost.formats.home import Home
from roost.formats.settings.sources import account_name, home_config, last_launch
from roost.formats.submit import SubmitContext, escape, literal_arguments, literal_environment
from roost.wire.errors import RefusedError


def context_for(home: Home, dry_run: bool = False) -> SubmitContext:
    config = home_config(home, last_launch(home), "SUBMIT")
    return SubmitContext(Path.cwd(), os.environ, account_name(), int(time.time()), config, dry_run)


def command_job(argv: Sequence[str], environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Submit commands that run exactly this, here, with these variables."""
    # Not resolved: a virtualenv's python is a link, and is that environment's only under its own name.
    program = shutil.which(argv[0], path=environment.get("PATH", os.defpath))
    if program is None:
        cause = "is not executable" if os.path.isfile(argv[0]) and os.sep in argv[0] else "was not found"
        raise RefusedError(f"the command {argv[0]!r} {cause}")
    return {
        "executable": escape(os.path.abspath(program)),
        "arguments": literal_arguments(argv[1:]),
        "environment": literal_environment(environment),
        "should_transfer_files": "no",
    }
