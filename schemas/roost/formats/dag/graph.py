"""Questions about a DAG's dependencies, answered without spelling out M parents by N children."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain
from operator import lt

from roost.formats.dag.model import Dag


class Graph:
    def __init__(self, dag: Dag) -> None:
        self._dag = dag

    @cached_property
    def feeds(self) -> list[list[int]]:
        """For each node, the groups in which it is a parent."""
        return self._by_node(self._dag.parents)

    @cached_property
    def awaits(self) -> list[list[int]]:
        """For each node, the groups in which it is a child."""
        return self._by_node(self._dag.children)

    def parents_of(self, node: int) -> Iterator[int]:
        """Each once, and lazily: a caller that wants a few of 100,000 pays for a few."""
        seen = set()
        for group in self.awaits[node]:
            for parent in self._dag.parents[group]:
                if parent not in seen:
                    seen.add(parent)
                    yield parent

    def with_descendants(self, nodes: Iterable[int]) -> set[int]:
        found, crossed = set(nodes), set()
        pending = list(found)
        for node in pending:
            for group in self.feeds[node]:
                if group not in crossed:
                    crossed.add(group)
                    fresh = [child for child in self._dag.children[group] if child not in found]
                    found.update(fresh)
                    pending += fresh
        return found

    def count_edges(self) -> int:
        """Distinct pairs of a parent and a child."""
        children = self._dag.children

        @cache
        def members(group: int) -> frozenset[int]:
            return frozenset(children[group])

        total = 0
        for groups, parents in Counter(map(tuple, self.feeds)).items():
            if len(groups) == 1:
                total += parents * len(children[groups[0]])
            elif groups:
                # Many parents may share one wide group and differ only in narrow ones.
                widest = max(groups, key=lambda group: len(children[group]))
                others = {child for group in groups if group != widest for child in children[group]}
                total += parents * (len(children[widest]) + len(others - members(widest)))
        return total

    def find_cycle(self) -> list[tuple[int, int]]:
        """The nodes of one cycle in order, each with the group that leads to the next. Empty if none."""
        parents, children = self._dag.parents, self._dag.children
        if all(map(lt, map(max, parents), map(min, children))):
            return []  # the nodes are declared in an order in which they can run
        waiting = [0] * len(self._dag.nodes)
        for child in chain.from_iterable(children):
            waiting[child] += 1
        unfinished = list(map(len, parents))
        ready = [node for node, count in enumerate(waiting) if not count]
        feeds = self.feeds
        for node in ready:
            for group in feeds[node]:
                unfinished[group] -= 1
                if not unfinished[group]:
                    for child in children[group]:
                        waiting[child] -= 1
                        if not waiting[child]:
                            ready.append(child)
        return [] if len(ready) == len(waiting) else self._cycle_among(waiting, unfinished)

    def _cycle_among(self, waiting: list[int], unfinished: list[int]) -> list[tuple[int, int]]:
        # Every stuck node has a stuck parent, so walking upward must come round.
        blocked_by = {
            child: group
            for group, children in enumerate(self._dag.children)
            if unfinished[group]
            for child in children
        }
        node = min(blocked_by)
        visited: dict[int, int] = {}
        path: list[tuple[int, int]] = []
        while node not in visited:
            visited[node] = len(path)
            group = blocked_by[node]
            node = next(filter(waiting.__getitem__, self._dag.parents[group]))
            path.append((node, group))
        return path[visited[node] :][::-1]

    def _by_node(self, sides: Sequence[Sequence[int]]) -> list[list[int]]:
        groups: list[list[int]] = [[] for _ in self._dag.nodes]
        for group, nodes in enumerate(sides):
            for node in nodes:
                groups[node].append(group)
        return groups
