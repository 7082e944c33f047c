"""Joining and leaving a shared pool, and the configuration that its hosts share.

Whoever needs a secret makes it, and sends only its digest: no message and no journal holds one.
"""

import base64
import hashlib
from typing import Annotated, Literal, Self

import msgspec

from roost.wire.addresses import Address, Role
from roost.wire.errors import RefusedError
from roost.wire.logins import Credentials, Trust
from roost.wire.message import Message, Record

MAX_CONFIG_BYTES = 1 << 20
NAME_RULE = "a name has up to 64 letters, digits, dots, dashes and underscores"
NAME_PATTERN = r"\A[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}\Z"
_TOKEN_PREFIX = "roost1_"

Kind = Literal["user", "worker"]
Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


def digest_of(secret: str) -> bytes:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).digest()


def guest_of(digest: bytes) -> Address:
    return Address(Role.GUEST, hashlib.sha256(digest).hexdigest()[:16])


class Invite(Message, frozen=True):
    """Makes a token valid. A reusable one enrols any number of workers, and `name` is then its own."""

    kind: Kind
    name: str
    digest: Digest
    admin: bool = False
    reusable: bool = False
    # None is for ever.
    lifetime_seconds: Annotated[float, msgspec.Meta(gt=0, le=1e9)] | None = None


class Whereabouts(Message, frozen=True):
    servers: list[str]
    trust: Trust


class Dismiss(Message, frozen=True):
    """Ends a member's logins and connections, and voids the tokens of that name."""

    kind: Kind
    name: str


class ListMembers(Message, frozen=True):
    kind: Kind


class Listed(Record, frozen=True):
    name: str
    state: Literal["joined", "invited", "reusable token", "control host"]
    admin: bool = False
    # The reusable token that it joined with.
    through: str = ""
    expires_in_seconds: float | None = None


class Members(Message, frozen=True):
    members: list[Listed]


class PoolConfig(Message, frozen=True):
    """The configuration beneath every host's own. Revision 0 is the empty one."""

    revision: int = 0
    text: str = ""
    servers: list[str] = []


class PushConfig(Message, frozen=True):
    text: Annotated[str, msgspec.Meta(max_length=MAX_CONFIG_BYTES)]


class FetchConfig(Message, frozen=True):
    # From a control host: its own workers, whose names nobody may join under.
    machines: list[str] = []


class Enrol(Message, frozen=True):
    """From a guest. `name` counts only with a reusable token, and gets a number if it is taken."""

    name: str
    digest: Digest


class Enrolled(Message, frozen=True):
    address: Address
    uid_domain: str
    config: PoolConfig


AdminRequest = Invite | Dismiss | ListMembers | PushConfig | FetchConfig


class Token(msgspec.Struct, frozen=True, array_like=True):
    """All that a newcomer needs: where the pool is, how to know it, and the right to join."""

    kind: Kind
    reusable: bool
    servers: list[str]
    trust: Trust
    secret: str

    def __str__(self) -> str:
        return _TOKEN_PREFIX + base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode().rstrip("=")

    @classmethod
    def read(cls, text: str) -> Self:
        """White space is dropped, since mail and terminals wrap long lines."""
        compact = "".join(text.split())
        if not compact.startswith(_TOKEN_PREFIX):
            raise RefusedError(f"that is not a token; one starts with {_TOKEN_PREFIX}")
        try:
            return msgspec.msgpack.decode(
                base64.urlsafe_b64decode(compact.removeprefix(_TOKEN_PREFIX) + "=="), type=cls
            )
        except (ValueError, msgspec.DecodeError):
            raise RefusedError("the token is damaged or cut short; copy all of it") from None

    def credentials(self) -> Credentials:
        return Credentials(self.servers, guest_of(digest_of(self.secret)), self.secret, trust=self.trust)
