"""A node's submit description, with its VARS and what DAGMan adds."""

import os
from collections.abc import Iterable, Iterator

from roost.formats.dag.model import Dag, Kind
from roost.formats.dag.progress import Progress
from roost.formats.errors import FormatError
from roost.formats.macros import read_file
from roost.formats.submit import Description, SubmitContext, escape, read_submit

_PARENT_NAMES_CHARACTERS = 2000  # DAGMan's bound; it keeps a wide join from costing M x N


class NodeReader:
    """For nodes that are due together. A submit file is read as it is now, and if it can be, only once."""

    def __init__(self, dag: Dag, context: SubmitContext) -> None:
        """Each node is read in its own directory, whatever `context.cwd` is."""
        self._dag, self._context = dag, context
        self._read: dict[object, tuple[Description, dict[str, str]]] = {}

    def description(self, node: int, progress: Progress, parents: Iterable[int] = ()) -> Description:
        dag = self._dag
        entry, rules = dag.nodes[node], dag.rules_of(node)
        before, after = _defaults(dag, node, progress, parents), _imposed(dag, node, progress)
        for name, value in (*rules.variables, *(entry.variables or {}).items()):
            place = after if name.lower() in rules.appended else before
            place.pop(name, None)  # names ignore case, so the later one has to come later
            place[name] = value
        values = {
            name.lower().replace("+", "my."): value for name, value in (*before.items(), *after.items())
        }
        # A value that mentions its own name builds on an earlier one.
        if any("$" in value and name in value.lower() for name, value in values.items()):
            return self._afresh(node, before, after)
        key = entry.file, entry.inline, rules.directory, *before, None, *after
        if earlier := self._read.get(key):
            changes = {name: value for name, value in values.items() if value != earlier[1][name]}
            if all(map(_is_taken_as_it_is, changes.values())) and (like := earlier[0].redefined(changes)):
                return like
        description = self._afresh(node, before, after)
        self._read[key] = description, values
        return description

    def _afresh(self, node: int, before: dict[str, str], after: dict[str, str]) -> Description:
        dag = self._dag
        entry, directory = dag.nodes[node], dag.directory_of(node)
        if entry.inline is None:
            text, source = read_file(directory / entry.file), entry.file
        else:
            text, source = dag.inlines[entry.inline].text, dag.inlines[entry.inline].source
        # An empty macro keeps a last backslash from swallowing the next line.
        lines = [
            f"{n} = {v}$(dag.nothing)" if v.rstrip().endswith("\\") else f"{n} = {v}"
            for n, v in after.items()
        ]
        context = self._context._replace(cwd=directory)
        description = read_submit(text, source, context, overrides=before, append=lines)
        if not description.count:
            raise FormatError(f"{source} makes no jobs for node {entry.name}")
        if description.count > 1 and dag.settings.prohibit_multi_jobs:
            raise FormatError(
                f"{source} makes {description.count} jobs, and DAGMAN_PROHIBIT_MULTI_JOBS is set"
            )
        return description


def _is_taken_as_it_is(value: str) -> bool:
    return value.isprintable() and value == value.strip() and not value.endswith("\\")


def _defaults(dag: Dag, node: int, progress: Progress, parents: Iterable[int]) -> dict[str, str]:
    """What the submit file may use or override."""
    names, size = [], 0
    for parent in parents:
        if size >= _PARENT_NAMES_CHARACTERS:
            break
        names.append(dag.nodes[parent].name)
        size += len(names[-1]) + 1
    macros = {
        "JOB": escape(dag.nodes[node].name),
        "RETRY": str(progress.retry),
        "DAG_STATUS": str(int(progress.status)),
        "FAILED_COUNT": str(progress.failed),
        "DAGManJobId": str(progress.cluster),
        "DAG_PARENT_NAMES": escape(",".join(names)),
        "MY.DAGParentNodeNames": '"' + escape(",".join(names)).replace('"', '\\"') + '"',
        "MY.DAGManNodeRetry": str(progress.retry),
        "batch_name": escape(
            dag.options.batch_name or f"{os.path.basename(dag.files[0])}+{progress.cluster}"
        ),
    }
    if priority := dag.priority_of(node):
        macros["priority"] = str(priority)
    inherited = {name.lower() for name in dag.settings.inherit_attributes}
    prefix = dag.settings.inherit_prefix
    return macros | {
        f"MY.{prefix}{n}": value for n, value in dag.attributes.items() if n.lower() in inherited
    }


def _imposed(dag: Dag, node: int, progress: Progress) -> dict[str, str]:
    name = escape(dag.nodes[node].name)
    macros = {
        "dag_node_name": name,
        "submit_event_notes": f"DAG Node: {name}",
        "DAGManJobId": str(progress.cluster),
        "MY.DAGManJobId": "$(DAGManJobId)",
    }
    if dag.settings.suppress_job_logs:
        macros["log"] = ""
    if dag.settings.suppress_notification:
        macros["notification"] = "never"
    return macros


def missing_files(dag: Dag) -> Iterator[str]:
    """Warnings, not errors: an earlier node or a PRE script may yet write them."""
    if not dag.nodes:
        yield f"{dag.files[0]} has no nodes"
    needed: dict[tuple[str, str], tuple[str, str]] = {}
    for number, node in {node.rules: node for node in reversed(dag.nodes)}.items():
        rules = dag.rules[number]
        for script in (rules.pre, rules.post, rules.hold):
            if script and not rules.done and script.command[0] != "$":
                needed.setdefault((rules.directory, script.command.split()[0]), ("script", node.name))
    for node in dag.nodes:
        rules = dag.rules[node.rules]
        if node.file and not (rules.noop or rules.done) and (rules.directory, node.file) not in needed:
            what = "DAG file" if rules.kind == Kind.SUBDAG else "submit file"
            needed[rules.directory, node.file] = what, node.name
    for (directory, file), (what, name) in needed.items():
        if not os.path.exists(os.path.join(dag.directory, directory, file)):
            yield f"node {name}: the {what} {os.path.join(directory, file)} does not exist yet"
