"""roost why"""

from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import plain, print_json
from roost.cli.wait import matching_ids
from roost.client.pool import AsyncPool
from roost.wire.queue import Story


def why_command(arguments: list[str]) -> int:
    about = (
        "Say why a job is in its state, and what has happened to it.\nFor a cluster, one job in each state."
    )
    parser = parser_for("why", about, "12.3", "12")
    add_selection(parser)
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def ask(pool: AsyncPool) -> list[Story]:
        named = ids if ids and constraint is None else await matching_ids(pool, ids, constraint)
        return [story for name in named for story in await pool.why(name)]

    stories = with_pool(ask)
    if options.json:
        print_json([{"job": str(story.job), "sentences": story.sentences} for story in stories])
    else:
        print("\n\n".join("\n  ".join(map(plain, story.sentences)) for story in stories) or "No job matches.")
    return 0
