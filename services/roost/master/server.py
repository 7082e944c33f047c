"""The configuration of the pool's own nats-server: synced, with logins, and under TLS if it is shared."""

import socket
from collections.abc import Iterable
from pathlib import Path

import msgspec

from roost.formats.endpoints import Endpoint
from roost.runtime.files import replace_durably
from roost.wire.accounts import server_logins
from roost.wire.addresses import Address
from roost.wire.errors import RoostError
from roost.wire.host import Network
from roost.wire.keys import PoolKey
from roost.wire.logins import Credentials, Trust

_LOOPBACK = "127.0.0.1"
_TLS_SECONDS = 5
# So that a control host that has vanished stops being sent its share of messages.
_ROUTE_PINGS = {"ping_interval": "2s", "ping_max": 3}


class ServerSetup:
    def __init__(self, folder: Path, key: PoolKey | None = None, network: Network | None = None) -> None:
        """Without a key, passwords last as long as the master, so a stale credentials file is harmless."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.config_file = folder / "server.conf"
        self.trust: Trust | None = None
        self._key = key or PoolKey.random()
        self._shared = network is not None
        listen = _claim(Endpoint.read(network.listen) if network else Endpoint(_LOOPBACK, 0))
        self.address = listen._replace(host=_LOOPBACK) if listen.is_wildcard else listen
        self._config: dict[str, object] = {
            "listen": str(listen),
            "jetstream": {"store_dir": str(_store(folder, network)), "sync_interval": "always"},
        }
        if network:
            self._secure(network, listen, folder)

    def credentials(self, login: Address) -> Credentials:
        return Credentials(
            [self.address.url], login, self._key.password(login), trust=self.trust, hosted=True
        )

    def write(self, logins: Iterable[Address]) -> None:
        config = self._config | server_logins(self._key, logins, self._shared)
        replace_durably(self.config_file, msgspec.json.format(msgspec.json.encode(config)))

    def _secure(self, network: Network, listen: Endpoint, folder: Path) -> None:
        # Slow to import, and a personal pool has no use for it.
        from roost.master import certificates

        ours, peers = Endpoint.read(network.advertise), [Endpoint.read(peer) for peer in network.peers]
        files = certificates.write_own_certificate(self._key, {host for host, _ in (ours, *peers)}, folder)
        tls = own_tls = {**files, "timeout": _TLS_SECONDS}
        self.trust = certificates.own_trust(self._key)
        if network.certificate:
            certificates.check_site_certificate(network.certificate, network.private_key)
            tls = {"cert_file": network.certificate, "key_file": network.private_key, "timeout": _TLS_SECONDS}
            self.trust = certificates.site_trust(network.authority, ours.host)
        self._config |= {"server_name": str(ours), "tls": tls}
        if peers:
            password = self._key.derive("routes").hex()
            self._config["cluster"] = {
                "name": "roost",
                "listen": str(_claim(listen.route)),
                "advertise": str(ours.route),
                "no_advertise": True,
                "routes": [f"nats-route://route:{password}@{peer.route}" for peer in peers if peer != ours],
                "authorization": {"user": "route", "password": password, "timeout": _TLS_SECONDS},
                "tls": own_tls,
                **_ROUTE_PINGS,
            }


def check_change(folder: Path, old: Network | None, new: Network | None) -> None:
    _store(folder, new)
    if new and (not (old and old.listen) or Endpoint.read(old.listen).port != Endpoint.read(new.listen).port):
        _claim(Endpoint.read(new.listen))


def _claim(endpoint: Endpoint) -> Endpoint:
    """Checks that it can be listened on. Port 0 becomes a free one."""
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    try:
        with socket.create_server(endpoint, family=family) as probe:
            return endpoint._replace(port=probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        cause = str(error).partition(" (while attempting")[0].rpartition("] ")[2]
        raise RoostError(f"cannot listen on {endpoint}: {cause}") from None


def _store(folder: Path, network: Network | None) -> Path:
    """A clustered server deletes the streams of a lone one, so the two never share a folder."""
    lone, replicated = folder / "store", folder / "replicated-store"
    ours, other = (replicated, lone) if network and network.peers else (lone, replicated)
    if other.exists():
        raise RoostError(
            f"this pool has run with{'out' if other == lone else ''} --peers. To change that, start it as "
            "before, and move it into a new home with `roost backup` and `roost restore`."
        )
    return ours
