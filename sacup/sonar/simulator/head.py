"""The sonar head: its beam layout, and the mapping from beam samples to frame pixels."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from sacup.errors import ConfigError
from sacup.sonar.geometry import Fan, Geometry, ParallelBeams, Size

_BEAMS_PER_PIXEL = 0.8


@dataclass(frozen=True)
class SampleGrid:
    """Range bins, one pixel deep, by beams. A beam is a vertical plane."""

    ranges: np.ndarray
    """(bins,) slant ranges in pixels."""
    beam_positions: np.ndarray
    """(beams,) evenly spaced: bearings in a fan, lateral offsets in pixels for parallel beams."""
    bin_map: np.ndarray
    """float32 (H, W): the fractional bin index of each pixel."""
    beam_map: np.ndarray
    """float32 (H, W): the fractional beam index of each pixel."""
    insonified_mask: np.ndarray


@dataclass(frozen=True)
class Sonar:
    geometry: Geometry
    size: Size
    reach: float
    """The maximum slant range in metres."""
    height: float
    """Metres above the floor."""
    pitch: float
    """The depression angle of the beam axis in radians."""
    spread: float
    """The vertical half-power beam width in radians."""

    @property
    def grid(self) -> SampleGrid:
        return _build_grid(self.geometry, self.size)

    @property
    def resolution(self) -> float:
        """Metres per pixel."""
        return self.reach / float(self.grid.ranges[-1])

    def get_beam_planes(self) -> tuple[np.ndarray, np.ndarray]:
        """The bearing of each beam, and the x offset of its origin in metres."""
        positions = self.grid.beam_positions
        zeros = np.zeros_like(positions)
        return (positions, zeros) if isinstance(self.geometry, Fan) else (zeros, positions * self.resolution)

    def get_beam_index(self, points: np.ndarray) -> np.ndarray:
        """The fractional beam index of world `points` (..., 3)."""
        x, y = points[..., 0], points[..., 1]
        position = np.arctan2(x, y) if isinstance(self.geometry, Fan) else x / self.resolution
        first_position, second_position = self.grid.beam_positions[:2]
        return (position - first_position) / (second_position - first_position)

    def get_floor_position(self, range_fraction: ArrayLike, beam_fraction: ArrayLike) -> np.ndarray:
        """The floor (x, y) at fractions in [0, 1] of the frame's range interval and beam interval."""
        slant_pixels = np.interp(np.asarray(range_fraction), (0, 1), self.grid.ranges[[0, -1]])
        slant_range = slant_pixels * self.resolution
        bearing, offset = (
            np.interp(np.asarray(beam_fraction), (0, 1), values[[0, -1]]) for values in self.get_beam_planes()
        )
        ground_range = np.sqrt(np.maximum(slant_range**2 - self.height**2, 0))
        return np.array([offset + ground_range * np.sin(bearing), ground_range * np.cos(bearing)])

    def get_grid_fractions(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The (2, N) range and beam fractions of pixels, as `get_floor_position` takes them."""
        grid = self.grid
        indices = np.stack([grid.bin_map[rows, columns], grid.beam_map[rows, columns]])
        return (indices / [[len(grid.ranges) - 1], [len(grid.beam_positions) - 1]]).clip(0, 1)

    def shadow_length(self, behind: float, tall: float) -> float:
        """The shadow length in pixels of a vertical edge `tall` metres high, at ground range `behind`."""
        end_range = behind * self.height / (self.height - tall)
        return (math.hypot(end_range, self.height) - math.hypot(behind, self.height)) / self.resolution

    def project_samples(self, samples: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Resample uint8 (bins, beams) `samples` to the frame, which is 0 outside the fan."""
        grid = self.grid
        frame = cv2.remap(
            samples, grid.beam_map, grid.bin_map, interpolation, borderMode=cv2.BORDER_REPLICATE
        )
        return frame * grid.insonified_mask


@lru_cache(maxsize=16)
def _build_grid(geometry: Geometry, size: Size) -> SampleGrid:
    rows, columns = np.indices(size, dtype=np.float32)
    insonified_mask = geometry.get_insonified_mask(size)
    if insonified_mask.sum() < 4:
        raise ConfigError(f"The fan lies outside the {size[0]} x {size[1]} frame. Check data.geometry.")
    if isinstance(geometry, Fan):
        slant_ranges, positions = geometry.to_polar(rows, columns)
        positions = positions.clip(-geometry.aperture / 2, geometry.aperture / 2)
        width = np.ptp(positions[insonified_mask]) * slant_ranges[insonified_mask].max()
    else:
        slant_ranges, positions = _map_parallel_beams(geometry, rows, columns)
        width = np.ptp(positions)
    valid_ranges = slant_ranges[insonified_mask]
    valid_positions = positions[insonified_mask]
    ranges = np.arange(math.floor(valid_ranges.min()), math.ceil(valid_ranges.max()) + 1, dtype=float)
    beam_count = max(2, math.ceil(width * _BEAMS_PER_PIXEL))
    beam_positions, beam_spacing = np.linspace(
        float(valid_positions.min()), float(valid_positions.max()), beam_count, retstep=True
    )
    bin_map = (slant_ranges - ranges[0]).astype(np.float32)
    beam_map = ((positions - beam_positions[0]) / beam_spacing).astype(np.float32)
    return SampleGrid(ranges, beam_positions, bin_map, beam_map, insonified_mask)


def _map_parallel_beams(
    geometry: ParallelBeams, rows: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slant range and the lateral offset of each pixel, in pixels."""
    size = (rows.shape[0], rows.shape[1])
    row_slope, column_slope, row_offset, column_offset = geometry.get_ray_coefficients(size)
    axial, lateral = (rows, columns) if row_slope or row_offset else (columns, rows)
    signed_range = (row_slope + column_slope) * axial + row_offset + column_offset
    slant_ranges = np.abs(signed_range) if row_slope or column_slope else signed_range * axial
    # The two sides of a track get disjoint lateral intervals, so that no object appears on both.
    lateral = lateral + 1.5 * lateral.max() * (signed_range > 0)
    return (
        slant_ranges - slant_ranges.min() + np.ptp(slant_ranges) // 2.5,
        lateral - (lateral.min() + lateral.max()) / 2,
    )
