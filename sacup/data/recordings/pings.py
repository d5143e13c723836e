"""The format-independent ping records that every parser yields.

Timestamps are seconds, on the POSIX scale if the file has a calendar clock. Unknown values are NaN.
Constructors raise `ValueError` for physically impossible values.
"""

import math
from dataclasses import dataclass

import numpy as np

MIN_RANGE_METRES = 0.01
MAX_RANGE_METRES = 100_000
MAX_BEAM_COUNT = 4096
METRES_PER_SECOND_PER_KNOT = 1852 / 3600


def _check_range(max_range_metres: float) -> None:
    if not MIN_RANGE_METRES <= max_range_metres <= MAX_RANGE_METRES:
        raise ValueError(
            f"the range is {max_range_metres:g} m, outside {MIN_RANGE_METRES} to {MAX_RANGE_METRES:,} m"
        )


@dataclass(slots=True)
class FanPing:
    """One frame of a forward-looking sonar."""

    samples: np.ndarray
    """(rows, beams), nearest row first."""
    bearings: np.ndarray
    """The centre of each beam in radians, positive to starboard, strictly increasing or decreasing."""
    min_range_metres: float
    metres_per_sample: float
    timestamp: float
    latitude: float = math.nan
    longitude: float = math.nan
    heading: float = math.nan
    """Degrees clockwise from north."""
    channel: str = ""
    """Distinguishes the sonars of one file."""

    def __post_init__(self) -> None:
        row_count, beam_count = self.samples.shape
        if row_count < 2 or not 2 <= beam_count <= MAX_BEAM_COUNT or beam_count != len(self.bearings):
            raise ValueError(f"{row_count} rows, {beam_count} beams and {len(self.bearings)} bearings")
        _check_range(self.max_range_metres)
        _check_range(row_count * self.metres_per_sample)
        if not 0 <= self.min_range_metres <= 1000 * row_count * self.metres_per_sample:
            raise ValueError(f"the first row is at {self.min_range_metres:g} m")
        bearing_steps = np.diff(self.bearings)
        if (
            not ((bearing_steps > 0).all() or (bearing_steps < 0).all())
            or np.abs(self.bearings).max() > math.pi
        ):
            raise ValueError("the beam bearings are not monotonic within 180 degrees of the heading")

    @property
    def max_range_metres(self) -> float:
        return self.min_range_metres + len(self.samples) * self.metres_per_sample


@dataclass(slots=True)
class SideScanPing:
    """One line of a side-scan sonar. Both sides run from near to far, and one may be empty."""

    port: np.ndarray
    starboard: np.ndarray
    port_range_metres: float
    starboard_range_metres: float
    timestamp: float
    latitude: float = math.nan
    longitude: float = math.nan
    heading: float = math.nan
    """Degrees clockwise from north."""
    speed: float = math.nan
    """Metres per second."""
    altitude: float = math.nan
    """Metres above the seabed."""
    layback: float = 0.0
    """Metres by which the sonar trails (`latitude`, `longitude`)."""
    channel: str = ""

    def __post_init__(self) -> None:
        _check_range(self.port_range_metres)
        if self.starboard_range_metres != self.port_range_metres:
            _check_range(self.starboard_range_metres)

    @property
    def max_range_metres(self) -> float:
        return max(self.port_range_metres, self.starboard_range_metres)


@dataclass(slots=True)
class ImagePing:
    """A frame that is already rendered, and has no geometry."""

    samples: np.ndarray
    """Grey (H, W)."""
    timestamp: float
    channel: str = ""


type Ping = FanPing | SideScanPing | ImagePing
