"""Exact ray casting. Each beam slices the triangles into segments, and each segment occludes some rays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sacup.sonar.simulator.head import Sonar

_SIDELOBE_LEVEL = 0.01
_DIFFUSE_REFLECTANCE = 0.15


@dataclass(frozen=True)
class Body:
    triangles: np.ndarray
    """(T, 3, 3) vertices in world coordinates."""
    label: int
    reflectivity: float = 3
    """Relative to the floor's."""

    def moved(self, offset: Sequence[float] | np.ndarray, angle: float = 0, scale: float = 1) -> Body:
        """A copy scaled, rotated anticlockwise about the origin by `angle`, and translated by (x, y)."""
        cos, sin = math.cos(angle), math.sin(angle)
        matrix = scale * np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        vertices = self.triangles.reshape(-1, 3) @ matrix + np.append(offset, 0)
        return Body(vertices.reshape(-1, 3, 3), self.label, self.reflectivity)


@dataclass(frozen=True)
class Echoes:
    """The result of one ping, as (bins, beams) arrays."""

    floor_power: np.ndarray
    """After range gain. It is 0 in shadow and in the water column."""
    body_power: np.ndarray
    heights: np.ndarray
    """Metres above the floor of the highest reflecting surface in each cell."""
    labels: np.ndarray
    """The whole outline of each body, far side included, in the beams that hit it."""


def trace_rays(sonar: Sonar, bodies: Sequence[Body]) -> Echoes:
    ranges = sonar.grid.ranges * sonar.resolution
    shape = (len(ranges), len(sonar.grid.beam_positions))
    # One ray hits the floor in each bin, so the floor needs no resampling. The rest extend to the horizon.
    first_floor_bin = min(int(np.searchsorted(ranges, 1.02 * sonar.height)), len(ranges) - 2)
    floor_slopes = sonar.height / np.sqrt((ranges[first_floor_bin:] ** 2 - sonar.height**2).clip(min=1e-6))
    horizon_slopes = np.linspace(floor_slopes[-1], 0, min(int(sonar.grid.ranges[-1]), 2048))[1:]
    slopes = np.append(floor_slopes, horizon_slopes)
    depressions = np.arctan(slopes)
    beam_pattern = 0.5 ** ((2 * (depressions - sonar.pitch) / sonar.spread) ** 2) + _SIDELOBE_LEVEL
    ray_power = -np.gradient(depressions) * beam_pattern
    range_gain = ranges**2 / (sonar.height * sonar.resolution)

    triangles = np.concatenate([np.zeros((0, 3, 3)), *(body.triangles for body in bodies)])
    body_indices = np.repeat(np.arange(len(bodies)), [len(body.triangles) for body in bodies])
    face_indices, beam_indices, ground_ranges, depths = _slice_triangles(sonar, triangles)
    hit_segments, hit_rays, hit_ranges = _find_first_hits(
        slopes, beam_indices, ground_ranges, depths, shape[1]
    )
    hit_faces = face_indices[hit_segments]
    hit_beams = beam_indices[hit_segments]

    floor_power = np.zeros(shape, np.float32)
    backscatter = (ray_power * (_DIFFUSE_REFLECTANCE + np.sin(depressions)))[: len(floor_slopes)]
    floor_power[first_floor_bin:] = (backscatter * range_gain[first_floor_bin:])[:, None]
    is_floor_ray = hit_rays < len(floor_slopes)
    floor_power[first_floor_bin + hit_rays[is_floor_ray], hit_beams[is_floor_ray]] = 0

    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    x, y, z = (normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(min=1e-12))[hit_faces].T
    bearings = sonar.get_beam_planes()[0]
    cos_depression = np.cos(depressions)[hit_rays]
    horizontal_normal = x * np.sin(bearings)[hit_beams] + y * np.cos(bearings)[hit_beams]
    cos_incidence = np.abs(horizontal_normal * cos_depression - z * np.sin(depressions)[hit_rays])
    reflectivity = np.array([body.reflectivity for body in bodies])[body_indices[hit_faces]]
    hit_bins = np.rint((hit_ranges / cos_depression - ranges[0]) / sonar.resolution).astype(int)
    is_in_range = (hit_bins >= 0) & (hit_bins < shape[0])
    cell_indices = (hit_bins * shape[1] + hit_beams)[is_in_range]
    hit_power = ray_power[hit_rays] * reflectivity * (_DIFFUSE_REFLECTANCE + cos_incidence)
    body_power = np.bincount(cell_indices, hit_power[is_in_range], floor_power.size).reshape(shape)
    heights = np.zeros(floor_power.size)
    np.maximum.at(heights, cell_indices, (sonar.height - hit_ranges * slopes[hit_rays])[is_in_range])

    is_hit = np.zeros((len(bodies), shape[1]), bool)
    is_hit[body_indices[hit_faces], hit_beams] = True
    end_bins = np.rint((np.hypot(ground_ranges, depths) - ranges[0]) / sonar.resolution).astype(int)
    last_bins = np.where(
        is_hit[body_indices[face_indices], beam_indices], end_bins.max(axis=0).clip(max=shape[0] - 1), -1
    )
    label_segments, label_bins = _expand_ranges(end_bins.min(axis=0).clip(min=0), last_bins + 1)
    body_labels = np.array([body.label for body in bodies])
    labels = np.zeros(shape, np.uint8)
    labels[label_bins, beam_indices[label_segments]] = body_labels[body_indices[face_indices[label_segments]]]
    return Echoes(
        floor_power, (body_power * range_gain[:, None]).astype(np.float32), heights.reshape(shape), labels
    )


