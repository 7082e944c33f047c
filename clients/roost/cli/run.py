"""roost run"""

import asyncio
import os
import shutil
import signal
import stat
import sys
import tempfile
import threading
import time
from argparse import REMAINDER
from contextlib import suppress
from pathlib import Path

from roost.classad import ClassAd
from roost.cli.connection import with_pool
from roost.cli.options import parser_for, whole_number
from roost.cli.output import print_ads, tell
from roost.cli.tails import Tail
from roost.cli.wait import warner
from roost.client.describing import command_job
from roost.client.pool import AsyncPool
from roost.formats.submit import escape
from roost.wire.errors import RefusedError
from roost.wire.jobs import HoldCode, JobStatus

_COPY_SECONDS = 0.03
_LEAVE_SECONDS = 5


def run_command(arguments: list[str]) -> int:
    parser = parser_for(
        "run",
        "Run one command as a job, in this folder and environment, and exit with its code.\n"
        "Ctrl-C removes the job. A personal pool is started if none is running.\n"
        "With --json, the command's output goes to stderr and the finished job's ad to stdout.",
        "-- python train.py --epochs 3",
        "--cpus 4 --memory 8G -- make -j4",
    )
    parser.add_argument("--cpus", type=whole_number(1), metavar="N")
    parser.add_argument("--memory", metavar="SIZE", help="such as 512M or 8G; a plain number is MB")
    parser.add_argument("--gpus", type=whole_number(0), metavar="N")
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND")
    options = parser.parse_args(arguments)
    argv = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not argv:
        parser.error("give a command")
    try:
        commands = command_job(argv)
    except RefusedError as error:
        tell(f"roost: {error}")
        return 127
    requests = {name: getattr(options, name) for name in ("cpus", "memory", "gpus")}
    commands |= {f"request_{name}": str(amount) for name, amount in requests.items() if amount is not None}

    async def run(pool: AsyncPool) -> int:
        pool.home.runs.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=pool.home.runs) as folder:
            return await _run(pool, commands, Path(folder), options.json)

    return with_pool(run, start=True)


async def _run(pool: AsyncPool, commands: dict[str, str], folder: Path, as_json: bool) -> int:
    out, err = folder / "out", folder / "err"
    commands |= {"output": escape(str(out)), "error": escape(str(err))}
    if sys.stdin and not sys.stdin.isatty() and not stat.S_ISCHR(os.fstat(0).st_mode):
        commands["input"] = escape(str(_relay_stdin(folder / "in", opened_with=out)))
    interrupted: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, interrupted.append, number)

    accepted = await pool.submit(commands)
    for warning in accepted.warnings:
        tell(f"warning: {warning}")
    tails = [
        Tail(str(out), (sys.stderr if as_json else sys.stdout).buffer),
        Tail(str(err), sys.stderr.buffer),
    ]
    waiting: asyncio.Task[object] = asyncio.create_task(pool.wait(accepted.cluster, on_progress=warner([])))
    ad = None
    try:
        while not interrupted and ad is None:
            await asyncio.wait([waiting], timeout=_COPY_SECONDS)
            ended = waiting.done()
            for tail in tails:
                tail.copy()
            if ended:
                ad = await _outcome(pool, accepted.cluster)
                if ad is None:
                    waiting = asyncio.create_task(_await_release(pool, accepted.cluster))
    finally:
        waiting.cancel()
        if ad is None or ad["JobStatus"] == JobStatus.HELD:
            await pool.remove(accepted.cluster, reason="since `roost run` ended")
            await pool.wait(accepted.cluster, timeout=_LEAVE_SECONDS)
    if ad is None:
        for tail in tails:
            tail.copy()
        return 128 + interrupted[0]
    if as_json:
        print_ads([ad])
    return _exit_code(ad)


async def _outcome(pool: AsyncPool, cluster: int) -> ClassAd | None:
    """None while a person's hold, which a person will release, is all that stops the job."""
    (ad,) = await pool.jobs(cluster) or await pool.history(cluster)
    status = ad["JobStatus"]
    if status in (JobStatus.COMPLETED, JobStatus.REMOVED):
        return ad
    return ad if status == JobStatus.HELD and ad["HoldReasonCode"] != HoldCode.USER else None


async def _await_release(pool: AsyncPool, cluster: int) -> None:
    tell(f"roost: job {cluster}.0 is held; waiting for `roost release {cluster}`")
    while (await pool.wait(cluster)).held:
        await asyncio.sleep(0.5)


def _exit_code(ad: ClassAd) -> int:
    job = f"job {ad['ClusterId']}.0"
    if ad["JobStatus"] != JobStatus.COMPLETED:
        held = ad.get("HoldReason")
        tell(f"roost: {job} cannot run: {held}" if held else f"roost: {job} was removed {ad['RemoveReason']}")
        return 1
    number, code = ad.get("ExitSignal"), ad.get("ExitCode")
    if isinstance(number, int):
        tell(f"roost: {job} was killed by signal {number}")
        return 128 + number
    return code if isinstance(code, int) else 1


def _relay_stdin(pipe: Path, opened_with: Path) -> Path:
    """A named pipe that gives the job what we read. The job has it open once `opened_with` exists."""
    os.mkfifo(pipe, 0o600)
    # Open both ways, so that the job sees no end of file before we mean it.
    descriptor = os.open(pipe, os.O_RDWR)

    def relay() -> None:
        with suppress(OSError), open(0, "rb", 0, closefd=False) as source, open(descriptor, "wb", 0) as sink:
            while not opened_with.exists():
                time.sleep(_COPY_SECONDS / 3)
            shutil.copyfileobj(source, sink)

    threading.Thread(target=relay, daemon=True).start()
    return pipe
