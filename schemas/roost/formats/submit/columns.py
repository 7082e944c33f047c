"""Values that may differ from job to job.

A value is either one thing shared by all jobs or a Column with an entry for each. `each` applies an
ordinary function to both kinds, so a rule is written for one job and runs once unless it must run more.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")

_SAMPLE_ROWS = 1000


class Column(list[T]):
    __slots__ = ()


Varying: TypeAlias = T | Column[T]


def each(function: Callable[..., T], *arguments: Any) -> Varying[T]:
    """`function` applied job by job. It must be pure, and its arguments hashable."""
    if Column not in map(type, arguments):
        return function(*arguments)
    if all(_repeats(argument) for argument in arguments if type(argument) is Column):
        function = lru_cache(maxsize=None, typed=True)(function)
    return collapsed(Column(map(function, *map(rows, arguments))))


def rows(value: Varying[T]) -> Iterable[T]:
    """Each job's value; endless if they all share it."""
    return value if isinstance(value, Column) else repeat(value)


def distinct(value: Varying[Any]) -> Iterable[Any]:
    return dict.fromkeys(value) if isinstance(value, Column) else (value,)


def collapsed(column: Column[T]) -> Varying[T]:
    """The single value of a column whose entries are all alike, else the column."""
    first = column[0]
    # Types are compared too, because 1 == 1.0 == True.
    alike = column[-1] == first and column.count(first) == len(column) and len(set(map(type, column))) == 1
    return first if alike else column


def _repeats(column: Column[Any]) -> bool:
    """Whether remembering results is likely to pay."""
    sample = column[:_SAMPLE_ROWS]
    return len(set(sample)) < len(sample)
