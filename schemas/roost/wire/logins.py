"""What each login may do on the bus. Rights follow from the address alone."""

from roost.wire.addresses import EVERY_STARTD, Address, Role
from roost.wire.message import Record


class Credentials(Record, frozen=True):
    servers: list[str]
    address: Address
    password: str
    # The submit host's name, which tells the pool which shadow has a client's files.
    host: str = ""


class Rights(Record, frozen=True):
    """Neither list is ever empty: to the server an empty list allows everything."""

    publish: list[str]
    subscribe: list[str]


_CLIENTS = (Role.USER, Role.ADMIN)
_MAY_ADDRESS = {
    Role.SCHEDD: (Role.NEGOTIATOR, Role.STARTD, Role.SHADOW, Role.DAGMAN),
    Role.NEGOTIATOR: (Role.SCHEDD, Role.STARTD),
    Role.COLLECTOR: (Role.STARTD,),
    Role.STARTD: (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR),
    Role.SHADOW: (Role.SCHEDD, Role.DAGMAN),
    Role.DAGMAN: (Role.SCHEDD, Role.SHADOW),
    **dict.fromkeys(_CLIENTS, (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR, Role.DAGMAN)),
}
_MAY_ANSWER = {
    Role.SCHEDD: (*_CLIENTS, Role.SHADOW, Role.DAGMAN),
    Role.NEGOTIATOR: _CLIENTS,
    Role.COLLECTOR: _CLIENTS,
    Role.DAGMAN: _CLIENTS,
}
_KEEP_JOURNALS = (Role.SCHEDD, Role.NEGOTIATOR, Role.DAGMAN)


def rights_of(login: Address) -> Rights:
    publish = [f"roost.{login.tokens}.{role}.*" for role in _MAY_ADDRESS[login.role]]
    subscribe = [login.incoming, f"{login.inbox}>"]
    publish += [f"inbox.{role}.>" for role in _MAY_ANSWER.get(login.role, ())]
    if login.role in _KEEP_JOURNALS:
        verbs = ("INFO", "CREATE", "PURGE", "MSG.GET")
        publish += [login.journal, *(f"$JS.API.STREAM.{verb}.{login.stream}" for verb in verbs)]
    if login.role is Role.STARTD:
        subscribe.append(EVERY_STARTD.incoming)
    return Rights(publish, subscribe)
