"""Lets each user's requests through at a limited rate, so that no user can keep a service from the rest.

A request past the rate waits, in order, and is refused only when very many are waiting. A user gets one
costly request in each turn of the service's loop.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from roost.wire.addresses import Address, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.message import Message, Refusal

MAX_WAITING = 5000
_BURST_SECONDS = 2.0
_PER_TURN = 200
# A shadow submits the nodes of all its user's DAGs.
_RATE_FACTORS = {Role.USER: 1, Role.SHADOW: 10}


@dataclass(slots=True)
class _Lane:
    # When it will have paid for all that it has been let through.
    paid_at: float = 0.0
    waiting: deque[Envelope] = field(default_factory=deque)


class Turnstile:
    def __init__(self, is_costly: Callable[[Message], bool]) -> None:
        self._is_costly = is_costly
        self._lanes: dict[Address, _Lane] = {}

    def due_at(self) -> float | None:
        return min(
            (one.paid_at - _BURST_SECONDS for one in self._lanes.values() if one.waiting), default=None
        )

    def admit(
        self, items: list[object], per_second: float, now: float
    ) -> tuple[list[object], list[Outgoing]]:
        """The items to work on now, and refusals. Only ordinary users' requests ever wait."""
        admitted, refusals = [], []
        for item in items:
            if not isinstance(item, Envelope) or not _is_limited(item):
                admitted.append(item)
            elif len((lane := self._lanes.setdefault(item.sender, _Lane())).waiting) < MAX_WAITING:
                lane.waiting.append(item)
            elif item.reply_to:
                reason = f"{item.sender.name} has too many requests waiting; MAX_REQUESTS_PER_SECOND is "
                refusals.append(Outgoing(item.reply_to, Refusal(f"{reason}{per_second:g}")))
        for sender, lane in list(self._lanes.items()):
            cost = 1 / (per_second * _RATE_FACTORS[sender.role])
            # The upper bound forgives a clock that was set back.
            lane.paid_at = min(max(lane.paid_at, now), now + _BURST_SECONDS + cost)
            for _ in range(min(len(lane.waiting), _PER_TURN)):
                if lane.paid_at > now + _BURST_SECONDS:
                    break
                lane.paid_at += cost
                admitted.append(request := lane.waiting.popleft())
                if self._is_costly(request.message):
                    break
            if not lane.waiting and lane.paid_at <= now:
                del self._lanes[sender]
        return admitted, refusals


def _is_limited(envelope: Envelope) -> bool:
    role = envelope.sender.role
    return role is Role.USER or (role is Role.SHADOW and bool(envelope.reply_to))
