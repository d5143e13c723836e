"""Separating the pixels that hold sonar data from the surround, without assuming a shape."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sacup.sonar.geometry import Size

_MAX_SURROUND_DEVIATION = 4
_MIN_RELATIVE_CONTRAST = 0.11
_MIN_AREA_FRACTION = 0.06
_MIN_RELATIVE_AREA = 0.015
_MAX_BOX_FILL = 0.8
_MAX_RUN_FRACTION = 0.2
_MIN_RUN_LENGTH = 13
_MIN_RUN_CONTRAST = 16


@dataclass(frozen=True)
class Footprint:
    mask: np.ndarray
    """bool (H, W), without thin lines and most text."""
    response: np.ndarray
    """uint8 (H, W): the contrast or the texture that `mask` was thresholded from."""
    is_surround_flat: bool
    """False if the surround is noisy, and so might be a dark part of the scene."""

    @property
    def size(self) -> Size:
        return self.mask.shape[0], self.mask.shape[1]

    def extract_polygons(self) -> Iterator[np.ndarray]:
        """Candidate outlines of the sonar data, as int32 (K, 1, 2) OpenCV contours.

        Convex hulls bridge shadows and water column that match the surround. The last candidate, the contour
        itself, keeps the notch of a sector above 180 degrees and localises attached text.
        """
        contours, _ = cv2.findContours(self.mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        areas = [cv2.contourArea(contour) for contour in contours]
        if max(areas, default=0) < _MIN_AREA_FRACTION * self.mask.size:
            return
        largest_contour = contours[int(np.argmax(areas))]
        # Components that fill their bounding box are colour bars and panels.
        fragments = [
            contour
            for contour, area in zip(contours, areas, strict=True)
            if contour is not largest_contour
            and _MIN_RELATIVE_AREA * max(areas)
            < area
            < _MAX_BOX_FILL * np.prod(cv2.boundingRect(contour)[2:])
        ]
        if fragments:
            yield cv2.convexHull(np.concatenate([largest_contour, *fragments]))
        yield cv2.convexHull(largest_contour)
        yield largest_contour


def find_footprints(image: np.ndarray) -> Iterator[Footprint]:
    """Candidate footprints of a uint8 (H, W) `image`: by grey level, and then by texture."""
    level, deviation = _measure_surround(image)
    if deviation > _MAX_SURROUND_DEVIATION:
        return
    is_flat = deviation < 0.5
    window = 2 * max(1, round(min(image.shape) / 160)) + 1
    contrast = cv2.absdiff(image, np.full_like(image, level))
    # Large constant areas mean that the surround has several grey levels.
    has_single_level = _erase_constant_runs(contrast) < _MAX_RUN_FRACTION * image.size
    if has_single_level:
        yield Footprint(
            _threshold_density(contrast, 0 if is_flat else 2.5 * deviation, window), contrast, is_flat
        )
    # The mixed derivative is zero on gradients, colour bars, panels and letterbox borders.
    texture = cv2.convertScaleAbs(cv2.Sobel(image, cv2.CV_16S, 1, 1, ksize=3))
    mask = _threshold_density(texture, 1 if is_flat else 3 * deviation, window + 4, 0.4)
    # The derivative also responds to the pixels next to the boundary.
    yield Footprint(cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool), texture, is_flat)
    if is_flat and not has_single_level:
        # The constant area may be the fan itself, if it has no texture.
        contrast = cv2.absdiff(image, np.full_like(image, level))
        yield Footprint(_threshold_density(contrast, 0, window), contrast, is_flat)


def _measure_surround(image: np.ndarray) -> tuple[int, float]:
    """The grey level of the surround, and the standard deviation of its noise."""
    counts = np.bincount(np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]]))
    if counts.max() > 0.6 * counts.sum():
        return int(counts.argmax()), 0
    side = max(4, min(image.shape) // 24)
    slices = (slice(side), slice(-side, None))
    corners = [image[rows, columns].astype(np.float32) for rows in slices for columns in slices]
    # Subtracting row and column means leaves the noise of a surround that has a gradient.
    deviations = [
        float((corner - corner.mean(axis=0) - corner.mean(axis=1, keepdims=True)).std()) for corner in corners
    ]
    # Corners that hold data or text are excluded, and a flat panel must not hide the noise of the others.
    order = np.argsort(deviations)
    index = order[sum(deviation <= _MAX_SURROUND_DEVIATION for deviation in deviations) // 2]
    level = round(float(np.median(corners[index])))
    # A dark corner of a polar frame looks like a noisy surround, but it does not continue along the border.
    margin = round(3 * deviations[index])
    if margin > 1 and counts[max(level - margin, 0) : level + margin + 1].sum() < 0.55 * counts.sum():
        return level, math.inf
    return level, deviations[index]


def _erase_constant_runs(contrast: np.ndarray) -> int:
    """Zero the bright runs of constant value in `contrast`, such as colour bars, and return their area."""
    area = 0
    for shape in ((1, _MIN_RUN_LENGTH), (_MIN_RUN_LENGTH, 1)):
        kernel = np.ones(shape, np.uint8)
        minima = cv2.erode(contrast, kernel)
        is_run_centre = (cv2.dilate(contrast, kernel) == minima) & (minima > _MIN_RUN_CONTRAST)
        if is_run_centre.any():
            run_mask = cv2.dilate(is_run_centre.view(np.uint8), kernel)
            contrast[run_mask.view(bool)] = 0
            area += cv2.countNonZero(run_mask)
    return area


def _threshold_density(
    response: np.ndarray, noise_level: float, window: int, min_density: float = 0.5
) -> np.ndarray:
    """Where more than `min_density` of the pixels in a square `window` have a significant `response`."""
    # JPEG ringing is proportional to the contrast within its block.
    local_maxima = cv2.dilate(response, np.ones((15, 15), np.uint8))
    thresholds = cv2.convertScaleAbs(local_maxima, alpha=_MIN_RELATIVE_CONTRAST, beta=noise_level)
    binary = cv2.compare(response, thresholds, cv2.CMP_GT)
    if not noise_level:
        # Closing fills the zeros in dark speckle, and the gaps between undersampled beams.
        binary = cv2.morphologyEx(binary, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return cv2.blur(binary, (window, window)) > int(255 * min_density)
