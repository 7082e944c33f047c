"""condor_status"""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence

from roost.classad import ClassAd, evaluate, is_true
from roost.cli.connection import with_pool
from roost.client.pool import AsyncPool
from roost.condor.ads import Ad, Row, rows
from roost.condor.daemons import schedd_ads, submitter_ads
from roost.condor.flags import CommandLine, require_this_host
from roost.condor.printers import FORMS, printer_for, wide
from roost.condor.selecting import all_of, checked
from roost.condor.tables import elapsed, line_width, print_lines, table

_FLAGS = {
    "con|straint EXPR": "only ads for which this is true",
    "av|ail": "unclaimed slots",
    "cl|aimed,r|un": "claimed slots, and for whom",
    "gpu|s": "slots that have GPUs",
    "com|pact": "a row for each machine",
    "sl|ots,star|td,nocom|pact": "a row for each slot; the default",
    "subm|itters": "users with jobs in the queue",
    "sc|hedd": "the queue",
    **FORMS,
    "so|rt EXPR": "order by this; may be repeated",
    "li|mit N": "at most so many ads",
    "t|otals": "only the totals",
    "p|ool HOST": "accepted if it is this host; ROOST_HOME chooses the pool",
}
_FILTERS = {"avail": 'State == "Unclaimed" && Cpus > 0', "claimed": 'State == "Claimed"', "gpus": "GPUs > 0"}
_STATES = ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", "Drained", "Backfill", "BkIdle")
_SHOWN = (
    "name machine opsys arch state activity loadavg memory enteredcurrentactivity remoteuser "
    "cpus gpus totalslotcpus totalslotgpus totalslotmemory totalloadavg totalcpus opsysshortname opsysname "
    "opsysmajorver partitionableslot dynamicslot slotid jobstarts daemonstarttime"
)
_Parts = tuple[list[str], list[str]]


def status_command(arguments: list[str]) -> int:
    line = CommandLine("condor_status [FLAG]... [MACHINE | SLOT]...", _FLAGS, arguments)
    printer, kind = printer_for(line), line.choice("compact", "submitters", "schedd", "slots")
    for host in line.values("pool"):
        require_this_host(host)
    constraint = all_of(
        [*checked(line.values("constraint")), *(_FILTERS[name] for name in _FILTERS if name in line)]
    )
    order = checked(line.values("sort"))
    attributes = printer.attributes if printer else _SHOWN.split()

    async def ask(pool: AsyncPool) -> list[ClassAd]:
        if kind in ("submitters", "schedd"):
            ads = await (submitter_ads if kind == "submitters" else schedd_ads)(pool)
            return [ad for ad in ads if is_true(evaluate(constraint or "true", ad))]
        names = None if attributes is None or order else [*attributes, "name", "machine", "dynamicslot"]
        return await pool.slots(constraint=constraint, attributes=names)

    ads = [
        ad for ad in with_pool(ask) if not line.words or not _names(ad).isdisjoint(map(str.lower, line.words))
    ]
    if order:
        ads.sort(key=lambda ad: [_rank(evaluate(expression, ad)) for expression in order])
    ads = ads[: line.number("limit", 1)]
    if printer:
        printer.add([ad for ad in ads if not (kind == "compact" and ad.get("DynamicSlot"))])
        printer.close()
    elif ads:
        listing, totals = _tables(line, kind, ads)
        print_lines(
            totals if "totals" in line else [listing[0], "", *listing[1:], "", *totals],
            line_width(wide(line)),
        )
    return 0


def _names(ad: ClassAd) -> set[str]:
    name, machine = str(ad["Name"]).lower(), str(ad["Machine"]).lower()
    return {name, machine, machine.partition(".")[0], name.partition(".")[0]}


