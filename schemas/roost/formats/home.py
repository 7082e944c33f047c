"""Where a pool keeps things on one host: the layout of ROOST_HOME."""

import os
import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Self

_HOST = re.sub(r"[^\w.-]", "_", socket.gethostname(), flags=re.ASCII)


class Home(NamedTuple):
    root: Path

    @classmethod
    def locate(cls, environ: Mapping[str, str] = os.environ) -> Self:
        chosen = environ.get("ROOST_HOME")
        state = environ.get("XDG_STATE_HOME") or "~/.local/state"
        return cls(Path(os.path.abspath(os.path.expanduser(chosen or f"{state}/roost"))))

    @property
    def host(self) -> str:
        return _HOST

    @property
    def hosts(self) -> Path:
        return self.root / "hosts"

    @property
    def joined(self) -> bool:
        """Whether it belongs to a pool that is run elsewhere."""
        return self.hosts.is_dir()

    @property
    def local(self) -> Path:
        """This host's own part. A home that has joined a pool may be shared by many, over NFS."""
        return self.hosts / self.host if self.joined else self.root

    @property
    def config_file(self) -> Path:
        return self.root / "roost.conf"

    @property
    def pool_config_file(self) -> Path:
        """This host's copy of the configuration that the pool distributes."""
        return self.local / "pool.conf"

    @property
    def key_file(self) -> Path:
        return self.root / "pool.key"

    @property
    def user_file(self) -> Path:
        return self.root / "user.json"

    @property
    def worker_file(self) -> Path:
        return self.local / "worker.json"

    @property
    def launch_file(self) -> Path:
        """What the last `roost up` was told on its command line."""
        return self.local / "launch.json"

    @property
    def credentials_file(self) -> Path:
        return self.local / "credentials.json"

    @property
    def lock_file(self) -> Path:
        """Locked by the master for as long as it lives."""
        return self.local / "master.lock"

    @property
    def master_socket(self) -> Path:
        return self.local / "master.sock"

    @property
    def logs(self) -> Path:
        return self.local / "logs"

    @property
    def runs(self) -> Path:
        """Where `roost run` keeps a command's output while it lasts."""
        return self.local / "runs"

    def starters(self, machine: str) -> Path:
        """Holds something only while that worker has a starter, or a result to report."""
        return self.data("startd", machine) / "starters"

    def data(self, role: str, name: str = "") -> Path:
        """The private folder of one daemon."""
        return self.local / role / name
