"""What a startd takes from the configuration: its slots, its policy, and the scripts that add to its ad."""

import os
import re
from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

import msgspec

from roost.classad import Attribute
from roost.formats.arguments import split_arguments, split_environment
from roost.formats.config import Config
from roost.formats.errors import FormatError, excerpt
from roost.formats.macros.conditions import LANGUAGE_VERSION
from roost.formats.settings.gpus import Properties, discover_gpus, gpu_attributes, identify
from roost.formats.settings.tools import ToolSettings, read_tool_settings

MAX_SLOTS = 4096
MAX_DEVICES = 4096

CronMode = Literal["periodic", "waitforexit", "oneshot"]


class SlotSettings(msgspec.Struct, frozen=True):
    id: int
    type_id: int
    partitionable: bool
    # All but Disk, which the startd measures.
    resources: dict[str, int]
    # The ids of the resources that have them.
    devices: dict[str, list[str]]
    # Either an amount, or a share of what the amounts leave.
    disk_kib: int | None
    disk_share: float
    # What differs from the machine's ad.
    ad: dict[str, Attribute]
    # What is known of each of its GPUs.
    gpus: dict[str, Properties] = {}


class CronSettings(msgspec.Struct, frozen=True):
    name: str
    command: list[str]
    mode: CronMode = "periodic"
    period_seconds: float = 0.0
    prefix: str = ""
    # Empty for every slot.
    slots: list[int] = []
    environment: dict[str, str] = {}
    cwd: str | None = None
    kill_when_late: bool = False
    rerun_on_reconfig: bool = False
    signal_on_reconfig: bool = False


class MachineSettings(msgspec.Struct, frozen=True):
    # Facts about the host, the policy's expressions and STARTD_ATTRS.
    ad: dict[str, Attribute]
    slots: list[SlotSettings]
    job_attributes: list[str]
    latches: dict[str, Attribute]
    cron: list[CronSettings]
    console_devices: list[str]
    # None is a folder in the pool's home.
    execute: str | None
    # None is what is free under `execute`.
    disk_kib: int | None
    reserved_disk_kib: int
    polling_seconds: float
    worklife_seconds: float | None
    graceful_timeout_seconds: float | None
    # The pool has other hosts or users, so leases apply and no job runs as root.
    shared_pool: bool = False
    tools: ToolSettings = ToolSettings()


_FACTS = {
    "Arch": "ARCH",
    "OpSys": "OPSYS",
    "OpSysAndVer": "OPSYSANDVER",
    "OpSysLegacy": "OPSYSLEGACY",
    "OpSysLongName": "OPSYSLONGNAME",
    "OpSysName": "OPSYSNAME",
    "OpSysShortName": "OPSYSSHORTNAME",
    "FileSystemDomain": "FILESYSTEM_DOMAIN",
    "UidDomain": "UID_DOMAIN",
    **{f"Utsname{part}": f"UTSNAME_{part}" for part in ("Machine", "Nodename", "Release", "Sysname")},
}
_NUMERIC_FACTS = {
    "OpSysMajorVer": "OPSYSMAJORVER",
    "OpSysVer": "OPSYSVER",
    "DetectedCpus": "DETECTED_CPUS",
    "DetectedMemory": "DETECTED_MEMORY",
}
# Each attribute of the policy, and its value where the setting of that name is empty.
_POLICY: dict[str, Attribute | None] = {
    "Start": True,
    "Rank": 0.0,
    "IS_OWNER": False,
    "MaxJobRetirementTime": 0,
    "MachineMaxVacateTime": 600,
    "WANT_SUSPEND": False,
    "SUSPEND": False,
    "CONTINUE": True,
    "PREEMPT": False,
    "WANT_VACATE": True,
    "KILL": False,
    "WANT_HOLD": None,
    "WANT_HOLD_REASON": None,
    "WANT_HOLD_SUBCODE": None,
    "SLOT_WEIGHT": None,
}
_JOB_ATTRIBUTES = ["ImageSize", "ExecutableSize", "JobUniverse", "NiceUser"]
_ATTRIBUTE_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SLOT_TYPE = re.compile(r"(?:\w+\.)?NUM_SLOTS_TYPE_(\d{1,9})")
_RESOURCE = re.compile(r"(?:\w+\.)?MACHINE_RESOURCE_(?!NAMES$|INVENTORY_)(\w+)", re.IGNORECASE)
_STANDARD_RESOURCES = {"c": "Cpus", "m": "Memory", "r": "Memory", "d": "Disk", "s": "Swap", "v": "Swap"}
_NUMBER = r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})"
_AMOUNT = re.compile(_NUMBER + r"\s*(?:(%)|/\s*([1-9]\d{0,20})|([kmgt])i?b?)?", re.IGNORECASE)
_PERIOD = re.compile(_NUMBER + r"\s*([smh]?)", re.IGNORECASE)
_CRON_MODES: dict[str, CronMode] = {
    "periodic": "periodic",
    "waitforexit": "waitforexit",
    "oneshot": "oneshot",
}


