"""condor_history"""

from collections.abc import AsyncIterator, Sequence
from itertools import takewhile

from roost.classad import Expr, evaluate, is_true, references
from roost.cli.connection import with_pool
from roost.cli.output import plain
from roost.client.pool import AsyncPool
from roost.client.targets import target
from roost.condor.ads import Ad, Row, rows
from roost.condor.aliases import scan
from roost.condor.flags import THIS_POOL, CommandLine
from roost.condor.printers import FORMS, Printer, printer_for, wide
from roost.condor.selecting import all_of, checked, having_id, is_id, listed, selected
from roost.condor.tables import STATUS_LETTERS, date, elapsed, line_width, print_lines
from roost.wire.queue import Target

_FLAGS = {
    "c|onstraint EXPR": "only jobs for which this is true",
    **FORMS,
    "lim|it,m|atch N": "at most so many jobs",
    "b|ackwards": "newest first; the default",
    "forw|ards,nob|ackwards": "oldest first",
    "sinc|e JOB-OR-EXPR": "stop at that job, or at the first for which this is true",
    "com|pletedsince TIME": "stop at the first job that had completed by then",
    **THIS_POOL,
}


def history_command(arguments: list[str]) -> int:
    line = CommandLine("condor_history [FLAG]... [CLUSTER | CLUSTER.PROC | USER]...", _FLAGS, arguments)
    printer = printer_for(line) or _Table(line_width(wide(line)))
    ids, constraint = selected(line.words, line.values("constraint"))
    limit = line.number("limit", -1)
    limit = None if limit == -1 else limit
    since = line.value("since")
    if line.choice("since", "completedsince") == "completedsince":
        since = f"CompletionDate <= {line.number('completedsince')}"

    async def show(pool: AsyncPool) -> None:
        if line.choice("backwards", "forwards") == "forwards":
            pages = finished(pool, ids, constraint, printer.attributes, None, since)
            printer.add([ad async for page in pages for ad in page][::-1][:limit])
        else:
            async for page in finished(pool, ids, constraint, printer.attributes, limit, since):
                printer.add(page)
        printer.close()

    with_pool(show)
    return 0


async def finished(
    pool: AsyncPool,
    ids: list[Target] | None,
    constraint: str | None,
    attributes: list[str] | None,
    limit: int | None,
    since: str | None,
) -> AsyncIterator[Sequence[Ad]]:
    """Newest first, up to the job that `since` names or describes, whether or not that one is selected."""
    constraint = all_of([listed(ids), constraint])
    if since is None:
        async for page in scan(pool, ids, attributes, constraint=constraint, finished=True, limit=limit):
            yield page
        return
    (stop,) = checked([having_id(target(since)) if is_id(since) else since])
    wanted = all_of([" || ".join(map(having_id, ids or ())), constraint])
    read = references(Expr(stop))
    names = None if attributes is None or read.opaque else [*attributes, *read.my, *read.bare]
    either = f"({stop}) =?= true || {wanted}"
    async for page in scan(pool, None, names, constraint=either, finished=True, limit=limit):
        before = list(takewhile(lambda job: not is_true(evaluate(stop, job)), rows(page)))
        yield page[: len(before)]
        if len(before) < len(page):
            return


class _Table(Printer):
    def __init__(self, width: int | None) -> None:
        self.attributes = ["clusterid", "procid", "owner", "qdate", "remotewallclocktime", "jobstatus"]
        self.attributes += ["completiondate", "cmd", "arguments", "args"]
        self._width = width
        self._heading = [" ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD            "]

    def add(self, page: Sequence[Ad]) -> None:
        print_lines([*self._heading, *map(_row, rows(page))], self._width)
        self._heading = []

    def close(self) -> None:
        self.add([])


def _row(job: Row) -> str:
    ran, completed = job.whole("remotewallclocktime"), job.whole("completiondate")
    return plain(
        f"{job.id:<7} {job.text('owner'):<14} {date(job.whole('qdate'))} {elapsed(ran) if ran else '':>12} "
        f"{STATUS_LETTERS[job.whole('jobstatus')]:<2} {date(completed) if completed else '':<11} "
        f"{job.command(whole_path=True):<15}"
    )
