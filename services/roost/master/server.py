"""The configuration of the pool's own nats-server: loopback only, synced, and with a login for everyone."""

import secrets
import socket
from collections.abc import Iterable
from pathlib import Path

import msgspec

from roost.runtime.files import replace_durably
from roost.wire.addresses import Address
from roost.wire.logins import Credentials, rights_of

_HOST = "127.0.0.1"
# Enough for the largest message to wait for a busy reader.
_MAX_PENDING_BYTES = 256 << 20


class ServerSetup:
    """Passwords last for one life of the master, so a stale credentials file opens nothing."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.config_file = folder / "server.conf"
        self._store = folder / "store"
        self._passwords: dict[Address, str] = {}
        with socket.create_server((_HOST, 0)) as probe:
            self.address: tuple[str, int] = probe.getsockname()

    def credentials(self, login: Address) -> Credentials:
        return Credentials([f"nats://{_HOST}:{self.address[1]}"], login, self._passwords[login])

    def write(self, logins: Iterable[Address]) -> None:
        self._passwords = {login: self._passwords.get(login) or secrets.token_hex(24) for login in logins}
        users = [
            {"user": login.tokens, "password": password, "permissions": rights_of(login)}
            for login, password in self._passwords.items()
        ]
        config = {
            "host": _HOST,
            "port": self.address[1],
            "max_pending": _MAX_PENDING_BYTES,
            "jetstream": {"store_dir": str(self._store), "sync_interval": "always"},
            "authorization": {"users": users, "timeout": 10},
        }
        replace_durably(self.config_file, msgspec.json.format(msgspec.json.encode(config)))
