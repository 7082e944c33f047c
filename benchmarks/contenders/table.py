"""The figures against their targets, in Markdown."""

from statistics import median
from typing import NamedTuple

NAMES = {
    "roost": "Roost",
    "hyperqueue": "HyperQueue",
    "dask": "Dask",
    "htcondor": "HTCondor",
    "xargs": "xargs",
}


def rate(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def seconds(value):
    return f"{value:.3g} s" if abs(value) >= 0.9995 else f"{value * 1000:.3g} ms"


def share(value):
    return f"{value:.2%}"


class Times(NamedTuple):
    """A rate must be at least so many times another, and a time at most."""

    factor: float
    peer: str
    row: str | None = None

    def judge(self, row, figure):
        if (other := figure(self.peer, self.row or row.key)) is None:
            return None
        ratio, whose = figure("roost", row.key) / other, "the plain rate" if self.row else NAMES[self.peer]
        if row.show is rate:
            return f"{ratio:.3g}x {whose} (at least {self.factor:g}x)", ratio >= self.factor
        return f"{ratio:.3g}x {whose} (at most {self.factor:g}x)", ratio <= self.factor


class Under(NamedTuple):
    limit: float
    beyond_imports: bool = False

    def judge(self, row, figure):
        value = figure("roost", row.key)
        if not self.beyond_imports:
            return f"under {row.show(self.limit)}", value < self.limit
        imports = figure("roost", "imports")
        said = f"{seconds(value - imports)} beyond the {seconds(imports)} of importing nats and msgspec"
        return f"{said} (at most {seconds(self.limit)})", value - imports <= self.limit


class Row(NamedTuple):
    key: str
    title: str
    show: object
    targets: list


_HALF_OF_HTCONDOR = [Times(0.5, "htcondor")]
ROWS = [
    Row("rate8", "Jobs/s, 8 slots", rate, [Times(2, "hyperqueue"), Times(2, "dask"), Times(30, "htcondor")]),
    Row("rate2", "Jobs/s, 2 slots", rate, [Times(1, "hyperqueue")]),
    Row("files", "Jobs/s, 8 slots, with a log and output files", rate, [Times(0.7, "roost", "rate8")]),
    Row("start", "Submit to process start", seconds, [Times(1, "hyperqueue")]),
    Row("chain", "DAG chain, per edge", seconds, [Times(0.25, "hyperqueue")]),
    Row("fan", "DAG 1 → 500 → 1", seconds, [Times(0.5, "hyperqueue")]),
    Row("submit", "One submit of 100,000", seconds, [Times(0.5, "hyperqueue")]),
    Row("q", "100,000 queued: `condor_q`", seconds, _HALF_OF_HTCONDOR),
    Row("af", "100,000 queued: `-af`", seconds, _HALF_OF_HTCONDOR),
    Row("constraint", "100,000 queued: `-constraint`", seconds, _HALF_OF_HTCONDOR),
    Row("hold", "100,000 queued: hold all", seconds, _HALF_OF_HTCONDOR),
    Row("release", "100,000 queued: release all", seconds, _HALF_OF_HTCONDOR),
    Row("remove", "100,000 queued: remove all", seconds, _HALF_OF_HTCONDOR),
    Row("restart", "100,000 queued: restart after kill -9", seconds, _HALF_OF_HTCONDOR),
    Row("roost-q.process", "`roost q`, whole process", seconds, [Under(0.03, beyond_imports=True)]),
    Row("q.process", "`condor_q`, whole process", seconds, []),
    Row("submit.process", "`condor_submit`, whole process", seconds, [Under(0.03, beyond_imports=True)]),
    Row("help", "`roost --help`", seconds, [Under(0.06)]),
    Row("up", "Starting a pool", seconds, [Under(1.5)]),
    Row("idle", "An idle pool, of one core", share, [Under(0.01)]),
]


def table(samples):
    """`samples` has a list of values for each contender and row."""

    def figure(peer, key):
        return median(samples[peer, key]) if (peer, key) in samples else None

    peers = [peer for peer in NAMES if any(peer == known for known, _ in samples)]
    lines = [
        ["Work", *map(NAMES.get, peers), "Roost against its target"],
        ["---", *["---:"] * len(peers), "---"],
    ]
    for row in ROWS:
        values = [figure(peer, row.key) for peer in peers]
        if any(value is not None for value in values):
            verdicts = (target.judge(row, figure) for target in row.targets if ("roost", row.key) in samples)
            said = "; ".join(
                f"{text}: {'met' if met else '**missed**'}" for text, met in filter(None, verdicts)
            )
            lines.append([row.title, *("" if value is None else row.show(value) for value in values), said])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cpu_table(samples):
    lines = ["| CPU time for each job, ms | In all | Of which |", "| --- | ---: | --- |"]
    for row in ROWS:
        for peer, name in NAMES.items():
            if rounds := samples.get((peer, f"{row.key}.cpu")):
                parts = {part: 1000 * median(one.get(part, 0) for one in rounds) for part in rounds[0]}
                largest = sorted(
                    (part for part in parts if parts[part] >= 0.005), key=parts.get, reverse=True
                )
                shares = ", ".join(f"{part} {parts[part]:.2f}" for part in largest[:8])
                lines.append(f"| {name}: {row.title} | {sum(parts.values()):.2f} | {shares} |")
    return "\n".join(lines) if len(lines) > 2 else ""
