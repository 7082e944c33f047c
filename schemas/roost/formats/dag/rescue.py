"""Rescue files and save files: which nodes a later run need not repeat."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from roost.formats.dag.commands import RULE_COMMANDS
from roost.formats.dag.draft import shared_rules
from roost.formats.dag.model import Dag, Kind
from roost.formats.dag.progress import NodeReport, NodeState
from roost.formats.dag.syntax import read_statements
from roost.formats.errors import FormatError, Location, excerpt
from roost.formats.macros import read_file


def rescue_path(dag: Dag, number: int) -> Path:
    return Path(dag.directory, f"{dag.files[0]}{'_multi' * (len(dag.files) > 1)}.rescue{number:03}")


def rescue_numbers(dag: Dag) -> list[int]:
    """Of the rescue files that exist, in order."""
    stem = str(rescue_path(dag, 0)).removesuffix("000")
    return [n for n in range(1, dag.settings.max_rescue_number + 1) if os.path.exists(f"{stem}{n:03}")]


def next_rescue_path(dag: Dag, existing: Collection[int]) -> Path | None:
    """The last number allowed is overwritten. None if the DAG is to write no rescue files."""
    number = min(max(existing, default=0) + 1, dag.settings.max_rescue_number)
    return rescue_path(dag, number) if number else None


def superseded_rescues(dag: Dag, existing: Collection[int]) -> list[Path]:
    """The files to rename to NAME.old when the DAG starts, lest a later run take them for the newest."""
    if not (dag.options.force or dag.options.rescue_from):
        return []
    return [rescue_path(dag, number) for number in existing if number > dag.options.rescue_from]


def save_path(dag: Dag, name: str) -> Path:
    """A bare name lies in save_files, beside the first DAG file."""
    if os.path.dirname(name):
        return Path(dag.directory, name)
    return Path(dag.directory, dag.files[0]).parent / "save_files" / name


def resumed(dag: Dag) -> Dag:
    """The DAG after the rescue or save file that its options choose: by default the newest, if any."""
    options = dag.options
    if options.load_save:
        path = save_path(dag, options.load_save)
    elif options.rescue_file:
        path = Path(dag.directory, options.rescue_file)
    elif options.rescue_from:
        path = rescue_path(dag, options.rescue_from)
    elif dag.settings.auto_rescue and not options.force and (numbers := rescue_numbers(dag)):
        path = rescue_path(dag, numbers[-1])
    else:
        return dag
    return apply_rescue(dag, read_file(path), str(path))


def apply_rescue(dag: Dag, text: str, source: str) -> Dag:
    index = {node.name: number for number, node in enumerate(dag.nodes)}
    rules = [dag.rules[node.rules] for node in dag.nodes]
    for command, arguments, line in read_statements(text, source).statements:
        try:
            if command not in ("DONE", "RETRY") or not arguments:
                raise FormatError("a rescue file holds only `DONE NODE` and `RETRY NODE COUNT`")
            name, *rest = arguments.split(None, 1)
            if name not in index:
                raise FormatError(
                    f"the DAG has no node named {excerpt(name)} any more; "
                    "delete this line, or submit with --force to start afresh"
                )
            changes = RULE_COMMANDS[command]("".join(rest))
        except FormatError as error:
            raise error.at(Location(source, line)) from None
        if rules[index[name]].kind in (Kind.JOB, Kind.SUBDAG):  # the others run every time
            rules[index[name]] = replace(rules[index[name]], **changes)
    table, numbers = shared_rules(rules)
    nodes = tuple(replace(node, rules=number) for node, number in zip(dag.nodes, numbers, strict=True))
    return replace(dag, nodes=nodes, rules=table, rescued_from=source)


def format_rescue(dag: Dag, reports: Sequence[NodeReport], now: float, *, saved_at: int | None = None) -> str:
    """`reports` has one entry for each node. With `saved_at`, the save file of that node."""
    if saved_at is not None:
        heading = f"# Save file written at Start Node {dag.nodes[saved_at].name}"
    else:
        named = f"the {dag.files[0]} DAG file".replace("\n", " ")
        heading = f"# Rescue DAG file, created after running\n#   {named}"
    counted = [node for node in range(len(dag.nodes)) if dag.rules_of(node).kind != Kind.SERVICE]
    failed = [dag.nodes[node].name for node in counted if reports[node].state == NodeState.ERROR]
    moment = time.gmtime(now)
    lines = [
        heading,
        f"# Created {moment.tm_mon}/{moment.tm_mday}/{time.strftime('%Y %H:%M:%S', moment)} UTC",
        "# Rescue DAG version: 2.1.0",
        "#",
        f"# Total number of Nodes: {len(counted)}",
        f"# Nodes premarked DONE: {sum(reports[node].state == NodeState.DONE for node in counted)}",
        f"# Nodes that failed: {len(failed)}",
        f"#   {','.join([*failed, '<ENDLIST>'])}",
        "",
        *_marks(dag, reports, keep_retries=saved_at is None and not dag.settings.reset_retries_on_rescue),
    ]
    return "\n".join(lines) + "\n"


def _marks(dag: Dag, reports: Sequence[NodeReport], keep_retries: bool) -> Iterator[str]:
    excused = {node for group in dag.weak for node in dag.parents[group]}
    if excused:
        excused.difference_update(*(side for group, side in enumerate(dag.parents) if group not in dag.weak))
    for number, (node, report) in enumerate(zip(dag.nodes, reports, strict=True)):
        rules = dag.rules[node.rules]
        if rules.kind in (Kind.FINAL, Kind.SERVICE):
            continue
        if report.state == NodeState.DONE:
            yield f"DONE {node.name}"
        elif report.state == NodeState.ERROR and number in excused:
            yield f"# Failed node with only weak child dependencies:\nDONE {node.name}"
        if keep_retries and rules.retries:
            unless = "" if rules.unless_exit is None else f" UNLESS-EXIT {rules.unless_exit}"
            yield f"RETRY {node.name} {max(rules.retries - report.retries, 0)}{unless}"
