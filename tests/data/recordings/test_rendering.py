"""The geometry and brightness of fans and side-scan tiles."""

import math

import numpy as np
import pytest
from scipy import ndimage

from sacup.data.frame_streams import find_inputs
from sacup.data.recordings.aris import compute_bearings
from sacup.sonar.geometry import ParallelBeams
from tests.data.recordings import scenes, writers


def read_frames(path):
    return list(find_inputs([path])[0].read_frames())


def locate_echo(frame):
    """Return the range in metres and the bearing in degrees of the frame's bright pixels."""
    range_pixels, bearing = frame.geometry.to_polar(*ndimage.center_of_mass(frame.image > 128))
    return range_pixels * frame.metres_per_pixel, math.degrees(bearing + frame.geometry.heading)


@pytest.mark.parametrize(
    ("beam_count", "is_telephoto", "beam_index", "published_degrees"),
    [
        (48, False, 0, 13.574),
        (48, False, 12, 7.503),
        (96, False, 20, 8.867),
        (64, False, 63, -14.887),
        (48, True, 0, 7.339),
    ],
)
def test_aris_bearings_match_published_beam_centres(beam_count, is_telephoto, beam_index, published_degrees):
    bearing = math.degrees(compute_bearings(beam_count, is_telephoto)[beam_index])
    assert bearing == pytest.approx(published_degrees, abs=0.03)


def test_aris_echo_is_rendered_at_its_nonuniform_bearing_with_beam_0_on_the_right(tmp_path):
    samples = np.zeros((1000, 48), np.uint8)
    samples[700:721, 12] = 255
    (frame,) = read_frames(
        writers.write_file(tmp_path / "a.aris", writers.encode_aris([writers.encode_aris_frame(samples, 0)]))
    )
    range_metres, bearing = locate_echo(frame)
    assert range_metres == pytest.approx((1000 + 710 * 20) * writers.SOUND_SPEED / 2e6, rel=0.002)
    assert bearing == pytest.approx(7.5, abs=0.1)  # Uniform spacing would give 6.6.
    assert np.mean((frame.image > 0) != frame.geometry.get_insonified_mask(frame.image.shape)) < 0.01


@pytest.mark.parametrize("dtype", ["u1", "<u2"])
def test_oculus_echo_is_rendered_at_its_tabulated_bearing(dtype, tmp_path):
    bearings = np.degrees(np.arcsin(np.linspace(-0.9, 0.9, 128)))
    samples = np.ones((300, 128), dtype)
    samples[190:211, 29:32] = 200 if dtype == "u1" else 3000
    (frame,) = read_frames(
        writers.write_file(tmp_path / "a.raw", writers.encode_oculus_message(samples, bearings, 0.05))
    )
    assert locate_echo(frame) == pytest.approx((10, bearings[30]), rel=0.005)


@pytest.mark.parametrize(("speed", "omit"), [(0.3, ()), (4, ("speed",)), (2, ("position",))])
def test_tile_pixels_are_square_and_starboard_is_right(speed, omit, tmp_path):
    ping_count = round(400 / speed)
    path = scenes.write_xtf_scene(
        tmp_path / "a.xtf", [(15, 10, 6, 6)], ping_count, speed=speed, altitude=0, omit=omit
    )
    (frame,) = read_frames(path)
    ((row_slice, column_slice),) = ndimage.find_objects(
        (ndimage.median_filter(frame.image, 3) > 170).view(np.uint8)
    )
    scale = frame.metres_per_pixel
    assert frame.geometry == ParallelBeams("left_and_right")
    assert np.multiply([column_slice.start - 256, column_slice.stop - 256], scale) == pytest.approx(
        [12, 18], abs=0.2
    )
    assert (len(frame.image) - np.array([row_slice.stop, row_slice.start])) * scale == pytest.approx(
        [7, 13], abs=0.4
    )


def test_tiles_overlap_cover_the_strip_and_have_no_range_dependent_gain(tmp_path):
    frames = read_frames(scenes.write_xtf_scene(tmp_path / "a.xtf", [], 700))
    assert [frame.name for frame in frames] == ["a/000000", "a/000001", "a/000002"]
    assert {frame.image.shape for frame in frames} == {(512, 512)}
    assert [frame.tile.first_row for frame in frames[:2]] == [0, 384]
    assert frames[-1].poses[-1].seconds == pytest.approx(69.9, abs=0.1)
    assert np.abs(frames[0].image[:128].astype(int) - frames[1].image[-128:]).mean() < 2
    profile = frames[1].image.mean(axis=0)
    assert np.ptp(profile[256 + 60 :]) < 0.1 * profile[-1]
    assert profile[256 - 30 : 256 + 30].max() < 20  # The water column.


def test_reversed_port_samples_are_detected(tmp_path):
    lines = (5000 * scenes.render_side_scan([(-20, 3, 2, 2)], np.arange(60) / 5, 30, 5, 256)).astype("<u2")
    images = []
    for step in (1, -1):
        pings = [writers.encode_xtf_ping([line[:256][::step], line[256:]], 30, 0) for line in lines]
        path = writers.write_file(tmp_path / f"{step}.xtf", writers.encode_xtf_header() + b"".join(pings))
        images.append(read_frames(path)[0].image)
    assert np.array_equal(*images)


def test_range_change_starts_a_new_strip_and_unknown_speed_gives_no_scale(tmp_path):
    side = np.full(100, 500, "<u2")
    pings = [
        writers.encode_xtf_ping([side, side], 30 if index < 40 else 60, index / 10) for index in range(70)
    ]
    frames = read_frames(
        writers.write_file(tmp_path / "a.xtf", writers.encode_xtf_header() + b"".join(pings))
    )
    assert [(len(frame.image), frame.max_range_metres, frame.tile.strip_index) for frame in frames] == [
        (40, 30, 0),
        (30, 60, 1),
    ]
    assert {frame.metres_per_pixel for frame in frames} == {None}


def test_track_across_the_antimeridian_is_continuous(tmp_path):
    side = np.full(100, 500, "<u2")
    longitudes = [math.remainder(179.9995 + 2e-6 * index, 360) for index in range(500)]
    pings = [
        writers.encode_xtf_ping([side, side], 30, index / 10, (10, longitude, 90))
        for index, longitude in enumerate(longitudes)
    ]
    (frame,) = read_frames(
        writers.write_file(tmp_path / "a.xtf", writers.encode_xtf_header() + b"".join(pings))
    )
    assert len(frame.image) * frame.metres_per_pixel == pytest.approx(109.6, rel=0.01)
    assert all(179.999 < abs(pose.longitude) <= 180 for pose in frame.poses)
