"""roost logs"""

import asyncio
import os
import sys
from pathlib import Path

from roost.classad import ClassAd, evaluate_attribute
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import print_json, tell
from roost.cli.tails import Tail
from roost.client.pool import AsyncPool
from roost.formats.submit.values import NODE_PLACEHOLDER
from roost.wire.errors import RefusedError

_ATTRIBUTES = ("ClusterId", "ProcId", "Iwd", "Out", "Err", "NumJobStarts")
_COPY_SECONDS = 0.05


def logs_command(arguments: list[str]) -> int:
    parser = parser_for(
        "logs", "Print jobs' output to stdout and their error output to stderr.", "12.3", "-f 12.0", "12"
    )
    add_selection(parser)
    parser.add_argument(
        "-f", "--follow", action="store_true", help="keep printing until each job has finished"
    )
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def show(pool: AsyncPool) -> int:
        ads = await pool.jobs(ids, constraint=constraint, attributes=_ATTRIBUTES)
        ads += await pool.history(ids, constraint=constraint, attributes=_ATTRIBUTES)
        jobs = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}
        if not jobs:
            raise RefusedError(
                f"there is no job {' '.join(ids)}" if ids and not constraint else "no job matches"
            )
        names = sorted(jobs, key=lambda name: [*map(int, name.split("."))])
        if options.json:
            if options.follow:
                await pool.wait(names)
            print_json([_contents(name, jobs[name]) for name in names])
            return 0
        shown = [await _show(pool, name, jobs[name], len(names) > 1, options.follow) for name in names]
        return 0 if any(shown) else 1

    return with_pool(show)


def _paths(ad: ClassAd) -> list[str | None]:
    """Of its output and its error output. For a parallel job, node 0's."""
    iwd, *names = (evaluate_attribute(name, ad) for name in ("Iwd", "Out", "Err"))
    out, err = (
        os.path.join(str(iwd), name).replace(NODE_PLACEHOLDER, "0") if isinstance(name, str) else os.devnull
        for name in names
    )
    return [None if out == os.devnull else out, None if err in (os.devnull, out) else err]


def _contents(name: str, ad: ClassAd) -> dict[str, str | None]:
    out, err = (
        Path(path).read_bytes().decode(errors="replace") if path and os.path.isfile(path) else None
        for path in _paths(ad)
    )
    return {"job": name, "stdout": out, "stderr": err}


async def _show(pool: AsyncPool, name: str, ad: ClassAd, titled: bool, follow: bool) -> bool:
    paths = _paths(ad)
    if not any(paths):
        tell(
            f"roost: job {name} keeps no output that you can see; its submit file would need `output = FILE`"
        )
        return False
    if titled:
        print(f"==> {name} <==", flush=True)
    tails = [
        Tail(path, sink.buffer) for path, sink in zip(paths, (sys.stdout, sys.stderr), strict=True) if path
    ]
    if follow:
        waiting = asyncio.create_task(pool.wait(name))
        while not waiting.done():
            # Until it starts, the files hold what some earlier job wrote.
            if not ad.get("NumJobStarts"):
                ad = (await pool.jobs(name, attributes=_ATTRIBUTES) or [ad])[0]
            for tail in tails if ad.get("NumJobStarts") else ():
                tail.copy()
            await asyncio.wait([waiting], timeout=_COPY_SECONDS)
    elif not ad.get("NumJobStarts"):
        tell(f"roost: job {name} has not started; `roost why {name}` says why")
        return False
    found = [tail.copy() for tail in tails]
    if not any(found):
        tell(f"roost: the output of job {name} is gone: {paths[0] or paths[1]} does not exist")
    return any(found)
