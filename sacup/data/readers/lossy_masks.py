"""Recovery of the original values (levels) of masks altered by lossy compression or interpolation."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from sacup.data.frames import MAX_CLASSES
from sacup.data.readers.label_map import COLOUR_FLAG, format_value, pack_colour, unpack_colour
from sacup.errors import DatasetError

MIN_LEVEL_DISTANCE = 40
"""Values closer than this cannot be separated after JPEG compression or interpolation."""

_MAX_FLAT_GRADIENT = 8
_MIN_INTERPOLATED_VALUES = 5
"""Bilinear downsampling of a binary mask by a factor of 2 produces five values."""
_MAX_THIN_CLASS_VALUES = 11
_MIN_LEVEL_PIXELS = 200
_MAX_HISTOGRAM_COLOURS = 2048
_MODE_RADIUS = 3
_MIN_COLOUR_MODE_DISTANCE = 12
_MIN_MODE_RATIO = 0.05
_MAX_RINGING_GRADIENT = 16
_MAX_REGION_ERROR = 15
"""The largest change that compression makes to the median of a flat region, in any channel."""
_REGION_KERNEL = np.ones((5, 5), np.uint8)
_BLOCK_KERNEL = np.ones((3, 3), np.uint8)
_EDGE_KERNEL = np.ones((7, 7), np.uint8)
_WEIGHTED_YCBCR = np.array([[0.9, 1.76, 0.34], [-0.17, -0.33, 0.5], [0.5, -0.42, -0.08]]).T
"""JPEG subsamples chroma but not luma, so luma has three times the weight."""


def is_interpolated(pixels: np.ndarray, value_count: int) -> bool:
    """Whether most values occur only along edges, as they do after resizing with interpolation."""
    if value_count < _MIN_INTERPOLATED_VALUES or pixels.max() < MIN_LEVEL_DISTANCE:
        return False
    corners = pixels[:-1, :-1]
    is_solid = (corners == pixels[1:, :-1]) & (corners == pixels[:-1, 1:]) & (corners == pixels[1:, 1:])
    solid_values = np.unique(corners[is_solid])
    # A few thin values can also be small objects and an ignored border among class ids.
    are_separated = len(solid_values) > 1 and np.diff(solid_values).min() >= MIN_LEVEL_DISTANCE
    return bool(are_separated or value_count > _MAX_THIN_CLASS_VALUES) and 2 * len(solid_values) < value_count


def count_flat_values(path: Path, pixels: np.ndarray) -> dict[int, int]:
    """Count the pixels of each value in the areas without edges."""
    channels = _unpack_channels(pixels).astype(np.uint8)
    if 0 < channels.max() < MIN_LEVEL_DISTANCE:
        raise DatasetError(f"{path} holds class ids corrupted by lossy compression. Export the masks as PNG.")
    values, counts = np.unique(pixels[_compute_gradient(channels) <= _MAX_FLAT_GRADIENT], return_counts=True)
    if counts.max(initial=0) < 0.1 * pixels.size:
        raise DatasetError(
            f"{path} looks like a sonar frame or a photograph, not a mask of at most {MAX_CLASSES} classes. "
            "Set data.labels to the masks."
        )
    flat_counts = dict(zip(values[counts > 1].tolist(), counts[counts > 1].tolist(), strict=True))
    # An object too small to have a flat interior still has white pixels.
    if channels.min(axis=2).max() > 240:
        flat_counts.setdefault(255, 1)
    return flat_counts


def measure_region_values(pixels: np.ndarray) -> frozenset[int]:
    """Return the median value of each flat region that contains a 7 x 7 block."""
    channels = _unpack_channels(pixels).astype(np.uint8)
    interior_mask = cv2.erode(
        (_compute_gradient(channels) <= _MAX_RINGING_GRADIENT).view(np.uint8), _REGION_KERNEL
    )
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(interior_mask)
    values = set()
    for label, (left, top, width, height, _) in enumerate(boxes[1:], start=1):
        box = np.s_[top : top + height, left : left + width]
        values.add(pack_colour(*np.median(channels[box][labels[box] == label], axis=0).astype(int).tolist()))
    return frozenset(values)


def check_region_values(region_values: Iterable[int], levels: Sequence[int]) -> None:
    """Raise if a region's value differs from every level by more than `_MAX_REGION_ERROR`."""
    for value in sorted(region_values):
        level = find_nearest_level(value, levels)
        if measure_distance(value, level) > _MAX_REGION_ERROR:
            raise _create_mixed_values_error(level, value)


def estimate_levels(flat_counts: Iterable[Mapping[int, int]], known_levels: Iterable[int]) -> list[int]:
    """Return `known_levels`, and the other values that the lossy masks had before compression."""
    totals: Counter[int] = Counter()
    for counts in flat_counts:
        totals.update(counts)
    _check_greys_separable(totals)
    levels = list(known_levels)
    for value in sorted(totals, key=lambda value: (-totals[value], value)):
        if all(measure_distance(value, level) >= MIN_LEVEL_DISTANCE for level in levels):
            channels = [
                0
                if channel <= _MAX_FLAT_GRADIENT
                else 255
                if channel >= 255 - _MAX_FLAT_GRADIENT
                else channel
                for channel in unpack_colour(value)
            ]
            is_grey = max(channels) - min(channels) <= _MAX_FLAT_GRADIENT
            levels.append(channels[1] if is_grey else pack_colour(*channels))
    _check_colours_separable(totals, levels)
    return levels


