"""Each parser, on files that the tests write."""

import math
import struct
import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sacup.data.frame_streams import find_inputs
from sacup.data.recordings.formats import read_pings
from sacup.data.recordings.metadata import serialize_frame
from sacup.errors import DatasetError
from tests.data.recordings import writers

PING_COUNT = 4
BEAMS = np.random.default_rng(0).integers(1, 256, (PING_COUNT, 20, 48), np.uint8)
LINES = BEAMS.reshape(PING_COUNT, -1)[:, :64]
BEARINGS = np.linspace(-30, 30, 48)
POSE = (48.0, -68.0, 30.0)
MESSAGES = [writers.encode_oculus_message(samples, BEARINGS, 0.1) for samples in BEAMS]


def encode_lowrance(version):
    frames = []
    for index, line in enumerate(LINES):
        frames.append(writers.encode_lowrance_frame(version, line[:9], 5, index / 10, channel=0))
        frames.append(writers.encode_lowrance_frame(version, line, 20, index / 10, POSE, 1.5, 3))
    return writers.encode_lowrance(version, frames)


CONTENTS = {
    "a.aris": writers.encode_aris(
        writers.encode_aris_frame(BEAMS[index], index / 10) for index in range(PING_COUNT)
    ),
    "v3.ddf": writers.encode_didson(BEAMS),
    "v4.ddf": writers.encode_didson(BEAMS, version=4),
    "v0.raw": b"".join(writers.encode_oculus_message(samples, BEARINGS, 0.1, version=0) for samples in BEAMS),
    "v2.raw": b"".join(MESSAGES),
    "plain.oculus": writers.encode_oculus_log(MESSAGES, is_compressed=False),
    "compressed.oculus": writers.encode_oculus_log(MESSAGES, is_compressed=True),
    "a.xtf": writers.encode_xtf_header("u1")
    + b"".join(
        writers.encode_xtf_ping(np.split(LINES[index], 2), 20, index / 10, POSE, 1.5, 3)
        for index in range(PING_COUNT)
    ),
    "a.sl2": encode_lowrance(2),
    "a.sl3": encode_lowrance(3),
    "a/B002.SON": b"".join(
        writers.encode_humminbird_ping(LINES[index], index / 10, 1.5, 3) for index in range(PING_COUNT)
    ),
}


@pytest.mark.parametrize(
    "name", [name for name in CONTENTS if name.endswith(("aris", "ddf", "raw", "oculus"))]
)
def test_fan_formats_return_the_written_samples(name, tmp_path):
    pings = list(read_pings(writers.write_file(tmp_path / name, CONTENTS[name])))
    assert np.array_equal([ping.samples for ping in pings], BEAMS)
    if not name.endswith("raw"):
        assert pings[2].timestamp - writers.START_TIME == pytest.approx(0.2)


