"""Triton's eXtended Triton Format (.xtf), revision 41: the side-scan packets."""

import calendar
import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sacup.data.recordings.pings import METRES_PER_SECOND_PER_KNOT, SideScanPing
from sacup.data.recordings.records import read_file_header, read_records
from sacup.errors import DatasetError

SIGNATURES = (b"\x7b",)

_HEADER_BLOCK_BYTES = 1024
_PACKET_SIGNATURE = 0xFACE
_SONAR_PACKET = 0
_PORT = 1
_STARBOARD = 2
_DEGREE_UNITS = 3
_FLOAT_FORMAT = 5
_EMPTY_SIDE = np.zeros(0, np.uint8)

_FILE_FIELDS = struct.Struct("<164x3H")
_CHANNEL_INFO = struct.Struct("<B5xHI62xB53x")
_PACKET_HEADER = struct.Struct("<H8xI")
_PING_HEADER = struct.Struct("<4xH8xH6B98xf4x2d8xf4x2d8xf8xf12xf40x")
_CHANNEL_HEADER = struct.Struct("<H2xf34xI12xh4x")
_CHANNEL_HEADER_BYTES = _CHANNEL_HEADER.size


class _Channel(NamedTuple):
    side: int
    sample_bytes: int
    dtype: np.dtype | None
    default_sample_count: int
    """Old revisions store the count here, and not in each ping."""
    name: str
    """Empty for the first port and starboard pair. A dual-frequency sonar has a second pair."""


def read_pings(path: Path) -> Iterator[SideScanPing]:
    position_units, sonar_count, bathymetry_count = _FILE_FIELDS.unpack(
        read_file_header(path, _FILE_FIELDS.size)
    )
    header_size = 256 + _CHANNEL_INFO.size * (sonar_count + bathymetry_count)
    header_size = math.ceil(header_size / _HEADER_BLOCK_BYTES) * _HEADER_BLOCK_BYTES
    if sonar_count + bathymetry_count > 256:
        raise DatasetError(
            f"{path} declares {sonar_count + bathymetry_count:,} channels, and the limit is 256. "
            "Its header is damaged: copy or export the file again."
        )
    channels = _parse_channels(read_file_header(path, header_size))
    parse_packet = partial(_parse_packet, channels, position_units == _DEGREE_UNITS)
    return chain.from_iterable(
        read_records(path, header_size, _PACKET_HEADER.size, _get_packet_size, parse_packet)
    )


def _parse_channels(header: bytes) -> list[_Channel]:
    channels: list[_Channel] = []
    for side, sample_bytes, sample_count, sample_format in _CHANNEL_INFO.iter_unpack(header[256:]):
        type_code = {1: "u1", 2: "<u2", 4: "<f4" if sample_format == _FLOAT_FORMAT else "<u4"}.get(
            sample_bytes
        )
        pair_index = sum(channel.side == side for channel in channels)
        name = f"channel{pair_index + 1}" if pair_index else ""
        channels.append(
            _Channel(side, sample_bytes, np.dtype(type_code) if type_code else None, sample_count, name)
        )
    return channels


def _get_packet_size(buffer: bytes, start: int) -> int:
    signature, size = _PACKET_HEADER.unpack_from(buffer, start)
    if signature != _PACKET_SIGNATURE:
        raise ValueError(f"its signature is {signature:#x}, not {_PACKET_SIGNATURE:#x}")
    return size


@lru_cache(maxsize=4)
def _get_midnight_timestamp(year: int, month: int, day: int) -> int:
    return calendar.timegm((year, month, day, 0, 0, 0)) if 1970 <= year <= 9000 and 1 <= month <= 12 else 0


def _parse_packet(
    channels: list[_Channel], has_degrees: bool, buffer: bytes, start: int, end: int
) -> Iterable[SideScanPing] | None:
    if buffer[start + 2] != _SONAR_PACKET:
        return None
    (
        channel_count, year, month, day, hour, minute, second, centisecond,
        ship_knots, ship_latitude, ship_longitude, knots, latitude, longitude, layback, altitude, heading,
    ) = _PING_HEADER.unpack_from(buffer, start)  # fmt: skip
    timestamp = (
        _get_midnight_timestamp(year, month, day) + 3600 * hour + 60 * minute + second + centisecond / 100
    )
    if not has_degrees:  # The file does not name the projection of eastings and northings.
        latitude = longitude = math.nan
    elif not (latitude or longitude):
        latitude = ship_latitude
        longitude = ship_longitude
    speed = (knots or ship_knots) * METRES_PER_SECOND_PER_KNOT
    offset = start + _PING_HEADER.size
    pings: dict[str, SideScanPing] = {}
    for _ in range(channel_count):
        samples_offset = offset + _CHANNEL_HEADER_BYTES
        if samples_offset > end:
            raise ValueError(f"its {channel_count} channels exceed the packet size")
        channel_index, slant_range, sample_count, weight = _CHANNEL_HEADER.unpack_from(buffer, offset)
        if channel_index >= len(channels):
            raise ValueError(f"channel {channel_index} is not in the file header")
        side, sample_bytes, dtype, default_sample_count, name = channels[channel_index]
        sample_count = sample_count or default_sample_count
        offset = samples_offset + sample_count * sample_bytes
        if not (_PORT <= side <= _STARBOARD and sample_count and slant_range):
            continue
        if offset > end or dtype is None:
            raise ValueError(
                f"channel {channel_index} declares {sample_count:,} samples of {sample_bytes} bytes"
            )
        if side == _PORT:  # Stored from far to near.
            samples = np.ndarray(sample_count, dtype, buffer, offset - sample_bytes, (-sample_bytes,))
        else:
            samples = np.ndarray(sample_count, dtype, buffer, samples_offset)
        if weight:
            with np.errstate(all="ignore"):
                samples = np.ldexp(samples.astype(np.float32), -weight)
        if (ping := pings.get(name)) is None:
            ping = pings[name] = SideScanPing(
                _EMPTY_SIDE, _EMPTY_SIDE, slant_range, slant_range, timestamp,
                latitude, longitude, heading or math.nan, speed, altitude, layback, name,
            )  # fmt: skip
        elif slant_range != ping.port_range_metres:
            range_field = "port_range_metres" if side == _PORT else "starboard_range_metres"
            ping = pings[name] = replace(ping, **{range_field: slant_range})
        if side == _PORT:
            ping.port = samples
        else:
            ping.starboard = samples
    return pings.values()
