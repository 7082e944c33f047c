"""roost logs"""

import asyncio
import os
import sys

from roost.classad import ClassAd
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import print_json, tell
from roost.client.pool import AsyncPool
from roost.client.visits import ATTRIBUTES, OutputReader, Stream, follow_output, is_launched, stream_path
from roost.wire.errors import RefusedError

_STREAMS: tuple[Stream, Stream] = ("stdout", "stderr")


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
        ads = await pool.jobs(ids, constraint=constraint, attributes=ATTRIBUTES)
        ads += await pool.history(ids, constraint=constraint, attributes=ATTRIBUTES)
        jobs = {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}
        if not jobs:
            raise RefusedError(
                f"there is no job {' '.join(ids)}" if ids and not constraint else "no job matches"
            )
        names = sorted(jobs, key=lambda name: [*map(int, name.split("."))])
        if options.json:
            if options.follow:
                await pool.wait(names)
            print_json([await _contents(pool, name, jobs[name], options.follow) for name in names])
            return 0
        shown = [await _show(pool, name, jobs[name], len(names) > 1, options.follow) for name in names]
        return 0 if any(shown) else 1

    return with_pool(show)


async def _contents(pool: AsyncPool, name: str, ad: ClassAd, stale: bool) -> dict[str, str | None]:
    ad = (await pool.jobs(name) or await pool.history(name))[0] if stale else ad
    found: dict[str, str | None] = {"job": name}
    for stream in _STREAMS:
        blocks = [block async for block in OutputReader(pool, stream, None, None).read(ad)]
        found[stream] = b"".join(blocks).decode(errors="replace") if blocks or _exists(ad, stream) else None
    return found


def _exists(ad: ClassAd, stream: Stream) -> bool:
    path = stream_path(ad, stream)
    return path is not None and (is_launched(ad) or os.path.isfile(path))


async def _show(pool: AsyncPool, name: str, ad: ClassAd, titled: bool, follow: bool) -> bool:
    paths = [path for stream in _STREAMS if (path := stream_path(ad, stream))]
    if not paths:
        own = f"job {name} keeps no output; its submit file would need `output = FILE`"
        tell(f"roost: {own}" if "Iwd" in ad else f"roost: job {name} is another user's")
        return False
    if titled:
        print(f"==> {name} <==", flush=True)
    if not follow and not ad.get("NumJobStarts"):
        tell(f"roost: job {name} has not started; `roost why {name}` says why")
        return False

    async def copy(stream: Stream) -> bool:
        sink, found = getattr(sys, stream).buffer, False
        blocks = (
            follow_output(pool, name, stream) if follow else OutputReader(pool, stream, None, None).read(ad)
        )
        async for block in blocks:
            sink.write(block)
            sink.flush()
            found = True
        return found or _exists(ad, stream)

    found = await asyncio.gather(*map(copy, _STREAMS)) if follow else [await copy(each) for each in _STREAMS]
    if not any(found):
        tell(f"roost: the output of job {name} is not here: {paths[0]} does not exist")
    return any(found)
