"""roost dag"""

import os
from argparse import Namespace
from pathlib import Path

from roost.cli.options import parser_for
from roost.cli.output import plain, print_json, tell
from roost.formats.dag import Graph, Options, missing_files, read_dag

_MOST_WARNINGS_SHOWN = 20


def dag_command(arguments: list[str]) -> int:
    parser = parser_for(
        "dag",
        "check   read DAG files as one workflow, and report mistakes and cycles; needs no pool",
        "check diamond.dag",
    )
    parser.add_argument("action", choices=("check",))
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--use-dag-dir", action="store_true", help="start each file's paths from its folder")
    return _check(parser.parse_intermixed_args(arguments))


def _check(options: Namespace) -> int:
    wanted = Options(use_dag_dir=options.use_dag_dir)
    dag, warnings = read_dag(options.files, Path.cwd(), wanted, environ=os.environ)
    warnings += missing_files(dag)
    nodes, edges = len(dag.nodes), Graph(dag).count_edges()
    if options.json:
        print_json({"nodes": nodes, "edges": edges, "warnings": warnings})
        return 0
    for warning in warnings[:_MOST_WARNINGS_SHOWN]:
        tell(f"warning: {warning}")
    if len(warnings) > _MOST_WARNINGS_SHOWN:
        tell(f"warning: and {len(warnings) - _MOST_WARNINGS_SHOWN:,} more; --json lists them all")
    size = f"{nodes:,} node{'s' * (nodes != 1)}, {edges:,} edge{'s' * (edges != 1)}"
    print(f"{plain(' '.join(dag.files))}: {size}, no errors.")
    return 0
