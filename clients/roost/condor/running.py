"""condor_who, condor_tail and condor_ssh_to_job"""

import asyncio
import sys
import time

from roost.classad import unparse
from roost.cli.connection import with_pool
from roost.client.master import Master
from roost.client.pool import AsyncPool
from roost.client.targets import target
from roost.client.visits import Stream, follow_output, output, until_launched
from roost.condor.ads import Row, rows
from roost.condor.flags import THIS_POOL, CommandLine
from roost.condor.printers import FORMS, printer_for, wide
from roost.condor.tables import elapsed, line_width, print_lines, table
from roost.formats.home import Home
from roost.wire.errors import RefusedError
from roost.wire.jobs import JobStatus

_RETRY = {"a|uto-retry": "wait for the job to start"}
_TAIL_BYTES = 1024
_WHO = ("clusterid", "procid", "user", "globaljobid", "remotehost", "jobcurrentstartdate", "jobpid", "cmd")


def who_command(arguments: list[str]) -> int:
    line = CommandLine(
        "condor_who [FLAG]...", {"dae|mons": "list this host's daemons instead", **FORMS}, arguments
    )
    if line.words:
        raise line.misuse("it takes no argument")
    printer, processes = printer_for(line), Master(Home.locate()).processes()
    if "daemons" in line:
        cells = [[process.role.title(), process.name, "yes", str(process.pid)] for process in processes]
        print_lines(table(("Daemon", "Name", "Alive", ">PID"), cells))
        return 0
    workers = ", ".join(unparse(process.name) for process in processes if process.role == "startd")
    if printer:
        here = f"JobId =!= undefined && member(Machine, {{{workers}}})"
        printer.add(with_pool(lambda pool: pool.slots(constraint=here, attributes=printer.attributes)))
        printer.close()
        return 0
    here = f"RemoteHost =!= undefined && member(splitSlotName(RemoteHost)[1], {{{workers}}})"
    if jobs := rows(with_pool(lambda pool: pool.jobs(constraint=here, attributes=_WHO))):
        headings = ("OWNER", "CLIENT", "SLOT", "JOB", ">RUNTIME", "PID", "PROGRAM")
        print_lines(["", *table(headings, list(map(_who_row, jobs)))], line_width(wide(line)))
    return 0


def tail_command(arguments: list[str]) -> int:
    flags = {
        "max|bytes N": f"begin so far from the end; by default {_TAIL_BYTES}",
        "f|ollow": "keep printing until the job ends",
        "stde|rr": "also its error output",
        "no-s|tdout": "not its output",
        **_RETRY,
        **THIS_POOL,
    }
    line = CommandLine("condor_tail [FLAG]... JOB [FILE]...", flags, arguments)
    if not line.words:
        raise line.misuse("name a job")
    job, *files = line.words
    last = line.number("maxbytes", 1) or _TAIL_BYTES
    sources: list[tuple[Stream, str | None]] = [] if "no-stdout" in line else [("stdout", None)]
    sources += [("stderr", None)] if "stderr" in line else []
    sources += [("stdout", file) for file in files]

    def show(block: bytes) -> None:
        sys.stdout.buffer.write(block)
        sys.stdout.buffer.flush()

    async def follow(pool: AsyncPool, stream: Stream, file: str | None) -> None:
        async for block in follow_output(pool, job, stream, last=last, file=file):
            show(block)

    async def tail(pool: AsyncPool) -> None:
        await _await_start(pool, job, line)
        if "follow" in line:
            await asyncio.gather(*(follow(pool, *source) for source in sources))
        else:
            for stream, file in sources:
                show(await output(pool, job, stream, last=last, file=file))

    with_pool(tail)
    return 0


def ssh_to_job_command(arguments: list[str]) -> int:
    from roost.cli.shell import open_shell

    usage = "condor_ssh_to_job [FLAG]... CLUSTER[.PROC[.NODE]] [COMMAND]..."
    line = CommandLine(usage, {**_RETRY, **THIS_POOL}, arguments, flags_first=True)
    if not line.words:
        raise line.misuse("name a job")
    name, *words = line.words
    job, _, node = name.rpartition(".") if name.count(".") == 2 else (name, "", "0")
    if not (node.isdecimal() and len(node) < 10):
        raise line.misuse(f"{name} is not a job or a node")
    cluster, proc = target(job)
    job = f"{cluster}.{proc or 0}"
    with_pool(lambda pool: _await_start(pool, job, line))
    # As with ssh, the words are one line for a shell.
    return open_shell(job, ["/bin/sh", "-c", " ".join(words)] if words else (), int(node))


async def _await_start(pool: AsyncPool, job: str, line: CommandLine) -> None:
    cluster, proc = target(job)
    for ad in await pool.jobs(f"{cluster}.{proc or 0}", attributes=["JobStatus"]):
        if ad["JobStatus"] == JobStatus.IDLE:
            if "auto-retry" not in line:
                raise RefusedError(f"Job {job} is not running; -auto-retry waits for it")
            await until_launched(pool, job)


def _who_row(job: Row) -> list[str]:
    return [
        *(job.text("user"), job.text("globaljobid").partition("#")[0]),
        *(job.text("remotehost").partition("@")[0].removeprefix("slot"), job.id),
        *(elapsed(int(time.time()) - job.whole("jobcurrentstartdate")), str(job.whole("jobpid") or "")),
        job.text("cmd"),
    ]
