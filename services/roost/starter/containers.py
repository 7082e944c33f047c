"""Where a job's processes run: on the machine itself, under Apptainer, or under Docker or Podman."""

import csv
import io
import os
import pwd
import signal
import subprocess
from contextlib import suppress

from roost import classad
from roost.runtime.processes import Process, find_again, read_process
from roost.starter import account, tree
from roost.starter.environment import gpu_names
from roost.starter.job import Job, JobError
from roost.starter.spawn import NULL, Command, arguments_of, redirections, working_folder
from roost.wire.jobs import HoldCode

_ENGINE_SECONDS = 120
_NETWORKS = {"": [], "nat": [], "host": ["--network=host"], "none": ["--network=none"]}
_SHARES_PER_CORE = 100
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Kept from job to job, since reading every process of a large machine takes many milliseconds.
_STRANGERS: tree.Strangers = set()


def enclosure_of(job: Job, scratch: str) -> "Enclosure":
    if not job.image:
        return Enclosure(job, scratch)
    if job.uses_engine:
        return Engine(job, scratch)
    if not job.equipment.apptainer:
        raise JobError(HoldCode.CANNOT_START, f"{job.machine} has no container runtime that runs {job.image}")
    return Apptainer(job, scratch)


class Enclosure:
    """None but the machine."""

    def __init__(self, job: Job, scratch: str) -> None:
        self._job = job
        self._scratch = scratch
        self.cwd = working_folder(job, scratch)
        # The command that removes whatever would outlive the starter.
        self.cleanup: list[str] = []

    def prepare(self) -> int | None:
        """The pid of a child that must end, and go to `prepared`, before the job starts."""
        return None

    def prepared(self, status: int) -> None:
        pass

    def command(self) -> Command:
        return Command(arguments_of(self._job, self.cwd), self._job.environment(self._scratch, self.cwd))

    def visit(self, argv: list[str], variables: dict[str, str], terminal: bool) -> Command:
        """Runs something beside the job; by default a shell."""
        own, shell = {"PATH": _SYSTEM_PATH, "HOME": self.cwd}, "/bin/sh"
        with suppress(KeyError):
            entry = pwd.getpwuid(os.geteuid())
            own["USER"] = entry.pw_name
            shell = (
                entry.pw_shell if entry.pw_shell.endswith("sh") and os.path.exists(entry.pw_shell) else shell
            )
        return Command(
            _by_shell(argv or [shell]), own | self._job.environment(self._scratch, self.cwd) | variables
        )

    def processes(self, quickly: bool = False) -> list[Process] | None:
        """The job's own. None while they cannot be known yet."""
        return tree.descendants(strangers=_STRANGERS if quickly else None)

    def without_runtime(self, processes: list[Process]) -> list[Process]:
        """Those that get the soft signal."""
        return processes

    def finish(self, own_exit_code: int | None = None) -> bool:
        """Clears up, and says whether the job was killed for its memory."""
        return False


class _Container(Enclosure):
    def __init__(self, job: Job, scratch: str) -> None:
        super().__init__(job, scratch)
        self._inner_scratch = job.text("containertargetdir") or scratch
        self._inner_cwd = self._inner_scratch if job.sandboxed else self.cwd

    def _variables(self) -> dict[str, str]:
        # The image does not know the account, and programs that look it up try these first.
        known = dict.fromkeys(("USER", "LOGNAME"), self._job.run.claim.owner)
        return known | self._job.environment(self._inner_scratch, self._inner_cwd)

    def _mounts(self) -> list[tuple[str, str]]:
        job, mounts = self._job, [(self._scratch, self._inner_scratch)]
        if not job.sandboxed:
            mounts += [(path, path) for path in (self.cwd, job.transfers.executable) if path]
        return mounts

    def _judge(self, attribute: classad.Attribute) -> classad.Value:
        """An admin's setting, with the job as TARGET."""
        if not isinstance(attribute, classad.Expr):
            return attribute
        return classad.evaluate(attribute, classad.ClassAd(self._job.machine_ad), self._job)


