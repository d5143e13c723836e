"""Resampling of side-scan pings to a strip with square pixels, and its division into overlapping tiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from sacup.data.recordings.metadata import TileLocation
from sacup.data.recordings.navigation import WGS84, estimate_track, is_valid_position
from sacup.data.recordings.pings import SideScanPing

MAX_SIDE_PIXELS = 512
"""Finer square pixels would only interpolate: pings are rarely closer than 1/512 of the range."""
TILE_ROWS = 512
TILE_OVERLAP_ROWS = 128

_CHUNK_PINGS = 256
_CONTEXT_PINGS = 128
"""Navigation is smoothed with this many pings before and after each chunk."""
_RANGE_TOLERANCE = 0.05
_MAX_GAP_SECONDS = 10.0
_MAX_JUMP_METRES = 200.0
_MIN_ROWS_PER_PING = 1 / 32
_MAX_ROWS_PER_PING = 32
_SEABED_GREY = 90
_MIN_NEAR_GAIN_RATIO = 0.4


@dataclass(frozen=True)
class Tile:
    """Port is on the left, and the sonar travels upwards."""

    image: np.ndarray
    location: TileLocation
    max_range_metres: float
    metres_per_pixel: float | None
    track: np.ndarray
    """The values of `estimate_track` for each row, from the bottom row to the top row."""


class SideScanTiler:
    """Converts the pings of one channel to tiles, buffering a few hundred pings."""

    def __init__(self) -> None:
        self._pings: list[SideScanPing] = []
        self._context_count = 0
        """The number of leading `_pings` that are already in the strip."""
        self._reference_range = math.nan
        self._strip: _Strip | None = None
        self._strip_count = 0

    def add_ping(self, ping: SideScanPing) -> Iterator[Tile]:
        if self._pings and not self._is_continuous(self._pings[-1], ping):
            yield from self.flush()
        if not self._pings:
            self._reference_range = ping.max_range_metres
        self._pings.append(ping)
        if len(self._pings) == self._context_count + _CHUNK_PINGS + _CONTEXT_PINGS:
            yield from self._process_chunk(len(self._pings) - _CONTEXT_PINGS)

    def flush(self) -> Iterator[Tile]:
        """End the current strip."""
        if self._pings:
            yield from self._process_chunk(len(self._pings))
        if self._strip:
            yield from self._strip.flush()
        self._pings = []
        self._context_count = 0
        self._strip = None

    def _is_continuous(self, previous_ping: SideScanPing, ping: SideScanPing) -> bool:
        if abs(ping.max_range_metres / self._reference_range - 1) > _RANGE_TOLERANCE:
            return False
        if abs(ping.timestamp - previous_ping.timestamp) > _MAX_GAP_SECONDS:
            return False
        if is_valid_position(previous_ping.latitude, previous_ping.longitude) and is_valid_position(
            ping.latitude, ping.longitude
        ):
            distance = WGS84.inv(
                previous_ping.longitude, previous_ping.latitude, ping.longitude, ping.latitude
            )[2]
            return distance <= _MAX_JUMP_METRES
        return True

    def _process_chunk(self, end_index: int) -> Iterator[Tile]:
        chunk = slice(self._context_count, end_index)
        pings = self._pings[chunk]
        track, steps = (values[chunk] for values in estimate_track(self._pings))
        max_range = max(ping.max_range_metres for ping in pings)
        side_pixels = min(
            MAX_SIDE_PIXELS, max(max(len(ping.port), len(ping.starboard), 16) for ping in pings)
        )
        has_speed = bool(
            _MIN_ROWS_PER_PING <= np.median(steps) * side_pixels / max_range <= _MAX_ROWS_PER_PING
        )
        if self._strip and self._strip.has_speed != has_speed:
            yield from self._strip.flush()
            self._strip = None
        if self._strip is None:
            self._strip = _Strip(self._strip_count, max_range, side_pixels, has_speed)
            self._strip_count += 1
        yield from self._strip.add_pings(pings, track, steps)
        self._context_count = min(end_index, _CONTEXT_PINGS)
        del self._pings[: end_index - self._context_count]


class _Strip:
    """A run of pings on one pixel grid. Without a speed, each ping is one row."""

    def __init__(self, index: int, max_range: float, side_pixels: int, has_speed: bool) -> None:
        self.has_speed = has_speed
        self._index = index
        self._max_range = max_range
        self._side_pixels = side_pixels
        self._metres_per_pixel = max_range / side_pixels
        self._is_port_reversed: bool | None = None
        self._gamma = 1.0
        self._gain: np.ndarray | None = None
        # Pings that later rows still interpolate, with their positions along the track in rows.
        self._lines = np.zeros((0, 2 * side_pixels), np.float32)
        self._line_track = np.zeros((0, 5))
        self._line_positions = np.zeros(0)
        # The most recent rows, in time order.
        self._rows = self._lines
        self._row_track = self._line_track
        self._row_count = 0
        self._tiled_row_count = 0

    def add_pings(self, pings: list[SideScanPing], track: np.ndarray, steps: np.ndarray) -> Iterator[Tile]:
        row_steps = np.ones(len(pings))
        if self.has_speed:
            # The lower bound also limits the number of pings buffered for one row.
            row_steps = (steps / self._metres_per_pixel).clip(_MIN_ROWS_PER_PING / 8, _MAX_ROWS_PER_PING)
        offset = self._line_positions[-1] if len(self._line_positions) else -row_steps[0]
        self._line_positions = np.r_[self._line_positions, offset + row_steps.cumsum()]
        self._lines = np.concatenate([self._lines, self._resample_across_track(pings)])
        self._line_track = np.concatenate([self._line_track, track])
        self._resample_along_track()
        while (end_row := max(self._tiled_row_count - TILE_OVERLAP_ROWS, 0) + TILE_ROWS) <= self._row_count:
            yield self._create_tile(end_row)
        self._rows = self._rows[-TILE_ROWS:]
        self._row_track = self._row_track[-TILE_ROWS:]

    def flush(self) -> Iterator[Tile]:
        """Yield the last tile, which overlaps its predecessor by more so that it has the full height."""
        if self._tiled_row_count < self._row_count:
            yield self._create_tile(self._row_count)

    def _resample_across_track(self, pings: list[SideScanPing]) -> np.ndarray:
        """Return float32 (pings, 2 * side_pixels) on the strip's slant-range grid."""
        port = self._resample_side([(ping.port, ping.port_range_metres) for ping in pings])
        starboard = self._resample_side([(ping.starboard, ping.starboard_range_metres) for ping in pings])
        if self._is_port_reversed is None:
            self._is_port_reversed = _is_reversed(port, starboard)
            # Eight-bit samples are already compressed for display.
            is_compressed = max(pings[0].port.itemsize, pings[0].starboard.itemsize) == 1
            self._gamma = 1.5 if is_compressed else 0.7
        return np.hstack([port if self._is_port_reversed else port[:, ::-1], starboard])

    def _resample_side(self, sides: list[tuple[np.ndarray, float]]) -> np.ndarray:
        lines = np.zeros((len(sides), self._side_pixels), np.float32)
        for line, (samples, slant_range) in zip(lines, sides, strict=True):
            if len(samples):
                width = max(round(slant_range / self._metres_per_pixel), 1)
                interpolation = cv2.INTER_AREA if width < len(samples) else cv2.INTER_LINEAR
                resized = cv2.resize(
                    samples[None].astype(np.float32), (width, 1), interpolation=interpolation
                )
                line[:width] = resized[0, : self._side_pixels]
        return np.nan_to_num(lines, posinf=0, neginf=0).clip(0, 1e30)

    def _resample_along_track(self) -> None:
        """Append every row that the pings now cover: an average of close pings, or an interpolation."""
        positions = self._line_positions
        row_indices = np.arange(self._row_count, math.floor(positions[-1] + 1e-6) + 1)
        lines: np.ndarray = self._lines
        pings_per_row = (len(positions) - 1) / max(np.ptp(positions), 1)
        if pings_per_row > 1.5:
            lines = cv2.blur(lines, (1, 2 * round((pings_per_row - 0.5) / 2) + 1))
        fractional_indices = np.interp(row_indices, positions, np.arange(len(positions)))
        lower_indices = fractional_indices.astype(int)
        upper_indices = np.minimum(lower_indices + 1, len(positions) - 1)
        weights = (fractional_indices - lower_indices)[:, None]
        new_rows = lines[lower_indices] + weights.astype(np.float32) * (
            lines[upper_indices] - lines[lower_indices]
        )
        track = self._line_track
        # Each chunk unwraps its longitudes and headings separately.
        track_steps = track[upper_indices] - track[lower_indices]
        track_steps[:, 2:4] = (track_steps[:, 2:4] + 180) % 360 - 180
        self._rows = np.concatenate([self._rows, new_rows])
        self._row_track = np.concatenate([self._row_track, track[lower_indices] + weights * track_steps])
        self._row_count += len(row_indices)
        first_retained_index = max(int(np.searchsorted(positions, self._row_count - 1)) - 1, 0)
        self._lines = self._lines[first_retained_index:]
        self._line_track = track[first_retained_index:]
        self._line_positions = positions[first_retained_index:]

    def _create_tile(self, end_row: int) -> Tile:
        start_row = max(end_row - TILE_ROWS, 0)
        buffer_start = self._row_count - len(self._rows)
        window = slice(start_row - buffer_start, end_row - buffer_start)
        rows = self._rows[window]
        gain = _estimate_gain(rows)
        # Averaging with earlier tiles preserves the contrast of an object that is as long as a tile.
        self._gain = gain if self._gain is None else (gain + self._gain) / 2
        normalized = cv2.pow(np.minimum(rows[::-1], 100 * self._gain) / self._gain, self._gamma)
        self._tiled_row_count = end_row
        return Tile(
            cv2.convertScaleAbs(normalized, alpha=_SEABED_GREY),
            TileLocation(self._index, start_row),
            self._max_range,
            self._metres_per_pixel if self.has_speed else None,
            self._row_track[window],
        )


