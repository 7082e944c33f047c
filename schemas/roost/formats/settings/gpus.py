"""The machine's NVIDIA GPUs, as nvidia-smi tells them, and the attributes by which jobs choose among them."""

import csv
import os
import re
import shutil
from collections.abc import Mapping
from functools import cache

from roost.classad import Attribute, Expr, unparse

Properties = dict[str, Attribute]

_SECONDS = 30
_COLUMNS = "index,uuid,name,memory.total,pci.bus_id,driver_version"


@cache
def discover_gpus() -> dict[str, Properties]:
    """By UUID, in nvidia-smi's order. A CUDA_VISIBLE_DEVICES that the daemons have narrows them."""
    if (program := shutil.which("nvidia-smi")) is None:
        return {}
    # Drivers before 510 do not know the last column.
    table = _query(program, f"{_COLUMNS},compute_cap") or _query(program, _COLUMNS)
    cuda = re.search(r"CUDA Version\s*:\s*(\d+)\.(\d+)", _run(program)) if table else None
    found = {}
    for index, uuid, name, memory, bus, driver, *capability in (row for row in table if len(row) >= 6):
        own: Properties = {"DeviceName": name, "DeviceUuid": uuid.removeprefix("GPU-"), "DevicePciBusId": bus}
        own |= {"NvidiaDriver": driver, "Index": int(index)}
        if memory.isdecimal():
            own["GlobalMemoryMb"] = int(memory)
        if capability and re.fullmatch(r"\d+\.\d+", capability[0]):
            own["Capability"] = float(capability[0])
        if cuda:
            own["DriverVersion"] = float(f"{cuda[1]}.{cuda[2]}")
            own["MaxSupportedVersion"] = 1000 * int(cuda[1]) + 10 * int(cuda[2])
        found[uuid] = own
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return found
    named = {identify(word.strip(), found) for word in visible.split(",")}
    return {uuid: properties for uuid, properties in found.items() if uuid in named}


def identify(name: str, found: Mapping[str, Properties]) -> str | None:
    """The UUID of `CUDA0`, `0` or `GPU-` with the first part of one."""
    for uuid, properties in found.items():
        if name.removeprefix("CUDA") == str(properties["Index"]) or (len(name) > 4 and uuid.startswith(name)):
            return uuid
    return None


def gpu_attributes(devices: Mapping[str, Properties]) -> Properties:
    """Where a slot's GPUs differ, `GPUs_*` and `CUDA*` have the least of a number and lack a name."""
    ad: Properties = {}
    nested = []
    for number, (device, properties) in enumerate(devices.items()):
        fields = "; ".join(
            f"{name} = {unparse(value)}" for name, value in ({"Id": device} | properties).items()
        )
        nested.append(f"[ {fields} ]")
        ad["GPUs_" + re.sub(r"\W", "_", device)] = Expr(nested[-1])
        ad |= {f"CUDA{number}{name}": value for name, value in properties.items()}
    for name in next(iter(devices.values()), {}).keys() - {"Index"}:
        values = [properties.get(name) for properties in devices.values()]
        numbers = [value for value in values if isinstance(value, int | float)]
        shared = min(numbers) if len(numbers) == len(values) else values[0] if len(set(values)) == 1 else None
        if shared is not None:
            ad[f"GPUs_{name}"] = ad[f"CUDA{name}"] = shared
    return ad | {"AvailableGPUs": Expr("{" + ", ".join(nested) + "}"), "DetectedGPUs": ", ".join(devices)}


def differ(devices: Mapping[str, Properties]) -> bool:
    return len({(own.get("DeviceName"), own.get("GlobalMemoryMb")) for own in devices.values()}) > 1


def _query(program: str, columns: str) -> list[list[str]]:
    text = _run(program, f"--query-gpu={columns}", "--format=csv,noheader,nounits")
    return [row for row in csv.reader(text.splitlines(), skipinitialspace=True) if row and row[0].isdecimal()]


def _run(*command: str) -> str:
    import subprocess

    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""
