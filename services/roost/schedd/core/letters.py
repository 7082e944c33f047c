"""What `notification` asks to be mailed. Letters wait in the queue's state until they have been posted."""

import re
from enum import IntEnum

from roost.classad import unparse
from roost.formats.units import duration
from roost.schedd.core.ads import JobAd
from roost.schedd.core.lifecycle import Phase
from roost.schedd.core.state import SYSTEM, Cluster, Job, Letter, Queue

# Far narrower than mail allows, so that no mailer takes one for an option, a file or a command.
_ADDRESS = re.compile(r"\w[\w.+=-]{0,63}(@[A-Za-z0-9][A-Za-z0-9.-]{0,252})?", re.ASCII)
_MAX_RECIPIENTS = 10
_MAX_LINES = 30


class Notification(IntEnum):
    ALWAYS = 1
    COMPLETE = 2
    ERROR = 3
    START = 4


def recipients(text: str) -> list[str]:
    """Empty unless the text is a short list of plain addresses."""
    names = re.split(r"[ ,]+", text.strip(" ,"))
    return names if len(names) <= _MAX_RECIPIENTS and all(map(_ADDRESS.fullmatch, names)) else []


def write(queue: Queue, cluster: Cluster, job: Job, at: float) -> None:
    """Call it when a job has started, been held or completed."""
    if not (cluster.notifies or job.edits):
        return
    ad = JobAd(cluster, job, at)
    if not (what := _occasion(job, ad.number("JobNotification"))):
        return
    lines = [f"Command: {ad.text('Cmd')} {ad.text('Arguments')}", f"Directory: {ad.text('Iwd')}"]
    if job.holds:
        lines.append(f"Reason: {job.holds[0].reason}")
    elif job.attempt:
        lines.append(f"Machine: {job.attempt.runs[0].claim.machine}")
    else:
        last = job.past[-1]
        lines.append(f"It ran on {last.machine} for {duration(last.usage.wall_seconds)} and {last.ending}.")
    for name in ad.text("EmailAttributes").replace(",", " ").split()[:_MAX_LINES]:
        if (value := ad.lookup(name.lower())) is not None:
            lines.append(f"{name} = {unparse(value)}")
    queue.last_letter += 1
    to = recipients(ad.text("NotifyUser")) or recipients(cluster.owner)
    queue.letters.append(
        Letter(queue.last_letter, cluster.owner, to, job.id, what, [s[:1000] for s in lines])
    )


def _occasion(job: Job, wanted: float | None) -> str:
    if job.phase is Phase.COMPLETED:
        asked = wanted in (Notification.ALWAYS, Notification.COMPLETE)
        if asked or (job.failed and wanted == Notification.ERROR):
            return "failed" if job.failed else "succeeded"
    elif job.holds:
        if job.holds[0].source == SYSTEM and wanted in (Notification.ALWAYS, Notification.ERROR):
            return "held"
    elif job.starts == 1 and wanted == Notification.START:
        return "started"
    return ""
