"""Reads a workflow's DAG, and writes the files that DAGMan keeps beside it. Any of it may be repeated."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from roost.formats import dag as dags
from roost.formats.arguments import split_arguments, split_environment
from roost.formats.config import Config
from roost.formats.dag import Dag, Invocation, Kind, NodeReport, NodeState
from roost.formats.errors import FormatError
from roost.formats.macros import read_file
from roost.runtime.files import sync_folder
from roost.wire.jobs import Attributes
from roost.wire.steps import Action, Ended, Loaded, Task
from roost.wire.workflows import RERUN_OF

_PLAIN_REPORTS = [NodeReport(state) for state in NodeState]
_TABLE = (
    (NodeState.DONE, "Done", 5),
    (NodeState.PRERUN, "Pre", 8),
    (NodeState.SUBMITTED, "Queued", 9),
    (NodeState.POSTRUN, "Post", 8),
    (NodeState.READY, "Ready", 8),
    (NodeState.NOT_READY, "Un-Ready", 11),
    (NodeState.ERROR, "Failed", 9),
    (NodeState.FUTILE, "Futile", 9),
)
_STATUS_NAMES = {dags.DagStatus.ABORTED: "ABORT", dags.DagStatus.REMOVED: "RM"}
_MOST_WARNINGS = 100


def load(cluster: int, ad: Attributes, site: Config) -> Loaded:
    """FormatError if the DAG cannot be read."""
    files, options = _invocation(ad)
    environ = split_environment(str(ad.get("Environment", "")))
    dag, warnings = dags.read_dag(files, Path(str(ad["Iwd"])), options, environ=environ, site=site)
    existing = dags.rescue_numbers(dag)
    if RERUN_OF not in ad:
        dag = dags.resumed(dag)
        for path in dags.superseded_rescues(dag, existing):
            path.replace(f"{path}.old")
            existing.pop()
    with suppress(OSError):
        # One that an earlier run left. QDate is in whole seconds.
        if (halt := _beside(dag, "halt")).stat().st_mtime < float(str(ad.get("QDate", 0))) + 1:
            halt.unlink()
    nodes_log = _nodes_log(dag, cluster)
    try:
        _beside(dag, "lock").write_text(f"{cluster}\n")
        if not dag.rescued_from and RERUN_OF not in ad and nodes_log == str(_beside(dag, "nodes.log")):
            Path(nodes_log).unlink(missing_ok=True)
        for stream in ("Out", "Err"):  # FILE.lib.out and FILE.lib.err
            if (name := str(ad.get(stream, os.devnull))) != os.devnull:
                Path(str(ad["Iwd"]), name).touch()
        if dag.dot_file and not dag.dot_file.update:
            _write_dot(dag, [_PLAIN_REPORTS[NodeState.NOT_READY]] * len(dag.nodes))
    except (OSError, FormatError) as error:
        warnings.append(str(error))
    lines = [f"** condor_scheduniv_exec.{cluster}.0 (CONDOR_DAGMAN) STARTING UP"]
    lines += [f"USING RESCUE DAG {dag.rescued_from}"] if dag.rescued_from else []
    lines.append(f"Dag contains {len(dag.nodes)} total jobs")
    note(dag, [*lines, *(f"Warning: {warning}" for warning in warnings[:_MOST_WARNINGS])])
    rescue = dags.next_rescue_path(dag, existing)
    environment = environ | dict(options.insert_env) | dag.environment
    return Loaded(dag, environment, str(rescue or ""), nodes_log)


def has_halt_file(dag: Dag) -> bool:
    return os.access(os.path.join(dag.directory, f"{dag.files[0]}.halt"), os.F_OK)


def note(dag: Dag, lines: Iterable[str]) -> None:
    now = time.time()
    _append(_beside(dag, "dagman.out"), ((now, line) for line in lines))


def write(loaded: Loaded | None, task: Task) -> str:
    """Does a step that queues nothing, and says what it could not write. An unread DAG has only its log."""
    if loaded is None:
        assert task.ad
        with suppress(FormatError):
            _append(Path(str(task.ad["Iwd"]), f"{_invocation(task.ad).files[0]}.dagman.out"), _log(task))
        return ""
    dag, ended, problems = loaded.dag, task.ended, []
    for path, text in _texts(loaded, task):
        try:
            _replace(path, text, durably=task.action is Action.SAVE or str(path) == loaded.rescue_file)
        except OSError as error:
            problems.append(f"cannot write {path}: {error.strerror}")
    if task.action is not Action.SAVE:
        news = [*_outcome(loaded, task), *(f"ERROR: {problem}" for problem in problems)]
        lines = [*task.lines, *((time.time(), line) for line in news)]
        _append(_beside(dag, "dagman.out"), _log(replace(task, lines=lines)))
    if ended:
        with suppress(OSError):
            _beside(dag, "lock").unlink()
    return "; ".join(problems)


def _texts(loaded: Loaded, task: Task) -> Iterator[tuple[Path, str]]:
    if task.standing is None:
        return
    dag, ended, now = loaded.dag, task.ended, time.time()
    reports = list(map(_PLAIN_REPORTS.__getitem__, task.standing.states))
    for node, report in task.standing.reports.items():
        reports[node] = report
    if task.action is Action.SAVE:
        path = dags.save_path(dag, dag.rules_of(task.node).save_file)
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            path.replace(f"{path}.old")
        yield path, dags.format_rescue(dag, reports, now, saved_at=task.node)
        return
    if _rescues(loaded, task):
        yield Path(loaded.rescue_file), dags.format_rescue(dag, reports, now)
    if dag.status_file:
        state = NodeState.SUBMITTED if not ended else NodeState.ERROR if ended.exit_code else NodeState.DONE
        text = dags.format_node_status(dag, reports, now, state, ended.note if ended else "")
        yield Path(dag.directory, dag.status_file.path), text
    if dag.dot_file and dag.dot_file.update:
        with suppress(OSError, FormatError):
            _write_dot(dag, reports)
    if ended:
        yield _beside(dag, "metrics"), _metrics(dag, task, ended, reports)


def _rescues(loaded: Loaded, task: Task) -> bool:
    return bool(
        loaded.rescue_file and (task.action is Action.RESCUE or (task.ended and task.ended.exit_code))
    )


def _outcome(loaded: Loaded, task: Task) -> Iterator[str]:
    """Scripts search the log for these, so they are DAGMan's words."""
    if task.ended and not task.ended.exit_code:
        yield "All jobs Completed!"
    elif task.ended and task.standing and task.counts[NodeState.ERROR]:
        yield "ERROR: the following job(s) failed:"
        for node, report in sorted(task.standing.reports.items()):
            if report.state is NodeState.ERROR:
                yield from (
                    f"      Node Name: {loaded.dag.nodes[node].name}",
                    f"          Error: {report.details}",
                )
    if _rescues(loaded, task):
        yield f"Writing Rescue DAG to {os.path.relpath(loaded.rescue_file, loaded.dag.directory)}..."


