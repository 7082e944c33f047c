"""The jobs that a workflow's steps queue: nodes, sub-DAGs and scripts."""

from contextlib import suppress
from os.path import basename

from msgspec.structs import replace

from roost.classad import AdTable, Attribute, Expr
from roost.formats.dag import (
    Dag,
    Kind,
    node_description,
    read_dag,
    script_command,
    subdag_invocation,
    workflow_commands,
)
from roost.formats.errors import FormatError
from roost.formats.submit import (
    Submission,
    SubmitContext,
    escape,
    from_commands,
    literal_arguments,
    literal_environment,
)
from roost.wire.steps import Action, Loaded, Task


def jobs_for(loaded: Loaded, task: Task, context: SubmitContext, cluster: int) -> Submission:
    """Reads the files as they are now. FormatError if they make no jobs."""
    dag, node = loaded.dag, task.node
    context = context._replace(cwd=dag.directory_of(node), environ=loaded.environment)
    name = dag.nodes[node].name
    batch = dag.options.batch_name or f"{basename(dag.files[0])}+{task.progress.cluster}"
    labels = {"dag_node_name": escape(name), "batch_name": escape(batch)}
    if task.action is not Action.JOB:
        return from_commands(_script_commands(loaded, task) | labels, context).jobs(cluster)
    if dag.rules_of(node).kind is Kind.SUBDAG:
        labels["submit_event_notes"] = escape(f"DAG Node: {name}")
        description = from_commands(_subdag_commands(dag, task, batch, context) | labels, context)
    else:
        description = node_description(dag, node, task.progress, context, parents=task.parents)
    table, warnings = description.jobs(cluster)
    if loaded.nodes_log and "DAGManNodesLog" not in table.columns:
        table.common["DAGManNodesLog"] = loaded.nodes_log
    if task.least_memory_mb:
        _raise_memory(table, task.least_memory_mb)
    return Submission(table, warnings)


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
