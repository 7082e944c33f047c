"""The work of many evaluations together, in steps.

Each evaluation has its own limit, but a service makes one for each job or slot. It reads `effort()` to pace
such a loop, or runs it under `at_most` to give it up.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

import msgspec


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
