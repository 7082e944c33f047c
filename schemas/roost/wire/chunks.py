"""Carries a payload of any size in pieces that NATS accepts."""

import os
import time

from roost.wire.errors import RefusedError

CHUNK_BYTES = 512 * 1024
MAX_PAYLOAD_BYTES = 256 * CHUNK_BYTES
HEADER = "Roost-Part"
_ABANDONED_SECONDS = 60
_MAX_UNFINISHED_PER_ORIGIN = 8


def split(payload: bytes) -> list[bytes]:
    return [payload[start : start + CHUNK_BYTES] for start in range(0, len(payload) or 1, CHUNK_BYTES)]


def labelled(payload: bytes) -> list[tuple[bytes, dict[str, str] | None]]:
    """The pieces of a payload, each with its headers."""
    if len(payload) <= CHUNK_BYTES:
        return [(payload, None)]
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise RefusedError(
            f"this takes {len(payload) >> 20} MiB and one message holds {MAX_PAYLOAD_BYTES >> 20} MiB; "
            "split it into smaller ones"
        )
    pieces, name = split(payload), os.urandom(8).hex()
    return [(piece, {HEADER: f"{name} {index} {len(pieces)}"}) for index, piece in enumerate(pieces)]


class Assembler:
    """Joins pieces again. A payload that misses a piece is dropped, like any lost message."""

    def __init__(self) -> None:
        self._unfinished: dict[tuple[str, str], tuple[float, list[bytes]]] = {}

    def add(self, origin: str, label: str, piece: bytes) -> bytes | None:
        """The whole payload once this is its last piece. ValueError for a label that is not ours."""
        name, index, count = label.split()
        now = time.monotonic()
        if index == "0":
            self._unfinished = {k: v for k, v in self._unfinished.items() if now - v[0] < _ABANDONED_SECONDS}
            if sum(other == origin for other, _ in self._unfinished) >= _MAX_UNFINISHED_PER_ORIGIN:
                return None
        _, pieces = self._unfinished.pop((origin, name), (now, []))
        if (
            len(pieces) != int(index)
            or len(piece) > CHUNK_BYTES
            or int(count) * CHUNK_BYTES > MAX_PAYLOAD_BYTES
        ):
            return None
        pieces.append(piece)
        if len(pieces) >= int(count):
            return b"".join(pieces)
        self._unfinished[origin, name] = (now, pieces)
        return None
