"""A pool's finished jobs as a workload."""

from collections import Counter
from collections.abc import Iterator

from roost.classad import ClassAd, evaluate_attribute
from roost.schedd.core.ads import COMPUTED_NAMES
from roost.simulate.workload import Room, TracedJob
from roost.wire.jobs import Attributes, Universe

# The replay sets these itself.
_REPLACED = {"requestcpus", "requestmemory", "requestgpus", "jobuniverse", "minhosts", "maxhosts", "user"}
_REPLACED |= {"allowedexecuteduration", "allowedjobduration", *COMPUTED_NAMES}


def jobs_of(ads: list[Attributes], own_machines: bool, left_out: Counter[str]) -> Iterator[TracedJob]:
    """On machines other than the pool's own, what a job asks of a machine is only its size."""
    dropped = _REPLACED | (set() if own_machines else {"requirements", "rank"})
    for found in sorted(
        ads, key=lambda ad: [_number(ClassAd(ad), n) for n in ("QDate", "ClusterId", "ProcId")]
    ):
        ad = ClassAd(found)
        if _number(ad, "JobUniverse") in (Universe.LOCAL, Universe.SCHEDULER):
            left_out["that took no slot"] += 1
        elif not _number(ad, "NumJobStarts"):
            left_out["that never started"] += 1
        else:
            yield _job(ad, {name: value for name, value in found.items() if name.lower() not in dropped})


def _job(ad: ClassAd, attributes: Attributes) -> TracedJob:
    submitted = _number(ad, "QDate")
    last_attempt = _number(ad, "LastRemoteWallClockTime") or _number(ad, "RemoteWallClockTime")
    seconds = max(0.0, last_attempt - _number(ad, "CumulativeSuspensionTime"))
    cores, memory_mb, gpus = (
        int(_number(ad, f"{name}Provisioned") or _number(ad, f"Request{name}"))
        for name in ("Cpus", "Memory", "GPUs")
    )
    limits = (_number(ad, f"Allowed{what}Duration") for what in ("Job", "Execute"))
    return TracedJob(
        submitted,
        seconds,
        str(ad.get("Owner", "unknown")),
        Room(max(1, cores), max(1, memory_mb), gpus),
        max(1, int(_number(ad, "MinHosts"))),
        min(filter(None, limits), default=None),
        max(0.0, _number(ad, "EnteredCurrentStatus") - submitted - seconds),
        int(_number(ad, "ClusterId")),
        attributes,
    )


def _number(ad: ClassAd, name: str) -> float:
    value = evaluate_attribute(name, ad)
    return value if isinstance(value, int | float) and 0 < value < 1e15 else 0
