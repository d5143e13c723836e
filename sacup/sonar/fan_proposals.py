"""Proposing fans for a polygon, from its straight edges and its elliptical arcs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np

from sacup.sonar.geometry import Fan, Size

_POINT_COUNT = 320
_LINE_COUNT = 4
_MIN_INLIER_COUNT = 10
_MIN_LINE_ANGLE = math.radians(5)
_MIN_ANGULAR_GAP = math.radians(6)
_MIN_ELLIPSE_APERTURE = math.radians(150)
_MIN_LOG_ASPECT = 0.03
_MAX_ASPECT = 3.5
_ASPECT_PENALTY = 0.04
_MIN_EXPLAINED_FRACTION = 0.62
_MAX_RECTANGLE_FILL = 0.95
_MAX_PROPOSAL_COUNT = 3


@dataclass(frozen=True)
class _Boundary:
    """All points are (K, 2) as (row, column)."""

    vertices: np.ndarray
    points: np.ndarray
    """Evenly spaced along the polygon, except where it follows the frame's border."""
    border_points: np.ndarray
    tolerance: float
    """The maximum distance in pixels from an inlier to its line or arc."""


@dataclass(frozen=True)
class _Line:
    centre: np.ndarray
    normal: np.ndarray
    inliers: np.ndarray


def propose_fans(vertices: np.ndarray, size: Size) -> list[Fan]:
    """Unverified fans for the polygon `vertices` (K, 2) in a frame of `size`, best first."""
    boundary = _sample_boundary(vertices, size)
    if len(boundary.points) < 3 * _MIN_INLIER_COUNT:
        return []
    polygon = vertices.astype(np.float32)
    if cv2.contourArea(polygon) > _MAX_RECTANGLE_FILL * math.prod(cv2.minAreaRect(polygon)[1]):
        return []
    lines = _find_lines(boundary)
    if lines and _is_rectangle(boundary, lines[0]):
        return []
    fans = [
        fan
        for first_line, second_line in combinations(lines, 2)
        for fan in _fit_sides(boundary, first_line, second_line)
    ]
    scores = [_score_fan(boundary, fan) for fan in fans]
    # Nearly collinear sides locate the apex poorly, and a full circle has none.
    if max(scores, default=0) < 0.9 or abs(fans[np.argmax(scores)].aperture - math.pi) < 0.35:
        for fan in _fit_ellipse(boundary, size):
            fans.append(fan)
            scores.append(_score_fan(boundary, fan) + 0.02)
    order = np.argsort(np.negative(scores), stable=True)[:_MAX_PROPOSAL_COUNT]
    return [fans[index] for index in order if scores[index] > _MIN_EXPLAINED_FRACTION]


def _sample_boundary(vertices: np.ndarray, size: Size) -> _Boundary:
    polygon = np.concatenate([vertices, vertices[:1]])
    arc_lengths = np.concatenate([[0], np.hypot(*np.diff(polygon, axis=0).T).cumsum()])
    positions = np.linspace(0, arc_lengths[-1], _POINT_COUNT, endpoint=False)
    points = np.stack([np.interp(positions, arc_lengths, axis) for axis in polygon.T], axis=1)
    is_border = ((points < 0.5) | (points > np.subtract(size, 1.5))).any(axis=1)
    return _Boundary(vertices, points[~is_border], points[is_border], max(1.2, max(size) / 400))


def _find_lines(boundary: _Boundary) -> list[_Line]:
    """The lines with the most inliers, by greedy consensus over chords."""
    points = boundary.points
    starts = np.tile(points[::4], (2, 1))
    ends = np.concatenate([np.roll(points, -span, axis=0)[::4] for span in (8, 28)])
    normals = (ends - starts)[:, ::-1] * (1, -1)
    normals /= np.hypot(*normals.T).clip(min=1e-6)[:, None]
    support = np.abs(normals @ points.T - (normals * starts).sum(axis=1, keepdims=True)) < boundary.tolerance
    is_unused = np.ones(len(points), bool)
    lines = []
    for _ in range(_LINE_COUNT):
        inliers = support[(support & is_unused).sum(axis=1).argmax()] & is_unused
        if inliers.sum() < _MIN_INLIER_COUNT:
            break
        for _ in range(2):
            centre = points[inliers].mean(axis=0)
            offsets = points - centre
            normal = np.linalg.eigh(offsets[inliers].T @ offsets[inliers])[1][:, 0]
            inliers = (np.abs(offsets @ normal) < boundary.tolerance) & is_unused
        lines.append(_Line(centre, normal, inliers))
        is_unused = is_unused & ~inliers
    return lines


