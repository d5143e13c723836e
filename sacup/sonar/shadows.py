"""Acoustic shadows: the sector behind an object, between the two beams that are tangent to it."""

from typing import NamedTuple

import numpy as np
import torch
from kornia.enhance import adjust_brightness_accumulative
from scipy.ndimage import maximum_filter1d
from torch import Tensor

from sacup.sonar.affine import create_boxes
from sacup.sonar.tiles import Array

_BEAM_COUNT = 32
_EDGE_WIDTH = 3.0
_MIN_BEAM_WIDTH = 0.1
"""Relative to the width at the object's centre. It only matters for an object that contains the apex."""


class ShadowSectors(NamedTuple):
    """S shadows, in (along, across) pixels from their objects' centres, where `along` is range.

    `across` is divided by the relative beam width, so that it is constant on a beam.
    """

    divergence: Array
    """(S, 1): the relative growth in beam width per pixel of range."""
    centre: Array
    half_width: Array
    end: Array
    starts: Array
    """(S, beams): the range at which each beam first intersects the object."""

    @classmethod
    def from_outlines(
        cls, outlines: np.ndarray, divergence: np.ndarray, lengths: np.ndarray
    ) -> ShadowSectors:
        """Create shadows that end `lengths` (S, 1) beyond the far side of `outlines` (S, 2, K)."""
        along = outlines[:, 0]
        across = outlines[:, 1] / np.maximum(1 + along * divergence, _MIN_BEAM_WIDTH)
        min_across = across.min(axis=1, keepdims=True) - _EDGE_WIDTH / 2
        half_width = (across.max(axis=1, keepdims=True) + _EDGE_WIDTH / 2 - min_across) / 2
        beam_indices = ((across - min_across) * (_BEAM_COUNT / 2 / half_width)).astype(int)
        beam_indices += _BEAM_COUNT * np.arange(len(along))[:, None]
        # The far side and the negated near side on each beam. The filter fills gaps between outline points.
        sides = np.full((2, len(along), _BEAM_COUNT), -np.inf, np.float32)
        np.maximum.at(sides[0].ravel(), beam_indices.ravel(), along.ravel())
        np.maximum.at(sides[1].ravel(), beam_indices.ravel(), -along.ravel())
        far_ranges, negated_near_ranges = np.where(np.isinf(sides), maximum_filter1d(sides, 5), sides)
        is_hit = np.isfinite(far_ranges)
        end = far_ranges.sum(axis=1, keepdims=True, where=is_hit) / is_hit.sum(
            axis=1, keepdims=True, dtype=np.float32
        )
        starts = np.minimum(-negated_near_ranges, along.max(axis=1, keepdims=True))
        return cls(divergence, min_across + half_width, half_width, end + lengths + _EDGE_WIDTH / 2, starts)

    def compute_boxes(self) -> np.ndarray:
        """Return the bounding boxes (S, 2, 2) of the shadows, as `transform_boxes` takes them."""
        along = np.hstack([self.starts.min(axis=1, keepdims=True), self.end])
        beam_widths = np.maximum(1 + along * self.divergence, _MIN_BEAM_WIDTH)
        lower = along.copy()
        lower[:, 1] = ((self.centre - self.half_width) * beam_widths).min(axis=1)
        upper = along[:, ::-1].copy()
        upper[:, 1] = ((self.centre + self.half_width) * beam_widths).max(axis=1)
        return create_boxes(lower, upper)

    def compute_mask(self, coordinates: Tensor) -> Tensor:
        """Return the shadow's weight (S, P) in [0, 1] at `coordinates` (2, S, P), which are overwritten."""
        along, across = coordinates
        across.div_((along * self.divergence).add_(1).clamp_(min=_MIN_BEAM_WIDTH)).sub_(self.centre)
        beam_indices = (
            (across / self.half_width).add_(1).mul_(_BEAM_COUNT / 2).clamp_(0, _BEAM_COUNT - 1).int()
        )
        beam_indices += torch.arange(
            0, self.starts.numel(), _BEAM_COUNT, dtype=torch.int32, device=beam_indices.device
        )[:, None]
        depth = along - self.starts.view(-1).index_select(0, beam_indices.view(-1)).view_as(along)
        depth.clamp_(max=self.half_width - across.abs_()).clamp_(max=self.end - along)
        return depth.div_(_EDGE_WIDTH).clamp_(0, 1)


def apply_shadow(image: Tensor, attenuation: Tensor) -> Tensor:
    """Multiply `image` by `1 - attenuation`. Unlike a constant fill, multiplication preserves speckle."""
    return adjust_brightness_accumulative(image, 1 - attenuation, clip_output=False)
