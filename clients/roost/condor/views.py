"""condor_q's tables."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from roost.classad import Expr
from roost.condor.ads import Row
from roost.condor.flags import host_name
from roost.condor.tables import STATUS_LETTERS, date, elapsed, table
from roost.wire.jobs import JobStatus, Universe

COUNTED = ("jobstatus", "isworkflow")
_NAMED = (*COUNTED, "clusterid", "procid", "owner")
_UNIVERSES = {universe.value: universe.name.title() for universe in Universe} | {10: "Java"}


class View(NamedTuple):
    attributes: Sequence[str]
    lines: Callable[[list[Row]], list[str]]


class _Column(NamedTuple):
    heading: str
    reads: tuple[str, ...]
    cell: Callable[[Row], str]

    def cells(self, jobs: list[Row]) -> list[str]:
        """Most jobs share their values with many others. Only an expression may read more than `reads`."""
        values = [[job.lookup(key) for job in jobs] for key in self.reads]
        if any(Expr in set(map(type, column)) for column in values):
            return list(map(self.cell, jobs))
        keys = list(zip(*values, strict=True))
        known = {key: self.cell(job) for key, job in dict(zip(keys, jobs, strict=True)).items()}
        return list(map(known.__getitem__, keys))


def _number(heading: str, key: str) -> _Column:
    return _Column(heading, (key,), lambda job: str(job.whole(key)))


def _text(heading: str, key: str) -> _Column:
    return _Column(heading, (key,), lambda job: job.text(key))


def _date(heading: str, key: str) -> _Column:
    return _Column(heading, (key,), lambda job: date(job.whole(key)))


def _clock(clock: str | None) -> _Column:
    if clock == "cputime":
        return _Column(">    CPU_TIME", ("remoteusercpu",), lambda job: elapsed(job.whole("remoteusercpu")))
    if clock == "currentrun":
        now = int(time.time())
        return _Column(
            ">    RUN_TIME", ("shadowbday",), lambda job: elapsed(now - (job.whole("shadowbday") or now))
        )
    key = "remotewallclocktime"
    return _Column(">    RUN_TIME", (key,), lambda job: elapsed(job.whole(key)))


def _description(job: Row) -> str:
    return f"({text})" if (text := job.text("jobdescription")) else job.command().rstrip()


def _host(job: Row) -> str:
    return host_name() if job.lookup("isworkflow") else job.text("remotehost")


def _size(job: Row) -> str:
    return f"{job.real('memoryusage') or job.real('imagesize') / 1024:.1f}"


def by_job(state: str | None, clock: str | None, nested: bool) -> View:
    submitted = _date("  SUBMITTED", "qdate")
    columns = {
        None: [
            submitted,
            _clock(clock),
            _Column("ST", ("jobstatus",), lambda job: STATUS_LETTERS[job.whole("jobstatus")]),
            _number("PRI", "jobprio"),
            _Column(">SIZE", ("memoryusage", "imagesize"), _size),
            _Column("CMD", ("jobdescription", "cmd", "arguments", "args"), _description),
        ],
        "run": [submitted, _clock(clock), _Column("HOST(S)", ("remotehost", "isworkflow"), _host)],
        "hold": [_date("HELD_SINCE ", "enteredcurrentstatus"), _text("HOLD_REASON", "holdreason")],
        "idle": [
            _Column("UNIVERSE ", ("jobuniverse",), lambda job: _UNIVERSES.get(job.whole("jobuniverse"), "")),
            _number(">CPUS", "requestcpus"),
            _number(">MEMORY", "requestmemory"),
            _number(">STARTS", "numshadowstarts"),
            _Column("LAST_HOST", ("lastremotehost",), lambda job: job.text("lastremotehost") or "undefined"),
        ],
    }[state]

    def lines(jobs: list[Row]) -> list[str]:
        if nested:
            named = dict(_nested(jobs))
            jobs, names = list(named), list(named.values())
        else:
            names = _text("", "owner").cells(jobs)
        ids = [f"{job.lookup('clusterid'):4}.{job.lookup('procid'):<3}" for job in jobs]
        cells = list(zip(ids, names, *(column.cells(jobs) for column in columns), strict=True))
        who = "OWNER/NODENAME   " if nested else "OWNER         "
        return table([" ID     ", who, *(column.heading for column in columns)], cells)

    tree = ("dagmanjobid", "dagnodename") if nested else ()
    return View([*_NAMED, *tree, *(key for column in columns for key in column.reads)], lines)


def _nested(jobs: list[Row]) -> Iterator[tuple[Row, str]]:
    """Each DAG is followed by its nodes."""
    listed = {job.whole("clusterid") for job in jobs}
    below: dict[int, list[Row]] = {}
    for job in jobs:
        parent = job.whole("dagmanjobid")
        below.setdefault(parent if parent in listed else 0, []).append(job)

    def walk(parent: int, depth: int) -> Iterator[tuple[Row, str]]:
        for job in below.pop(parent, ()):
            node = job.text("dagnodename")
            yield job, f"{' ' * max(depth, 1)}|-{node}" if node else job.text("owner")
            yield from walk(job.whole("clusterid"), depth + 1)

    return walk(0, 0)


def by_batch(whole: bool) -> View:
    """Jobs that have left the queue count as done only if `whole`: the rest of each cluster is listed."""
    sizes = (
        "totalsubmitprocs",
        "dag_nodestotal",
        "dag_nodesdone",
        "jobmaterializelimit",
        "jobmaterializemaxidle",
    )

    def lines(jobs: list[Row]) -> list[str]:
        cells = [_batch_row(name, clusters, whole) for (_, name), clusters in _batches(jobs).items()]
        headings = ["OWNER", "BATCH_NAME  ", "^   SUBMITTED", ">  DONE", ">  RUN ", ">  IDLE", ">  HOLD"]
        headings += ["> TOTAL", "JOB_IDS"]
        if cells and all(row[6] == "_" for row in cells):
            for row in (headings, *cells):
                del row[6]
        return table(headings, cells)

    return View([*_NAMED, "qdate", "jobbatchname", "dagmanjobid", *sizes], lines)


def _batches(jobs: list[Row]) -> dict[tuple[str, str], dict[int, list[Row]]]:
    """By owner and name, and then by cluster. A DAG's nodes, however deep, join its batch."""
    batches: dict[tuple[str, str], dict[int, list[Row]]] = {}
    workflows: dict[int, tuple[str, str]] = {}
    members: list[Row] = []
    last = None
    for job in jobs:
        if (identity := (job.lookup("clusterid"), job.lookup("jobbatchname"))) != last:
            last, cluster, parent = identity, job.whole("clusterid"), job.whole("dagmanjobid")
            unnamed = f"DAG: {parent}" if parent else f"ID: {cluster}"
            key = workflows.get(parent) or (job.text("owner"), job.text("jobbatchname") or unnamed)
            if job.lookup("isworkflow"):
                workflows[cluster] = key
            members = batches.setdefault(key, {}).setdefault(cluster, [])
        members.append(job)
    return batches


