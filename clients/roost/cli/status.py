"""roost status"""

from collections.abc import Iterable
from contextlib import suppress

from roost.classad import ClassAd, format_ad
from roost.cli.connection import with_pool
from roost.cli.options import add_selection, parser_for
from roost.cli.output import plain, print_ads, print_table
from roost.client.overview import MACHINE_ATTRIBUTES, Machine, amount, summarize_slots, total_use
from roost.client.pool import AsyncPool
from roost.client.upkeep import machines_set_aside
from roost.formats.units import counted, duration, size
from roost.wire.errors import RefusedError, UnreachableError

_ATTRIBUTES = (*MACHINE_ATTRIBUTES, "RoostVersion", "ConfigRevision", "ConfigOverrides", "ConfigError")


def status_command(arguments: list[str]) -> int:
    about = "List machines, and how much of each is in use. --json and --long give the ad of every slot."
    parser = parser_for("status", about, "", "node1 --slots", "--constraint 'TotalGPUs > 0' --json")
    add_selection(parser, "machine")
    parser.add_argument("--slots", action="store_true", help="a row for every slot")
    parser.add_argument("-l", "--long", action="store_true", help="print each slot's whole ad")
    options = parser.parse_intermixed_args(arguments)
    names = None if options.json or options.long else _ATTRIBUTES

    set_aside = []

    async def ask(pool: AsyncPool) -> list[ClassAd]:
        if names:
            with suppress(UnreachableError):
                set_aside.extend(await machines_set_aside(pool))
        slots = await pool.slots(options.ids or None, constraint=options.constraint, attributes=names)
        if options.constraint and names and not options.slots:
            # A machine's row sums all its slots, and not only those that matched.
            return await pool.slots(machine_names(slots), attributes=names)
        return slots

    slots = with_pool(ask)
    if options.ids and not slots and not options.constraint:
        raise RefusedError(f"the pool has no machine named {options.ids[0]!r}")
    if options.json:
        print_ads(slots)
    elif options.long:
        print("".join(format_ad(slot) + "\n" for slot in slots), end="")
    elif not slots:
        print("No machines.")
    elif options.slots:
        print_table(
            ("SLOT", "STATE", "ACTIVITY", ">CPUS", ">MEMORY", "JOB", "OWNER"), list(map(_slot_row, slots))
        )
    else:
        _print_machines(summarize_slots(slots))
    for found in set_aside:
        whom = f"{found.owner or 'everyone'} for another {duration(found.seconds_left)}"
        print(plain(f"{found.machine} is set aside for {whom}: {found.reason}."), end=" ")
        print(f"`roost undrain {found.machine}` takes it back.")
    return 0


def machine_names(slots: Iterable[ClassAd]) -> list[str]:
    return list(dict.fromkeys(str(slot["Machine"]) for slot in slots))


def _slot_row(slot: ClassAd) -> list[str]:
    text = [str(slot.get(name, "")) for name in ("Name", "State", "Activity", "Cpus", "JobId", "RemoteOwner")]
    return [*text[:4], size(amount(slot, "Memory")), *text[4:]]


def _print_machines(machines: list[Machine]) -> None:
    rows = [
        [
            *(one.name, one.state, "{} / {}".format(*one.cpus), " / ".join(map(size, one.memory_mb))),
            *("{} / {}".format(*one.gpus) if one.gpus.total else "", str(one.jobs)),
            *(str(one.stopped_jobs or ""), f"{one.load:.2f}", *_setup(one.slots[0])),
            one.drain_reason or str(one.slots[0].get("ConfigError", "")),
        ]
        for one in machines
    ]
    use = (">CPUS", ">MEMORY", ">GPUS", ">JOBS", ">STOPPED", ">LOAD")
    print_table(("MACHINE", "STATE", *use, "VERSION", "CONFIG", "REASON"), rows)
    used, total = total_use(one.cpus for one in machines)
    print(f"{counted(len(machines), 'machine')}: {used:,} of {counted(total, 'core')} in use.")


def _setup(machine: ClassAd) -> tuple[str, str]:
    """Its version and configuration, which differ only in a shared pool."""
    if "ConfigRevision" not in machine:
        return "", ""
    own = len(str(machine.get("ConfigOverrides", "")).split())
    return str(machine.get("RoostVersion", "")), f"rev {machine['ConfigRevision']}" + f" + {own} own" * bool(
        own
    )
