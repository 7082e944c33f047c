"""roost watch"""

import asyncio
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

from rich.console import Console, Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from roost.cli.connection import with_pool
from roost.cli.options import add_selection, parser_for
from roost.cli.output import plain, print_json
from roost.cli.wait import conclude, matching_ids
from roost.client.overview import Counts, Standing, Use, standings, total_use
from roost.client.pool import AsyncPool
from roost.client.targets import targets
from roost.formats.units import counted, duration
from roost.wire.errors import UnreachableError

_REFRESH_SECONDS = 0.5
_MOST_BATCHES = 200
_FINISHED_SHOWN = 5
# The time left is judged from so many of the latest changes.
_PACE_SAMPLES = 60
_STYLES = {"succeeded": "green", "failed": "red", "removed": "magenta", "running": "blue", "held": "yellow"}
# They tell the states apart where there is no colour.
_MARKS = {"succeeded": "█", "failed": "▓", "removed": "▓", "running": "▒", "held": "░"}


class Picture(NamedTuple):
    rows: list[Standing]
    unlisted: int
    cpus: Use
    notes: list[str]


def watch_command(arguments: list[str]) -> int:
    parser = parser_for(
        "watch",
        "Show the progress of each batch, live, until Ctrl-C.\n"
        "With jobs named it ends when they do, and exits as `roost wait` does.\n"
        "Into a pipe or a file, it prints a line whenever a batch changes.",
        "",
        "12 13",
        "--once",
    )
    add_selection(parser)
    parser.add_argument("--once", action="store_true", help="show how things stand, and exit")
    options = parser.parse_intermixed_args(arguments)

    async def watch(pool: AsyncPool) -> int:
        ids = options.ids or None
        if options.constraint is not None or options.all:
            ids = await matching_ids(pool, ids, options.constraint or "true")
        clusters = None if ids is None else list(dict.fromkeys(t.cluster for t in targets(ids)))
        if ids:
            await pool.progress(ids)  # an unknown id is an error
        ending = None if ids is None or options.once else asyncio.create_task(pool.wait(ids))
        picture = Picture([], 0, Use(0, 0), [])
        with _display(options.json) as show:
            while True:
                ended = options.once or (ending is not None and ending.done())
                try:
                    picture = await _look(pool, clusters, picture.rows)
                except UnreachableError as error:
                    if options.once:
                        raise
                    picture = picture._replace(notes=[f"Waiting for the pool: {error}"])
                show(picture)
                if ended:
                    break
                await (
                    asyncio.wait([ending], timeout=_REFRESH_SECONDS)
                    if ending
                    else asyncio.sleep(_REFRESH_SECONDS)
                )
        return conclude(ending.result(), quiet=True) if ending else 0

    return with_pool(watch)


async def _look(pool: AsyncPool, clusters: list[int] | None, earlier: list[Standing]) -> Picture:
    found = await pool.batches(clusters and clusters[:_MOST_BATCHES], limit=_MOST_BATCHES)
    rows = await standings(pool, found)
    unlisted = (found.count if clusters is None else len(clusters)) - len(rows)
    if clusters is None:
        # One that has left the queue stays for a while, with its outcome.
        listed = {row.batch.cluster for row in rows}
        if gone := [row.batch.cluster for row in earlier if row.batch.cluster not in listed]:
            left = await standings(pool, await pool.batches(gone, limit=_MOST_BATCHES))
            rows += [row for row in left if row.over][:_FINISHED_SHOWN]
    switches = {"The queue is closed to new jobs.": found.closed, "The queue is paused.": found.paused}
    cpus = total_use(machine.cpus for machine in await pool.machines())
    return Picture(rows, unlisted, cpus, [note for note, on in switches.items() if on])


@contextmanager
def _display(as_json: bool) -> Iterator[Callable[[Picture], None]]:
    if sys.stdout.isatty() and not as_json:
        screen = _Screen(Console())
        with Live(console=screen.console, auto_refresh=False) as live:
            yield lambda picture: live.update(screen.draw(picture), refresh=True)
        return
    printed: dict[int, tuple[Counts, str]] = {}

    def print_changes(picture: Picture) -> None:
        nonlocal printed
        for row in picture.rows:
            batch = row.batch
            if printed.get(batch.cluster) == (row.counts, row.state):
                continue
            if as_json:
                named = {"cluster": batch.cluster, "owner": batch.owner, "name": batch.name}
                print_json({**named, "state": row.state, **row.counts._asdict()})
            else:
                done = f"{row.counts.finished:,}/{row.counts.total:,}"
                print(batch.cluster, plain(batch.name or batch.owner), done, row.counts, sep="  ", flush=True)
        printed = {row.batch.cluster: (row.counts, row.state) for row in picture.rows}

    yield print_changes


class _Screen:
    def __init__(self, console: Console) -> None:
        self.console = console
        self._paces: dict[int, deque[tuple[float, int]]] = {}

    def draw(self, picture: Picture) -> Group:
        rows = picture.rows[: max(1, self.console.height - 4 - len(picture.notes))]
        self._paces = {
            r.batch.cluster: self._paces.get(r.batch.cluster, deque(maxlen=_PACE_SAMPLES)) for r in rows
        }
        width = self.console.width
        table = Table(
            Column("ID", justify="right", no_wrap=True),
            Column("BATCH", no_wrap=True, max_width=width // 5),
            Column("", no_wrap=True),
            Column("DONE", justify="right", no_wrap=True),
            Column("LEFT", justify="right", no_wrap=True),
            Column("", no_wrap=True, ratio=1),
            box=None,
            pad_edge=False,
            expand=True,
        )
        for row in rows:
            counts = row.counts
            table.add_row(
                str(row.batch.cluster),
                Text(plain(row.batch.name or row.batch.owner)),
                _bar(counts, min(40, width // 6)),
                f"{counts.finished:,}/{counts.total:,}",
                self._time_left(row),
                _words(row),
            )
        more = picture.unlisted + len(picture.rows) - len(rows)
        used = f"{picture.cpus.used:,} of {counted(picture.cpus.total, 'core')} in use."
        footer = used + (f" {more:,} more not shown." if more else "")
        notes = (Text(plain(note), "yellow") for note in picture.notes)
        return Group(table if rows else Text("No jobs are in the queue."), Text(footer, "dim"), *notes)

    def _time_left(self, row: Standing) -> str:
        pace, finished = self._paces[row.batch.cluster], row.counts.finished
        if not pace or pace[-1][1] != finished:
            pace.append((time.monotonic(), finished))
        since, before = pace[0]
        if finished <= before or not row.counts.running:
            return ""
        return duration((row.counts.total - finished) * (time.monotonic() - since) / (finished - before))


def _bar(counts: Counts, width: int) -> Text:
    bar = Text()
    # Each state has a cell to begin with, so one failure among thousands still shows.
    present = {state: count for state, count in counts._asdict().items() if count}
    for cells, (state, reached) in enumerate(zip(present, accumulate(present.values()), strict=True), 1):
        end = cells + round(max(0, width - len(present)) * reached / counts.total)
        bar.append(_MARKS.get(state, "·") * (end - len(bar)), _STYLES.get(state, "dim"))
    return bar


def _words(row: Standing) -> Text:
    if row.state == "succeeded":
        return Text("succeeded", "green")
    parts = [
        Text(f"{count:,} {state}", _STYLES.get(state, ""))
        for state, count in row.counts._asdict().items()
        if count and state != "succeeded"
    ]
    if row.batch.below is not None and row.state != "running":
        parts.insert(0, Text(f"DAG {row.state}", _STYLES.get(row.state, "yellow")))
    return Text(", ").join(parts)