def _batch_row(name: str, clusters: dict[int, list[Row]], whole: bool) -> list[str]:
    first = next(iter(clusters.values()))[0]
    jobs = [job for members in clusters.values() if not members[0].lookup("isworkflow") for job in members]
    states = Counter(job.lookup("jobstatus") for job in jobs)
    done = total = 0
    for members in clusters.values():
        head = members[0]
        if head.lookup("dagmanjobid") in clusters:
            continue
        if head.lookup("isworkflow"):
            done, total = done + head.whole("dag_nodesdone"), total + head.whole("dag_nodestotal")
            continue
        size = head.whole("totalsubmitprocs")
        late = head.lookup("jobmaterializelimit") or head.lookup("jobmaterializemaxidle")
        gone = (members[-1].whole("procid") + 1 if late else size) - len(members)
        done, total = done + (gone if whole else 0), total + size
    counts = (
        done + states[JobStatus.COMPLETED],
        states[JobStatus.RUNNING],
        states[JobStatus.IDLE] + states[JobStatus.SUSPENDED],
        states[JobStatus.HELD],
        total,
    )
    return [
        *(first.text("owner"), name, date(first.whole("qdate"))),
        *(str(count or "_") for count in counts),
        _span(jobs or [first]),
    ]


def _span(jobs: list[Row]) -> str:
    first, last = jobs[0], jobs[-1]
    if first.whole("clusterid") != last.whole("clusterid"):
        return f"{first.id} ... {last.id}"
    return first.id if first is last else f"{first.id}-{last.whole('procid')}"