def read_machine_settings(config: Config) -> MachineSettings:
    """FormatError, with the place of the setting, if a value is bad or the slots do not fit the machine."""
    ad: dict[str, Attribute] = {name: config.get(setting) or "" for name, setting in _FACTS.items()}
    ad |= {name: config.integer(setting) or 0 for name, setting in _NUMERIC_FACTS.items()}
    ad["CondorVersion"] = f"$CondorVersion: {'.'.join(map(str, LANGUAGE_VERSION))} Roost $"
    ad |= {name: value for name, value in _POLICY.items() if value is not None and name != "SLOT_WEIGHT"}
    shared = _listed(config, "STARTD_ATTRS") + _listed(config, "STARTD_EXPRS")
    ad |= _expressions(config, "", shared)
    worklife = _at_least(config, "CLAIM_WORKLIFE", -1, 1200)
    execute, disk = config.get("EXECUTE"), _at_least(config, "DISK", 1, None)
    return MachineSettings(
        ad=ad,
        slots=_slots(config, shared),
        job_attributes=list(dict.fromkeys(_JOB_ATTRIBUTES + _listed(config, "STARTD_JOB_ATTRS"))),
        latches={
            name: value
            for name in _listed(config, "STARTD_LATCH_EXPRS")
            if (value := config.expression(name)) is not None
        },
        cron=[_cron(config, name) for name in dict.fromkeys(_listed(config, "STARTD_CRON_JOBLIST"))],
        console_devices=[
            os.path.join("/dev", name) for name in config.words("CONSOLE_DEVICES") or ("mouse", "console")
        ],
        execute=execute and _path(config, execute),
        disk_kib=None if disk is None else int(disk),
        reserved_disk_kib=int(_at_least(config, "RESERVED_DISK", 0, 0) or 0) * 1024,
        polling_seconds=_at_least(config, "POLLING_INTERVAL", 0.01, 5) or 5,
        worklife_seconds=None if worklife is None or worklife < 0 else worklife,
        graceful_timeout_seconds=_at_least(config, "SHUTDOWN_GRACEFUL_TIMEOUT", 0, None),
        tools=read_tool_settings(config),
    )


def _at_least(config: Config, name: str, least: float, default: float | None) -> float | None:
    value = config.real(name)
    if value is not None and not least <= value < 2**62:
        raise FormatError(f"{name} must be at least {least:g}, not {value:g}", config.location(name))
    return default if value is None else value


def _path(config: Config, text: str) -> str:
    return os.path.abspath(config.macros.cwd / text.strip())


def _listed(config: Config, setting: str) -> list[str]:
    names = config.words(setting)
    for name in names:
        if not _ATTRIBUTE_NAME.fullmatch(name):
            raise FormatError(
                f"{setting} lists {excerpt(name)}, which is not a name", config.location(setting)
            )
    return names


def _expressions(config: Config, prefix: str, listed: list[str]) -> dict[str, Attribute]:
    """The policy and the listed attributes, as far as they are set under this prefix."""
    policy = {name.lower() for name in _POLICY}
    return {
        "SlotWeight" if name == "SLOT_WEIGHT" else name: value
        for name in (*_POLICY, *(name for name in listed if name.lower() not in policy))
        if (value := config.expression(prefix + name.upper())) is not None
    }


class _SlotType(NamedTuple):
    id: int
    setting: str
    partitionable: bool
    # An int is an amount and a Fraction a share of the machine. What is missing is an even share of the rest.
    asks: dict[str, int | Fraction]


def _slots(config: Config, shared: list[str]) -> list[SlotSettings]:
    detecting = config.get("STARTD_DETECT_GPUS") or not config.location("STARTD_DETECT_GPUS")
    found = discover_gpus() if detecting else {}
    totals, devices = _resources(config, found)
    types = list(_slot_types(config, totals))
    amounts = {name: _divide(config, name, total, types) for name, total in totals.items()}
    slots = []
    for index, (kind, share) in enumerate(zip(types, _disk_shares(config, types), strict=True)):
        own: dict[str, list[str]] = {}
        for name, ids in devices.items():
            own[name], devices[name] = ids[: amounts[name][index]], ids[amounts[name][index] :]
        prefixes = (f"SLOT_TYPE_{kind.id}_", f"SLOT{index + 1}_")
        listed = shared + [name for prefix in prefixes for name in _listed(config, f"{prefix}STARTD_ATTRS")]
        ad = _expressions(config, prefixes[0], listed) | _expressions(config, prefixes[1], listed)
        unprefixed = {name: config.expression(name) for name in listed[len(shared) :] if name not in ad}
        disk = kind.asks.get("Disk")
        gpus = {gpu: found.get(identify(gpu, found) or "", {}) for gpu in own.get("GPUs", ())}
        ad = (gpu_attributes(gpus) if gpus else {}) | ad
        slots.append(
            SlotSettings(
                id=index + 1,
                type_id=kind.id,
                partitionable=kind.partitionable,
                resources={name: amounts[name][index] for name in totals},
                devices=own,
                disk_kib=disk if isinstance(disk, int) else None,
                disk_share=share,
                ad={name: value for name, value in unprefixed.items() if value is not None} | ad,
                gpus=gpus,
            )
        )
    return slots


