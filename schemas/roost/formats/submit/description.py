"""A description that has been read, and the table of jobs that it makes for a cluster."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice

import msgspec

from roost.classad import AdTable, Attribute
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.late import escape_late
from roost.formats.submit.columns import Column, collapsed, rows
from roost.formats.submit.commands import COMMANDS, MISSPELT_REQUESTS
from roost.formats.submit.context import Submission, SubmitContext
from roost.formats.submit.draft import Draft
from roost.formats.submit.groups import Group, count_jobs, runs
from roost.formats.submit.job import make_jobs

COMMAND_LINE = Location("command line")
# A DAG defines these for every node, and `use STRICT` the rest, whether or not they are wanted.
_NEED_NOT_BE_USED = frozenset(
    {"item", "job", "retry", "dag_status", "failed_count", "dag_parent_names"}
    | {"submitwarnemptymatches", "submitfailemptymatches"}
)
_INPUTS = frozenset({"Cmd", "In", "Iwd", "TransferInput", "TransferExecutable", "TransferIn"})


class Description:
    def __init__(
        self,
        context: SubmitContext,
        groups: Sequence[Group],
        warnings: Sequence[str],
        source: str | None,
        plain: bool = False,
    ) -> None:
        """`plain` if it is one job, and no macro's value had a say in how it was read."""
        self.count = count_jobs(groups)
        self._context = context
        self._groups = groups
        self._warnings = warnings
        self._source = source
        self._plain = plain

    def first_job(self) -> "Description":
        first = next((group for group in self._groups if group.queue.jobs), None)
        if first is None:
            return self
        variables = {name: values[:1] for name, values in first.queue.variables.items()}
        only = first._replace(
            queue=first.queue._replace(steps=1, rows=first.queue.rows[:1], variables=variables)
        )
        return Description(self._context, [only], self._warnings, self._source)

    def redefined(self, values: Mapping[str, str]) -> "Description | None":
        """As if the command line had given these macros these values. None if it takes a new reading."""
        if not self._plain:
            return None
        macros, queue, location = self._groups[0]
        macros = macros.copy()
        for name, value in values.items():
            old = macros.peek(name)
            if not (old and old.location and old.location.source == COMMAND_LINE.source):
                return None
            macros.define(old.name, value, old.location)
        return Description(self._context, [Group(macros, queue, location)], self._warnings, self._source)

    def jobs(self, cluster: int) -> Submission:
        drafts: list[Draft] = []
        process = 0
        for run in runs(self._groups):
            drafts += self._drafts(run, cluster, process)
            process += count_jobs(run)
        warnings = chain(self._warnings, *(draft.warnings for draft in drafts), self._unused())
        return Submission(_table(drafts), list(dict.fromkeys(warnings)))

    @staticmethod
    def jobs_together(
        descriptions: "Sequence[Description]", clusters: Sequence[int]
    ) -> list[Submission] | None:
        """What `jobs` gives for each, at about the cost of one: for a DAG's nodes, read from one file.

        None if they are too unlike, or if any has a mistake.
        """
        first, groups = descriptions[0], [group for other in descriptions for group in other._groups]
        alike = all(
            (d.count, d._source, d._context) == (1, first._source, first._context) for d in descriptions
        )
        if not alike or len(groups) != len(descriptions) or len([*runs(groups)]) != 1:
            return None
        try:
            draft = make_jobs(groups, first._context, clusters, 0)
            draft.default("JobSubmitFile", first._source and escape_late(first._source))
            table = _table([draft])
        except FormatError:
            return None
        # Sizes are those of the largest job, which matters only if inputs differ and are not small.
        if table.common.get("TransferInputSizeMB") not in (0, 1) and table.columns.keys() & _INPUTS:
            return None
        warnings = list(dict.fromkeys(chain(first._warnings, draft.warnings, first._unused())))
        columns = table.columns.items()
        owns = (
            {name: v for name, values in columns if (v := values[row]) is not None}
            for row in range(table.count)
        )
        return [Submission(AdTable(1, table.common | own, {}), warnings) for own in owns]

    def _drafts(self, run: Sequence[Group], cluster: int, process: int) -> list[Draft]:
        try:
            draft = make_jobs(run, self._context, cluster, process)
        except FormatError:
            if len(run) == 1:
                raise
        else:
            draft.default("JobSubmitFile", self._source and escape_late(self._source))
            return [draft]
        # The error named a line of the run's first statement; halving finds the one at fault.
        first, second = run[: len(run) // 2], run[len(run) // 2 :]
        return self._drafts(first, cluster, process) + self._drafts(
            second, cluster, process + count_jobs(first)
        )

    def _unused(self) -> Iterator[str]:
        last = self._groups[-1]
        if not self.count:
            yield str(FormatError("the queue statement makes no jobs", last.location))
            return
        variables = {name: group.location for group in self._groups for name in group.queue.variables}
        unused = {definition.name: definition.location for definition in last.macros.unused()} | variables
        for name, location in unused.items():
            key = name.lower()
            if key not in last.macros.used and key not in _NEED_NOT_BE_USED and "." not in key:
                yield str(
                    FormatError(f"{name} is not a command, and nothing uses it{_suggestion(key)}", location)
                )


def _suggestion(name: str) -> str:
    from difflib import get_close_matches

    meant = MISSPELT_REQUESTS.get(name) or next(iter(get_close_matches(name, COMMANDS, 1, 0.8)), None)
    return f"; did you mean {meant}?" if meant else ""


def _table(drafts: list[Draft]) -> AdTable:
    common: dict[str, Attribute] = {}
    columns: dict[str, list[Attribute | None]] = {}
    names: dict[str, str] = {}
    for draft in drafts:
        names = draft.names | names
    for name in names.values():
        value = drafts[0][name]
        if len(drafts) > 1:
            parts = (islice(rows(draft[name]), draft.count) for draft in drafts)
            value = collapsed(Column(chain.from_iterable(parts)))
        if isinstance(value, Column):
            columns[name] = list(value)
        else:
            common[name] = value
    table = AdTable(sum(draft.count for draft in drafts), common, columns)
    try:
        msgspec.msgpack.encode(table)
    except UnicodeEncodeError as error:  # file names and command lines may hold any bytes
        raise FormatError(f"{excerpt(error.object)} is not UTF-8, so a job cannot hold it") from None
    return table