def find_nearest_level(value: int, levels: Iterable[int]) -> int:
    return min(levels, key=lambda level: measure_distance(value, level))


def measure_distance(first_value: int, second_value: int) -> int:
    """Return the largest difference of any channel between two mask values."""
    channel_pairs = zip(unpack_colour(first_value), unpack_colour(second_value), strict=True)
    return max(abs(left - right) for left, right in channel_pairs)


def quantize_pixels(pixels: np.ndarray, levels: Sequence[int]) -> np.ndarray:
    """Return the index in `levels` of each pixel's level."""
    values, value_indices = np.unique(pixels, return_inverse=True)
    value_indices = value_indices.reshape(pixels.shape)
    colours = _unpack_channels(values) @ _WEIGHTED_YCBCR
    level_colours = _unpack_channels(np.array(levels)) @ _WEIGHTED_YCBCR
    distances = np.stack([np.square(colours - colour).sum(axis=1) for colour in level_colours], axis=1)
    level_indices = distances.argmin(axis=1)[value_indices]
    if len(levels) < 3:
        return level_indices
    # On the edge between two regions, a blend can be nearest to a third level. Such a pixel takes the
    # nearest of the levels that have a solid region close to it.
    used_indices = np.unique(level_indices)
    solid_masks = (
        cv2.erode((level_indices == index).view(np.uint8), _BLOCK_KERNEL) for index in used_indices
    )
    is_nearby = np.stack([cv2.dilate(mask, _EDGE_KERNEL) for mask in solid_masks], axis=-1).view(bool)
    is_supported = (is_nearby & (level_indices[..., None] == used_indices)).any(axis=-1)
    is_blend = ~is_supported & (is_nearby.sum(axis=-1) > 1)
    blend_distances = distances[value_indices[is_blend]][:, used_indices]
    level_indices[is_blend] = used_indices[
        np.where(is_nearby[is_blend], blend_distances, np.inf).argmin(axis=1)
    ]
    return level_indices


def _compute_gradient(channels: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(channels, cv2.MORPH_GRADIENT, _BLOCK_KERNEL).max(axis=2)


def _check_greys_separable(totals: Counter[int]) -> None:
    """Raise if the grey histogram has two modes closer than `MIN_LEVEL_DISTANCE`."""
    histogram = np.array([totals[value] for value in range(256)])
    modes = np.flatnonzero(histogram >= _MIN_LEVEL_PIXELS).tolist()
    for low_mode in modes:
        for high_mode in modes:
            smaller_count, larger_count = sorted(histogram[[low_mode, high_mode]])
            has_local_minimum = 3 * histogram[(low_mode + high_mode) // 2] < smaller_count
            if (
                4 <= high_mode - low_mode < MIN_LEVEL_DISTANCE
                and has_local_minimum
                and larger_count < 5 * smaller_count
            ):
                raise _create_mixed_values_error(low_mode, high_mode)


def _check_colours_separable(totals: Counter[int], levels: Sequence[int]) -> None:
    """Raise if the colour histogram has two modes with the same nearest level."""
    if max(totals, default=0) < COLOUR_FLAG:
        return
    values, counts = np.array(totals.most_common(_MAX_HISTOGRAM_COLOURS)).T
    colours = _unpack_channels(values)

    def count_pixels_near(colour: np.ndarray) -> int:
        return int(counts[np.abs(colours - colour).max(axis=1) <= _MODE_RADIUS].sum())

    primary_indices: dict[int, int] = {}
    for index, value in enumerate(values.tolist()):
        primary_index = primary_indices.setdefault(find_nearest_level(value, levels), index)
        if measure_distance(value, int(values[primary_index])) < _MIN_COLOUR_MODE_DISTANCE:
            continue
        pixel_count = count_pixels_near(colours[index])
        min_count = max(_MIN_LEVEL_PIXELS, _MIN_MODE_RATIO * count_pixels_near(colours[primary_index]))
        if (
            pixel_count >= min_count
            and 3 * count_pixels_near(colours[[index, primary_index]].mean(axis=0)) < pixel_count
        ):
            raise _create_mixed_values_error(int(values[primary_index]), value)


def _create_mixed_values_error(first_value: int, second_value: int) -> DatasetError:
    hint = (
        " Or state each class's colour in data.classes."
        if max(first_value, second_value) >= COLOUR_FLAG
        else ""
    )
    return DatasetError(
        f"The lossy masks have the values {format_value(first_value)} and {format_value(second_value)}, "
        "which compression or interpolation has mixed. Export the masks as PNG, or with values at least "
        f"{MIN_LEVEL_DISTANCE} apart.{hint}"
    )


def _unpack_channels(values: np.ndarray) -> np.ndarray:
    packed = values.astype(np.int32)[..., None]
    return np.where(packed < COLOUR_FLAG, packed, packed >> np.array([0, 8, 16], np.int32) & 255)
