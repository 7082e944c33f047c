"""The runnable jobs, by shape and priority, oldest first."""

from dataclasses import dataclass, field
from heapq import heappop, heappush

from roost.schedd.core.shapes import decode_shape
from roost.schedd.core.state import Queue
from roost.wire.jobs import JobId
from roost.wire.placement import Demand, Shape

# One dict of a million jobs would stall the schedd each time that it grew. A prime spreads any ids evenly.
_PARTS = 13


@dataclass(slots=True, eq=False)
class KnownShape:
    key: bytes
    described: Shape
    lines: dict[int, "Line"] = field(default_factory=dict)
    claims: int = 0
    # Why no machine could ever run it: "" if one could, and None until the negotiator has said.
    verdict: str | None = None


@dataclass(slots=True, eq=False)
class Line:
    """The waiting jobs of one shape and priority. The heap also holds some that have left."""

    shape: KnownShape
    priority: int
    count: int = 0
    heap: list[int] = field(default_factory=list)


def order_of(cluster: int, proc: int) -> int:
    return cluster << 32 | proc


def job_at(order: int) -> JobId:
    return JobId(order >> 32, order & 0xFFFFFFFF)


class Waiting:
    def __init__(self) -> None:
        self.shapes: dict[int, KnownShape] = {}
        # What the negotiator has yet to hear. Only more demand is a reason to hurry.
        self.new_shapes: list[KnownShape] = []
        self.changed: dict[tuple[int, int], KnownShape] = {}
        self.grown = False
        self._by_key: dict[bytes, KnownShape] = {}
        self._line_of: list[dict[int, Line]] = [{} for _ in range(_PARTS)]
        self._next_shape = 1
        self._maybe_unused: set[KnownShape] = set()

    def shape(self, key: bytes) -> KnownShape:
        if (shape := self._by_key.get(key)) is None:
            shape = self._by_key[key] = KnownShape(key, Shape(self._next_shape, *decode_shape(key)))
            self.shapes[self._next_shape] = shape
            self._next_shape += 1
            self.new_shapes.append(shape)
        return shape

    def line_of(self, job: JobId) -> Line | None:
        return self._line_at(order_of(*job))

    def add(self, order: int, shape: KnownShape, priority: int) -> None:
        line = shape.lines.get(priority)
        if line is None:
            line = shape.lines[priority] = Line(shape, priority)
        elif self._line_at(order) is line:
            return
        self.withdraw(order)
        self._line_of[order % _PARTS][order] = line
        line.count += 1
        heappush(line.heap, order)
        self.changed[shape.described.id, priority] = shape
        self.grown = True

    def withdraw(self, order: int) -> None:
        if (line := self._line_of[order % _PARTS].pop(order, None)) is None:
            return
        line.count -= 1
        self.changed[line.shape.described.id, line.priority] = line.shape
        if line.count == 0:
            del line.shape.lines[line.priority]
            self._maybe_unused.add(line.shape)
        elif len(line.heap) > 2 * line.count + 1000:
            line.heap = sorted({other for other in line.heap if self._line_at(other) is line})

    def best(self, shape: KnownShape) -> JobId | None:
        return self._oldest(shape.lines[max(shape.lines)]) if shape.lines else None

    def demand(self, shape: KnownShape, priority: int, queue: Queue) -> Demand:
        line = shape.lines.get(priority)
        if line is None:
            return Demand(shape.described.id, priority, 0)
        oldest = self._oldest(line)
        return Demand(
            shape.described.id, priority, line.count, oldest, queue.clusters[oldest.cluster].submitted_at
        )

    def unclaim(self, shape: KnownShape) -> None:
        shape.claims -= 1
        self._maybe_unused.add(shape)

    def drop_unused(self) -> list[int]:
        unused = [shape for shape in self._maybe_unused if not shape.lines and not shape.claims]
        self._maybe_unused.clear()
        for shape in unused:
            del self._by_key[shape.key], self.shapes[shape.described.id]
        return sorted(shape.described.id for shape in unused)

    def _line_at(self, order: int) -> Line | None:
        return self._line_of[order % _PARTS].get(order)

    def _oldest(self, line: Line) -> JobId:
        while self._line_at(line.heap[0]) is not line:
            heappop(line.heap)
        return job_at(line.heap[0])
