"""Projection of a forward-looking sonar's beams to a fan with square pixels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from sacup.data.recordings.pings import FanPing
from sacup.sonar.geometry import Fan

_MIN_PIXEL_BUDGET = 160_000
_PIXEL_BUDGET_PER_BEAM = 1250
"""Range samples are far finer than beams, so a frame's useful pixel count scales with its beam count."""
_MAX_SIDE_PIXELS = 4096
_MARGIN_PIXELS = 2


@dataclass(frozen=True)
class FanProjection:
    """The lookup tables for one sonar setting."""

    fan: Fan
    metres_per_pixel: float
    row_count: int
    """Samples are averaged to this many rows before the lookup, which would otherwise alias."""
    maps: tuple[np.ndarray, np.ndarray]
    insonified_mask: np.ndarray

    def project(self, samples: np.ndarray) -> np.ndarray:
        """Map uint8 (rows, beams) to a uint8 frame in which 0 means outside the fan."""
        downsampled = cv2.resize(samples, (samples.shape[1], self.row_count), interpolation=cv2.INTER_AREA)
        image = cv2.remap(downsampled, *self.maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return np.maximum(image, 1) * self.insonified_mask


def get_projection(ping: FanPing) -> FanProjection:
    # The measured sound speed drifts from ping to ping. Rounding to four digits allows cache hits.
    return _build_projection(
        ping.bearings.astype(np.float64).tobytes(),
        len(ping.samples),
        _round_to_digits(ping.min_range_metres, 4),
        _round_to_digits(ping.metres_per_sample, 4),
    )


def _round_to_digits(value: float, digit_count: int) -> float:
    return float(f"{value:.{digit_count}g}")


@lru_cache(maxsize=8)
def _build_projection(
    bearing_bytes: bytes, sample_count: int, min_range: float, metres_per_sample: float
) -> FanProjection:
    bearings = np.frombuffer(bearing_bytes)
    beam_order = np.argsort(bearings)
    bearings = bearings[beam_order]
    left_edge = max(1.5 * bearings[0] - 0.5 * bearings[1], -math.pi)
    right_edge = min(1.5 * bearings[-1] - 0.5 * bearings[-2], math.pi)
    window_metres = sample_count * metres_per_sample
    max_range = min_range + window_metres

    outline_angles = np.linspace(left_edge, right_edge, 361)
    outline_x = np.outer([min_range, max_range], np.sin(outline_angles))
    outline_y = np.outer([min_range, max_range], np.cos(outline_angles))
    width_metres = np.ptp(outline_x)
    height_metres = np.ptp(outline_y)
    pixel_budget = max(_MIN_PIXEL_BUDGET, _PIXEL_BUDGET_PER_BEAM * len(bearings))
    metres_per_pixel = _round_to_digits(
        max(
            metres_per_sample,
            math.sqrt(width_metres * height_metres / pixel_budget),
            max(width_metres, height_metres) / _MAX_SIDE_PIXELS,
        ),
        3,
    )
    width = math.ceil(width_metres / metres_per_pixel) + 2 * _MARGIN_PIXELS
    height = math.ceil(height_metres / metres_per_pixel) + 2 * _MARGIN_PIXELS
    apex_row = float(outline_y.max() / metres_per_pixel + _MARGIN_PIXELS - 0.5)
    apex_column = float((width - 1 - (outline_x.min() + outline_x.max()) / metres_per_pixel) / 2)

    x = (np.arange(width)[None, :] - apex_column) * metres_per_pixel
    y = (apex_row - np.arange(height)[:, None]) * metres_per_pixel
    ranges = np.hypot(x, y)
    angles = np.arctan2(x, y)
    insonified_mask = (ranges >= min_range) & (ranges <= max_range)
    insonified_mask &= (angles >= left_edge) & (angles <= right_edge)
    row_count = min(sample_count, max(2, round(window_metres / metres_per_pixel)))
    row_map = ((ranges - min_range) / metres_per_sample + 0.5) * row_count / sample_count - 0.5
    beam_map = np.interp(angles, bearings, beam_order)
    fan = Fan(
        apex=(round(apex_row, 3), round(apex_column, 3)),
        heading=round(float(left_edge + right_edge) / 2, 6),
        aperture=round(float(right_edge - left_edge), 6),
        near=round(min_range / metres_per_pixel, 3),
        far=round(max_range / metres_per_pixel, 3),
    )
    maps = (beam_map.astype(np.float32), row_map.astype(np.float32))
    return FanProjection(fan, metres_per_pixel, row_count, maps, insonified_mask)
