"""condor_version"""

import os
import time

from roost.condor.flags import CommandLine


def version_command(arguments: list[str]) -> int:
    flags = {"a|rch": "print only the architecture", "o|psys": "print only the operating system"}
    line = CommandLine("condor_version [FLAG]", flags, arguments)
    if line.words:
        raise line.misuse("it takes no argument")
    print("\n".join(_setting(flag.name) for flag in line.given) or version_lines())
    return 0


def version_lines() -> str:
    return f"{version()}\n{platform()}"


def version() -> str:
    """Programs compare the number, so it is that of the HTCondor whose languages Roost reads."""
    from importlib import metadata

    installed = time.strftime("%Y-%m-%d", time.gmtime(os.stat(__file__).st_mtime))
    package = f"roost-{metadata.version('roost')}"
    return f"$CondorVersion: {_setting('CONDOR_VERSION')} {installed} PackageID: {package} $"


def platform() -> str:
    return f"$CondorPlatform: {_setting('ARCH')}-{_setting('OPSYSNAME')}_{_setting('OPSYSMAJORVER')} $"


def _setting(name: str) -> str:
    from roost.formats.config import load_config

    return load_config(None, environ={}).get(name) or ""
