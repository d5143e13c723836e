"""Humminbird recordings: NAME.DAT beside a directory NAME of .SON files. All fields are big-endian."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sacup.data.recordings.pings import SideScanPing
from sacup.data.recordings.records import check_signature, read_records
from sacup.errors import DatasetError

PING_SIGNATURE = b"\xc0\xde\xab\x21"
METRES_PER_SAMPLE = 0.018767
"""An estimate: the format has no known range field."""

_SIDE_FILES = ("B002.SON", "B003.SON")
"""Port and starboard."""
_MAX_HEADER_BYTES = 512
_END_TAG = 0x21
_TIME_TAG = 0x81
_X_TAG = 0x82
_Y_TAG = 0x83
_HEADING_TAG = 0x84
_SPEED_TAG = 0x85
_DEPTH_TAG = 0x87
_SAMPLE_COUNT_TAG = 0xA0
_MERCATOR_RADIUS_METRES = 6378388.0
_GEODETIC_LATITUDE_FACTOR = 1.0067642927
_EMPTY_SIDE = np.zeros(0, np.uint8)

type _SidePing = tuple[dict[int, int], np.ndarray]


def find_side_files(path: Path) -> list[Path | None]:
    """Return the port and starboard files of the recording that `path`, a .DAT or .SON file, belongs to."""
    directory = path.parent if path.suffix.lower() == ".son" else path.with_suffix("")
    files = {file.name.upper(): file for file in directory.iterdir()} if directory.is_dir() else {}
    return [files.get(name) for name in _SIDE_FILES]


def find_summary_file(path: Path) -> Path | None:
    """Return the .DAT file of the recording that `path` belongs to."""
    if path.suffix.lower() != ".son":
        return path
    candidates = (Path(f"{path.parent}{suffix}") for suffix in (".DAT", ".dat"))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def read_pings(path: Path) -> Iterator[SideScanPing]:
    side_files = find_side_files(path)
    if not any(side_files):
        raise DatasetError(
            f"{path} has no side-scan files ({' or '.join(_SIDE_FILES)}). "
            "Copy the .DAT file together with the directory of the same name."
        )
    start_time = _read_start_time(path)
    port_pings, starboard_pings = (_read_side(file) if file else iter(()) for file in side_files)
    port = next(port_pings, None)
    starboard = next(starboard_pings, None)
    # Pair the sides by time, so that a ping missing from one file does not shift the other.
    while port or starboard:
        fields = min((side[0] for side in (port, starboard) if side), key=lambda fields: fields[_TIME_TAG])
        port_samples = _get_simultaneous_samples(port, fields)
        starboard_samples = _get_simultaneous_samples(starboard, fields)
        yield _create_ping(fields, port_samples, starboard_samples, start_time)
        if len(port_samples):
            port = next(port_pings, None)
        if len(starboard_samples):
            starboard = next(starboard_pings, None)


def _get_simultaneous_samples(side: _SidePing | None, fields: dict[int, int]) -> np.ndarray:
    return side[1] if side and side[0][_TIME_TAG] - fields[_TIME_TAG] <= 10 else _EMPTY_SIDE


def _read_start_time(path: Path) -> int:
    if (summary_file := find_summary_file(path)) is None:
        return 0
    # The 64-byte layout is big-endian; the 96-byte layout of later units is little-endian.
    file_size = summary_file.stat().st_size
    if file_size not in (64, 96):
        return 0
    return struct.unpack_from(">I" if file_size == 64 else "<I", summary_file.read_bytes(), 20)[0]


def _parse_header(header: bytes) -> tuple[dict[int, int], int]:
    """Return the tagged fields and the header's size."""
    check_signature(header[:4], PING_SIGNATURE)
    fields = {}
    offset = 4
    while (tag := struct.unpack_from("B", header, offset)[0]) != _END_TAG:
        fields[tag] = struct.unpack_from(">i" if tag >= 0x80 else "B", header, offset + 1)[0]
        offset += 5 if tag >= 0x80 else 2
    if _SAMPLE_COUNT_TAG not in fields or _TIME_TAG not in fields:
        raise ValueError("it has no sample count or no time")
    return fields, offset + 1


def _read_side(path: Path) -> Iterator[_SidePing]:
    with path.open("rb") as file:
        first_header = file.read(_MAX_HEADER_BYTES)
    try:
        header_size = _parse_header(first_header)[1]
    except ValueError, struct.error:
        header_size = _MAX_HEADER_BYTES  # `read_records` reports the truncation or the invalid header.

    def get_ping_size(buffer: bytes, start: int) -> int:
        return header_size + _parse_header(buffer[start : start + header_size])[0][_SAMPLE_COUNT_TAG]

    def parse_ping(buffer: bytes, start: int, end: int) -> _SidePing | None:
        samples = np.frombuffer(buffer[start + header_size : end], np.uint8)
        if len(samples) > 2**16:
            raise ValueError(f"it declares {len(samples):,} samples, and the limit is 65,536")
        return (_parse_header(buffer[start : start + header_size])[0], samples) if len(samples) else None

    return read_records(path, 0, header_size, get_ping_size, parse_ping)


def _create_ping(
    fields: dict[int, int], port: np.ndarray, starboard: np.ndarray, start_time: int
) -> SideScanPing:
    geocentric_tangent = math.sinh(fields.get(_Y_TAG, 0) / _MERCATOR_RADIUS_METRES)
    return SideScanPing(
        port,
        starboard,
        (len(port) or len(starboard)) * METRES_PER_SAMPLE,
        (len(starboard) or len(port)) * METRES_PER_SAMPLE,
        start_time + fields[_TIME_TAG] / 1000,
        math.degrees(math.atan(_GEODETIC_LATITUDE_FACTOR * geocentric_tangent)),
        math.degrees(fields.get(_X_TAG, 0) / _MERCATOR_RADIUS_METRES),
        (fields.get(_HEADING_TAG, 0) & 0xFFFF) / 10 or math.nan,
        (fields.get(_SPEED_TAG, 0) & 0xFFFF) / 10,
        fields.get(_DEPTH_TAG, 0) / 10,
    )
