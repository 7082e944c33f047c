"""roost shell"""

import asyncio
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from roost.cli.connection import with_pool
from roost.cli.options import parser_for, whole_number
from roost.cli.output import tell
from roost.cli.tails import read_stdin
from roost.client.pool import AsyncPool
from roost.client.visits import Shell, Visitor, until_launched
from roost.wire.errors import RefusedError
from roost.wire.jobs import JobStatus
from roost.wire.visits import Said, Terminal


def shell_command(arguments: list[str]) -> int:
    parser = parser_for(
        "shell",
        "Open a shell, or run a command, in the folder and environment of a running job of yours.\n"
        "With --new, in a job that is made for it and ends with it.",
        "12.3",
        "12.3 -- tail -n 5 progress.txt",
        "--new --cpus 4 --gpus 1",
        "--new train.sub",
    )
    parser.add_argument("job", nargs="?", metavar="ID|FILE", help="a job; with --new, a submit file if any")
    parser.add_argument("--new", action="store_true", help="submit an interactive job")
    parser.add_argument("--node", type=whole_number(0), default=0, metavar="N", help="of a parallel job")
    parser.add_argument("--cpus", type=whole_number(1), metavar="N")
    parser.add_argument("--memory", metavar="SIZE")
    parser.add_argument("--gpus", type=whole_number(0), metavar="N")
    split = arguments.index("--") if "--" in arguments else len(arguments)
    options, command = parser.parse_args(arguments[:split]), arguments[split + 1 :]
    asked = {name: getattr(options, name) for name in ("cpus", "memory", "gpus")}
    requests = {f"request_{name}": str(amount) for name, amount in asked.items() if amount is not None}
    if options.new:
        return interactive_job(options.job, requests, command)
    if options.job is None or requests:
        parser.error("give a job's id, or --new; --cpus, --memory and --gpus go with --new")
    return open_shell(options.job, command, options.node)


def open_shell(job: str, command: Sequence[str] = (), node: int = 0) -> int:
    """The exit code of the command, or of the shell if there is none."""

    async def visit(pool: AsyncPool) -> int:
        ads = await pool.jobs(job, attributes=["JobStatus"])
        if len(ads) > 1:
            raise RefusedError(f"cluster {job} has {len(ads):,} jobs; name one, as in {job}.0")
        if ads and ads[0]["JobStatus"] == JobStatus.IDLE:
            tell(f"Waiting for job {job} to start ...")
        return await _attach(pool, job, command, node)

    return with_pool(visit)


def interactive_job(file: str | None, commands: dict[str, str], command: Sequence[str] = ()) -> int:
    """Submits the file's first job, or an empty one, with a shell in the place of its program."""
    from roost.client.describing import context_for
    from roost.formats.macros import read_file
    from roost.formats.submit import from_commands, read_submit

    commands = commands | {"MY.InteractiveJob": "true", "output": os.devnull, "error": os.devnull}

    async def visit(pool: AsyncPool) -> int:
        context = context_for(pool.home)
        if file is None:
            bare = {"executable": "/bin/sh", "transfer_executable": "false", "batch_name": "shell"}
            description = from_commands(bare | commands, context)
        else:
            # The program that would have written the listed outputs is not run.
            lines = [f"{name} = {value}" for name, value in (commands | {"MY.TransferOutput": ""}).items()]
            description = read_submit(read_file(Path(file)), file, context, append=lines)
        cluster = (await pool.submit(description.first_job())).cluster
        ended = False
        try:
            for obstacle in await pool.obstacles(cluster):
                tell(f"warning: {obstacle}")
            tell(f"Waiting for job {cluster}.0 to start ...")
            code = await _attach(pool, f"{cluster}.0", command, 0)
            ended = True
            for problem in (await pool.wait(cluster)).problems:
                tell(f"roost: job {problem.job} {problem.text}")
            return code
        finally:
            if not ended:
                await pool.remove(cluster, reason="since its shell has gone")

    return with_pool(visit, start=True)


async def _attach(pool: AsyncPool, job: str, command: Sequence[str], node: int) -> int:
    ad = await until_launched(pool, job)
    if ad["JobStatus"] == JobStatus.SUSPENDED:
        raise RefusedError(f"job {job} is suspended, and so would its shell be; `roost continue {job}` first")
    shell = Shell(Visitor(pool, ad, node))
    if not (os.isatty(0) and os.isatty(1)):
        return await shell.run(command, None, read_stdin(), _show)
    resizes: set[asyncio.Task[None]] = set()
    asyncio.get_running_loop().add_signal_handler(
        signal.SIGWINCH, lambda: resizes.add(asyncio.create_task(shell.resize(_terminal())))
    )
    with _raw_terminal():
        return await shell.run(command, _terminal(), read_stdin(), _show)


def _terminal() -> Terminal:
    columns, rows = os.get_terminal_size(1)
    return Terminal(rows, columns, os.environ.get("TERM") or "xterm")


def _show(said: Said) -> None:
    for block, sink in ((said.output, sys.stdout.buffer), (said.errors, sys.stderr.buffer)):
        sink.write(block)
        sink.flush()


@contextmanager
def _raw_terminal() -> Iterator[None]:
    import termios
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, before)
