"""When a job may run and whose it counts as: holds, retries, deferral, leases, accounting and rank."""

from roost.classad import Attribute, Expr, unparse
from roost.formats.errors import FormatError
from roost.formats.submit import values
from roost.formats.submit.columns import distinct, each
from roost.formats.submit.draft import Draft, first_given

_IDLE, _HELD = 1, 5
_SUBMITTED_ON_HOLD = 15
_DEFAULT_RETRIES = 2
_DEFAULT_LEASE_SECONDS = 2400
_MIN_LEASE_SECONDS = 20
_DEFAULT_PREPARATION_SECONDS = 300
_SCHEDULE = {
    "deferral_time": "DeferralTime",
    "cron_minute": "CronMinute",
    "cron_hour": "CronHour",
    "cron_day_of_month": "CronDayOfMonth",
    "cron_month": "CronMonth",
    "cron_day_of_week": "CronDayOfWeek",
}


def set_policy(draft: Draft) -> None:
    hold = draft.setting("hold")
    draft["JobStatus"] = each(lambda held: _HELD if held else _IDLE, hold)
    draft["HoldReason"] = each(lambda held: "submitted on hold at user's request" if held else None, hold)
    draft["HoldReasonCode"] = each(lambda held: _SUBMITTED_ON_HOLD if held else None, hold)
    draft.default("JobPrio", 0)
    draft.default(
        "KillSig", each(lambda kind: None if kind == values.VANILLA else "SIGTERM", draft["JobUniverse"])
    )
    _set_retries(draft)
    _set_deferral(draft)
    _set_lease(draft)
    _set_accounting(draft)
    _set_rank(draft)


def _set_retries(draft: Draft) -> None:
    asked = (draft["JobMaxRetries"], draft["JobSuccessExitCode"], draft.setting("retry_until"))
    retries = each(lambda *asked: any(value is not None for value in asked) or None, *asked)
    if retries is None:
        return
    usual = first_given(draft.configured(values.natural, "DEFAULT_JOB_MAX_RETRIES"), _DEFAULT_RETRIES)
    draft.default("JobMaxRetries", each(lambda retries: retries and usual, retries))
    draft.default("OnExitHold", each(lambda retries: retries and False, retries))
    draft["OnExitRemove"] = draft.derive(
        "retry_until", _leaves_queue, retries, *asked[1:], draft["OnExitRemove"]
    )


def _leaves_queue(
    retries: bool | None, success: int | None, until: Attribute | None, on_exit_remove: Attribute | None
) -> Attribute | None:
    if not retries:
        return on_exit_remove
    reasons = [
        "NumJobCompletions > JobMaxRetries",
        f"ExitCode =?= {0 if success is None else 'JobSuccessExitCode'}",
    ]
    if until is not None:
        code = values.constant(unparse(until))
        if isinstance(until, str | float):
            raise FormatError(f"{unparse(until)} is neither an exit code nor a condition")
        is_code = type(code) is int and not values.reads(until)
        reasons.append(f"ExitCode =?= {code}" if is_code else f"({unparse(until)})")
    if on_exit_remove is not None:
        reasons.append(f"({unparse(on_exit_remove)})")
    return Expr(" || ".join(reasons))


def _set_deferral(draft: Draft) -> None:
    for command, attribute in _SCHEDULE.items():
        if draft[attribute] is not None:
            deferred = draft.derive(command, _deferred, draft[attribute], draft["JobUniverse"])
            draft.default("DeferralWindow", each(lambda deferred: deferred and 0, deferred))
            draft.default("DeferralPrepTime", each(lambda on: on and _DEFAULT_PREPARATION_SECONDS, deferred))


def _deferred(schedule: Attribute | None, universe: int) -> bool | None:
    if schedule is not None and universe == values.SCHEDULER:
        raise FormatError("a job in the scheduler universe cannot be deferred; use the local universe")
    return schedule is not None or None


def _set_lease(draft: Draft) -> None:
    def too_short(seconds: Attribute | None) -> bool:
        return isinstance(seconds, int | float) and 0 < seconds < _MIN_LEASE_SECONDS

    if any(map(too_short, distinct(lease := draft["JobLeaseDuration"]))):
        draft.warn("job_lease_duration", f"raised to {_MIN_LEASE_SECONDS} seconds, the shortest allowed")
        draft["JobLeaseDuration"] = each(
            lambda lease: _MIN_LEASE_SECONDS if too_short(lease) else lease, lease
        )
    usual = draft.configured(values.amount, "JOB_DEFAULT_LEASE_DURATION")
    draft.default("JobLeaseDuration", first_given(usual, _DEFAULT_LEASE_SECONDS))


def _set_accounting(draft: Draft) -> None:
    if (expression := draft.setting("concurrency_limits_expr")) is not None:
        if draft["ConcurrencyLimits"] is not None:
            with draft.about("concurrency_limits_expr"):
                raise FormatError("cannot be used together with concurrency_limits")
        draft["ConcurrencyLimits"] = expression
    if any(distinct(nice := draft["NiceUser"])):
        if draft["AcctGroup"] is not None:
            draft.warn("nice_user", "the job is charged to its accounting_group all the same")
        nice_group = draft.context.site.get("NICE_USER_ACCOUNTING_GROUP_NAME") or "nice-user"
        draft.default("AcctGroup", each(lambda nice: nice_group if nice else None, nice))
        draft.default("MaxJobRetirementTime", each(lambda nice: 0 if nice else None, nice))
    group = draft["AcctGroup"]
    draft.default("AcctGroupUser", each(lambda group: group and draft.context.owner, group))
    draft["AccountingGroup"] = each(
        lambda group, user: f"{group}.{user}" if group else user, group, draft["AcctGroupUser"]
    )


def _set_rank(draft: Draft) -> None:
    draft.default("Rank", draft.configured(values.expression, "DEFAULT_RANK_VANILLA", "DEFAULT_RANK"))
    if (extra := draft.configured(values.expression, "APPEND_RANK_VANILLA", "APPEND_RANK")) is not None:
        draft["Rank"] = each(
            lambda rank: extra if rank is None else Expr(f"({unparse(rank)}) + ({unparse(extra)})"),
            draft["Rank"],
        )
    draft.default("Rank", 0.0)
