"""condor_rm, condor_hold, condor_release, condor_suspend, condor_continue and condor_vacate_job"""

from collections import Counter

from roost.cli.connection import with_pool
from roost.cli.control import report_silence
from roost.cli.output import tell
from roost.client.pool import AsyncPool
from roost.client.targets import target
from roost.condor.actions import Action, Outcome, act_on_each, outcomes
from roost.condor.flags import THIS_POOL, CommandLine, Flags
from roost.condor.selecting import all_of, checked, is_id, own_name, owned_by
from roost.wire.queue import Controlled, Target

_FLAGS = {
    "c|onstraint EXPR": "only jobs for which this is true",
    "a|ll": "every job that you may control",
    "tot|als": "also count the jobs by what became of them",
}
_REASON = {"r|eason TEXT": "kept in the job's ad and its log"}
# What to do, what was done, what had been done already, and why it cannot be done.
_WORDS = {
    Action.Hold: ("hold", "held", "already held", "cannot be held"),
    Action.Release: ("release", "released", "not held to be released", "not held to be released"),
    Action.Remove: ("remove", "marked for removal", "already marked for removal", "cannot be removed"),
    Action.RemoveX: (
        "remove",
        "removed locally (remote state unknown)",
        "already marked for forced removal",
        "not in `X' state to be forcibly removed",
    ),
    Action.Vacate: ("vacate", "vacated", "not running to be vacated", "not running to be vacated"),
    Action.VacateFast: ("fast-vacate", "fast-vacated", *["not running to be fast-vacated"] * 2),
    Action.Suspend: ("suspend", "suspended", "already suspended", "not running to be suspended"),
    Action.Continue: ("continue", "continued", "already running", "not running to be continued"),
}


def rm_command(arguments: list[str]) -> int:
    flags = {"forcex": "let go of jobs that were removed", "hel|d,hol|d": "only held jobs", **_REASON}
    line = _parse("rm", flags, arguments)
    return _run(line, Action.RemoveX if "forcex" in line else Action.Remove)


def hold_command(arguments: list[str]) -> int:
    return _run(_parse("hold", {**_REASON, "s|ubcode N": "set HoldReasonSubCode"}, arguments), Action.Hold)


def release_command(arguments: list[str]) -> int:
    return _run(_parse("release", _REASON, arguments), Action.Release)


def suspend_command(arguments: list[str]) -> int:
    return _run(_parse("suspend", {}, arguments), Action.Suspend)


def continue_command(arguments: list[str]) -> int:
    return _run(_parse("continue", {}, arguments), Action.Continue)


def vacate_job_command(arguments: list[str]) -> int:
    line = _parse("vacate_job", {"fast": "kill them at once"}, arguments)
    return _run(line, Action.VacateFast if "fast" in line else Action.Vacate)


def _parse(name: str, flags: Flags, arguments: list[str]) -> CommandLine:
    usage = f"condor_{name} [FLAG]... [CLUSTER | CLUSTER.PROC | USER]..."
    line = CommandLine(usage, {**_FLAGS, **flags, **THIS_POOL}, arguments)
    if "all" in line and (line.words or "constraint" in line):
        raise line.misuse("can't mix -all with other constraints")
    if not (line.words or "all" in line or "constraint" in line or "held" in line):
        raise line.misuse("You did not specify any jobs")
    return line


def _run(line: CommandLine, action: Action) -> int:
    asked = line.values("constraint")
    constraint = all_of([*checked(asked), "JobStatus == 5" if "held" in line else None])
    jobs = "held jobs" if "held" in line else "jobs"
    words = list(dict.fromkeys(line.words))
    ids = [target(word) for word in words if is_id(word)]
    # Each part of the command line is acted on, and reported, by itself.
    parts: list[tuple[Target | None, str | None]] = [(job, constraint) for job in ids]
    phrases = [f"{jobs} in cluster {job.cluster}" for job in ids]
    for user in (word for word in words if not is_id(word)):
        parts.append((None, all_of([owned_by(user), constraint])))
        phrases.append(f'{jobs} of user "{user}"')
    if not words:
        parts.append((None, constraint or "true"))
        phrases.append(f"{jobs} matching constraint ({' && '.join(asked)})" if asked else jobs)
    subcode = line.number("subcode", -(2**31)) or 0

    async def run(pool: AsyncPool) -> list[Controlled]:
        reason = line.value("reason") or f"via {line.usage.split()[0]} (by user {await own_name(pool)})"
        results = await act_on_each(pool, action, parts, reason, subcode)
        if action is Action.Hold and ids:
            for ad in await pool.jobs(ids, constraint="IsWorkflow", attributes=["ClusterId"]):
                dag = ad["ClusterId"]
                tell(f"The jobs that DAG {dag} has queued run on; `roost hold {dag}` holds them too.")
        return results

    results = with_pool(run)
    counts = sum(map(outcomes, results), Counter[Outcome]())
    if "totals" in line:
        print(", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome))
    for (job, _), phrase, result in zip(parts, phrases, results, strict=True):
        message = (
            _about_job(action, job, result)
            if job and job.proc is not None
            else _about(action, phrase, result)
        )
        print(message) if result.changed else tell(message if counts[Outcome.SUCCESS] else f"\n{message}")
    silent = sorted({machine for result in results for machine in result.silent_machines})
    report_silence(silent)
    # As in HTCondor, one success is enough, and so is having nothing to do for -all.
    return int(bool(silent) or not (counts[Outcome.SUCCESS] or ("all" in line and not counts.total())))


def _about(action: Action, jobs: str, result: Controlled) -> str:
    verb, done, *_ = _WORDS[action]
    return f"All {jobs} have been {done}" if result.changed else f"Couldn't find/{verb} all {jobs}"


def _about_job(action: Action, job: Target, result: Controlled) -> str:
    verb, done, already, unable = _WORDS[action]
    outcome = next(iter(+outcomes(result)), Outcome.BAD_STATUS)
    if outcome is Outcome.DENIED:
        return f"Permission denied to {verb} job {job}"
    cause = next(iter(result.skipped), "")
    if " with " in cause or " by " in cause or cause == "already finished":
        return f"Job {job} is {cause}"  # Roost has causes that HTCondor has no words for
    states = {Outcome.SUCCESS: done, Outcome.NOT_FOUND: "not found", Outcome.ALREADY_DONE: already}
    return f"Job {job} {states.get(outcome, unable)}"
