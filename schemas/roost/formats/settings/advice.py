"""Settings that have no effect, and policies that cannot do what they seem to say."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from roost.classad import Expr, references
from roost.formats.config import Config
from roost.formats.settings.matching import MatchSettings

# Attributes that only jobs have, and that people reach for in a machine's policy.
_JOB_KEYS = frozenset(
    {"jobprio", "owner", "qdate", "acctgroup", "accountinggroup", "requestcpus", "clusterid"}
)
_NEGOTIATOR_SETTINGS = re.compile(r"(?:\w+\.|SLOT\w+?_)(PREEMPTION_REQUIREMENTS|PREEMPTION_RANK|PREEMPT_BY)")
_FOR_A_DAEMON = re.compile(r"(MASTER|SCHEDD|SHADOW|NEGOTIATOR|COLLECTOR|STARTER|DAGMAN|SUBMIT)\.")
_BY_PRIORITY = "To let a user's better jobs displace their worse ones, set PREEMPT_BY = jobprio."
# Read only for the jobs that call for them.
_ON_DEMAND = re.compile(
    r"SUBMIT_TEMPLATE_\w+|SUBMIT_REQUEST_MISSING_UNITS|SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS"
    r"|NICE_USER_ACCOUNTING_GROUP_NAME|CONTAINER_SHARED_FS|DEFAULT_JOB_MAX_RETRIES"
)


class Advice(NamedTuple):
    where: str
    text: str
    # A mistake, as against a setting of HTCondor's that Roost has no use for.
    is_mistake: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.text}" if self.where else self.text


def review(others: list[Config], startds: list[Config], matching: MatchSettings) -> list[Advice]:
    """Call it once every role has read its settings."""
    configs = others + startds
    read = frozenset().union(*(config.consulted() for config in configs))
    # `node7.START` is for another machine, which reads it as this one reads START.
    by_machines = frozenset().union(*(config.consulted() for config in startds))
    unread = {
        name: where
        for config in configs
        for name, where in config.assigned().items()
        if name not in read and not _ON_DEMAND.fullmatch(name)
        if _FOR_A_DAEMON.match(name) or name.rpartition(".")[2] not in by_machines
    }
    known = sorted(name for name in read if "." not in name)
    found = [Advice("", warning, is_mistake=False) for config in configs for warning in config.warnings]
    found += [_about_unread(name, where, known) for name, where in unread.items()]
    for config in startds:
        found += _about_policy(config, matching)
    return list(dict.fromkeys(found))


def _about_unread(name: str, where: str, known: list[str]) -> Advice:
    if misplaced := _NEGOTIATOR_SETTINGS.fullmatch(name):
        fix = f"Set plain {misplaced[1]} where the negotiator runs."
        return Advice(where, f"{name} has no effect on a worker, since the negotiator decides that. {fix}")
    bare = name.rpartition(".")[2]
    if bare not in known and (near := get_close_matches(bare, known, 1, cutoff=0.86)):
        return Advice(where, f"{name} is not a setting. Did you mean {near[0]}?")
    return Advice(where, f"{name} is ignored: Roost has no use for it.", is_mistake=False)


def _about_policy(config: Config, matching: MatchSettings) -> Iterator[Advice]:
    def advice(setting: str, text: str) -> Advice:
        return Advice(str(config.location(setting) or ""), text)

    published = {name.lower() for name in config.words("STARTD_ATTRS")}
    for setting in ("PREEMPT", "SUSPEND", "RANK"):
        expression = config.expression(setting)
        if not isinstance(expression, Expr):
            continue
        read = references(expression)
        if not (read.my & _JOB_KEYS) - published:
            continue
        if setting == "RANK":
            cause = "RANK reads MY for a job's attribute: that ranks the running job, and never settles."
            yield advice(setting, f"{cause} Write TARGET for the job that is being ranked. {_BY_PRIORITY}")
        elif read.my & read.target:
            cause = (
                f"{setting} never sees a waiting job: its TARGET is the running one, and MY is the machine."
            )
            yield advice(setting, f"{cause} {_BY_PRIORITY}")
    if "preemption_requirements" in published:
        text = "PREEMPTION_REQUIREMENTS has no effect on a worker. Set it where the negotiator runs."
        yield advice("STARTD_ATTRS", text)
    suspends, wanted = config.expression("SUSPEND"), config.expression("WANT_SUSPEND")
    if suspends and not wanted and config.location("WANT_SUSPEND") is None:
        yield advice(
            "SUSPEND", "SUSPEND is never consulted while WANT_SUSPEND is false. Set WANT_SUSPEND = True."
        )
    if wanted is True and not suspends and config.expression("PREEMPT"):
        cause = "with WANT_SUSPEND true, PREEMPT is consulted only for a suspended job, and SUSPEND is false."
        yield advice("PREEMPT", f"PREEMPT never fires: {cause} Set WANT_SUSPEND = False, or set SUSPEND.")
    if matching.action and not (
        matching.preempt_by or matching.preemption_requirements or config.location("RANK")
    ):
        yield advice("PREEMPT_ACTION", "PREEMPT_ACTION has no effect until PREEMPT_BY says who may preempt.")
