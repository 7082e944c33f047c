"""Proposals in the making. Each step is also made in the pool's picture, so that the next builds on it.

The schedd answers with the truth about every claim that was named, which replaces the guesses.
"""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from roost.negotiator.core.memory import ShareMoved
from roost.negotiator.core.model import CPUS, GPUS, PROPOSED, Claim, Kind, Seat, Slot
from roost.negotiator.core.pool import Pool
from roost.negotiator.core.room import free_devices
from roost.wire.jobs import JobId
from roost.wire.placement import ClaimView, Demand, Displacement, Grant, Place, Proposals, Resumption

_SOME_JOB = JobId(0, 0)


class Draft:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.proposed: list[int] = []
        self.moves: list[ShareMoved] = []
        self.verdicts: dict[int, str] = {}
        self._grants: list[Grant] = []
        self._recalls: dict[int, None] = {}
        self._reprieves: list[int] = []
        self._displacements: dict[int, Displacement] = {}
        self._resumptions: dict[int, Resumption] = {}
        self._newcomers: Counter[tuple[int, int]] = Counter()
        self._undo: list[Callable[[], object]] = []

    def checkpoint(self) -> int:
        return len(self._undo)

    def roll_back(self, checkpoint: int) -> None:
        """Takes back seats and displacements, since a parallel job gets all that it needs or nothing."""
        while len(self._undo) > checkpoint:
            self._undo.pop()()

    def on_roll_back(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def seat(self, kind: Kind, seat: Seat, node: int, priority: int, borrowed: bool) -> Seat:
        """The seat, with the devices that it takes among its needs."""
        self.pool.pause()
        slot, fit = seat
        if fit.devices:
            devices = dict.fromkeys(free_devices(kind, slot, fit)[: fit.need[GPUS]], 1)
            seat = Seat(slot, fit := replace(fit, need=fit.need | devices))
        number, need, pool = PROPOSED + len(self.proposed), fit.need, self.pool
        self.proposed.append(number)
        view = ClaimView(
            number,
            slot.machine.name,
            slot.name,
            need,
            kind.id,
            _SOME_JOB,
            node,
            priority,
            pool.now,
            borrowed=borrowed,
        )
        pool.book(Claim(view, slot, kind, fit.weight, need.get(CPUS, 0), need), 1)
        self._undo.append(self._unseat)
        return seat

    def grant(self, kind: Kind, seats: list[Seat], borrowed: bool) -> None:
        offer = (first := seats[0].slot).machine.offer
        worklife = offer.worklife_seconds if offer and not first.is_contested() else 0.0
        places = [Place(slot.machine.name, slot.name, fit.need) for slot, fit in seats]
        self._grants.append(Grant(kind.id, places, worklife, borrowed))
        kind.waiting_since = self.pool.now

    def recall(self, claim: Claim) -> None:
        self.pool.pause()
        number = claim.view.id
        if (
            number < PROPOSED
            and (claim.view.reusable or claim.view.job is None)
            and number not in self._recalls
        ):
            self._recalls[number] = None
            self.pool.amend(claim, reusable=False)

    def pause(self, claim: Claim, reason: str) -> None:
        self._remember(claim)
        if self._resumptions.pop(claim.view.id, None) is None:
            self._displace(claim, reason, 0)
        self.pool.amend(claim, paused=True, borrowed=True)

    def vacate(self, claim: Claim, reason: str, code: int) -> None:
        self._remember(claim)
        self._displace(claim, reason, code)
        self.pool.amend(claim, leaving=True, preempted=True)

    def resume(self, claim: Claim, borrowed: bool) -> None:
        self._resumptions[claim.view.id] = Resumption(claim.view.id, borrowed)
        self.pool.amend(claim, paused=False, borrowed=borrowed)

    def reprieve(self, claim: Claim) -> None:
        self._reprieves.append(claim.view.id)
        self.pool.amend(claim, leaving=False, preempted=False)

    def is_resuming(self, claim: Claim) -> bool:
        return claim.view.id in self._resumptions

    def resumed_on(self) -> list[Slot]:
        return [self.pool.claims[number].slot for number in self._resumptions]

    def depends_on(self, kind: Kind, priority: int) -> None:
        """Others give way for such a job, so the schedd must check that it still waits."""
        self._newcomers[kind.id, priority] += 1

    def finish(self, session: str, number: int) -> Proposals | None:
        proposals = Proposals(
            session,
            number,
            recalls=list(self._recalls),
            reprieves=self._reprieves,
            verdicts=self.verdicts,
            newcomers=[Demand(*line, count) for line, count in self._newcomers.items()],
            displacements=list(self._displacements.values()),
            resumptions=list(self._resumptions.values()),
            grants=self._grants,
        )
        return (
            None
            if proposals == replace(Proposals(session, number), newcomers=proposals.newcomers)
            else proposals
        )

    def _unseat(self) -> None:
        self.pool.remove(self.proposed.pop(), gained_room=False)

    def _displace(self, claim: Claim, reason: str, code: int) -> None:
        assert claim.view.job
        self._displacements[claim.view.id] = Displacement(claim.view.id, claim.view.job, reason, code)

    def _remember(self, claim: Claim) -> None:
        number = claim.view.id
        view, resumption = self.pool.claims[number].view, self._resumptions.get(number)
        displacement = self._displacements.get(number)

        def restore() -> None:
            self.pool.put(view)
            self._displacements.pop(number, None)
            self._displacements.update({number: displacement} if displacement else {})
            self._resumptions.update({number: resumption} if resumption else {})

        self._undo.append(restore)
