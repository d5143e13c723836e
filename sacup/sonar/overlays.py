"""Removing what display software draws on a fan: its surround, range rings, bearing lines and text."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sacup.sonar.fan_fitting import fit_geometry
from sacup.sonar.geometry import SAFE_INSET, Fan, Geometry, Size
from sacup.sonar.margins import remove_margins
from sacup.sonar.strokes import find_strokes

_SURROUND_MARGIN = 10
"""JPEG ringing and interpolation extend up to this many pixels beyond the fan."""
_MAX_BLACK_LEVEL = 6
_MIN_MARK_LEVEL = 80
_MIN_MARK_AREA = 12

_SAMPLES_PER_LINE = 32
_RIDGE_OFFSET = 3
_MIN_LINE_CONTRAST = 20
_MIN_LINE_SIGNIFICANCE = 5
_LINE_HALF_WIDTH = 1.3
_MIN_RING_COUNT = 3
_MIN_RING_SPACING = 0.07
_MIN_CROSSING_CONTRAST = 65


@dataclass(frozen=True)
class _Lines:
    """Parallel curves through a fan, one pixel apart: arcs of constant range, or beams."""

    coordinates: np.ndarray
    """(L,) the range or the bearing of each curve."""
    rows: np.ndarray
    """float32 (L, samples) points on each curve."""
    columns: np.ndarray


def remove_overlays(image: np.ndarray, geometry: Geometry | None = None) -> np.ndarray:
    """A uint8 (H, W) `image` with a black surround, and with lines and text on its fan inpainted.

    Returns `image` itself if it has neither range rings nor anything in its surround. Without a fan, only
    margins are removed. `geometry` is fitted if it is None.
    """
    fan = geometry or fit_geometry(image)
    if not isinstance(fan, Fan):
        return remove_margins(image)
    size = (image.shape[0], image.shape[1])
    pixels = np.ascontiguousarray(image)
    surround_mask = _get_surround_mask(fan, size)
    surround = cv2.bitwise_and(pixels, surround_mask)
    has_grey_surround = cv2.norm(surround, cv2.NORM_L1) > _MAX_BLACK_LEVEL * cv2.countNonZero(surround_mask)
    if has_grey_surround:
        surround_levels = pixels[surround_mask > 0]
        surround = np.abs(surround_levels - np.median(surround_levels))
    has_marks = np.count_nonzero(surround > _MIN_MARK_LEVEL) >= _MIN_MARK_AREA
    arcs = _get_arcs(fan)
    ridges = _measure_ridges(pixels, arcs)
    ring_ranges = _find_lines(ridges, arcs)
    # A wall and its multipath echoes are bright arcs too, but they lie close together.
    gap_count = np.count_nonzero(np.diff(ring_ranges) > _MIN_RING_SPACING * (fan.far - fan.near))
    has_rings = gap_count + 1 >= _MIN_RING_COUNT
    # Rings that are not concentric with the fit still cross nearly every beam.
    may_have_rings = (np.count_nonzero(ridges[0] > _MIN_CROSSING_CONTRAST, axis=0) >= 2).mean() > 0.8
    if not (has_grey_surround or has_marks or has_rings or may_have_rings):
        return image
    insonified_mask = fan.get_insonified_mask(size)
    # The outermost pixels of the fan are blended with the surround.
    outside_mask = ~fan.get_insonified_mask(size, SAFE_INSET if has_grey_surround else 0)
    overlay_mask, has_line = find_strokes(pixels, insonified_mask)
    # An echo can resemble a glyph, so the fan is inpainted only if lines are drawn on it.
    if not (has_rings or (has_line and (has_marks or may_have_rings))):
        return (
            _fill_holes(pixels, outside_mask) * insonified_mask if has_grey_surround or has_marks else image
        )

    ranges, bearings = fan.to_polar(*np.indices(size, np.float32))
    for ring_range in ring_ranges if has_rings else ():
        overlay_mask |= np.abs(ranges - ring_range) < _LINE_HALF_WIDTH * max(1, fan.pixel_aspect)
    beams = _get_beams(fan)
    for bearing in _find_lines(_measure_ridges(pixels, beams), beams):
        overlay_mask |= np.abs(bearings - bearing) * ranges < _LINE_HALF_WIDTH
    return _fill_holes(pixels, overlay_mask | outside_mask) * insonified_mask


@lru_cache(maxsize=16)
def _get_surround_mask(fan: Fan, size: Size) -> np.ndarray:
    kernel = np.ones((2 * _SURROUND_MARGIN + 1,) * 2, np.uint8)
    return (1 - cv2.dilate(fan.get_insonified_mask(size).view(np.uint8), kernel)) * np.uint8(255)


@lru_cache(maxsize=16)
def _get_arcs(fan: Fan) -> _Lines:
    margin = _RIDGE_OFFSET
    ranges = np.arange(max(fan.near + margin, 0.05 * fan.far), fan.far - margin)
    bearings = np.linspace(-0.45, 0.45, _SAMPLES_PER_LINE) * fan.aperture
    return _Lines(ranges, *np.array(fan.to_pixels(ranges[:, None], bearings), np.float32))


def _get_beams(fan: Fan) -> _Lines:
    ranges = np.linspace(max(fan.near, 0.5 * fan.far), 0.98 * fan.far, _SAMPLES_PER_LINE)
    half_aperture = fan.aperture / 2 - _RIDGE_OFFSET / ranges[0]
    bearings = np.arange(-half_aperture, half_aperture, 1 / ranges.mean())
    return _Lines(bearings, *np.array(fan.to_pixels(ranges, bearings[:, None]), np.float32))


def _measure_ridges(image: np.ndarray, lines: _Lines) -> np.ndarray:
    """int16 (2, L, samples): how much brighter, and how much darker, each sample is than both neighbours."""
    if len(lines.coordinates) <= 4 * _RIDGE_OFFSET:
        return np.zeros((2, 0, _SAMPLES_PER_LINE), np.int16)
    samples = cv2.remap(image, lines.columns, lines.rows, cv2.INTER_LINEAR).astype(np.int16)
    before = samples[: -2 * _RIDGE_OFFSET]
    centre = samples[_RIDGE_OFFSET:-_RIDGE_OFFSET]
    after = samples[2 * _RIDGE_OFFSET :]
    return np.stack([centre - np.maximum(before, after), np.minimum(before, after) - centre])


def _find_lines(ridges: np.ndarray, lines: _Lines) -> np.ndarray:
    """The coordinates of the curves that are ridges along most of their length, even if translucent."""
    # This quantile also detects dashed lines, and lines that the frame clips.
    rank = 5 * _SAMPLES_PER_LINE // 8
    if not (np.count_nonzero(ridges > _MIN_LINE_CONTRAST, axis=2) >= _SAMPLES_PER_LINE - rank).any():
        return np.empty(0)
    contrast = np.sort(ridges, axis=2)[..., rank]
    lower, median, upper = np.quantile(contrast, (0.25, 0.5, 0.75), axis=1, keepdims=True)
    threshold = np.maximum(_MIN_LINE_CONTRAST, median + _MIN_LINE_SIGNIFICANCE * (upper - lower))
    return lines.coordinates[_RIDGE_OFFSET:-_RIDGE_OFFSET][(contrast > threshold).any(axis=0)]


def _fill_holes(image: np.ndarray, hole_mask: np.ndarray) -> np.ndarray:
    """A copy of `image` with each hole pixel replaced by the weighted mean of the nearest valid pixels."""
    weights = (~hole_mask).astype(np.float32)
    values = image * weights
    numerator = np.zeros_like(values)
    denominator = np.full_like(values, 1e-9)
    for sigma, weight in ((0.8, 1), (2, 1e-2), (5, 1e-4)):
        numerator += weight * cv2.GaussianBlur(values, (0, 0), sigma)
        denominator += weight * cv2.GaussianBlur(weights, (0, 0), sigma)
    return np.where(hole_mask, cv2.convertScaleAbs(numerator / denominator), image)
