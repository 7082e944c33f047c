"""condor_q"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence

from roost.cli.connection import with_pool
from roost.client.pool import AsyncPool
from roost.condor import views
from roost.condor.ads import Row, rows
from roost.condor.aliases import scan
from roost.condor.flags import THIS_POOL, CommandLine, host_name
from roost.condor.printers import FORMS, printer_for, wide
from roost.condor.selecting import all_of, counts_by_owner, listed, owned_by, selected
from roost.condor.tables import line_width, print_lines
from roost.wire.addresses import Role
from roost.wire.jobs import JobStatus

_FLAGS = {
    "c|onstraint EXPR": "only jobs for which this is true",
    "al|lusers,all-|users": "everyone's jobs; the default for an admin",
    "s|ubmitter USER": "that user's jobs",
    "g|lobal": "every queue, of which a pool has one",
    **FORMS,
    "lim|it N": "at most so many jobs",
    "ba|tch,pro|gress": "a row for each batch of jobs; the default",
    "nob|atch": "a row for each job",
    "da|g": "with -nobatch, nodes by name beneath their DAG",
    "r|un": "running jobs, and where",
    "ho|ld,hel|d": "held jobs, and why",
    "idl|e": "idle jobs, and what they ask for",
    "tot|als": "only the totals",
    "cp|utime": "show processor time in place of run time",
    "cur|rentrun": "show the time of the current run alone",
    "cum|ulative-time": "show the time of all runs; the default",
    "an|alyze,analys|e": "say why jobs are not running",
    "be|tter-analyze,better-analys|e": "the same, clause by clause",
    **THIS_POOL,
}
_FILTERS = {"run": "JobStatus == 2 || JobStatus == 7", "hold": "JobStatus == 5", "idle": "JobStatus == 1"}
_TOTALLED = ("completed", "removed", "idle", "running", "held", "suspended")


def q_command(arguments: list[str]) -> int:
    line = CommandLine("condor_q [FLAG]... [CLUSTER | CLUSTER.PROC | USER]...", _FLAGS, arguments)
    printer, limit = printer_for(line), line.number("limit", 1)
    state = line.choice(*_FILTERS)
    words = line.words + line.values("submitter")
    ids, asked = selected(words, line.values("constraint"))
    analysing = line.choice("analyze", "better-analyze")
    if printer and (analysing or "totals" in line):
        raise line.misuse("-totals and -analyze have a form of their own")

    async def show(pool: AsyncPool) -> None:
        login = (await pool.session.connect()).address
        user = None if words or "allusers" in line else login.account
        # As in HTCondor, whoever may control everyone's jobs is shown them.
        own = owned_by(user) if user and login.role is not Role.ADMIN else None
        constraint = all_of([own, listed(ids), asked, state and _FILTERS[state]])
        if printer:
            async for page in scan(pool, ids, printer.attributes, constraint=constraint, limit=limit):
                printer.add(page)
            printer.close()
            return
        if analysing:
            from roost.condor.analysis import analyse

            print(_banner())
            await analyse(pool, ids, constraint, limit, detailed=analysing == "better-analyze")
            return
        whole = not (asked or limit or any(job.proc is not None for job in ids or ()))
        view = _view(line, state, whole)
        pages = pool.scan(ids, constraint=constraint, attributes=view.attributes, limit=limit)
        jobs = [job async for page in pages for job in rows(page)]
        print(f"{_banner()} @ {time.strftime('%m/%d/%y %H:%M:%S')}")
        print_lines(view.lines(jobs), line_width(wide(line)))
        if state not in ("run", "idle"):
            totals = _totals(jobs, user, await counts_by_owner(pool))
            print(f"{totals}\n" if "totals" in line else f"\n{totals}\n")

    with_pool(show)
    return 0


def _view(line: CommandLine, state: str | None, whole: bool) -> views.View:
    line.choice("batch", "nobatch")
    clock = line.choice("cputime", "currentrun", "cumulative-time")
    if "totals" in line:
        return views.View(views.COUNTED, lambda jobs: [])
    if "batch" in line or not (state or clock or "nobatch" in line):
        return views.by_batch(whole and not state)
    return views.by_job(state, clock, "dag" in line)


def _banner() -> str:
    # The form is HTCondor's; the queue has no port of its own.
    return f"\n\n-- Schedd: {host_name()} : <127.0.0.1:0?..."


def _totals(jobs: Sequence[Row], user: str | None, counts: Mapping[str, Mapping[int, int]]) -> str:
    def line(who: str, states: Mapping[int, int]) -> str:
        parts = ", ".join(f"{states.get(JobStatus[name.upper()], 0)} {name}" for name in _TOTALLED)
        return f"Total for {who}: {sum(states.values())} jobs; {parts}"

    found = Counter(job.whole("jobstatus") for job in jobs if not job.lookup("isworkflow"))
    own = [line(user, counts.get(user, {}))] if user else []
    everyone = sum(map(Counter, counts.values()), Counter[int]())
    return " \n".join([line("query", found), *own, line("all users", everyone)])
