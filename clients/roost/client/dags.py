"""Submitting, inspecting and steering DAGs. Hold, suspend, remove and wait take a DAG as they take a job."""

import asyncio
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from roost.classad import AdTable
from roost.client.handles import AsyncJob
from roost.client.targets import Ids, OneId, target, targets
from roost.formats.home import Home
from roost.wire import queue
from roost.wire import workflows as wire
from roost.wire.addresses import DAGMAN
from roost.wire.errors import RefusedError
from roost.wire.message import Message

if TYPE_CHECKING:
    from roost.client.builder import DagBuilder
    from roost.client.pool import AsyncPool
    from roost.formats.dag import Dag

Reply = TypeVar("Reply", bound=Message)
DagFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# Dagman answers at once, unless it died with the question.
_ANSWER_SECONDS = 8.0


class Rerun(NamedTuple):
    # The DAG that runs them: the same if it was live, else a new one.
    cluster: int
    nodes: int


async def submit_dag(
    pool: "AsyncPool", dag: "DagFiles | DagBuilder", *, key: str | None = None, **options: Any
) -> AsyncJob:
    """Queues a DAG file, several as one workflow, or a DagBuilder. It goes on from its newest rescue file.

    The options are those of `roost dag submit`, such as max_jobs=10 or force=True. A mistake in the DAG is
    a FormatError, and nothing is queued.
    """
    # Slow to import, and most commands submit nothing.
    from roost.client.builder import DagBuilder
    from roost.formats.dag import Invocation, dag_environment, workflow_commands

    given = (
        [dag.write()] if isinstance(dag, DagBuilder) else [dag] if isinstance(dag, str | os.PathLike) else dag
    )
    read, warnings = await asyncio.to_thread(
        read_for_submission, pool.home, [os.fspath(file) for file in given], options
    )
    if key is None:
        await refuse_if_running(pool, read)
    commands = {f"+{name}": text for name, text in read.attributes.items()}
    commands |= workflow_commands(Invocation(read.files, read.options), dag_environment(read, os.environ))
    job = await pool.submit(commands, key=key)
    return AsyncJob(pool, target(job.cluster), 1, [*warnings, *job.warnings])


def read_for_submission(home: Home, files: Sequence[str], options: dict[str, Any]) -> "tuple[Dag, list[str]]":
    """The DAG as it would start now, and warnings."""
    from roost.formats.dag import Options, missing_files, read_dag, resumed
    from roost.formats.settings.sources import home_config, last_launch

    site = home_config(home, last_launch(home), "DAGMAN")
    dag, warnings = read_dag(files, Path.cwd(), Options(**options), environ=os.environ, site=site)
    if (dag := resumed(dag)).rescued_from:
        done = sum(dag.rules[node.rules].done for node in dag.nodes)
        warnings.append(
            f"going on from {dag.rescued_from}, with {done:,} of {len(dag.nodes):,} nodes done; "
            "--force starts afresh"
        )
    return dag, [*warnings, *missing_files(dag)]


async def dags(
    pool: "AsyncPool", ids: Ids | None = None, *, tree: bool = False, finished: bool = False
) -> list[wire.DagSummary]:
    """These DAGs, or the outermost live ones, and with `finished` the others. Other ids are left out.

    With `tree`, each is followed by its sub-DAGs.
    """
    clusters = None if ids is None else [named.cluster for named in targets(ids)]
    return (await _ask(pool, wire.ListDags(clusters, tree, finished), wire.Dags)).dags


async def dag_nodes(
    pool: "AsyncPool",
    id: OneId,
    *,
    states: Iterable[wire.NodeStateName] | None = None,
    limit: int | None = None,
) -> list[wire.NodeView]:
    """A DAG's nodes, in the order of its file."""
    wanted, cursor = None if states is None else list(states), 0
    nodes: list[wire.NodeView] = []
    while limit is None or len(nodes) < limit:
        most = wire.PAGE_NODES if limit is None else min(wire.PAGE_NODES, limit - len(nodes))
        page = await _ask(pool, wire.ListNodes(target(id).cluster, wanted, cursor, most), wire.NodePage)
        nodes += page.nodes
        if page.cursor is None:
            break
        cursor = page.cursor
    return nodes


async def dag_edges(pool: "AsyncPool", id: OneId) -> wire.Edges:
    """A DAG's dependencies, as groups of indexes of its nodes."""
    return await _ask(pool, wire.ListEdges(target(id).cluster), wire.Edges)


async def why_dag(pool: "AsyncPool", id: OneId, node: str | None = None) -> list[str]:
    """Why a DAG, or one of its nodes, is in its state."""
    found = await _ask(pool, wire.ExplainDag(target(id).cluster, node), wire.Explanation)
    stories = [story for cluster in found.clusters for story in await pool.why(cluster)]
    return [*found.sentences, *(sentence for story in stories for sentence in story.sentences)]


async def halt_dag(pool: "AsyncPool", id: OneId) -> queue.Controlled:
    """Running nodes finish and no more start, in its sub-DAGs too.

    A node may yet start if `silent_machines` names a daemon that did not confirm it within 5 seconds.
    """
    return await _ask(pool, wire.HaltDag(target(id).cluster), queue.Controlled)


async def resume_dag(pool: "AsyncPool", id: OneId) -> queue.Controlled:
    """Undoes `halt_dag`."""
    return await _ask(pool, wire.HaltDag(target(id).cluster, halted=False), queue.Controlled)


async def rerun_dag(pool: "AsyncPool", id: OneId, nodes: str | Iterable[str]) -> Rerun:
    """Runs these nodes again, and all that depend on them. A finished DAG does so under a new id."""
    cluster, key = target(id).cluster, os.urandom(12).hex()
    names = [nodes] if isinstance(nodes, str) else list(nodes)
    if not names:
        raise RefusedError("name at least one node")
    reply = await _ask(pool, wire.RerunNodes(cluster, names, key), wire.Rerunning)
    if reply.ad is None:
        return Rerun(cluster, reply.nodes)
    ad = reply.ad

    def describe(new: int) -> tuple[AdTable, list[str]]:
        name = str(ad.get("JobBatchName", "")).replace(f"+{cluster}", f"+{new}")
        return AdTable(1, ad | {"JobBatchName": name}, {}), []

    accepted, _ = await pool.submitter.queue(key, 1, describe)
    return Rerun(accepted.cluster, reply.nodes)


async def _ask(pool: "AsyncPool", request: Message, kind: type[Reply]) -> Reply:
    return await pool.session.ask(DAGMAN, request, kind, _ANSWER_SECONDS)


async def refuse_if_running(pool: "AsyncPool", dag: "Dag") -> None:
    """Dagman would refuse it too, but only once it is queued. A lock left by a crash means nothing."""
    path = Path(dag.directory, dag.files[0])
    with suppress(OSError, ValueError):
        holder = Path(f"{path}.lock").read_text().strip()
        for other in await dags(pool, holder) if holder.isdecimal() else ():
            if not other.finished and Path(other.directory, other.file).samefile(path):
                raise RefusedError(f"{dag.files[0]} is already running, as DAG {other.id}")
