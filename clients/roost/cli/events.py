"""roost events"""

import sys
import time

import msgspec

from roost.cli.connection import with_pool
from roost.cli.options import parser_for
from roost.cli.output import plain
from roost.client.events import event_pages
from roost.client.pool import AsyncPool
from roost.wire import events
from roost.wire.events import KIND_OF, NOW, START, AnyJobEvent


def events_command(arguments: list[str]) -> int:
    parser = parser_for(
        "events",
        "Follow what happens to jobs, through restarts of the pool, with no event missed or repeated.\n"
        "With --json each line is an object, and --after takes its cursor.",
        "",
        "12 --kind completed,held",
        "--after start --no-follow --json",
    )
    parser.add_argument("ids", nargs="*", metavar="ID", help="only this job, cluster or DAG")
    parser.add_argument("--kind", metavar="A,B", help=f"only these of: {', '.join(KIND_OF.values())}")
    parser.add_argument("--owner", metavar="USER", help="only this user's jobs (for admins)")
    parser.add_argument(
        "--after",
        metavar="CURSOR",
        help=f"a cursor, `{START}` (the default with an ID or --no-follow) or `{NOW}`",
    )
    parser.add_argument("--no-follow", dest="follow", action="store_false", help="stop at the present")
    options = parser.parse_intermixed_args(arguments)
    kinds = options.kind and options.kind.lower().replace(",", " ").split()
    after = options.after or (NOW if options.follow and not options.ids else START)
    line_of = _json_line if options.json else _text_line

    async def show(pool: AsyncPool) -> None:
        async for page in event_pages(
            pool, options.ids or None, kinds=kinds, owner=options.owner, after=after, follow=options.follow
        ):
            sys.stdout.buffer.write(b"".join(map(line_of, page)))
            sys.stdout.flush()

    with_pool(show)
    return 0


def _json_line(event: AnyJobEvent) -> bytes:
    fields = {"kind": event.kind} | msgspec.structs.asdict(event) | {"job": str(event.job)}
    return msgspec.json.encode(fields) + b"\n"


def _text_line(event: AnyJobEvent) -> bytes:
    when = time.strftime("%m-%d %H:%M:%S", time.localtime(event.at))
    return f"{when}  {event.job!s:<9} {event.kind}{plain(_details(event))}\n".encode()


def _details(event: AnyJobEvent) -> str:
    match event:
        case events.JobSubmitted():
            return f" by {event.owner}"
        case events.JobStarted():
            return f" on {event.machine}"
        case events.JobCompleted():
            return f" by signal {event.signal}" if event.signal else f" with code {event.exit_code}"
        case events.JobEdited():
            return f" by {event.by}: {event.name}"
        case events.JobReleased():
            return f" by {event.by}"
        case events.JobContinued():
            return ""
    return f": {event.reason}"