def _invocation(ad: Attributes) -> Invocation:
    invocation = dags.dagman_invocation(str(ad.get("Cmd", "")), split_arguments(str(ad.get("Arguments", ""))))
    if invocation is None:
        raise FormatError("a workflow's executable must be condor_dagman")
    return invocation


def _beside(dag: Dag, suffix: str) -> Path:
    return Path(dag.directory, f"{dag.files[0]}.{suffix}")


def _nodes_log(dag: Dag, cluster: int) -> str:
    """None where it cannot be written, as that would hold every node."""
    first = Path(dag.directory, dag.files[0])
    name = dag.settings.nodes_log
    for macro, value in (("DAG_DIR", first.parent), ("DAG_FILE", first.name), ("CLUSTER", cluster)):
        name = name.replace(f"@({macro})", str(value))
    path = Path(dag.directory, name)
    writable = os.access(path if path.exists() else path.parent, os.W_OK)
    return str(path) if writable and name != os.devnull else ""


def _write_dot(dag: Dag, reports: list[NodeReport]) -> None:
    dot = dag.dot_file
    assert dot
    path = Path(dag.directory, dot.path)
    if not dot.overwrite:
        path = next(other for n in count() if not (other := Path(f"{path}.{n}")).exists())
    header = read_file(Path(dag.directory, dot.header_file)) if dot.header_file else ""
    _replace(path, dags.format_dot(dag, reports, time.time(), header), durably=False)


