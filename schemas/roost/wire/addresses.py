"""Who can talk on the bus, and the subjects that follow from it.

A subject is `roost.<sender's role>.<sender's name>.<receiver's role>.<receiver's name>`. The server lets
a login publish only under its own role and name, so the subject proves who sent a message.
"""

from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote, unquote


class Role(StrEnum):
    MASTER = "master"
    SCHEDD = "schedd"
    SHADOW = "shadow"
    NEGOTIATOR = "negotiator"
    COLLECTOR = "collector"
    STARTD = "startd"
    DAGMAN = "dagman"
    REGISTRAR = "registrar"
    # Someone who holds a token and has not joined yet.
    GUEST = "guest"
    USER = "user"
    ADMIN = "admin"


class Address(NamedTuple):
    role: Role
    name: str

    @property
    def account(self) -> str:
        """The user for whom a client or a shadow acts."""
        return self.name.partition("@")[0]

    @property
    def principal(self) -> str:
        """The same for all the logins of this role that one member can make up, by naming hosts."""
        return f"{self.role} {self.account.partition('+')[0]}"

    @property
    def host(self) -> str:
        """A shadow's submit host. It is empty on the host where the pool was first started."""
        return self.name.partition("@")[2]

    @property
    def tokens(self) -> str:
        # Dots, spaces and wildcards in a name must not become subject syntax.
        return f"{self.role}.{quote(self.name, safe='').replace('.', '%2E')}"

    @property
    def incoming(self) -> str:
        return f"roost.*.*.{self.tokens}"

    @property
    def inbox(self) -> str:
        """The prefix of every subject on which this login may ask to be answered."""
        return f"inbox.{self.tokens}."

    @property
    def stream(self) -> str:
        return f"{self.role}_{self.name}"

    @property
    def journal(self) -> str:
        return f"journal.{self.tokens}"

    @property
    def lease_stream(self) -> str:
        return f"{self.stream}_lease"

    @property
    def lease(self) -> str:
        return f"lease.{self.tokens}"


SCHEDD = Address(Role.SCHEDD, "main")
NEGOTIATOR = Address(Role.NEGOTIATOR, "main")
COLLECTOR = Address(Role.COLLECTOR, "main")
DAGMAN = Address(Role.DAGMAN, "main")
REGISTRAR = Address(Role.REGISTRAR, "main")
EVERY_STARTD = Address(Role.STARTD, "*")
EVERY_MASTER = Address(Role.MASTER, "*")


def shadow_of(account: str, host: str) -> Address:
    return Address(Role.SHADOW, f"{account}@{host}" if host else account)


@lru_cache(maxsize=65536)
def subject_between(sender: Address, receiver: Address) -> str:
    return f"roost.{sender.tokens}.{receiver.tokens}"


@lru_cache(maxsize=65536)
def sender_of(subject: str) -> Address:
    return address_in(subject.partition(".")[2])


def address_in(tokens: str) -> Address:
    role, name, *_ = tokens.split(".")
    return Address(Role(role), unquote(name))


def local_machine_of(account: str, host: str) -> str:
    """In a shared pool, the startd that runs this user's local-universe jobs on this submit host.

    It is the user's own process, so it is trusted with nothing else. No worker's name has a plus sign.
    """
    return f"{account}+{host}"


def is_local_machine(name: str) -> bool:
    return "+" in name
