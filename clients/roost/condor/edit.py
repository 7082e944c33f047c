"""condor_qedit and condor_prio"""

import re

from roost.classad import Attribute, ParseError, parse
from roost.cli.connection import with_pool
from roost.cli.output import tell
from roost.client.pool import AsyncPool
from roost.condor.ads import rows
from roost.condor.aliases import as_kept
from roost.condor.flags import THIS_POOL, CommandLine
from roost.condor.selecting import is_id, selected
from roost.formats.errors import excerpt
from roost.wire.errors import RefusedError
from roost.wire.queue import Controlled

_ASSIGNMENT = re.compile(r"(\w+)\s*=(.*)", re.DOTALL)


def qedit_command(arguments: list[str]) -> int:
    flags = {
        "c|onstraint EXPR": "jobs for which this is true",
        "o|wner USER": "that user's jobs",
        "j|obids IDS": "these jobs",
        **THIS_POOL,
    }
    line = CommandLine("condor_qedit [FLAG]... [ID... | USER] {ATTR VALUE | ATTR=VALUE}...", flags, arguments)
    words = list(line.words)
    named = line.values("owner") + " ".join(line.values("jobids")).replace(",", " ").split()
    while words and (is_id(words[0]) or not (named or "constraint" in line)):
        named.append(words.pop(0))
    if not words:
        raise line.misuse("name the jobs, and then the attributes to set")
    edits = _edits(words)
    ids, constraint = selected(named, line.values("constraint"))

    async def edit(pool: AsyncPool) -> None:
        for name, value in edits:
            result = await pool.edit(ids, *as_kept(name, value), constraint=constraint)
            if not result.changed:
                raise RefusedError(f'Failed to set attribute "{name}": {_cause(result)}')
            print(f'Set attribute "{name}" for {result.changed} matching jobs.')

    with_pool(edit)
    return 0


def prio_command(arguments: list[str]) -> int:
    flags = {"p N": "set the priority; +N and -N change it", "a|ll": "every job", **THIS_POOL}
    line = CommandLine(
        "condor_prio {-p N | +N | -N} {-a | CLUSTER | CLUSTER.PROC | USER}...", flags, arguments
    )
    steps = [int(word) for word in line.words if re.fullmatch(r"[-+]\d{1,9}", word)]
    named = [word for word in line.words if not re.fullmatch(r"[-+]\d{1,9}", word)]
    priority = line.number("p", -(2**31))
    if len(steps) + (priority is not None) != 1 or bool(named) == ("all" in line):
        raise line.misuse("give one priority or change, and some jobs or -a")
    ids, constraint = selected(named, ["true"])

    async def change(pool: AsyncPool) -> list[Controlled]:
        if priority is not None:
            return [await pool.edit(ids, "JobPrio", priority, constraint=constraint)]
        by_priority: dict[int, list[str]] = {}
        async for page in pool.scan(
            ids, constraint=constraint, attributes=["clusterid", "procid", "jobprio"]
        ):
            for job in rows(page):
                by_priority.setdefault(job.whole("jobprio") + steps[0], []).append(job.id)
        return [await pool.edit(jobs, "JobPrio", value) for value, jobs in by_priority.items()]

    results = with_pool(change) or [Controlled(0)]
    if any(result.changed for result in results):
        return 0
    tell(f"Couldn't set new priority: {_cause(results[0])}")
    return 1


def _edits(words: list[str]) -> list[tuple[str, Attribute]]:
    edits, rest = [], iter(words)
    for word in rest:
        name, text = found.groups() if (found := _ASSIGNMENT.fullmatch(word)) else (word, next(rest, ""))
        try:
            edits.append((name, parse(text.strip(), old_escapes=True)))
        except ParseError as error:
            raise RefusedError(f"Update aborted, illegal value for {excerpt(name)}: {error}") from None
    return edits


def _cause(result: Controlled) -> str:
    return f"the jobs are {' or '.join(result.skipped)}" if result.skipped else "no job in the queue matches"
