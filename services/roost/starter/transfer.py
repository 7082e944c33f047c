"""Carrying out a transfer: at once while it is small, and in a child when it turns out not to be."""

import os
import signal
import time
import traceback

import msgspec

from roost.starter.job import JobError
from roost.starter.sandbox import Steps
from roost.wire.jobs import Ending, HoldCode

# About what a fork costs.
_SMALL_BYTES = 2**20
_SMALL_SECONDS = 0.01


class Transfer:
    """JobError, from making it or from `conclude`, if it fails."""

    def __init__(self, steps: Steps, code: HoldCode) -> None:
        # None if it is done already.
        self.child: int | None = None
        self._code = code
        deadline = time.monotonic() + _SMALL_SECONDS
        for size in steps:
            if size > _SMALL_BYTES or time.monotonic() > deadline:
                self._fork(steps)
                return

    def conclude(self, status: int) -> None:
        """With the child's wait status."""
        with open(self._verdict, "rb") as pipe:
            said = pipe.read()
        if said or status:
            error = JobError(self._code, "the file transfer was interrupted")
            error.ending = msgspec.msgpack.decode(said, type=Ending) if said else error.ending
            raise error

    def _fork(self, steps: Steps) -> None:
        try:
            self._verdict, writer = os.pipe()
            try:
                self.child = os.fork()
                if self.child == 0:
                    _finish(steps, writer)
            finally:
                os.close(writer)
        except OSError as error:
            raise JobError(self._code, "cannot start the file transfer", error) from None


def _finish(steps: Steps, verdict: int) -> None:
    try:
        # The startd must see the starter's connection end when the starter does.
        signal.set_wakeup_fd(-1)
        os.dup2(verdict, 0)
        os.closerange(3, os.sysconf("SC_OPEN_MAX"))
        for _ in steps:
            pass
        os._exit(0)
    except JobError as error:
        os.write(0, msgspec.msgpack.encode(error.ending))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)
