"""Keeps the negotiator's picture of demand and claims current."""

from itertools import islice

from roost.schedd.core.claims import Claims
from roost.schedd.core.demand import Waiting
from roost.schedd.core.state import Queue
from roost.wire.placement import Demand, QueueUpdate, Suspect
from roost.wire.tracking import DAGMAN_MACHINE

# News that frees nothing and asks for nothing is gathered for this long.
_LEISURE_SECONDS = 0.1
_RETOLD_PER_UPDATE, _SHAPES_PER_UPDATE = 2000, 1000


class Feed:
    def __init__(self, queue: Queue, waiting: Waiting, claims: Claims) -> None:
        self.session: str | None = None
        self.refusing: list[tuple[str, str]] = []
        self.suspects: list[Suspect] = []
        self._queue = queue
        self._waiting = waiting
        self._claims = claims
        self._number = self._answered = self._told_answered = 0
        self._sent_at = 0.0
        self._dispatching = True
        # Claims that are told of though they have not changed. They may be all that there are.
        self._to_retell: dict[int, None] = {}
        self._partial = False

    def subscribe(self, session: str) -> None:
        self.session = session
        self._number = self._answered = self._told_answered = 0
        self._waiting.new_shapes = list(self._waiting.shapes.values())
        self._claims.changed = set()
        self._to_retell = dict.fromkeys(self._claims.by_id)
        for number in self._claims.by_machine.get(DAGMAN_MACHINE, ()):
            del self._to_retell[number]
        self._partial = True
        self._mark_all_demand()

    def answer(self, proposals: int, recalled: list[int]) -> None:
        """An update that crossed the proposals may have said that those claims were still reusable."""
        self._answered = proposals
        self._to_retell |= dict.fromkeys(recalled)

    def due_at(self) -> float | None:
        if self._to_retell or self._waiting.new_shapes:
            return self._sent_at
        return self._sent_at + _LEISURE_SECONDS if self._waiting.changed or self._claims.changed else None

    def update(self, now: float, dispatching: bool, newest_claim: int) -> QueueUpdate | None:
        """While the queue starts nothing, it reports no demand."""
        waiting, claims = self._waiting, self._claims
        if dispatching != self._dispatching:
            self._dispatching = dispatching
            self._mark_all_demand()
        urgent = waiting.grown or claims.urgent or self._answered != self._told_answered
        if not urgent and ((due := self.due_at()) is None or self._sent_at <= now < due):
            return None
        if self.session is not None and len(waiting.new_shapes) > _SHAPES_PER_UPDATE:
            # All else names shapes, and so waits until they have been told.
            shapes = [shape.described for shape in waiting.new_shapes[:_SHAPES_PER_UPDATE]]
            del waiting.new_shapes[:_SHAPES_PER_UPDATE]
            self._number += 1
            return QueueUpdate(
                self.session, self._number - 1, self._told_answered, shapes=shapes, partial=True
            )
        update = None
        for number in list(islice(self._to_retell, _RETOLD_PER_UPDATE)):
            del self._to_retell[number]
            claims.changed.add(number)
        self._partial &= bool(self._to_retell)
        dropped = waiting.drop_unused()
        if self.session is not None:
            demand = [
                waiting.demand(shape, priority, self._queue)
                for (_, priority), shape in waiting.changed.items()
            ]
            changed = sorted(claims.changed)
            update = QueueUpdate(
                self.session,
                self._number,
                self._answered,
                newest_claim,
                shapes=[shape.described for shape in waiting.new_shapes],
                dropped_shapes=dropped,
                demand=demand if dispatching else [Demand(d.shape, d.priority, 0) for d in demand],
                claims=[claims.by_id[claim].view(now) for claim in changed if claim in claims.by_id],
                closed_claims=[claim for claim in changed if claim not in claims.by_id],
                refusing=self.refusing,
                suspects=self.suspects,
                partial=self._partial,
            )
            self.suspects = []
            self._number += 1
        self._sent_at, self._told_answered, self.refusing = now, self._answered, []
        waiting.new_shapes, waiting.changed, waiting.grown = [], {}, False
        claims.changed, claims.urgent = set(), False
        return update

    def _mark_all_demand(self) -> None:
        for shape in self._waiting.shapes.values():
            self._waiting.changed.update({(shape.described.id, priority): shape for priority in shape.lines})
        self._waiting.grown = True
