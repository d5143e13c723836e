"""Lowrance sonar logs (.sl2, .sl3): the side-scan channel."""

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sacup.data.recordings.pings import METRES_PER_SECOND_PER_KNOT, SideScanPing
from sacup.data.recordings.records import read_file_header, read_records

SIGNATURES = (b"\x02\x00", b"\x03\x00")

_FILE_HEADER_BYTES = 8
_SIDE_SCAN_CHANNEL = 5
_METRES_PER_FOOT = 0.3048
_MERCATOR_RADIUS_METRES = 6356752.3142

# By format: the frame header's size, the offsets of the frame size and the channel, and the other fields.
_LAYOUTS = {
    2: (144, 28, 32, struct.Struct("<34xH4x2f12xIf32xf4x2i4xf16xI")),
    3: (168, 8, 12, struct.Struct("<20x2f12xIH2xf32xf4x2i4xf16xI")),
}


def read_pings(path: Path) -> Iterator[SideScanPing]:
    version = read_file_header(path, _FILE_HEADER_BYTES)[0]
    header_size, size_offset, channel_offset, fields = _LAYOUTS[version]
    start_time: int | None = None

    def get_frame_size(buffer: bytes, start: int) -> int:
        return buffer[start + size_offset] | buffer[start + size_offset + 1] << 8

    def parse_frame(buffer: bytes, start: int, end: int) -> SideScanPing | None:
        nonlocal start_time
        if start_time is None:  # Only the first frame's clock is a POSIX time.
            clock = fields.unpack_from(buffer, start)[3 if version == 2 else 2]
            start_time = 0 if clock == 0xFFFFFFFF else clock
        if buffer[start + channel_offset] != _SIDE_SCAN_CHANNEL:
            return None
        values = fields.unpack_from(buffer, start)
        if version == 2:
            sample_count, min_feet, max_feet, _, depth_feet, knots, x, y, course, milliseconds = values
        else:
            min_feet, max_feet, _, sample_count, depth_feet, knots, x, y, course, milliseconds = values
        if not -math.inf < min_feet < 0 < max_feet < math.inf or sample_count > end - start - header_size:
            raise ValueError(f"it declares {sample_count:,} samples from {min_feet:g} to {max_feet:g} feet")
        samples = np.frombuffer(buffer, np.uint8, sample_count, start + header_size)
        port_count = round(sample_count * min_feet / (min_feet - max_feet))
        return SideScanPing(
            samples[:port_count][::-1],
            samples[port_count:],
            -min_feet * _METRES_PER_FOOT,
            max_feet * _METRES_PER_FOOT,
            start_time + milliseconds / 1000,
            math.degrees(math.atan(math.sinh(y / _MERCATOR_RADIUS_METRES))),
            math.degrees(x / _MERCATOR_RADIUS_METRES),
            math.degrees(course) or math.nan,
            knots * METRES_PER_SECOND_PER_KNOT,
            depth_feet * _METRES_PER_FOOT,
        )

    return read_records(path, _FILE_HEADER_BYTES, header_size, get_frame_size, parse_frame)
