"""Conversion of a label image to simplified polygons that rasterize back to nearly the same pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from sacup.data.readers import rasterization
from sacup.sonar.geometry import Size

MIN_CLASS_IOU = 0.97
"""The minimum IoU between each class's pixels in a frame and its rasterized polygons."""

type Convention = Literal["edges", "centres"]
"""Whether an outline runs along the outer edges of an object's pixels (COCO), or through them (LabelMe)."""

_MIN_OBJECT_IOUS = (0.975, 0.99, 1.0)
"""Tried in order. Errors accumulate where objects touch, so a frame may need a higher threshold."""
_TOLERANCES = (2.0, 1.4, 1.0, 0.7, 0.4)
"""Douglas-Peucker tolerances in pixels, tried in order for each object."""
_MARGIN = 3
_COCO_GRID = 5
"""pycocotools rounds to fifths of a pixel. Vertices on that grid are unaffected by decimal formatting."""


@dataclass(frozen=True)
class Polygon:
    class_id: int
    points: np.ndarray
    """float64 (N, 2) x and y, with N >= 3. Each hole is joined to the outline by a cut of zero width."""

    @property
    def area(self) -> float:
        return rasterization.compute_area(self.points)


def trace_polygons(labels: np.ndarray, class_count: int, convention: Convention) -> list[Polygon]:
    """Return one polygon per connected region of `labels` (H, W), in drawing order: largest first."""
    class_ids = np.flatnonzero(np.bincount(labels[labels > 0], minlength=class_count)[:class_count]).tolist()
    regions = [(class_id, *region) for class_id in class_ids for region in _crop_regions(labels == class_id)]
    for min_iou in _MIN_OBJECT_IOUS:
        polygons = [
            Polygon(class_id, (_simplify_region(crop, convention, min_iou) + origin).round(2))
            for class_id, crop, origin in regions
        ]
        polygons.sort(key=lambda polygon: -polygon.area)
        rasterized = _rasterize_polygons(polygons, labels.shape, convention)
        if all(
            _compute_iou(rasterized == class_id, labels == class_id) >= MIN_CLASS_IOU
            for class_id in class_ids
        ):
            break
    return polygons


def _crop_regions(mask: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each 8-connected region as a padded bool crop, with the crop's origin as x and y."""
    _, components, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    for index, (left, top, width, height, _) in enumerate(statistics[1:].tolist(), 1):
        crop = components[top : top + height, left : left + width] == index
        yield np.pad(crop, _MARGIN), np.array([left, top]) - _MARGIN


def _simplify_region(region: np.ndarray, convention: Convention, min_iou: float) -> np.ndarray:
    """Return the coarsest polygon whose IoU with `region` is at least `min_iou`."""
    rings = _trace_rings(region, convention)
    # The midpoints of pixel edges remove the aliasing of diagonal edges.
    smooth_rings = (
        [(ring + np.roll(ring, 1, axis=0)) / 2 for ring in rings] if convention == "edges" else rings
    )
    for tolerance in _TOLERANCES:
        outline, *holes = (
            cv2.approxPolyDP(ring.astype(np.float32), tolerance, True)[:, 0] for ring in smooth_rings
        )
        points = _join_rings(outline, [hole for hole in holes if len(hole) > 2]).astype(float)
        points = _normalize_vertices(np.round(points * _COCO_GRID) / _COCO_GRID)
        if _compute_iou(_rasterize_points(points, region.shape, convention), region) >= min_iou:
            return points
    return _normalize_vertices(_remove_collinear_points(_join_rings(rings[0], rings[1:])).astype(float))


def _trace_rings(region: np.ndarray, convention: Convention) -> list[np.ndarray]:
    """Return the exact outline and then the holes of one region, with a vertex at every pixel."""
    pixels = region.view(np.uint8)
    if convention == "edges":
        pixels = pixels.repeat(2, axis=0).repeat(2, axis=1)
    contours, hierarchy = cv2.findContours(pixels, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    rings = [contours[index][:, 0] for index in np.argsort(hierarchy[0, :, 3] >= 0, kind="stable")]
    if convention == "centres":
        return rings
    # At twice the resolution, each boundary pixel touches exactly one corner of the original pixel grid.
    rings = [(ring + 1) // 2 for ring in rings]
    return [ring[(ring != np.roll(ring, 1, axis=0)).any(axis=1)] for ring in rings]


def _join_rings(outline: np.ndarray, holes: Sequence[np.ndarray]) -> np.ndarray:
    """Insert each hole into the outline, through a cut from its top vertex to the nearest vertex above.

    Holes are joined from top to bottom, so a cut never crosses a hole that is not joined yet.
    """
    for hole in sorted(holes, key=lambda hole: hole[:, 1].min()):
        hole = np.roll(hole, -hole[:, 1].argmin(), axis=0)
        offsets = outline - hole[0]
        index = np.lexsort((np.square(offsets).sum(axis=1), offsets[:, 1] > 0))[0]
        outline = np.concatenate([outline[: index + 1], hole, hole[:1], outline[index:]])
    return outline


def _remove_collinear_points(points: np.ndarray) -> np.ndarray:
    incoming = points - np.roll(points, 1, axis=0)
    outgoing = np.roll(incoming, -1, axis=0)
    return points[(incoming != outgoing).any(axis=1) | (len(points) == 1)]


def _normalize_vertices(points: np.ndarray) -> np.ndarray:
    """Make `points` valid for annotation tools, with subpixel offsets that preserve the mask.

    Tools need three distinct vertices, and LabelMe closes a polygon at any repetition of its first vertex.
    """
    if len(points) < 3:
        return np.concatenate([points, points[-1] + np.array([[0.04, 0], [0.04, 0.04]])[len(points) - 1 :]])
    if (points[1:] == points[0]).all(axis=1).any():
        return np.concatenate([points[:1] + 0.02, points[1:]])
    return points


def _rasterize_points(points: np.ndarray, size: Size, convention: Convention) -> np.ndarray:
    if convention == "edges":
        return rasterization.create_polygon_region([points])(size)
    return rasterization.create_outlined_region(points)(size)


def _rasterize_polygons(polygons: Sequence[Polygon], size: Size, convention: Convention) -> np.ndarray:
    labels = np.zeros(size, np.uint8)
    for polygon in polygons:
        left, top = polygon.points.min(axis=0).astype(int)
        right, bottom = polygon.points.max(axis=0).astype(int) + 1
        crop = labels[top:bottom, left:right]
        crop[_rasterize_points(polygon.points - (left, top), crop.shape, convention)] = polygon.class_id
    return labels


def _compute_iou(first_mask: np.ndarray, second_mask: np.ndarray) -> float:
    return np.count_nonzero(first_mask & second_mask) / np.count_nonzero(first_mask | second_mask)
