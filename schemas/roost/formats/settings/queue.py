"""The settings of the schedd and the shadow."""

import shlex

from roost.classad import Attribute, UserMaps
from roost.formats.config import Config
from roost.formats.config.usermaps import read_user_maps
from roost.formats.errors import FormatError
from roost.formats.eventlog import LogFormat
from roost.formats.settings.matching import DEFAULT_REQUESTS_PER_SECOND, amount, request_rate
from roost.formats.transform import Transform, read_transforms
from roost.wire.message import Record


class Rule(Record, frozen=True):
    """A condition on a job, with what to say when it decides something."""

    name: str
    condition: Attribute
    reason: Attribute | None = None
    subcode: Attribute | None = None
    only_warns: bool = False


class MailSettings(Record, frozen=True):
    # Empty where the pool sends no mail.
    command: list[str] = []
    # It reads a whole message, as sendmail does; otherwise it takes `-s SUBJECT`, as mail does.
    takes_headers: bool = False
    domain: str = "localhost"
    sender: str = ""


class QueueSettings(Record, frozen=True):
    host: str = "localhost"
    uid_domain: str = "localhost"
    transforms: list[Transform] = []
    submit_requirements: list[Rule] = []
    user_maps: UserMaps = {}
    # The SYSTEM_ forms of job policy, under the name of the job's own attribute.
    system_policies: dict[str, list[Rule]] = {}
    policy_interval_seconds: float = 1.0
    max_jobs: int | None = None
    max_jobs_per_owner: int | None = None
    max_jobs_per_submission: int | None = None
    # Who may charge each accounting group, by its lower-case name.
    group_users: dict[str, list[str]] = {}
    keep_events_seconds: float = 7 * 86400.0
    requests_per_second: float = DEFAULT_REQUESTS_PER_SECOND
    # Lower-case attributes that nobody may edit, and that only admins may.
    immutable_attributes: list[str] = []
    protected_attributes: list[str] = []
    lease_margin_seconds: float = 30.0
    # How many jobs must fail on a machine and succeed elsewhere; 0 is never.
    set_aside_after: int = 5
    mail: MailSettings = MailSettings()


_DEFAULTS = QueueSettings()
_SYSTEM_POLICIES = {
    "PeriodicHold": "SYSTEM_PERIODIC_HOLD",
    "PeriodicRelease": "SYSTEM_PERIODIC_RELEASE",
    "PeriodicRemove": "SYSTEM_PERIODIC_REMOVE",
    "PeriodicVacate": "SYSTEM_PERIODIC_VACATE",
    "OnExitHold": "SYSTEM_ON_EXIT_HOLD",
    "OnExitRemove": "SYSTEM_ON_EXIT_REMOVE",
}


def read_queue_settings(config: Config) -> QueueSettings:
    interval = config.real("PERIODIC_EXPR_INTERVAL")
    return QueueSettings(
        host=config.get("FULL_HOSTNAME") or "localhost",
        uid_domain=config.get("UID_DOMAIN") or "localhost",
        transforms=read_transforms(config),
        submit_requirements=[_requirement(config, name) for name in config.words("SUBMIT_REQUIREMENT_NAMES")],
        user_maps=read_user_maps(config),
        system_policies={
            attribute: rules
            for attribute, setting in _SYSTEM_POLICIES.items()
            if (rules := _system_rules(config, setting))
        },
        policy_interval_seconds=1.0 if interval is None else max(interval, 0.1),
        max_jobs=config.integer("MAX_JOBS_SUBMITTED"),
        max_jobs_per_owner=config.integer("MAX_JOBS_PER_OWNER"),
        max_jobs_per_submission=config.integer("MAX_JOBS_PER_SUBMISSION"),
        keep_events_seconds=amount(config, "EVENT_RETENTION", _DEFAULTS.keep_events_seconds),
        requests_per_second=request_rate(config),
        immutable_attributes=[name.lower() for name in config.words("IMMUTABLE_JOB_ATTRS")],
        protected_attributes=[name.lower() for name in config.words("PROTECTED_JOB_ATTRS")],
        lease_margin_seconds=amount(config, "LEASE_MARGIN", _DEFAULTS.lease_margin_seconds, least=1),
        set_aside_after=int(amount(config, "SET_ASIDE_AFTER", _DEFAULTS.set_aside_after)),
        mail=_mail(config),
        group_users={
            name.lower(): config.words(f"GROUP_USERS_{name}") for name in config.words("GROUP_NAMES")
        },
    )


def read_log_format(config: Config) -> LogFormat:
    words = {word.upper() for word in config.words("DEFAULT_USERLOG_FORMAT_OPTIONS")}
    if unknown := words - {"XML", "JSON", "UTC", "ISO_DATE", "SUB_SECOND", "LEGACY"}:
        raise FormatError(
            f"DEFAULT_USERLOG_FORMAT_OPTIONS has no option {min(unknown)}",
            config.location("DEFAULT_USERLOG_FORMAT_OPTIONS"),
        )
    return LogFormat(
        syntax="json" if "JSON" in words else "xml" if "XML" in words else "text",
        iso_date="LEGACY" not in words,
        utc="UTC" in words,
        sub_second="SUB_SECOND" in words,
    )


def _mail(config: Config) -> MailSettings:
    sendmail, mail = config.get("SENDMAIL"), config.get("MAIL")
    try:
        command = shlex.split(sendmail or mail or "")
    except ValueError as error:
        setting = "SENDMAIL" if sendmail else "MAIL"
        raise FormatError(f"{setting} is not a command line: {error}", config.location(setting)) from None
    domain = config.get("EMAIL_DOMAIN") or config.get("UID_DOMAIN") or "localhost"
    return MailSettings(command, bool(sendmail), domain, config.get("MAIL_FROM") or "")


def _requirement(config: Config, name: str) -> Rule:
    setting = f"SUBMIT_REQUIREMENT_{name}"
    if (condition := config.expression(setting)) is None:
        cause = f"SUBMIT_REQUIREMENT_NAMES lists {name}, but {setting} is not set"
        raise FormatError(cause, config.location("SUBMIT_REQUIREMENT_NAMES"))
    only_warns = bool(config.boolean(f"{setting}_IS_WARNING"))
    return Rule(setting, condition, config.expression(f"{setting}_REASON"), only_warns=only_warns)


def _system_rules(config: Config, setting: str) -> list[Rule]:
    return [
        Rule(name, condition, config.expression(f"{name}_REASON"), config.expression(f"{name}_SUBCODE"))
        for name in [*(f"{setting}_{tag}" for tag in config.words(f"{setting}_NAMES")), setting]
        if (condition := config.expression(name)) is not None
    ]
