"""The pool's transforms and rules, applied to a submission's rows a slice at a time."""

from collections.abc import Generator, Iterator, Sequence

from roost.classad import AdTable, Attribute, Expr, TooCostly, at_most, effort, is_true, unparse
from roost.classad.limits import BRIEF_STEPS, STEPS_PER_SECOND
from roost.formats.errors import FormatError
from roost.formats.settings.queue import QueueSettings, Rule
from roost.formats.transform import apply_transforms
from roost.schedd.core.ads import JobAd
from roost.schedd.core.letters import recipients
from roost.schedd.core.likeness import varies
from roost.schedd.core.policy import reason_of, value_of
from roost.schedd.core.state import Cluster, Job
from roost.schedd.core.tasks import SLICE, SLICE_STEPS
from roost.wire.errors import RefusedError
from roost.wire.jobs import Attributes

_STEPS_PER_RULE = 1_000_000
_TRANSFORMED_AT_ONCE = 250
ACCOUNTING_KEYS = ("acctgroup", "acctgroupuser", "accountinggroup")


class _Slices:
    def __init__(self) -> None:
        self._rows, self._began = 0, effort()

    def before(self, rows: int) -> Iterator[None]:
        """Ends the slice if it has had its share of rows or of steps."""
        if self._rows >= SLICE or effort() - self._began > SLICE_STEPS:
            yield
            self._rows, self._began = 0, effort()
        self._rows += rows


def transformed(
    table: AdTable, settings: QueueSettings, cluster: int, now: float
) -> Generator[None, None, AdTable]:
    parts, slices, spare = [], _Slices(), STEPS_PER_SECOND
    for start in range(0, table.count, _TRANSFORMED_AT_ONCE):
        yield from slices.before(_TRANSFORMED_AT_ONCE)
        procs, began = range(start, min(start + _TRANSFORMED_AT_ONCE, table.count)), effort()
        columns = {name: column[start : procs.stop] for name, column in table.columns.items()}
        part = without(AdTable(len(procs), table.common, columns), frozenset({"procid"}))
        part.columns["ProcId"] = list(procs)
        try:
            # The id that is passed seeds random numbers, which each slice must draw afresh.
            part = overlaid(part, {"ClusterId": cluster})
            parts.append(
                apply_transforms(settings.transforms, part, cluster=cluster + (start << 32), now=now)
            )
        except FormatError as error:
            raise RefusedError(f"the pool's job transforms failed: {error}") from None
        spare -= max(0, effort() - began - BRIEF_STEPS * len(procs))
        if spare < 0:
            raise RefusedError("the pool's job transforms take too much work on these jobs")
    return _joined(parts)


def vet(cluster: Cluster, settings: QueueSettings, accounts: bool) -> Generator[None, None, list[str]]:
    """Warnings for the submitter. With `accounts`, they must be ones that an ordinary user may charge."""
    slices = _Slices()
    if accounts:
        for ad in _distinct(cluster, any(varies(cluster, key) for key in ACCOUNTING_KEYS)):
            yield from slices.before(1)
            check_accounting(ad, settings)
    warnings = list(_mail_warnings(cluster, settings))
    for rule in settings.submit_requirements:
        for ad in _distinct(cluster, isinstance(rule.condition, Expr) and varies(cluster, rule.condition)):
            yield from slices.before(1)
            if not _meets(ad, rule, settings):
                warnings.append(reason_of(ad, rule, f"it needs {unparse(rule.condition)}"))
                if not rule.only_warns:
                    raise RefusedError(f"job {ad.proc} does not meet the pool's {rule.name}: {warnings[-1]}")
                break
    return warnings


def check_accounting(ad: JobAd, settings: QueueSettings) -> None:
    """An ordinary user is charged under their own name, in a group that lists them."""
    owner = ad.cluster.owner
    if any(isinstance(ad.lookup(key), Expr) for key in ACCOUNTING_KEYS):
        raise RefusedError("an accounting group must be a plain name, not an expression")
    # Policies read each of these, so each must be true, even where AccountingGroup decides the charge.
    parts = ".".join(filter(None, (ad.text("AcctGroup"), ad.text("AcctGroupUser") or owner)))
    for name in filter(None, (ad.text("AccountingGroup"), parts)):
        group = name.removesuffix(f".{owner}")
        if (name != owner and group in (name, "")) or ad.text("AcctGroupUser") not in ("", owner):
            raise RefusedError(f"{owner} may not be charged as {name}; leave accounting_group_user unset")
        allowed = settings.group_users.get(group.lower(), [])
        if name != owner and group != "nice-user" and owner not in allowed and "*" not in allowed:
            raise RefusedError(
                f"{owner} is not in accounting group {group}; an admin sets GROUP_USERS_{group}"
            )


def _mail_warnings(cluster: Cluster, settings: QueueSettings) -> Iterator[str]:
    if cluster.notifies and not settings.mail.command:
        yield "notification has no effect until an admin sets SENDMAIL or MAIL"
    elif cluster.notifies:
        names = {str(name) for name in column_of(cluster.table, "notifyuser") if name}
        if wrong := [name for name in names if not recipients(name)]:
            yield f"notify_user {min(wrong)[:80]!r} is no list of addresses, so mail goes to the owner"


def _meets(ad: JobAd, rule: Rule, settings: QueueSettings) -> bool:
    try:
        with at_most(_STEPS_PER_RULE // ad.cluster.table.count + BRIEF_STEPS):
            return is_true(value_of(ad, rule.condition, settings.user_maps))
    except TooCostly:
        raise RefusedError(
            f"job {ad.proc} takes too much work to check against the pool's {rule.name}"
        ) from None


def _distinct(cluster: Cluster, differ: bool) -> Iterator[JobAd]:
    job = Job(cluster.id, 0, cluster.submitted_at)
    return (JobAd(cluster, job, job.entered_at, row) for row in range(cluster.table.count if differ else 1))


def _joined(parts: list[AdTable]) -> AdTable:
    if len(parts) == 1:
        return parts[0]
    whole = AdTable(sum(part.count for part in parts), {}, {})
    for key, name in {name.lower(): name for part in parts for name in (*part.common, *part.columns)}.items():
        if (
            len({(type(value := part.common.get(name)), value) for part in parts}) == 1
            and name in parts[0].common
        ):
            whole.common[name] = parts[0].common[name]
        else:
            whole.columns[name] = [value for part in parts for value in column_of(part, key)]
    return whole


def column_of(table: AdTable, key: str) -> Sequence[Attribute | None]:
    for name, column in table.columns.items():
        if name.lower() == key:
            return column
    return [next((value for name, value in table.common.items() if name.lower() == key), None)] * table.count


def overlaid(table: AdTable, attributes: Attributes) -> AdTable:
    table = without(table, frozenset(map(str.lower, attributes)))
    return AdTable(table.count, table.common | attributes, table.columns)


def without(table: AdTable, keys: frozenset[str]) -> AdTable:
    common = {name: value for name, value in table.common.items() if name.lower() not in keys}
    columns = {name: column for name, column in table.columns.items() if name.lower() not in keys}
    return AdTable(table.count, common, columns)
