"""Strings that hold a delimited list, such as "a, b, c"."""

from collections.abc import Callable
from typing import Final

from ..runtime import Operand, Run
from ..values import ERROR, UNDEFINED, Special, folded, quotient, wrapped
from . import builtin
from .conversions import refused, to_integer, to_real
from .lists import widened

DELIMITERS: Final = ", "
_MEMBER_DELIMITERS = ", \t\r\n"
_SPACE = " \t\r\n\v\f"


def items(run: Run, text: str, delimiters: str, trimmed: str = _SPACE) -> list[str]:
    """The items that are not empty, without the white space around them."""
    first = delimiters[:1] or "\0"
    if len(delimiters) > len(_MEMBER_DELIMITERS):
        run.spend((len(text) + len(delimiters)) // 4)
        text = text.translate(dict.fromkeys(map(ord, delimiters), first))
    else:
        for delimiter in delimiters[1:]:
            text = text.replace(delimiter, first)
    run.spend(text.count(first) // 2)
    return [item for field in text.split(first) if (item := field.strip(trimmed))]


@builtin("stringListSize")
def size(run: Run, text: Operand, delimiters: Operand = DELIMITERS) -> Operand:
    if not (isinstance(text, str) and isinstance(delimiters, str)):
        return ERROR
    return len(items(run, text, delimiters))


def _register_summary(name: str, summarize: Callable[[list[float]], float], if_empty: Operand) -> None:
    @builtin(name)
    def summary(run: Run, text: Operand, delimiters: Operand = DELIMITERS) -> Operand:
        if not (isinstance(text, str) and isinstance(delimiters, str)):
            return ERROR
        numbers: list[float] = []
        for item in items(run, text, delimiters):
            run.spend(4)
            number = to_real(item) if item.strip("+-0123456789") else to_integer(item)
            if isinstance(number, Special):
                return ERROR
            numbers.append(number)
        if not numbers:
            return if_empty
        result = widened(summarize(numbers), numbers)
        return wrapped(result) if isinstance(result, int) else result


def _mean(numbers: list[float]) -> float:
    """An integer if the numbers and their mean all are, as in HTCondor, which also drops any fraction."""
    total = sum(numbers)
    if isinstance(total, int) and total % len(numbers) == 0:
        return quotient(total, len(numbers))
    return total / len(numbers)


_register_summary("stringListSum", sum, 0.0)
_register_summary("stringListAvg", _mean, 0.0)
_register_summary("stringListMin", min, UNDEFINED)
_register_summary("stringListMax", max, UNDEFINED)


def _register_containment(name: str, *, subset: bool, ignore_case: bool) -> None:
    @builtin(name)
    def contains(run: Run, wanted: Operand, text: Operand, delimiters: Operand = UNDEFINED) -> Operand:
        """An undefined string counts as empty, unless both are undefined."""
        neither = wanted is UNDEFINED and text is UNDEFINED
        wanted = "" if wanted is UNDEFINED else wanted
        text = "" if text is UNDEFINED else text
        delimiters = _MEMBER_DELIMITERS if delimiters is UNDEFINED else delimiters
        if not (isinstance(wanted, str) and isinstance(text, str) and isinstance(delimiters, str)):
            return ERROR
        if neither:
            return UNDEFINED
        present, sought = items(run, text, delimiters), items(run, wanted, delimiters) if subset else [wanted]
        if ignore_case:
            return set(map(folded, present)).issuperset(map(folded, sought))
        return set(present).issuperset(sought)


_register_containment("stringListMember", subset=False, ignore_case=False)
_register_containment("stringListIMember", subset=False, ignore_case=True)
_register_containment("stringListSubsetMatch", subset=True, ignore_case=False)
_register_containment("stringListISubsetMatch", subset=True, ignore_case=True)


@builtin("stringListsIntersect")
def intersect(run: Run, one: Operand, other: Operand, delimiters: Operand = DELIMITERS) -> Operand:
    if not (isinstance(one, str) and isinstance(other, str) and isinstance(delimiters, str)):
        return refused(one, other, delimiters)
    # Alone in its family, this function keeps white space.
    left, right = (items(run, text, delimiters or DELIMITERS, trimmed="") for text in (one, other))
    return not set(left).isdisjoint(right)
