"""Reads a job event log as it grows, in any of its three forms, whoever wrote it."""

import os
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, get_args

import msgspec

from roost.formats.errors import FormatError, Location
from roost.formats.eventlog import LogEvent
from roost.formats.eventlog.text import Attributes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_BLOCK_BYTES = 4 << 20
_POLL_SECONDS = 0.02
_EVENT = re.compile(
    rb"^(\d{3}) \((\d{1,10})\.(-?\d{1,10})\.(\d{1,10})\) .*\n"
    rb"(?:(?!\.\.\.[ \t\r]*$|\d{3} \().*\n|(?!))*+\.\.\.[ \t\r]*\n"
    rb"|^<c>\r?\n(?:(?!</?c>\r?$).*\n|(?!))*+</c>\r?\n|^\{.*\}\r?\n|^\{\r?\n(?: .*\n|(?!))*+\}\r?\n",
    re.MULTILINE,
)
_OPENING = re.compile(rb"\s*(?:[\d<{[]|$)")
_TYPES = {kind.number: kind.ad_type for kind in get_args(LogEvent)}

# For each kind of text event, patterns whose groups are named after its attributes.
_PLACED = (
    r"\A(?:Job|Node (?P<Node>\d+)) executing on host: (?P<ExecuteHost>.*)",
    r"^\tSlotName: (?P<SlotName>.*)",
)
_CODES = r"^\tCode (?P<HoldReasonCode>\d+) Subcode (?P<HoldReasonSubCode>-?\d+)"
_ENDED = (
    r"^\t\(1\) Normal termination \(return value (?P<ReturnValue>-?\d+)",
    r"^\t\(0\) Abnormal termination \(signal (?P<TerminatedBySignal>\d+)",
    r"^\t\(1\) Corefile in: (?P<CoreFile>.*)",
    r"\ANode (?P<Node>\d+)",
)
_REASON = r"\A.*\n\s+(?P<Reason>.+)"
_PATTERNS = {
    0: (r"from host: (?P<SubmitHost>.*)(?:\n    (?P<LogNotes>.*))?(?:\n    (?P<UserNotes>.*))?",),
    1: _PLACED,
    4: (r"^\tReason: (?P<Reason>.*)",),
    5: _ENDED,
    6: (
        r"updated: (?P<Size>\d+)",
        r"(?P<MemoryUsage>\d+)  -  MemoryUsage",
        r"(?P<ResidentSetSize>\d+)  -  ResidentSetSize",
    ),
    7: (r"\A.*\n\t(?P<Message>.*)",),
    9: (_REASON,),
    10: (r"suspended: (?P<NumberOfPIDs>\d+)",),
    12: (r"\A.*\n\t(?P<HoldReason>.*)", _CODES),
    13: (_REASON,),
    14: _PLACED,
    15: _ENDED,
    16: (*_ENDED, r"DAG Node: (?P<DAGNodeName>.*)"),
    21: (r"from (?P<Daemon>\S+) on (?P<ExecuteHost>.*):\n\t(?P<ErrorMsg>.*)", _CODES),
    22: (r"\A.*\n\s+(?P<DisconnectReason>.*)\n.* to (?P<StartdName>\S+) (?P<StartdAddr>\S+)",),
    23: (r"to (?P<StartdName>.*)\n.*?: (?P<StartdAddr>.*)\n.*?: (?P<StarterAddr>.*)",),
    24: (_REASON, r"reconnect to (?P<StartdName>\S+),"),
    40: (r"in queue: (?P<QueueingDelay>\d+)", r"to host: (?P<Host>.*)"),
}
_NUMBERS = frozenset(
    {
        "Node",
        "HoldReasonCode",
        "HoldReasonSubCode",
        "ReturnValue",
        "TerminatedBySignal",
        "Size",
        "MemoryUsage",
    }
    | {"ResidentSetSize", "NumberOfPIDs", "QueueingDelay"}
)


class Entry(NamedTuple):
    number: int
    job: tuple[int, int, int]
    text: str

    def attributes(self) -> Attributes:
        """Under the names that HTCondor gives them."""
        if not self.text[0].isdigit():
            return _structured(self.text)
        _, _, day, clock, body = self.text.replace("\r", "").removesuffix("...\n").split(" ", 4)
        if "/" in day:
            day = f"{time.localtime().tm_year}-{day.replace('/', '-')}"
        ad: Attributes = {"MyType": _TYPES.get(self.number), "EventTypeNumber": self.number}
        ad |= {
            "EventTime": f"{day}T{clock}",
            **dict(zip(("Cluster", "Proc", "Subproc"), self.job, strict=True)),
        }
        for pattern in _PATTERNS.get(self.number, ()):
            if found := re.search(pattern, body, re.MULTILINE):
                ad |= {
                    name: text and int(text) if name in _NUMBERS else text
                    for name, text in found.groupdict().items()
                }
        ad |= _details(self.number, body)
        return {name: value for name, value in ad.items() if value is not None}


