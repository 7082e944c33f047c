"""Instants, durations and their formatting. Local time is that of the evaluating process."""

import calendar
import re
import time
from collections.abc import Callable

from ..compiler import compile_tree
from ..operators import absolute_time, relative_time
from ..printing import split_duration
from ..runtime import ABSENT, NestedAd, Operand, Run, WholeAd
from ..scoping import select
from ..syntax import AdOf, Literal
from ..values import ERROR, AbsTime, RelTime, Special, to_bytes
from . import builtin
from .conversions import refused, to_integer

_CALENDAR_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_MAX_TIME_TEXT = 1000
_ZONE = r"(?a)(?:([-+])(\d\d):?(\d\d)|[zZ]\s*)\Z"
_INSTANT = r"(?a)\D*+(\d{4})" + r"(?:\D*+(\d\d)|(?!))?+" * 5 + r"\D*+"
_DURATION = r"""(?aix) \s*+ (-)? \s*+ (?:(\d++)\s*+[d+])? \s*+
    (?:(\d++)\s*+(?:h|:(?=[^:m]*+[:m])))? \s*+ (?:(\d++)\s*+[m:])? \s*+
    (?:(\d++(?:\.\d*+)?|\.\d++)\s*+s?)? \s*+"""


def _local(seconds: float) -> Operand:
    instant = absolute_time(seconds, 0)
    return (
        AbsTime(instant.seconds, time.localtime(instant.seconds).tm_gmtoff)
        if isinstance(instant, AbsTime)
        else ERROR
    )


