"""The jobs of one queue statement, and of a run of statements that can be expanded together."""

from collections.abc import Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import NamedTuple

from roost.formats.errors import Location
from roost.formats.macros import Macros, Text
from roost.formats.submit.predefined import PROCESS, ROW, STEP
from roost.formats.submit.queue import Queue


class Group(NamedTuple):
    """A queue statement, with the macros as they stood at it."""

    macros: Macros
    queue: Queue
    location: Location | None


def count_jobs(groups: Sequence[Group]) -> int:
    return sum(group.queue.jobs for group in groups)


def runs(groups: Sequence[Group]) -> Iterator[list[Group]]:
    """Neighbours that define the same names. Generated files have thousands, of one job each."""
    for _, run in groupby((group for group in groups if group.queue.jobs), key=_names):
        yield list(run)


def job_variables(run: Sequence[Group], first_process: int) -> dict[str, Text]:
    """Whatever differs between the jobs of a run, given the macros of its first group."""
    queues = [group.queue for group in run]
    count = count_jobs(run)
    variables: dict[str, Text] = {}
    if len(run) > 1:
        for definitions in zip(*(group.macros.definitions() for group in run), strict=True):
            texts = [definition.value for definition in definitions]
            if texts.count(texts[0]) < len(texts):
                column = chain.from_iterable(map(repeat, texts, (queue.jobs for queue in queues)))
                variables[definitions[0].name] = list(column)
    for name in queues[0].variables:
        variables[name] = _joined([_stepped(queue.variables[name], queue.steps) for queue in queues])
    variables[PROCESS] = list(map(str, range(first_process, first_process + count)))
    if any(queue.variables for queue in queues):
        variables[ROW] = _joined([_stepped(list(map(str, queue.rows)), queue.steps) for queue in queues])
    if count > sum(len(queue.rows) for queue in queues):
        variables[STEP] = _joined([list(map(str, range(queue.steps))) * len(queue.rows) for queue in queues])
    return {name: value[0] for name, value in variables.items()} if count == 1 else variables


def _names(group: Group) -> tuple[list[str], list[str]]:
    return [definition.name for definition in group.macros.definitions()], list(group.queue.variables)


def _stepped(items: list[str], steps: int) -> list[str]:
    return items if steps == 1 else list(chain.from_iterable(map(repeat, items, repeat(steps))))


def _joined(parts: list[list[str]]) -> list[str]:
    return parts[0] if len(parts) == 1 else list(chain.from_iterable(parts))
