"""Facts about this machine and process, each found when it is first asked for. None needs DNS."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache

# Imports are local throughout: every command loads a configuration, and few read any of these.

_ARCHITECTURES = {"x86_64": "X86_64", "amd64": "X86_64", "i386": "INTEL", "i686": "INTEL", "arm64": "aarch64"}
_SYSTEMS = {"linux": "LINUX", "darwin": "macOS", "win32": "WINDOWS"}
_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "AmazonLinux",
    "centos": "CentOS",
    "opensuse-leap": "openSUSE",
    "rhel": "RedHat",
    "scientific": "SL",
    "sles": "SLES",
}


def _uname(field: str) -> str:
    if hasattr(os, "uname"):
        return str(getattr(os.uname(), field))
    import platform

    return str(getattr(platform.uname(), {"sysname": "system", "nodename": "node"}.get(field, field)))


def _cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _physical_cpus() -> int:
    import psutil

    return min(psutil.cpu_count(logical=False) or _cpus(), _cpus())


def _memory_mb() -> int:
    import psutil

    return psutil.virtual_memory().total >> 20


def _username() -> str:
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container started with an id that has no account
        return str(os.getuid())


def _condor_home() -> str:
    home = os.path.expanduser("~condor")
    return "" if home.startswith("~") else home


def _address(*versions: int) -> str:
    """The most public address of any interface, preferring the earlier IP version among equals."""
    import ipaddress
    import socket

    import psutil

    addresses = [
        ipaddress.ip_address(entry.address.partition("%")[0])
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family in (socket.AF_INET, socket.AF_INET6)
    ]
    usable = [address for address in addresses if address.version in versions]
    usable.sort(key=lambda a: (a.is_loopback, a.is_link_local, a.is_private, versions.index(a.version)))
    return str(usable[0]) if usable else ""


@cache
def _release() -> tuple[str, str, int, int]:
    """The operating system's short name, long name, and major and minor version."""
    import platform
    import re

    name = long_name = _SYSTEMS.get(sys.platform, sys.platform.upper())
    version = platform.mac_ver()[0] or _uname("release")
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        name = _DISTRIBUTIONS.get(release["ID"], release["ID"].capitalize())
        long_name, version = release["PRETTY_NAME"], release.get("VERSION_ID", "")
    major, minor, *_ = *map(int, re.findall(r"\d+", version)), 0, 0
    return name, long_name, major, minor


DETECTORS: dict[str, Callable[[], object]] = {
    "arch": lambda: _ARCHITECTURES.get(_uname("machine").lower(), _uname("machine")),
    "condorisadmin": lambda: str(_username() == "root").lower(),
    "detected_cores": _cpus,
    "detected_memory": _memory_mb,
    "detected_physical_cpus": _physical_cpus,
    "full_hostname": lambda: _uname("nodename"),
    "hostname": lambda: _uname("nodename").partition(".")[0],
    "ip_address": lambda: _address(4, 6),
    "ip_address_is_ipv6": lambda: str(":" in _address(4, 6)).lower(),
    "ipv4_address": lambda: _address(4),
    "ipv6_address": lambda: _address(6),
    "islinux": lambda: str(sys.platform == "linux").lower(),
    "iswindows": lambda: str(sys.platform == "win32").lower(),
    "opsys": lambda: _SYSTEMS.get(sys.platform, sys.platform.upper()),
    "opsyslongname": lambda: _release()[1],
    "opsysmajorver": lambda: _release()[2],
    "opsysname": lambda: _release()[0],
    "opsysver": lambda: _release()[2] * 100 + _release()[3],
    "pid": os.getpid,
    "ppid": os.getppid,
    "real_gid": lambda: os.getgid() if hasattr(os, "getgid") else "",
    "real_uid": lambda: os.getuid() if hasattr(os, "getuid") else "",
    "tilde": _condor_home,
    "username": _username,
    "utsname_machine": lambda: _uname("machine"),
    "utsname_nodename": lambda: _uname("nodename"),
    "utsname_release": lambda: _uname("release"),
    "utsname_sysname": lambda: _uname("sysname"),
    "utsname_version": lambda: _uname("version"),
}
