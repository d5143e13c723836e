"""Per-ping positions, headings and along-track distances from sparse, quantised navigation data."""

import math
from collections.abc import Sequence

import numpy as np
from pyproj import Geod
from scipy import ndimage

from sacup.data.recordings.metadata import Pose
from sacup.data.recordings.pings import SideScanPing

WGS84 = Geod(ellps="WGS84")

_SMOOTHING_SECONDS = 1.5
_MIN_MOVING_SPEED = 0.05
_MAX_SPEED = 50.0
_SPEED_TOLERANCE = 0.25


def is_valid_position(latitude: float, longitude: float) -> bool:
    """Receivers without a fix write (0, 0)."""
    return abs(latitude) <= 90 and abs(longitude) <= 360 and (latitude != 0 or longitude != 0)


def create_pose(
    seconds: float, latitude: float, longitude: float, heading: float, altitude: float = math.nan
) -> Pose:
    """Round the values, and replace those that are unknown or invalid by None."""
    has_position = is_valid_position(latitude, longitude)
    return Pose(
        round(seconds, 3) if math.isfinite(seconds) else None,
        round(latitude, 8) if has_position else None,
        round(math.remainder(longitude, 360), 8) if has_position else None,
        round(heading % 360, 2) if math.isfinite(heading) else None,
        round(altitude, 2) if 0 < altitude < math.inf else None,
    )


def estimate_track(pings: Sequence[SideScanPing]) -> tuple[np.ndarray, np.ndarray]:
    """Return each ping's (timestamp, latitude, longitude, heading, altitude) and metres since the last ping.

    Unknown values are NaN. Longitudes and headings are unwrapped, so they can be interpolated.
    """
    timestamps, latitudes, longitudes, headings, speeds, altitudes, laybacks = np.array(
        [
            (
                ping.timestamp,
                ping.latitude,
                ping.longitude,
                ping.heading,
                ping.speed,
                ping.altitude,
                ping.layback,
            )
            for ping in pings
        ]
    ).T
    timestamps = _interpolate_updates(timestamps[:, None], np.isfinite(timestamps))[:, 0]
    ping_interval = np.ptp(timestamps) / max(len(pings) - 1, 1)
    sigma = min(_SMOOTHING_SECONDS / ping_interval, len(pings) / 4, 64) if ping_interval > 0 else 1.0
    intervals = np.gradient(_smooth_values(timestamps, sigma)).clip(min=0) if len(pings) > 1 else np.zeros(1)

    latitudes, longitudes = _estimate_positions(latitudes, longitudes, sigma)
    courses, position_steps = _measure_motion(latitudes, longitudes)
    is_moving = np.median(position_steps) > _MIN_MOVING_SPEED * np.nan_to_num(ping_interval)
    if (np.abs(headings) <= 720).any():
        headings = _fill_gaps(headings, np.abs(headings) <= 720, period=360)
    else:
        headings = np.unwrap(courses, period=360) if is_moving else np.full(len(pings), np.nan)

    speed_steps = _fill_gaps(speeds, (speeds > 0) & (speeds < _MAX_SPEED)) * intervals
    # A reported speed is smoother than differenced positions, but some writers store a wrong one.
    is_speed_consistent = (
        abs(speed_steps.sum() - position_steps.sum()) <= _SPEED_TOLERANCE * position_steps.sum()
    )
    step_distances = position_steps if is_moving and not is_speed_consistent else speed_steps

    laybacks = np.where((laybacks > 0) & (laybacks < 20_000), laybacks, 0)
    if laybacks.any() and np.isfinite(headings + latitudes).all():
        longitudes, latitudes, _ = WGS84.fwd(longitudes, latitudes, headings + 180, laybacks)
        longitudes = np.unwrap(longitudes, period=360)
    altitudes = _fill_gaps(altitudes, (altitudes > 0) & (altitudes < 20_000))
    altitudes = ndimage.median_filter(altitudes, 9, mode="nearest")
    return np.stack([timestamps, latitudes, longitudes, headings, altitudes], axis=1), step_distances


def _estimate_positions(latitudes: np.ndarray, longitudes: np.ndarray, sigma: float) -> list[np.ndarray]:
    is_valid = np.array(list(map(is_valid_position, latitudes, longitudes, strict=True)))
    positions = np.stack([latitudes, _fill_gaps(longitudes, is_valid, period=360)], axis=1)
    return [_smooth_values(values, sigma) for values in _interpolate_updates(positions, is_valid).T]


def _measure_motion(latitudes: np.ndarray, longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each ping's course over ground in degrees, and its distance from the previous ping."""
    if len(latitudes) < 2:
        return np.full(1, np.nan), np.full(1, np.nan)
    courses, _, distances = WGS84.inv(longitudes[:-1], latitudes[:-1], longitudes[1:], latitudes[1:])
    return np.r_[courses[0], courses], np.r_[distances[0], distances]


def _fill_gaps(values: np.ndarray, is_valid: np.ndarray, period: float | None = None) -> np.ndarray:
    if not is_valid.any():
        return np.full(len(values), np.nan)
    valid_values = values[is_valid] if period is None else np.unwrap(values[is_valid], period=period)
    return np.interp(np.arange(len(values)), np.flatnonzero(is_valid), valid_values)


def _interpolate_updates(values: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Interpolate (N, K) values that repeat between the updates of a sensor that is slower than the pings."""
    indices = np.flatnonzero(is_valid)
    if not len(indices):
        return np.full(values.shape, np.nan)
    indices = indices[np.r_[True, np.diff(values[indices], axis=0).any(axis=1)]]
    if len(indices) == 1:
        return np.repeat(values[indices], len(values), axis=0)
    typical_gap = np.median(np.diff(indices))
    if len(indices) > 2 and indices[1] - indices[0] < typical_gap:
        indices = indices[1:]  # The first value was measured before the first ping.
    # A median filter leaves a monotonic track unchanged and removes single outliers.
    updates = ndimage.median_filter(values[indices], (3, 1), mode="nearest")
    # Extrapolate for at most one update period: a value that repeats for longer is stationary.
    margin = 1.5 * typical_gap
    span = min(len(indices) - 1, 4)
    start_slope = (updates[span] - updates[0]) / (indices[span] - indices[0])
    end_slope = (updates[-1] - updates[-1 - span]) / (indices[-1] - indices[-1 - span])
    knots: np.ndarray = np.r_[indices[0] - margin, indices, indices[-1] + margin]
    knot_values = np.vstack([updates[0] - margin * start_slope, updates, updates[-1] + margin * end_slope])
    return np.stack([np.interp(np.arange(len(values)), knots, column) for column in knot_values.T], axis=1)


def _smooth_values(values: np.ndarray, sigma: float) -> np.ndarray:
    """Apply a Gaussian filter that preserves a linear trend up to both ends."""
    radius = math.ceil(3 * sigma)
    padded_values = np.pad(values, radius, mode="reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded_values, max(sigma, 0.1), radius=radius)[radius:-radius]