def _expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Concatenate every `range(start, stop)`. Returns the range index of each value, and the values."""
    lengths = (stops - starts).clip(min=0)
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    return range_indices, np.arange(len(range_indices)) + (starts + lengths - lengths.cumsum())[range_indices]


def _slice_triangles(
    sonar: Sonar, triangles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each segment's triangle and beam, and its endpoints (2, S) as ground range and depth in metres."""
    vertex_beams = sonar.get_beam_index(triangles)
    order = np.arange(len(triangles))[:, None], vertex_beams.argsort(axis=1)
    bearings, offsets = sonar.get_beam_planes()
    starts, middles, stops = np.ceil(vertex_beams[order]).clip(0, len(bearings)).astype(int).T
    face_indices, beam_indices = _expand_ranges(starts, stops)
    sin, cos = np.sin(bearings)[beam_indices], np.cos(bearings)[beam_indices]
    offset = offsets[beam_indices]
    # With vertices sorted by bearing, a beam intersects the first-to-last edge and one of the other two.
    zeros = np.zeros_like(beam_indices)
    short_edge = (beam_indices >= middles[face_indices]).astype(int)
    coordinates = np.ascontiguousarray(triangles[order].reshape(-1, 3).T)
    left_vertices = coordinates.take(3 * face_indices + np.stack((zeros, short_edge)), axis=1)
    right_vertices = coordinates.take(3 * face_indices + np.stack((zeros + 2, short_edge + 1)), axis=1)
    left_distance, right_distance = (
        vertex[0] * cos - vertex[1] * sin - offset for vertex in (left_vertices, right_vertices)
    )
    fraction = (-left_distance / (right_distance - left_distance).clip(min=1e-12)).clip(0, 1)
    x, y, z = left_vertices + (right_vertices - left_vertices) * fraction
    ground_ranges = (x - offset) * sin + y * cos
    is_in_front = (ground_ranges > 1e-6).all(axis=0)
    depths = sonar.height - z[:, is_in_front]
    return face_indices[is_in_front], beam_indices[is_in_front], ground_ranges[:, is_in_front], depths


def _find_first_hits(
    slopes: np.ndarray,
    beam_indices: np.ndarray,
    ground_ranges: np.ndarray,
    depths: np.ndarray,
    beam_count: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For every ray that hits a body: the nearest segment, the ray index and the ground range in metres."""
    end_rays = np.searchsorted(-slopes, -depths / ground_ranges)
    segment_indices, ray_indices = _expand_ranges(end_rays.min(axis=0), end_rays.max(axis=0))
    range_delta = ground_ranges[1] - ground_ranges[0]
    depth_delta = depths[1] - depths[0]
    numerator = (depths[0] * range_delta - ground_ranges[0] * depth_delta)[segment_indices]
    hit_ranges = numerator / (
        slopes[ray_indices] * range_delta[segment_indices] - depth_delta[segment_indices]
    )
    cell_indices = ray_indices * beam_count + beam_indices[segment_indices]
    min_ranges = np.full(len(slopes) * beam_count, np.inf)
    np.minimum.at(min_ranges, cell_indices, hit_ranges)
    is_visible = hit_ranges == min_ranges[cell_indices]
    return segment_indices[is_visible], ray_indices[is_visible], hit_ranges[is_visible]
