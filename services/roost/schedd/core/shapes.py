"""Sorts jobs into shapes, so that the negotiator never has to look at one job."""

from collections.abc import Iterable

import msgspec

from roost.classad import Attribute
from roost.schedd.core.ads import JobAd
from roost.schedd.core.likeness import PER_PROC_KEYS, reach
from roost.schedd.core.state import Cluster, Job
from roost.wire.jobs import Attributes
from roost.wire.placement import Part

_ALWAYS_READ = (
    *("Requirements", "Rank", "JobUniverse", "Pausable", "ConcurrencyLimits", "MaxJobRetirementTime"),
    *("AccountingGroup", "AcctGroup", "AcctGroupUser", "NiceUser"),
    *("AllowedExecuteDuration", "AllowedJobDuration", "LastFailedMachine", "RequireGPUs", "SubmitHost"),
)
_HOLD_KEYS = (
    *("numholds", "lastjobstatus", "releasereason"),
    *("lastholdreason", "lastholdreasoncode", "lastholdreasonsubcode"),
)
_MAX_REMEMBERED_PER_CLUSTER = 10_000
_encode = msgspec.msgpack.Encoder().encode
decode_shape = msgspec.msgpack.Decoder(tuple[str, list[Part]]).decode


class Shaper:
    """Gives each job a key: its owner and its parts, encoded. Equal keys are one shape."""

    def __init__(self, read_by_machines: Iterable[str] = ()) -> None:
        self.read_by_machines = frozenset(read_by_machines)
        self._clusters: dict[int, _ClusterShapes] = {}

    def key(self, cluster: Cluster, job: Job, now: float) -> bytes:
        known = self._clusters.get(cluster.id)
        if known is None:
            known = self._clusters[cluster.id] = _ClusterShapes(cluster, self.read_by_machines)
        edited = job.edits and (job.has_edited(known.read) or _requests(job.edits))
        if job.attempts or edited or known.per_proc or (job.times_held and known.reads_holds):
            return known.compute(cluster, job, now)
        values = _encode([column[job.proc] for column in known.columns]) if known.columns else b""
        if (key := known.keys.get(values)) is None:
            key = known.compute(cluster, job, now)
            if len(known.keys) < _MAX_REMEMBERED_PER_CLUSTER:
                known.keys[values] = key
        return key

    def forget(self, cluster: int) -> None:
        self._clusters.pop(cluster, None)


class _ClusterShapes:
    """Until something happens to a job, its shape follows from its values in a few of the columns."""

    def __init__(self, cluster: Cluster, read_by_machines: frozenset[str]) -> None:
        self._roots = [*_ALWAYS_READ, *_requests((*cluster.table.common, *cluster.table.columns))]
        self._roots += sorted(read_by_machines - {name.lower() for name in self._roots})
        read = reach(cluster, self._roots) if cluster.size > 1 else None
        self.per_proc = read is None or not read.isdisjoint(PER_PROC_KEYS) or "enteredcurrentstatus" in read
        self.reads_holds = read is None or not read.isdisjoint(_HOLD_KEYS)
        self.read = read or set()
        self.columns = [column for key, column in cluster.columns.items() if key in self.read]
        self.keys: dict[bytes, bytes] = {}

    def compute(self, cluster: Cluster, job: Job, now: float) -> bytes:
        roots = self._roots + _requests(job.edits or ())
        if not cluster.parallel:
            return _encode((cluster.owner, [Part(_significant(JobAd(cluster, job, now), roots))]))
        ads = [JobAd(cluster, job, now, proc) for proc in range(cluster.table.count)]
        return _encode((cluster.owner, [Part(_significant(ad, roots), node_count(ad)) for ad in ads]))


def node_count(ad: JobAd) -> int:
    return max(1, int(ad.number("MinHosts") or 1))


def _requests(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().startswith("request")]


def _significant(ad: JobAd, roots: list[str]) -> Attributes:
    found = sorted(ad.project(roots).items())
    return {
        name: _rounded(value) if name.lower() in ("diskusage", "imagesize") else value
        for name, value in found
    }


def _rounded(value: Attribute) -> Attribute:
    """Up to an eighth more, so that jobs whose files differ a little in size share a shape."""
    if type(value) is not int or value < 16:
        return value
    step = 1 << (value.bit_length() - 4)
    return -(-value // step) * step
