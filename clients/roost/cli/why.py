"""roost why"""

from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import plain, print_json
from roost.cli.wait import matching_ids
from roost.client.dags import why_dag
from roost.client.pool import AsyncPool
from roost.client.targets import target
from roost.wire.errors import RefusedError, UnreachableError
from roost.wire.jobs import JobId, JobStatus
from roost.wire.queue import Story
from roost.wire.tracking import WORKFLOW_ATTRIBUTE


def why_command(arguments: list[str]) -> int:
    about = (
        "Say why a job or DAG is in its state, and what has happened to it.\n"
        "For a cluster, one job in each state."
    )
    parser = parser_for("why", about, "12.3", "12", "12 --node train")
    add_selection(parser)
    parser.add_argument("--node", metavar="NAME", help="explain this node of the DAG")
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def ask(pool: AsyncPool) -> list[Story]:
        named = ids if ids and constraint is None else await matching_ids(pool, ids, constraint)
        if options.node is not None:
            return [Story(JobId(target(n).cluster, 0), await why_dag(pool, n, options.node)) for n in named]
        return [await _with_dag(pool, story) for name in named for story in await pool.why(name)]

    stories = with_pool(ask)
    if options.json:
        print_json([{"job": str(story.job), "sentences": story.sentences} for story in stories])
    else:
        print("\n\n".join("\n  ".join(map(plain, story.sentences)) for story in stories) or "No job matches.")
    return 0


async def _with_dag(pool: AsyncPool, story: Story) -> Story:
    """Adds what dagman knows of a DAG, or of the node that a job is part of."""
    names = [WORKFLOW_ATTRIBUTE, "DAGManJobId", "DAGNodeName", "JobStatus"]
    for ad in await pool.find(story.job, attributes=names):
        if ad.get(WORKFLOW_ATTRIBUTE):
            try:
                about = await why_dag(pool, story.job)
            except RefusedError:
                return story
            except UnreachableError:
                about = ["Dagman does not answer, so no more of its nodes start."]
            plainly_running = ad.get("JobStatus") == JobStatus.RUNNING
            return Story(story.job, about + story.sentences[plainly_running:])
        if (dag := ad.get("DAGManJobId")) and (node := ad.get("DAGNodeName")):
            story.sentences.append(
                f"It is part of node {node} of DAG {dag}: `roost why {dag} --node {node}`."
            )
    return story
