"""Lets each user's requests through at a limited rate, so that no user can keep a service from the rest.

A request past the rate waits, in order, and is refused only when very many are waiting. A user gets one
costly request in each turn of the service's loop, and waits longer after expressions that took much work.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

import msgspec

from roost.classad import effort
from roost.classad.limits import STEPS_PER_SECOND
from roost.classad.meter import PACED_SHARE
from roost.wire.addresses import Address, Role
from roost.wire.bus import Envelope, Outgoing
from roost.wire.message import Message, Refusal

MAX_WAITING, MAX_WAITING_BYTES = 5000, 64 << 20
# What a user's expressions may take in one turn before the user has to wait for it.
FREE_STEPS = 250_000
_BURST_SECONDS = 2.0
_PER_TURN = 200
# A shadow submits the nodes of all its user's DAGs.
_RATE_FACTORS = {Role.USER: 1, Role.SHADOW: 10}


@dataclass(slots=True)
class _Lane:
    # When it will have paid for all that it has been let through.
    paid_at: float = 0.0
    # Each with its size.
    waiting: deque[tuple[Envelope, int]] = field(default_factory=deque)
    waiting_bytes: int = 0

    def take(self) -> Envelope:
        request, size = self.waiting.popleft()
        self.waiting_bytes -= size
        return request


class Turnstile:
    def __init__(self, is_costly: Callable[[Message], bool]) -> None:
        self._is_costly = is_costly
        # By account, since a shadow's host is whatever its user says.
        self._lanes: dict[tuple[Role, str], _Lane] = {}
        self._now = 0.0

    def due_at(self) -> float | None:
        return min(
            (one.paid_at - _BURST_SECONDS for one in self._lanes.values() if one.waiting), default=None
        )

    def admit(
        self, items: list[object], per_second: float, now: float
    ) -> tuple[Iterator[object], list[Outgoing]]:
        """The items to work on now, each before the next is taken, and refusals.

        Only ordinary users' requests ever wait.
        """
        if now < self._now:
            for lane in self._lanes.values():
                lane.paid_at -= self._now - now
        self._now, free, refusals = now, [], []
        for item in items:
            if not isinstance(item, Envelope) or not _is_limited(item):
                free.append(item)
            elif (
                len((lane := self._lane(item.sender)).waiting) < MAX_WAITING
                and lane.waiting_bytes < MAX_WAITING_BYTES
            ):
                lane.waiting.append((item, size := len(msgspec.msgpack.encode(item.message))))
                lane.waiting_bytes += size
            elif item.reply_to:
                reason = f"{item.sender.name} has too many requests waiting; MAX_REQUESTS_PER_SECOND is "
                refusals.append(Outgoing(item.reply_to, Refusal(f"{reason}{per_second:g}")))
        return self._let_through(free, per_second), refusals

    def metered(self, requests: Iterable[Envelope]) -> Iterator[Envelope]:
        """For admitted requests that are worked on later in the turn."""
        for request in requests:
            began = effort()
            yield request
            self.charge(request.sender, effort() - began)

    def charge(self, sender: Address, steps: int) -> None:
        if steps > FREE_STEPS and sender.role in _RATE_FACTORS:
            lane = self._lane(sender)
            lane.paid_at = (
                max(lane.paid_at, self._now) + (steps - FREE_STEPS) / STEPS_PER_SECOND / PACED_SHARE
            )

    def _lane(self, sender: Address) -> _Lane:
        return self._lanes.setdefault((sender.role, sender.account), _Lane())

    def _let_through(self, free: list[object], per_second: float) -> Iterator[object]:
        yield from free
        for (role, account), lane in list(self._lanes.items()):
            lane.paid_at, began = max(lane.paid_at, self._now), effort()
            for _ in range(min(len(lane.waiting), _PER_TURN)):
                if lane.paid_at > self._now + _BURST_SECONDS:
                    break
                lane.paid_at += 1 / (per_second * _RATE_FACTORS[role])
                yield (request := lane.take())
                if self._is_costly(request.message) or effort() - began > FREE_STEPS / 2:
                    break
            self.charge(Address(role, account), effort() - began)
            if not lane.waiting and lane.paid_at <= self._now:
                del self._lanes[role, account]


def _is_limited(envelope: Envelope) -> bool:
    role = envelope.sender.role
    return role is Role.USER or (role is Role.SHADOW and bool(envelope.reply_to))