def _resources(config: Config, gpus: dict[str, Properties]) -> tuple[dict[str, int], dict[str, list[str]]]:
    memory = int(_at_least(config, "MEMORY", 1, None) or config.integer("DETECTED_MEMORY") or 0)
    reserved = int(_at_least(config, "RESERVED_MEMORY", 0, 0) or 0)
    if reserved >= memory:
        cause = f"RESERVED_MEMORY leaves nothing of the machine's {memory} MiB"
        raise FormatError(cause, config.location("RESERVED_MEMORY"))
    cpus = int(_at_least(config, "NUM_CPUS", 0, 0) or config.integer("DETECTED_CPUS_LIMIT") or 1)
    totals = {"Cpus": cpus, "Memory": memory - reserved}
    devices: dict[str, list[str]] = {}
    defined = [found[1] for d in config.macros.definitions() if (found := _RESOURCE.fullmatch(d.name))]
    for name in _listed(config, "MACHINE_RESOURCE_NAMES") or defined:
        setting = f"MACHINE_RESOURCE_{name}"
        if name.lower() in ("cpus", "memory", "disk", "swap"):
            raise FormatError(
                f"{name} is not a custom resource; set NUM_CPUS, MEMORY or DISK", config.location(setting)
            )
        name = "GPUs" if name.lower() == "gpus" else name
        words = [word.strip('"') for word in config.words(setting)]
        if not words:
            continue
        are_ids = all(re.fullmatch(r"[\w/][\w/:.-]*", word) for word in words)
        if are_ids and (len(words) > 1 or not re.fullmatch(r"[\d.]+", words[0])):
            devices[name], totals[name] = words, len(words)
            continue
        totals[name] = int(_at_least(config, setting, 0, 0) or 0)
        if name == "GPUs":
            if totals[name] > MAX_DEVICES:
                raise FormatError(f"{setting} must be at most {MAX_DEVICES}", config.location(setting))
            devices[name] = [*gpus, *(f"CUDA{index}" for index in range(len(gpus), totals[name]))][
                : totals[name]
            ]
    if gpus and "GPUs" not in totals:
        devices["GPUs"], totals["GPUs"] = list(gpus), len(gpus)
    return totals, devices


def _slot_types(config: Config, totals: dict[str, int]) -> Iterator[_SlotType]:
    """One for each slot."""
    numbers = sorted({int(found[1]) for name in config.assigned() if (found := _SLOT_TYPE.fullmatch(name))})
    count = 0
    for number in numbers:
        setting, counter = f"SLOT_TYPE_{number}", f"NUM_SLOTS_TYPE_{number}"
        partitionable = bool(config.boolean(f"{setting}_PARTITIONABLE"))
        asks = _asks(config, setting, totals)
        repeats = _slot_count(config, counter, count)
        count += repeats
        yield from [_SlotType(number, setting if asks else counter, partitionable, asks)] * repeats
    if not count:
        static = _slot_count(config, "NUM_SLOTS", 0)
        yield from [_SlotType(0, "NUM_SLOTS", not static, {})] * (static or 1)


def _slot_count(config: Config, setting: str, so_far: int) -> int:
    count = int(_at_least(config, setting, 0, 0) or 0)
    if so_far + count > MAX_SLOTS:
        raise FormatError(f"{setting} makes more than {MAX_SLOTS:,} slots", config.location(setting))
    return count


def _asks(config: Config, setting: str, totals: dict[str, int]) -> dict[str, int | Fraction]:
    """Reads `cpus=2, ram=25%, 1/8`, where a share without a name is for all that is not named."""
    custom = {name.lower(): name for name in totals}
    named: dict[str, int | Fraction | None] = {}
    rest = None
    for item in re.split(r"[,\n]|\s(?=\w+\s*=)", config.get(setting) or ""):
        word, equals, text = (part.strip() for part in item.rpartition("="))
        name = custom.get(word.lower()) or _STANDARD_RESOURCES.get(word[:1].lower())
        try:
            if equals and name is None:
                raise FormatError(f"the machine has no resource {excerpt(word)}")
            if name is not None:
                named[name] = _amount(text, name)
            elif text and isinstance(rest := _amount(text, ""), int):
                raise FormatError(f"{excerpt(text)} needs a name, as in cpus={text}, or must be a share")
        except FormatError as error:
            raise FormatError(f"{setting}: {error.cause}", config.location(setting)) from None
    return {name: ask for name in (*totals, "Disk") if (ask := named.get(name, rest)) is not None}


