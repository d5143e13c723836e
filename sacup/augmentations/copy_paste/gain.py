"""SACuP+'s receiver gain: a factor per frame, a smooth variation along range, and speckle."""

import math
from typing import NamedTuple

import numpy as np
import torch
from kornia.enhance import adjust_brightness_accumulative
from torch import Tensor

from sacup.augmentations.copy_paste.compositor import truncate_to_bytes
from sacup.config import BaseConfig, Factor, Fraction
from sacup.seeds import create_generator
from sacup.sonar.affine import convert_to_homogeneous
from sacup.sonar.geometry import Size
from sacup.sonar.tiles import TILE_SIZE, Array, multiply_matrices
from sacup.sonar.viewpoint import GeometryTable

_GRID_SIZE = 8
"""The gain is computed on a grid of this many points per side, and interpolated bilinearly."""
_SPECKLE_SHIFT_COUNT = 64


class GainConfig(BaseConfig):
    overall: Factor
    by_range: Factor
    speckle: Fraction

    @property
    def is_identity(self) -> bool:
        return self.overall == self.by_range == 1 and not self.speckle


class Gains(NamedTuple):
    grids: Array
    speckle_deviations: Array
    speckle_offsets: Array


class GainPlan(NamedTuple):
    gains: Gains
    corners: Array
    """(2, B)"""


class GainField:
    def __init__(
        self, settings: GainConfig, geometry: GeometryTable, size: Size, device: torch.device
    ) -> None:
        self.settings = settings
        grid_axes = [np.linspace(0, side, _GRID_SIZE) for side in size]
        grid_points = np.stack(np.meshgrid(*grid_axes, indexing="ij"), axis=2).reshape(-1, 2)
        ranges = geometry.compute_relative_ranges(convert_to_homogeneous(grid_points))
        self.ranges = ranges.astype(np.float32).reshape(-1, _GRID_SIZE, _GRID_SIZE)
        self.has_direction = geometry.has_direction
        self.row_weights, self.column_weights = (
            _create_interpolation_weights(side).to(device) for side in size
        )
        speckle_size = [side + TILE_SIZE + _SPECKLE_SHIFT_COUNT for side in size]
        self.speckle = torch.randn(speckle_size, generator=create_generator(0, "speckle")).to(device)

    def sample_gains(self, frame_indices: np.ndarray, rng: np.random.Generator) -> Gains:
        overall_exponent, phase, frequency, amplitude, speckle = (
            2 * rng.random((5, len(frame_indices), 1, 1), np.float32) - 1
        )
        amplitude *= self.has_direction[frame_indices, None, None]
        variation = amplitude * np.sin(math.pi * (phase + (1 + frequency / 2) * self.ranges[frame_indices]))
        shifts = rng.integers(_SPECKLE_SHIFT_COUNT, size=(2, len(frame_indices)))
        return Gains(
            grids=self.settings.overall**overall_exponent * self.settings.by_range**variation,
            speckle_deviations=self.settings.speckle * np.maximum(speckle, 0),
            speckle_offsets=shifts[0] * self.speckle.shape[1] + shifts[1],
        )

    def plan_windows(self, gains: Gains, sample_indices: np.ndarray, corners: np.ndarray) -> GainPlan:
        grids, deviations, offsets = (field[sample_indices] for field in gains)
        offsets = offsets + corners[:, 0] * self.speckle.shape[1] + corners[:, 1]
        return GainPlan(Gains(grids, deviations, offsets), corners.T.copy())

    def apply_gain(self, images: Tensor, plan: GainPlan) -> Tensor:
        height, width = images.shape[1:]
        tops, lefts = plan.corners
        row_weights = self.row_weights.unfold(0, height, 1).index_select(0, tops)
        column_weights = self.column_weights.unfold(0, width, 1).index_select(0, lefts)
        gain = multiply_matrices(row_weights.mT, multiply_matrices(plan.gains.grids, column_weights))
        if self.settings.speckle:
            row_stride = self.speckle.shape[1]
            window_count = self.speckle.numel() - (height - 1) * row_stride - width + 1
            windows = self.speckle.as_strided((window_count, height, width), (1, row_stride, 1))
            speckle = windows.index_select(0, plan.gains.speckle_offsets)
            gain.addcmul_(gain, speckle.mul_(plan.gains.speckle_deviations))
        amplified = adjust_brightness_accumulative(images.float(), gain, clip_output=False)
        return truncate_to_bytes(amplified.add_(0.5).clamp_(0, 255))


def _create_interpolation_weights(side_length: int) -> Tensor:
    """Return the weight (side + TILE_SIZE, _GRID_SIZE) of each grid point at each pixel of one axis."""
    positions = (torch.arange(side_length + TILE_SIZE) / side_length).clamp(max=1) * (_GRID_SIZE - 1)
    return (1 - (positions[:, None] - torch.arange(_GRID_SIZE)).abs()).clamp(min=0)
