"""Takes what is added to a file, or comes on standard input, as it comes."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import BinaryIO

_BLOCK_BYTES = 1 << 20
# What a pipe holds.
_INPUT_BYTES = 1 << 16


class Tail:
    def __init__(self, path: str, sink: BinaryIO) -> None:
        self._path = path
        self._sink = sink
        self._offset = 0

    def copy(self) -> bool:
        """Whether the file exists."""
        if not os.path.isfile(self._path):
            return False
        with open(self._path, "rb") as file:
            # A job that starts again starts its output again.
            file.seek(self._offset if self._offset <= os.fstat(file.fileno()).st_size else 0)
            while block := file.read(_BLOCK_BYTES):
                self._sink.write(block)
            self._offset = file.tell()
        self._sink.flush()
        return True


async def read_stdin() -> AsyncIterator[bytes]:
    """By a thread that does not keep the program from ending, since input may never come."""
    loop, wanted = asyncio.get_running_loop(), threading.Semaphore()
    blocks: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        block = b"-"
        # The loop may have been closed.
        with suppress(RuntimeError):
            while block and wanted.acquire():
                try:
                    block = os.read(0, _INPUT_BYTES)
                except OSError:
                    block = b""
                loop.call_soon_threadsafe(blocks.put_nowait, block)

    threading.Thread(target=read, daemon=True).start()
    while block := await blocks.get():
        wanted.release()
        yield block
