"""Checks that a site's own NATS cluster keeps the promises that Roost relies on."""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from roost.master.program import unfitness
from roost.runtime.servers import ask_servers
from roost.wire.accounts import CONTROL_DAEMONS
from roost.wire.addresses import Address
from roost.wire.bus import Bus
from roost.wire.errors import NoPoolError, RefusedError, RoostError
from roost.wire.logins import GATE, WARDEN, Credentials

_ADVICE = "`roost bus` prints what each server must be told"
_REPLICAS = 3
_STRANGER_SECONDS = 0.5


class _Store(msgspec.Struct):
    sync_always: bool = False


class _JetStream(msgspec.Struct):
    config: _Store | None = None


class _Cluster(msgspec.Struct):
    name: str = ""


class _Facts(msgspec.Struct):
    max_payload: int = 0
    jetstream: _JetStream = msgspec.field(default_factory=_JetStream)
    cluster: _Cluster = msgspec.field(default_factory=_Cluster)


async def replicas_after_checks(credentials: Callable[[Address], Credentials]) -> int:
    """How many copies of each journal the cluster should keep. RoostError names what is amiss."""
    try:
        for login in (*CONTROL_DAEMONS, GATE):
            await _check_confined(credentials(login))
        await _check_strangers_refused(credentials(WARDEN))
        bus = await Bus.connect(credentials(WARDEN))
    except RefusedError as error:
        raise RoostError(f"{error}; {_ADVICE}") from None
    try:
        servers = [
            (said.server, said.data) for said in await ask_servers(bus, "VARZ", {}, _Facts) if said.data
        ]
    finally:
        await bus.close()
    stores = [(server.name, facts.jetstream.config) for server, facts in servers if facts.jetstream.config]
    faults = [
        f"{server.name} {fault}" for server, _ in servers if (fault := unfitness(server.ver, shared=True))
    ]
    faults += [
        f"{server.name} takes no 1 MiB message" for server, facts in servers if facts.max_payload < 1 << 20
    ]
    faults += [
        f"{name} does not sync before it acknowledges" for name, store in stores if not store.sync_always
    ]
    if not stores:
        faults.append("no server with JetStream answers the system account")
    if faults:
        raise RoostError(f"the bus is not fit for a pool: {'; '.join(faults)}. {_ADVICE}")
    return _REPLICAS if any(facts.cluster.name for _, facts in servers) else 1


async def _check_confined(credentials: Credentials) -> None:
    bus = await Bus.connect(credentials)
    try:
        await bus.publish("journal.nobody.probe", b"")
        await bus.echoes(3)
        if "permissions violation" not in str(bus.last_error).lower():
            raise RefusedError(f"the bus lets the {bus.address.role} publish on any subject")
    finally:
        await bus.close()


async def _check_strangers_refused(credentials: Credentials) -> None:
    try:
        bus = await Bus.connect(replace(credentials, password="", hosted=False), _STRANGER_SECONDS)
    except (RefusedError, NoPoolError):
        return
    await bus.close()
    raise RefusedError("the bus lets in a login without a password")
