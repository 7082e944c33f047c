"""Roost's SDK. `AsyncPool` is for asyncio, and `Pool` has the same methods and blocks.

    from roost.client import Pool

    with Pool(start=True) as pool:
        queued = pool.submit({"executable": "/bin/sleep", "arguments": "1"}, count=10)
        assert pool.wait(queued.cluster).ok

docs/sdk.md has the rest.
"""

from roost.client.blocking import Pool
from roost.client.pool import AsyncPool
from roost.formats.errors import FormatError
from roost.wire.errors import NoPoolError, RefusedError, RoostError, UnreachableError
from roost.wire.jobs import Haste, JobId, JobStatus

__all__ = [
    "AsyncPool",
    "FormatError",
    "Haste",
    "JobId",
    "JobStatus",
    "NoPoolError",
    "Pool",
    "RefusedError",
    "RoostError",
    "UnreachableError",
]
