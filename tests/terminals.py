"""A program on a terminal of its own."""

import os
import re
import select
import shutil
import subprocess
import termios
from contextlib import suppress

from tests.pools import until

_CONTROL = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")


class Terminal:
    def __init__(self, command, folder, environment, size=(24, 100)):
        self._ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, size)
        environment = {name: text for name, text in environment.items() if name not in ("COLUMNS", "LINES")}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        self.process = subprocess.Popen(
            [shutil.which("setsid"), "--ctty", *command],
            cwd=folder,
            env=environment | {"TERM": "xterm"},
            **streams,
        )
        os.close(theirs)
        self.raw = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def text(self):
        """All that it has shown, without colours and cursor movements."""
        with suppress(OSError):  # it has exited
            while select.select([self._ours], [], [], 0)[0]:
                self.raw += os.read(self._ours, 65536)
        return _CONTROL.sub("", self.raw.decode(errors="replace"))

    def expect(self, wanted):
        with suppress(AssertionError):
            until(lambda: wanted in self.text())
        assert wanted in self.text()
