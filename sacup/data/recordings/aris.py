"""Sound Metrics ARIS recordings (.aris, DDF version 5)."""

import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from sacup.data.recordings.pings import FanPing
from sacup.data.recordings.records import check_signature, read_records

SIGNATURES = (b"DDF\x05",)

_HEADER_BYTES = 1024
_BEAM_COUNTS = dict(enumerate([48] * 2 + [96] * 3 + [64] * 3 + [128] * 4, start=1))
"""By ping mode."""

_LAYOUT_FIELDS = struct.Struct("<12x4s420xI28xI")
_FRAME_FIELDS = struct.Struct("<4xQ148xf8x2d264xI8xfI4x2I")

# Odd polynomials (a, b, c): degrees = a u + b u^3 + c u^5, where u runs from -1 to 1 across the array's
# edges. They are least-squares fits to the beam centres that the manufacturer publishes for each lens.
_STANDARD_LENSES = {
    48: (16.432, -3.548, 0.91),
    96: (16.493, -3.358, 0.787),
    64: (15.247, -0.061, -0.066),
    128: (15.247, -0.061, -0.066),
}
_TELEPHOTO_LENS = (7.67, -0.136, -0.049)


def read_pings(path: Path) -> Iterator[FanPing]:
    return read_records(path, _HEADER_BYTES, _HEADER_BYTES, _get_frame_size, _parse_frame)


@cache
def compute_bearings(beam_count: int, is_telephoto: bool) -> np.ndarray:
    """Return the beam centres in radians, in file order: beam 0 is the rightmost."""
    linear, cubic, quintic = _TELEPHOTO_LENS if is_telephoto else _STANDARD_LENSES[beam_count]
    positions = 1 - (2 * np.arange(beam_count) + 1) / beam_count
    return np.radians(linear * positions + cubic * positions**3 + quintic * positions**5)


def _get_frame_size(buffer: bytes, start: int) -> int:
    signature, ping_mode, row_count = _LAYOUT_FIELDS.unpack_from(buffer, start)
    check_signature(signature, SIGNATURES[0])
    if ping_mode not in _BEAM_COUNTS:
        raise ValueError(f"its ping mode is {ping_mode}, outside 1 to 12")
    return _HEADER_BYTES + row_count * _BEAM_COUNTS[ping_mode]


def _parse_frame(buffer: bytes, start: int, end: int) -> FanPing:
    (
        microseconds,
        heading,
        latitude,
        longitude,
        sample_period,
        sound_speed,
        row_count,
        sample_delay,
        is_telephoto,
    ) = _FRAME_FIELDS.unpack_from(buffer, start)
    samples = np.frombuffer(buffer[start + _HEADER_BYTES : end], np.uint8).reshape(row_count, -1)
    # The header's own window start and length use a nominal sound speed, and have an error of up to 1%.
    metres_per_microsecond = sound_speed / 2e6
    return FanPing(
        samples,
        compute_bearings(samples.shape[1], bool(is_telephoto)),
        sample_delay * metres_per_microsecond,
        sample_period * metres_per_microsecond,
        microseconds / 1e6,
        latitude,
        longitude,
        heading,
    )