def _estimate_gain(rows: np.ndarray) -> np.ndarray:
    """Return the seabed's level in each column of (rows, width)."""
    # Zeros pad pings that are shorter than the strip, so the median excludes them.
    samples = np.sort(rows[:: max(len(rows) // 64, 1)], axis=0)
    median_indices = len(samples) - 1 - np.count_nonzero(samples, axis=0) // 2
    port, starboard = np.split(np.take_along_axis(samples, median_indices[None], axis=0)[0], 2)
    sides = np.stack([port[::-1], starboard])
    last_nonzero_indices = np.maximum.accumulate((sides > 0) * np.arange(sides.shape[1]), axis=1)
    sides = np.take_along_axis(sides, last_nonzero_indices, axis=1)
    window_size = 2 * (sides.shape[1] // 32) + 1
    sides = ndimage.median_filter(sides, (1, window_size), mode="nearest")
    # The maximum keeps the step at the first seabed return, which smoothing would turn into a bright line.
    sides = np.maximum(sides, ndimage.uniform_filter1d(sides, window_size // 2 + 1, mode="nearest"))
    # The water column is not seabed: bound its gain by the brightest seabed beyond it, so that it stays dark.
    farther_peaks = np.maximum.accumulate(sides[:, ::-1], axis=1)[:, ::-1]
    min_level = max(1e-3 * sides.max(), 1e-2 * rows.mean(dtype=np.float64), 1e-20)
    sides = np.maximum(sides, np.maximum(_MIN_NEAR_GAIN_RATIO * farther_peaks, min_level))
    return np.r_[sides[0, ::-1], sides[1]].astype(np.float32)


def _is_reversed(port: np.ndarray, starboard: np.ndarray) -> bool:
    """Detect a writer that stores port samples in reverse order, by comparing the two range profiles."""
    port_profile, starboard_profile = (
        np.sqrt(np.median(side, axis=0), dtype=float) for side in (port, starboard)
    )
    if not (np.ptp(port_profile) and np.ptp(starboard_profile)):
        return False
    _, forward_correlation, reversed_correlation = np.corrcoef(
        [starboard_profile, port_profile, port_profile[::-1]]
    )[0]
    return bool(reversed_correlation > max(0.7, forward_correlation + 0.3))
