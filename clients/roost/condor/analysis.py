"""condor_q -analyze and -better-analyze: HTCondor's report, followed by what `roost why` says."""

from collections import Counter
from collections.abc import Iterator

from roost.classad import (
    ClassAd,
    Expr,
    conjuncts,
    evaluate,
    evaluate_attribute,
    is_true,
    long_form,
    references,
)
from roost.cli.output import plain
from roost.client.pool import AsyncPool
from roost.condor.tables import print_lines
from roost.wire.jobs import JobStatus
from roost.wire.queue import Target

_VERDICTS = _UNWANTED, _REFUSING, _OURS, _OTHERS, _FREE = (
    "are rejected by your job's requirements",
    "reject your job because of their own requirements",
    "match and are already running your jobs",
    "match but are serving other users",
    "are able to run your job",
)
_UNITS = {"requestdisk": " (kb)", "requestmemory": " (mb)"}
_LINE_WIDTH = 80


async def analyse(
    pool: AsyncPool, ids: list[Target] | None, constraint: str | None, limit: int | None, detailed: bool
) -> None:
    slots = await pool.slots()
    async for page in pool.scan(ids, constraint=constraint, limit=limit):
        for job in map(ClassAd, page):
            name = f"{job['ClusterId']}.{job['ProcId']:>03}"
            lines = list(_clauses(name, job, slots)) if detailed and "Requirements" in job else []
            for story in await pool.why(name):
                lines += [*story.sentences, ""]
            if job["JobStatus"] == JobStatus.IDLE and "Requirements" in job:
                lines += _summary(name, job, slots)
            else:
                lines += [f"{name:>07}:  Job is {JobStatus(int(str(job['JobStatus']))).name.lower()}.", ""]
            print_lines(list(map(plain, lines)))


def _clauses(name: str, job: ClassAd, slots: list[ClassAd]) -> Iterator[str]:
    requirements = Expr(long_form(job["Requirements"]))
    clauses = conjuncts(requirements)
    yield from (f"The Requirements expression for job {name} is", "")
    lines = ["   "]
    for piece in " &&\n".join(f"({clause.text})" for clause in clauses).split("\n"):
        if lines[-1].strip() and len(lines[-1]) + len(piece) >= _LINE_WIDTH:
            lines.append("   ")
        lines[-1] += f" {piece}"
    yield from (*lines, "", f"Job {name} defines the following attributes:", "")
    read = _read_by(requirements, job)
    for attribute in sorted(job, key=str.lower):
        if attribute.lower() in read:
            yield f"    {attribute} = {long_form(job[attribute])}{_UNITS.get(attribute.lower(), '')}"
    yield from ("", f"The Requirements expression for job {name} reduces to these conditions:", "")
    yield from ("         Slots", "Step    Matched  Condition", "-----  --------  ---------")
    for index, clause in enumerate(clauses):
        matched = sum(is_true(evaluate(clause, job, slot)) for slot in slots)
        # HTCondor gives a step to each && too.
        yield f"{f'[{max(2 * index - 1, 0)}]':<5} {matched:9}  {clause.text}"
    yield ""


def _read_by(expression: Expr, job: ClassAd) -> set[str]:
    found: set[str] = set()
    pending = [expression]
    while pending:
        read = references(pending.pop())
        for key in (read.my | read.bare) - found:
            found.add(key)
            if isinstance(value := job.lookup(key), Expr):
                pending.append(value)
    return found


def _summary(name: str, job: ClassAd, slots: list[ClassAd]) -> list[str]:
    ours = {slot["Machine"] for slot in slots if str(slot.get("RemoteOwner")).split("@")[0] == job["Owner"]}
    verdicts = Counter(
        _verdict(job, slot, slot["Machine"] in ours) for slot in slots if "DynamicSlot" not in slot
    )
    machines = verdicts.total()
    lines = [f"{name:>07}:  Run analysis summary ignoring user priority.  Of {machines} machines,"]
    lines += [f"{verdicts[verdict]:7} {verdict}" for verdict in _VERDICTS]
    if verdicts[_UNWANTED] == machines:
        lines += ["", "WARNING:  Be advised:", "   No machines matched the jobs's constraints"]
    elif verdicts[_UNWANTED] + verdicts[_REFUSING] == machines:
        lines += ["", "WARNING:  Be advised:", "   Job did not match any machines's constraints"]
    return [*lines, ""]


def _verdict(job: ClassAd, slot: ClassAd, runs_ours: bool) -> str:
    """A partitionable slot is judged by all that it has, and then by what is left."""
    empty = slot.copy()
    for resource in str(slot.get("MachineResources", "")).split():
        empty[resource] = slot.get(f"TotalSlot{resource}", 0)
    if not is_true(evaluate_attribute("Requirements", job, empty)):
        return _UNWANTED
    if not is_true(evaluate_attribute("Requirements", empty, job)) or slot.get("Draining") is True:
        return _REFUSING
    fits = is_true(evaluate("Requirements && TARGET.Cpus >= RequestCpus", job, slot))
    return _FREE if fits and slot["State"] == "Unclaimed" else _OURS if runs_ours else _OTHERS
