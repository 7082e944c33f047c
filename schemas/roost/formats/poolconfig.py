"""A host's copy of the pool's configuration. Its first line is the note of its revision."""

import re
from pathlib import Path

from roost.wire.membership import PoolConfig

_NOTE = "# Revision {} of the pool's configuration. `roost config push` changes it; edits here are lost.\n"


def copy_of(config: PoolConfig) -> bytes:
    return (_NOTE.format(config.revision) + config.text).encode()


def revision_in(path: Path) -> int:
    found = re.match(rb"# Revision (\d+)", path.read_bytes()) if path.exists() else None
    return int(found[1]) if found else 0
