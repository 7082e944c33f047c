"""The geometry of a chart of stacked columns."""

import math
from typing import NamedTuple

WIDTH, HEIGHT, MARGIN = 1100, 220, 44
_COLOURS = 7
_OTHERS = "(others)"


class Period(NamedTuple):
    label: str
    step_seconds: int
    columns: int
    # How many columns lie between two labels of the time axis.
    tick: int


PERIODS = {
    "10m": Period("10 minutes", 5, 120, 24),
    "1h": Period("hour", 30, 120, 20),
    "1d": Period("day", 900, 96, 16),
    "7d": Period("week", 7200, 84, 12),
    "30d": Period("30 days", 21600, 120, 20),
}


class Series(NamedTuple):
    name: str
    path: str
    core_hours: float


class Chart(NamedTuple):
    series: list[Series]
    # Positions with their labels. For a column, the label is its tooltip.
    levels: list[tuple[float, str]]
    times: list[tuple[float, str]]
    columns: list[tuple[float, str]]
    column_width: float


def stack(use: dict[str, list[float]], period: Period, until: float) -> Chart:
    """The last column lasts only `until` then."""
    unspent = -until % period.step_seconds
    names = sorted(use, key=lambda name: -sum(use[name]))
    # By name, so that two submitters do not swap colours as their totals cross.
    shown = {name: use[name] for name in sorted(names[:_COLOURS])}
    if others := [use[name] for name in names[_COLOURS:]]:
        shown[_OTHERS] = list(map(math.fsum, zip(*others, strict=True)))
    top = _round_up(max(map(sum, zip(*shown.values(), strict=True)), default=0))
    width, scale = (WIDTH - MARGIN) / period.columns, HEIGHT / top
    lefts = [MARGIN + width * index for index in range(period.columns)]
    floors = [float(HEIGHT)] * period.columns
    series = []
    for name, values in shown.items():
        path = "".join(
            f"M{left:.1f} {floor:.1f}v{-cores * scale:.1f}h{width - 1.5:.1f}V{floor:.1f}z"
            for left, floor, cores in zip(lefts, floors, values, strict=True)
            if cores
        )
        floors = [floor - cores * scale for floor, cores in zip(floors, values, strict=True)]
        series.append(Series(name, path, (sum(values) * period.step_seconds - values[-1] * unspent) / 3600))
    tips = (
        "\n".join(f"{name}: {values[index]:.1f} cores" for name, values in shown.items() if values[index])
        for index in range(period.columns)
    )
    return Chart(
        series,
        [(HEIGHT - HEIGHT * quarter / 4, f"{top * quarter / 4:,g}") for quarter in range(5)],
        [
            (WIDTH - width * back, _ago(back * period.step_seconds))
            for back in range(0, period.columns, period.tick)
        ],
        [(left, tip) for left, tip in zip(lefts, tips, strict=True) if tip],
        width,
    )


def _round_up(value: float) -> float:
    """To a number whose quarters read well."""
    quarter = max(value * 0.99, 1) / 4
    unit = 10.0 ** math.floor(math.log10(quarter))
    return (
        4 * unit * next(step for step in (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10) if step * unit >= quarter)
    )


def _ago(seconds: int) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length} {unit} ago"
    return "now"
