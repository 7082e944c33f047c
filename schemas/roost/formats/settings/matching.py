"""The negotiator's settings: ranks, preemption, fair share, groups and limits."""

from typing import Literal, TypeVar, get_args

from roost.classad import Attribute
from roost.formats.config import Config
from roost.formats.errors import FormatError, excerpt
from roost.wire.message import Record

Ground = Literal["jobprio", "fairshare", "rank"]
Action = Literal["pause", "pause_or_vacate", "vacate"]
Choice = TypeVar("Choice", bound=str)


DEFAULT_REQUESTS_PER_SECOND = 1000.0


class GroupSettings(Record, frozen=True):
    name: str
    # An amount of slot weight, or else a fraction of the parent's.
    quota: float | None = None
    fraction: float = 0.0
    accepts_surplus: bool = False
    priority_factor: float | None = None


class MatchSettings(Record, frozen=True):
    pre_job_rank: Attribute | None = None
    post_job_rank: Attribute | None = None
    preempt_by: list[Ground] = []
    # None pauses for PREEMPT_BY, and vacates for HTCondor's own settings.
    action: Action | None = None
    min_interval_seconds: float = 3600.0
    considers_preemption: bool = True
    considers_early_preemption: bool = False
    preempts_on_partitionable: bool = False
    preemption_requirements: Attribute | None = None
    preemption_rank: Attribute | None = None
    half_life_seconds: float = 86400.0
    default_factor: float = 1000.0
    nice_factor: float = 1e10
    groups: list[GroupSettings] = []
    # By lower-case name; and for the rest, by the part of the name before its dot, or by "".
    limits: dict[str, float] = {}
    default_limits: dict[str, float] = {}
    reservation_age_seconds: float = 600.0
    max_local_jobs: int = 200
    # Set by the master. Local jobs then run only on their owner's own startd on the submit host.
    shared_pool: bool = False
    # So many cores of a machine are only lent to other jobs for each of its GPUs that is idle.
    cores_per_idle_gpu: int = 1
    # How long a retry waits for a machine other than the one where it failed.
    retry_wait_seconds: float = 60.0
    set_aside_seconds: float = 3600.0
    requests_per_second: float = DEFAULT_REQUESTS_PER_SECOND


_DEFAULTS = MatchSettings()
_DEFAULT_LIMIT = "CONCURRENCY_LIMIT_DEFAULT"


def read_match_settings(config: Config) -> MatchSettings:
    actions: list[Action] = _choices(config, "PREEMPT_ACTION", get_args(Action))
    if len(actions) > 1:
        raise FormatError("PREEMPT_ACTION takes one word", config.location("PREEMPT_ACTION"))
    # Other settings end in _LIMIT too, but only a number can be a concurrency limit.
    numeric = [
        name
        for name in (name.removeprefix("NEGOTIATOR.") for name in config.assigned())
        if "_LIMIT" in name and (config.get(name) or "").strip()[:1].isdigit()
    ]
    return MatchSettings(
        pre_job_rank=config.expression("NEGOTIATOR_PRE_JOB_RANK"),
        post_job_rank=config.expression("NEGOTIATOR_POST_JOB_RANK"),
        preempt_by=_choices(config, "PREEMPT_BY", get_args(Ground)),
        action=actions[0] if actions else None,
        min_interval_seconds=amount(config, "PREEMPT_MIN_INTERVAL", _DEFAULTS.min_interval_seconds),
        considers_preemption=config.boolean("NEGOTIATOR_CONSIDER_PREEMPTION") is not False,
        considers_early_preemption=bool(config.boolean("NEGOTIATOR_CONSIDER_EARLY_PREEMPTION")),
        preempts_on_partitionable=bool(config.boolean("ALLOW_PSLOT_PREEMPTION")),
        preemption_requirements=config.expression("PREEMPTION_REQUIREMENTS"),
        preemption_rank=config.expression("PREEMPTION_RANK"),
        half_life_seconds=amount(config, "PRIORITY_HALFLIFE", _DEFAULTS.half_life_seconds, least=0.001),
        default_factor=amount(config, "DEFAULT_PRIO_FACTOR", _DEFAULTS.default_factor, least=1),
        nice_factor=amount(config, "NICE_USER_PRIO_FACTOR", _DEFAULTS.nice_factor, least=1),
        groups=_groups(config),
        limits={
            name.removesuffix("_LIMIT").lower(): amount(config, name, 0)
            for name in numeric
            if name.endswith("_LIMIT")
        },
        default_limits={
            name.removeprefix(_DEFAULT_LIMIT)[1:].lower(): amount(config, name, 0)
            for name in numeric
            if name.startswith(_DEFAULT_LIMIT)
        },
        reservation_age_seconds=amount(config, "RESERVATION_AGE", _DEFAULTS.reservation_age_seconds),
        max_local_jobs=int(amount(config, "MAX_LOCAL_JOBS", _DEFAULTS.max_local_jobs)),
        cores_per_idle_gpu=int(amount(config, "CORES_PER_IDLE_GPU", _DEFAULTS.cores_per_idle_gpu)),
        retry_wait_seconds=amount(config, "RETRY_ELSEWHERE_WAIT", _DEFAULTS.retry_wait_seconds),
        set_aside_seconds=amount(config, "SET_ASIDE_TIME", _DEFAULTS.set_aside_seconds),
        requests_per_second=request_rate(config),
    )


def request_rate(config: Config) -> float:
    return amount(config, "MAX_REQUESTS_PER_SECOND", DEFAULT_REQUESTS_PER_SECOND, least=1)


def _choices(config: Config, setting: str, allowed: tuple[Choice, ...]) -> list[Choice]:
    words = [word.lower() for word in config.words(setting)]
    if wrong := [word for word in words if word not in allowed]:
        cause = f"{setting} takes {', '.join(allowed[:-1])} or {allowed[-1]}, not {excerpt(wrong[0])}"
        raise FormatError(cause, config.location(setting))
    return [choice for choice in allowed if choice in words]


def amount(config: Config, setting: str, default: float, least: float = 0.0) -> float:
    value = config.real(setting)
    if value is not None and not least <= value < 1e18:
        raise FormatError(f"{setting} must be at least {least:g}, not {value:g}", config.location(setting))
    return default if value is None else value


def _groups(config: Config) -> list[GroupSettings]:
    """Parents come before their children."""
    names = {name.lower(): name for name in config.words("GROUP_NAMES")}
    groups = []
    for key, name in sorted(names.items()):
        if "." in key and key.rpartition(".")[0] not in names:
            cause = f"GROUP_NAMES lists {name} but not its parent, {name.rpartition('.')[0]}"
            raise FormatError(cause, config.location("GROUP_NAMES"))
        quota = amount(config, f"GROUP_QUOTA_{name}", -1)
        fraction = amount(config, setting := f"GROUP_QUOTA_DYNAMIC_{name}", 0)
        if fraction > 1:
            raise FormatError(f"{setting} is a fraction, so at most 1", config.location(setting))
        surplus = any(
            config.boolean(switch) if (own := config.boolean(f"{switch}_{name}")) is None else own
            for switch in ("GROUP_ACCEPT_SURPLUS", "GROUP_AUTOREGROUP")
        )
        factor = amount(config, f"GROUP_PRIO_FACTOR_{name}", 0, least=1) or None
        groups.append(GroupSettings(name, None if quota < 0 else quota, fraction, surplus, factor))
    return groups
