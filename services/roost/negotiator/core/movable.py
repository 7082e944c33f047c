"""Tells the machines whose policy asks whether each of their jobs could run elsewhere now."""

from collections.abc import Iterator
from functools import cache, partial

from roost.negotiator.core.grounds import Newcomer
from roost.negotiator.core.model import Kind, Machine
from roost.negotiator.core.pool import SAMPLE, Pool
from roost.negotiator.core.room import room_for
from roost.wire.addresses import Address, Role
from roost.wire.bus import Outgoing
from roost.wire.machines import Movable


class Movability:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        # For each machine that asks, what it was last told.
        self._told: dict[Machine, dict[int, bool]] = {}

    def take_offer(self, machine: Machine) -> None:
        """It may have restarted, and forgotten what it was told."""
        self._told.pop(machine, None)
        if machine.offer and machine.offer.asks_if_movable:
            self._told[machine] = {}

    def news(self, ticked: bool) -> Iterator[Outgoing]:
        """Where many machines ask, only once a second."""
        pool = self._pool
        elsewhere = cache(partial(_two_with_room, pool))
        for machine, told in self._told.items() if ticked or len(self._told) <= SAMPLE else ():
            pool.pause()
            self._told[machine] = answers = {
                number: elsewhere(claim.kind, claim.view.priority) not in ([], [machine])
                for slot in machine.slots.values()
                for number, claim in slot.claims.items()
                if number <= pool.newest_claim
            }
            if not answers.items() <= told.items():
                yield Outgoing(Address(Role.STARTD, machine.name), Movable(answers))


def _two_with_room(pool: Pool, kind: Kind, priority: int) -> list[Machine]:
    """Wherever a job is, one of the two is somewhere else."""
    found: list[Machine] = []
    request, newcomer = kind.requests[0], Newcomer(kind, priority)
    for slot in () if kind.parallel else pool.with_room(request):
        fit = None if slot.machine in found else pool.matcher.fit(request, slot)
        if fit and room_for(pool, newcomer, request, slot, fit):
            found.append(slot.machine)
            if len(found) == 2:
                break
    return found
