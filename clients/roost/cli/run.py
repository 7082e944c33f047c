"""roost run"""

import asyncio
import os
import signal
import stat
import sys
import tempfile
from argparse import REMAINDER
from contextlib import suppress
from pathlib import Path

from roost.classad import ClassAd
from roost.cli.connection import with_pool
from roost.cli.options import parser_for, whole_number
from roost.cli.output import print_ads, tell
from roost.cli.tails import Tail, read_stdin
from roost.cli.wait import warner
from roost.client.describing import command_job, context_for
from roost.client.pool import AsyncPool
from roost.client.visits import feed_job
from roost.formats.submit import escape, literal_arguments
from roost.formats.transfers import is_within
from roost.wire.errors import RefusedError
from roost.wire.jobs import HoldCode, JobStatus

_COPY_SECONDS = 0.03
_LEAVE_SECONDS = 5


def run_command(arguments: list[str]) -> int:
    parser = parser_for(
        "run",
        "Run one command as a job, in this folder and environment, and exit with its code.\n"
        "If no worker shares this folder, files that the command names go along, and new ones come back.\n"
        "Ctrl-C removes the job. A personal pool is started if none is running.\n"
        "With --json, the command's output goes to stderr and the finished job's ad to stdout.",
        "-- python train.py --epochs 3",
        "--cpus 4 --memory 8G -- make -j4",
        "--send data -- ./fit.sh",
    )
    parser.add_argument("--cpus", type=whole_number(1), metavar="N")
    parser.add_argument("--memory", metavar="SIZE", help="such as 512M or 8G; a plain number is MB")
    parser.add_argument("--gpus", type=whole_number(0), metavar="N")
    parser.add_argument(
        "--send",
        action="append",
        default=[],
        metavar="PATH",
        help="run on any worker, with a copy of this too",
    )
    parser.add_argument("command", nargs=REMAINDER, metavar="-- COMMAND")
    options = parser.parse_args(arguments)
    argv = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not argv:
        parser.error("give a command")
    try:
        commands = command_job(argv)
    except RefusedError as error:
        if not options.send:
            tell(f"roost: {error}")
            return 127
        commands = command_job(["/usr/bin/env"])
    requests = {name: getattr(options, name) for name in ("cpus", "memory", "gpus")}
    commands |= {f"request_{name}": str(amount) for name, amount in requests.items() if amount is not None}

    async def run(pool: AsyncPool) -> int:
        if options.send or await _is_unshared(pool):
            commands.update(_travelling(argv, options.send))
        pool.home.runs.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=pool.home.runs) as folder:
            return await _run(pool, commands, Path(folder), options.json)

    return with_pool(run, start=True)


async def _is_unshared(pool: AsyncPool) -> bool:
    """Whether the pool has workers, and none of them has this host's files."""
    if not pool.session.shared:
        return False
    own = (context_for(pool.home).site.get("FILESYSTEM_DOMAIN") or "").lower()
    domains = {
        str(ad.get("FileSystemDomain")).lower() for ad in await pool.slots(attributes=["FileSystemDomain"])
    }
    return bool(domains) and own not in domains


def _travelling(argv: list[str], listed: list[str]) -> dict[str, str]:
    """The program is looked for on the worker, unless it is named by a path below this folder."""
    words = [word.rpartition("=")[2] for word in argv[1:]] + argv[:1] * ("/" in argv[0])
    named = [word for word in words if is_within(word) and "," not in word and os.path.isfile(word)]
    sent = list(dict.fromkeys(map(os.path.normpath, [*listed, *named])))
    if unlistable := next((path for path in sent if "," in path), None):
        raise RefusedError(f"{unlistable} cannot be sent, as its name has a comma")
    if not listed:
        gets = f"a copy of {', '.join(sent)}" if sent else "an empty one; --send PATH copies files there"
        tell(f"No worker shares this folder, so the job gets {gets}.")
    return {
        "executable": "/usr/bin/env",
        "arguments": literal_arguments(argv),
        "transfer_executable": "false",
        "should_transfer_files": "yes",
        "preserve_relative_paths": "true",
        "transfer_input_files": ",".join(map(escape, sent)),
    }


async def _run(pool: AsyncPool, commands: dict[str, str], folder: Path, as_json: bool) -> int:
    out, err = folder / "out", folder / "err"
    commands |= {"output": escape(str(out)), "error": escape(str(err))}
    # A worker on another host streams them through the shadow.
    commands |= {"stream_output": "true", "stream_error": "true", "MY.StreamsLocalTo": f'"{_boot_id()}"'}
    piped = bool(sys.stdin) and not sys.stdin.isatty() and not stat.S_ISCHR(os.fstat(0).st_mode)
    if piped:
        commands["MY.InputFromClient"] = "true"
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
    feeding = asyncio.create_task(feed_job(pool, accepted.cluster, read_stdin())) if piped else None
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
        for task in filter(None, (waiting, feeding)):
            task.cancel()
        if ad is None or (ad["JobStatus"] == JobStatus.HELD and not _has_kept_result(ad)):
            await pool.remove(accepted.cluster, reason="since `roost run` ended")
            await pool.wait(accepted.cluster, timeout=_LEAVE_SECONDS)
    if ad is None:
        for tail in tails:
            tail.copy()
        return 128 + interrupted[0]
    if as_json:
        print_ads([ad])
    return _exit_code(ad)


def _boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return "unknown"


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


def _has_kept_result(ad: ClassAd) -> bool:
    """Removing such a job would throw its work away."""
    return "files are kept on" in str(ad.get("HoldReason"))


def _exit_code(ad: ClassAd) -> int:
    job = f"job {ad['ClusterId']}.0"
    if ad["JobStatus"] != JobStatus.COMPLETED:
        held = ad.get("HoldReason")
        tell(f"roost: {job} is held: {held}" if held else f"roost: {job} was removed {ad['RemoveReason']}")
        return 1
    number, code = ad.get("ExitSignal"), ad.get("ExitCode")
    if isinstance(number, int):
        tell(f"roost: {job} was killed by signal {number}")
        return 128 + number
    return code if isinstance(code, int) else 1
