"""roost dag status"""

import time
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator

import msgspec

from roost.cli.output import plain, print_json, tell
from roost.client.dags import dag_nodes, dags
from roost.client.pool import AsyncPool
from roost.client.targets import targets
from roost.formats.units import duration
from roost.wire.jobs import JobStatus
from roost.wire.workflows import DagSummary, NodeCounts, NodeStateName, NodeView

# Of a larger DAG only the nodes that have failed or are under way are shown, and at most this many.
_MOST_NODES = 40
_NOTEWORTHY: list[NodeStateName] = ["failed", "pre", "queued", "post"]
_BAR_WIDTH = 20


def node_counts(counts: NodeCounts) -> str:
    order = ("done", "failed", "futile", "post", "queued", "pre", "ready", "waiting")
    return ", ".join(f"{count:,} {state}" for state in order if (count := getattr(counts, state)))


async def show_status(pool: AsyncPool, options: Namespace) -> int:
    found = await dags(pool, options.ids or None, tree=True, finished=options.all)
    asked = [named.cluster for named in targets(options.ids)]
    nodes = {}
    for dag in found if options.ids or options.nodes else ():
        whole = options.nodes or dag.nodes.total <= _MOST_NODES
        wanted, limit = (None, None) if whole else (_NOTEWORTHY, _MOST_NODES)
        nodes[dag.id] = await dag_nodes(pool, dag.id, states=wanted, limit=limit)
    stopped = [dag.id for dag in found if dag.state == "stopped"]
    ads = await pool.jobs(stopped, attributes=["ClusterId", "JobStatus"]) if stopped else []
    states = {ad.get("ClusterId"): "held" if ad["JobStatus"] == JobStatus.HELD else "suspended" for ad in ads}
    tree = _Tree(found, nodes, {dag.id: states.get(dag.id, dag.state) for dag in found})
    if options.json:
        print_json([tree.as_json(dag) for dag in found])
    elif found or not asked:
        print(
            "\n".join(map(plain, tree.lines())) or "No DAG is running; --all shows those that have finished."
        )
    missing = [number for number in asked if number not in {dag.id for dag in found}]
    for number in missing:
        tell(f"roost: you have no DAG {number} that has started and is still kept; see `roost why {number}`")
    return 1 if missing else 0


class _Tree:
    def __init__(
        self, found: list[DagSummary], nodes: dict[int, list[NodeView]], states: dict[int, str]
    ) -> None:
        self._nodes, self._states = nodes, states
        self._roots = [dag for dag in found if dag.parent not in states]
        # Of a sub-DAG that was tried several times, the last try.
        self._below: defaultdict[int | None, dict[str, DagSummary]] = defaultdict(dict)
        for dag in found:
            self._below[dag.parent][dag.node] = dag

    def as_json(self, dag: DagSummary) -> dict[str, object]:
        whole = msgspec.structs.asdict
        counts = whole(dag.nodes) | {"total": dag.nodes.total}
        listed = {"node_list": [*map(whole, self._nodes[dag.id])]} if dag.id in self._nodes else {}
        return whole(dag) | {"state": self._states[dag.id], "nodes": counts} | listed

    def lines(self) -> Iterator[str]:
        for dag in self._roots:
            yield self._headline(dag)
            yield from self._branches(dag, "")

    def _headline(self, dag: DagSummary) -> str:
        counts = dag.nodes
        filled = _BAR_WIDTH * counts.done // counts.total if counts.total else 0
        bar = f"[{'#' * filled:-<{_BAR_WIDTH}}] {counts.done:,}/{counts.total:,}"
        took = duration((dag.ended_at or time.time()) - dag.started_at)
        return (
            f"DAG {dag.id}  {dag.file}  {self._states[dag.id]}  {bar}  {took}  {node_counts(counts)}".rstrip()
        )

    def _branches(self, dag: DagSummary, indent: str) -> Iterator[str]:
        nodes, below = self._nodes.get(dag.id, []), dict(self._below.get(dag.id, {}))
        width = min(40, max(map(len, [*below, *(node.name for node in nodes)]), default=0))
        rows: list[tuple[str, DagSummary | None]] = []
        for node in nodes:
            sub = below.pop(node.name, None) if node.cluster else None
            text = f"{node.state:<7}  {self._headline(sub) if sub else _detail(node)}"
            rows.append((f"{node.name:<{width}}  {text}".rstrip(), sub))
        rows += [(f"{name:<{width}}  {self._headline(sub)}", sub) for name, sub in below.items()]
        if dag.id in self._nodes and (hidden := dag.nodes.total - len(nodes)) > 0:
            rows.append((f"and {hidden:,} more nodes; --nodes lists them", None))
        shown = ("in sub-DAG ", "node ") if nodes else ("in sub-DAG ",)
        rows += [(f"! {text}", None) for text in dag.problems if not text.startswith(shown)]
        for number, (text, sub) in enumerate(rows, 1):
            last = number == len(rows)
            yield f"{indent}{'└─' if last else '├─'} {text}"
            if sub:
                yield from self._branches(sub, indent + ("   " if last else "│  "))


def _detail(node: NodeView) -> str:
    jobs = ", ".join(f"{n:,} {state}" for state in ("running", "idle", "held") if (n := getattr(node, state)))
    cluster = f"cluster {node.cluster}" if node.cluster else ""
    parts = (
        node.kind.upper() * (node.kind != "job"),
        cluster,
        jobs,
        f"retry {node.retries}" * bool(node.retries),
    )
    return "  ".join(filter(None, (*parts, node.reason)))
