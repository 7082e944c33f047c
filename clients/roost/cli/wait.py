"""roost wait"""

from collections.abc import Callable

from roost.cli.bars import progress_bar
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for, seconds
from roost.cli.output import plain, print_json, tell
from roost.client.pool import AsyncPool
from roost.client.targets import Ids
from roost.formats.units import counted
from roost.wire.queue import Progress

_STATES = ("succeeded", "failed", "held", "removed", "running", "idle")


def wait_command(arguments: list[str]) -> int:
    parser = parser_for(
        "wait",
        "Wait until jobs have finished, across restarts of the pool.\n"
        "Exits with 1 if any failed, is held or was removed, and with 124 if the time runs out.",
        "12",
        "12.0 13 --timeout 600",
        "--all",
    )
    add_selection(parser)
    parser.add_argument("--timeout", type=seconds, metavar="S", help="give up after this many seconds")
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def wait(pool: AsyncPool) -> Progress:
        named = ids if ids and constraint is None else await matching_ids(pool, ids, constraint)
        return await follow(pool, named, options.timeout)

    progress = with_pool(wait)
    if options.json:
        print_json(summary(progress))
    return conclude(progress, quiet=options.json)


async def matching_ids(pool: AsyncPool, ids: list[str] | None, constraint: str | None) -> list[str]:
    """Those in the queue. With no constraint to speak of, whole clusters."""
    pages = pool.scan(ids, constraint=constraint, attributes=["ClusterId", "ProcId"])
    form = "{ClusterId}" if constraint == "true" else "{ClusterId}.{ProcId}"
    return list({form.format_map(ad): None async for page in pages for ad in page})


def warner(already: list[str]) -> Callable[[Progress], None]:
    """Says each obstacle once."""

    def warn(progress: Progress) -> None:
        for obstacle in progress.obstacles:
            if obstacle not in already:
                already.append(obstacle)
                tell(f"warning: {obstacle}")

    return warn


async def follow(pool: AsyncPool, ids: Ids, timeout: float | None = None) -> Progress:
    warn = warner([])
    with progress_bar("Jobs") as show:

        def on_progress(progress: Progress) -> None:
            warn(progress)
            show(progress.succeeded + progress.failed + progress.removed, progress.total, _counts(progress))

        return await pool.wait(ids, timeout=timeout, on_progress=on_progress)


def summary(progress: Progress) -> dict[str, object]:
    problems = [{"job": str(problem.job), "text": problem.text} for problem in progress.problems]
    counts = {state: getattr(progress, state) for state in _STATES}
    return {"ok": progress.ok, "settled": progress.settled, **counts, "problems": problems}


def conclude(progress: Progress, quiet: bool) -> int:
    if not quiet:
        print(f"{counted(progress.total, 'job')}: {_counts(progress) or 'nothing to wait for'}.", flush=True)
    for problem in progress.problems:
        tell(f"roost: job {problem.job} {plain(problem.text)}")
    if not progress.settled:
        tell("roost: the time ran out; the jobs carry on")
    return 0 if progress.ok else 1 if progress.settled else 124


def _counts(progress: Progress) -> str:
    return ", ".join(f"{count:,} {state}" for state in _STATES if (count := getattr(progress, state)))
