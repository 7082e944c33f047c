"""The work of many evaluations together, in steps.

Each evaluation has its own limit, but a service makes one for each job or slot. It spreads such a loop
out with a `Pacer`, or runs it under `at_most` to give it up.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Final

import msgspec

from .limits import BRIEF_STEPS, STEPS_PER_SECOND

# What one account's costly expressions may have of a service's time, and may use at a stretch.
PACED_SHARE: Final = 0.1
_BURST_SECONDS, _FAR_BEHIND_SECONDS = 5.0, 30.0
_MAX_REMEMBERED = 100_000


class TooCostly(Exception):
    """The evaluations under an `at_most` have used it up."""


class _Meter(msgspec.Struct, gc=False):
    spent: int = 0
    ceiling: int = 2**62


METER: Final = _Meter()


def effort() -> int:
    """All that this process has spent. Only differences mean anything."""
    return METER.spent


@contextmanager
def at_most(steps: int) -> Iterator[None]:
    """Within it, the evaluation that takes the total past `steps` raises TooCostly. Never await in it."""
    outer = METER.ceiling
    METER.ceiling = min(outer, METER.spent + steps)
    try:
        yield
    finally:
        METER.ceiling = outer


class Pacer:
    """Whose costly evaluations must wait, so that everyone else's need not. Ordinary ones cost nothing.

    `work` tells one account's kinds of work apart. Those not known to be costly wait only once the account
    is far behind, so a user's mistake does not hold up their other jobs, and ever new kinds are no way round.
    """

    def __init__(self) -> None:
        self._paid_at: dict[str, float] = {}
        self._costly: set[tuple[str, Hashable]] = set()

    def must_wait(self, account: str, now: float, work: Hashable = None) -> bool:
        behind = self._paid_at.get(account, 0.0) - now
        return behind > _BURST_SECONDS and (behind > _FAR_BEHIND_SECONDS or (account, work) in self._costly)

    def charge(self, account: str, since: int, now: float, work: Hashable = None) -> None:
        """For one piece of work, begun when `effort()` was `since`."""
        if (excess := METER.spent - since - BRIEF_STEPS) > 0:
            seconds = excess / STEPS_PER_SECOND / PACED_SHARE
            self._paid_at[account] = max(self._paid_at.get(account, 0.0), now) + seconds
            if len(self._costly) > _MAX_REMEMBERED:
                self._costly.clear()
            self._costly.add((account, work))
