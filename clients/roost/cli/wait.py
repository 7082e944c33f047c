"""roost wait"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from itertools import count

import msgspec

from roost.cli.bars import progress_bar
from roost.cli.connection import with_pool
from roost.cli.dagstatus import node_counts
from roost.cli.options import add_selection, chosen, parser_for, seconds
from roost.cli.output import plain, print_json, tell
from roost.client.dags import dag_nodes, dags
from roost.client.pool import AsyncPool
from roost.client.targets import Ids, target
from roost.formats.units import counted, duration
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.queue import Progress
from roost.wire.tracking import WORKFLOW_ATTRIBUTE
from roost.wire.workflows import DagSummary

_STATES = ("succeeded", "failed", "held", "removed", "running", "idle")
_LOOK_SECONDS = 0.25
_LOOKS_PER_CHECK = 4
_NODES_CHECKED = 20


def wait_command(arguments: list[str]) -> int:
    parser = parser_for(
        "wait",
        "Wait until jobs have finished, across restarts of the pool.\n"
        "Exits with 1 if any failed, is held or was removed, and with 124 if the time runs out.",
        "12",
        "12.0 13 --timeout 600",
        "--all",
    )
    add_selection(parser)
    parser.add_argument("--timeout", type=seconds, metavar="S", help="give up after this many seconds")
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def wait(pool: AsyncPool) -> int:
        named = ids if ids and constraint is None else await matching_ids(pool, ids, constraint)
        if len(named) == 1 and await is_dag(pool, cluster := target(named[0]).cluster):
            return await wait_for_dag(pool, cluster, options.json, options.timeout)
        progress = await follow(pool, named, options.timeout)
        if options.json:
            print_json(summary(progress))
        return conclude(progress, quiet=options.json)

    return with_pool(wait)


async def is_dag(pool: AsyncPool, cluster: int) -> bool:
    with suppress(UnreachableError):
        return any(
            ad.get(WORKFLOW_ATTRIBUTE)
            for ad in await pool.find(f"{cluster}.0", attributes=[WORKFLOW_ATTRIBUTE])
        )
    return False


async def wait_for_dag(pool: AsyncPool, cluster: int, as_json: bool, timeout: float | None = None) -> int:
    """The schedd says when it is over; dagman is asked only for what to show."""
    warn = warner([])

    async def look() -> DagSummary | None:
        with suppress(UnreachableError):
            return next(iter(await dags(pool, cluster)), None)
        return None

    async def watch(show: Callable[[int, int, str], None]) -> None:
        earlier: list[str] = []
        for looks in count(1):
            await asyncio.sleep(_LOOK_SECONDS)
            if looks % _LOOKS_PER_CHECK == 0:
                warn(Progress(obstacles=await _unmatched(pool, cluster)))
            if dag := await look():
                # A DAG that is about to end lists its problems then.
                if looks % _LOOKS_PER_CHECK == 0 and not dag.finished:
                    warn(Progress(obstacles=[problem for problem in dag.problems if problem in earlier]))
                    earlier = dag.problems
                show(dag.nodes.done, dag.nodes.total, node_counts(dag.nodes))

    with progress_bar("Nodes") as show:
        watcher = asyncio.create_task(watch(show))
        try:
            progress = await pool.wait(cluster, timeout=timeout, on_progress=warn)
        except asyncio.CancelledError:
            tell(f"The DAG carries on; `roost rm {cluster}` removes it.")
            raise
        finally:
            watcher.cancel()
    dag = await look()
    if as_json:
        about = {"state": dag.state, "nodes": msgspec.structs.asdict(dag.nodes)} if dag else {}
        print_json({"cluster": cluster} | summary(progress) | about)
    if dag is None or not dag.finished:
        return conclude(progress, quiet=as_json)
    if not as_json:
        took = duration((dag.ended_at or 0) - dag.started_at)
        print(f"DAG {cluster} {dag.state} after {took}: {node_counts(dag.nodes) or 'no nodes'}.", flush=True)
    for problem in dag.problems:
        tell(f"roost: DAG {cluster}: {plain(problem)}")
    if dag.rescue_file and not dag.ok:
        tell(f"Submitting it again goes on from {dag.rescue_file}.")
    return 0 if progress.ok else 1


async def _unmatched(pool: AsyncPool, cluster: int) -> list[str]:
    """Why the idle jobs of a DAG, or of its sub-DAGs, could never start."""
    with suppress(UnreachableError, RefusedError):
        for dag in await dags(pool, cluster, tree=True):
            if dag.idle and not dag.running:
                nodes = await dag_nodes(pool, dag.id, states=["queued"], limit=_NODES_CHECKED)
                idle = [node.cluster for node in nodes if node.idle and node.cluster]
                return (await pool.progress(idle)).obstacles if idle else []
    return []


async def matching_ids(pool: AsyncPool, ids: list[str] | None, constraint: str | None) -> list[str]:
    """Those in the queue. With no constraint to speak of, whole clusters."""
    pages = pool.scan(ids, constraint=constraint, attributes=["ClusterId", "ProcId"])
    form = "{ClusterId}" if constraint == "true" else "{ClusterId}.{ProcId}"
    return list({form.format_map(ad): None async for page in pages for ad in page})


def warner(already: list[str]) -> Callable[[Progress], None]:
    """Says each obstacle once."""

    def warn(progress: Progress) -> None:
        for obstacle in progress.obstacles:
            if obstacle not in already:
                already.append(obstacle)
                tell(f"warning: {obstacle}")

    return warn


async def follow(pool: AsyncPool, ids: Ids, timeout: float | None = None) -> Progress:
    warn = warner([])
    with progress_bar("Jobs") as show:

        def on_progress(progress: Progress) -> None:
            warn(progress)
            show(progress.succeeded + progress.failed + progress.removed, progress.total, _counts(progress))

        return await pool.wait(ids, timeout=timeout, on_progress=on_progress)


def summary(progress: Progress) -> dict[str, object]:
    problems = [{"job": str(problem.job), "text": problem.text} for problem in progress.problems]
    counts = {state: getattr(progress, state) for state in _STATES}
    return {"ok": progress.ok, "settled": progress.settled, **counts, "problems": problems}


def conclude(progress: Progress, quiet: bool) -> int:
    if not quiet:
        print(f"{counted(progress.total, 'job')}: {_counts(progress) or 'nothing to wait for'}.", flush=True)
    for problem in progress.problems:
        tell(f"roost: job {problem.job} {plain(problem.text)}")
    if not progress.settled:
        tell("roost: the time ran out; the jobs carry on")
    return 0 if progress.ok else 1 if progress.settled else 124


def _counts(progress: Progress) -> str:
    return ", ".join(f"{jobs:,} {state}" for state in _STATES if (jobs := getattr(progress, state)))
