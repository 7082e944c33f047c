"""One DAG file or splice: its names, and the commands that refer to them."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from os.path import basename

from roost.formats.dag import commands, syntax
from roost.formats.dag.draft import Draft
from roost.formats.dag.model import Kind
from roost.formats.dag.scripts import misplaced_macros
from roost.formats.dag.settings import Settings
from roost.formats.dag.syntax import Statement, integer, split, usage
from roost.formats.errors import FormatError, Location, excerpt

_NOT_FOR = {
    Kind.FINAL: {"RETRY", "PRIORITY", "CATEGORY", "DONE", "SAVE_POINT_FILE", "ABORT_DAG_ON"},
    Kind.SERVICE: {"RETRY", "PRIORITY", "CATEGORY", "DONE", "SAVE_POINT_FILE"},
}
REFERRING = frozenset(
    {"PARENT", "WEAK", "VARS", "SCRIPT", "CATEGORY", "MAXJOBS", "SAVE_POINT_FILE", "CONNECT", "PIN_IN"}
    | {"PIN_OUT", *commands.RULE_COMMANDS}
)


class Scope:
    def __init__(self, draft: Draft, settings: Settings, warnings: list[str], path: str, number: str) -> None:
        self.path = path  # "outer+inner+" in a splice
        self.number = number  # "1." in the second of several DAG files
        self.prefix = path + number
        self.own: list[int] = []  # nodes declared here, but for FINAL and SERVICE
        self.reach = 0  # how many of those ALL_NODES stands for: none from an INCLUDE yet to come
        self.splices: dict[str, Scope] = {}
        self.descriptions: dict[str, int] = {}
        self._draft = draft
        self._settings = settings
        self._warnings = warnings
        self._pins: dict[str, dict[int, list[int]]] = {"PIN_IN": {}, "PIN_OUT": {}}
        self._first_node, self._first_group = len(draft.files), len(draft.parents)
        self._nodes, self._groups = range(0), slice(0)
        self._changes: dict[tuple[str, str], commands.Changes] = {}

    def close(self) -> None:
        self._nodes = range(self._first_node, len(self._draft.files))
        self._groups = slice(self._first_group, len(self._draft.parents))

    @cached_property
    def first_nodes(self) -> list[int]:
        return self._absent_from(self._draft.children)

    @cached_property
    def last_nodes(self) -> list[int]:
        return self._absent_from(self._draft.parents)

    def _absent_from(self, sides: list[tuple[int, ...]]) -> list[int]:
        linked = set(chain.from_iterable(sides[self._groups]))
        return [node for node in self._nodes if node not in linked and node not in self._draft.special]

    def carry_out(self, statement: Statement, source: str) -> None:
        command, text, line = statement
        if command == "PARENT":
            self._depend(text, source, line, weak=False)
        elif command == "WEAK":
            if text.upper().split(None, 1)[:1] != ["PARENT"]:
                raise usage("WEAK PARENT NODE... CHILD NODE...", text)
            self._depend(text[len("PARENT") :], source, line, weak=True)
        elif command == "SCRIPT":
            name, moment, script = commands.script(text)
            self._draft.change(self._targets(name, command), {moment: script})
            for complaint in misplaced_macros(script, moment):
                self._warnings.append(f"{source}:{line}: {complaint}")
        elif command == "CONNECT":
            self._connect(text, Location(source, line))
        else:
            if not text:
                raise FormatError(f"{command} needs a name after it")
            parts = text.split(None, 1)
            name, text = parts[0], parts[1] if len(parts) == 2 else ""
            if command == "VARS":
                self._set_variables(name, text)
            else:
                self._describe(command, name, text, source)

    def _describe(self, command: str, name: str, text: str, source: str) -> None:
        if read := commands.RULE_COMMANDS.get(command):
            changes = self._changes.get((command, text)) or self._changes.setdefault(
                (command, text), read(text)
            )
            self._draft.change(self._targets(name, command), changes)
        elif command == "CATEGORY":
            category = self._category(commands.only_word(text, "CATEGORY NODE NAME"))
            self._draft.change(self._targets(name, command), {"category": category})
        elif command == "MAXJOBS":
            limit = integer(commands.only_word(text, "MAXJOBS CATEGORY COUNT"), "the limit", 0)
            self._draft.category_limits[self._category(syntax.unquoted(name))] = limit
        elif command == "SAVE_POINT_FILE":
            file = text and commands.only_word(text, "SAVE_POINT_FILE NODE [FILE]")
            changes = {"save_file": file or f"{name}-{basename(source)}.save"}
            self._draft.change([self._node(name, command)], changes)
        else:
            pin = integer(commands.only_word(text, f"{command} NODE NUMBER"), "a pin", 1)
            self._pins[command].setdefault(pin, []).extend(self._side([name], command == "PIN_OUT"))

    def _category(self, name: str) -> str:
        return name if name[:1] == "+" else self.path + name

    def _set_variables(self, name: str, text: str) -> None:
        append = self._settings.append_variables
        if text[:1] in "aApP" and len(words := text.split(None, 1)) == 2:
            place = words[0].upper()
            if place in ("APPEND", "PREPEND") and words[1][0] != "=":
                append, text = place == "APPEND", words[1]
        pairs = syntax.variables(text)
        node = self._draft.index.get(self.prefix + name)
        if node is None:
            self._draft.share_variables(self._targets(name, "VARS"), pairs, append)
        else:
            self._draft.set_variables(node, pairs, append)

    def _targets(self, name: str, command: str) -> Sequence[int]:
        if len(name) == 9 and name.upper() == "ALL_NODES":
            self._draft.count_references(self.reach)
            return self.own[: self.reach]
        return (self._node(name, command),)

    def _node(self, name: str, command: str) -> int:
        node = self._draft.index.get(self.prefix + name)
        if node is None:
            if name in self.splices:
                raise FormatError(f"{name} is a splice, and {command} applies only to nodes")
            raise self._unknown(name)
        if node in self._draft.special and command in _NOT_FOR[kind := self._draft.rules[node].kind]:
            raise FormatError(f"{command} does not apply to {name}, which is a {kind.name} node")
        return node

    def _unknown(self, name: str) -> FormatError:
        wanted = (self.prefix + name).lower()
        alike = next((other for other in self._draft.index if other.lower() == wanted), None)
        hint = f"; names keep their case, and there is a {alike}" if alike else syntax.comment_hint(name)
        if "," in name:
            hint = "; put spaces between names, not commas"
        return FormatError(f"there is no node named {excerpt(name)}{hint}")

    def _depend(self, text: str, source: str, line: int, weak: bool) -> None:
        words = split(text)
        if words.count("CHILD") != 1 or len(words) > 3:
            words = ["CHILD" if word.upper() == "CHILD" else word for word in words]
        if "CHILD" not in words or words[0] == "CHILD" or words[-1] == "CHILD":
            raise usage("PARENT NODE... CHILD NODE...", text)
        middle = words.index("CHILD")
        after = words[middle + 1 :]
        if "CHILD" in after:
            after = [word for word in after if word != "CHILD"]
            self._warnings.append(f"{source}:{line}: a second CHILD makes no chain; all are children alike")
        parents, children = self._side(words[:middle], True), self._side(after, False)
        if not (parents and children):
            self._warnings.append(f"{source}:{line}: this orders nothing, as a splice in it has no nodes")
            return
        if weak:
            self._draft.weak.add(len(self._draft.parents))
        self._draft.add_group(parents, children, source, line)

    def _side(self, names: list[str], are_parents: bool) -> tuple[int, ...]:
        index, special, prefix = self._draft.index, self._draft.special, self.prefix
        nodes = []
        for name in names:
            node = index.get(prefix + name)
            if node is None:
                if not (splice := self.splices.get(name)):
                    raise self._unknown(name)
                ends = splice.last_nodes if are_parents else splice.first_nodes
                self._draft.count_references(len(ends))
                nodes += ends
            elif node in special:
                kind = self._draft.rules[node].kind.name
                raise FormatError(f"{name} is a {kind} node, which can have no parents or children")
            else:
                nodes.append(node)
        return tuple(nodes if len(nodes) == 1 else dict.fromkeys(nodes))

    def _connect(self, text: str, location: Location) -> None:
        names = split(text)
        if len(names) != 2:
            raise usage("CONNECT SPLICE SPLICE", text)
        for name in names:
            if name not in self.splices:
                raise FormatError(f"there is no splice named {excerpt(name)}")
        following = self.splices[names[1]]
        outputs, inputs = self.splices[names[0]]._pins["PIN_OUT"], following._pins["PIN_IN"]
        if not outputs or not sorted(outputs) == sorted(inputs) == list(range(1, len(outputs) + 1)):
            raise FormatError(
                f"pins must match and count from 1, but {names[0]} has PIN_OUT {sorted(outputs)} "
                f"and {names[1]} has PIN_IN {sorted(inputs)}"
            )
        for pin, parents in outputs.items():
            self._draft.count_references(len(parents) + len(inputs[pin]))
            if parents and inputs[pin]:
                self._draft.add_group(
                    tuple(dict.fromkeys(parents)), tuple(dict.fromkeys(inputs[pin])), *location
                )
        linked = chain.from_iterable(self._draft.children[following._groups.stop :])
        if orphans := set(following.first_nodes).difference(linked):
            raise FormatError(f"{list(self._draft.index)[min(orphans)]} has neither a parent nor a PIN_IN")
