"""Records for the history file. SQLite notices no flipped bit, so each ends with its checksum."""

import sqlite3
import zlib

import msgspec

_encode = msgspec.msgpack.Encoder().encode


def seal(value: object) -> bytes:
    body = _encode(value)
    return body + zlib.crc32(body).to_bytes(4)


def unseal(record: object) -> bytes:
    if not isinstance(record, bytes) or zlib.crc32(body := record[:-4]).to_bytes(4) != record[-4:]:
        raise sqlite3.DatabaseError("a record is corrupt")
    return body
