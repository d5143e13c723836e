"""Affine maps that show a frame from another pose of the sonar."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sacup.sonar.affine import create_affine, create_boxes, transform_boxes
from sacup.sonar.geometry import Fan, Geometry, Size


class Poses(NamedTuple):
    """Changes of pose, each (B,). Frames without a fan neither orbit nor advance, which would bend range."""

    pan: np.ndarray
    """A rotation about the apex, as a fraction of the aperture. Parallel beams shift along their track."""
    orbit: np.ndarray
    """A rotation about the centre of the fan, in radians."""
    advance: np.ndarray
    """A translation along the centre beam, as a fraction of the fan's extent in range."""
    zoom: np.ndarray
    mirror: np.ndarray
    """bool: whether to swap the two sides of the centre beam. Ignored where the direction is unknown."""


class _BeamLayout(NamedTuple):
    centre_row: float
    centre_column: float
    range_angle: float
    """The direction of the centre beam, as `create_affine` measures angles."""
    pixel_aspect: float
    centre_range: float
    range_extent: float
    aperture: float
    """0 for parallel beams."""


class GeometryTable:
    """The geometry of N frames as arrays, so that a batch is planned without a loop over its frames."""

    def __init__(self, geometry: Sequence[Geometry], sizes: Sequence[Size]) -> None:
        self.sizes = np.array(sizes)
        self.rays = np.array(
            [frame.get_ray_coefficients(size) for frame, size in zip(geometry, sizes, strict=True)],
            np.float32,
        )
        self.has_direction = np.array([frame.has_direction for frame in geometry])
        self.layouts = np.array(list(map(_get_beam_layout, geometry, sizes, strict=True)))
        self.is_fan = np.array([isinstance(frame, Fan) for frame in geometry])
        rows, columns, angles, self.pixel_aspects = self.layouts.T[:4]
        # Beam coordinates are isotropic (along, across) offsets from the centre of the insonified area.
        aspect_transform = create_affine(0, 1, 1 / self.pixel_aspects, rows, columns)
        self.beam_to_pixel = aspect_transform @ create_affine(angles)
        self.pixel_to_beam = np.linalg.inv(self.beam_to_pixel)

    def get_range_directions(
        self, frame_indices: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the unit directions away from the sonar at `points` (S, K, 2), and the beam divergences.

        The divergence (S, K) is the relative growth in beam width per pixel of range: 1 / range in a fan.
        """
        rays = self.rays[frame_indices, None]
        vectors = rays[..., :2] * points + rays[..., 2:]
        distances = np.maximum(np.hypot(vectors[..., 0], vectors[..., 1]), 1e-3)
        return vectors / distances[..., None], self.is_fan[frame_indices, None] / distances

    def compute_relative_ranges(self, points: np.ndarray) -> np.ndarray:
        """Return each frame's range (N, K) from -1 to 1 at `points` (3, K). It is 0 without a direction."""
        along, across = (self.pixel_to_beam[:, :2] @ points).transpose(1, 0, 2)
        centre_range, range_extent, aperture = self.layouts.T[4:, :, None]
        is_two_sided = self.rays[:, :2].any(axis=1, keepdims=True)
        parallel_offsets = np.where(is_two_sided, 2 * np.abs(along) - range_extent / 2, along)
        offsets = np.where(
            aperture > 0, np.hypot(along + centre_range, across) - centre_range, parallel_offsets
        )
        return 2 * offsets / range_extent * self.has_direction[:, None]

    def compute_views(self, frame_indices: np.ndarray, poses: Poses, window_size: Size) -> np.ndarray:
        """Return the maps (B, 3, 3) from the pixels of new views to the pixels of their frames.

        With parallel beams, zoom and pan are limited so that a window of `window_size` fits inside the
        recorded pixels. With a fan, the new view may have areas without data.
        """
        range_angle, _, centre_range, range_extent, aperture = self.layouts[frame_indices].T[2:]
        is_fan = self.is_fan[frame_indices]
        sizes = self.sizes[frame_indices]
        window_fractions = np.minimum((np.add(window_size, 2)) / sizes, 1)
        min_zoom = np.where(is_fan, 0, window_fractions.max(axis=1))
        zoom = np.maximum(poses.zoom, min_zoom**2 / poses.zoom)
        track_indices = np.arange(len(sizes)), (np.abs(np.cos(range_angle)) > 0.5).astype(int)
        max_pan = 0.5 - (window_fractions[track_indices] - 0.5) / zoom
        track_shift = ~is_fan * sizes[track_indices] * np.minimum(np.maximum(poses.pan, -max_pan), max_pan)
        pan_angle = poses.pan * aperture
        radius = centre_range + poses.advance * range_extent * (centre_range > 0)
        motion = create_affine(
            pan_angle + poses.orbit * is_fan,
            1 / zoom,
            np.where(poses.mirror & self.has_direction[frame_indices], -1, 1) / zoom,
            radius * np.cos(pan_angle) - centre_range,
            radius * np.sin(pan_angle) + track_shift,
        )
        return self.beam_to_pixel[frame_indices] @ motion @ self.pixel_to_beam[frame_indices]

    def compute_window_bounds(
        self, frame_indices: np.ndarray, frame_to_view: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the start and stop (B, 2) of the view's pixels in which a window may lie."""
        sizes = self.sizes[frame_indices]
        lower, upper = transform_boxes(frame_to_view, create_boxes(0 * sizes - 0.5, sizes - 0.5))
        is_fan = self.is_fan[frame_indices, None]
        starts = np.where(is_fan, 0, np.maximum(np.ceil(lower + 0.01), 0))
        return starts, np.where(is_fan, sizes, np.minimum(np.ceil(upper - 0.01), sizes))


def _get_beam_layout(geometry: Geometry, size: Size) -> _BeamLayout:
    if isinstance(geometry, Fan):
        # A fan wider than a half circle is zoomed about its apex and never advanced, so beams stay radial.
        centre_range = (geometry.near + geometry.far) / 2 if geometry.aperture <= math.pi else 0
        row, column = geometry.to_pixels(centre_range, 0)
        return _BeamLayout(
            float(row),
            float(column),
            math.pi - geometry.heading,
            geometry.pixel_aspect,
            centre_range,
            geometry.far - geometry.near,
            geometry.aperture,
        )
    is_horizontal = geometry.direction in ("left", "right", "left_and_right")
    range_angle = math.pi / 2 if is_horizontal else 0
    return _BeamLayout((size[0] - 1) / 2, (size[1] - 1) / 2, range_angle, 1, 0, size[is_horizontal], 0)
