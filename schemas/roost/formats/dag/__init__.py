"""DAGMan's language and files: from DAG files to one frozen `Dag`, and what a run of it reads and writes.

    dag, warnings = read_dag(["work.dag"], cwd, environ=environ)     # splices, includes, CONFIG, cycles
    dag = resumed(dag)                                               # the newest rescue file, if any
    graph = Graph(dag)
    description = NodeReader(dag, context).description(node, Progress(cluster), graph.parents_of(node))

A node is known by its index in `dag.nodes`. Only `read_dag`, `resumed`, `rescue_numbers`, `NodeReader`
and `missing_files` look at the disk, and nothing writes to it. Every failure is a `FormatError`.
docs/dag-files.md describes the language.
"""

from roost.formats.dag.graph import Graph
from roost.formats.dag.invocation import (
    Invocation,
    dag_environment,
    dagman_arguments,
    dagman_invocation,
    subdag_invocation,
    workflow_commands,
)
from roost.formats.dag.jobs import NodeReader, missing_files
from roost.formats.dag.model import (
    Abort,
    Dag,
    DotFile,
    Inline,
    Kind,
    Node,
    Rules,
    Script,
    StatusFile,
    Tolerance,
)
from roost.formats.dag.progress import DagStatus, NodeReport, NodeState, Outcome, Progress
from roost.formats.dag.reading import read_dag
from roost.formats.dag.reports import format_dot, format_node_status
from roost.formats.dag.rescue import (
    apply_rescue,
    format_rescue,
    next_rescue_path,
    rescue_numbers,
    rescue_path,
    resumed,
    save_path,
    superseded_rescues,
)
from roost.formats.dag.scripts import script_command
from roost.formats.dag.settings import Options, Settings

__all__ = [
    "Abort",
    "Dag",
    "DagStatus",
    "DotFile",
    "Graph",
    "Inline",
    "Invocation",
    "Kind",
    "Node",
    "NodeReader",
    "NodeReport",
    "NodeState",
    "Options",
    "Outcome",
    "Progress",
    "Rules",
    "Script",
    "Settings",
    "StatusFile",
    "Tolerance",
    "apply_rescue",
    "dag_environment",
    "dagman_arguments",
    "dagman_invocation",
    "format_dot",
    "format_node_status",
    "format_rescue",
    "missing_files",
    "next_rescue_path",
    "read_dag",
    "rescue_numbers",
    "rescue_path",
    "resumed",
    "save_path",
    "script_command",
    "subdag_invocation",
    "superseded_rescues",
    "workflow_commands",
]
