"""A whole event in HTCondor's text, XML or JSON form."""

import time
from functools import lru_cache
from typing import Literal

import msgspec

from roost.formats.eventlog.jobs import Event
from roost.formats.eventlog.text import Attributes, line


class LogFormat(msgspec.Struct, frozen=True, omit_defaults=True):
    syntax: Literal["text", "xml", "json"] = "text"
    iso_date: bool = True
    utc: bool = False
    sub_second: bool = False


TEXT = LogFormat()


def log_format(options: str, base: LogFormat = TEXT) -> LogFormat:
    """Apply a list such as DEFAULT_USERLOG_FORMAT_OPTIONS. Raises ValueError for an unknown word."""
    for word in options.lower().replace(",", " ").split():
        name, wanted = word.removeprefix("!"), not word.startswith("!")
        if name in ("xml", "json"):
            if wanted or base.syntax == name:
                base = msgspec.structs.replace(base, syntax=name if wanted else "text")
        elif name in ("iso_date", "utc", "sub_second"):
            base = msgspec.structs.replace(base, **{name: wanted})
        elif name == "legacy":
            base = LogFormat(base.syntax, iso_date=False) if wanted else log_format("iso_date", base)
        else:
            raise ValueError(f"{word!r} is not one of XML, JSON, ISO_DATE, UTC, SUB_SECOND and LEGACY")
    return base


def format_event(event: Event, form: LogFormat = TEXT) -> str:
    """One whole event, to be appended to a log. Times are local unless the format says UTC."""
    stamp = _stamp(int(event.time), form)
    if form.sub_second:
        stamp += f".{int(event.time % 1 * 1000):03d}"
    if form.utc:
        stamp += "Z"
    if form.syntax == "text":
        return f"{event.number:03d} ({event.cluster:03d}.{event.proc:03d}.000) {stamp} {event.body()}...\n"
    ad: Attributes = {"MyType": event.ad_type, "EventTypeNumber": event.number, "EventTime": stamp}
    ad |= {"Cluster": event.cluster, "Proc": event.proc, "Subproc": 0}
    ad |= _printable(event.attributes())
    return f"{_xml(ad)}\n" if form.syntax == "xml" else f"{msgspec.json.encode(ad).decode()}\n"


@lru_cache(maxsize=16)
def _stamp(second: int, form: LogFormat) -> str:
    date = "%Y-%m-%dT" if form.syntax != "text" else "%Y-%m-%d " if form.iso_date else "%m/%d "
    return time.strftime(f"{date}%H:%M:%S", time.gmtime(second) if form.utc else time.localtime(second))


def _printable(ad: Attributes) -> Attributes:
    return {
        name: line(value)
        if isinstance(value, str)
        else _printable(value)
        if isinstance(value, dict)
        else value
        for name, value in ad.items()
        if value not in (None, "")
    }


# HTCondor's reader undoes ClassAd escapes inside XML strings, and does not know &quot;.
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "\\": "\\\\"})


def _xml(value: "bool | int | float | str | Attributes | None") -> str:
    if isinstance(value, dict):
        members = (f'    <a n="{name}">{_xml(v)}</a>\n' for name, v in value.items())
        return f"<c>\n{''.join(members)}</c>"
    if isinstance(value, bool):
        return f'<b v="{"t" if value else "f"}"/>'
    if isinstance(value, str):
        return f"<s>{value.translate(_XML_ESCAPES)}</s>"
    return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value}</r>"
