"""Copies what is added to a file, as it is added."""

import os
from typing import BinaryIO

_BLOCK_BYTES = 1 << 20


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