class LogReader:
    """Keeps no file open, so it can be pickled. OSError if the log cannot be read."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._offset = self._seen = 0
        open(self._path, "rb").close()

    def read(self) -> Iterator[Entry]:
        """The whole events that have not been given yet."""
        while True:
            with open(self._path, "rb") as file:
                self._seen = os.fstat(file.fileno()).st_size
                start = file.seek(self._offset if self._offset <= self._seen else 0)
                block = file.read(_BLOCK_BYTES)
            self._offset = start
            if not (start or _OPENING.match(block)):
                raise FormatError("this is not a job event log", Location(self._path))
            for found in _EVENT.finditer(block):
                self._offset = start + found.end()
                yield self._entry(found)
            if len(block) < _BLOCK_BYTES:
                return
            if self._offset == start:
                raise FormatError(f"no event ends within 4 MiB of byte {start:,}", Location(self._path))

    def wait(self, deadline: float) -> bool:
        """Whether the file changed before `time.monotonic()` reached the deadline."""
        while time.monotonic() < deadline:
            if os.stat(self._path).st_size != self._seen:
                return True
            time.sleep(_POLL_SECONDS)
        return False

    def _entry(self, found: re.Match[bytes]) -> Entry:
        text = found[0].decode(errors="replace")
        if found[1]:
            return Entry(int(found[1]), (int(found[2]), int(found[3]), int(found[4])), text)
        try:
            ad = _structured(text)
            number, cluster, proc = (int(str(ad[name])) for name in ("EventTypeNumber", "Cluster", "Proc"))
        except (KeyError, ValueError, SyntaxError) as error:
            raise FormatError(f"an event cannot be read ({error})", Location(self._path)) from None
        return Entry(number, (cluster, proc, 0), text)


def _details(number: int, body: str) -> Attributes:
    ad: Attributes = {}
    if number in (1, 14):
        pairs = re.findall(r"^\t(\w+) = (.*)", body, re.MULTILINE)
        ad["ExecuteProps"] = {name: _scalar(text) for name, text in pairs} or None
    elif number == 4:
        ad |= dict.fromkeys(("Checkpointed", "TerminatedAndRequeued", "TerminatedNormally"), False)
    elif number in (5, 15, 16):
        ad["TerminatedNormally"] = "\n\t(1) Normal termination" in body
    elif number == 40:
        ad["Type"] = "ESF".find(body[0]) + (1 if " input " in body.partition("\n")[0] else 4)
    if number in (4, 5, 7, 15):
        for times, span, side in re.findall(r"^\t\t(Usr .*)  -  (Run|Total) (\w+) Usage", body, re.MULTILINE):
            ad[f"{span}{side}Usage"] = times
        for count, span, way in re.findall(r"^\t(\d+)  -  (Run|Total) Bytes (\w+)", body, re.MULTILINE):
            ad[f"{span.removeprefix('Run')}{way}Bytes"] = float(count)
        ad |= _resources(body)
    return ad


def _resources(body: str) -> Attributes:
    """A cell of the table ends where its heading does, and may be blank."""
    ad: Attributes = {}
    if heading := re.search(r"^\tPartitionable Resources *:(.*)", body, re.MULTILINE):
        edges = [word.end() for word in re.finditer(r"\S+", heading[1])]
        for name, cells in re.findall(r"^\t   (\w+)[^:\n]*:(.*)", body[heading.end() :], re.MULTILINE):
            names = (f"{name}Usage", f"Request{name}", name, f"Assigned{name}")
            for attribute, start, end in zip(names, [0, *edges], edges, strict=False):
                if text := cells[start:end].strip():
                    ad[attribute] = _scalar(text)
    return ad


def _scalar(text: str) -> int | float | str:
    if re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
        return float(text) if "." in text else int(text)
    return text.strip('"').replace('\\"', '"')


def _structured(text: str) -> Attributes:
    if text[0] == "{":
        ad: Attributes = msgspec.json.decode(text)
        return ad
    from xml.etree.ElementTree import fromstring

    return _from_xml(fromstring(text))


def _from_xml(element: "Element") -> Attributes:
    ad: Attributes = {}
    for member in element:
        name, value = member.attrib["n"], member[0]
        text = value.text or ""
        if value.tag == "c":
            ad[name] = _from_xml(value)
        elif value.tag == "b":
            ad[name] = value.get("v") == "t"
        else:
            ad[name] = (
                int(text)
                if value.tag == "i"
                else float(text)
                if value.tag == "r"
                else text.replace("\\\\", "\\")
            )
    return ad
