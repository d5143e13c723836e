import math

import numpy as np
import pytest
import torch

from sacup.sonar.shadows import ShadowSectors, apply_shadow


@pytest.mark.parametrize("seed", range(12))
def test_shadow_of_disc_lies_behind_it_between_tangent_beams(seed):
    distance, radius, length = np.random.default_rng(seed).uniform([80, 8, 20], [400, 20, 90])
    angles = np.linspace(0, math.tau, 128)
    outlines = np.float32(radius * np.array([[np.cos(angles), np.sin(angles)]]))
    sectors = ShadowSectors.from_outlines(outlines, np.float32([[1 / distance]]), np.float32([[length]]))
    points = np.indices((160, 120), np.float32).reshape(2, -1) - np.float32([[30], [60]])
    weights = ShadowSectors(*map(torch.from_numpy, sectors)).compute_mask(torch.tensor(points[:, None]))[0]

    along, across = points
    bearings = np.abs(np.arctan2(across, along + distance))
    tangent_bearing = math.asin(radius / distance)
    is_behind = (along > radius) & (along < length)
    assert weights[is_behind & (bearings < 0.7 * tangent_bearing)].min() > 0.99
    is_unshadowed = (along < -radius) | (along > radius + length + 2) | (bearings > 1.3 * tangent_bearing)
    assert not weights[is_unshadowed].any()
    expected_area = math.tan(tangent_bearing) * ((distance + length) ** 2 - (distance + radius) ** 2)
    assert weights[is_behind].sum() == pytest.approx(expected_area, rel=0.1, abs=25)
    centre, half_size = sectors.compute_boxes()[0].T
    assert (np.abs(points.T[weights > 0] - centre) <= half_size).all()


def test_apply_shadow_multiplies_by_transmittance():
    shadowed = apply_shadow(torch.tensor([100.0, 40, 100]), torch.tensor([0.5, 0.25, 0]))
    assert shadowed.tolist() == [50, 30, 100]
