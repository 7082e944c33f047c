"""PCRE patterns on the `regex` package, within a budget of size and time."""

import re
import time

import regex

from ..limits import (
    MAX_PATTERN_SECONDS,
    MAX_PATTERN_SIZE,
    MAX_STEPS,
    MAX_UNROLLED_PATTERN_SIZE,
    STEPS_PER_SECOND,
    BoundedCache,
    LimitExceeded,
)
from ..meter import METER
from ..runtime import Run
from ..values import to_bytes

_FLAGS = {"i": regex.IGNORECASE, "m": regex.MULTILINE, "s": regex.DOTALL, "x": regex.VERBOSE}
# Besides its own error, `regex` raises these for flags that clash, odd counts and deep nesting.
_UNREADABLE = (regex.error, ValueError, KeyError, OverflowError, RuntimeError)
_REPEAT = r"\+|\{[0-9\s]+"
_TOKEN = rf"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\]|(?!))*+\]?|{_REPEAT}|."


def compiled(run: Run, pattern: str, options: str) -> regex.Pattern[bytes] | None:
    if len(pattern) > MAX_PATTERN_SIZE:
        raise LimitExceeded
    flags = sum(flag for letter, flag in _FLAGS.items() if letter in options.lower()) if options else 0
    if (pattern, flags) in _PATTERNS:
        return _PATTERNS[pattern, flags]
    # Compiling cannot be interrupted, so what is bounded is how much an evaluation may have done before.
    if run.compiling_seconds > 5 * _seconds(run) or len(pattern) > run.limit:
        raise LimitExceeded
    started = time.thread_time()
    try:
        return _PATTERNS[pattern, flags]
    finally:
        run.compiling_seconds += _metered(started)


def search(
    run: Run, pattern: regex.Pattern[bytes], text: bytes, position: int = 0
) -> regex.Match[bytes] | None:
    run.spend(4)
    started = time.thread_time()
    try:
        return pattern.search(text, position, timeout=max(_seconds(run) - run.pattern_seconds, 1e-6))
    except (TimeoutError, MemoryError):
        raise LimitExceeded from None
    finally:
        run.pattern_seconds += _metered(started)


def _seconds(run: Run) -> float:
    return MAX_PATTERN_SECONDS * max(run.limit / MAX_STEPS, 0.1)


def _metered(started: float) -> float:
    seconds = time.thread_time() - started
    METER.spent += int(seconds * STEPS_PER_SECOND)
    return seconds


def _unrolled_size(pattern: str) -> int:
    """No less than the pattern's length with its repeats written out, as `regex` does to compile it."""
    # A comment may hide a parenthesis or a bracket, so then a repeat is taken to cover all before it.
    structured = "#" not in pattern
    sizes, last = [0], 0  # of each open group, and of what a repeat would repeat
    for token in re.findall(_TOKEN if structured else _REPEAT + "|.", pattern, re.DOTALL):
        if token == "(" and structured:
            sizes.append(0)
            continue
        if token == ")" and len(sizes) > 1:
            last = sizes.pop() + 1
        elif re.fullmatch(_REPEAT, token):
            copies = 1 if token == "+" else int("".join(token[1:].split())[:9] or 0)
            last = (last if structured else sizes[-1]) * copies + 1
        elif token.isspace() or token in ("}", ","):
            sizes[-1] += 1
            continue
        else:
            last = 1
        sizes[-1] += last
        if sizes[-1] > MAX_UNROLLED_PATTERN_SIZE:
            break
    return sum(sizes)


def setting_pattern(pattern: str, flags: int = 0) -> regex.Pattern[str]:
    """One that an admin wrote, within the same limits. ValueError says what is wrong with it."""
    if len(pattern) > MAX_PATTERN_SIZE or _unrolled_size(pattern) > MAX_UNROLLED_PATTERN_SIZE:
        raise ValueError("it is too large")
    try:
        return regex.compile(pattern, flags)
    except _UNREADABLE as error:
        raise ValueError(str(error)) from None


def _compile(key: tuple[str, int]) -> regex.Pattern[bytes] | None:
    if _unrolled_size(key[0]) > MAX_UNROLLED_PATTERN_SIZE:
        raise LimitExceeded
    try:
        return regex.compile(to_bytes(key[0]), key[1], cache_pattern=False)
    except _UNREADABLE:
        return None


_PATTERNS = BoundedCache(_compile, lambda key, _: _unrolled_size(key[0]) + 20, capacity=400_000)