class Apptainer(_Container):
    """Its processes are the starter's descendants, like any job's."""

    def command(self) -> Command:
        argv = arguments_of(self._job, self._inner_cwd)
        has_program = self._job.text("cmd") or self._job.lookup("interactivejob")
        return self._wrap("exec" if has_program else "run", argv, {})

    def visit(self, argv: list[str], variables: dict[str, str], terminal: bool) -> Command:
        return self._wrap("exec", _by_shell(argv), variables)

    def without_runtime(self, processes: list[Process]) -> list[Process]:
        """Its first process would pass the signal on a second time, and others serve the image's files."""

        def is_inside(process: Process) -> bool:
            with suppress(OSError):
                return os.readlink(f"/proc/{process.pid}/ns/ipc") != os.readlink("/proc/self/ns/ipc")
            return False

        return list(filter(is_inside, processes)) or processes

    def _wrap(self, verb: str, argv: list[str], more: dict[str, str]) -> Command:
        job, image = self._job, self._job.image
        if "://" not in image:
            image = os.path.join(
                self.cwd, (not job.sandboxed and job.text("containerimagefullpath")) or image
            )
            if not os.path.exists(image):
                raise JobError(HoldCode.BAD_IMAGE, f"there is no image {image} on {job.machine}")
        own = f"{self._scratch}/.apptainer"
        os.makedirs(own, exist_ok=True)
        options = ["--contain", "--ipc", "--cleanenv", "--no-eval", "--workdir", own]
        options += ["--home", f"{self._scratch}:{self._inner_scratch}", "--pwd", self._inner_cwd]
        options += [f"--mount={_mount(*mount)}" for mount in self._mounts()]
        if isinstance(binds := self._judge(job.equipment.binds), str):
            options += [f"--bind={bind}" for bind in binds.replace(",", " ").split()]
        options += ["--nv"] * bool(gpu_names(job.run)) + job.equipment.apptainer_arguments
        variables = self._variables() | more
        outside = {
            "PATH": f"{os.path.dirname(job.equipment.apptainer)}:{_SYSTEM_PATH}",
            "HOME": own,
            job.marker: "1",
        }
        outside |= {"APPTAINER_CACHEDIR": own, "APPTAINER_TMPDIR": own}
        # With --contain, this chooses the devices that are bound.
        outside["NVIDIA_VISIBLE_DEVICES"] = variables["NVIDIA_VISIBLE_DEVICES"]
        prefix = "SINGULARITYENV_" if job.equipment.apptainer.endswith("singularity") else "APPTAINERENV_"
        outside |= {prefix + name: value for name, value in variables.items() if name != "HOME"}
        return Command([job.equipment.apptainer, "--silent", verb, *options, image, *argv], outside)


