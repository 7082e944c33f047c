"""From DAG files to a `Dag`. A file's nodes are declared first, so a command may precede its node."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os.path import dirname, join, realpath
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from roost.formats.config import Config
from roost.formats.dag import commands, limits
from roost.formats.dag.draft import Draft
from roost.formats.dag.graph import Graph
from roost.formats.dag.model import Dag, Kind, Rules
from roost.formats.dag.scope import REFERRING, Scope
from roost.formats.dag.settings import Options, read_settings
from roost.formats.dag.syntax import Parsed, Statement, read_statements, split, unquoted, usage
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import read_file

_KINDS = {kind.name: kind for kind in Kind}
_RESERVED = frozenset({"PARENT", "CHILD", "ALL_NODES"})
_OF_THE_WHOLE = frozenset({"CONFIG", "ENV", "SET_JOB_ATTR", "DOT", "NODE_STATUS_FILE", "JOBSTATE_LOG"})
_REFUSED = {
    "REJECT": "the file is marked REJECT, so it may not be run",
    "PROVISIONER": "PROVISIONER is not supported: use a SERVICE node, or a JOB that is a parent of the rest",
}
_KNOWN = {*_KINDS, *REFERRING, *_OF_THE_WHOLE, *_REFUSED, "SPLICE", "INCLUDE", "SUBMIT_DESCRIPTION"}
_LONGEST_CYCLE_SHOWN = 50


class _File(NamedTuple):
    """What remains to be done of a file once its nodes are declared."""

    source: str
    statements: list[Statement]
    reach: int
    included: "dict[int, _File]"  # by line


def read_dag(
    files: Sequence[str],
    cwd: Path,
    options: Options | None = None,
    *,
    environ: Mapping[str, str] = {},
    site: Config | None = None,
) -> tuple[Dag, list[str]]:
    """The DAG that these files make together, and warnings. Submit files and sub-DAGs are not opened."""
    if not files:
        raise FormatError("no DAG file is named")
    dag = Dag(tuple(files), str(cwd.absolute()), options=options or Options())
    return _Reader(dag).read(environ, site)


class _Reader:
    def __init__(self, dag: Dag) -> None:
        self._dag = dag
        self._draft = Draft()
        self._warnings: list[str] = []
        self._texts: dict[str, tuple[str, int, Parsed]] = {}
        self._open: list[str] = []
        self._scopes: list[Scope] = []
        self._files = self._characters = 0

    def read(self, environ: Mapping[str, str], site: Config | None) -> tuple[Dag, list[str]]:
        files = self._dag.files
        self._configure(environ, site)
        numbered = len(files) > 1 and self._dag.settings.number_node_names
        for number, file in enumerate(files):
            self._read_scope(file, "", "", f"{number}." if numbered else "")
        self._resolve_descriptions()
        dag = self._draft.finish(self._dag)
        self._refuse_cycle(dag)
        if not dag.nodes:
            self._warnings.append(f"{files[0]}: the DAG has no nodes")
        used = {rules.category for rules in dag.rules}
        for category, limit in dag.category_limits.items():
            if category not in used:
                self._warnings.append(f"{files[0]}: MAXJOBS names {category}, a category with no nodes")
            elif not limit:
                self._warnings.append(f"{files[0]}: MAXJOBS {category} 0 lets none of its nodes start")
        return dag, list(dict.fromkeys(self._warnings))

    def _configure(self, environ: Mapping[str, str], site: Config | None) -> None:
        """CONFIG comes first, as it bears on how the rest is read."""
        cwd, options = Path(self._dag.directory), self._dag.options
        path, where = cwd / options.config_file if options.config_file else None, None
        for file in self._dag.files:
            for command, text, line in self._load(file)[2].statements:
                if command == "CONFIG":
                    with _at(where := Location(file, line)):
                        named = cwd / self._folder(file, "") / commands.only_word(text, "CONFIG FILE")
                        if path and realpath(path) != realpath(named):
                            raise FormatError(f"a DAG has one configuration file, and that is already {path}")
                    path = named
        with _at(where):
            settings, warnings = read_settings(path, options, environ, site)
        self._dag = replace(self._dag, settings=settings)
        self._warnings += warnings

    def _folder(self, source: str, folder: str) -> str:
        return dirname(source) if self._dag.options.use_dag_dir else folder

    def _load(self, source: str) -> tuple[str, int, Parsed]:
        if source not in self._texts:
            path = Path(self._dag.directory, source)
            text = read_file(path)
            self._texts[source] = realpath(path), len(text), read_statements(text, source)
        return self._texts[source]

    @contextmanager
    def _opened(self, source: str) -> Iterator[Parsed]:
        identity, size, parsed = self._load(source)
        self._files += 1
        self._characters += size
        if identity in self._open:
            raise FormatError(f"{source} includes or splices itself")
        if len(self._open) > limits.MAX_DEPTH:
            raise FormatError(f"includes and splices are nested more than {limits.MAX_DEPTH} deep")
        if self._files > limits.MAX_FILES or self._characters > limits.MAX_CHARACTERS:
            raise FormatError(
                f"includes and splices come to more than {limits.MAX_FILES:,} files "
                f"or {limits.MAX_CHARACTERS >> 20} MiB"
            )
        self._open.append(identity)
        yield parsed
        self._open.pop()

    def _read_scope(self, source: str, folder: str, path: str, number: str) -> Scope:
        scope = Scope(self._draft, self._dag.settings, self._warnings, path, number)
        self._scopes.append(scope)
        self._carry_out(scope, self._declare(scope, source, folder))
        scope.close()
        return scope

    def _declare(self, scope: Scope, source: str, folder: str) -> _File:
        folder = self._folder(source, folder)
        later: list[Statement] = []
        includes: dict[int, str] = {}
        known_rules: dict[tuple[str, ...], Rules] = {}
        with self._opened(source) as (statements, inlines):
            line = 0
            try:
                for statement in statements:
                    command, text, line = statement
                    if command in REFERRING:
                        later.append(statement)
                    elif command in _KINDS:
                        node = self._add_node(scope, command, text, folder, known_rules)
                        if line in inlines:
                            self._use_inline(
                                node, self._draft.add_inline(inlines[line], Location(source, line))
                            )
                    elif command == "INCLUDE":
                        includes[line] = join(folder, commands.only_word(text, "INCLUDE FILE"))
                        later.append(statement)
                    elif command == "SPLICE":
                        self._add_splice(scope, text, folder)
                    elif command == "SUBMIT_DESCRIPTION":
                        self._add_description(scope, text, inlines.get(line), Location(source, line))
                    else:
                        self._describe_whole(scope, command, text, Location(source, line))
            except FormatError as error:
                raise error.at(Location(source, line)) from None
            file = _File(source, later, len(scope.own), {})
            for line, included in includes.items():
                with _at(Location(source, line)):
                    file.included[line] = self._declare(scope, included, folder)
        return file

    def _carry_out(self, scope: Scope, file: _File) -> None:
        source, statements, scope.reach, included = file
        for statement in statements:
            try:
                if statement[0] == "INCLUDE":
                    self._carry_out(scope, included[statement[2]])
                else:
                    scope.carry_out(statement, source)
            except FormatError as error:
                raise error.at(Location(source, statement[2])) from None

    def _add_node(
        self, scope: Scope, command: str, text: str, folder: str, known_rules: dict[tuple[str, ...], Rules]
    ) -> int:
        words = split(text)
        if command == "SUBDAG" and words and words[0].upper() == "EXTERNAL":
            del words[0]
        if len(words) < 2 or not (file := unquoted(words[1])):
            raise usage(
                f"{command}{' EXTERNAL' * (command == 'SUBDAG')} NAME FILE [DIR PATH] [NOOP] [DONE]", text
            )
        name = words[0]
        if "+" in name or name in scope.splices or name.upper() in _RESERVED:
            self._check_name(scope, name)
        key = (command, *words[2:])
        if not (rules := known_rules.get(key)):
            directory, noop, done = commands.node_options(words[2:])
            directory = join(folder, directory) if directory else folder
            rules = known_rules[key] = Rules(_KINDS[command], directory, noop, done)
        node = self._draft.add_node(scope.prefix + name, file, rules)
        if command in ("JOB", "SUBDAG"):
            scope.own.append(node)
        elif rules.done:
            raise FormatError(f"a {command} node cannot be DONE")
        elif command == "FINAL":
            if scope.path:
                raise FormatError("a splice cannot have a FINAL node")
            if self._draft.final:
                raise FormatError(f"a DAG has one FINAL node, and that is already {self._draft.final}")
            self._draft.final = name
        return node

    def _check_name(self, scope: Scope, name: str) -> None:
        if name.upper() in _RESERVED:
            raise FormatError(f"{name} is a reserved word, and cannot be a name")
        if name in scope.splices:
            raise FormatError(f"there is already a splice named {name}")
        if "+" in name and not self._dag.settings.any_node_names:
            raise FormatError(f"{excerpt(name)} has a +, which is kept for the nodes of splices")

    def _add_splice(self, scope: Scope, text: str, folder: str) -> None:
        words = split(text)
        if len(words) == 4 and words[2].upper() == "DIR":
            folder = join(folder, unquoted(words[3]))
        elif len(words) != 2:
            raise usage("SPLICE NAME FILE [DIR PATH]", text)
        name, source = words[0], join(folder, unquoted(words[1]))
        self._check_name(scope, name)
        if scope.prefix + name in self._draft.index:
            raise FormatError(f"there is already a node named {name}")
        scope.splices[name] = self._read_scope(source, folder, f"{scope.prefix}{name}+", scope.number)

    def _add_description(self, scope: Scope, text: str, inline: str | None, location: Location) -> None:
        if inline is None or len(words := text.split()) != 2:
            raise usage("SUBMIT-DESCRIPTION NAME {", text)
        number = self._draft.add_inline(inline, location)
        if scope.descriptions.setdefault(words[0], number) != number:
            self._warnings.append(f"{location}: {words[0]} is already described, and the first stands")

    def _use_inline(self, node: int, inline: int) -> None:
        self._draft.inline_of[node], self._draft.files[node] = inline, ""

    def _resolve_descriptions(self) -> None:
        """A named description is known throughout the DAG, but a file's own comes first."""
        anywhere = {name: n for scope in reversed(self._scopes) for name, n in scope.descriptions.items()}
        if not anywhere:
            return
        draft = self._draft
        near = {node: scope.descriptions for scope in self._scopes for node in scope.own}
        for node, file in enumerate(draft.files):
            if file in anywhere and draft.rules[node].kind != Kind.SUBDAG:
                self._use_inline(node, near.get(node, anywhere).get(file, anywhere[file]))

    def _describe_whole(self, scope: Scope, command: str, text: str, location: Location) -> None:
        dag = self._dag
        if command not in _OF_THE_WHOLE:
            raise FormatError(_REFUSED.get(command) or _not_a_command(command, text))
        if command == "JOBSTATE_LOG":
            commands.only_word(text, "JOBSTATE_LOG FILE")
            self._warnings.append(
                f"{location}: JOBSTATE_LOG is not written; `roost events` has the same facts"
            )
        elif scope.path or (len(self._open) > 1 and command in ("CONFIG", "ENV", "SET_JOB_ATTR")):
            where = "a splice" if scope.path else "an included file"
            self._warnings.append(f"{location}: {command} has no effect in {where}, as in DAGMan")
        elif command == "DOT":
            self._dag = replace(dag, dot_file=commands.dot_file(text))
        elif command == "NODE_STATUS_FILE":
            wanted = commands.status_file(text)
            if dag.status_file:
                self._warnings.append(f"{location}: the status file is already {dag.status_file.path}")
            self._dag = replace(dag, status_file=dag.status_file or wanted)
        elif command == "SET_JOB_ATTR":
            dag.attributes.update([commands.attribute(text)])
        elif command == "ENV":
            patterns, variables = commands.environment(text)
            self._dag = replace(dag, getenv=(*dag.getenv, *patterns), environment=dag.environment | variables)

    def _refuse_cycle(self, dag: Dag) -> None:
        if not (cycle := Graph(dag).find_cycle()):
            return
        names = [dag.nodes[node].name for node, _ in cycle]
        if len(names) > _LONGEST_CYCLE_SHOWN:
            half = _LONGEST_CYCLE_SHOWN // 2
            names[half:-half] = [f"({len(names) - 2 * half:,} more)"]
        closing = max(group for _, group in cycle)
        where = Location(self._draft.group_sources[closing], self._draft.group_lines[closing])
        raise FormatError(f"these nodes form a cycle: {' -> '.join([*names, names[0]])}", where)


@contextmanager
def _at(location: Location | None) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise error.at(location) from None


def _not_a_command(command: str, text: str) -> str:
    from difflib import get_close_matches

    hint = "".join(f"; did you mean {near}?" for near in get_close_matches(command[:40], _KNOWN, 1, 0.7))
    if "=" in command or text.startswith("="):
        hint = "; is this a submit file?"
    return f"{excerpt(command)} is not a DAG command{hint}"
