"""condor_submit"""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roost.classad import format_ad
from roost.cli.output import tell
from roost.client.describing import context_for
from roost.condor.flags import THIS_POOL, CommandLine
from roost.formats.errors import FormatError
from roost.formats.home import Home
from roost.formats.macros import read_file
from roost.formats.submit import Description, escape, read_submit
from roost.wire.addresses import SCHEDD
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.queue import Progress, Target, WatchJobs

if TYPE_CHECKING:
    from roost.client.pool import AsyncPool

_FLAGS = {
    "ter|se": "print only the first and last job id",
    "v|erbose": "print each job's ad",
    "a|ppend LINE": "add a line before each queue statement",
    "q|ueue ARGS...": "the queue statement, for a file that has none",
    "b|atch-name NAME": "the name that condor_q shows",
    "batch-i|d ID": "set JobBatchId",
    "fi|le FILE": "the file, if its name has = in it",
    "dis|able": "do not check the jobs' files",
    "dry|-run FILE": "write the ads there, or to stdout for -, and queue nothing",
    "max|jobs N": "refuse a file that makes more jobs",
    "sin|gle-cluster": "a file makes one cluster in any case",
    "i|nteractive": "run a shell in the place of the job's program",
    **THIS_POOL,
}
_LOG_SECONDS = 30


def submit_command(arguments: list[str]) -> int:
    line = CommandLine("condor_submit [FLAG]... [NAME=VALUE]... [FILE]...", _FLAGS, arguments)
    if "interactive" in line:
        return _interactive(line)
    style, dry_file = line.choice("terse", "verbose"), line.value("dry-run")
    try:
        descriptions = _read(line)
        if dry_file is None:
            return queue_jobs(descriptions, style)
        ads = [ad for description in descriptions for ad in _ads(description, 1, warns=True)]
    except (FormatError, RefusedError) as error:
        print("" if style or dry_file else "Submitting job(s)", end="", flush=True)
        tell(f"\nERROR: {error}")
        return 1
    text = "".join(f"{ad}\n" for ad in ads)
    sys.stdout.write(text) if dry_file == "-" else Path(dry_file).write_text(text)
    print(f"Dry-Run job(s){'.' * len(ads)}\n{len(ads)} job(s) dry-run to cluster 1.")
    return 0


def queue_jobs(descriptions: list[Description], style: str | None = None) -> int:
    from roost.cli.connection import with_pool
    from roost.client.master import Master

    if descriptions[1:] or not Master(Home.locate()).is_running():
        for description in descriptions:
            description.jobs(1)  # a bad file starts no pool, and keeps the others out too

    async def submit(pool: "AsyncPool") -> None:
        for description in descriptions:
            accepted = await pool.submit(description)
            cluster, count = accepted.cluster, accepted.jobs
            if style == "terse":
                print(f"{cluster}.0 - {cluster}.{count - 1}", flush=True)
            elif style == "verbose":
                for proc, ad in enumerate(_ads(description, cluster)):
                    print(f"\n** Proc {cluster}.{proc}:\n{ad}")
            else:
                print(
                    f"Submitting job(s){'.' * count}\n{count} job(s) submitted to cluster {cluster}.",
                    flush=True,
                )
            warn(accepted.warnings)
            await until_logged(pool, cluster)

    with_pool(submit, start=True)
    return 0


async def until_logged(pool: "AsyncPool", cluster: int) -> None:
    """HTCondor's clients read a job's log as soon as it is submitted, and expect it to be there."""
    request = WatchJobs([Target(cluster)], _LOG_SECONDS, until_logged=True)
    with suppress(UnreachableError):
        if (await pool.session.ask(SCHEDD, request, Progress, _LOG_SECONDS + 2)).settled:
            return
    tell(f"WARNING: cluster {cluster} is queued, but its log has not been written yet")


def _interactive(line: CommandLine) -> int:
    from roost.cli.shell import interactive_job

    files = line.values("file") + [word for word in line.words if "=" not in word]
    settings = [word.partition("=") for word in line.words + line.values("append") if word not in files]
    others = {flag.name for flag in line.given} - {"interactive", "append", "file", "name", "pool"}
    if others or files[1:] or not all(equals for _, equals, _ in settings):
        raise line.misuse("-interactive takes at most one file, and NAME=VALUE lines")
    return interactive_job(
        files[0] if files else None, {name.strip(): text.strip() for name, _, text in settings}
    )


def _read(line: CommandLine) -> list[Description]:
    files = line.values("file") + [word for word in line.words if "=" not in word]
    macros = [word for word in line.words if "=" in word]
    appended = line.values("append") + (["skip_filechecks = true"] if "disable" in line else [])
    for flag in ("batch-name", "batch-id"):
        appended += [f"{flag.replace('-', '_')} = {escape(text)}" for text in line.values(flag)]
    queue = " ".join(line.values("queue")) or None
    context = context_for(Home.locate(), "dry-run" in line)
    descriptions = [
        read_submit(
            read_file(Path("/dev/stdin" if file == "-" else file)),
            file,
            context,
            overrides=macros,
            append=appended,
            queue=queue,
        )
        for file in files or ["-"]
    ]
    count, most = sum(description.count for description in descriptions), line.number("maxjobs")
    if most and count > most:
        raise RefusedError(f"{count} jobs would be submitted, and -maxjobs allows {most}")
    return descriptions


def _ads(description: Description, cluster: int, warns: bool = False) -> list[str]:
    table, warnings = description.jobs(cluster)
    warn(warnings if warns else [])
    return [format_ad({"ClusterId": cluster, "ProcId": row, **table.row(row)}) for row in range(table.count)]


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        tell(f"WARNING: {warning}")
