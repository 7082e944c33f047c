"""Size, membership and summaries of lists."""

from collections.abc import Callable
from functools import reduce

from ..lexer import WORD_OPERATORS
from ..limits import CHARACTERS_PER_STEP
from ..operators import BINARY, TESTS
from ..runtime import NestedAd, Operand, Run, WholeAd
from ..values import ERROR, UNDEFINED, Special, to_bytes
from . import builtin
from .conversions import refused


@builtin("size")
def size(run: Run, value: Operand) -> Operand:
    if isinstance(value, (WholeAd, NestedAd)) and (names := value.names()) is not None:
        run.spend(len(names) // CHARACTERS_PER_STEP)
        return len(names)
    if isinstance(value, str):
        return len(to_bytes(value))
    return len(value) if isinstance(value, list) else refused(value)


def _pay_for_comparisons(run: Run, item: Operand, members: list[Operand]) -> None:
    """`item` was paid for once, but is read again for each member."""
    run.spend(len(members) * (1 + len(item) // 256 if isinstance(item, str) else 1))


def _contains(run: Run, operator: str, item: Operand, members: Operand) -> Operand:
    if members is UNDEFINED:
        return UNDEFINED
    if not isinstance(members, list) or isinstance(item, (list, WholeAd, NestedAd)):
        return ERROR
    _pay_for_comparisons(run, item, members)
    same = BINARY[operator]
    return any(same(each, item) is True for each in members)


@builtin("member")
def member(run: Run, item: Operand, members: Operand) -> Operand:
    if isinstance(item, Special):
        return UNDEFINED if members is UNDEFINED else item
    return _contains(run, "==", item, members)


@builtin("identicalMember")
def identical_member(run: Run, item: Operand, members: Operand) -> Operand:
    return _contains(run, "=?=", item, members)


def _register_quantifier(name: str, decisive: bool) -> None:
    @builtin(name)
    def compare_each(run: Run, operator: Operand, members: Operand, item: Operand) -> Operand:
        if not isinstance(operator, str) or not (operator in TESTS or operator in WORD_OPERATORS):
            return refused(operator)
        if not isinstance(members, list):
            return refused(members)
        _pay_for_comparisons(run, item, members)
        compare = BINARY[WORD_OPERATORS.get(operator, operator)]
        for each in members:
            result = compare(each, item)
            if result is decisive or result is ERROR:
                return result
            if result is UNDEFINED:
                return False
        return not decisive


_register_quantifier("anyCompare", decisive=True)
_register_quantifier("allCompare", decisive=False)


def _register_summary(name: str, summarize: Callable[[list[float]], Operand], if_empty: Operand) -> None:
    @builtin(name)
    def summary(members: Operand) -> Operand:
        if not isinstance(members, list):
            return refused(members)
        numbers = [each for each in members if isinstance(each, (int, float))]
        if len(numbers) + members.count(UNDEFINED) < len(members):
            return ERROR
        return summarize(numbers) if numbers else if_empty


def _total(numbers: list[float]) -> Operand:
    return reduce(BINARY["+"], list[Operand](numbers))


def widened(result: float, numbers: list[float]) -> float:
    """One real among the numbers makes the result real; booleans that were compared become integers."""
    if len(numbers) == 1:
        return result
    return float(result) if float in map(type, numbers) else int(result)


_register_summary("sum", _total, 0)
_register_summary("avg", lambda numbers: BINARY["/"](_total(numbers), float(len(numbers))), 0)
_register_summary("min", lambda numbers: widened(min(numbers), numbers), UNDEFINED)
_register_summary("max", lambda numbers: widened(max(numbers), numbers), UNDEFINED)
