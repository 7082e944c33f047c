"""What a workflow does next: the steps that its throttles allow, and then those that end it."""

from msgspec.structs import replace

from roost.dagman.core import outcomes
from roost.dagman.core.results import take_turn
from roost.dagman.core.run import Run
from roost.dagman.core.state import Fate, Stage, Verdict
from roost.formats.dag import DagStatus, NodeState
from roost.formats.units import counted
from roost.wire.steps import Action

# More would only wait in the shadow, where a node of higher priority could not pass them.
_MOST_UNANSWERED = 200
# Looking at a node costs about this much less than starting one.
_EXAMINED_PER_STEP = 5
_REMOVED_EXIT_CODE = 2
_UNDER_WAY = (NodeState.READY, NodeState.PRERUN, NodeState.SUBMITTED, NodeState.POSTRUN)


def advance(run: Run, budget: int) -> int:
    """Returns what is left of the budget. If nothing is, there may be more to do."""
    workflow, frontier = run.workflow, run.frontier
    verdict, eviction = workflow.verdict, workflow.wish.eviction
    if (
        eviction
        and not (verdict and verdict.status is DagStatus.REMOVED)
        and not run.frontier.busy[Action.END]
    ):
        run.conclude(Verdict(DagStatus.REMOVED, _REMOVED_EXIT_CODE, f"was removed {eviction.reason}"))
    if workflow.loaded is None:
        if not workflow.steps:
            run.begin(Action.END if workflow.verdict else Action.LOAD)
        return budget
    frontier.wake(run.desk.now)
    while budget > 0:
        budget -= frontier.examine(budget * _EXAMINED_PER_STEP) // _EXAMINED_PER_STEP
        if not frontier.settled:
            return 0
        if workflow.wish.stopped or not (_start_one(run) or _wind_up(run)):
            return max(budget, 1)
        budget -= 1
    return 0


def due_at(run: Run) -> float | None:
    deferred, now = run.frontier.deferred, run.desk.now
    times = (deferred[0][0] if deferred else 0, run.next_submit_at)
    return min((time for time in times if time > now), default=None)


def obstacle(run: Run, action: Action) -> str:
    """What keeps any ordinary node from taking this step."""
    settings, busy = run.dag.settings, run.frontier.busy[action]
    if run.halted and action not in (Action.POST, Action.HOLD):
        return "the DAG is halted"
    if action is Action.JOB:
        if 0 < settings.max_jobs <= busy:
            return f"maxjobs is {settings.max_jobs}"
        if 0 < settings.max_idle <= run.idle + run.held + max(0, len(run.workflow.steps) - len(run.jobs)):
            return f"maxidle is {settings.max_idle}"
        return "of DAGMAN_SUBMIT_DELAY" if run.desk.now < run.next_submit_at else ""
    limit = getattr(settings, f"max_{action.name.lower()}", 0)
    return f"max{action.name.lower()} is {limit}" if 0 < limit <= busy else ""


def _start_one(run: Run) -> bool:
    frontier, verdict = run.frontier, run.workflow.verdict
    if frontier.unthrottled and not run.halted:
        node = frontier.unthrottled.popleft()
        if node == frontier.final or not verdict:
            _start(run, node)
        return True
    if run.workflow.holds_due and not obstacle(run, Action.HOLD):
        run.begin(Action.HOLD, run.workflow.holds_due[0])
        return True
    if verdict or len(run.unanswered) >= _MOST_UNANSWERED:
        return False
    for action in (Action.POST, Action.SAVE, Action.PRE, Action.JOB):
        if (line := frontier.lines.get(action)) and not obstacle(run, action):
            node = line.take()
            if action is Action.JOB and frontier.is_category_full(node):
                frontier.park(node)
            else:
                _start(run, node)
            return True
    return False


def _start(run: Run, node: int) -> None:
    action, rules, now = run.frontier.action_of(node), run.dag.rules_of(node), run.desk.now
    if action is Action.JOB and rules.noop:
        take_turn(run, node, outcomes.after_jobs(rules, run.dag.settings, run.node(node), None, now))
        run.frontier.unpark(rules.category)
        return
    if action is Action.JOB:
        run.next_submit_at = now + run.dag.settings.submit_delay_seconds
    run.begin(action, node)


def _wind_up(run: Run) -> bool:
    """Takes the next step towards the end, if the time for it has come."""
    workflow, frontier, counts = run.workflow, run.frontier, run.frontier.counts
    if len(workflow.steps) > sum(node in frontier.serials for node in frontier.services):
        return False
    if workflow.verdict is None:
        if any(counts[state] for state in _UNDER_WAY):
            return False
        failed = counts[NodeState.ERROR]
        failure = Verdict(DagStatus.NODE_FAILED, 1, f"has {counted(failed, 'failed node')}")
        run.conclude(failure if failed else Verdict(DagStatus.OK, 0))
    elif (final := frontier.final) is not None and (last := run.node(final)).stage < Stage.DONE:
        if last.stage is not Stage.UNSTARTED:
            return False
        if workflow.verdict.exit_code and not workflow.rescued:
            run.begin(Action.RESCUE)
        else:
            run.move(final, replace(last, stage=outcomes.first_stage(run.dag.rules_of(final))))
    elif workflow.steps:
        for serial in workflow.steps:
            run.withdraw(serial, Fate.CUT_SHORT)
        return False
    else:
        run.begin(Action.END)
    return True
