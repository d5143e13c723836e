"""Writers of each recording format. They pack fields at the offsets of its specification."""

import math
import sqlite3
import struct
import zlib
from contextlib import closing
from datetime import UTC, datetime

import numpy as np

START_TIME = 1_700_000_000
SOUND_SPEED = 1480.0


def pack_fields(size, *fields):
    """Return `size` bytes that hold each (offset, struct layout, *values), little-endian."""
    buffer = bytearray(size)
    for offset, layout, *values in fields:
        struct.pack_into(f"<{layout}", buffer, offset, *values)
    return bytes(buffer)


def split_time(seconds):
    time = datetime.fromtimestamp(START_TIME + seconds + 0.005, UTC)
    return *time.timetuple()[:6], time.microsecond // 10_000


def encode_aris_frame(samples, seconds, delay=1000, period=20, pose=(0, 0, 0), is_telephoto=False):
    """`samples` is (rows, beams), rightmost beam first; `pose` is (latitude, longitude, heading)."""
    ping_mode = {48: 1, 96: 3, 64: 6, 128: 9}[samples.shape[1]]
    header = pack_fields(
        1024,
        (4, "Q", round((START_TIME + seconds) * 1e6)),
        (12, "4s", b"DDF\x05"),
        (160, "f", pose[2]),
        (172, "2d", *pose[:2]),
        (436, "I", ping_mode),
        (452, "I", period),
        (464, "fI", SOUND_SPEED, len(samples)),
        (476, "2I", delay, is_telephoto),
    )
    return header + samples.tobytes()


def encode_aris(frames):
    return pack_fields(1024, (0, "4s", b"DDF\x05")) + b"".join(frames)


def encode_didson(frames, version=3, start_code=6, sample_rate=37_000.0, is_high_frequency=True):
    signature = b"DDF" + bytes([version])
    row_count, beam_count = frames[0].shape
    content = pack_fields(
        512 if version == 3 else 1024,
        (0, "4s", signature),
        (12, "2IfI", is_high_frequency, beam_count, sample_rate, row_count),
        (44, "I", 523),
        (384, "I", round(SOUND_SPEED)),
    )
    for index, samples in enumerate(frames):
        fields = (12, "4s", signature), (20, "7I", *split_time(index / 10)), (52, "I", start_code)
        content += pack_fields(256 if version == 3 else 1024, *fields) + samples.tobytes()
    return content


def encode_oculus_message(samples, bearings_degrees, metres_per_row, version=2, seconds=0.0, gains=None):
    row_count, beam_count = samples.shape
    rows = samples.view(np.uint8)
    if gains is not None:
        rows = np.hstack([np.asarray(gains, "<u4")[:, None].view(np.uint8), rows])
    code_offset, image_offset, bearings_offset = (161, 190, 202) if version == 2 else (97, 110, 122)
    header_size = bearings_offset + 2 * beam_count + 14
    header = pack_fields(
        header_size,
        (0, "H", 0x4F53),
        (6, "2HI", 0x23, version, header_size + rows.size - 16),
        (20, "B", 0 if gains is None else 4),
        *([(153, "d", seconds)] if version == 2 else []),
        (code_offset, "Bd2H", samples.itemsize - 1, metres_per_row, row_count, beam_count),
        (image_offset, "I", header_size),
        (bearings_offset, f"{beam_count}h", *np.round(np.multiply(bearings_degrees, 100)).astype(int)),
    )
    return header + rows.tobytes()


def encode_oculus_log(messages, is_compressed):
    content = pack_fields(48, (0, "I", 0x11223344))
    content += pack_fields(40, (0, "I", 0xAABBCCDD), (8, "H", 1), (32, "I", 8)) + b"settings"
    for index, message in enumerate(messages):
        payload = struct.pack(">I", len(message)) + zlib.compress(message) if is_compressed else message
        fields = (8, "H", 10), (16, "dH", START_TIME + index / 10, is_compressed), (32, "I", len(payload))
        content += pack_fields(40, (0, "I", 0xAABBCCDD), *fields) + payload
    return content


