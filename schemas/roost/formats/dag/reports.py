"""The text of NODE_STATUS_FILE and DOT. `reports` has one entry for each node."""

import time
from collections import Counter
from collections.abc import Sequence

from roost.classad import unparse
from roost.formats.dag.model import Dag, Kind
from roost.formats.dag.progress import NodeReport, NodeState

_UNDER_WAY = (NodeState.PRERUN, NodeState.SUBMITTED, NodeState.POSTRUN)
_COUNTS = {
    "Done": NodeState.DONE,
    "Pre": NodeState.PRERUN,
    "Queued": NodeState.SUBMITTED,
    "Post": NodeState.POSTRUN,
    "Ready": NodeState.READY,
    "Unready": NodeState.NOT_READY,
    "Futile": NodeState.FUTILE,
    "Failed": NodeState.ERROR,
}
_LOOKS = {
    NodeState.PRERUN: ("ellipse", "Pre", " style=dotted"),
    NodeState.SUBMITTED: ("ellipse", "R", " peripheries=2"),
    NodeState.POSTRUN: ("ellipse", "Post", " style=dotted"),
    NodeState.DONE: ("ellipse", "Done", " style=bold"),
    NodeState.ERROR: ("box", "E", ""),
}


def format_node_status(
    dag: Dag,
    reports: Sequence[NodeReport],
    now: float,
    state: NodeState = NodeState.SUBMITTED,
    note: str = "",
) -> str:
    """`state` is the DAG's: SUBMITTED until it ends as DONE or ERROR.

    DAGMan's notes are success, failed, aborted, removed and held.
    """
    ended = state != NodeState.SUBMITTED
    shown = [
        (node.name, _cut_short(report) if ended else report, dag.rules[node.rules].done)
        for node, report in zip(dag.nodes, reports, strict=True)
        if dag.rules[node.rules].kind != Kind.SERVICE
    ]
    counts = Counter(report.state for _, report, _ in shown)
    files = ",\n".join(f"    {unparse(file)}" for file in dag.files)
    interval = dag.status_file.interval_seconds if dag.status_file else 0
    next_update = '0; /* "none" */' if ended else _moment(now + interval)
    return "".join(
        [
            f'[\n  Type = "DagStatus";\n  DagFiles = {{\n{files}\n  }};\n  Timestamp = {_moment(now)}\n',
            f'  DagStatus = {state:d}; /* "STATUS_{state.name} ({note})" */\n  NodesTotal = {len(shown)};\n',
            *(f"  Nodes{name} = {counts[counted]};\n" for name, counted in _COUNTS.items()),
            f"  JobProcsHeld = {sum(report.held for _, report, _ in shown)};\n",
            f"  JobProcsIdle = {sum(report.idle for _, report, _ in shown)}; /* includes held */\n]\n",
            *(_node_status(*entry) for entry in shown),
            f'[\n  Type = "StatusEnd";\n  EndTime = {_moment(now)}\n  NextUpdate = {next_update}\n]\n',
        ]
    )


def _cut_short(report: NodeReport) -> NodeReport:
    if report.state in _UNDER_WAY:
        return NodeReport(NodeState.ERROR, f"Was STATUS_{report.state.name}", report.retries)
    return report


def _node_status(name: str, report: NodeReport, premarked: bool) -> str:
    state, details = report.state, report.details
    if state == NodeState.SUBMITTED:
        details = "idle" if report.idle == report.queued else "not_idle"
    elif state == NodeState.FUTILE:
        details = "Had an ancestor node fail"
    elif state == NodeState.DONE and premarked:
        details = "User defined as DONE"
    return (
        f'[\n  Type = "NodeStatus";\n  Node = {unparse(name)};\n'
        f'  NodeStatus = {state:d}; /* "STATUS_{state.name}" */\n  StatusDetails = {unparse(details)};\n'
        f"  RetryCount = {report.retries};\n  JobProcsQueued = {report.queued};\n"
        f"  JobProcsHeld = {report.held};\n]\n"
    )


def _moment(seconds: float) -> str:
    return f'{int(seconds)}; /* "{time.ctime(seconds)}" */'


def format_dot(dag: Dag, reports: Sequence[NodeReport], now: float, header: str = "") -> str:
    """`header` is the text of the file that DOT's INCLUDE names."""
    names = [node.name.replace("\\", "\\\\").replace('"', '\\"') for node in dag.nodes]
    lines = ["digraph DAG {", f'    label="DAGMan Job status at {time.ctime(now)}";', ""]
    if header:
        lines += [header.rstrip("\n"), ""]
    for name, report in zip(names, reports, strict=True):
        shape, mark, style = _LOOKS.get(report.state, ("ellipse", "I", ""))
        lines.append(f'    "{name}" [shape={shape} label="{name} ({mark})"{style}];')
    arcs: list[str] = []
    for group, sides in enumerate(zip(dag.parents, dag.children, strict=True)):
        parents, children = ([names[node] for node in side] for side in sides)
        if len(parents) > 1 and len(children) > 1:
            join = f"join {group}"  # no node's name has a bare space
            lines.append(f'    "{join}" [shape=point];')
            arcs += (f'    "{parent}" -> "{join}";' for parent in parents)
            parents = [join]
        arcs += (f'    "{parent}" -> "{child}";' for parent in parents for child in children)
    return "\n".join([*lines, "", *dict.fromkeys(arcs), "}", ""])
