"""The pages about jobs: a batch, one job, and history."""

import asyncio
import re
import time
from typing import NamedTuple, get_args

from roost.classad import ClassAd, format_ad
from roost.client import AsyncPool, RefusedError, RoostError
from roost.client.overview import standings
from roost.client.targets import target
from roost.client.visits import Stream, stream_path
from roost.web.dags import Drawings, dag_page
from roost.web.rendering import PAGE_ROWS, Visit

_ATTRIBUTES = (
    *("ClusterId", "ProcId", "Owner", "JobStatus", "EnteredCurrentStatus", "Cmd", "Arguments", "IsWorkflow"),
    *("RemoteHost", "LastRemoteHost", "RemoteWallClockTime", "MemoryUsage", "ExitCode", "ExitSignal"),
    *(
        "JobSuccessExitCode",
        "HoldReason",
        "PausedFor",
        "SuspendReason",
        "RemoveReason",
    ),
    *("DAGNodeName", "JobBatchName"),
)
# Undefined for another user's job.
_FAILED = "(ExitBySignal || ExitCode != (JobSuccessExitCode ?: 0))"
# For each state: whether its jobs are in history, and what picks them out.
_STATES = {
    "running": (False, "JobStatus == 2 || JobStatus == 7"),
    "idle": (False, "JobStatus == 1"),
    "held": (False, "JobStatus == 5"),
    "succeeded": (True, f"JobStatus == 4 && {_FAILED} =!= true"),
    "failed": (True, f"JobStatus == 4 && {_FAILED}"),
    "removed": (True, "JobStatus == 3"),
}
# A search that has found too little by then offers to go on.
_SEARCH_SECONDS = 1.0
_OUTPUT_BYTES = 32 * 1024
_OUTPUT_SECONDS = 4
# Colours, and what a progress bar has since written over.
_TERMINAL_NOISE = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]|(?<![^\r\n])[^\r\n]*+\r(?=[^\n])")


class Listing(NamedTuple):
    ads: list[ClassAd]
    cursor: int | None
    error: str = ""


class Output(NamedTuple):
    stream: Stream
    text: str
    note: str


async def batch(visit: Visit, drawings: Drawings) -> str:
    pool, cluster = visit.pool, target(visit.request.path_params["id"]).cluster
    if not (found := await standings(pool, await pool.batches([cluster]))):
        raise RefusedError(f"there is no cluster {cluster}")
    (row,) = found
    if row.dag:
        return await dag_page(visit, row, drawings)
    if row.batch.jobs.total == 1 and row.batch.below is None:
        return await job(visit)
    counts = {state: getattr(row.batch.jobs, state) for state in _STATES}
    state = visit.text("state")
    if state not in _STATES:
        state = next((s for s in ("running", "held", "idle", "failed", "succeeded") if counts[s]), "removed")
    finished, constraint = _STATES[state]
    listing = await _listing(visit, cluster, constraint, finished, most=counts[state])
    obstacles = (await pool.progress(cluster)).obstacles if counts["idle"] else []
    return await visit.render(
        "batch.html", row=row, counts=counts, state=state, listing=listing, obstacles=obstacles
    )


async def history(visit: Visit) -> str:
    state, wanted = visit.text("state"), visit.text("constraint")
    kind = _STATES[state][1] if state in _STATES else "IsWorkflow =?= true" * (state == "dags")
    given = list(filter(None, [kind, wanted.strip()]))
    constraint = " && ".join(f"({clause})" for clause in given) if given[1:] else "".join(given) or None
    try:
        listing = await _listing(visit, None, constraint, finished=True)
    except RefusedError as error:
        listing = Listing([], None, str(error))
    return await visit.render("history.html", listing=listing, state=state)


async def job(visit: Visit) -> str:
    pool, named = visit.pool, target(visit.request.path_params["id"])
    named = named._replace(proc=named.proc or 0)
    stories = await pool.why(named)
    ad = await (await pool.job(named)).ad()
    # What has happened is told in sentences that start with a date.
    sentences = stories[0].sentences
    past = [sentence.split("  ", 1) for sentence in sentences if sentence[0].isdecimal() and "  " in sentence]
    return await visit.render(
        "job.html",
        ad=ad,
        why=sentences[: len(sentences) - len(past)],
        past=past,
        outputs=await _outputs(pool, str(named), ad),
        whole=format_ad(dict(sorted(ad.items(), key=lambda item: item[0].lower()))),
    )


async def _listing(
    visit: Visit, cluster: int | None, constraint: str | None, finished: bool, most: int | None = None
) -> Listing:
    """`most` is how many there are in all, if that is known: the search then ends with the last."""
    ads: list[ClassAd] = []
    cursor, deadline = visit.number("cursor"), time.monotonic() + _SEARCH_SECONDS
    while len(ads) != most:
        page, cursor = await visit.pool.page(
            cluster,
            constraint=constraint,
            attributes=_ATTRIBUTES,
            finished=finished,
            limit=PAGE_ROWS - len(ads),
            cursor=cursor,
        )
        ads += map(ClassAd, page)
        if cursor is None or len(ads) >= PAGE_ROWS or time.monotonic() > deadline:
            break
    return Listing(ads, None if len(ads) == most else cursor)


async def _outputs(pool: AsyncPool, name: str, ad: ClassAd) -> list[Output]:
    # A job names its own files, so an admin's dashboard must not open those of another user.
    if ad["Owner"] != (await pool.session.connect()).address.name or not ad.get("NumJobStarts"):
        return []
    streams: list[Stream] = [stream for stream in get_args(Stream) if stream_path(ad, stream)]
    if not streams:
        return [Output("stdout", "", "It keeps none; its submit file would need output = FILE.")]
    return await asyncio.gather(*(_output(pool, name, stream) for stream in streams))


async def _output(pool: AsyncPool, name: str, stream: Stream) -> Output:
    try:
        tail = await asyncio.wait_for(pool.output(name, stream, last=_OUTPUT_BYTES), _OUTPUT_SECONDS)
    except (RoostError, OSError) as error:
        return Output(stream, "", f"It cannot be read: {str(error) or 'its worker does not answer'}")
    note = (
        "Nothing."
        if not tail
        else f"The end of it; roost logs {name} has all." * (len(tail) >= _OUTPUT_BYTES)
    )
    return Output(stream, _TERMINAL_NOISE.sub("", tail.decode(errors="replace")), note)
