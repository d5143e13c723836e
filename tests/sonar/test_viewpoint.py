import math

import numpy as np
import pytest

from sacup.sonar.geometry import Fan, ParallelBeams
from sacup.sonar.viewpoint import GeometryTable, Poses

SIZE = (200, 240)
POINTS = np.vstack([np.indices(SIZE).reshape(2, -1), np.ones(math.prod(SIZE))])


def compute_source_points(geometry, **changes):
    """Return the (2, K) coordinates that the pixels of the new view show."""
    pose = {"pan": 0, "orbit": 0, "advance": 0, "zoom": 1, "mirror": False} | changes
    poses = Poses(**{name: np.array([value]) for name, value in pose.items()})
    return (GeometryTable([geometry], [SIZE]).compute_views(np.array([0]), poses, SIZE)[0] @ POINTS)[:2]


@pytest.mark.parametrize("seed", range(8))
def test_pan_and_mirror_change_bearing_and_keep_range(seed):
    heading, aperture, pixel_aspect = np.random.default_rng(seed).uniform([-3, 0.5, 0.5], [3, 2, 2])
    fan = Fan((90, 130), heading, aperture, near=40.0, far=180.0, pixel_aspect=pixel_aspect)
    ranges, bearings = fan.to_polar(*POINTS[:2])
    source_ranges, source_bearings = fan.to_polar(*compute_source_points(fan, pan=0.1, mirror=True))
    is_inside = (np.abs(bearings) < aperture / 2) & (ranges > fan.near)
    assert source_ranges == pytest.approx(ranges, abs=0.01)
    assert (source_bearings + bearings)[is_inside] == pytest.approx(-0.1 * aperture, abs=1e-3)


def test_view_of_full_circle_keeps_apex():
    fan = Fan((100, 120), 0, math.tau, near=0, far=99)
    source_points = compute_source_points(fan, pan=0.3, orbit=0.2, advance=0.2, zoom=1.3)
    assert source_points.reshape(2, *SIZE)[:, 100, 120] == pytest.approx(fan.apex, abs=0.01)


@pytest.mark.parametrize(("direction", "axis"), [("up", 0), ("left", 1), ("left_and_right", 1)])
def test_parallel_beams_keep_range_of_every_pixel(direction, axis):
    source_points = compute_source_points(
        ParallelBeams(direction), pan=0.2, orbit=0.3, advance=0.2, mirror=True
    )
    assert source_points[axis] == pytest.approx(POINTS[axis], abs=0.01)
    assert source_points[1 - axis] == pytest.approx(SIZE[1 - axis] - 1 - POINTS[1 - axis], abs=0.01)


def test_unknown_direction_is_never_mirrored():
    assert compute_source_points(ParallelBeams(), mirror=True) == pytest.approx(POINTS[:2], abs=0.01)


@pytest.mark.parametrize("window_size", [SIZE, (64, 64), (200, 96)])
@pytest.mark.parametrize("direction", [None, "down", "right", "up_and_down"])
def test_windows_of_parallel_beams_show_only_recorded_pixels(direction, window_size):
    pan, zoom, mirror = np.random.default_rng(0).uniform(-1, 1, (3, 500))
    table = GeometryTable([ParallelBeams(direction)], [SIZE])
    frame_indices = np.zeros(500, int)
    views = table.compute_views(frame_indices, Poses(pan, pan, pan, 4**zoom, mirror > 0), window_size)
    starts, stops = table.compute_window_bounds(frame_indices, np.linalg.inv(views))
    assert (stops - starts >= window_size).all()
    for corners in (starts, stops - 1):
        source_points = np.rint(np.matvec(views[:, :2, :2], corners) + views[:, :2, 2])
        assert ((source_points >= 0) & (source_points < SIZE)).all()
