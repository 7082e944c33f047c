"""From the name of a policy to the settings of every daemon."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from roost.formats.config import Config, load_config
from roost.formats.errors import FormatError, excerpt
from roost.formats.home import Home
from roost.formats.settings.machine import MachineSettings, read_machine_settings
from roost.formats.settings.matching import MatchSettings, read_match_settings
from roost.formats.settings.queue import QueueSettings, read_queue_settings
from roost.formats.settings.sources import home_config, last_launch
from roost.simulate.workload import room_of
from roost.wire.host import Launch
from roost.wire.simulation import Hardware

_PRESETS = {
    "defaults": {},
    "pause": {"PREEMPT_BY": "jobprio, fairshare", "PREEMPT_ACTION": "pause"},
    "kill": {"PREEMPT_BY": "jobprio, fairshare", "PREEMPT_ACTION": "vacate"},
}
# What a real machine's ad says that the policy under trial decides instead.
_OF_THE_POLICY = {"start", "rank", "is_owner", "suspend", "continue", "preempt", "kill", "slotweight"}
_OF_THE_POLICY |= {"maxjobretirementtime", "machinemaxvacatetime", "requirements"}

# Takes a subsystem, a daemon's name, and settings that have the last word.
Loader = Callable[[str, str | None, Mapping[str, str]], Config]


class Policy(NamedTuple):
    name: str
    queue: QueueSettings
    matching: MatchSettings
    machines: dict[str, MachineSettings]


def read_policy(name: str, hardware: list[Hardware]) -> Policy:
    load, machines = _loader(name), dict[str, MachineSettings]()
    for kind in hardware:
        own, room = str(kind.ad.get("Machine", "")), room_of(kind)
        size = {"NUM_CPUS": room.cores, "MEMORY": room.memory_mb, "MACHINE_RESOURCE_GPUs": room.gpus or ""}
        size |= {"RESERVED_MEMORY": 0}
        settings = read_machine_settings(load("STARTD", own or None, {n: str(v) for n, v in size.items()}))
        spelt = {attribute.lower(): attribute for attribute in settings.ad}
        real = {
            spelt.get(key, attribute): value
            for attribute, value in kind.ad.items()
            if (key := attribute.lower()) not in _OF_THE_POLICY and not key.startswith("want_")
        }
        settings = replace(settings, ad=settings.ad | real, cron=[])
        for _ in range(kind.count):
            machines[own or f"node{len(machines) + 1}"] = settings
    queue, matching = load("SCHEDD", None, {}), load("NEGOTIATOR", None, {})
    return Policy(name, read_queue_settings(queue), read_match_settings(matching), machines)


def _loader(name: str) -> Loader:
    if name in _PRESETS or Path(name).is_file():
        path, preset = (None, _PRESETS[name]) if name in _PRESETS else (Path(name), {})
        return lambda subsystem, daemon, last: load_config(
            path, overrides={**preset, **last}, environ={}, subsystem=subsystem, local_name=daemon
        )
    changes = [] if name == "current" else [part.partition("=") for part in name.split(";") if part.strip()]
    if name != "current" and not (changes and all(equals for _, equals, _ in changes)):
        known = "current, defaults, pause, kill, fifo, easy, recorded"
        raise FormatError(f"the policy {excerpt(name)} is not a file, nor KEY=VALUE, nor one of {known}")
    home = Home.locate()
    overrides = last_launch(home).overrides | {key: value for key, _, value in changes}
    return lambda subsystem, daemon, last: home_config(
        home, Launch(overrides={**overrides, **last}), subsystem, daemon
    )
