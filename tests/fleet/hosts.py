"""Hosts of the test's own making. Each has its own network, name, accounts and /home, and sees no other's."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

import roost.wire
from tests.pools import RealPool, is_alive, until

ACCOUNTS = {"alice": 61001, "bob": 61002}
_SUBNET = "10.213.0"
# What the accounts must be able to read, wherever it has been put.
_PROGRAMS = (Path(sys.base_prefix), Path(sys.prefix), Path(roost.wire.__file__).parents[3])


def _sh(prefix, script):
    done = subprocess.run([*prefix, "sh", "-ec", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


class _Namespaces:
    def __init__(self):
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._holder.stdout.readline()
        self.pid = self._holder.pid
        self.prefix = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]

    def sh(self, script):
        return _sh(self.prefix, script)

    def processes(self):
        ours, found = os.readlink(f"/proc/{self.pid}/ns/net"), []
        for process in psutil.process_iter():
            with suppress(OSError):
                if process.pid != self.pid and os.readlink(f"/proc/{process.pid}/ns/net") == ours:
                    found.append(process)
        return found

    def kill(self):
        while found := [process for process in self.processes() if is_alive(process.pid)]:
            for number in (signal.SIGSTOP, signal.SIGKILL):
                for process in found:
                    with suppress(psutil.NoSuchProcess):
                        process.send_signal(number)

    def close(self):
        self.kill()
        self._holder.communicate()


class Host(_Namespaces):
    def __init__(self, name, number, folder, switch):
        super().__init__()
        self.name, self.address, self.disk = name, f"{_SUBNET}.{number}", folder / name
        for account, uid in {"root": 0, **ACCOUNTS}.items():
            (self.disk / account).mkdir(parents=True, mode=0o700)
            os.chown(self.disk / account, uid, uid)
        self.disk.chmod(0o755)
        added = {
            "passwd": [f"{name}:x:{uid}:{uid}::/home/{name}:/bin/sh" for name, uid in ACCOUNTS.items()],
            "group": [f"{name}:x:{uid}:" for name, uid in ACCOUNTS.items()],
            "hosts": [f"{self.address} {name}"],
        }
        for file, lines in added.items():
            (self.disk / file).write_text(Path("/etc", file).read_text() + "\n".join(["", *lines, ""]))
            self.sh(f"mount --bind {shlex.quote(str(self.disk / file))} /etc/{file}")
        switch.sh(f"ip link add port{number} type veth peer eth0 netns {self.pid}")
        switch.sh(f"ip link set port{number} master br0 up")
        self.sh(f"hostname {name}; ip link set lo up; ip link set eth0 up")
        self.sh(f"ip address add {self.address}/24 dev eth0")
        self._mount_home_and_programs()

    def account(self, name):
        return Account(self, name)

    def cut_off(self):
        chain = "type filter hook {} priority 0; policy drop; {} lo accept"
        rules = (
            f"chain i {{ {chain.format('input', 'iif')}; }}; chain o {{ {chain.format('output', 'oif')}; }}"
        )
        self.sh(f"echo 'table inet cut {{ {rules}; }}' | nft -f -")

    def reconnect(self):
        self.sh("nft delete table inet cut")

    def lose_power(self):
        """Its peers are told nothing."""
        self.cut_off()
        self.kill()

    def _mount_home_and_programs(self):
        wanted = {self.disk: Path("/home"), **{path.resolve(): path.resolve() for path in _PROGRAMS}}
        script = ["mount -t tmpfs -o mode=755 none /mnt"]
        script += [
            f"mkdir /mnt/{n}; mount --bind {shlex.quote(str(path))} /mnt/{n}" for n, path in enumerate(wanted)
        ]
        private = {up for path in wanted.values() for up in path.parents if not up.stat().st_mode & 0o001}
        script += [
            f"mkdir -p {up}; mount -t tmpfs -o mode=755 none {up}" for up in map(_quoted, sorted(private))
        ]
        script += [
            f"mkdir -p {at}; mount --bind /mnt/{n} {at}" for n, at in enumerate(map(_quoted, wanted.values()))
        ]
        self.sh("umask 022; " + "; ".join(script))


def _quoted(path):
    return shlex.quote(str(path))


class Account(RealPool):
    """One account on one host. `work` is its home folder, as the test sees it."""

    def __init__(self, host, name):
        self.host, self.name, uid = host, name, ACCOUNTS.get(name, 0)
        self.work = host.disk / name
        self.home = self.work / "roost"
        identity = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
        self.prefix = [*host.prefix, *identity, "env", f"--chdir=/home/{name}"]
        self.environment = {
            "PATH": "/usr/bin:/bin:/usr/sbin",
            "HOME": f"/home/{name}",
            "ROOST_HOME": f"/home/{name}/roost",
            "ROOST_NATS_SERVER": "/home/nats-server",
            "_CONDOR_DOCKER": "",
            "_CONDOR_PODMAN": "",
        }

    def write(self, name, text):
        path = super().write(name, text)
        os.chown(path, *[ACCOUNTS.get(self.name, 0)] * 2)
        return path

    def join(self, admin, kind, *flags):
        name = self.name if kind == "user" else self.host.name
        token = admin.json(kind, "add", name, *flags)["token"]
        self.roost("join", *["--execute", "/home/execute"] * (kind == "worker"), input=token)
        return self

    def queue(self, text):
        """Submits these commands, and gives the cluster."""
        self.write("job.sub", text + "\n")
        return self.json("submit", "job.sub")["cluster"]

    def ads(self, job):
        return self.json("q", job) or self.json("history", job)

    def until_running(self, job, count=1):
        """The machine of its first job."""
        until(
            lambda: (
                sum("JobCurrentStartDate" in ad and ad["JobStatus"] == 2 for ad in self.ads(job)) >= count
            ),
            60,
        )
        return self.ads(job)[0]["RemoteHost"].rpartition("@")[2]


class Fleet:
    def __init__(self, folder, nats_server):
        self._folder, self._nats_server = folder, nats_server
        self._switch = _Namespaces()
        self._switch.sh("ip link add br0 type bridge; ip link set br0 up")
        self.hosts = {}

    def host(self, name):
        host = self.hosts[name] = Host(name, len(self.hosts) + 1, self._folder, self._switch)
        shutil.copy(self._nats_server, host.disk / "nats-server")
        return host

    def sleepers(self, seconds):
        """Each process of `sleep SECONDS`, by host."""
        found = []
        for name, host in self.hosts.items():
            for process in host.processes():
                with suppress(psutil.Error):
                    found += [(name, process)] * (process.cmdline()[1:] == [str(seconds)])
        return found

    def close(self):
        for namespaces in (*self.hosts.values(), self._switch):
            namespaces.close()
        for log in self._folder.glob("*/*/roost/**/logs/*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()[-4000:]
