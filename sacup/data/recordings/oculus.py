"""Blueprint Subsea Oculus: raw message streams, and ViewPoint logs (.oculus) of versions 1 and 2."""

import math
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from sacup.data.recordings.pings import FanPing
from sacup.data.recordings.records import MAX_RECORD_BYTES, check_signature, read_file_header, read_records
from sacup.errors import DatasetError

MESSAGE_SIGNATURE = b"SO"
_LOG_SIGNATURE = struct.pack("<I", 0x11223344)
_DATABASE_SIGNATURE = b"SQLite format 3\0"
SIGNATURES = (MESSAGE_SIGNATURE, _LOG_SIGNATURE, _DATABASE_SIGNATURE)

_LOG_HEADER_BYTES = 48
_ITEM_SIGNATURE = 0xAABBCCDD
_SONAR_ITEM = 10
_PING_MESSAGE = 0x23
_ROW_GAIN_FLAG = 4

_MESSAGE_HEADER = struct.Struct("<2s4x2HI2x")
_ITEM_HEADER = struct.Struct("<I4xH6xdH6xI4x")
# Flags, power-on clock, sample size code, metres per row, rows, beams, image offset. The bearings follow.
_PING_FIELDS_V1 = struct.Struct("<20xB72xIBd2HI8x")
_PING_FIELDS_V2 = struct.Struct("<20xB132xdBd2H16xI8x")


def read_pings(path: Path) -> Iterator[FanPing]:
    signature = read_file_header(path, len(_DATABASE_SIGNATURE))
    if signature == _DATABASE_SIGNATURE:
        return _read_database(path)
    if signature.startswith(_LOG_SIGNATURE):
        return read_records(path, _LOG_HEADER_BYTES, _ITEM_HEADER.size, _get_item_size, _parse_item)
    return read_records(
        path,
        0,
        _MESSAGE_HEADER.size,
        _get_message_size,
        lambda buffer, start, end: _parse_message(buffer[start:end]),
    )


def _get_message_size(buffer: bytes, start: int) -> int:
    signature, _, _, payload_size = _MESSAGE_HEADER.unpack_from(buffer, start)
    check_signature(signature, MESSAGE_SIGNATURE)
    return _MESSAGE_HEADER.size + payload_size


def _get_item_size(buffer: bytes, start: int) -> int:
    signature, *_, payload_size = _ITEM_HEADER.unpack_from(buffer, start)
    check_signature(signature, _ITEM_SIGNATURE)
    return _ITEM_HEADER.size + payload_size


def _parse_item(buffer: bytes, start: int, end: int) -> FanPing | None:
    _, item_type, timestamp, compression, _ = _ITEM_HEADER.unpack_from(buffer, start)
    if item_type != _SONAR_ITEM:
        return None
    payload = buffer[start + _ITEM_HEADER.size : end]
    return _parse_message(_decompress_record(payload) if compression else payload, timestamp)


def _decompress_record(payload: bytes) -> bytes:
    """Invert Qt's qCompress: a 4-byte length, then a zlib stream."""
    try:
        return zlib.decompressobj().decompress(payload[4:], MAX_RECORD_BYTES)
    except zlib.error as error:
        raise ValueError(f"its payload cannot be decompressed ({error})") from error


def _read_database(path: Path) -> Iterator[FanPing]:
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_RECORD_BYTES)
            # Without this, SQLite rejects a file that is shorter than its header declares.
            database.execute("PRAGMA writable_schema = ON")
            for milliseconds, payload in database.execute("SELECT timestamp, payload FROM data"):
                is_message = isinstance(payload, bytes) and payload.startswith(MESSAGE_SIGNATURE)
                if is_message and (ping := _parse_message(payload, milliseconds / 1000)):
                    yield ping
    except (sqlite3.Error, ValueError, TypeError, struct.error) as error:
        raise DatasetError(
            f"{path} is truncated or is not a valid ViewPoint log: {error}. Reading stopped there. "
            "Copy or export the file again."
        ) from error


def _parse_message(message: bytes, timestamp: float = math.nan) -> FanPing | None:
    signature, message_id, version, _ = _MESSAGE_HEADER.unpack_from(message)
    check_signature(signature, MESSAGE_SIGNATURE)
    if message_id != _PING_MESSAGE:
        return None
    fields = _PING_FIELDS_V2 if version == 2 else _PING_FIELDS_V1
    flags, clock, size_code, metres_per_row, row_count, beam_count, image_offset = fields.unpack_from(message)
    if size_code not in (0, 1, 3):
        raise ValueError(f"its sample size code is {size_code}, not 0, 1 or 3")
    gain_bytes = 4 if flags & _ROW_GAIN_FLAG else 0
    row_bytes = gain_bytes + beam_count * (size_code + 1)
    if image_offset + row_count * row_bytes > len(message):
        raise ValueError(f"{row_count:,} rows of {beam_count:,} beams exceed its {len(message):,} bytes")
    rows = np.frombuffer(message, np.uint8, row_count * row_bytes, image_offset).reshape(row_count, row_bytes)
    samples = rows[:, gain_bytes:].copy().view(f"<u{size_code + 1}")
    if gain_bytes:
        gains = rows[:, :gain_bytes].copy().view("<u4").clip(min=1)
        samples = (samples / np.sqrt(gains)).astype(np.float32)
    bearings = np.radians(np.frombuffer(message, "<i2", beam_count, fields.size) / 100)
    if math.isnan(timestamp) and version == 2:  # Earlier versions do not document the unit of their clock.
        timestamp = clock
    return FanPing(samples, bearings, 0, metres_per_row, timestamp)
