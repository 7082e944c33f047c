"""roost submit"""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from roost.classad import format_ad
from roost.cli.options import parser_for
from roost.cli.output import print_ads, print_json, tell
from roost.client.describing import context_for
from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.submit import Description, read_submit
from roost.formats.units import counted

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool


def submit_command(arguments: list[str]) -> int:
    parser = parser_for(
        "submit",
        "Queue the jobs of an HTCondor submit file. A personal pool is started if none is running.",
        "sweep.sub",
        "--wait sweep.sub rate=0.1",
        "--dry-run sweep.sub -queue '3 size in (10, 20)'",
        "-i request_cpus=4",
    )
    parser.add_argument(
        "words", nargs="*", metavar="FILE [NAME=VALUE]", help="the file, or - for stdin; and macros"
    )
    parser.add_argument("--wait", action="store_true", help="wait for the jobs, and fail if any does")
    parser.add_argument("--dry-run", action="store_true", help="print the jobs' ads, and queue nothing")
    parser.add_argument(
        "-a", "-append", "--append", action="append", default=[], metavar="LINE", help="add a line"
    )
    parser.add_argument(
        "-queue", "--queue", metavar="ARGS", help="the queue statement, for a file that has none"
    )
    parser.add_argument("-file", "--file", help="the file, if its name has = in it")
    parser.add_argument(
        "-i", "--interactive", action="store_true", help="open a shell in the job, in place of its program"
    )
    parser.add_argument("--key", help="submitting again with the same key queues nothing more")
    options = parser.parse_intermixed_args(arguments)
    files = [options.file] if options.file else []
    files += [word for word in options.words if "=" not in word]
    macros = [word for word in options.words if "=" in word]
    if options.interactive and len(files) <= 1 and not options.dry_run:
        lines = [line.partition("=") for line in macros + options.append]
        if options.queue or not all(equals for _, equals, _ in lines):
            parser.error("--interactive takes a submit file and NAME=VALUE lines, and no queue statement")
        from roost.cli.shell import interactive_job

        commands = {name.strip(): value.strip() for name, _, value in lines}
        return interactive_job(files[0] if files else None, commands)
    if len(files) != 1:
        parser.error("give one submit file")

    text = read_file(Path("/dev/stdin" if files[0] == "-" else files[0]))
    context = context_for(Home.locate(), options.dry_run)
    description = read_submit(
        text, files[0], context, overrides=macros, append=options.append, queue=options.queue
    )
    if options.dry_run:
        return _show(description, options.json)

    from roost.cli.connection import with_pool
    from roost.client.master import Master

    if not Master(Home.locate()).is_running():
        description.jobs(1)  # a bad file starts no pool
    return with_pool(lambda pool: _submit(pool, description, options), start=True)


def _show(description: Description, as_json: bool) -> int:
    table, warnings = description.jobs(1)
    for warning in warnings:
        tell(f"warning: {warning}")
    ads = ({"ClusterId": 1, "ProcId": row, **table.row(row)} for row in range(table.count))
    if as_json:
        print_ads(ads)
    else:
        sys.stdout.writelines(format_ad(ad) + "\n" for ad in ads)
    return 0


async def _submit(pool: "AsyncPool", description: Description, options: Namespace) -> int:
    import asyncio

    from roost.cli.wait import conclude, follow, is_dag, summary, wait_for_dag

    accepted = await pool.submit(description, key=options.key)
    for warning in accepted.warnings:
        tell(f"warning: {warning}")
    result = {"cluster": accepted.cluster, "jobs": accepted.jobs}
    if not options.json:
        print(f"Submitted {counted(accepted.jobs, 'job')} as cluster {accepted.cluster}.", flush=True)
    if not options.wait:
        for obstacle in await pool.obstacles(accepted.cluster):
            tell(f"warning: {obstacle}")
        if options.json:
            print_json(result)
        return 0
    if accepted.jobs == 1 and await is_dag(pool, accepted.cluster):
        return await wait_for_dag(pool, accepted.cluster, options.json)
    try:
        progress = await follow(pool, accepted.cluster)
    except asyncio.CancelledError:
        tell(f"The jobs carry on; `roost rm {accepted.cluster}` removes them.")
        raise
    if options.json:
        print_json(result | summary(progress))
    code = conclude(progress, quiet=options.json)
    if not options.json and progress.succeeded + progress.failed:
        print(await _where_to_look(pool, accepted.cluster))
    return code


async def _where_to_look(pool: "AsyncPool", cluster: int) -> str:
    ads = await pool.find(f"{cluster}.0", attributes=["Out", "Err"])
    kept = any(ad.get(name, os.devnull) != os.devnull for ad in ads for name in ("Out", "Err"))
    logs = f", and `roost logs {cluster}` prints their output" if kept else ""
    return f"`roost history {cluster}` lists them{logs}."
