"""From values to HTML. Everything that goes through a template is escaped."""

import os.path
import re
import time
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple
from urllib.parse import quote, urlencode

import jinja2
from markupsafe import Markup, escape
from starlette.requests import Request

from roost.classad import ClassAd, evaluate_attribute
from roost.client import AsyncPool, JobStatus, RefusedError
from roost.client.overview import Counts
from roost.formats.units import counted, duration, size
from roost.wire.addresses import Role

PAGE_ROWS = 50
# In percent: one failure among thousands must still show.
_THINNEST_SEGMENT = 1.2
_QUOTED = re.compile("`([^`]+)`")


class Visit(NamedTuple):
    request: Request
    pool: AsyncPool

    def text(self, name: str) -> str:
        return self.request.query_params.get(name, "")

    def number(self, name: str) -> int | None:
        text = self.text(name)
        if text and not (text.isascii() and text.isdecimal() and len(text) < 19):
            raise RefusedError(f"{name} must be a whole number, not {text[:40]!r}")
        return int(text) if text else None

    def link(self, **changes: object) -> str:
        """This page with another query. None drops a parameter."""
        query = {**self.request.query_params, **changes}
        return f"?{urlencode({name: value for name, value in query.items() if value not in (None, '')})}"

    async def render(self, template: str, **values: object) -> str:
        login = (await self.pool.session.connect()).address
        return render(template, visit=self, me=login.name, admin=login.role is Role.ADMIN, **values)


def render(template: str, **values: object) -> str:
    return _environment.get_template(template).render(values)


def _segments(counts: Counts) -> Iterator[tuple[str, float, float]]:
    """Each state's start and width, in percent."""
    widths = {s: max(100 * n / counts.total, _THINNEST_SEGMENT) for s, n in counts._asdict().items() if n}
    scale = 100 / (sum(widths.values()) or 1)
    for (state, width), end in zip(widths.items(), accumulate(widths.values()), strict=True):
        yield state, round((end - width) * scale, 2), round(width * scale, 2)


def value_of(ad: ClassAd, name: str) -> int | float | str:
    """Empty unless it comes to a number or a string."""
    return value if isinstance(value := evaluate_attribute(name, ad), int | float | str) else ""


def _amount(ad: ClassAd, name: str) -> float:
    """A user may set any attribute to anything."""
    return value if not isinstance(value := value_of(ad, name), str) and abs(value) < 1e18 else 0


def _state(ad: ClassAd) -> str:
    status = ad["JobStatus"]
    if status == JobStatus.COMPLETED and ("ExitCode" in ad or "ExitSignal" in ad):
        return "succeeded" if ad.get("ExitCode") == _amount(ad, "JobSuccessExitCode") else "failed"
    return "paused" if "PausedFor" in ad else JobStatus(int(_amount(ad, "JobStatus"))).name.lower()


def _remark(ad: ClassAd) -> str:
    if _state(ad) == "failed":
        return f"signal {ad['ExitSignal']}" if "ExitSignal" in ad else f"exit code {ad['ExitCode']}"
    reasons = (value_of(ad, name) for name in ("HoldReason", "PausedFor", "SuspendReason", "RemoveReason"))
    return str(next(filter(None, reasons), ""))


def _machine(ad: ClassAd) -> str:
    """Where it runs or last ran. A DAG runs on no machine."""
    slot = "" if ad.get("IsWorkflow") else value_of(ad, "RemoteHost") or value_of(ad, "LastRemoteHost")
    return str(slot).rpartition("@")[2]


def _ago(at: float) -> str:
    seconds = time.time() - at
    return "just now" if seconds < 10 else f"{duration(seconds).split()[0]} ago"


def _prose(sentence: str) -> Markup:
    """Roost's sentences set commands in backticks."""
    return Markup(_QUOTED.sub(r"<code>\1</code>", str(escape(sentence))))


_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("roost.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals["PAGE_ROWS"] = PAGE_ROWS
_environment.filters |= {
    "ago": _ago,
    "amount": _amount,
    "command": lambda ad: f"{os.path.basename(str(value_of(ad, 'Cmd')))} {value_of(ad, 'Arguments')}"[:300],
    "counted": counted,
    "date": lambda at: time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at)),
    "duration": duration,
    "job_id": lambda ad: f"{ad['ClusterId']}.{ad['ProcId']}",
    "machine": _machine,
    "number": lambda number: f"{round(number, 1):,}".removesuffix(".0"),
    "prose": _prose,
    "quoted": lambda text: quote(text, safe=""),
    "remark": _remark,
    "segments": _segments,
    "size": size,
    "state": _state,
    "value": value_of,
}
