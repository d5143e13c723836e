"""The imaging geometry of a frame: its insonified pixels, and the direction of increasing range.

Points are (row, column). Angles are radians, clockwise on the screen from straight up.
"""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import cv2
import numpy as np

Size = tuple[int, int]
Direction = Literal["up", "down", "left", "right", "left_and_right", "up_and_down"]

SAFE_INSET = 2
"""The accuracy of a fitted boundary in pixels. Synthesis neither draws nor samples closer to it."""

_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Fan:
    """Beams that diverge from an apex, which may lie outside the frame.

    `heading`, `aperture`, `near` and `far` are measured in the isotropic coordinates
    `(row - apex[0], (column - apex[1]) * pixel_aspect)`, whose unit is the height of a pixel.
    """

    apex: tuple[float, float]
    heading: float
    aperture: float
    near: float
    far: float
    pixel_aspect: float = 1.0
    """The physical width of a pixel over its height. It differs from 1 after anisotropic resizing."""

    @property
    def has_direction(self) -> bool:
        return True

    @property
    def is_full_circle(self) -> bool:
        return self.aperture > math.tau - 1e-3

    def to_polar(self, rows: Any, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        """The range, and the bearing from `heading` in [-pi, pi), of pixels."""
        y = rows - self.apex[0]
        x = (columns - self.apex[1]) * self.pixel_aspect
        return np.hypot(y, x), (np.arctan2(x, -y) - self.heading + math.pi) % math.tau - math.pi

    def to_pixels(self, ranges: Any, bearings: Any) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of points in polar coordinates: the inverse of `to_polar`."""
        angles = self.heading + bearings
        return self.apex[0] - ranges * np.cos(angles), self.apex[1] + ranges * np.sin(
            angles
        ) / self.pixel_aspect

    def get_outline(self, inset: float = 0) -> np.ndarray:
        """The boundary as (K, 2) points, moved inwards by at least `inset` pixels."""
        inset *= max(1, self.pixel_aspect)
        point_count = max(64, round(math.degrees(self.aperture) / 2))
        arcs = []
        for radius, sign in ((self.far - inset, 1), (max(self.near, inset) + inset, -1)):
            if self.is_full_circle:
                radius = max(radius, 0)
                half_aperture = math.pi
            else:
                angular_inset = math.asin(inset / max(radius, abs(inset), 1e-6))
                half_aperture = max(self.aperture / 2 - angular_inset, 0)
            bearings = sign * np.linspace(-half_aperture, half_aperture, point_count)
            arcs.append(np.stack(self.to_pixels(radius, bearings), axis=1))
        return np.concatenate(arcs)

    def get_insonified_mask(self, size: Size, inset: float = 0) -> np.ndarray:
        """A new bool (H, W) mask."""
        return _rasterize_fan(self, int(size[0]), int(size[1]), inset).copy()

    def get_ray_coefficients(self, size: Size) -> tuple[float, float, float, float]:
        """Two pairs (a, b), such that `a * point + b` points away from the sonar.

        Anisotropic resizing keeps beams straight, so `pixel_aspect` has no effect.
        """
        return 1, 1, -self.apex[0], -self.apex[1]

    def resize(self, row_factor: float, column_factor: float) -> Fan:
        """The same fan in a frame whose height and width are multiplied by the two factors."""
        return replace(
            self,
            apex=((self.apex[0] + 0.5) * row_factor - 0.5, (self.apex[1] + 0.5) * column_factor - 0.5),
            near=self.near * row_factor,
            far=self.far * row_factor,
            pixel_aspect=self.pixel_aspect * row_factor / column_factor,
        )


@lru_cache(maxsize=32)
def _rasterize_fan(fan: Fan, height: int, width: int, inset: float) -> np.ndarray:
    mask = np.zeros((height, width), np.uint8)
    vertices = np.round(fan.get_outline(inset)[:, ::-1] * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(mask, [vertices], 1, shift=_SUBPIXEL_BITS)
    return mask.view(bool)


@dataclass(frozen=True)
class ParallelBeams:
    """Parallel beams that fill the frame: a polar image or a side-scan strip.

    `left_and_right` and `up_and_down` point away from a track along the middle of the frame. `None` means
    that the direction is unknown: not yet estimated from shadows, or without enough evidence.
    """

    direction: Direction | None = None

    @property
    def has_direction(self) -> bool:
        """If false, the frame must get no direction-dependent synthesis."""
        return self.direction is not None

    def get_insonified_mask(self, size: Size, inset: float = 0) -> np.ndarray:
        return np.ones(size, bool)

    def get_ray_coefficients(self, size: Size) -> tuple[float, float, float, float]:
        """An unknown direction yields the coefficients of `up`, which keeps batched kernels finite."""
        return {
            "up": (0, 0, -1, 0),
            "down": (0, 0, 1, 0),
            "left": (0, 0, 0, -1),
            "right": (0, 0, 0, 1),
            "left_and_right": (0, 1, 0, 0.25 - size[1] / 2),
            "up_and_down": (1, 0, 0.25 - size[0] / 2, 0),
        }[self.direction or "up"]


Geometry = Fan | ParallelBeams


def serialize_geometry(geometry: Geometry) -> dict[str, Any]:
    return dict(vars(geometry))


def deserialize_geometry(fields: dict[str, Any]) -> Geometry:
    return Fan(**{**fields, "apex": tuple(fields["apex"])}) if "apex" in fields else ParallelBeams(**fields)
