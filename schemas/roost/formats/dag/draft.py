"""The nodes and dependencies gathered so far, from every file of a DAG."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from roost.formats.dag import limits
from roost.formats.dag.commands import Changes
from roost.formats.dag.model import Dag, Inline, Kind, Node, Rules
from roost.formats.errors import FormatError, Location


class Draft:
    """Nodes are kept as columns, which are cheap to change, until `finish`."""

    def __init__(self) -> None:
        self.index: dict[str, int] = {}
        self.files: list[str] = []
        self.rules: list[Rules] = []
        self.variables: dict[int, dict[str, str]] = {}
        self.inline_of: dict[int, int] = {}
        self.parents: list[tuple[int, ...]] = []
        self.children: list[tuple[int, ...]] = []
        self.weak: set[int] = set()
        self.group_sources: list[str] = []
        self.group_lines: list[int] = []
        self.category_limits: dict[str, int] = {}
        self.final: str | None = None
        self.special: set[int] = set()  # FINAL and SERVICE nodes
        self._inlines: dict[str, tuple[int, Inline]] = {}
        self._references = 0
        self._last_change: tuple[Rules, Changes, Rules] = Rules(), {}, Rules()

    def add_node(self, name: str, file: str, rules: Rules) -> int:
        node = len(self.files)
        if self.index.setdefault(name, node) != node:
            raise FormatError(f"there is already a node named {name}")
        if node == limits.MAX_NODES:
            raise FormatError(f"a DAG may have at most {limits.MAX_NODES:,} nodes; use sub-DAGs")
        self.files.append(file)
        self.rules.append(rules)
        if rules.kind > Kind.SUBDAG:
            self.special.add(node)
        return node

    def add_inline(self, text: str, location: Location) -> int:
        entry = len(self._inlines), Inline(text, f"{location.source} (after line {location.line})")
        return self._inlines.setdefault(text, entry)[0]

    def add_group(self, parents: tuple[int, ...], children: tuple[int, ...], source: str, line: int) -> None:
        self.parents.append(parents)
        self.children.append(children)
        self.group_sources.append(source)
        self.group_lines.append(line)

    def count_references(self, count: int) -> None:
        self._references += count
        if self._references > limits.MAX_REFERENCES:
            raise FormatError(
                f"ALL_NODES and splices stand for more than {limits.MAX_REFERENCES:,} nodes in all"
            )

    def change(self, nodes: Iterable[int], changes: Changes) -> None:
        rules, (before, last_changes, after) = self.rules, self._last_change
        for node in nodes:
            # Neighbours mostly share their rules, and go on doing so.
            if rules[node] is not before or changes is not last_changes:
                before, last_changes = rules[node], changes
                after = replace(before, **changes)
                self._last_change = before, changes, after
            rules[node] = after

    def set_variables(self, node: int, pairs: dict[str, str], append: bool) -> None:
        own = self.variables.get(node)
        if append:
            self.rules[node] = _with_appended(self.rules[node], own or (), pairs)
        self.variables[node] = pairs if own is None else _without(own, pairs) | pairs

    def share_variables(self, nodes: Sequence[int], pairs: dict[str, str], append: bool) -> None:
        before, shared = None, tuple(pairs.items())
        for node in nodes:
            rules, own = self.rules[node], self.variables.get(node)
            if rules.variables is not before:
                before = rules.variables
                shared = tuple((_without(dict(before), pairs) | pairs).items())
            if append:
                rules = _with_appended(rules, own or (), pairs)
            if own:
                self.variables[node] = _without(own, pairs)
            self.rules[node] = replace(rules, variables=shared)

    def finish(self, dag: Dag) -> Dag:
        table, numbers = shared_rules(self.rules)
        every = range(len(self.files))
        inlines, variables = map(self.inline_of.get, every), map(self.variables.get, every)
        return replace(
            dag,
            nodes=tuple(map(Node, self.index, self.files, inlines, numbers, variables)),
            rules=table,
            inlines=tuple(inline for _, inline in self._inlines.values()),
            parents=tuple(self.parents),
            children=tuple(self.children),
            weak=frozenset(self.weak),
            category_limits=self.category_limits,
        )


def shared_rules(each: Iterable[Rules]) -> tuple[tuple[Rules, ...], list[int]]:
    """The distinct rules, and for each node the index of its own."""
    table: dict[Rules, int] = {}
    numbers, last, number = [], None, 0
    for rules in each:
        if rules is not last:
            last, number = rules, table.setdefault(rules, len(table))
        numbers.append(number)
    return tuple(table), numbers


def _without(variables: dict[str, str], names: Iterable[str]) -> dict[str, str]:
    hidden = set(map(str.lower, names))
    return {name: value for name, value in variables.items() if name.lower() not in hidden}


def _with_appended(rules: Rules, own: Iterable[str], names: Iterable[str]) -> Rules:
    # As in DAGMan, a variable's first definition fixes its place.
    placed = {*map(str.lower, own), *(name.lower() for name, _ in rules.variables)}
    return replace(rules, appended=(*rules.appended, *(n for n in map(str.lower, names) if n not in placed)))
