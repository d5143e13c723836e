"""SACuP's equations, against hand-computed values."""

import math

import numpy as np
import pytest
import torch

from sacup.sonar import blending

RING_MASK = np.array([[True, True, True, False]])
FOREGROUND = torch.tensor([[30.0, 40, 50, 200]])
BACKGROUND = torch.tensor([[90.0, 100, 110, 7]])


def match_brightness(pixels, by_ratio, ring_mask=RING_MASK):
    source_means = blending.compute_ring_mean(pixels.numpy(), ring_mask)
    target_means = blending.compute_ring_mean(BACKGROUND.numpy(), RING_MASK)
    gains, offsets = blending.compute_brightness_change(source_means, target_means, np.array([by_ratio]))
    return blending.apply_brightness_change(pixels, torch.tensor(gains), torch.tensor(offsets)).tolist()


def test_ring_mean_excludes_labelled_pixels():
    pixels = torch.cat([FOREGROUND, BACKGROUND]).numpy()
    assert blending.compute_ring_mean(pixels, RING_MASK).tolist() == [40, 100]


def test_difference_rule_adds_difference_of_means_and_clamps():
    assert match_brightness(FOREGROUND, by_ratio=False) == [[90, 100, 110, 255]]


def test_ratio_rule_multiplies_by_ratio_of_means():
    assert match_brightness(torch.tensor([[30.0, 40, 50, 10]]), by_ratio=True) == [[75, 100, 125, 25]]


@pytest.mark.parametrize("by_ratio", [False, True])
def test_object_without_ring_keeps_brightness(by_ratio):
    assert match_brightness(FOREGROUND, by_ratio, np.zeros_like(RING_MASK)) == FOREGROUND.tolist()


def test_blend_mixes_by_alpha():
    alpha = torch.tensor([[0, 0.25, 0.5, 1]])
    assert blending.blend_pixels(FOREGROUND, BACKGROUND, alpha).tolist() == [[90, 85, 80, 200]]


def test_alpha_is_one_on_object_and_gaussian_elsewhere():
    object_mask = np.zeros((5, 5), bool)
    object_mask[0, 1] = True
    alpha = blending.compute_gaussian_alpha(object_mask)
    assert alpha[2, 2] == alpha[0, 1] == 1
    assert alpha[2, 3] == pytest.approx(math.exp(-0.32))
    assert alpha[4, 4] == pytest.approx(math.exp(-2.56))
