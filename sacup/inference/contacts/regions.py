"""The candidate objects of one predicted mask."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

MAX_REGION_COUNT = 256
"""Per frame. Linking is quadratic in this count, and a mask with more regions is noise."""

_KERNEL = np.ones((3, 3), np.uint8)
_UNCERTAIN_CONFIDENCE = 0.75
_MAX_FRAGMENT_AREA_RATIO = 20


@dataclass(frozen=True)
class Region:
    """Points are (column, row), as OpenCV orders them."""

    window: tuple[slice, slice]
    mask: np.ndarray
    """Bool, of the window's size."""
    area: int
    centre: np.ndarray
    hull: np.ndarray
    """The float32 (K, 2) convex hull of the pixel centres."""
    class_scores: np.ndarray
    """The sum of the pixels' confidences, by class index."""

    @property
    def class_index(self) -> int:
        return int(self.class_scores.argmax())

    @property
    def confidence(self) -> float:
        return float(self.class_scores.max() / self.area)


def measure_rectangle(points: np.ndarray) -> tuple[float, float]:
    """Return the length and width of the smallest rotated rectangle around (K, 2) points."""
    sides = cv2.minAreaRect((points - points.mean(axis=0)).astype(np.float32))[1]
    return max(sides), min(sides)


def find_regions(labels: np.ndarray, confidence: np.ndarray, class_count: int, min_area: int) -> list[Region]:
    """Return the regions of at least `min_area` pixels, largest first.

    Pixels of one class that are at most 2 pixels apart form one region. An uncertain region that touches a
    larger one of another class joins it, because a model often splits one object between two classes.
    """
    region_ids = np.zeros(labels.shape, np.int32)
    id_count = 1
    is_object = (labels > 0) & (labels < class_count)
    for class_index in np.flatnonzero(np.bincount(labels[is_object])):
        mask = labels == class_index
        component_count, component_ids = cv2.connectedComponents(cv2.dilate(mask.view(np.uint8), _KERNEL))
        region_ids[mask] = component_ids[mask] + (id_count - 1)
        id_count += component_count - 1
    if id_count == 1:
        return []
    areas = np.bincount(region_ids[is_object], minlength=id_count)
    mean_confidences = np.bincount(region_ids[is_object], confidence[is_object], id_count) / areas.clip(min=1)
    candidate_ids = np.argsort(-areas, kind="stable")[
        : min(MAX_REGION_COUNT, int((areas >= min_area).sum()))
    ].tolist()
    windows = ndimage.find_objects(region_ids)
    for region_id in reversed(candidate_ids):
        if mean_confidences[region_id] < _UNCERTAIN_CONFIDENCE:
            _merge_into_neighbour(region_ids, region_id, windows, areas)
    return [
        _create_region(window, region_ids[window] == region_id, labels, confidence, class_count)
        for region_id in candidate_ids
        if areas[region_id] and (window := windows[region_id - 1])
    ]


def _merge_into_neighbour(
    region_ids: np.ndarray, region_id: int, windows: list[tuple[slice, ...]], areas: np.ndarray
) -> None:
    """Update the arguments in place. Skip neighbours whose area exceeds the maximum ratio."""
    window = windows[region_id - 1]
    window_ids = region_ids[
        tuple(slice(max(axis_slice.start - 1, 0), axis_slice.stop + 1) for axis_slice in window)
    ]
    mask = window_ids == region_id
    neighbour_ids = np.unique(window_ids[cv2.dilate(mask.view(np.uint8), _KERNEL).view(bool) & ~mask])
    area_ratios = areas[neighbour_ids] / areas[region_id]
    neighbour_ids = neighbour_ids[(area_ratios >= 1) & (area_ratios <= _MAX_FRAGMENT_AREA_RATIO)]
    if len(neighbour_ids):
        target_id = neighbour_ids[areas[neighbour_ids].argmax()]
        window_ids[mask] = target_id
        areas[target_id] += areas[region_id]
        areas[region_id] = 0
        windows[target_id - 1] = tuple(
            slice(min(source_slice.start, target_slice.start), max(source_slice.stop, target_slice.stop))
            for source_slice, target_slice in zip(window, windows[target_id - 1], strict=True)
        )


def _create_region(
    window: tuple[slice, slice],
    mask: np.ndarray,
    labels: np.ndarray,
    confidence: np.ndarray,
    class_count: int,
) -> Region:
    origin = np.array([window[1].start, window[0].start], np.float32)
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return Region(
        window,
        mask,
        round(moments["m00"]),
        origin + np.array([moments["m10"], moments["m01"]]) / moments["m00"],
        origin + cv2.convexHull(np.concatenate(contours))[:, 0].astype(np.float32),
        np.bincount(labels[window][mask], confidence[window][mask], class_count),
    )
