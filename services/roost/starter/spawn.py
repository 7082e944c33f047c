"""Starting a job's first process, with its folder, arguments, environment and standard streams."""

import errno
import os
from functools import lru_cache

from roost.formats.arguments import split_arguments, split_environment
from roost.formats.errors import FormatError
from roost.starter.job import Job, JobError
from roost.starter.scratch import JOB_AD, MACHINE_AD
from roost.wire.jobs import HoldCode

_THREAD_VARIABLES = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)
# Programs make sockets under TMPDIR, and a socket's whole path must fit in 108 bytes.
_LONGEST_TMPDIR = 64
_JAVA_UNIVERSE = 10
# Appending, so that one file under two names gets all of both.
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_STREAMS = (
    ("in", os.O_RDONLY, HoldCode.CANNOT_OPEN_INPUT, "input"),
    ("out", _WRITING, HoldCode.CANNOT_OPEN_OUTPUT, "output"),
    ("err", _WRITING, HoldCode.CANNOT_OPEN_OUTPUT, "error"),
)
_NULL = os.open(os.devnull, os.O_RDWR)


def spawn(job: Job, scratch: str, marker: str) -> int:
    """Its pid, which is also its process group. JobError if it cannot start."""
    if job.lookup("wantdocker") or job.lookup("wantcontainer") or job.lookup("jobuniverse") == _JAVA_UNIVERSE:
        raise JobError(HoldCode.CANNOT_START, "this machine runs no container or java universe jobs")
    iwd, program = job.text("iwd") or scratch, job.text("cmd")
    cwd = iwd
    if job.sandboxed:
        cwd = scratch
        if job.value("transferexecutable") is not False:
            program = os.path.basename(program)
    program = os.path.join(cwd, program)
    try:
        argv = [program, *split_arguments(job.text("arguments"))]
        environment = _environment(job, scratch, cwd, marker)
    except FormatError as error:
        raise JobError(
            HoldCode.CANNOT_START, "cannot read the job's arguments or environment", error
        ) from None
    streams: list[int] = []
    try:
        try:
            os.chdir(cwd)
        except (OSError, ValueError) as error:
            raise JobError(HoldCode.BAD_INITIAL_DIRECTORY, f"cannot enter {cwd}", error) from None
        for key, flags, code, name in _STREAMS:
            # A stream that is not transferred belongs to the sandbox.
            folder = cwd if job.lookup(f"transfer{key}") is False else iwd
            streams.append(_open(job.text(key), folder, flags, code, name))
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(streams)]
        return os.posix_spawn(program, argv, environment, file_actions=actions, setpgroup=0)
    except (OSError, ValueError) as error:
        raise JobError(
            HoldCode.CANNOT_START, f"cannot execute {program}{_hint(program, error)}", error
        ) from None
    finally:
        os.chdir("/")
        for descriptor in set(streams) - {_NULL}:
            os.close(descriptor)


def _open(name: str, folder: str, flags: int, code: HoldCode, stream: str) -> int:
    if not name or name == os.devnull:
        return _NULL
    path = os.path.join(folder, name)
    try:
        # A named pipe with nobody at its other end must not hang the starter.
        descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o666)
    except (OSError, ValueError) as error:
        raise JobError(code, f"cannot open {path} as standard {stream}", error) from None
    os.set_blocking(descriptor, True)
    return descriptor


def _environment(job: Job, scratch: str, cwd: str, marker: str) -> dict[str, str]:
    run = job.run
    variables = (
        _inherited(job.text("environment"), scratch, run.claim.resources.get("Cpus", 0)) | run.environment
    )
    variables[marker] = "1"
    variables["_CONDOR_JOB_IWD"] = cwd
    variables["_CONDOR_SLOT"] = run.slot.partition("@")[0]
    for name, ids in run.devices.items():
        variables[f"_CONDOR_Assigned{name}"] = ",".join(ids)
    if (gpus := run.devices.get("GPUs")) is not None:
        visible = ",".join(gpu.removeprefix("CUDA") for gpu in gpus)
        # No device has this number, and some libraries take an empty list for "all".
        variables["CUDA_VISIBLE_DEVICES"] = variables["GPU_DEVICE_ORDINAL"] = visible or "10000"
        variables["NVIDIA_VISIBLE_DEVICES"] = visible or "none"
    return variables


@lru_cache(maxsize=1)
def _inherited(text: str, scratch: str, cpus: int) -> dict[str, str]:
    """The job's own variables, over what it may replace and under what it may not."""
    temporary = scratch if len(scratch) <= _LONGEST_TMPDIR else "/tmp"
    return {
        **dict.fromkeys(_THREAD_VARIABLES if cpus else (), str(cpus)),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), temporary),
        **dict.fromkeys(("APPTAINER_CACHEDIR", "SINGULARITY_CACHEDIR"), scratch),
        "BATCH_SYSTEM": "HTCondor",
        # A job submitted by a job with `getenv` must not be taken for that job's process.
        **{k: v for k, v in split_environment(text).items() if not k.startswith("_CONDOR_ANCESTOR_")},
        "_CONDOR_SCRATCH_DIR": scratch,
        "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD}",
        "_CONDOR_JOB_PIDS": "",
    }


def _hint(program: str, error: Exception) -> str:
    """The kernel's word for a bad first line misleads."""
    if not isinstance(error, OSError) or not os.path.isfile(program):
        return ""
    if error.errno == errno.ENOEXEC:
        return " (a script needs a first line such as #!/bin/sh, with no BOM before it)"
    if error.errno == errno.ENOENT:
        return " (its interpreter is missing, or its #! line ends in CRLF)"
    return " (try chmod +x)" if error.errno == errno.EACCES and not os.access(program, os.X_OK) else ""
