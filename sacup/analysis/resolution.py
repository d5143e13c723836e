"""Deriving the resolution and the crop size from the size of the training frames' objects."""

from typing import Literal

import cv2
import numpy as np

from sacup.data.frames import Frames

_CROP_TO_OBJECT_RATIO = 3.5
_MIN_CROP_SIDE = 64
_MAX_CROP_SIDE = 192

_MAX_SAMPLED_FRAMES = 20
_MIN_OBJECT_AREA = 16 * 16
_MAX_SMALL_OBJECT_AREA = 8 * 8
_MAX_SMALL_OBJECT_FRACTION = 0.25
_MAX_BOUNDARY_FRACTION = 0.6


def get_crop_side(frames: Frames, stride: int) -> int:
    """A multiple of `stride` that contains a typical object with its surroundings and shadow."""
    areas = frames.pixel_counts[:, 1:][frames.pixel_counts[:, 1:] > 0].double()
    side = _CROP_TO_OBJECT_RATIO * float(areas.median().sqrt()) if len(areas) else _MAX_CROP_SIDE
    return min(max(round(side / stride) * stride, _MIN_CROP_SIDE), _MAX_CROP_SIDE)


def get_downsample_factor(frames: Frames, shrink: Literal["auto", 1, 2]) -> int:
    """`shrink="auto"` halves the resolution unless some class is too small or too thin."""
    if shrink != "auto":
        return shrink
    return 2 if all(_can_downsample(frames, label) for label in range(1, len(frames.classes))) else 1


def _can_downsample(frames: Frames, label: int) -> bool:
    indices = frames.pixel_counts[:, label].nonzero()[:, 0].tolist()
    sampled_indices = indices[:: len(indices) // _MAX_SAMPLED_FRAMES + 1]
    masks = [(frames[index][1] == label).view(np.uint8) for index in sampled_indices]
    if not masks:
        return True
    frame_areas = [cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA] for mask in masks]
    # Check all components, since the per-frame maximum area ignores the small objects of a class.
    if np.mean(np.concatenate(frame_areas) < _MAX_SMALL_OBJECT_AREA) > _MAX_SMALL_OBJECT_FRACTION:
        return False
    max_areas = [object_areas.max() for object_areas in frame_areas]
    interior_fractions = [
        np.count_nonzero(cv2.erode(mask, np.ones((3, 3), np.uint8))) / mask.sum() for mask in masks
    ]
    return bool(
        np.median(max_areas) >= _MIN_OBJECT_AREA and 1 - np.mean(interior_fractions) <= _MAX_BOUNDARY_FRACTION
    )
