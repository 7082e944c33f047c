"""The jobs that a workflow's steps queue: nodes, sub-DAGs and scripts."""

from collections import defaultdict
from contextlib import suppress
from os.path import basename

from msgspec.structs import replace

from roost.classad import AdTable, Attribute, Expr
from roost.formats.dag import (
    Dag,
    Kind,
    NodeReader,
    read_dag,
    script_command,
    subdag_invocation,
    workflow_commands,
)
from roost.formats.errors import FormatError
from roost.formats.submit import (
    Description,
    Submission,
    SubmitContext,
    escape,
    from_commands,
    literal_arguments,
    literal_environment,
)
from roost.wire.steps import Action, Loaded, Task
from roost.wire.tracking import POST_SCRIPT_OF

# Long enough for a child to take it over without the negotiator, which recalls it if others wait.
_CLAIM_KEPT_SECONDS = 1


def jobs_for(
    loaded: Loaded, steps: list[tuple[Task, int]], context: SubmitContext
) -> dict[int, Submission | Exception]:
    """By serial, given each step's cluster. The files are read as they are now."""
    dag, nodes = loaded.dag, NodeReader(loaded.dag, context)
    found: dict[int, Submission | Exception] = {}
    alike: defaultdict[object, list[tuple[Task, int, Description]]] = defaultdict(list)
    for task, cluster in steps:
        node, directory = dag.nodes[task.node], dag.rules_of(task.node).directory
        try:
            description = _describe(loaded, task, context, nodes)
        except Exception as error:
            found[task.serial] = error
        else:
            alike[task.action, node.file, node.inline, directory].append((task, cluster, description))
    for group in alike.values():
        _, clusters, descriptions = zip(*group, strict=True)
        together = Description.jobs_together(descriptions, clusters) if len(group) > 1 else None
        for number, (task, cluster, description) in enumerate(group):
            try:
                found[task.serial] = jobs = together[number] if together else description.jobs(cluster)
            except Exception as error:
                found[task.serial] = error
                continue
            if task.action is Action.JOB:
                _complete(jobs.table, loaded, task)
            elif task.action is Action.POST and task.outcome and loaded.nodes_log:
                jobs.table.common.update(
                    {"DAGManNodesLog": loaded.nodes_log, POST_SCRIPT_OF: task.outcome.cluster}
                )
    return found


def _complete(table: AdTable, loaded: Loaded, task: Task) -> None:
    if loaded.nodes_log and "DAGManNodesLog" not in table.columns:
        table.common["DAGManNodesLog"] = loaded.nodes_log
    if task.is_parent and table.count == 1 and "keepclaimidle" not in map(str.lower, table.common):
        table.common["KeepClaimIdle"] = _CLAIM_KEPT_SECONDS
    if task.least_memory_mb:
        _raise_memory(table, task.least_memory_mb)


def _describe(loaded: Loaded, task: Task, context: SubmitContext, nodes: NodeReader) -> Description:
    dag, node = loaded.dag, task.node
    if task.action is Action.JOB and dag.rules_of(node).kind is not Kind.SUBDAG:
        return nodes.description(node, task.progress, task.parents)
    context, name = context._replace(cwd=dag.directory_of(node)), dag.nodes[node].name
    batch = dag.options.batch_name or f"{basename(dag.files[0])}+{task.progress.cluster}"
    labels = {"dag_node_name": escape(name), "batch_name": escape(batch)}
    if task.action is not Action.JOB:
        return from_commands(_script_commands(loaded, task) | labels, context)
    labels["submit_event_notes"] = escape(f"DAG Node: {name}")
    return from_commands(_subdag_commands(dag, task, batch, context) | labels, context)


def _subdag_commands(dag: Dag, task: Task, batch: str, context: SubmitContext) -> dict[str, str]:
    files, options = subdag_invocation(dag, task.node, task.progress.retry, task.afresh)
    variables = dict(dag.rules_of(task.node).variables) | (dag.nodes[task.node].variables or {})
    attributes = {name: value for name, value in variables.items() if name.lower().startswith(("+", "my."))}
    # The sub-DAG reports its own mistakes when it starts, and so fails as a node does.
    with suppress(FormatError):
        below, _ = read_dag(files, context.cwd, options, environ=context.environ, site=context.config)
        attributes |= {f"+{name}": text for name, text in below.attributes.items()}
    invocation = subdag_invocation(dag, task.node)._replace(options=replace(options, batch_name=batch))
    return attributes | workflow_commands(invocation, context.environ)


def _script_commands(loaded: Loaded, task: Task) -> dict[str, str]:
    dag, moment = loaded.dag, task.action.name
    script = getattr(dag.rules_of(task.node), moment.lower())
    program, *arguments = script_command(dag, task.node, script, task.progress, task.outcome)
    if script.debug_file:
        # A job's own output file would be emptied first, and this one is added to.
        streams = ' >>"$0"' * script.debug_stdout + ' 2>>"$0"' * script.debug_stderr
        heading = f"*** Node={dag.nodes[task.node].name} Type={moment}"
        line = f'printf "%s\\n" "$1" >>"$0"; shift; exec "$@"{streams}'
        program, arguments = "/bin/sh", ["-c", line, script.debug_file, heading, program, *arguments]
    return {
        "universe": "local",
        "executable": escape(program),
        "arguments": literal_arguments(arguments),
        "environment": literal_environment(loaded.environment),
        "+DAGScript": f'"{moment}"',
    }


def _raise_memory(table: AdTable, least_mb: int) -> None:
    def raised(request: Attribute | None) -> Attribute:
        if isinstance(request, Expr):
            return Expr(f"max({{{request.text}, {least_mb}}})")
        return max(request, least_mb) if isinstance(request, int | float) else least_mb

    if column := table.columns.get("RequestMemory"):
        column[:] = map(raised, column)
    else:
        table.common["RequestMemory"] = raised(table.common.get("RequestMemory"))