def _metrics(dag: Dag, task: Task, ended: Ended, reports: list[NodeReport]) -> str:
    now = time.time()
    rescue = dag.rescued_from.rpartition(".rescue")[2]
    metrics: dict[str, object] = {
        "client": "condor_dagman",
        "type": "metrics",
        "start_time": round(ended.started_at, 3),
        "end_time": round(now, 3),
        "duration": round(now - ended.started_at, 3),
        "exitcode": ended.exit_code,
        "dagman_id": str(task.progress.cluster),
        "parent_dagman_id": str(ended.parent or ""),
        "rescue_dag_number": int(rescue) if rescue.isdecimal() else 0,
    }
    tally: Counter[str] = Counter()
    for node, report in zip(dag.nodes, reports, strict=True):
        rules = dag.rules[node.rules]
        if rules.kind is not Kind.SERVICE:
            kind = "dag_jobs" if rules.kind is Kind.SUBDAG else "jobs"
            tally[kind] += 1
            tally[f"{kind}_failed"] += report.state is NodeState.ERROR
            tally[f"{kind}_succeeded"] += report.state is NodeState.DONE and not rules.done
    metrics |= {
        f"{k}{how}": tally[f"{k}{how}"] for k in ("jobs", "dag_jobs") for how in ("", "_failed", "_succeeded")
    }
    total = tally["jobs"] + tally["dag_jobs"]
    metrics |= {
        "total_jobs": total,
        "total_jobs_run": tally.total() - total,
        "DagStatus": task.progress.status,
    }
    return msgspec.json.format(msgspec.json.encode(metrics), indent=4).decode() + "\n"


def _log(task: Task) -> Iterator[tuple[float, str]]:
    """Programs read the table and the last line, so those are laid out as DAGMan's are."""
    yield from task.lines
    status = task.progress.status
    lines = [
        f"DAG status: {status:d} (DAG_STATUS_{_STATUS_NAMES.get(status, status.name)})",
        f"Of {sum(task.counts)} nodes total:",
        "".join(heading.rjust(width) for _, heading, width in _TABLE),
        "".join("===".rjust(width) for _, _, width in _TABLE),
        "".join(f" {task.counts[state]}".rjust(width) for state, _, width in _TABLE),
        f"{task.held} job proc(s) currently held",
    ]
    if task.ended:
        process = f"condor_scheduniv_exec.{task.progress.cluster}.0 (condor_DAGMAN) pid {os.getpid()}"
        lines.append(f"**** {process} EXITING WITH STATUS {task.ended.exit_code}")
    yield from ((time.time(), line) for line in lines)


def _append(path: Path, lines: Iterable[tuple[float, str]]) -> None:
    text = "".join(
        f"{time.strftime('%m/%d/%y %H:%M:%S', time.localtime(at))} {' '.join(line.splitlines())}\n"
        for at, line in lines
    )
    with suppress(OSError), path.open("a", encoding="utf-8") as file:
        file.write(text)


def _replace(path: Path, text: str, durably: bool) -> None:
    """Readers see the old or the new, whole."""
    draft = path.with_name(f"{path.name}.tmp")
    with draft.open("w", encoding="utf-8") as file:
        file.write(text)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(path)
    if durably:
        sync_folder(path.parent)
