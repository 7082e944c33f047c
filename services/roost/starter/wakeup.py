"""A descriptor that becomes readable when a child ends."""

import os
import signal


class Wakeup:
    def __init__(self) -> None:
        self.fileno, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def clear(self) -> None:
        os.read(self.fileno, 4096)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        os.close(self.fileno)
        os.close(self._writer)
