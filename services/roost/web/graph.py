"""Lays a DAG out in columns, left to right. Where there are too many nodes, alike ones share a box."""

import os.path
import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

BOX_WIDTH, BOX_HEIGHT = 148, 44
_GAP_X, _GAP_Y, _LANE_HEIGHT = 44, 12, 2
_MOST_ALIKE = 8
_MOST_IN_COLUMN = 16
_MOST_COLUMNS = 40
_MOST_EDGES = 600
_SWEEPS = 4
_NUMBER = re.compile(r"\d+")

Groups = Sequence[Sequence[int]]
# A box by its index, or the place where the edge between two boxes crosses a column.
_Stop = int | tuple[int, int, int]


class Box(NamedTuple):
    label: str
    nodes: list[int]
    x: float
    y: float


class Layout(NamedTuple):
    boxes: list[Box]
    # As SVG paths.
    edges: list[str]
    width: float
    height: float


def lay_out(names: Sequence[str], parents: Groups, children: Groups, final: Sequence[int] = ()) -> Layout:
    """Each node of `children[g]` waits for each of `parents[g]`. A `final` one comes last, with no edges."""
    if not names:
        return Layout([], [], 0, 0)
    depths = _depths(len(names), parents, children)
    for node in final:
        depths[node] = max(depths) + (len(names) > 1)
    fold = max(depths) // _MOST_COLUMNS + 1
    columns: list[list[int]] = [[] for _ in range(max(depths) // fold + 1)]
    for node, depth in enumerate(depths):
        columns[depth // fold].append(node)
    split = [_split(column, names) if fold == 1 else [column] for column in columns]
    links = _links(split, parents, children)
    if links is None:
        split = [[column] for column in columns]
        links = _links(split, parents, children) or []
    return _place(split, links, names, folded=fold > 1)


def _depths(count: int, parents: Groups, children: Groups) -> list[int]:
    # A group is a vertex of its own, so N parents of M children cost N + M.
    before: dict[int, list[int]] = {node: [] for node in range(count)}
    for group, (above, below) in enumerate(zip(parents, children, strict=True), count):
        before[group] = list(above)
        for node in below:
            before[node].append(group)
    depths = [0] * len(before)
    for vertex in TopologicalSorter(before).static_order():
        if earlier := before[vertex]:
            depths[vertex] = max(map(depths.__getitem__, earlier)) + (vertex >= count)
    return depths[:count]


def _split(column: list[int], names: Sequence[str]) -> list[list[int]]:
    alike = defaultdict(list)
    for node in column:
        alike[_NUMBER.sub("#", names[node])].append(node)
    for most in (_MOST_ALIKE, 1):
        boxes = [
            box for nodes in alike.values() for box in ([nodes] if nodes[most:] else [[n] for n in nodes])
        ]
        if len(boxes) <= _MOST_IN_COLUMN:
            return boxes
    return [column]


def _links(split: list[list[list[int]]], parents: Groups, children: Groups) -> list[tuple[int, int]] | None:
    """Between boxes, numbered column by column. None if there are too many, and merging would help."""
    boxes = [box for column in split for box in column]
    box_of = {node: index for index, box in enumerate(boxes) for node in box}
    links: set[tuple[int, int]] = set()
    for above, below in zip(parents, children, strict=True):
        heads = {box_of[node] for node in below}
        links.update(
            (tail, head) for tail in {box_of[node] for node in above} for head in heads if tail != head
        )
        if len(links) > _MOST_EDGES and len(boxes) > len(split):
            return None
    return sorted(links)


def _place(
    split: list[list[list[int]]], links: list[tuple[int, int]], names: Sequence[str], folded: bool
) -> Layout:
    boxes = [(depth, nodes) for depth, column in enumerate(split) for nodes in column]
    columns: list[list[_Stop]] = [[] for _ in split]
    for index, (depth, _) in enumerate(boxes):
        columns[depth].append(index)
    routes: list[list[_Stop]] = []
    left: dict[_Stop, list[_Stop]] = defaultdict(list)
    right: dict[_Stop, list[_Stop]] = defaultdict(list)
    for tail, head in links:
        crossings = [(tail, head, depth) for depth in range(boxes[tail][0] + 1, boxes[head][0])]
        for crossing in crossings:
            columns[crossing[2]].append(crossing)
        routes.append([tail, *crossings, head])
        for first, second in pairwise(routes[-1]):
            right[first].append(second)
            left[second].append(first)

    middle: dict[_Stop, float] = {}
    for column in columns:
        middle |= _stacked(column)
    # Each stop moves toward the mean of its neighbours, which undoes most crossings.
    for order, neighbours in [(columns[::-1], right), (columns, left)] * _SWEEPS:
        for column in order:
            wish = {
                s: sum(map(middle.__getitem__, near)) / len(near) for s in column if (near := neighbours[s])
            }
            column.sort(key=(middle | wish).__getitem__)
            middle |= _stacked(column)
    half = max(abs(y) for y in middle.values()) + BOX_HEIGHT / 2
    pitch = BOX_WIDTH + _GAP_X

    def path(route: list[_Stop]) -> str:
        assert isinstance(route[0], int)
        x, y = boxes[route[0]][0] * pitch + BOX_WIDTH, middle[route[0]] + half
        steps = [f"M{x} {y:.0f}"]
        for stop in route[1:]:
            bend, x, before, y = x + _GAP_X // 2, x + pitch, y, middle[stop] + half
            steps.append(f"C{bend} {before:.0f} {bend} {y:.0f} {x - BOX_WIDTH - 6} {y:.0f}")
            steps.append("h1" if stop == route[-1] else f"H{x}")
        return "".join(steps)

    placed = [
        Box(
            _label([names[node] for node in nodes], folded),
            nodes,
            depth * pitch,
            middle[index] + half - BOX_HEIGHT / 2,
        )
        for index, (depth, nodes) in enumerate(boxes)
    ]
    return Layout(placed, list(map(path, routes)), len(split) * pitch - _GAP_X, 2 * half)


def _stacked(column: list[_Stop]) -> dict[_Stop, float]:
    """The middle of each, with the column centred on 0."""
    heights = [(BOX_HEIGHT if isinstance(stop, int) else _LANE_HEIGHT) + _GAP_Y for stop in column]
    middles, y = {}, -sum(heights) / 2
    for stop, height in zip(column, heights, strict=True):
        middles[stop], y = y + height / 2, y + height
    return middles


def _label(names: list[str], folded: bool) -> str:
    if len(names) == 1:
        return names[0]
    stem = os.path.commonprefix(names).rstrip("0123456789")  # noqa: RUF071
    return f"{stem}*" if stem and not folded else f"{names[0]} … {names[-1]}"