def _parse_instant(text: str) -> Operand:
    zone = re.search(_ZONE, text)
    fields = re.fullmatch(_INSTANT, text[: zone.start()] if zone else text)
    if not fields:
        return ERROR
    year, month, day = (int(field or 1) for field in fields.groups()[:3])
    clock = [int(field or 0) for field in fields.groups()[3:]]
    if not (year and 1 <= month <= 12):
        return ERROR
    if not zone:
        return _local(time.mktime((year, month, day, clock[0], clock[1], clock[2], 0, 0, -1)))
    offset = int(f"{zone[1]}1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone[1] else 0
    return AbsTime(calendar.timegm((year, month, day, *clock)) - offset, offset)


@builtin("absTime")
def abs_time(run: Run, value: Operand | None = None, offset: Operand | None = None) -> Operand:
    offset = offset.seconds if isinstance(offset, RelTime) else offset
    if isinstance(offset, bool) or not (offset is None or isinstance(offset, (int, float))):
        return ERROR
    run.spend(16)
    if isinstance(value, str):
        value = _parse_instant(value) if len(value) <= _MAX_TIME_TEXT else ERROR
    elif isinstance(value, RelTime):
        value = _local(value.seconds)
    elif value is None or (isinstance(value, (int, float)) and not isinstance(value, bool)):
        value = _local(run.now() if value is None else value)
    if not isinstance(value, AbsTime):
        return refused(value)
    return value if offset is None else absolute_time(value.seconds, offset)


@builtin("relTime")
def rel_time(value: Operand) -> Operand:
    if isinstance(value, str) and len(value) <= _MAX_TIME_TEXT and (parts := re.fullmatch(_DURATION, value)):
        days, hours, minutes, seconds = (float(part or 0) for part in parts.groups()[1:])
        return relative_time((-1 if parts[1] else 1) * (days * 86400 + hours * 3600 + minutes * 60 + seconds))
    if isinstance(value, (AbsTime, RelTime)):
        return relative_time(value.seconds)
    return relative_time(value) if type(value) is int or type(value) is float else refused(value)


@builtin("currentTime")
def current_time(run: Run) -> Operand:
    return _local(run.now())


@builtin("timeZoneOffset")
def time_zone_offset(run: Run) -> Operand:
    return relative_time(time.localtime(run.now()).tm_gmtoff)


@builtin("dayTime")
def day_time(run: Run) -> Operand:
    clock = time.localtime(run.now())
    return relative_time(clock.tm_hour * 3600 + clock.tm_min * 60 + clock.tm_sec)


def _register_field(
    name: str, of_instant: Callable[[time.struct_time], int] | None, place: int | None
) -> None:
    @builtin(name)
    def field(value: Operand) -> Operand:
        if isinstance(value, AbsTime) and of_instant:
            return of_instant(time.localtime(value.seconds))
        if isinstance(value, RelTime) and place is not None:
            return int(split_duration(abs(value.seconds))[place]) * (-1 if value.seconds < 0 else 1)
        return ERROR


_register_field("getYear", lambda clock: clock.tm_year, None)
_register_field("getMonth", lambda clock: clock.tm_mon, None)
_register_field("getDayOfYear", lambda clock: clock.tm_yday - 1, None)
_register_field("getDayOfMonth", lambda clock: clock.tm_mday, None)
_register_field("getDayOfWeek", lambda clock: (clock.tm_wday + 1) % 7, None)
_register_field("getDays", None, 0)
_register_field("getHours", lambda clock: clock.tm_hour, 1)
_register_field("getMinutes", lambda clock: clock.tm_min, 2)
_register_field("getSeconds", lambda clock: clock.tm_sec, 3)


def _as_time(value: Operand) -> Operand:
    return _local(value) if type(value) is int or type(value) is float else value


@builtin("splitTime")
def split_time(run: Run, value: Operand) -> Operand:
    value = _as_time(value)
    fields: dict[str, str | float]
    if isinstance(value, AbsTime):
        clock = time.gmtime(value.seconds + value.offset_seconds)
        fields = {"Type": "AbsoluteTime", **dict(zip(_CALENDAR_FIELDS, clock[:6], strict=True))}
        fields["Offset"] = value.offset_seconds
    elif isinstance(value, RelTime):
        parts = list(split_duration(abs(value.seconds)))
        if value.seconds < 0:
            parts[next(place for place, part in enumerate(parts) if part)] *= -1
        fields = {"Type": "RelativeTime", **dict(zip(("Days", *_CALENDAR_FIELDS[3:]), parts, strict=True))}
    else:
        return refused(value)
    run.spend(100)
    tree = AdOf({name.lower(): (name, Literal(field)) for name, field in fields.items()})
    return compile_tree(tree).code(ABSENT, ABSENT, run)


@builtin("formatTime")
def format_time(run: Run, value: Operand | None = None, layout: Operand = "%c") -> Operand:
    clock = _broken_down(run, run.now() if value is None else value)
    # A field width makes strftime allocate that much.
    if clock is None or not isinstance(layout, str) or re.search(r"%[-_^#0+]*+[1-9]\d\d", layout):
        return ERROR
    run.spend(16 + len(layout))
    try:
        return time.strftime(to_bytes(layout).decode(), clock)
    except ValueError:
        return ERROR


def _broken_down(run: Run, value: Operand) -> time.struct_time | None:
    if isinstance(value, (WholeAd, NestedAd)):
        fields = [select(value, name.lower(), run) for name in _CALENDAR_FIELDS]
        numbers = tuple(field if type(field) is int else 0 for field in fields)
        valid = 1 <= numbers[0] <= 9999 and 1 <= numbers[1] <= 12
        value = absolute_time(calendar.timegm(numbers), 0) if valid else ERROR
    value = _as_time(value)
    if not isinstance(value, AbsTime):
        return None
    local = time.localtime(value.seconds)
    if local.tm_gmtoff == value.offset_seconds:
        return local
    shifted = time.gmtime(value.seconds + value.offset_seconds)
    return time.struct_time((*shifted, "", value.offset_seconds))


@builtin("interval")
def interval(value: Operand) -> Operand:
    total = to_integer(value)
    if isinstance(total, Special):
        return ERROR
    days, hours, minutes, seconds = split_duration(abs(total))
    clock = f"{days}+{hours:02}:{minutes:02}:{seconds:02}"
    return "-" * (total < 0) + re.sub(r"^0\+(00:)*0?", "", clock)
