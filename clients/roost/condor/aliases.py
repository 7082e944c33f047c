"""Attributes that scripts use on HTCondor's jobs, and that Roost's queue does not keep."""

import time
from collections.abc import AsyncIterator
from typing import Any

from roost.classad import Attribute
from roost.client.pool import AsyncPool
from roost.formats.arguments import join_arguments
from roost.wire.jobs import Attributes
from roost.wire.queue import Target


async def scan(
    pool: AsyncPool, ids: list[Target] | None, attributes: list[str] | None, **options: Any
) -> AsyncIterator[list[Attributes]]:
    """As `pool.scan`, with `ServerTime` and `Args` where they are asked for by name."""
    asked = {name.lower(): name for name in attributes or ()}
    # Whoever asks for both expects one of them.
    args, clock = None if "arguments" in asked else asked.get("args"), asked.get("servertime")
    names = [*asked.values(), "arguments"] if args else attributes
    async for page in pool.scan(ids, attributes=names, **options):
        now = int(time.time())
        for ad in page if args or clock else ():
            if args and "arguments" in ad:
                ad[args] = ad["arguments"]
            if clock:
                ad[clock] = now
        yield page


def as_kept(name: str, value: Attribute) -> tuple[str, Attribute]:
    """For an edit. `Args` is `Arguments` in the older syntax, in which quotes mean nothing."""
    if name.lower() != "args":
        return name, value
    return "Arguments", join_arguments(value.split()) if isinstance(value, str) else value
