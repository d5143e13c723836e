import math

import numpy as np
import pytest

from sacup.config import load_defaults
from sacup.errors import ConfigError
from sacup.sonar.geometry import Fan, ParallelBeams
from sacup.sonar.simulator.head import Sonar
from sacup.sonar.simulator.imaging import Look, render_depth_frame, sonar_frame
from sacup.sonar.simulator.models import load_model
from sacup.sonar.simulator.trace import Body, trace_rays

SIZE = (240, 260)
UPRIGHT_FAN = Fan((300, 130), 0, math.radians(40), 70, 298)
MAX_SHADOW_GREY = 50


def create_sonar(geometry=UPRIGHT_FAN):
    return Sonar(geometry, SIZE, reach=3, height=0.6, pitch=0.35, spread=0.6)


def create_box(height=0.1, ground_range=1.5, label=1):
    return Body(load_model(f"box:0.2x0.2x{height}"), label).moved((0, ground_range))


def test_shadow_length_matches_similar_triangles():
    # From 0.6 m up, the ray past an edge 0.3 m high at 0.8 m intersects the floor at 1.6 m.
    expected_metres = math.hypot(1.6, 0.6) - 1
    assert create_sonar().shadow_length(0.8, 0.3) == pytest.approx(
        expected_metres / create_sonar().resolution
    )


@pytest.mark.parametrize(("height", "ground_range"), [(0.05, 1.2), (0.1, 1.5), (0.15, 1.9)])
@pytest.mark.parametrize(
    ("geometry", "extract_centre_beam"),
    [
        (UPRIGHT_FAN, lambda frame: frame[::-1, 130]),
        (Fan((0, 130), math.pi, math.radians(150), 0, 238), lambda frame: frame[:, 130]),
        (Fan((120, -20), math.pi / 2, 1, 30, 275), lambda frame: frame[120]),
        (ParallelBeams("up"), lambda frame: frame[::-1, 130]),
        (ParallelBeams("left"), lambda frame: frame[120, ::-1]),
    ],
)
def test_render_box_shadow_has_expected_length_and_direction(
    geometry, extract_centre_beam, height, ground_range
):
    sonar = create_sonar(geometry)
    depth, mask = map(extract_centre_beam, render_depth_frame(sonar, [create_box(height, ground_range)]))
    range_profile = depth[np.flatnonzero(mask).max() + 1 :]
    assert np.argmax(range_profile > MAX_SHADOW_GREY) == pytest.approx(
        sonar.shadow_length(ground_range + 0.1, height), abs=1.5
    )


@pytest.mark.parametrize(("direction", "axis"), [("left_and_right", 1), ("up_and_down", 0)])
@pytest.mark.parametrize("beam_fraction", [0.2, 0.8])
def test_render_two_sided_strip_shadows_point_away_from_track(direction, axis, beam_fraction):
    sonar = create_sonar(ParallelBeams(direction))
    depth, mask = render_depth_frame(
        sonar, [create_box(ground_range=0).moved(sonar.get_floor_position(0.4, beam_fraction))]
    )
    body_offset, shadow_offset = (
        np.nonzero(pixels)[axis].mean() - SIZE[axis] / 2 for pixels in (mask, depth < MAX_SHADOW_GREY)
    )
    assert shadow_offset / body_offset > 1.1


def test_render_tall_body_appears_at_slant_range():
    sonar = create_sonar()
    _, mask = render_depth_frame(sonar, [create_box(height=0.5)])
    assert 300 - np.nonzero(mask)[0].max() == pytest.approx(math.hypot(1.4, 0.1) / sonar.resolution, abs=1)


def test_render_raised_body_has_detached_shadow():
    raised_body = Body(create_box(height=0.02).triangles + np.array([0, 0, 0.15]), 1)
    depth, mask = render_depth_frame(create_sonar(), [raised_body])
    range_profile = depth[: np.nonzero(mask)[0].min(), 130][::-1]
    assert (range_profile[:20] > MAX_SHADOW_GREY).all()
    assert (range_profile[20:80] < MAX_SHADOW_GREY).any()


def test_trace_rays_occluded_body_has_no_label_or_echo():
    wall = Body(load_model("box:3x0.05x0.5"), 2).moved((0, 1.1))
    wall_echoes = trace_rays(create_sonar(), [wall])
    combined_echoes = trace_rays(create_sonar(), [wall, create_box()])
    assert np.array_equal(wall_echoes.labels, combined_echoes.labels)
    assert np.array_equal(wall_echoes.body_power, combined_echoes.body_power)


def test_sonar_frame_has_bright_bodies_dark_shadows_and_speckle():
    image, mask = sonar_frame(create_sonar(), [create_box()], Look(), np.random.default_rng(0))
    depth, _ = render_depth_frame(create_sonar(), [create_box()])
    floor = image[110:130, 95:110]
    shadow = image[(depth > 0) & (depth < MAX_SHADOW_GREY)]
    assert image[mask > 0].mean() - 20 > floor.mean() > shadow.mean() + 40
    assert 8 < floor.std() < 30


@pytest.mark.parametrize("seed", range(12))
def test_sonar_frame_random_fan_fills_insonified_mask(seed):
    rng = np.random.default_rng(seed)
    heading = rng.uniform(-math.pi, math.pi)
    far = rng.uniform(60, 400)
    apex = np.divide(SIZE, 2) + 0.6 * far * np.array([math.cos(heading), -math.sin(heading)])
    fan = Fan(tuple(apex), heading, math.radians(rng.uniform(10, 150)), rng.uniform(0, far / 3), far)
    wall = Body(load_model("box:9x0.05x2"), 2).moved((0, 2.9), rng.uniform(-0.5, 0.5))
    image, mask = sonar_frame(
        create_sonar(fan), [wall, create_box(ground_range=1.6)], Look(patchiness=3), rng
    )
    assert np.array_equal(image > 0, fan.get_insonified_mask(SIZE))
    assert (mask == 1).any()
    assert not mask[image == 0].any()


@pytest.mark.parametrize("model", load_defaults("models/builtin").values())
def test_render_built_in_model_is_visible(model):
    depth, mask = render_depth_frame(create_sonar(), [Body(load_model(model), 7).moved((0, 1.4), 0.5)])
    assert np.unique(mask).tolist() == [0, 7]
    assert (depth[mask == 7] > 150).mean() > 0.3


def test_render_fan_outside_frame_raises_config_error():
    with pytest.raises(ConfigError, match="outside"):
        render_depth_frame(create_sonar(Fan((-500, 0), 0, 1, 0, 100)), [])
