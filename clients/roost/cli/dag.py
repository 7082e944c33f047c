"""roost dag"""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING, Any

from roost.cli.options import parser_for, whole_number
from roost.cli.output import plain, print_json, tell
from roost.formats.home import Home
from roost.formats.units import counted

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

_MOST_WARNINGS_SHOWN = 20
_THROTTLES = {
    "jobs": "nodes in the queue",
    "idle": "idle jobs",
    "pre": "PRE scripts",
    "post": "POST scripts",
    "hold": "HOLD scripts",
}


def dag_command(arguments: list[str]) -> int:
    parser = parser_for(
        "dag",
        "Run DAGMan workflows. `roost hold`, `release`, `suspend`, `continue`, `rm`, `wait` and `why`\n"
        "take a DAG's id, and cover all of it.",
        "submit --wait diamond.dag",
        "status 12",
        "rerun 12 train",
    )
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, about: str) -> ArgumentParser:
        own = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        own.add_argument("--json", action="store_true", dest="as_json", help="print JSON")
        if name in ("submit", "check"):
            _add_reading_options(own)
        elif name != "status":
            own.add_argument("ids", nargs=1 if name == "rerun" else "+", metavar="ID")
        return own

    _add_submit_options(action("submit", "queue a DAG, going on from its rescue file if it has one"))
    action("check", "read a DAG and its rescue file as submit would, and report mistakes; needs no pool")
    status = action("status", "show DAGs as a tree, with their progress")
    status.add_argument("ids", nargs="*", metavar="ID", help="show its nodes too")
    status.add_argument("--all", action="store_true", help="finished DAGs too")
    status.add_argument("--nodes", action="store_true", help="every node, however many there are")
    action("halt", "let running nodes finish, and start no more")
    action("resume", "undo halt")
    rerun = action("rerun", "run nodes again, and all that depend on them, in a live or finished DAG")
    rerun.add_argument("nodes", nargs="+", metavar="NODE")
    rerun.add_argument("--wait", action="store_true", help="wait for the DAG, and fail if it does")
    options = parser.parse_args(arguments)
    options.json |= options.as_json
    if options.action == "check":
        return _check(options)

    from roost.cli.connection import with_pool
    from roost.cli.dagstatus import show_status

    if options.action == "submit":
        _check_before_starting_a_pool(options)
    work = {"submit": _submit, "status": show_status, "rerun": _rerun}.get(options.action, _halt)
    return with_pool(lambda pool: work(pool, options), start=options.action == "submit")


def _add_reading_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="several make one workflow")
    add("--use-dag-dir", action="store_true", help="start each file's paths from its folder")
    add("--force", "-force", "-f", action="store_true", help="start afresh, whatever rescue files there are")
    add(
        "--rescue-from", type=whole_number(1, 999), default=0, metavar="N", help="go on from this rescue file"
    )
    add("--load-save", default="", metavar="FILE", help="go on from this save point")
    add("--config", dest="config_file", default="", metavar="FILE", help="DAGMAN_ settings for this DAG")


def _add_submit_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--wait", action="store_true", help="wait for the DAG, and fail if it does")
    for word, what in _THROTTLES.items():
        add(
            f"--max-{word}",
            f"-max{word}",
            type=whole_number(0),
            metavar="N",
            help=f"at most N {what}; 0 is any",
        )
    add("--priority", type=int, metavar="N", help="added to each node's priority")
    add("--always-run-post", action="store_const", const=True, help="run POST even after a failed PRE")
    add("--batch-name", default="", metavar="NAME", help="the name under which its jobs are listed")
    add("--import-env", action="store_true", help="give scripts and nodes all of your environment")
    add("--include-env", action="append", default=[], metavar="NAME", help="give them this variable too")
    add("--insert-env", action="append", default=[], type=_variable, metavar="NAME=VALUE", help="set one")
    add("--key", help="submitting again with the same key queues nothing more")


def _variable(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def _dag_options(options: Namespace) -> dict[str, Any]:
    from roost.formats.dag import Options

    given = {name: value for name, value in vars(options).items() if name in Options.__struct_fields__}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in given.items()}


def _check(options: Namespace) -> int:
    from roost.client.dags import read_for_submission
    from roost.formats.dag import Graph

    dag, warnings = read_for_submission(Home.locate(), options.files, _dag_options(options))
    nodes, edges = len(dag.nodes), Graph(dag).count_edges()
    if options.json:
        print_json({"nodes": nodes, "edges": edges, "warnings": warnings})
        return 0
    _warn(warnings)
    print(f"{plain(' '.join(dag.files))}: {counted(nodes, 'node')}, {counted(edges, 'edge')}, no errors.")
    return 0


def _warn(warnings: list[str]) -> None:
    for warning in warnings[:_MOST_WARNINGS_SHOWN]:
        tell(f"warning: {warning}")
    if (more := len(warnings) - _MOST_WARNINGS_SHOWN) > 0:
        tell(f"warning: and {more:,} more; `roost dag check --json` lists them all")


def _check_before_starting_a_pool(options: Namespace) -> None:
    from roost.client.dags import read_for_submission
    from roost.client.master import Master

    if not Master(home := Home.locate()).is_running():
        read_for_submission(home, options.files, _dag_options(options))


async def _submit(pool: "AsyncPool", options: Namespace) -> int:
    from roost.client.dags import submit_dag

    job = await submit_dag(pool, options.files, key=options.key, **_dag_options(options))
    _warn(list(job.warnings))
    return await _started(pool, job.cluster, f"Submitted {plain(' '.join(options.files))}", {}, options)


async def _rerun(pool: "AsyncPool", options: Namespace) -> int:
    from roost.client.dags import rerun_dag

    cluster, nodes = await rerun_dag(pool, options.ids[0], options.nodes)
    return await _started(pool, cluster, f"Running {counted(nodes, 'node')} again", {"nodes": nodes}, options)


async def _started(
    pool: "AsyncPool", cluster: int, what: str, more: dict[str, int], options: Namespace
) -> int:
    from roost.cli.wait import wait_for_dag

    if not options.json:
        print(f"{what} as DAG {cluster}.", flush=True)
    if options.wait:
        return await wait_for_dag(pool, cluster, options.json)
    if options.json:
        print_json({"cluster": cluster} | more)
    return 0


async def _halt(pool: "AsyncPool", options: Namespace) -> int:
    from roost.cli.control import report_silence
    from roost.client.dags import halt_dag, resume_dag

    halting, changed, silent = options.action == "halt", 0, set[str]()
    for name in options.ids:
        result = await (halt_dag if halting else resume_dag)(pool, name)
        changed, silent = changed + result.changed, silent.union(result.silent_machines)
        if not (options.json or result.silent_machines):
            print(
                f"Halted DAG {name}: its running nodes finish, and no more start."
                if halting
                else f"Resumed DAG {name}."
            )
    if options.json:
        print_json({"changed": changed, "silent": sorted(silent)})
    report_silence(sorted(silent))
    return int(bool(silent))
