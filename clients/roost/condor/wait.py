"""condor_wait, which reads only the log, and so needs no pool."""

import math
import time

from roost.cli.output import plain, tell
from roost.condor.flags import CommandLine
from roost.condor.logreader import LogReader
from roost.formats.eventlog import Aborted, Executing, Submitted, Terminated

_FLAGS = {
    "wait SECONDS": "give up after so long; with 0, succeed at the end of the log",
    "num N": "wait only until so many jobs have ended",
    "all|events": "go on to the end of the log, or for as long as -wait says",
    "status,d|ebug": "print each job's start and end",
    "echo": "print each event",
    "log FILE": "the log",
}
_WORDS = {Submitted.number: "submitted", Terminated.number: "completed", Aborted.number: "aborted"}


def wait_command(arguments: list[str]) -> int:
    line = CommandLine("condor_wait [FLAG]... LOG [CLUSTER | CLUSTER.PROC]", _FLAGS, arguments)
    words = line.values("log") + line.words
    if not 1 <= len(words) <= 2:
        raise line.misuse("give one log, and at most one job")
    parts = words[1].rstrip(".").split(".") if words[1:] else []
    if len(parts) > 3 or not all(part.isdecimal() and len(part) <= 10 for part in parts):
        raise line.misuse(f"Couldn't understand job number: {words[1]}")
    try:
        reader = LogReader(words[0])
    except OSError as error:
        tell(f"Couldn't open {words[0]}: {error.strerror}")
        return 1
    seconds = line.number("wait")
    if seconds is None and line.choice("allevents", "num") != "allevents":
        deadline: float | None = math.inf
    else:
        deadline = time.monotonic() + seconds if seconds else None
    return _follow(reader, tuple(map(int, parts)), deadline, line)


def _follow(reader: LogReader, wanted: tuple[int, ...], deadline: float | None, line: CommandLine) -> int:
    """With no deadline it stops at the end of the log."""
    enough = math.inf if "allevents" in line else line.number("num", 1)
    echo, status = "echo" in line, "status" in line
    waiting: set[tuple[int, int, int]] = set()
    ended = 0
    while True:
        for entry in reader.read():
            if entry.job[: len(wanted)] != wanted:
                continue
            if echo:
                print("\n".join("\t".join(map(plain, text.split("\t"))) for text in entry.text.splitlines()))
            if status and entry.number == Executing.number:
                print(
                    "{}.{}.{} executing on host".format(*entry.job),
                    plain(str(entry.attributes()["ExecuteHost"])),
                )
            elif status and entry.number in _WORDS:
                print("{}.{}.{}".format(*entry.job), _WORDS[entry.number])
            if entry.number == Submitted.number:
                waiting.add(entry.job)
            elif entry.number in _WORDS:
                waiting.discard(entry.job)
                if (ended := ended + 1) == enough:
                    print(f"Specifed number of jobs ({enough}) done.")  # as HTCondor spells it
                    return 0
        if not (waiting or enough):
            print("All jobs done.")
            return 0
        if deadline is None:
            return 0
        print(end="", flush=True)
        if not reader.wait(deadline):
            print("Time expired.")
            return 1
