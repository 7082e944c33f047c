"""The macros of PRE, POST and HOLD scripts. Only a whole word is a macro, in any letter case."""

from collections import Counter
from collections.abc import Iterator

from roost.formats.dag.model import Dag, Kind, Node, Rules, Script
from roost.formats.dag.progress import Outcome, Progress


def script_command(
    dag: Dag, node: int, script: Script, progress: Progress, outcome: Outcome | None = None
) -> list[str]:
    """The program, as an absolute path, and its arguments. A PRE script has no `outcome`."""
    words = script.command.split()
    if "$" in script.command:
        macros = _dag_macros(dag, node, progress) | (_job_macros(outcome) if outcome else {})
        if "$NODE_COUNT" in script.command.upper():
            macros["$NODE_COUNT"] = _count_nodes(dag)
        words = [str(macros.get(word.upper(), word)) for word in words]
    return [str(dag.directory_of(node) / words[0]), *words[1:]]


def misplaced_macros(script: Script, moment: str) -> Iterator[str]:
    for word in script.command.split():
        if word[0] == "$" and word.upper() not in _FOR_ANY_SCRIPT:
            if word.upper() not in _AFTER_JOBS:
                yield f"{word} is not a script macro, and is passed as it is"
            elif moment == "pre":
                yield f"{word} has no value before the job has run, and is passed as it is"


def _count_nodes(dag: Dag) -> int:
    services = {number for number, rules in enumerate(dag.rules) if rules.kind == Kind.SERVICE}
    return sum(node.rules not in services for node in dag.nodes) if services else len(dag.nodes)


def _dag_macros(dag: Dag, node: int, progress: Progress) -> dict[str, object]:
    return {
        "$NODE": dag.nodes[node].name,
        "$JOB": dag.nodes[node].name,
        "$RETRY": progress.retry,
        "$MAX_RETRIES": dag.rules_of(node).retries,
        "$DAGID": progress.cluster,
        "$DAG_STATUS": int(progress.status),
        "$DONE_COUNT": progress.done,
        "$FAILED_COUNT": progress.failed,
        "$FUTILE_COUNT": progress.futile,
        "$QUEUED_COUNT": progress.queued,
    }


def _job_macros(outcome: Outcome) -> dict[str, object]:
    codes = outcome.exit_codes
    counts = sorted(Counter(code for code in codes if code is not None).items())
    return {
        "$RETURN": outcome.returned,
        "$SUCCESS": outcome.succeeded,
        "$PRE_SCRIPT_RETURN": outcome.pre_returned,
        "$CLUSTERID": outcome.cluster,
        "$JOBID": f"{outcome.cluster}.{len(codes) - 1}",
        "$JOB_COUNT": len(codes),
        "$JOB_ABORT_COUNT": codes.count(None),
        "$EXIT_CODES": ",".join(str(code) for code, _ in counts),
        "$EXIT_CODE_COUNTS": ",".join(f"{code}:{count}" for code, count in counts),
        "$EXIT_CODE_LIST": ",".join("" if code is None else str(code) for code in codes),
    }


_FOR_ANY_SCRIPT = {"$NODE_COUNT", *_dag_macros(Dag((), "", (Node(""),), (Rules(),)), 0, Progress(0))}
_AFTER_JOBS = {*_job_macros(Outcome())}
