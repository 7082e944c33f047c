"""Finds a nats-server that syncs before it acknowledges, or fetches one without root."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from roost.wire.errors import RoostError

LEAST_VERSION = (2, 10, 27)
_LEAST = ".".join(map(str, LEAST_VERSION))
_LEAKY_VERSIONS = (((2, 11, 0), (2, 11, 15)), ((2, 12, 0), (2, 12, 6)))
# The first Debian release whose build is new enough. It runs on the one before as well.
_SUITE = "trixie"
_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_FETCH_SECONDS = 300
_INSTALL_COMMANDS = {
    "micromamba": "micromamba install -c conda-forge nats-server",
    "conda": "conda install -c conda-forge nats-server",
    "dnf": "sudo dnf install nats-server",
    "apk": "sudo apk add nats-server",
    "brew": "brew install nats-server",
}
_FROM_SOURCE = "go install github.com/nats-io/nats-server/v2@latest"


def unfitness(version: str, shared: bool) -> str | None:
    """Why a nats-server of this version will not do."""
    number = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if number < LEAST_VERSION:
        return f"is not a nats-server {_LEAST} or later"
    if shared and any(first <= number < fixed for first, fixed in _LEAKY_VERSIONS):
        return f"is nats-server {version}, in which any login can reach any subject (CVE-2026-33249)"
    return None


def find_nats_server(say: Callable[[str], None], shared: bool = False) -> Path:
    if chosen := os.environ.get("ROOST_NATS_SERVER"):
        if fault := unfitness(_version(path := Path(shutil.which(chosen) or chosen).absolute()), shared):
            raise RoostError(f"ROOST_NATS_SERVER is {chosen}, which {fault}")
        return path
    cached = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "roost" / "nats-server"
    for candidate in (shutil.which("nats-server"), "/usr/sbin/nats-server", cached):
        if candidate and not unfitness(_version(Path(candidate)), shared):
            return Path(candidate).absolute()
    cause = f"Roost needs nats-server {_LEAST} or later, and none is on PATH"
    if shutil.which("apt-get"):
        say(f"Fetching Debian's nats-server into {cached.parent} ...")
        try:
            _fetch(cached, shared)
            return cached
        except (OSError, subprocess.SubprocessError, RoostError) as error:
            cause += f"; fetching it failed: {getattr(error, 'stderr', None) or error}".rstrip()
    command = next((line for tool, line in _INSTALL_COMMANDS.items() if shutil.which(tool)), _FROM_SOURCE)
    raise RoostError(f"{cause}\nInstall it with `{command}`, or name one in ROOST_NATS_SERVER.")


def _version(path: Path) -> str:
    try:
        return _run(str(path), "--version").partition("nats-server: v")[2].strip()
    except (OSError, subprocess.SubprocessError):
        return ""


def _fetch(destination: Path, shared: bool) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent) as folder:
        Path(folder, "lists", "partial").mkdir(parents=True)
        options = [
            f"-oDir::State::Lists={folder}/lists",
            "-oDir::Cache::pkgcache=",
            "-oDir::Cache::srcpkgcache=",
        ]
        # Without a Debian mirror, as on Ubuntu, the system's own sources may have a new enough build.
        if mirror := _debian_mirror():
            Path(folder, "sources.list").write_text(f"deb [signed-by={_KEYRING}] {mirror} {_SUITE} main\n")
            options += [f"-oDir::Etc::sourcelist={folder}/sources.list", "-oDir::Etc::sourceparts=/dev/null"]
        _run("apt-get", *options, "-oAcquire::Languages=none", "--error-on=any", "update")
        _run("apt-get", *options, "download", "nats-server", cwd=folder)
        _run("dpkg", "-x", *map(str, Path(folder).glob("*.deb")), folder)
        program = Path(folder, "usr", "sbin", "nats-server")
        if fault := unfitness(_version(program), shared):
            raise RoostError(f"this system's build {fault}")
        program.replace(destination)


def _debian_mirror() -> str | None:
    if not _KEYRING.exists() or "ubuntu" in Path("/etc/os-release").read_text().lower():
        return None
    targets = _run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)")
    mirrors = [line.split()[0] for line in targets.splitlines() if "security" not in line]
    return next(
        (uri for uri in mirrors if uri.rstrip("/").endswith("/debian")), mirrors[0] if mirrors else None
    )


def _run(*command: str, cwd: str | None = None) -> str:
    return subprocess.run(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=True,
        timeout=_FETCH_SECONDS,
    ).stdout