class Engine(_Container):
    """Its processes belong to the engine, and are found beneath the container's first."""

    def __init__(self, job: Job, scratch: str) -> None:
        super().__init__(job, scratch)
        if account.is_assumed() and not job.sandboxed:
            reason = f"{job.machine} runs Docker images only in a sandbox; set should_transfer_files = YES"
            raise JobError(HoldCode.CANNOT_START, reason)
        self._name = (
            "roost_" + "_".join(map(str, job.run.attempt)) + job.marker.removeprefix("_CONDOR_ANCESTOR")
        )
        self._client = job.equipment.engine
        self._root: Process | None = None
        self._exists = False
        self.cleanup = [*self._client, "rm", "--force", "--volumes", self._name]

    def prepare(self) -> int:
        """Makes the container, and so pulls the image if need be."""
        variables = {"HOME": self._inner_scratch} | self._variables()
        gpus = gpu_names(self._job.run)
        if gpus and gpus[0].isdecimal():
            # The container has only its own, and numbers them from 0.
            variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(gpus))))
        # By a file, so that no other user sees them; but a file cannot hold a value of several lines.
        listed = {
            name: value for name, value in variables.items() if "\n" not in value and name.split() == [name]
        }
        options = [f"--env={name}={value}" for name, value in variables.items() if name not in listed]
        argv = [*self._client, "create", "--env-file=/dev/stdin", *options, *self._options()]
        self._said, listing = os.memfd_create("said"), os.memfd_create("variables")
        try:
            os.pwrite(listing, "".join(f"{name}={value}\n" for name, value in listed.items()).encode(), 0)
            self._exists = True
            return self._command(argv).spawn(redirections([listing, NULL, self._said]))
        except (OSError, ValueError) as error:
            os.close(self._said)
            raise JobError(HoldCode.CANNOT_START, f"cannot run {argv[0]}", error) from None
        finally:
            os.close(listing)

    def prepared(self, status: int) -> None:
        with open(self._said, errors="replace") as said:
            said.seek(0)
            cause = " ".join(said.read().split())[-500:]
        if status:
            raise JobError(HoldCode.BAD_IMAGE, f"cannot make a container of {self._job.image}: {cause}")

    def command(self) -> Command:
        return self._command([*self._client, "start", "--attach", "--interactive", self._name])

    def visit(self, argv: list[str], variables: dict[str, str], terminal: bool) -> Command:
        options = [f"--env={name}={value}" for name, value in variables.items()] + ["--tty"] * terminal
        return self._command([*self._client, "exec", "--interactive", *options, self._name, *_by_shell(argv)])

    def processes(self, quickly: bool = False) -> list[Process] | None:
        if not self._root:
            pid = self._inspect("{{.State.Pid}}")
            self._root = read_process(int(pid)) if pid.isdecimal() else None
        if not self._root or (root := find_again(self._root)) is None:
            return None
        below = tree.descendants(root=root.pid)
        # An init passes signals on, so the job would have each twice.
        return below or None if self._job.equipment.under_init else [root, *below]

    def finish(self, own_exit_code: int | None = None) -> bool:
        if not self._exists:
            return False
        killed, _, error = self._inspect("{{.State.OOMKilled}} {{.State.Error}}").partition(" ")
        self._ask(self.cleanup)
        self._root, self._exists = None, False
        if error:
            raise JobError(HoldCode.CANNOT_START, f"cannot start a container of {self._job.image}: {error}")
        # Podman 4 does not note the kernel's kills.
        return killed == "true" or (self._job.equipment.is_podman and own_exit_code == 128 + signal.SIGKILL)

    def _options(self) -> list[str]:
        job, equipment, has = self._job, self._job.equipment, self._job.run.claim.resources.get
        network = job.text("dockernetworktype")
        if network not in _NETWORKS and network not in equipment.networks:
            raise JobError(HoldCode.CANNOT_START, f"{job.machine} offers no Docker network {network}")
        options = ["--name", self._name, "--label=roost.job=" + str(job.run.attempt), "--interactive"]
        options += ["--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"]
        options += [f"--user={os.geteuid()}:{os.getegid()}", f"--workdir={self._inner_cwd}"]
        if equipment.is_podman and os.getuid():
            options.append("--userns=keep-id")
        else:
            options += [f"--group-add={group}" for group in os.getgroups()]
        options += ["--init"] * equipment.under_init + _NETWORKS.get(network, [f"--network={network}"])
        options += [
            f"--shm-size={max(1, has('Memory', 64))}m",
            f"--cpu-shares={has('Cpus', 1) * _SHARES_PER_CORE}",
        ]
        if limit := job.run.memory_limit_mb:
            options += [f"--memory={limit}m", f"--memory-swap={limit}m"]
        if gpus := gpu_names(job.run):
            by_podman = [f"--device=nvidia.com/gpu={gpu}" for gpu in gpus]
            options += by_podman if equipment.is_podman else [f'--gpus="device={",".join(gpus)}"']
        options += [f"--mount={_mount(*mount)}" for mount in self._mounts()]
        allowed = [volume for volume in equipment.volumes if classad.is_true(self._judge(volume.condition))]
        options += [f"--volume={volume.mapping}" for volume in allowed]
        if job.text("dockerpullpolicy").lower() == "always":
            options.append("--pull=always")
        argv = arguments_of(job, self._inner_cwd)
        if job.value("dockeroverrideentrypoint") is True or job.lookup("interactivejob") is True:
            options.append("--entrypoint=")
        return [*options, *equipment.engine_arguments, "--", job.image.removeprefix("docker://"), *argv]

    def _command(self, argv: list[str]) -> Command:
        """The client has the daemons' environment, which says where the engine is, and none of the job's."""
        return Command(argv, dict(os.environ), privileged=True)

    def _inspect(self, form: str) -> str:
        return self._ask([*self._client, "inspect", "--format", form, self._name])

    def _ask(self, argv: list[str]) -> str:
        with suppress(OSError, subprocess.SubprocessError), account.as_startd():
            done = subprocess.run(argv, stdin=NULL, capture_output=True, timeout=_ENGINE_SECONDS)
            return done.stdout.decode(errors="replace").strip()
        return ""


def _by_shell(argv: list[str]) -> list[str]:
    """So that the program is looked for in PATH."""
    return [
        "/bin/sh",
        "-c",
        'exec "$@"' if argv else "command -v bash >/dev/null && exec bash; exec sh",
        "sh",
        *argv,
    ]


def _mount(source: str, target: str) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(["type=bind", f"source={source}", f"destination={target}"])
    return line.getvalue()
