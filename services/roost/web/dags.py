"""A DAG's page: its graph, and a table of its nodes."""

import asyncio
import time
from collections import Counter
from dataclasses import dataclass

from roost.client import AsyncPool
from roost.client.overview import Counts, Standing
from roost.web import graph
from roost.web.rendering import Visit
from roost.wire.workflows import NodeView

_KEPT_DRAWINGS = 8
# A large DAG's nodes are read again only after so many times as long as reading them took.
_REST_FACTOR = 10
_STATES = {"done": "succeeded", "ready": "idle", "pre": "running", "post": "running"}
# A box takes the first of these that any of its nodes has, and the table lists nodes in this order.
_URGENCY = ("failed", "held", "running", "idle", "waiting", "futile", "succeeded")


@dataclass
class Drawing:
    layout: graph.Layout
    nodes: list[NodeView]
    states: list[str]
    boxes: list[Counts]
    fresh_until: float


class Drawings:
    """Keeps the latest few, since a DAG's shape never changes."""

    def __init__(self, pool: AsyncPool) -> None:
        self._pool = pool
        self._kept: dict[tuple[int, float], Drawing] = {}
        self._turn = asyncio.Lock()

    async def of(self, row: Standing) -> Drawing:
        key = cluster, _ = row.batch.cluster, row.batch.submitted_at
        async with self._turn:
            drawing = self._kept.pop(key, None)
            if drawing is None or time.monotonic() > drawing.fresh_until:
                drawing = await self._draw(cluster, drawing)
            self._kept = dict([*self._kept.items(), (key, drawing)][-_KEPT_DRAWINGS:])
            return drawing

    async def _draw(self, cluster: int, earlier: Drawing | None) -> Drawing:
        began = time.monotonic()
        nodes = await self._pool.dag_nodes(cluster)
        states = list(map(_state, nodes))
        rest = _REST_FACTOR * (time.monotonic() - began)
        if earlier and len(earlier.nodes) == len(nodes):
            layout = earlier.layout
        else:
            edges = await self._pool.dag_edges(cluster)
            names = [node.name for node in nodes]
            final = [node.index for node in nodes if node.kind == "final"]
            layout = await asyncio.to_thread(graph.lay_out, names, edges.parents, edges.children, final)
        boxes = [Counts(**Counter(map(states.__getitem__, box.nodes))) for box in layout.boxes]
        return Drawing(layout, nodes, states, boxes, time.monotonic() + rest)


async def dag_page(visit: Visit, row: Standing, drawings: Drawings) -> str:
    drawing = await drawings.of(row)
    box, state, wanted = visit.number("box"), visit.text("state"), visit.text("find").lower()
    boxes = drawing.layout.boxes
    chosen = boxes[box].nodes if box is not None and box < len(boxes) else range(len(drawing.nodes))
    if wanted:
        chosen = [index for index in chosen if wanted in drawing.nodes[index].name.lower()]
    counts = Counter(map(drawing.states.__getitem__, chosen))
    shown = [state] if state else [name for name in _URGENCY if counts[name]]
    chosen = [index for name in shown for index in chosen if drawing.states[index] == name]
    return await visit.render(
        "dag.html",
        row=row,
        why=await visit.pool.why_dag(row.batch.cluster),
        graph=graph,
        drawing=drawing,
        tones=[next(name for name in _URGENCY if getattr(each, name)) for each in drawing.boxes],
        chosen=chosen,
        counts={name: counts[name] for name in _URGENCY},
        box=box,
        state=state,
        offset=visit.number("offset") or 0,
    )


def _state(node: NodeView) -> str:
    if node.state != "queued":
        return _STATES.get(node.state, node.state)
    return "running" if node.running else "held" if node.held else "idle" if node.idle else "running"