def _is_rectangle(boundary: _Boundary, line: _Line) -> bool:
    """Whether the points lie on three or four sides of a rectangle that is aligned with `line`."""
    coordinates = boundary.points @ np.array([line.normal, line.normal[::-1] * (1, -1)]).T
    extremes = np.sort(coordinates, axis=0)[[len(coordinates) // 25, -len(coordinates) // 25]]
    is_on_side = (np.abs(coordinates[:, None] - extremes) < 2 * boundary.tolerance).reshape(-1, 4)
    return bool(is_on_side.any(axis=1).mean() > 0.8 and (is_on_side.mean(axis=0) > 0.1).sum() >= 3)


def _fit_sides(boundary: _Boundary, first_line: _Line, second_line: _Line) -> Iterator[Fan]:
    """Fans whose sides are the two lines: with the best pixel aspect unless it is 1, and with 1."""
    normals = np.stack([first_line.normal, second_line.normal])
    if abs(np.linalg.det(normals)) < math.sin(_MIN_LINE_ANGLE):
        return
    apex = np.linalg.solve(
        normals, [first_line.centre @ first_line.normal, second_line.centre @ second_line.normal]
    )
    sides = np.stack([first_line.centre, second_line.centre]) - apex
    offsets = boundary.points[~(first_line.inliers | second_line.inliers)] - apex
    interior_offsets = np.concatenate([offsets, boundary.border_points - apex])
    if not len(interior_offsets):
        return
    for pixel_aspect, far_range in _fit_far_arcs(boundary, apex, offsets):
        start_angle, stop_angle = _get_angles(sides, pixel_aspect)
        aperture = (stop_angle - start_angle) % math.tau
        if ((_get_angles(interior_offsets, pixel_aspect) - start_angle) % math.tau < aperture).mean() < 0.5:
            start_angle = stop_angle
            aperture = math.tau - aperture
        yield _create_fan(boundary, apex, start_angle, aperture, far_range, pixel_aspect)


def _fit_far_arcs(
    boundary: _Boundary, apex: np.ndarray, offsets: np.ndarray
) -> Iterator[tuple[float, float]]:
    """Pairs of pixel aspect and far range for the points at `offsets` from `apex`."""
    max_range = np.hypot(*(boundary.vertices - apex).T).max()
    if len(offsets) < _MIN_INLIER_COUNT:
        yield 1, max_range
        return
    squared_offsets = offsets**2
    # Each pair of points determines aspect ** 2 and far ** 2 in y ** 2 + aspect ** 2 * x ** 2 = far ** 2.
    anchors = squared_offsets[:: len(squared_offsets) // 16 + 1]
    deltas = anchors - np.roll(anchors, 3, axis=0)
    squared_aspects = np.append(1, -deltas[:, 0] / np.where(deltas[:, 1], deltas[:, 1], 1))
    squared_aspects = squared_aspects.clip(_MAX_ASPECT**-2, _MAX_ASPECT**2)[:, None]
    ranges = np.sqrt(squared_offsets[:, 0] + squared_aspects * squared_offsets[:, 1])
    # The near arc has fewer points than the far arc, so the upper part of the ranges belongs to the latter.
    radii = np.sort(ranges, axis=1)[:, 2 * len(offsets) // 3, None]
    support = np.abs(ranges - radii) < boundary.tolerance * np.sqrt(squared_aspects.clip(min=1))
    inliers = support[support.sum(axis=1).argmax()]
    if inliers.sum() >= _MIN_INLIER_COUNT:
        y_squares, x_squares = squared_offsets[inliers].T
        squared_aspect = -np.cov(x_squares, y_squares)[0, 1] / max(x_squares.var(ddof=1), 1e-6)
        if 2 * _MIN_LOG_ASPECT < abs(math.log(max(squared_aspect, 1e-6))) < 2 * math.log(_MAX_ASPECT):
            arc_ranges = np.sqrt(y_squares + squared_aspect * x_squares)
            if ranges[0, inliers].std() > max(0.4, 1.5 * arc_ranges.std()):
                yield math.sqrt(squared_aspect), arc_ranges.mean()
    radius = ranges[0, support[0]].mean()
    # Without a visible arc, the frame's border or the end of the echoes limits the range.
    is_arc = support[0].mean() > 0.4 and (np.hypot(*(boundary.border_points - apex).T) < 1.05 * radius).all()
    yield 1, radius if is_arc else max_range


def _fit_ellipse(boundary: _Boundary, size: Size) -> Iterator[Fan]:
    """The wide fan whose far arc is the axis-aligned ellipse with the most inliers."""
    origin = boundary.points.mean(axis=0)
    scale = max(size)
    y, x = ((boundary.points - origin) / scale).T
    # The ellipse is y ** 2 + terms @ coefficients = 0.
    terms = np.stack([x**2, y, x, np.ones_like(x)], axis=1)

    def fit_subsets(subsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients and inliers of the best least-squares fit to the bool (S, K) `subsets`."""
        weighted_terms = (subsets[..., None] * terms).mT
        matrices = weighted_terms @ terms + 1e-12 * np.eye(4)
        coefficients = np.linalg.solve(matrices, weighted_terms @ -(y[:, None] ** 2))[..., 0]
        gradients = np.hypot(2 * y + coefficients[:, 1:2], 2 * coefficients[:, :1] * x + coefficients[:, 2:3])
        support = np.abs(y**2 + coefficients @ terms.T) * scale < boundary.tolerance * gradients
        support &= (coefficients[:, :1] > _MAX_ASPECT**-2) & (coefficients[:, :1] < _MAX_ASPECT**2)
        index = support.sum(axis=1).argmax()
        return coefficients[index], support[index]

    phases = (np.linspace(0, 1, len(x), endpoint=False) + np.arange(12)[:, None] / 12) % 1
    coefficients, inliers = fit_subsets(np.concatenate([phases < 0.25, phases < 0.5]))
    for _ in range(2):
        coefficients, inliers = fit_subsets(inliers[None])
    if inliers.mean() < 0.35:
        return
    apex = origin - scale * coefficients[1:3] / (2, 2 * coefficients[0])
    pixel_aspect = math.sqrt(coefficients[0])
    if abs(math.log(pixel_aspect)) < _MIN_LOG_ASPECT:
        pixel_aspect = 1
    offsets = np.concatenate([boundary.points, boundary.border_points]) - apex
    ranges = np.hypot(offsets[:, 0], pixel_aspect * offsets[:, 1])
    far_range = ranges[: len(inliers)][inliers].mean()
    angles = np.sort(_get_angles(offsets[ranges > 0.5 * far_range], pixel_aspect))
    gaps = np.diff(angles, append=angles[0] + math.tau)
    start_angle = angles[(gaps.argmax() + 1) % len(angles)]
    aperture = math.tau - gaps.max()
    if gaps.max() < _MIN_ANGULAR_GAP * max(pixel_aspect, 1 / pixel_aspect):
        start_angle = -math.pi
        aperture = math.tau
    # A small ellipse is an object, and a short arc does not determine its centre.
    if aperture > _MIN_ELLIPSE_APERTURE and far_range * max(1, 1 / pixel_aspect) > 0.25 * min(size):
        yield _create_fan(boundary, apex, start_angle, aperture, far_range, pixel_aspect)


def _get_angles(offsets: np.ndarray, pixel_aspect: float) -> np.ndarray:
    return np.arctan2(pixel_aspect * offsets[:, 1], -offsets[:, 0])


def _create_fan(
    boundary: _Boundary,
    apex: np.ndarray,
    start_angle: float,
    aperture: float,
    far_range: float,
    pixel_aspect: float,
) -> Fan:
    offsets = np.concatenate([boundary.vertices, boundary.border_points]) - apex
    near_range = np.hypot(offsets[:, 0], pixel_aspect * offsets[:, 1]).min()
    # Smoothing the footprint rounds the apex, by a distance that grows as `aperture` decreases.
    min_near_range = max(
        0.05 * far_range, 1.5 * boundary.tolerance / math.sin(min(aperture, math.pi) / 2 + 1e-3)
    )
    is_full_circle = aperture == math.tau
    return Fan(
        apex=(round(float(apex[0]), 1), round(float(apex[1]), 1)),
        heading=round(math.remainder(start_angle + aperture / 2, math.tau), 4),
        aperture=math.tau if is_full_circle else round(float(aperture), 4),
        near=round(float(near_range), 1)
        if min_near_range < near_range < 0.9 * far_range and not is_full_circle
        else 0.0,
        far=round(float(far_range), 1),
        pixel_aspect=round(float(pixel_aspect), 3),
    )


def _score_fan(boundary: _Boundary, fan: Fan) -> float:
    """The fraction of the points on the fan's boundary, minus a penalty if `pixel_aspect` is not 1."""
    ranges, bearings = fan.to_polar(*boundary.points.T)
    tolerance = 1.5 * boundary.tolerance * max(1, fan.pixel_aspect)
    side_distances = (np.abs(bearings) - fan.aperture / 2) * ranges
    is_on_side = (np.abs(side_distances) < tolerance) & (ranges < fan.far + tolerance)
    is_on_arc = (np.abs(ranges - fan.far) < tolerance) | (ranges < fan.near + tolerance)
    penalty = 0 if fan.pixel_aspect == 1 else _ASPECT_PENALTY
    return float((is_on_side | is_on_arc & (side_distances < 0)).mean()) - penalty
