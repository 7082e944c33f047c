"""Nodes that wait their turn: the highest priority first, and otherwise in order of arrival."""

from collections import deque
from heapq import heappop, heappush


class Line:
    def __init__(self) -> None:
        self._by_priority: dict[int, deque[int]] = {}
        self._negated_priorities: list[int] = []

    def __bool__(self) -> bool:
        return bool(self._by_priority)

    def add(self, node: int, priority: int, first: bool = False) -> None:
        if (nodes := self._by_priority.get(priority)) is None:
            nodes = self._by_priority[priority] = deque()
            heappush(self._negated_priorities, -priority)
        if first:
            nodes.appendleft(node)
        else:
            nodes.append(node)

    def take(self) -> int:
        priority = -self._negated_priorities[0]
        nodes = self._by_priority[priority]
        if len(nodes) == 1:
            heappop(self._negated_priorities)
            del self._by_priority[priority]
        return nodes.popleft()
