"""The outcomes as one SVG picture: cores in use, jobs waiting and work lost over time, and the waits."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import accumulate
from typing import NamedTuple

from roost.simulate.figures import waits
from roost.simulate.workload import Outcome, Span, Workload

# Okabe and Ito's colours, which stay apart under colour blindness.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STEPS = 90
_WIDTH, _PANEL_WIDTH, _PANEL_HEIGHT, _LEFT, _GAP = 1100, 460, 210, 70, 85
_WAIT_TICKS = {"1 s": 1, "1 min": 60, "10 min": 600, "1 h": 3600, "6 h": 21600, "1 d": 86400, "1 wk": 604800}
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


class _Panel(NamedTuple):
    title: str
    x_label: str
    # Each label, and how far along it stands, from 0 to 1.
    x_ticks: dict[str, float]
    # A line of evenly spaced values for each outcome.
    lines: list[list[float]]


def plot(title: str, workload: Workload, outcomes: Sequence[Outcome]) -> str:
    parts = [_text(_LEFT, 30, title, 'font-size="17" font-weight="bold"')]
    x, y = _LEFT, 58
    for number, outcome in enumerate(outcomes):
        label = outcome.policy[:100]
        if x + (width := 50 + 8 * len(label)) > _WIDTH:
            x, y = _LEFT, y + 20
        parts += [f'<path d="M{x} {y - 4}h22" {_stroke(number, 3)}/>', _text(x + 28, y, label)]
        x += width
    for number, panel in enumerate(_panels(workload, outcomes)):
        row, column = divmod(number, 2)
        place = _LEFT + column * (_PANEL_WIDTH + _GAP), y + 50 + row * (_PANEL_HEIGHT + _GAP)
        parts += [f'<g transform="translate{place}">', *_draw(panel), "</g>"]
    height = y + 20 + 2 * (_PANEL_HEIGHT + _GAP)
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}"'
    head += ' font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, *parts, "</svg>\n"])


def _panels(workload: Workload, outcomes: Sequence[Outcome]) -> Iterator[_Panel]:
    jobs = workload.jobs
    end = max(1.0, jobs[-1].submitted, *(max(one.ends.values(), default=0) for one in outcomes))
    unit, length = next((unit for unit in _UNITS if end >= 3 * unit[1]), _UNITS[-1])
    ticks = {f"{at:,g}": at * length / end for at in _round_steps(end / length) if at * length <= end}
    busy = [[100 * n / workload.cores for n in _means(one.useful + one.lost, end)] for one in outcomes]
    yield _Panel("Cores in use, %", unit, ticks, busy)
    queues = (
        _means(
            (Span(job.submitted, one.ends.get(n, math.inf) - job.seconds, 1) for n, job in enumerate(jobs)),
            end,
        )
        for one in outcomes
    )
    yield _Panel("Jobs waiting", unit, ticks, list(queues))
    waited = [sorted(waits(workload, outcome).values()) for outcome in outcomes]
    decades = math.log10(max(60.0, *(own[-1] for own in waited if own)) if any(waited) else 60.0)
    bounds = [10 ** (decades * step / (_STEPS - 1)) * 1.000001 for step in range(_STEPS)]
    yield _Panel(
        "Jobs that waited no longer than this, %",
        "wait",
        {label: at for label, wait in _WAIT_TICKS.items() if (at := math.log10(wait) / decades) <= 1},
        [[100 * bisect_right(own, bound) / len(jobs) for bound in bounds] for own in waited],
    )
    lost = [[*accumulate(n * end / _STEPS / 3600 for n in _means(one.lost, end))] for one in outcomes]
    yield _Panel("Work lost so far, core-hours", unit, ticks, lost)


def _means(spans: Iterable[Span], end: float) -> list[float]:
    """The mean of the spans' sum over each step."""
    changes = [0.0] * (_STEPS + 2)
    for start, stop, amount in spans:
        for at, change in ((start, amount), (max(start, stop), -amount)):
            step, part = divmod(min(at, end) / end * _STEPS, 1)
            changes[int(step)] += change * (1 - part)
            changes[int(step) + 1] += change * part
    return [max(0.0, round(mean, 6)) for mean in accumulate(changes[:_STEPS])]


def _round_steps(most: float) -> list[float]:
    """From 0 to `most` or just beyond."""
    scale = 10.0 ** math.floor(math.log10(most / 5))
    step = next(scale * factor for factor in (1, 2, 5, 10) if most / (scale * factor) <= 6)
    return [step * n for n in range(math.ceil(most / step - 1e-6) + 1)]


def _draw(panel: _Panel) -> Iterator[str]:
    yield _text(0, -14, panel.title, 'font-weight="bold"')
    levels = _round_steps(max(1.0, *map(max, panel.lines)))
    for level in levels:
        y = _PANEL_HEIGHT * (1 - level / levels[-1])
        yield f'<path d="M0 {y:.1f}h{_PANEL_WIDTH}" stroke="#ddd"/>'
        yield _text(-8, y + 4, f"{level:,.10g}", 'text-anchor="end" fill="#555"')
    for label, at in panel.x_ticks.items():
        yield f'<path d="M{at * _PANEL_WIDTH:.1f} {_PANEL_HEIGHT}v5" stroke="#999"/>'
        yield _text(at * _PANEL_WIDTH, _PANEL_HEIGHT + 19, label, 'text-anchor="middle" fill="#555"')
    yield _text(_PANEL_WIDTH / 2, _PANEL_HEIGHT + 38, panel.x_label, 'text-anchor="middle" fill="#555"')
    # The first is drawn last, on top.
    for number, line in reversed(list(enumerate(panel.lines))):
        points = " ".join(
            f"{_PANEL_WIDTH * step / (_STEPS - 1):.1f},{_PANEL_HEIGHT * (1 - value / levels[-1]):.1f}"
            for step, value in enumerate(line)
        )
        yield f'<polyline points="{points}" fill="none" stroke-linejoin="round" {_stroke(number, 1.6)}/>'


def _stroke(number: int, width: float) -> str:
    lap, colour = divmod(number, len(_COLOURS))
    return f'stroke="{_COLOURS[colour]}" stroke-width="{width}"' + ' stroke-dasharray="5 3"' * bool(lap)


def _text(x: float, y: float, text: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape("".join(filter(str.isprintable, text)))}</text>'
