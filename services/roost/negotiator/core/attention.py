"""What a pass looks at. In a small pool that is everything; in a large one, what may have changed.

There, a shape that found no room is tried again only on slots that have changed since, and on all of them
once a second. Preempting, reserving and recalling for it is thought about when it first waits, and then in
its turn among all such shapes. While jobs give way to it, it is thought about in every pass.
"""

from collections.abc import Iterable

from roost.negotiator.core.model import CPUS, GPUS, Kind, Slot
from roost.negotiator.core.pool import Pool

# Waiting shapes, times slots and claims.
SMALL_POOL = 20_000
_MANY_CHANGES = 50
_NEW_PER_PASS = 5
_OLD_PER_SECOND = 10
_DISPLACING_PER_PASS = 10


class Attention:
    def __init__(self, pool: Pool, thorough: bool) -> None:
        self._pool = pool
        self._small = len(pool.waiting) * (len(pool.slots) + len(pool.claims)) <= SMALL_POOL
        self.changed, pool.changed = pool.changed, {}
        self.touched, pool.touched = pool.touched, {}
        self.thorough = thorough or self._small or len(self.changed) > _MANY_CHANGES
        self._vacant = [slot for slot in self.changed if slot.free[CPUS] > 0 or slot.free[GPUS] > 0]
        self._new_left, self._displacing_left = _NEW_PER_PASS, _DISPLACING_PER_PASS
        self._due: set[Kind] = set()
        if thorough and not self._small:
            blocked = [kind for kind in pool.waiting.values() if not kind.verdict]
            self._due.update(sorted(blocked, key=lambda kind: kind.pondered_at)[:_OLD_PER_SECOND])

    def may_start(self, kind: Kind) -> bool:
        if self.thorough or not kind.stuck:
            return True
        for slot in self._vacant:
            for request in kind.requests:
                fit = self._pool.matcher.fit(request, slot)
                if fit is None or fit.need.get("Memory", 0) > max(0, slot.free["Memory"]):
                    continue
                # Cores that were kept for a GPU may be in use, on loan.
                if fit.need[CPUS] <= slot.free[CPUS] or 0 < fit.need.get(GPUS, 0) <= slot.free[GPUS]:
                    return True
        return False

    def touches(self, slots: Iterable[Slot]) -> bool:
        return self.thorough or not self.changed.keys().isdisjoint(slots)

    def may_ponder(self, kind: Kind) -> bool:
        if self._small or kind in self._due:
            self._due.discard(kind)
        elif kind.displacing:
            if not self._displacing_left:
                return False
            self._displacing_left -= 1
        elif not kind.pondered_at and self._new_left:
            self._new_left -= 1
        else:
            return False
        kind.pondered_at, kind.displacing = self._pool.now, False
        return True
