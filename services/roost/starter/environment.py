"""The variables that a job starts with. None comes from the daemons."""

from functools import lru_cache

from roost.formats.arguments import split_environment
from roost.starter.scratch import JOB_AD, MACHINE_AD
from roost.wire.jobs import LOCAL_SLOT
from roost.wire.starter import Run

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


def environment_of(run: Run, own: str, scratch: str, cwd: str) -> dict[str, str]:
    variables = _inherited(own, scratch, run.claim.resources.get("Cpus", 0)) | run.environment
    variables["_CONDOR_JOB_IWD"] = cwd
    variables["_CONDOR_SLOT"] = run.slot.partition("@")[0]
    for name, ids in run.devices.items():
        variables[f"_CONDOR_Assigned{name}"] = ",".join(ids)
    if run.claim.slot != LOCAL_SLOT:
        visible = ",".join(gpu_names(run))
        # No device has this number, and some libraries take an empty list for "all".
        variables["CUDA_VISIBLE_DEVICES"] = variables["GPU_DEVICE_ORDINAL"] = visible or "10000"
        variables["NVIDIA_VISIBLE_DEVICES"] = visible or "none"
    return variables


def gpu_names(run: Run) -> list[str]:
    """As NVIDIA's software knows them: by UUID, or by number."""
    return [gpu.removeprefix("CUDA") for gpu in run.devices.get("GPUs", ())]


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
