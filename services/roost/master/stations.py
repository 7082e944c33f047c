"""What a host is to its pool: which daemons it runs, and how they log in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from pathlib import Path

import anyio.from_thread
import anyio.to_thread
import msgspec
from msgspec.structs import replace

from roost.formats.endpoints import Endpoint
from roost.formats.home import Home
from roost.formats.memberships import memberships
from roost.formats.mounts import network_file_system
from roost.formats.settings.host import HostSettings
from roost.formats.settings.registry import RegistrySettings
from roost.formats.settings.sources import account_name
from roost.master.program import find_nats_server
from roost.master.server import ServerSetup
from roost.runtime.files import replace_durably
from roost.wire.addresses import (
    COLLECTOR,
    DAGMAN,
    NEGOTIATOR,
    REGISTRAR,
    SCHEDD,
    Address,
    Role,
    local_machine_of,
    shadow_of,
)
from roost.wire.errors import RoostError
from roost.wire.host import Launch, Pace, Standing
from roost.wire.keys import PoolKey
from roost.wire.logins import Credentials, Trust

Daemons = dict[Address, msgspec.Struct]


class Station(ABC):
    # The login with which the master hears of the pool's configuration; None in a personal pool.
    master: Address | None = None
    standing: Standing | None = None
    # The names of its workers, where the configuration does not choose them.
    machines: list[str] | None = None
    # How to start this host's own nats-server, and where it then listens.
    bus: tuple[list[str], Endpoint] | None = None

    @abstractmethod
    async def prepare(self, say: Callable[[str], None]) -> None:
        """RoostError if the host cannot take its place."""

    @abstractmethod
    def daemons(self, settings: HostSettings) -> Daemons: ...

    @abstractmethod
    def credentials(self, login: Address) -> Credentials: ...

    @abstractmethod
    def grant(self, daemons: Iterable[Address], extra_workers: list[str]) -> bool:
        """Makes the logins work, and says whether the bus must read its configuration again."""


def station_of(home: Home, launch: Launch) -> Station:
    return MemberHost(home) if home.joined else ControlHost(home, launch)


class MemberHost(Station):
    """A worker, a user's submit host, or both."""

    def __init__(self, home: Home) -> None:
        self._logins = {joined.credentials.address.role: joined.credentials for joined in memberships(home)}
        self._worker = self._logins.get(Role.STARTD)
        self._user = self._logins.get(Role.USER) or self._logins.get(Role.ADMIN)
        self._host = home.host
        self.machines = [self._worker.address.name] if self._worker else []
        user = self._user and f"{self._user.address.name}@{home.host}"
        self.master = Address(Role.MASTER, self._worker.address.name if self._worker else user or "")

    async def prepare(self, say: Callable[[str], None]) -> None:
        if not self._logins:
            raise RoostError(f"{self._host} has not joined the pool of this home; `roost join` does that")

    def daemons(self, settings: HostSettings) -> Daemons:
        own = _submit_side(settings, self._user.address.name, self._host) if self._user else {}
        return own | _workers(settings, shared=True)

    def credentials(self, login: Address) -> Credentials:
        held = self._worker if self._worker and login.name == self._worker.address.name else self._user
        assert held
        return replace(held, address=login)

    def grant(self, daemons: Iterable[Address], extra_workers: list[str]) -> bool:
        return False


class ControlHost(Station):
    def __init__(self, home: Home, launch: Launch) -> None:
        self._home, self._network = home, launch.network
        self._key = PoolKey(home.key_file.read_bytes()) if launch.network else PoolKey.random()
        self._setup: ServerSetup | None = None
        self._trust = Trust()
        self._granted = b""
        self._submit_host = ""
        if network := launch.network:
            self.master = Address(Role.MASTER, f"@{network.advertise or home.host}")
            # The host that a pool began on keeps the shadow that its older jobs know.
            if (network.peers or network.bus) and not home.data(*shadow_of(account_name(), "")).exists():
                self._submit_host = home.host

    async def prepare(self, say: Callable[[str], None]) -> None:
        network = self._network
        if kind := network_file_system(self._home.root):
            say(f"{self._home.root} is on {kind}, where a journal is slow and unsafe; use a local disk")
        if network and network.bus:
            from roost.master import certificates, site

            self._trust = certificates.site_trust(network.authority)
            self.standing = Standing(self._home.host, await site.replicas_after_checks(self.credentials))
            return
        program = await anyio.to_thread.run_sync(
            find_nats_server, lambda line: anyio.from_thread.run_sync(say, line), network is not None
        )
        self._setup = ServerSetup(self._home.data("nats"), self._key, network)
        self._trust = self._setup.trust or Trust()
        self.bus = [str(program), "--config", str(self._setup.config_file)], self._setup.address
        if network and network.peers:
            self.standing = Standing(network.advertise, len(network.peers))

    def daemons(self, settings: HostSettings) -> Daemons:
        network = self._network
        central: Daemons = {
            SCHEDD: settings.queue,
            NEGOTIATOR: replace(settings.matching, shared_pool=bool(network)),
            DAGMAN: settings.workflows,
            COLLECTOR: Pace(settings.matching.requests_per_second),
            shadow_of(account_name(), self._submit_host): settings.shadow,
        }
        if network:
            servers = [Endpoint.read(at).url for at in network.bus or network.peers or [network.advertise]]
            # A site's certificates name each server, and members check the one that they dialled.
            trust = replace(self._trust, name="") if network.certificate else self._trust
            central[REGISTRAR] = RegistrySettings(self._key.secret, servers, trust, settings.queue.uid_domain)
            central |= _submit_side(settings, account_name(), self._submit_host)
        return central | _workers(settings, shared=bool(network))

    def credentials(self, login: Address) -> Credentials:
        if self._setup:
            return replace(self._setup.credentials(login), host=self._submit_host)
        assert self._network
        servers = [Endpoint.read(at).url for at in self._network.bus]
        return Credentials(servers, login, self._key.password(login), self._submit_host, self._trust, True)

    def grant(self, daemons: Iterable[Address], extra_workers: list[str]) -> bool:
        files: dict[Address, Path] = {Address(Role.ADMIN, account_name()): self._home.credentials_file}
        for name in extra_workers:
            files[Address(Role.STARTD, name)] = self._home.data("startd", name) / "credentials.json"
        for login, path in files.items():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_durably(path, msgspec.json.encode(self.credentials(login)))
        if self._setup is None:
            return False
        self._setup.write([*daemons, *files, *filter(None, [self.master])])
        certificate = self._network and self._network.certificate
        granted = self._setup.config_file.read_bytes() + (
            Path(certificate).read_bytes() if certificate else b""
        )
        changed, self._granted = granted != self._granted, granted
        return changed


def _workers(settings: HostSettings, shared: bool) -> Daemons:
    return {
        Address(Role.STARTD, name): replace(machine, shared_pool=shared)
        for name, machine in settings.machines.items()
    }


def _submit_side(settings: HostSettings, account: str, host: str) -> Daemons:
    return {
        shadow_of(account, host): settings.shadow,
        Address(Role.STARTD, local_machine_of(account, host)): settings.local_machine,
    }
