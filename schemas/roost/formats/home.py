"""Where a pool keeps things on one host: the layout of ROOST_HOME."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self


class Home(NamedTuple):
    root: Path

    @classmethod
    def locate(cls, environ: Mapping[str, str] = os.environ) -> Self:
        chosen = environ.get("ROOST_HOME")
        state = environ.get("XDG_STATE_HOME") or "~/.local/state"
        return cls(Path(os.path.abspath(os.path.expanduser(chosen or f"{state}/roost"))))

    @property
    def config_file(self) -> Path:
        return self.root / "roost.conf"

    @property
    def launch_file(self) -> Path:
        """What the last `roost up` was told on its command line."""
        return self.root / "launch.json"

    @property
    def credentials_file(self) -> Path:
        return self.root / "credentials.json"

    @property
    def lock_file(self) -> Path:
        """Locked by the master for as long as it lives."""
        return self.root / "master.lock"

    @property
    def master_socket(self) -> Path:
        return self.root / "master.sock"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def runs(self) -> Path:
        """Where `roost run` keeps a command's output while it lasts."""
        return self.root / "runs"

    def starters(self, machine: str) -> Path:
        """Holds something only while that worker has a starter, or a result to report."""
        return self.data("startd", machine) / "starters"

    def data(self, role: str, name: str = "") -> Path:
        """The private folder of one daemon."""
        return self.root / role / name
