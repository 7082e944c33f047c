"""Runs one piece of a command against the pool."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from roost.cli.output import tell
from roost.client.pool import AsyncPool

Result = TypeVar("Result")


def with_pool(work: Callable[[AsyncPool], Awaitable[Result]], start: bool = False) -> Result:
    async def run() -> Result:
        async with AsyncPool(start=start, say=tell) as pool:
            return await work(pool)

    return asyncio.run(run())
