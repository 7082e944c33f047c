"""What a job's ad says about running it."""

import errno
import signal

from roost import classad
from roost.classad import Expr, Value
from roost.formats.errors import FormatError
from roost.formats.late import LATE_MARKER, expand_late
from roost.wire.jobs import LOCAL_SLOT, Attributes, End, Ending, Eviction, HoldCode, VacateCode
from roost.wire.starter import Run

_MAX_REASON_CHARACTERS = 2000


class JobError(Exception):
    """The job cannot go on, and is to be held."""

    def __init__(self, code: HoldCode, doing: str, cause: Exception | None = None) -> None:
        number = (cause.errno if isinstance(cause, OSError) else errno.EINVAL if cause else 0) or 0
        detail = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
        reason = f"{doing}: {detail}" if detail else doing
        # A file's name need not be UTF-8, but a message must be.
        reason = reason.encode(errors="replace").decode()[:_MAX_REASON_CHARACTERS]
        super().__init__(reason)
        self.ending = Ending(End.FAILED, reason=reason, code=int(code), subcode=number)


class Job:
    def __init__(self, run: Run, machine_ad: Attributes) -> None:
        self.run = run
        self.lookup = dict(zip(map(str.lower, run.ad), run.ad.values(), strict=True)).get
        self._machine_ad = machine_ad

    @property
    def sandboxed(self) -> bool:
        return self.text("shouldtransferfiles").upper() == "YES" and self.run.claim.slot != LOCAL_SLOT

    def value(self, key: str) -> Value | None:
        found = self.lookup(key)
        if isinstance(found, Expr):
            return classad.evaluate(found, self, classad.ClassAd(self._machine_ad))
        return found

    def text(self, key: str) -> str:
        """With `$$()` filled in; empty unless the attribute is a string."""
        found = self.value(key)
        if not isinstance(found, str):
            return ""
        if LATE_MARKER not in found:
            return found
        try:
            return expand_late(found, self, classad.ClassAd(self._machine_ad))
        except FormatError as error:
            raise JobError(HoldCode.CANNOT_START, error.cause) from None

    def soft_signal(self, eviction: Eviction) -> int:
        special = "holdkillsig" if eviction.hold else "removekillsig" * (eviction.code == VacateCode.REMOVED)
        for key in (special, "killsig"):
            found = self.value(key)
            if isinstance(found, str):
                name = "SIG" + found.upper().removeprefix("SIG")
                found = int(found) if found.isdecimal() else signal.Signals.__members__.get(name)
            if isinstance(found, int) and 0 < found < signal.NSIG:
                return found
        return signal.SIGTERM
