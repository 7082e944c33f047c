"""PCRE patterns on the `regex` package, within a budget of size and time."""

import time

import regex

from ..limits import MAX_PATTERN_SECONDS, MAX_PATTERN_SIZE, BoundedCache, LimitExceeded
from ..runtime import Run
from ..values import to_bytes

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}


def compiled(run: Run, pattern: str, options: str) -> regex.Pattern[bytes] | None:
    if len(pattern) > MAX_PATTERN_SIZE:
        raise LimitExceeded
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options.lower()) if options else 0
    return _PATTERNS[pattern, flags]


def search(
    run: Run, pattern: regex.Pattern[bytes], text: bytes, position: int = 0
) -> regex.Match[bytes] | None:
    run.spend(4)
    started = time.thread_time()
    try:
        return pattern.search(text, position, timeout=max(MAX_PATTERN_SECONDS - run.pattern_seconds, 1e-6))
    except (TimeoutError, MemoryError):
        raise LimitExceeded from None
    finally:
        run.pattern_seconds += time.thread_time() - started


def _compile(key: tuple[str, int]) -> regex.Pattern[bytes] | None:
    try:
        return regex.compile(to_bytes(key[0]), key[1], cache_pattern=False)
    except regex.error:
        return None


_PATTERNS = BoundedCache(_compile, lambda key, _: len(key[0]) + 20, capacity=200_000)
