"""What each login may do on the bus. Rights follow from the address alone."""

from roost.wire.addresses import EVERY_STARTD, Address, Role
from roost.wire.message import Record


class Credentials(Record, frozen=True):
    servers: list[str]
    address: Address
    password: str


class Rights(Record, frozen=True):
    """Neither list is ever empty: to the server an empty list allows everything."""

    publish: list[str]
    subscribe: list[str]


_CLIENTS = (Role.USER, Role.ADMIN)
_MAY_ADDRESS = {
    Role.SCHEDD: (Role.NEGOTIATOR, Role.STARTD, Role.SHADOW),
    Role.NEGOTIATOR: (Role.SCHEDD, Role.STARTD),
    Role.COLLECTOR: (Role.STARTD,),
    Role.STARTD: (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR),
    Role.SHADOW: (Role.SCHEDD,),
    Role.USER: (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR),
    Role.ADMIN: (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR),
}
_ANSWER_CLIENTS = (Role.SCHEDD, Role.NEGOTIATOR, Role.COLLECTOR)
_KEEP_JOURNALS = (Role.SCHEDD, Role.NEGOTIATOR)


def rights_of(login: Address) -> Rights:
    publish = [f"roost.{login.tokens}.{role}.*" for role in _MAY_ADDRESS[login.role]]
    subscribe = [login.incoming, f"{login.inbox}>"]
    if login.role in _ANSWER_CLIENTS:
        publish += [f"inbox.{role}.>" for role in _CLIENTS]
    if login.role in _KEEP_JOURNALS:
        verbs = ("INFO", "CREATE", "PURGE", "MSG.GET")
        publish += [login.journal, *(f"$JS.API.STREAM.{verb}.{login.stream}" for verb in verbs)]
    if login.role is Role.STARTD:
        subscribe.append(EVERY_STARTD.incoming)
    return Rights(publish, subscribe)
