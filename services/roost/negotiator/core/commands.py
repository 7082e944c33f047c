"""Drains and shutdowns: stored first, then repeated to each machine until it confirms them."""

from collections.abc import Callable
from dataclasses import dataclass

from roost.negotiator.core.memory import Draining, DrainSet, Event, Memory, Order, ShutdownSet
from roost.wire.addresses import Address, Role
from roost.wire.bus import Outgoing
from roost.wire.errors import RefusedError
from roost.wire.machines import (
    CONFIRM_SECONDS,
    Drain,
    DrainMachines,
    MachineOrders,
    MachineRequest,
    Offer,
    Ordered,
    Shutdown,
    TurnOff,
    UndrainMachines,
)

_BY = "the negotiator"


@dataclass(slots=True)
class _Pending:
    reply_to: str
    machines: list[str]
    unconfirmed: set[str]
    deadline: float


class Commands:
    def __init__(self, memory: Memory, record: Callable[[Event], None], now: float) -> None:
        self._memory = memory
        self._record = record
        self._pending: list[_Pending] = []
        # The revision that each machine in the pool last confirmed.
        self._confirmed: dict[str, int] = {}
        self._outgoing: list[Outgoing] = []
        # Machines get this long to be heard from before the pool is turned off without them.
        self._patient_until = now + CONFIRM_SECONDS

    def order(self, machine: str) -> Order:
        return self._memory.orders.get(machine) or Order()

    def take_request(self, by: str, request: MachineRequest, reply_to: str, now: float) -> None:
        names = sorted(self._confirmed if request.names is None else set(request.names))
        if unknown := [
            name for name in names if name not in self._confirmed and name not in self._memory.orders
        ]:
            raise RefusedError(f"the pool has no machine named {unknown[0]!r}; `roost status` lists them")
        match request:
            case DrainMachines(_, reason, seconds):
                drain = Draining(reason or f"drained by {by}", None if seconds is None else now + seconds)
                self._record(DrainSet(by, names, drain))
            case UndrainMachines():
                self._record(DrainSet(by, names, None))
            case TurnOff(haste):
                whole_pool = request.names is None
                haste = max([haste, *(s.haste for name in names if (s := self.order(name).shutdown))])
                self._record(ShutdownSet(by, names, Shutdown(int(now * 1e6), haste), whole_pool))
                self._patient_until = now + CONFIRM_SECONDS
        self._pending.append(_Pending(reply_to, names, set(names), now + CONFIRM_SECONDS))
        for name in names:
            self._send(name, now)

    def take_offer(self, machine: str, offer: Offer, now: float) -> None:
        self._confirmed[machine] = offer.revision
        order, pool_shutdown = self.order(machine), self._memory.pool_shutdown
        if pool_shutdown and not order.shutdown:
            self._record(ShutdownSet(_BY, [machine], pool_shutdown))
        elif order.shutdown and order.revision == offer.revision and offer.accepting:
            # It obeyed, its goodbye was lost, and it has been started again.
            self._record(ShutdownSet(_BY, [machine], None))
        if self.order(machine).revision != offer.revision:
            self._send(machine, now)
            return
        for pending in self._pending:
            pending.unconfirmed.discard(machine)

    def take_departure(self, machine: str, said_goodbye: bool) -> None:
        self._confirmed.pop(machine, None)
        if said_goodbye:
            for pending in self._pending:
                pending.unconfirmed.discard(machine)
            if self.order(machine).shutdown:
                self._record(ShutdownSet(_BY, [machine], None))

    def due_at(self) -> float | None:
        return self._pending[0].deadline if self._pending else None

    def messages(self, now: float) -> list[Outgoing]:
        due, self._outgoing = self._outgoing, []
        for pending in [p for p in self._pending if not p.unconfirmed or now >= p.deadline]:
            self._pending.remove(pending)
            due.append(Outgoing(pending.reply_to, Ordered(pending.machines, sorted(pending.unconfirmed))))
        return due

    def finish_pool_shutdown(self, now: float) -> Shutdown | None:
        """The order, once every machine that answers has gone. What the others were told lapses with it."""
        shutdown = self._memory.pool_shutdown
        if shutdown is None or self._pending:
            return None
        remaining = [name for name, order in self._memory.orders.items() if order.shutdown]
        if any(self._confirmed.get(name) == self.order(name).revision for name in remaining):
            return None
        if remaining and now < self._patient_until:
            return None
        self._record(ShutdownSet(_BY, remaining, None, whole_pool=True))
        return shutdown

    def _send(self, machine: str, now: float) -> None:
        order, drain = self.order(machine), None
        if order.drain:
            deadline = order.drain.deadline_at
            drain = Drain(order.drain.reason, None if deadline is None else max(0.0, deadline - now))
        message = MachineOrders(order.revision, drain, order.shutdown)
        self._outgoing.append(Outgoing(Address(Role.STARTD, machine), message))
