import numpy as np
import pytest

from sacup.analysis.instances import find_instances
from sacup.analysis.range_direction import assign_frame_directions, estimate_direction_priors
from sacup.data.arrays import create_frames
from tests.sonar.fans import render_speckle


def render_rocks(shadow_gain):
    """Six frames with a small label at column 40, and a shadow to its left."""
    rng = np.random.default_rng(0)
    images = np.stack([render_speckle((96, 240), rng) for _ in range(6)])
    masks = np.zeros_like(images)
    masks[:, 44:53, 40:49] = 1
    images[:, 44:53, 25:40] = shadow_gain * images[:, 44:53, 25:40]
    return images, masks


def estimate_priors(images, masks):
    frames = create_frames(images, masks, ["background", "rock"])
    return estimate_direction_priors(frames, find_instances(frames))


def test_estimate_direction_priors_central_water_column_gives_two_sides():
    images, masks = render_rocks(shadow_gain=0.2)
    assert estimate_priors(images, masks) == {"left": 1}
    images[:, :, 100:140] //= 10
    assert estimate_priors(images, masks) == {"left_and_right": 1}
    assert estimate_priors(images.swapaxes(1, 2), masks.swapaxes(1, 2)) == {"up_and_down": 1}


@pytest.mark.parametrize("shadow_gain", [0.5, 0.6])
def test_estimate_direction_priors_small_label_with_far_highlight_follows_shadow(shadow_gain):
    images, masks = render_rocks(shadow_gain)
    images[:, 44:53, 40:42] = 240
    priors = estimate_priors(images, masks)
    assert max(priors, key=priors.get) == "left"


@pytest.mark.parametrize(("port_count", "port_direction"), [(1, None), (3, None), (5, "left")])
def test_assign_frame_directions_small_set_gives_none_to_frame_without_shadow(port_count, port_direction):
    port_images, masks = render_rocks(shadow_gain=0.2)
    starboard_images, _ = render_rocks(shadow_gain=1)
    images = np.concatenate([port_images[:port_count], starboard_images[-1:, :, ::-1]])
    masks = np.concatenate([masks[:port_count], masks[-1:, :, ::-1]])
    frames = create_frames(images, masks, ["background", "rock"])
    instances = find_instances(frames)
    frames = assign_frame_directions(frames, instances, estimate_direction_priors(frames, instances))
    assert [geometry.direction for geometry in frames.geometry] == [port_direction] * port_count + [None]
