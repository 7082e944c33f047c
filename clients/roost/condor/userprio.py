"""condor_userprio"""

import time
from collections.abc import Callable

from roost.classad import ClassAd
from roost.cli.connection import with_pool
from roost.client.pool import AsyncPool
from roost.condor.daemons import user_domain
from roost.condor.flags import THIS_POOL, CommandLine
from roost.condor.printers import FORMS, printer_for
from roost.condor.tables import date, print_lines, table
from roost.wire.errors import RefusedError
from roost.wire.sharing import GroupShare, Shares, SubmitterShare

_FLAGS = {
    "all": "every column",
    "mo|st": "the usual columns; the default",
    "us|age": "only the columns of usage",
    "pri|ority": "only the columns of priority",
    "allu|sers": "also those who have been idle for over a day",
    "quo|tas": "groups and their quotas",
    **{name: effect for name, effect in FORMS.items() if "ide" not in name},
    "setf|actor USER FACTOR": "set a user's priority factor",
    "resetu|sage USER": "forget a user's usage",
    "reseta|ll": "forget everyone's",
    **THIS_POOL,
}
_DAY_SECONDS = 86400


def _moment(at: float) -> str:
    return time.strftime("%m/%d/%Y %H:%M", time.localtime(at)).removeprefix("0") if at else ""


def _since(share: SubmitterShare) -> str:
    minutes = int(time.time() - share.last_used) // 60
    if share.in_use or minutes < 1:
        return "<now>"
    return f"{minutes // 1440}+{minutes // 60 % 24:02}:{minutes % 60:02}" if share.last_used else ""


# The two lines of each heading, the flags that show the column, and its cell.
_COLUMNS: list[tuple[str, str, str, Callable[[SubmitterShare], str]]] = [
    (
        " Effective  ",
        "  Priority  ",
        "most priority",
        lambda share: f"{share.real_priority * share.factor:.2f}",
    ),
    ("  Real  ", "Priority", "priority", lambda share: f"{share.real_priority:.2f}"),
    ("Priority ", " Factor  ", "most priority", lambda share: f"{share.factor:.2f}"),
    ("Wghted", "In Use", "most priority usage", lambda share: f"{share.in_use:.0f}"),
    ("Total Usage ", "(wghted-hrs)", "most usage", lambda share: f"{share.used_seconds / 3600:.2f}"),
    ("     Usage      ", "   Start Time   ", "usage", lambda share: _moment(share.first_used)),
    ("      Last      ", "   Usage Time   ", "usage", lambda share: _moment(share.last_used)),
    ("Time Since", "Last Usage", "most", _since),
    ("Submitter", " Ceiling ", "most", lambda share: ""),
]


def userprio_command(arguments: list[str]) -> int:
    line = CommandLine("condor_userprio [FLAG]... [USER]...", _FLAGS, arguments)
    if edit := line.choice("setfactor", "resetusage", "resetall"):
        print(with_pool(lambda pool: _adjust(pool, edit, line.values(edit))))
        return 0
    printer, view = printer_for(line), line.choice("all", "most", "usage", "priority", "quotas") or "most"

    async def ask(pool: AsyncPool) -> tuple[Shares, str]:
        return await pool.shares(), user_domain(pool)

    shares, domain = with_pool(ask)
    users, recent = {word.partition("@")[0] for word in line.words}, time.time() - _DAY_SECONDS
    named = {
        f"{share.name}@{domain}": share
        for share in sorted(shares.submitters, key=lambda share: share.real_priority * share.factor)
        if (
            share.name in users
            if users
            else "allusers" in line or share.in_use or share.waiting_jobs or share.last_used > recent
        )
    }
    if printer:
        printer.add([_ad(name, share) for name, share in named.items()])
        printer.close()
    else:
        print(f"Last Priority Update: {date(int(time.time()))}")
        print_lines(_quotas(shares.groups) if view == "quotas" else _table(named, view))
    return 0


async def _adjust(pool: AsyncPool, edit: str, values: list[str]) -> str:
    if edit == "resetall":
        for share in (await pool.shares()).submitters:
            await pool.adjust_share(share.name, forget_usage=True)
        return "The accumulated usage was reset for all users"
    user = values[0].partition("@")[0]
    if edit == "resetusage":
        await pool.adjust_share(user, forget_usage=True)
        return f"The accumulated usage of {values[0]} was reset"
    try:
        factor = float(values[1])
    except ValueError:
        factor = 0
    if not 1 <= factor <= 1e15:
        raise RefusedError("a priority factor is a number from 1 to 1e15")
    await pool.adjust_share(user, factor=factor)
    return f"The priority factor of {values[0]} was set to {factor:f}"


def _ad(name: str, share: SubmitterShare) -> ClassAd:
    ad = ClassAd({"Name": name, "AccountingGroup": share.group or "<none>"})
    ad.update(PriorityFactor=share.factor)
    ad.update(Priority=share.real_priority * share.factor, WeightedResourcesUsed=share.in_use)
    ad.update(WeightedAccumulatedUsage=share.used_seconds)
    ad.update(BeginUsageTime=int(share.first_used), LastUsageTime=int(share.last_used))
    return ad


def _table(shares: dict[str, SubmitterShare], view: str) -> list[str]:
    columns = [column for column in _COLUMNS if view == "all" or view in column[2]]
    sums = {
        "In Use": f"{sum(share.in_use for share in shares.values()):.0f}",
        "(wghted-hrs)": f"{sum(share.used_seconds for share in shares.values()) / 3600:.2f}",
    }
    cells = [[name, *(cell(share) for *_, cell in columns)] for name, share in shares.items()]
    cells.append([f"Number of users: {len(shares)}", *(sums.get(lower, "") for _, lower, *_ in columns)])
    cells.append(["User Name", *(lower for _, lower, *_ in columns)])
    upper, *lines, total, lower = table(["", *(f">{upper}" for upper, *_ in columns)], cells)
    rule = " ".join("-" * max(map(len, column)) for column in zip(*cells, strict=True))
    return [upper, lower, rule, *lines, rule, total]


def _quotas(groups: list[GroupShare]) -> list[str]:
    cells = [
        [group.name, f"{group.quota:.2f}", "yes" if group.accepts_surplus else "no", f"{group.in_use:.0f}"]
        for group in groups
    ]
    return table(("Group Name", ">Effective Quota", "Use Surplus", ">In Use"), cells)
