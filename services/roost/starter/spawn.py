"""Starting a job's first process, with its folder, arguments, environment and standard streams."""

import errno
import os
from collections.abc import Sequence
from typing import Any

import msgspec

from roost.formats.arguments import split_arguments
from roost.formats.errors import FormatError
from roost.formats.submit.values import JAVA, file_names
from roost.starter import account
from roost.starter.job import Job, JobError
from roost.wire.jobs import HoldCode

# Appending, so that one file under two names gets all of both.
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_APPEND
_STREAMS = (
    ("in", os.O_RDONLY, HoldCode.CANNOT_OPEN_INPUT, "input"),
    ("out", _WRITING, HoldCode.CANNOT_OPEN_OUTPUT, "output"),
    ("err", _WRITING, HoldCode.CANNOT_OPEN_OUTPUT, "error"),
)
# Keeps an interactive job's place until its shell has ended.
_PLACEHOLDER = ["/bin/sh", "-c", "while sleep 3600; do :; done"]
NULL = os.open(os.devnull, os.O_RDWR)


class Command(msgspec.Struct, frozen=True, gc=False):
    argv: list[str]
    environment: dict[str, str]
    # It is a container engine's client, which needs the startd's rights.
    privileged: bool = False

    def spawn(self, actions: Sequence[tuple[Any, ...]], session: bool = False) -> int:
        """Its pid, which is also its process group."""
        leading: dict[str, Any] = {"setsid": True} if session else {"setpgroup": 0}
        with account.as_startd() if self.privileged else account.as_owner_alone():
            return os.posix_spawn(self.argv[0], self.argv, self.environment, file_actions=actions, **leading)


def redirections(streams: Sequence[int]) -> list[tuple[int, int, int]]:
    return [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]


def working_folder(job: Job, scratch: str) -> str:
    if job.sandboxed:
        return scratch
    return _within(job.text("iwd") or scratch, job.text("remoteiwd")).rstrip("/") or "/"


def _within(folder: str, name: str) -> str:
    """`os.path.join` costs several times as much."""
    return name if name.startswith("/") else f"{folder.rstrip('/')}/{name}"


def arguments_of(job: Job, cwd: str) -> list[str]:
    """The program too, unless that is left to a container's image."""
    if job.lookup("interactivejob") is True:
        return _PLACEHOLDER
    program = job.text("cmd")
    if job.value("transferexecutable") is not False:
        program = _within(cwd, os.path.basename(program) if job.sandboxed else program)
    elif not job.image:
        program = _within(cwd, program)
    try:
        arguments = split_arguments(job.text("arguments"))
        if job.lookup("jobuniverse") == JAVA:
            return [*_java(job, program, cwd), *arguments]
    except FormatError as error:
        raise JobError(HoldCode.CANNOT_START, "cannot read the job's arguments", error) from None
    return [program, *arguments] if program else list(arguments)


def _java(job: Job, program: str, cwd: str) -> list[str]:
    """The executable is a class file or a jar, and the first argument names the main class."""
    if not job.equipment.java:
        raise JobError(HoldCode.CANNOT_START, f"{job.machine} has no Java")
    jars = [os.path.basename(jar) if job.sandboxed else jar for jar in file_names(job.text("jarfiles"))]
    own = program if program.endswith(".jar") else os.path.dirname(program)
    # Left alone, Java takes a quarter of the whole machine.
    heap = [f"-Xmx{job.run.memory_limit_mb * 3 // 4}m"] if job.run.memory_limit_mb else []
    options = split_arguments(job.text("javavmarguments"))
    return [job.equipment.java, *heap, *options, "-classpath", ":".join([own, cwd, *jars])]


def stream_paths(job: Job, scratch: str, cwd: str) -> dict[str, str]:
    """Where "in", "out" and "err" are on this machine; empty for none."""
    paths = {}
    for key in ("in", "out", "err"):
        name = job.text(key)
        paths[key] = _within(cwd, name) if name and name != os.devnull else ""
    if job.relays_streams:
        paths |= {key: f"{scratch}/{name}" for key, name in job.transfers.stream_names.items()}
        if job.sandboxed and job.transfers.stdin:
            paths["in"] = f"{scratch}/{job.transfers.stdin}"
    return paths


def enter(cwd: str) -> None:
    try:
        os.chdir(cwd)
    except (OSError, ValueError) as error:
        raise JobError(HoldCode.BAD_INITIAL_DIRECTORY, f"cannot enter {cwd}", error) from None


def spawn(command: Command, cwd: str, paths: dict[str, str], afresh: bool, stdin: int | None = None) -> int:
    """JobError if it cannot start. Unless `afresh`, the job's output goes on from where it is."""
    streams: list[int] = []
    try:
        enter(cwd)
        for key, flags, code, name in _STREAMS:
            truncating = os.O_TRUNC if afresh and key != "in" else 0
            streams.append(_open(paths[key], flags | truncating, code, name) if paths[key] else NULL)
        return command.spawn(redirections(streams if stdin is None else [stdin, *streams[1:]]))
    except (OSError, ValueError) as error:
        program = command.argv[0]
        raise JobError(
            HoldCode.CANNOT_START, f"cannot execute {program}{_hint(program, error)}", error
        ) from None
    finally:
        os.chdir("/")
        for descriptor in streams:
            if descriptor != NULL:
                os.close(descriptor)


def _open(path: str, flags: int, code: HoldCode, stream: str) -> int:
    try:
        # A named pipe with nobody at its other end must not hang the starter.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except (OSError, ValueError) as error:
        raise JobError(code, f"cannot open {path} as standard {stream}", error) from None
    os.set_blocking(descriptor, True)
    return descriptor


def _hint(program: str, error: Exception) -> str:
    """The kernel's word for a bad first line misleads."""
    if not isinstance(error, OSError) or not os.path.isfile(program):
        return ""
    if error.errno == errno.ENOEXEC:
        return " (a script needs a first line such as #!/bin/sh, with no BOM before it)"
    if error.errno == errno.ENOENT:
        return " (its interpreter is missing, or its #! line ends in CRLF)"
    return (
        " (try chmod +x)"
        if error.errno == errno.EACCES and not os.access(program, os.X_OK, effective_ids=True)
        else ""
    )