def write_oculus_database(path, messages):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE data (entryId INTEGER PRIMARY KEY, timestamp INTEGER, payload BLOB)")
        rows = [(START_TIME * 1000 + 100 * index, message) for index, message in enumerate(messages)]
        database.executemany("INSERT INTO data (timestamp, payload) VALUES (?, ?)", rows)
    return path


def encode_xtf_header(dtype="<u2", sides=(1, 2), position_units=3):
    dtype = np.dtype(dtype)
    fields = [(0, "B", 123), (164, "2H", position_units, len(sides))]
    for index, side in enumerate(sides):
        offset = 256 + 128 * index
        fields += [
            (offset, "B", side),
            (offset + 6, "H", dtype.itemsize),
            (offset + 74, "B", 5 * (dtype.kind == "f")),
        ]
    return pack_fields(1024, *fields)


def encode_xtf_ping(channels, slant_range, seconds, pose=(0, 0, 0), speed=0, altitude=0, layback=0, weight=0):
    """`channels` are arrays in file order, in which port runs from far to near. `speed` is in m/s."""
    body = b"".join(
        pack_fields(64, (0, "H", index), (4, "f", slant_range), (42, "I", len(samples)), (58, "h", weight))
        + samples.tobytes()
        for index, samples in enumerate(channels)
    )
    header = pack_fields(
        256,
        (0, "HBxH", 0xFACE, 0, len(channels)),
        (10, "I", 256 + len(body)),
        (14, "H6B", *split_time(seconds)),
        (152, "f", speed * 3600 / 1852),
        (160, "2d", *pose[:2]),
        (184, "f", layback),
        (196, "f", altitude),
        (212, "f", pose[2]),
    )
    return header + body


def encode_lowrance_frame(
    version, samples, range_metres, seconds, pose=(0, 0, 0), speed=0, depth=0, channel=5
):
    header_size = 144 if version == 2 else 168
    # Frame size, channel, sample count, range, clock, depth, speed, position, course, milliseconds.
    offsets = (
        (28, 32, 34, 40, 60, 64, 100, 108, 120, 140)
        if version == 2
        else (8, 12, 44, 20, 40, 48, 84, 92, 104, 124)
    )
    radius = 6356752.3142
    y = radius * math.log(math.tan(math.pi / 4 + math.radians(pose[0]) / 2))
    values = [
        ("H", header_size + len(samples)),
        ("H", channel),
        ("H", len(samples)),
        ("2f", -range_metres / 0.3048 if channel == 5 else 0, range_metres / 0.3048),
        ("I", START_TIME),
        ("f", depth / 0.3048),
        ("f", speed * 3600 / 1852),
        ("2i", round(radius * math.radians(pose[1])), round(y)),
        ("f", math.radians(pose[2])),
        ("I", round(1000 * seconds)),
    ]
    fields = [(offset, *value) for offset, value in zip(offsets, values, strict=True)]
    return pack_fields(header_size, *fields) + samples.tobytes()


def encode_lowrance(version, frames):
    content = bytearray(struct.pack("<4H", version, 1, 3200, 0))
    for frame in frames:
        content += struct.pack("<I", len(content)) + frame[4:]  # Each frame starts with its own offset.
    return bytes(content)


def encode_humminbird_ping(samples, seconds, speed=0, depth=0):
    fields = struct.pack(">BI", 0x81, round(1000 * seconds)) + struct.pack(">B2H", 0x85, 1, round(10 * speed))
    fields += struct.pack(">BI2B", 0x87, round(10 * depth), 0x50, 2) + struct.pack(">BI", 0xA0, len(samples))
    return b"\xc0\xde\xab\x21" + fields + b"\x21" + samples.tobytes()


def write_humminbird(path, port, starboard):
    """Write `path` (.DAT) and its directory, from the bytes of the two sides."""
    path.with_suffix("").mkdir(exist_ok=True)
    path.write_bytes(b"\xc1" + bytes(19) + struct.pack(">I", START_TIME) + bytes(40))
    (path.with_suffix("") / "B002.SON").write_bytes(port)
    (path.with_suffix("") / "B003.SON").write_bytes(starboard)
    return path


def write_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
