"""What a pool holds, as its commands tell it."""

_JOB = (
    "Owner",
    "Cmd",
    "Args",
    "JobStatus",
    "JobPrio",
    "ExitCode",
    "NumJobStarts",
    "QDate",
    "Note",
    "DAGNodeName",
)


def described(pool):
    def jobs(verb):
        return {
            f"{ad['ClusterId']}.{ad['ProcId']}": {name: ad[name] for name in _JOB if name in ad}
            for ad in pool.json(verb)
            if not ad.get("IsWorkflow")
        }

    workflows = [
        ad["ClusterId"] for verb in ("history", "q") for ad in pool.json(verb) if ad.get("IsWorkflow")
    ]
    return {
        "queue": jobs("q"),
        "history": jobs("history"),
        "workflows": {
            str(number): {node.name: node.state for node in pool.sdk.dag_nodes(number)}
            for number in workflows
        },
        "drains": {ad["Machine"]: ad["DrainReason"] for ad in pool.json("status") if "DrainReason" in ad},
        "members": [member["name"] for kind in ("user", "worker") for member in pool.json(kind, "list")],
        "configuration": pool.json("config", "pull"),
    }
