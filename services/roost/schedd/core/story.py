"""Why a job is as it is, in plain sentences."""

from collections.abc import Iterator
from datetime import datetime

from roost.formats.units import duration
from roost.schedd.core import policy, timing
from roost.schedd.core.ads import JobAd, PublicAd, status_of
from roost.schedd.core.books import Books
from roost.schedd.core.lifecycle import FINISHED, Phase
from roost.schedd.core.state import SCHEDULER, Hold
from roost.wire.queue import Story


def tell(books: Books, ad: JobAd) -> Story:
    job = ad.job
    line = books.waiting.line_of(job.id)
    if isinstance(ad, PublicAd):
        state = status_of(job).name.lower()
        return Story(job.id, [f"Job {job.id} is {state}. Only {ad.cluster.owner} may see more of it."])
    sentences = [*_standing(books, ad), *_background(ad)]
    dispatching = not (books.queue.paused or books.queue.stopping)
    return Story(
        job.id, sentences, (line.shape.described.id, line.priority) if line and dispatching else None
    )


def outcome(ad: JobAd) -> str:
    """What follows "job 1.0", for one that is held or has finished."""
    job = ad.job
    if job.holds:
        return f"is held: {job.holds[0].reason}"
    return str(job.past[-1].ending) if job.phase is Phase.COMPLETED else f"was removed {job.reason}"


def queue_obstacle(books: Books) -> str:
    if books.queue.paused:
        return "The queue is paused, so nothing starts until `roost queue resume`."
    return "The schedd is stopping, so nothing starts until `roost up`." if books.queue.stopping else ""


def _standing(books: Books, ad: JobAd) -> Iterator[str]:
    job, attempt = ad.job, ad.job.attempt
    since = duration(ad.now - job.entered_at)
    where = ", ".join(dict.fromkeys(run.claim.machine for run in attempt.runs)) if attempt else ""
    if job.phase in FINISHED:
        yield f"Job {job.id} {outcome(ad)}, {since} ago."
        if job.kept:
            yield "leave_in_queue keeps it in the queue until `roost rm`."
    elif job.phase is Phase.REMOVING:
        awaited = "its nodes" if ad.cluster.is_workflow else f"its processes on {where}"
        yield f"Job {job.id} was removed {job.reason}, and waits for {awaited} to end."
        yield from _troubles(books, ad)
    elif job.holds:
        yield f"Job {job.id} has been held for {since}."
        for hold in job.holds:
            yield f"Reason (code {hold.code}, subcode {hold.subcode}): {hold.reason}"
        if job.result:
            yield f"Its result is kept on {job.past[-1].machine}, so a release reruns nothing."
        if policy.will_be_released(ad, books.settings):
            yield "A periodic_release policy will release it."
        elif not any(hold.inherited for hold in job.holds):
            yield f"`roost release {job.id}` lets it run."
    elif attempt and ad.cluster.is_workflow:
        yield f"DAG {job.cluster} has been running for {duration(ad.now - attempt.started_at)}."
    elif attempt:
        yield f"Job {job.id} started on {where} {duration(ad.now - attempt.started_at)} ago."
        if any(run.machine_suspended for run in attempt.runs):
            yield "The machine's SUSPEND policy has stopped it until its CONTINUE policy is true."
        yield from _troubles(books, ad)
        if attempt.borrowed and not job.stops:
            yield "It runs on lent cores, and is paused if they are wanted back."
        if attempt.wish.eviction:
            yield f"It is leaving the machine: {attempt.wish.eviction.reason}."
    else:
        yield f"Job {job.id} has been idle for {since}."
        yield from _why_idle(books, ad)
    for stop in job.stops:
        lent = " Its cores are lent to other jobs." if stop.lends and attempt else ""
        yield f"It is paused {stop.reason}." if stop.source == SCHEDULER else f"It is {stop.reason}.{lent}"
    if job.unlogged:
        yield f"Its log waits for the shadow of {ad.cluster.shadow.name}, which `roost up` starts."


def _troubles(books: Books, ad: JobAd) -> Iterator[str]:
    runs = ad.job.attempt.runs if ad.job.attempt else []
    if run := next((run for run in runs if run.shadow_away), None):
        shadow = f"the shadow of {ad.cluster.shadow.name}, which does not answer"
        yield f"Its {run.transferring or 'transfer'} waits for {shadow}; `roost up` there starts it."
    elif run := next((run for run in runs if run.transferring), None):
        yield f"Its {run.transferring} is being transferred."
    for machine in sorted({run.claim.machine for run in runs} & books.silent_since.keys()):
        silence = duration(ad.now - books.silent_since[machine])
        yield f"{machine} has been silent for {silence}. The attempt is given up once its lease has run out."


def _why_idle(books: Books, ad: JobAd) -> Iterator[str]:
    if ad.job.result:
        yield f"It has run, and waits for {ad.job.past[-1].machine} to deliver the result that it keeps."
        yield f"If that machine is gone, `roost rm {ad.job.id}` and `roost rerun {ad.job.id}` start afresh."
    elif ad.job.proc >= ad.cluster.materialized:
        yield "max_idle or max_materialize holds it back until earlier jobs of its cluster move on."
    elif obstacle := queue_obstacle(books):
        yield obstacle
    elif (due := timing.due_time(ad)) and not isinstance(due, Hold) and due > ad.now:
        yield f"It is deferred for another {duration(due - ad.now)}."


def _background(ad: JobAd) -> Iterator[str]:
    job = ad.job
    entries = [(note.at, f"{note.text}.") for note in job.notes]
    for past in job.past:
        ran, where = duration(past.usage.wall_seconds), ", ".join(past.machines) or past.slot
        entries.append(
            (past.started_at, f"attempt {past.number} ran on {where} for {ran} and {past.ending}.")
        )
    for at, text in sorted(entries):
        yield f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}  {text}"
