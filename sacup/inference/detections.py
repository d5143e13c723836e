"""Extracting the objects of a predicted mask, positioned relative to the sonar."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.sonar.geometry import Direction, Fan, Geometry, Size

type Detection = dict[str, Any]


def find_objects(
    frame: StreamedFrame, labels: np.ndarray, confidence: np.ndarray, classes: Sequence[str], min_area: int
) -> list[Detection]:
    """Return the connected regions of each class in `labels` (H, W), most confident first."""
    objects = [
        {"class": classes[class_id], **region, **_locate_point(region["centre"], frame)}
        for class_id, region in _find_regions(labels, confidence, min_area)
    ]
    return sorted(objects, key=lambda detection: -detection["confidence"])


def get_max_range_pixels(geometry: Geometry | None, size: Size) -> float | None:
    """Return the distance from the sonar to the frame's far edge, or None without a range direction."""
    if isinstance(geometry, Fan):
        return geometry.far
    if geometry is None or geometry.direction is None:
        return None
    return size[_get_range_axis(geometry.direction)] / (2 if "_and_" in geometry.direction else 1)


def _get_range_axis(direction: Direction) -> int:
    return 0 if direction in ("up", "down", "up_and_down") else 1


def _locate_point(point: Sequence[float], frame: StreamedFrame) -> Detection:
    geometry = frame.geometry
    max_range = get_max_range_pixels(geometry, frame.image.shape)
    bearing = None
    if isinstance(geometry, Fan):
        distance, bearing = map(float, geometry.to_polar(*point))
    elif geometry is not None and geometry.direction is not None and max_range is not None:
        position = point[_get_range_axis(geometry.direction)] + 0.5
        distance = position if geometry.direction in ("down", "right") else abs(max_range - position)
    else:
        return {"bearing_degrees": None, "range_pixels": None, "range_metres": None}
    range_metres = frame.max_range_metres and max_range and frame.max_range_metres * distance / max_range
    return {
        "bearing_degrees": None if bearing is None else round(math.degrees(bearing), 2),
        "range_pixels": round(distance, 1),
        "range_metres": None if range_metres is None else round(range_metres, 3),
    }


def _find_regions(
    labels: np.ndarray, confidence: np.ndarray, min_area: int
) -> Iterator[tuple[int, Detection]]:
    for class_id in np.flatnonzero(np.bincount(labels[labels > 0])).tolist():
        class_mask = (labels == class_id).view(np.uint8)
        # Objects cover little of a frame, so the search is confined to the class's bounding box.
        x, y, window_width, window_height = cv2.boundingRect(class_mask)
        window = np.s_[y : y + window_height, x : x + window_width]
        _, region_ids, statistics, centroids = cv2.connectedComponentsWithStats(class_mask[window])
        is_object = region_ids > 0
        confidence_sums = np.bincount(region_ids[is_object], confidence[window][is_object])
        for index in np.flatnonzero(statistics[1:, cv2.CC_STAT_AREA] >= min_area) + 1:
            left, top, width, height, area = statistics[index].tolist()
            column, row = centroids[index].tolist()
            region = {
                "confidence": round(float(confidence_sums[index]) / area, 3),
                "area": area,
                "box": {"top": y + top, "left": x + left, "height": height, "width": width},
                "centre": [round(y + row, 1), round(x + column, 1)],
            }
            yield class_id, region
