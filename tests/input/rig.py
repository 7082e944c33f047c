"""Speaking to a real pool's services directly, and checking that they have come to no harm."""

import asyncio

from roost.client.session import Session
from roost.formats.home import Home

_KEEP_JOURNALS = ("schedd", "negotiator", "dagman")


def ask(pool, to, message, kind):
    async def exchange():
        session = Session(Home(pool.home))
        try:
            return await session.ask(to, message, kind, timeout=30, patience=0)
        finally:
            await session.close()

    return asyncio.run(exchange())


def daemons(pool):
    return {
        f"{entry['role']} {entry['name']}": entry["pid"]
        for entry in pool.json("ps")
        if entry["role"] != "starter"
    }


def assert_recovers(pool):
    """Each service replays its journal after a kill, and answers."""
    for role in _KEEP_JOURNALS:
        pool.kill(role)
    for command in (["queue"], ["userprio"], ["dag", "status"]):
        pool.roost(*command)
