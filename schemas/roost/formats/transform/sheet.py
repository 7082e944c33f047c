"""A cluster while it is being changed. It computes once for all the jobs that would get one answer."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import TypeVar

from roost.classad import AdTable, Attribute

Rows = Sequence[int]
Cell = Attribute | None  # None where a job lacks the attribute
Result = TypeVar("Result")

_IDENTITY = ("clusterid", "procid")


class Sheet:
    """Cells by lower-case key: one for all jobs, or a list. As a Scope it is the job being computed for."""

    def __init__(self, table: AdTable, cluster: int) -> None:
        self.count = table.count
        self.row = 0
        self.names = {name.lower(): name for name in (*table.common, *table.columns)}
        self._table = table
        self._cells: dict[str, Cell | list[Cell]] = {n.lower(): cell for n, cell in table.common.items()}
        self._cells |= {name.lower(): column for name, column in table.columns.items()}
        self._cells.setdefault("clusterid", cluster)
        self._cells.setdefault("procid", list(range(table.count)))
        self._changed: set[str] = set()
        self._columns_read: set[str] = set()

    def lookup(self, key: str, /) -> Cell:
        cell = self._cells.get(key)
        if isinstance(cell, list):
            self._columns_read.add(key)
            return cell[self.row]
        return cell

    def each(self, rows: Rows, compute: Callable[[], Result]) -> Iterator[tuple[Rows, Result]]:
        """Groups of rows, and the result for each. Rows alike in all that `compute` looks up are a group.

        The caller may change the rows of a group that it has been given.
        """
        pending: list[tuple[Rows, frozenset[str]]] = [(rows, frozenset())] if rows else []
        while pending:
            rows, alike = pending.pop()
            self.row = rows[0]
            self._columns_read.clear()
            result = compute()
            if len(rows) == 1 or self._columns_read <= alike:
                yield rows, result
            else:
                groups = self._groups(rows, self._columns_read - alike)
                pending += zip(reversed(groups), repeat(alike | self._columns_read))

    def _groups(self, rows: Rows, keys: set[str]) -> list[list[int]]:
        columns = [self._column(key, rows) for key in keys]
        groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
        # With the types, as Python takes 1, 1.0 and True for equal.
        likenesses = zip(*columns, *(map(type, column) for column in columns), strict=True)
        for row, likeness in zip(rows, likenesses, strict=True):
            groups[likeness].append(row)
        return list(groups.values())

    def _column(self, key: str, rows: Rows) -> list[Cell]:
        cell = self._cells.get(key)
        return [cell[row] for row in rows] if isinstance(cell, list) else [cell] * len(rows)

    def having(self, rows: Rows, name: str, present: bool = True) -> Rows:
        cell = self._cells.get(name.lower())
        if isinstance(cell, list):
            return [row for row in rows if (cell[row] is not None) == present]
        return rows if (cell is not None) == present else ()

    def put(self, rows: Rows, name: str, value: Cell | list[Cell]) -> None:
        """A list has a value for every row of the sheet. A job's id never changes."""
        key = name.lower()
        if not rows or key in _IDENTITY:
            return
        self.names.setdefault(key, name)
        cell = self._cells.get(key)
        if len(rows) == self.count:
            self._cells[key] = value.copy() if isinstance(value, list) else value
        else:
            if not isinstance(cell, list):
                cell = self._cells[key] = [cell] * self.count
            elif key not in self._changed:  # still the caller's list
                cell = self._cells[key] = cell.copy()
            for row in rows:
                cell[row] = value[row] if isinstance(value, list) else value
        self._changed.add(key)

    def copy(self, rows: Rows, name: str, new_name: str) -> None:
        self.put(self.having(rows, name), new_name, self._cells.get(name.lower()))

    def table(self, keep: Callable[[str], bool]) -> AdTable:
        if not self._changed:
            return self._table
        table = AdTable(self.count, {}, {})
        for key, name in self.names.items():
            cell = self._cells[key] if keep(key) else None
            if isinstance(cell, list) and key in self._changed and _uniform(cell):
                cell = cell[0]
            if isinstance(cell, list):
                table.columns[name] = cell
            elif cell is not None:
                table.common[name] = cell
        return table


def _uniform(column: list[Cell]) -> bool:
    return all(map(operator.eq, column, repeat(column[0]))) and len(set(map(type, column))) == 1