def _rank(value: object) -> tuple[int, float, list[object]]:
    """Numbers, then text, in which numbers count by their value too."""
    if isinstance(value, int | float):
        return 0, value, []
    pieces = re.split(r"(\d{1,18})", str(value).lower())
    return 1, 0, [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _tables(line: CommandLine, kind: str | None, ads: Sequence[Ad]) -> _Parts:
    found = rows(ads)
    if kind == "submitters":
        return _queues(found, ("RunningJobs", "IdleJobs", "HeldJobs"))
    if kind == "schedd":
        return _queues(found, ("TotalRunningJobs", "TotalIdleJobs", "TotalHeldJobs"))
    if kind == "compact":
        counted = [slot for slot in found if not slot.lookup("partitionableslot") or slot.whole("cpus")]
        return _machines(found), _totals(counted, _platform)
    listing = _claimed(found) if "claimed" in line else _slots(found)
    return listing, _totals(found, lambda slot: f"{slot.text('arch')}/{slot.text('opsys')}")


def _slots(slots: list[Row]) -> list[str]:
    now = int(time.time())
    headings = ("Name", "OpSys     ", "Arch  ", "State    ", "Activity", ">LoadAv", ">Mem ", "> ActvtyTime")
    cells = [
        [
            *map(slot.text, ("name", "opsys", "arch", "state", "activity")),
            *(f"{slot.real('loadavg'):.3f}", str(slot.whole("memory"))),
            elapsed(now - slot.whole("enteredcurrentactivity")),
        ]
        for slot in slots
    ]
    return table(headings, cells)


def _claimed(slots: list[Row]) -> list[str]:
    cells = [
        [*map(slot.text, ("name", "opsys", "arch")), f"{slot.real('loadavg'):.3f}", slot.text("remoteuser")]
        for slot in slots
    ]
    return table(("Name", "OpSys     ", "Arch  ", ">LoadAv", "RemoteUser"), cells)


def _machines(slots: list[Row]) -> list[str]:
    carved: dict[tuple[str, int], list[Row]] = {}
    for slot in slots:
        carved.setdefault((slot.text("machine"), slot.whole("slotid")), []).append(slot)
    headings = [
        "Machine",
        "Platform",
        ">Slots",
        ">Cpus",
        ">Gpus",
        "> TotalGb",
        ">FreCpu",
        "> FreeGb ",
        ">CpuLoad",
    ]
    return table([*headings, "ST", ">Jobs/Min", ">MaxSlotGb"], list(map(_machine_row, carved.values())))


def _machine_row(slots: list[Row]) -> list[str]:
    whole = next((slot for slot in slots if not slot.lookup("dynamicslot")), slots[0])
    parts = [slot for slot in slots if slot.lookup("dynamicslot")]
    letters = [{slot.text(key)[:1] for slot in parts or [whole]} for key in ("state", "activity")]
    state, activity = (own.pop() if len(own) == 1 else "#" for own in letters)
    minutes = max(time.time() - whole.real("daemonstarttime"), 1200) / 60
    return [
        *(whole.text("machine"), _platform(whole), str(len(parts))),
        *(str(whole.whole("totalslotcpus")), str(whole.whole("totalslotgpus"))),
        *(f"{whole.real('totalslotmemory') / 1024:.2f}", str(whole.whole("cpus"))),
        f"{whole.real('memory') / 1024:.2f}",
        f"{whole.real('totalloadavg') / (whole.real('totalcpus') or 1):.2f}",
        *(state + activity.lower(), f"{whole.real('jobstarts') / minutes:.2f}"),
        f"{max(part.real('memory') for part in parts) / 1024:.2f}" if parts else "*",
    ]


def _platform(slot: Row) -> str:
    system = slot.text("opsysshortname") or slot.text("opsysname") or slot.text("opsys")
    return f"{slot.text('arch').replace('X86_64', 'x64')}/{system}{slot.whole('opsysmajorver') or ''}"


def _totals(slots: list[Row], group: Callable[[Row], str]) -> list[str]:
    groups: dict[str, Counter[str]] = {}
    for slot in slots:
        groups.setdefault(group(slot), Counter())[slot.text("state")] += 1
    named = [*sorted(groups.items()), ("Total", sum(groups.values(), Counter[str]()))]
    cells = [
        [name, str(states.total()), *(str(states[state]) for state in _STATES)] for name, states in named
    ]
    headings = [f">{state}".replace("Drained", " Drain") for state in ("Total", *_STATES)]
    heading, *lines, total = table([">" + " " * 14, *headings], cells)
    return [heading, "", *lines, "", total]


def _queues(ads: list[Row], keys: tuple[str, ...]) -> _Parts:
    counts = [[ad.whole(key.lower()) for key in keys] for ad in ads]
    headings = [f"^{key:>10}" for key in keys]
    cells = [
        [ad.text("name"), ad.text("machine"), *map(str, own)] for ad, own in zip(ads, counts, strict=True)
    ]
    width = max(len(row[0]) for row in (*cells, ["Total"]))

    def summed(name: str, numbers: Sequence[object]) -> str:
        return f"{name:>{width}}" + "".join(
            f"{n:>{max(len(key) + ('Total' in key), 11)}}" for key, n in zip(keys, numbers, strict=True)
        )

    each = [summed(row[0], row[2:]) for row in cells]
    total = summed("Total", [sum(column) for column in zip(*counts, strict=True)])
    return table(["Name", "Machine", *headings], cells), [summed("", keys), "", *each, "", total]
