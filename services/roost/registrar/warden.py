"""Ends the connections of those who no longer belong to the pool."""

from collections.abc import Callable

import msgspec
import structlog

from roost.runtime.link import Link
from roost.runtime.servers import ask_servers
from roost.wire.accounts import ACCOUNT

_PAGE = 1000
_KICK_SECONDS = 2

log = structlog.get_logger()


class _Connection(msgspec.Struct):
    cid: int
    authorized_user: str = ""


class _Page(msgspec.Struct):
    total: int = 0
    connections: list[_Connection] | None = None


async def evict(link: Link, may_stay: Callable[[str], bool]) -> None:
    bus = await link.bus()
    unwanted: list[tuple[str, _Connection]] = []
    offset = most = 0
    while offset <= most:
        question = {"auth": True, "acc": ACCOUNT, "offset": offset, "limit": _PAGE}
        for said in await ask_servers(bus, "CONNZ", question, _Page):
            page = said.data or _Page()
            most = max(most, page.total)
            unwanted += [
                (said.server.id, c) for c in page.connections or [] if not may_stay(c.authorized_user)
            ]
        # Pages overlap, since connections that close meanwhile move the rest up.
        offset += _PAGE * 9 // 10
    for server, connection in unwanted:
        log.info("ending a connection", user=connection.authorized_user)
        order = msgspec.json.encode({"cid": connection.cid})
        await bus.exchange(f"$SYS.REQ.SERVER.{server}.KICK", order, _KICK_SECONDS)