@pytest.mark.parametrize("name", ["a.xtf", "a.sl2", "a.sl3"])
def test_side_scan_formats_return_both_sides_near_to_far_in_si_units(name, tmp_path):
    ping = list(read_pings(writers.write_file(tmp_path / name, CONTENTS[name])))[2]
    assert np.array_equal(np.r_[ping.port[::-1], ping.starboard], LINES[2])
    assert (ping.max_range_metres, ping.speed, ping.altitude, ping.heading) == pytest.approx((20, 1.5, 3, 30))
    assert (ping.latitude, ping.longitude) == pytest.approx(POSE[:2], abs=1e-5)
    assert ping.timestamp - writers.START_TIME == pytest.approx(0.2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_xtf_matches_pyxtf(tmp_path):
    import pyxtf

    path = writers.write_file(tmp_path / "a.xtf", CONTENTS["a.xtf"])
    packets = pyxtf.xtf_read(str(path))[1][pyxtf.XTFHeaderType.sonar]
    for packet, ping in zip(packets, read_pings(path), strict=True):
        assert np.array_equal(packet.data, [ping.port[::-1], ping.starboard])
        assert (packet.SensorYcoordinate, packet.SensorHeading) == (ping.latitude, ping.heading)


def test_xtf_skips_sub_bottom_channel_applies_weight_and_ignores_projected_positions(tmp_path):
    samples = np.arange(8, dtype="<f4")
    content = writers.encode_xtf_header("<f4", sides=(0, 1, 2), position_units=0)
    content += writers.encode_xtf_ping([samples[:3], samples, samples], 9, 0, (50, 60, 0), weight=2)
    (ping,) = read_pings(writers.write_file(tmp_path / "a.xtf", content))
    assert np.array_equal(ping.starboard, samples / 4)
    assert math.isnan(ping.latitude)


def test_oculus_16_bit_rows_are_divided_by_the_square_root_of_their_gain(tmp_path):
    message = writers.encode_oculus_message(np.full((3, 48), 600, "<u2"), BEARINGS, 0.1, gains=[1, 4, 9])
    (ping,) = read_pings(writers.write_file(tmp_path / "a.raw", message))
    assert ping.samples[:, 0].tolist() == [600, 300, 200]


def test_oculus_database_yields_its_complete_pings_when_truncated(tmp_path):
    path = writers.write_oculus_database(tmp_path / "a.oculus", MESSAGES * 20)
    assert np.array_equal([ping.samples for ping in read_pings(path)], np.tile(BEAMS, (20, 1, 1)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    pings = []
    with pytest.raises(DatasetError, match="truncated"):
        pings.extend(read_pings(path))
    assert len(pings) > 30


def test_didson_low_frequency_doubles_the_start_range(tmp_path):
    content = writers.encode_didson(BEAMS, is_high_frequency=False)
    ping = next(read_pings(writers.write_file(tmp_path / "a.ddf", content)))
    assert ping.min_range_metres == pytest.approx(6 * 1144e-6 * writers.SOUND_SPEED / 2)


def test_humminbird_pairs_sides_by_time_and_is_one_input_by_any_path(tmp_path):
    pings = [writers.encode_humminbird_ping(line, index / 10) for index, line in enumerate(LINES)]
    path = writers.write_humminbird(tmp_path / "R1.DAT", b"".join(pings), pings[0] + pings[2] + pings[3])
    assert [len(ping.starboard) for ping in read_pings(path)] == [64, 0, 64, 64]
    assert all(np.array_equal(ping.port, line) for ping, line in zip(read_pings(path), LINES, strict=True))
    for input_path in (tmp_path, path, tmp_path / "R1", tmp_path / "R1" / "B003.SON"):
        (input_file,) = find_inputs([input_path])
        assert (input_file.file, input_file.name, len(input_file.source_files)) == (path, "R1", 3)


@pytest.mark.parametrize("name", CONTENTS)
@pytest.mark.parametrize("damage", ["truncated", "zero_padded"])
def test_truncated_file_keeps_complete_pings_and_logs_the_offset(name, damage, tmp_path, caplog):
    content = CONTENTS[name][:-5] if damage == "truncated" else CONTENTS[name] + bytes(5000)
    path = writers.write_file(tmp_path / name, content)
    assert len(list(read_pings(path))) == PING_COUNT - (damage == "truncated")
    assert f"{path} is truncated: its last complete record ends at byte" in caplog.text


@pytest.mark.parametrize(
    ("name", "offset"),
    [
        ("a.aris", 1024 + 468),
        ("v3.ddf", 16),
        ("v3.ddf", 24),
        ("v2.raw", 10),
        ("v2.raw", 170),
        ("plain.oculus", 48 + 32),
        ("a.xtf", 166),
        ("a.xtf", 1024 + 10),
        ("a.xtf", 1024 + 256 + 42),
        ("a.sl3", 8 + 168 + 9 + 44),
        ("a/B002.SON", 22),
    ],
)
def test_excessive_size_raises_without_allocation(name, offset, tmp_path):
    content = bytearray(CONTENTS[name])
    content[offset : offset + 4] = b"\x7f\xff\xff\x7f"
    path = writers.write_file(tmp_path / name, content)
    tracemalloc.start()
    try:
        with pytest.raises(DatasetError, match=path.name):
            list(read_pings(path))
        assert tracemalloc.get_traced_memory()[1] < 2**21
    finally:
        tracemalloc.stop()


def test_invalid_record_raises_after_preceding_frames(tmp_path):
    content = CONTENTS["a.xtf"] + b"not a packet at all" + CONTENTS["a.xtf"][1024:]
    frames = find_inputs([writers.write_file(tmp_path / "a.xtf", content)])[0].read_frames()
    assert next(frames).name == "a/000000"
    with pytest.raises(DatasetError, match=f"byte {len(CONTENTS['a.xtf']):,}"):
        next(frames)


@pytest.mark.parametrize("name", ["survey.jsf", "survey.xtf", "survey.raw", "survey"])
def test_unknown_format_lists_supported_formats(name, tmp_path):
    with pytest.raises(DatasetError, match=r"ARIS.*DIDSON.*Oculus.*XTF.*Lowrance.*Humminbird.*ROS"):
        list(find_inputs([writers.write_file(tmp_path / name, b"\x01\x16" * 999)])[0].read_frames())


EXTREME_VALUES = [
    struct.pack(code, value) for code in ("<f", "<d") for value in (math.nan, -math.inf, 1e30, 1e-30)
]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CONTENTS)
@settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(data=st.data())
def test_fuzzed_file_yields_valid_frames_or_raises_dataset_error(name, tmp_path, data):
    content = bytearray(CONTENTS[name])
    # Headers are mostly zeros, so mutations target the fields that the writer set.
    field_offsets = np.flatnonzero(content[:2400]).tolist()
    replacements = st.binary(min_size=1, max_size=4) | st.sampled_from(
        [*EXTREME_VALUES, bytes(4), b"\xff" * 4]
    )
    for _ in range(data.draw(st.integers(1, 4))):
        offset = max(data.draw(st.sampled_from(field_offsets)) - data.draw(st.integers(0, 7)), 0)
        replacement = data.draw(replacements)
        content[offset : offset + len(replacement)] = replacement
    size = data.draw(st.none() | st.integers(0, len(content)))
    try:
        for frame in find_inputs([writers.write_file(tmp_path / name, content[:size])])[0].read_frames():
            assert frame.image.dtype == np.uint8
            assert 0 < frame.image.size < 2**23
            assert serialize_frame(frame)
    except DatasetError as error:
        message = str(error)
    else:
        return
    assert str(tmp_path) in message
