"""Who belongs to a shared pool, and the configuration that it distributes. All but the last is for admins."""

import secrets
from typing import TYPE_CHECKING

from roost.wire import membership as wire
from roost.wire.addresses import REGISTRAR
from roost.wire.errors import RefusedError
from roost.wire.membership import Kind, Listed, PoolConfig, Token
from roost.wire.message import Done, Message

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool
    from roost.client.session import Reply

TOKEN_SECONDS = 7 * 86400


async def add_user(
    pool: "AsyncPool", name: str, *, admin: bool = False, lifetime: float | None = TOKEN_SECONDS
) -> str:
    """A token that lets one home join as this user, whose jobs run under the Unix account of that name."""
    return await _invite(pool, "user", name, admin, False, lifetime)


async def add_worker(
    pool: "AsyncPool", name: str, *, reusable: bool = False, lifetime: float | None = TOKEN_SECONDS
) -> str:
    """A token for one machine of this name, or for any number, which then each join under their own."""
    return await _invite(pool, "worker", name, False, reusable, lifetime)


async def remove_member(pool: "AsyncPool", kind: Kind, name: str) -> None:
    """Ends a user's or a worker's connections and logins, and voids the tokens of that name."""
    await _ask(pool, wire.Dismiss(kind, name), Done)


async def members(pool: "AsyncPool", kind: Kind) -> list[Listed]:
    return (await _ask(pool, wire.ListMembers(kind), wire.Members)).members


async def push_config(pool: "AsyncPool", text: str) -> PoolConfig:
    """Replaces the configuration beneath every host's own. A host that cannot use it keeps its last one."""
    if len(text.encode()) > wire.MAX_CONFIG_BYTES:
        raise RefusedError(f"a pool's configuration holds at most {wire.MAX_CONFIG_BYTES >> 20} MiB")
    return await _ask(pool, wire.PushConfig(text), PoolConfig)


async def pool_config(pool: "AsyncPool") -> PoolConfig:
    return await _ask(pool, wire.FetchConfig(), PoolConfig)


async def _invite(
    pool: "AsyncPool", kind: Kind, name: str, admin: bool, reusable: bool, lifetime: float | None
) -> str:
    secret = secrets.token_urlsafe(24)
    request = wire.Invite(kind, name, wire.digest_of(secret), admin, reusable, lifetime)
    found = await _ask(pool, request, wire.Whereabouts)
    return str(Token(kind, reusable, found.servers, found.trust, secret))


async def _ask(pool: "AsyncPool", request: Message, kind: "type[Reply]") -> "Reply":
    await pool.session.connect()
    if not pool.session.shared:
        raise RefusedError("this is a personal pool; `roost restart --listen ADDRESS` opens it to others")
    return await pool.session.ask(REGISTRAR, request, kind)
