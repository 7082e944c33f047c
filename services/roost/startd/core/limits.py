"""How long a job may run without word from the queue, and how much memory it may use."""

from roost.startd.core.state import Attempt, Machine
from roost.wire.jobs import Eviction, Haste, HoldCode
from roost.wire.leases import lease_seconds
from roost.wire.starter import MEMORY_SUBCODE


def lease_end(machine: Machine, attempt: Attempt) -> float | None:
    """On CLOCK_BOOTTIME; None is never."""
    if not machine.settings.shared_pool:
        return None
    seconds = lease_seconds(attempt.start.ad.get("JobLeaseDuration"))
    return machine.leases_from + seconds if 0 < seconds < float("inf") else None


def memory_limit_mb(machine: Machine, attempt: Attempt) -> int:
    """0 for none. A job that asked for nothing has whatever its machine can spare."""
    ad = attempt.start.ad
    if not machine.settings.tools.limits_memory or ad.get("RequestMemory") == ad.get("DefaultRequestMemory"):
        return 0
    return attempt.claim.terms.resources.get("Memory", 0)


def crowding(machine: Machine, attempt: Attempt) -> Eviction | None:
    """When jobs use more than the machine has, the one that is furthest beyond its claim must go."""
    if _excess_kib(attempt) <= 0 or not machine.settings.tools.limits_memory:
        return None
    staying = [other for other in machine.attempts.values() if not (other.eviction or other.claim.is_local)]
    total_mb = machine.totals.get("Memory", 0)
    if sum(other.progress.resident_kib for other in staying) <= total_mb * 1024:
        return None
    if max(staying, key=_excess_kib) is not attempt:
        return None
    reason = (
        f"the job used {-(-attempt.progress.resident_kib // 1024):,} MB of memory, over the "
        f"{attempt.claim.terms.resources['Memory']:,} MB that it was given, and {machine.name} has no more "
        f"of its {total_mb:,} MB to spare; set request_memory"
    )
    return Eviction(Haste.FAST, reason, HoldCode.OUT_OF_RESOURCES, MEMORY_SUBCODE, hold=True)


def _excess_kib(attempt: Attempt) -> int:
    claimed = attempt.claim.terms.resources.get("Memory")
    return attempt.progress.resident_kib - claimed * 1024 if claimed else 0
