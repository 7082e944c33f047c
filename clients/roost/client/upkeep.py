"""Running jobs again, and keeping jobs alive through maintenance."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from roost.wire.addresses import NEGOTIATOR, SCHEDD
from roost.wire.leases import ExtendLeases, LeasesExtended
from roost.wire.queue import Accepted, RerunJobs
from roost.wire.sharing import ListSetAside, SetAside, SetAsideMachines

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool


async def rerun(
    pool: "AsyncPool", cluster: int, procs: Iterable[int] | None = None, *, failed: bool = False
) -> Accepted:
    """Queues a cluster's finished jobs as a new cluster. `failed` takes only the failed and the removed."""
    request = RerunJobs(os.urandom(12).hex(), cluster, None if procs is None else list(procs), failed)
    return await pool.session.ask(SCHEDD, request, Accepted, 300)


async def extend_leases(pool: "AsyncPool", seconds: float) -> LeasesExtended:
    """For so long, workers that cannot reach the schedd keep their jobs running. For admins."""
    return await pool.session.ask(SCHEDD, ExtendLeases(seconds), LeasesExtended)


async def machines_set_aside(pool: "AsyncPool") -> list[SetAside]:
    """Machines that fail jobs which succeed elsewhere. `undrain` takes one back."""
    return (await pool.session.ask(NEGOTIATOR, ListSetAside(), SetAsideMachines, 2, patience=0)).machines
