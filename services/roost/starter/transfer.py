"""Carrying out a transfer: in the starter while it is quick, and in a child when it turns out not to be."""

import os
import signal
import time
import traceback
from collections.abc import Callable

import msgspec

from roost.starter import account
from roost.starter.job import JobError
from roost.wire.jobs import Ending, HoldCode
from roost.wire.message import Record

# A fork costs more than moving this much does, and the startd's orders can wait this long.
_QUICK_BYTES = 2**20
_QUICK_SECONDS = 0.1


class Outcome(Record, frozen=True):
    moved_bytes: int = 0
    # What came from a checkpoint, at the top of the sandbox.
    restored: list[str] = []
    # Says which of the job's outputs are not there to be sent, and with what errno.
    lacking: tuple[str, int] | None = None
    failure: Ending | None = None


class _HandedOver(BaseException):
    """Unwinds the starter's copy of the work, which must therefore tidy nothing on its way out."""


class Transfer:
    """`work` is given this, and tells it of anything slow before it does it."""

    def __init__(self, code: HoldCode, leave_starter: Callable[[], None]) -> None:
        # None until there is one; 0 within it.
        self.child: int | None = None
        self._code = code
        self._leave_starter = leave_starter
        self._deadline = time.monotonic() + _QUICK_SECONDS
        self._bytes = 0
        self._outcome: Outcome | None = None

    def begin(self, work: Callable[["Transfer"], Outcome]) -> None:
        try:
            try:
                self._outcome = work(self)
            except JobError as error:
                self._outcome = Outcome(failure=error.ending)
            if self.child == 0:
                with open(self._report, "wb") as report:
                    report.write(msgspec.msgpack.encode(self._outcome))
                os._exit(0)
        except _HandedOver:
            pass
        except BaseException:
            if self.child != 0:
                raise
            traceback.print_exc()
            os._exit(1)

    def conclude(self, status: int) -> Outcome:
        """With the child's wait status, if there was a child."""
        if self.child:
            with open(self._report, "rb") as report:
                report.seek(0)
                if status == 0:
                    self._outcome = msgspec.msgpack.decode(report.read(), type=Outcome)
        return self._outcome or Outcome(
            failure=JobError(self._code, "the file transfer was interrupted").ending
        )

    @property
    def seconds_left(self) -> float:
        """Of those for which the starter itself may be kept."""
        return self._deadline - time.monotonic()

    def spend(self, size: int) -> None:
        self._bytes += size
        if self._bytes > _QUICK_BYTES or self.seconds_left < 0:
            self.take_long()

    def take_long(self) -> None:
        """Returns in the child, which may be stopped or killed at any point."""
        if self.child == 0:
            return
        try:
            self._report = os.memfd_create("outcome")
            try:
                self.child = os.fork()
            except OSError:
                os.close(self._report)
                raise
        except OSError as error:
            raise JobError(self._code, "cannot start the file transfer", error) from None
        if self.child:
            raise _HandedOver
        signal.set_wakeup_fd(-1)
        self._leave_starter()
        account.give_up_root()