def _amount(text: str, resource: str) -> int | Fraction | None:
    if text.lower() == "auto":
        return None
    found = _AMOUNT.fullmatch(text)
    if found is None or (found[4] and resource not in ("Memory", "Disk", "Swap")):
        raise FormatError(f"{excerpt(text)} is not an amount, a fraction, a percentage or auto")
    number, percent, divisor, unit = Fraction(found[1]), *found.groups()[1:]
    if percent or divisor:
        return number / int(divisor or 100)
    if unit:
        number *= Fraction(1024) ** ("kmgt".index(unit.lower()) - (resource == "Memory"))
    return int(number)


def _divide(config: Config, name: str, total: int, types: list[_SlotType]) -> list[int]:
    least = 1 if name in ("Cpus", "Memory") else 0
    asks = [kind.asks.get(name) for kind in types]
    fixed = [ask if ask is None or isinstance(ask, int) else max(least, int(ask * total)) for ask in asks]
    left = total - sum(amount or 0 for amount in fixed)
    even = max(least, left // max(1, fixed.count(None)))
    amounts = [even if amount is None else amount for amount in fixed]
    if sum(amounts) > total:
        cause = f"the slots need {sum(amounts):,} {name}, and the machine has {total:,}"
        raise FormatError(cause, config.location(types[-1].setting))
    # Fewer devices than slots: the first slots get one each, so that none goes unused.
    spare = total - sum(amounts) if name not in ("Cpus", "Memory") else 0
    for index in [index for index, amount in enumerate(fixed) if amount is None][:spare]:
        amounts[index] += 1
    return amounts


def _disk_shares(config: Config, types: list[_SlotType]) -> list[float]:
    asks = [kind.asks.get("Disk") for kind in types]
    left = 1 - sum((ask for ask in asks if isinstance(ask, Fraction)), Fraction(0))
    if left < 0:
        raise FormatError("the slots' shares of Disk add up to over 100%", config.location(types[-1].setting))
    return [
        float(left / asks.count(None) if ask is None else 0 if isinstance(ask, int) else ask) for ask in asks
    ]


def _cron(config: Config, name: str) -> CronSettings:
    base = f"STARTD_CRON_{name}_"

    def bad(part: str, cause: str) -> FormatError:
        location = config.location(base + part) or config.location("STARTD_CRON_JOBLIST")
        return FormatError(f"{base}{part} {cause}", location)

    def text(part: str) -> str:
        return (config.get(base + part) or "").strip()

    def new_syntax(part: str) -> str | None:
        value = text(part)
        return value[1:-1].replace('""', '"') if len(value) > 1 and value[0] == '"' == value[-1] else None

    if not text("EXECUTABLE"):
        raise bad("EXECUTABLE", f"is not set, though STARTD_CRON_JOBLIST lists {name}")
    mode = _CRON_MODES.get(text("MODE").lower() or "periodic")
    if mode is None:
        raise bad("MODE", f"must be Periodic, WaitForExit or OneShot, not {excerpt(text('MODE'))}")
    period = _PERIOD.fullmatch(text("PERIOD") or "0")
    if period is None or (mode == "periodic" and not float(period[1])):
        raise bad("PERIOD", "must be a time such as 30s, 5m or 1h")
    if not all(word.isdecimal() and len(word) < 10 for word in config.words(base + "SLOTS")):
        raise bad("SLOTS", "must list slot numbers")
    part = "ARGS"
    try:
        arguments = text(part).split() if (quoted := new_syntax(part)) is None else split_arguments(quoted)
        part = "ENV"
        environment = split_environment(new_syntax(part) or text(part).replace(";", " "))
    except FormatError as error:
        raise bad(part, f"cannot be read: {error.cause}") from None
    return CronSettings(
        name=name,
        command=[_path(config, text("EXECUTABLE")), *arguments],
        mode=mode,
        period_seconds=float(period[1]) * {"m": 60, "h": 3600}.get(period[2].lower(), 1),
        prefix=text("PREFIX"),
        slots=[int(word) for word in config.words(base + "SLOTS")],
        environment=environment,
        cwd=_path(config, text("CWD")) if text("CWD") else None,
        kill_when_late=bool(config.boolean(base + "KILL")),
        rerun_on_reconfig=bool(config.boolean(base + "RECONFIG_RERUN")),
        signal_on_reconfig=bool(config.boolean(base + "RECONFIG")),
    )
