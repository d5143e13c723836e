"""Sound Metrics DIDSON recordings (.ddf, DDF versions 3 and 4)."""

import calendar
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sacup.data.recordings.pings import MAX_BEAM_COUNT, FanPing
from sacup.data.recordings.records import check_signature, read_file_header, read_records
from sacup.errors import DatasetError

SIGNATURES = (b"DDF\x03", b"DDF\x04")

_HEADER_BYTES = {b"DDF\x03": (512, 256), b"DDF\x04": (1024, 1024)}
"""The sizes of the file header and of each frame header, by signature."""
_FIELD_OF_VIEW_DEGREES = 28.8
_LAST_EARLY_SERIAL = 18

_FILE_FIELDS = struct.Struct("<4s8x2IfI16xI336xI")
_FRAME_FIELDS = struct.Struct("<12x4s4x7I4xI")


def read_pings(path: Path) -> Iterator[FanPing]:
    signature, is_high_frequency, beam_count, sample_rate, row_count, serial_number, sound_speed = (
        _FILE_FIELDS.unpack(read_file_header(path, _FILE_FIELDS.size))
    )
    if not (2 <= beam_count <= MAX_BEAM_COUNT and sample_rate > 0):
        raise DatasetError(
            f"{path} declares {beam_count:,} beams at a sample rate of {sample_rate:g} Hz. "
            "Its header is damaged: copy or export the file again."
        )
    file_header_size, frame_header_size = _HEADER_BYTES[signature]
    sound_speed = sound_speed or 1500
    delay_microseconds = (512 if serial_number <= _LAST_EARLY_SERIAL else 572) * (
        1 if is_high_frequency else 2
    )
    # Beam 0 is the rightmost, as in ARIS files.
    bearings = np.radians(_FIELD_OF_VIEW_DEGREES * (0.5 - (np.arange(beam_count) + 0.5) / beam_count))

    def get_frame_size(buffer: bytes, start: int) -> int:
        check_signature(_FRAME_FIELDS.unpack_from(buffer, start)[0], signature)
        return frame_header_size + row_count * beam_count

    def parse_frame(buffer: bytes, start: int, end: int) -> FanPing:
        _, year, month, day, hour, minute, second, centisecond, start_code = _FRAME_FIELDS.unpack_from(
            buffer, start
        )
        has_date = 1970 <= year <= 9000 and 1 <= month <= 12
        midnight_timestamp = calendar.timegm((year, month, day, 0, 0, 0)) if has_date else 0
        return FanPing(
            np.frombuffer(buffer[start + frame_header_size : end], np.uint8).reshape(row_count, beam_count),
            bearings,
            start_code * delay_microseconds * sound_speed / 2e6,
            sound_speed / (2 * sample_rate),
            midnight_timestamp + 3600 * hour + 60 * minute + second + centisecond / 100,
        )

    return read_records(path, file_header_size, frame_header_size, get_frame_size, parse_frame)
