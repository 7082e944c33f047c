"""What each login may do on the bus. Rights follow from the address alone."""

from roost.wire.addresses import EVERY_MASTER, EVERY_STARTD, Address, Role
from roost.wire.errors import RefusedError
from roost.wire.message import Record

# The registrar's two other logins: one hears of every attempt to log in, and one can end connections.
GATE = Address(Role.REGISTRAR, "gate")
WARDEN = Address(Role.REGISTRAR, "warden")
LOGIN_ATTEMPTS = "$SYS.REQ.USER.AUTH"
# A service says here that it has started, so that whoever waits for its answer asks again.
STARTS = "started"
HOSTED_PREFIX = "host."


class Trust(Record, frozen=True):
    """How a pool's servers are recognised under TLS."""

    # The certificates of its authorities, in DER; none means the system's.
    authorities: bytes = b""
    # What the certificate must name; empty means the address that was dialled.
    name: str = ""


class Credentials(Record, frozen=True):
    servers: list[str]
    address: Address
    password: str
    # The submit host's name, which tells the pool which shadow has a client's files.
    host: str = ""
    # None only on a personal pool's loopback port.
    trust: Trust | None = None
    # Whether a control host made it from the pool's key; otherwise it is a member's.
    hosted: bool = False


def user_name(login: Address, hosted: bool) -> str:
    return HOSTED_PREFIX * hosted + login.tokens


def is_control_master(login: Address) -> bool:
    """A worker's master has the worker's name, a user's is account@host, and a control host's is @host."""
    return login.role is Role.MASTER and not login.account


def require_admin(caller: Address) -> None:
    if caller.role is not Role.ADMIN:
        raise RefusedError(f"only an admin of the pool may do that, and {caller.name} is not one")


class Rights(Record, frozen=True):
    """Neither list is ever empty: to the server an empty list allows everything."""

    publish: list[str]
    subscribe: list[str]


_CLIENTS = (Role.USER, Role.ADMIN)
_FOR_CLIENTS = (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR, Role.DAGMAN, Role.REGISTRAR, Role.STARTD)
_MAY_ADDRESS = {
    Role.SCHEDD: (Role.NEGOTIATOR, Role.STARTD, Role.SHADOW, Role.DAGMAN),
    Role.NEGOTIATOR: (Role.SCHEDD, Role.STARTD),
    Role.COLLECTOR: (Role.STARTD,),
    Role.STARTD: (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR, Role.SHADOW),
    Role.SHADOW: (Role.SCHEDD, Role.DAGMAN),
    Role.DAGMAN: (Role.SCHEDD, Role.SHADOW),
    Role.REGISTRAR: (Role.MASTER, Role.NEGOTIATOR, Role.COLLECTOR),
    Role.MASTER: (Role.REGISTRAR,),
    Role.GUEST: (Role.REGISTRAR,),
    **dict.fromkeys(_CLIENTS, _FOR_CLIENTS),
}
_MAY_ANSWER = {
    Role.SCHEDD: (*_CLIENTS, Role.SHADOW, Role.DAGMAN, Role.STARTD),
    Role.SHADOW: (Role.STARTD,),
    Role.REGISTRAR: (*_CLIENTS, Role.MASTER, Role.GUEST),
    **dict.fromkeys((Role.NEGOTIATOR, Role.COLLECTOR, Role.DAGMAN, Role.STARTD), _CLIENTS),
}
KEEP_JOURNALS = (Role.DAGMAN, Role.SCHEDD, Role.NEGOTIATOR, Role.REGISTRAR)
# One of each serves the pool, and says when it has started.
CENTRAL_ROLES = (*KEEP_JOURNALS, Role.COLLECTOR)
BROADCASTS = {address.role: address for address in (EVERY_STARTD, EVERY_MASTER)}


def rights_of(login: Address) -> Rights:
    subscribe = [login.incoming, f"{login.inbox}>", f"{STARTS}.*"]
    if login == GATE:
        return Rights(["$SYS._INBOX.>"], [*subscribe, LOGIN_ATTEMPTS])
    if login == WARDEN:
        return Rights(
            [f"$SYS.REQ.SERVER.{verb}" for verb in ("PING.VARZ", "PING.CONNZ", "*.KICK")], subscribe
        )
    roles = _MAY_ADDRESS[login.role] + (Role.MASTER,) * is_control_master(login)
    publish = [f"roost.{login.tokens}.{role}.*" for role in roles]
    publish += [f"inbox.{role}.>" for role in _MAY_ANSWER.get(login.role, ())]
    if login.role in CENTRAL_ROLES:
        publish.append(f"{STARTS}.{login.role}")
    if login.role in KEEP_JOURNALS:
        publish += [login.journal, f"{login.lease}.*"]
        for stream in (login.stream, login.lease_stream):
            publish += [f"$JS.API.STREAM.{verb}.{stream}" for verb in ("INFO", "CREATE", "PURGE", "MSG.GET")]
    if login.role in BROADCASTS:
        subscribe.append(BROADCASTS[login.role].incoming)
    return Rights(publish, subscribe)
