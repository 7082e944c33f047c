"""Finding out what this machine has for its jobs, and saying so in its ad. All of it may block."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import structlog

from roost import classad
from roost.formats.settings.tools import ToolSettings
from roost.formats.submit.values import words
from roost.wire.jobs import Attributes
from roost.wire.starter import Equipment, Plugin, Volume

_PROBE_SECONDS = 20
_OWN_SCHEMES = ("file", "http", "https")
_DOCKER_SOCKET = "/var/run/docker.sock"
_CGROUPS = Path("/sys/fs/cgroup")
# A cgroup that hands controllers to its children may have no processes itself.
_DAEMONS = "daemons"
_ADVERTISED_FLAGS = ("avx", "avx2", "avx512_vnni", "avx512dq", "avx512f", "sse4_1", "sse4_2", "ssse3")
# What each level of x86-64 needs of a processor.
_LEVELS = {
    4: "avx512bw avx512cd avx512dq avx512f avx512vl",
    3: "abm avx avx2 bmi1 bmi2 f16c fma movbe xsave",
    2: "cx16 lahf_lm popcnt sse4_1 sse4_2 ssse3",
    1: "lm",
}

log = structlog.get_logger()


class Survey(NamedTuple):
    equipment: Equipment
    ad: Attributes
    # The folder under which starters make their cgroups; empty for none.
    cgroup: str


def survey(tools: ToolSettings) -> Survey:
    ad = processor_ad(Path("/proc/cpuinfo").read_text(errors="replace"))
    plugins = {scheme: plugin for path in tools.plugins for scheme, plugin in _plugin(path, ad).items()}
    ad["HasFileTransferPluginMethods"] = ",".join(sorted({*_OWN_SCHEMES, *plugins}))
    engine, is_podman = _engine(tools, ad)
    apptainer = _apptainer(tools, ad)
    if engine or apptainer:
        ad |= {"HasContainer": True, "HasDockerURL": True}
    cgroup = claim_cgroup(tools.cgroup) if tools.limits_memory else ""
    ad["MemoryLimitBy"] = "cgroup" if cgroup else "measurement" if tools.limits_memory else "nothing"
    equipment = Equipment(
        plugins=plugins,
        cache_bytes=tools.cache_mb << 20,
        java=_java(tools.java, ad),
        engine=engine,
        is_podman=is_podman,
        engine_arguments=tools.engine_arguments,
        under_init=tools.under_init,
        volumes=[Volume(v.mapping, v.condition) for v in tools.volumes if v.condition is not None],
        networks=tools.networks,
        apptainer=apptainer,
        apptainer_arguments=tools.apptainer_arguments,
        binds=tools.binds,
    )
    return Survey(equipment, ad, cgroup)


def processor_ad(cpuinfo: str) -> Attributes:
    lines = (line.partition(":") for line in cpuinfo.partition("\n\n")[0].splitlines())
    facts = {name.strip(): text.strip() for name, _, text in lines}
    flags = set(facts.get("flags", "").split())
    ad: Attributes = {f"has_{flag}": True for flag in _ADVERTISED_FLAGS if flag in flags}
    if levels := [level for level, needed in _LEVELS.items() if flags.issuperset(needed.split())]:
        ad["Microarch"] = f"x86_64-v{max(levels)}"
    numbers = {"CpuFamily": facts.get("cpu family", ""), "CpuModelNumber": facts.get("model", "")}
    return ad | {name: int(text) for name, text in numbers.items() if text.isdecimal()}


def _output(*command: str) -> str | None:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PROBE_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-300:]
        log.warning("cannot use a program", program=command[0], cause=said or str(error))
        return None
    return done.stdout.decode(errors="replace").strip()


def _located(name: str) -> str:
    return os.path.abspath(found) if name and (found := shutil.which(name)) else ""


def _plugin(path: str, ad: Attributes) -> dict[str, Plugin]:
    try:
        lines = (line.partition("=") for line in (_output(path, "-classad") or "").splitlines())
        said = classad.ClassAd((name.strip(), classad.parse(text)) for name, equals, text in lines if equals)
    except classad.ParseError as error:
        log.warning("cannot use a program", program=path, cause=str(error))
        return {}
    ad |= {name: said[name] for name in words(str(said.get("StartdAttrs", ""))) if name in said}
    plugin = Plugin(_located(path), said.get("MultipleFileSupport") is True)
    return dict.fromkeys(words(str(said.get("SupportedMethods", "")).lower()), plugin)


def _engine(tools: ToolSettings, ad: Attributes) -> tuple[list[str], bool]:
    # Many machines have Docker's client and no engine, and asking would slow every start.
    has_engine = tools.docker != ["docker"] or "DOCKER_HOST" in os.environ or os.path.exists(_DOCKER_SOCKET)
    for command in (tools.docker if has_engine else [], tools.podman):
        if not command or not (program := _located(command[0])):
            continue
        client = [program, *command[1:]]
        if _output(*client, "info") is not None and (version := _output(*client, "--version")):
            ad |= {"HasDocker": True, "DockerVersion": version, "DockerNetworks": ",".join(tools.networks)}
            ad |= {f"HasDockerVolume{volume.name}": True for volume in tools.volumes}
            return client, "podman" in version.lower()
    return [], False


def _apptainer(tools: ToolSettings, ad: Attributes) -> str:
    for program in filter(None, map(_located, tools.apptainers)):
        if version := _output(program, "--version"):
            ad |= dict.fromkeys(("HasSingularity", "HasApptainer", "HasSIF", "HasSandboxImage"), True)
            ad["SingularityVersion"] = version
            return program
    return ""


def _java(name: str, ad: Attributes) -> str:
    if program := _located(name):
        ad["HasJava"] = True
        # Asking Java itself takes as long as starting the pool.
        with suppress(OSError):
            release = (Path(program).resolve().parents[1] / "release").read_text()
            if version := re.search(r'^JAVA_VERSION="(.*)"', release, re.MULTILINE):
                ad["JavaVersion"] = version[1]
    return program


def claim_cgroup(named: str | None) -> str:
    """Only a cgroup that an admin has named, or that systemd has delegated, is touched."""
    folder = _delegated_cgroup() if named is None else _CGROUPS / named if named else None
    try:
        if folder is None or "memory" not in (offered := (folder / "cgroup.controllers").read_text().split()):
            return ""
        (folder / _DAEMONS).mkdir(exist_ok=True)
        for pid in (folder / "cgroup.procs").read_text().split():
            with suppress(ProcessLookupError):
                (folder / _DAEMONS / "cgroup.procs").write_text(pid)
        (folder / "cgroup.subtree_control").write_text("+memory +cpu" if "cpu" in offered else "+memory")
    except OSError as error:
        log.warning("limiting memory by measurement, and not by cgroup", cause=str(error))
        return ""
    return str(folder)


def _delegated_cgroup() -> Path | None:
    with suppress(OSError):
        own = _CGROUPS / Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        own = own.parent if own.name == _DAEMONS else own
        if {"user.delegate", "trusted.delegate"}.intersection(os.listxattr(own)):
            return own
    return None
