"""The bounds that keep any expression from stalling a service. docs/limits.md lists them."""

from collections.abc import Callable
from typing import Final, TypeVar

MAX_TEXT_CHARACTERS: Final = 1_000_000
MAX_TOKENS: Final = 50_000
MAX_NESTING: Final = 200

# A step is about one operator. Every string and list is paid for when it is produced, and each consumer
# is linear in its input, so steps bound memory as well as time.
MAX_STEPS: Final = 200_000
# For the plain numbers and names that services read from every job, such as JobPrio.
BRIEF_STEPS: Final = 2_000
CHARACTERS_PER_STEP: Final = 16
MAX_REFERENCE_DEPTH: Final = 100
MAX_STRING_CHARACTERS: Final = 1_000_000

MAX_PATTERN_SIZE: Final = 20_000
MAX_UNROLLED_PATTERN_SIZE: Final = 100_000
MAX_PATTERN_SECONDS: Final = 0.1
# Time spent on patterns counts as effort at this rate.
STEPS_PER_SECOND: Final = 5_000_000


class LimitExceeded(Exception):
    """Ends a whole evaluation as ERROR, which `isError` and its like cannot then mask."""


Key = TypeVar("Key")
Result = TypeVar("Result")


class BoundedCache(dict[Key, Result]):
    """Results computed on demand; a hit costs one dict lookup.

    Entries differ in size a thousandfold, so the bound is on their total weight, not their number.
    """

    def __init__(
        self, compute: Callable[[Key], Result], weigh: Callable[[Key, Result], int], capacity: int
    ) -> None:
        self._compute, self._weigh, self._capacity = compute, weigh, capacity
        self._weight = 0

    def __missing__(self, key: Key) -> Result:
        result = self._compute(key)
        weight = self._weigh(key, result)
        if self._weight + weight > self._capacity:
            self.clear()
            self._weight = 0
        self._weight += weight
        self[key] = result
        return result


def cache_by_text(compute: Callable[[str], Result]) -> BoundedCache[str, Result]:
    """A cache for results about as large as the text they come from."""
    return BoundedCache(compute, lambda text, _: len(text) + 200, capacity=4_000_000)
