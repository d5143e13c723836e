"""Published recordings in $SACUP_DATA/../recordings. docs/recordings.md names their sources."""

import numpy as np
import pytest

from sacup.data.frame_streams import find_inputs
from sacup.data.recordings.formats import read_pings


@pytest.fixture
def recordings_directory(real_data_directory):
    directory = real_data_directory.parent / "recordings"
    if not directory.is_dir():
        pytest.skip(f"{directory} does not exist")
    return directory


@pytest.mark.parametrize(
    ("name", "frame_count", "shape", "ranges", "first_ping_sum"),
    [
        ("aris/sdk_sample.aris", 6, (2000, 48), (3.298, 23.401), 8735309),
        ("aris/fisheye_sample.aris", 4, (2684, 48), (0.691, 34.044), 13536872),
        ("ddf/fisheye_shortened_clip.ddf", 57, (512, 96), (2.5, 12.504), 2748642),
        ("ddf/fisheye_sample_head.ddf", 12, (512, 96), (2.5, 12.504), 2700640),
        ("oculus/one_ping_8bit.raw", 1, (703, 256), (0, 1.998), 10052524),
        ("oculus/three_pings_8bit.raw", 3, (703, 256), (0, 1.998), 10052524),
    ],
)
def test_forward_looking_file_matches_reference(
    recordings_directory, name, frame_count, shape, ranges, first_ping_sum
):
    ping = next(read_pings(recordings_directory / name))
    assert (ping.samples.shape, ping.samples.sum()) == (shape, first_ping_sum)
    frames = list(find_inputs([recordings_directory / name])[0].read_frames())
    assert len(frames) == frame_count
    fan_ranges = np.multiply((frames[0].geometry.near, frames[0].geometry.far), frames[0].metres_per_pixel)
    assert fan_ranges == pytest.approx(ranges, rel=1e-3)
    assert frames[0].max_range_metres == pytest.approx(ranges[1], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "ping_count", "sample_count", "max_range", "first_ping_sum"),
    [
        ("xtf/scotsman-iver2.xtf", 461, 1024, 29.98, 16869175),
        ("xtf/scotsman4_head.xtf", 150, 1875, 54.94, 14254600),
        ("xtf/plane1_head.xtf", 80, 2048, 90, 3860069),
        ("xtf/Line-001_head.xtf", 50, 2846, 37.44, pytest.approx(7.447e7, rel=1e-4)),
        ("lowrance/example_head.sl2", 115, 1400, 18.01, 141460),
        ("lowrance/example_head.sl3", 115, 1400, 18.01, 141362),
        ("humminbird/Test-Small-DS.DAT", 500, 1479, 1479 * 0.018767, 206728 + 164782),
    ],
)
def test_side_scan_file_matches_reference(
    recordings_directory, name, ping_count, sample_count, max_range, first_ping_sum
):
    pings = list(read_pings(recordings_directory / name))
    assert (len(pings), len(pings[0].port), len(pings[0].starboard)) == (
        ping_count,
        sample_count,
        sample_count,
    )
    assert pings[0].port.sum(dtype=float) + pings[0].starboard.sum(dtype=float) == first_ping_sum
    assert pings[0].max_range_metres == pytest.approx(max_range, abs=0.005)
    for frame in find_inputs([recordings_directory / name])[0].read_frames():
        assert frame.metres_per_pixel * frame.image.shape[1] / 2 == pytest.approx(max_range, rel=0.02)
        assert all(pose.latitude and pose.heading for pose in frame.poses)


def test_wreck_is_to_starboard_with_its_shadow_at_greater_range(recordings_directory):
    tile = list(find_inputs([recordings_directory / "xtf/scotsman-iver2.xtf"])[0].read_frames())[1].image
    profile = np.median(tile[270:330], axis=0)
    hull_column = 512 + 60 + profile[512 + 60 :].argmax()
    assert profile[hull_column] > 200
    assert profile[740:770].max() < 30
    assert hull_column < 740
    assert profile[1024 - 770 : 1024 - 740].min() > 50
