"""roost rerun"""

from roost.cli.connection import with_pool
from roost.cli.options import add_selection, chosen, parser_for
from roost.cli.output import print_json, tell
from roost.client.pool import AsyncPool
from roost.client.targets import targets
from roost.client.upkeep import rerun
from roost.formats.units import counted
from roost.wire.errors import RefusedError
from roost.wire.queue import Target


def rerun_command(arguments: list[str]) -> int:
    about = "Queue finished jobs again, as a new cluster with the same arguments, files and edits."
    parser = parser_for("rerun", about, "12 --failed", "12.3 12.7", "12 --constraint 'ExitCode == 2'")
    add_selection(parser)
    parser.add_argument("--failed", action="store_true", help="only those that failed or were removed")
    options = parser.parse_intermixed_args(arguments)
    ids, constraint = chosen(parser, options)

    async def act(pool: AsyncPool) -> int:
        named = targets(ids or ())
        if constraint is not None:
            ads = await pool.history(ids, constraint=constraint, attributes=("ClusterId", "ProcId"))
            named = targets(f"{ad['ClusterId']}.{ad['ProcId']}" for ad in reversed(ads))
        procs: dict[int, list[int]] = {}
        for cluster, proc in named:
            procs.setdefault(cluster, []).extend(() if proc is None else [proc])
        queued, whole = [], set(named)
        for cluster, some in procs.items():
            try:
                new = await rerun(
                    pool, cluster, None if Target(cluster) in whole else some, failed=options.failed
                )
            except RefusedError as refusal:
                tell(f"roost: {refusal}")
                continue
            queued.append({"cluster": new.cluster, "jobs": new.jobs, "rerun_of": cluster})
            for warning in new.warnings:
                tell(f"roost: warning: {warning}")
            if not options.json:
                print(f"Queued {counted(new.jobs, 'job')} of cluster {cluster} as cluster {new.cluster}.")
        if options.json:
            print_json(queued)
        if not named:
            tell("roost: no finished job matches")
        return 0 if queued and (constraint is not None or len(queued) == len(procs)) else 1

    return with_pool(act)
