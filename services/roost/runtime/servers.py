"""Questions to every nats-server of a pool at once, through the warden's login."""

import asyncio
import os
from contextlib import suppress
from typing import Generic, TypeVar

import msgspec

from roost.wire.bus import Bus

Data = TypeVar("Data")

_FIRST_SECONDS = 3.0
# How many servers there are is not known, so the last is the one after which there is silence.
_SILENCE_SECONDS = 0.25


class Server(msgspec.Struct):
    id: str
    name: str = ""
    ver: str = ""


class Said(msgspec.Struct, Generic[Data]):
    server: Server
    data: Data | None = None


async def ask_servers(
    bus: Bus, verb: str, arguments: dict[str, object], kind: type[Data]
) -> list[Said[Data]]:
    heard: asyncio.Queue[bytes] = asyncio.Queue()
    reply_to, answers = f"{bus.address.inbox}{os.urandom(8).hex()}", list[Said[Data]]()
    stop = await bus.overhear(reply_to, lambda payload, _: heard.put_nowait(payload))
    await bus.publish(f"$SYS.REQ.SERVER.PING.{verb}", msgspec.json.encode(arguments), reply_to)
    with suppress(TimeoutError):
        while payload := await asyncio.wait_for(heard.get(), _SILENCE_SECONDS if answers else _FIRST_SECONDS):
            answers.append(msgspec.json.decode(payload, type=Said[kind]))  # type: ignore[valid-type]
    await stop()
    return answers
