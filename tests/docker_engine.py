"""A private Docker engine, from Debian's packages, in network and mount namespaces of its own.

    with DockerEngine() as engine:                # skips the test where that cannot be
        engine.docker("run", engine.busybox_image(), "true")

No image is pulled. Its containers reach nothing outside its network; `engine.inside` runs a command in there.
"""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pytest

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "roost" / "test-programs"
_PACKAGES = ("docker.io", "containerd", "runc", "tini", "busybox-static", "debootstrap")
_START_SECONDS = 90
_NAMESPACE = 'mount -t tmpfs tmpfs /run && ip link set lo up && exec "$@"'


def _run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def cached(name, make):
    """A folder that `make` fills once for all runs."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / name).exists():
            shutil.rmtree(draft := CACHE / f"{name}.new", ignore_errors=True)
            draft.mkdir()
            make(draft)
            draft.rename(CACHE / name)
    return CACHE / name


def debian_packages(name, packages):
    """The root under which they are unpacked. Nothing is installed."""
    if not shutil.which("apt-get"):
        pytest.skip("needs Debian's packages")

    def unpack(root):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "partial").mkdir()
            apt = ["apt-get", f"-oDir::State::Lists={folder}", "-oDir::Cache::pkgcache="]
            apt += ["-oDir::Cache::srcpkgcache=", "-oAcquire::Languages=none"]
            subprocess.run([*apt, "update"], capture_output=True)
            _run(*apt, "download", *packages, cwd=folder)
            for package in Path(folder).glob("*.deb"):
                _run("dpkg", "-x", package, root)

    return cached(name, unpack)


def busybox_root():
    """A root file system with a shell and the usual commands."""
    programs = debian_packages("docker", _PACKAGES)

    def fill(root):
        for folder in ("bin", "etc", "tmp", "proc", "sys", "dev"):
            (root / folder).mkdir()
        (root / "tmp").chmod(0o1777)
        shutil.copy(next(programs.glob("**/bin/busybox")), root / "bin")
        for name in set(_run(root / "bin/busybox", "--list").split()) - {"busybox"}:
            (root / "bin" / name).symlink_to("busybox")
        (root / "etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        (root / "etc/group").write_text("root:x:0:\n")
        (root / "etc/image-name").write_text("busybox\n")

    return cached("busybox", fill)


def debian_root(packages=(), release=None):
    """A minimal root of Debian, by default this machine's release. The first call takes a minute."""
    programs = debian_packages("docker", _PACKAGES)

    def fill(root):
        fields = "$(REPO_URI) $(RELEASE)"
        targets = _run("apt-get", "indextargets", "--no-release-info", "--format", fields).splitlines()
        mirror, suite = next(line.split() for line in targets if line.split()[0].endswith("/debian/"))
        included = [f"--include={','.join(packages)}"] if packages else []
        command = [
            programs / "usr/sbin/debootstrap",
            "--variant=minbase",
            *included,
            release or suite,
            root,
            mirror,
        ]
        variables = os.environ | {"DEBOOTSTRAP_DIR": str(programs / "usr/share/debootstrap")}
        _run("unshare", "--mount", *command, env=variables)

    return cached("-".join([release or "debian", *sorted(packages)]), fill)


def own_cgroups(name):
    """Where a cgroup of this name beneath our own would be, in each hierarchy."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for mount in controllers.removeprefix("name=").split(",") if controllers else ("unified", ""):
            yield Path("/sys/fs/cgroup", mount, path.lstrip("/"), name)


def remove_cgroups(name):
    for top in own_cgroups(name):
        for folder, _, _ in os.walk(top, topdown=False):
            with suppress(OSError):
                os.rmdir(folder)


class DockerEngine:
    def __enter__(self):
        if os.geteuid() or subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
            pytest.skip("a private Docker engine needs root, and namespaces")
        programs = debian_packages("docker", _PACKAGES)
        self.folder = Path(tempfile.mkdtemp(prefix="roost-docker-"))
        self.host = f"unix://{self.folder}/docker.sock"
        self.client = str(programs / "usr/bin/docker")
        path = f"{programs}/usr/bin:{programs}/usr/sbin:{os.environ['PATH']}"
        # What a client needs in order to use this engine.
        self.variables = {"DOCKER_HOST": self.host, "DOCKER_CONFIG": str(self.folder / "client")}
        settings = {
            "hosts": [self.host],
            "data-root": str(self.folder / "data"),
            "exec-root": str(self.folder / "exec"),
            "pidfile": str(self.folder / "pid"),
            "deprecated-key-path": str(self.folder / "key.json"),
            # A relative one lies beneath the engine's own.
            "cgroup-parent": self.folder.name,
            "iptables": False,
            "ip-masq": False,
        }
        (self.folder / "daemon.json").write_text(json.dumps(settings))
        command = ["unshare", "--net", "--mount", "sh", "-c", _NAMESPACE, "sh", "dockerd"]
        with open(self.folder / "log", "w") as log:
            self.process = subprocess.Popen(
                [*command, "--config-file", self.folder / "daemon.json"],
                env=os.environ | {"PATH": path},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        # Put before a command, to run it in the engine's network.
        self.inside = ["nsenter", f"--net=/proc/{self.process.pid}/ns/net"]
        deadline = time.monotonic() + _START_SECONDS
        while subprocess.run([self.client, "-H", self.host, "info"], capture_output=True).returncode:
            if self.process.poll() is not None or time.monotonic() > deadline:
                said = (self.folder / "log").read_text()[-3000:]
                self.__exit__()
                raise AssertionError(f"the Docker engine did not start:\n{said}")
            time.sleep(0.2)
        return self

    def __exit__(self, *_):
        try:
            if self.process.poll() is None and (left := self.docker("ps", "--all", "--quiet").split()):
                self.docker("rm", "--force", *left)
        finally:
            self.process.terminate()
            self.process.wait(_START_SECONDS)
            remove_cgroups(self.folder.name)
            shutil.rmtree(self.folder, ignore_errors=True)

    def docker(self, *arguments, **options):
        """What the command prints. It must succeed."""
        return _run(self.client, *arguments, env=os.environ | self.variables, **options)

    def import_image(self, root, name):
        with subprocess.Popen(["tar", "-C", root, "-c", "."], stdout=subprocess.PIPE) as tar:
            path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
            self.docker("import", "--change", path, "-", name, stdin=tar.stdout)
        return name

    def busybox_image(self):
        return self.import_image(busybox_root(), "roost-test/busybox")

    def debian_image(self, *packages):
        return self.import_image(debian_root(packages), "roost-test/debian")
