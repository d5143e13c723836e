"""YOLO segmentation: one text file per frame, with a class id and a polygon on each line."""

from collections.abc import Collection, Sequence

import numpy as np

from sacup.data.readers import rasterization
from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.label_map import BACKGROUND, COLOUR_FLAG, LabelMap, format_classes_override
from sacup.data.readers.prelabels import is_yolo_prelabel
from sacup.data.readers.rasterization import Annotation, AnnotationSet, FrameAnnotations
from sacup.data.readers.text import read_text, wrap_parse_errors
from sacup.errors import DatasetError

_MAX_OUT_OF_BOUNDS_FRACTION = 0.5
"""How far a point may lie outside the frame, as a fraction of its size."""


def read_files(entries: Sequence[FileEntry]) -> AnnotationSet:
    annotations = AnnotationSet()
    for entry in entries:
        with annotations.collect_errors(entry):
            label_text = read_text(entry.path)
            shapes = []
            for line_number, line in enumerate(map(str.strip, label_text.split("\n")), 1):
                if line and not line.startswith("#"):
                    with wrap_parse_errors(f"Line {line_number} of {entry.path}", "YOLO"):
                        shapes.append(_parse_shape(line))
            annotations.frames[entry] = FrameAnnotations(
                rasterization.sort_largest_first(shapes), is_prelabel=is_yolo_prelabel(label_text)
            )
    return annotations


def assign_id_names(
    used_ids: Collection[int], label_map: LabelMap | None, is_yolo_list: bool
) -> dict[int, str]:
    """Return the class name of each id. Ids that `label_map` does not cover are omitted.

    `is_yolo_list` is False for a list of sacup's classes, which starts with a background that YOLO omits.
    """
    if label_map is None or not label_map.has_names:
        return {class_id: f"class-{class_id + 1}" for class_id in sorted(used_ids)}
    if label_map.literal_names and not set(used_ids) <= set(label_map.values):
        label_map = label_map.use_literal_names()
    has_ids = bool(label_map.values) and max(label_map.values) < COLOUR_FLAG
    id_names = label_map.names_by_value if has_ids else dict(enumerate(label_map.names))
    if id_names.get(0) != BACKGROUND or (is_yolo_list and label_map.values == ()):
        return id_names
    object_names = label_map.object_names
    if 0 in used_ids and max(used_ids) < len(object_names):
        return dict(enumerate(object_names))
    if has_ids or not used_ids or max(used_ids) >= len(object_names):
        return id_names
    raise DatasetError(
        f"{label_map.source} starts with background, and the YOLO labels have no class 0, so class "
        f"{min(used_ids)} may be {object_names[min(used_ids)]} or {id_names[min(used_ids)]}. "
        f"For the first, set {format_classes_override(object_names, range(len(object_names)))}. "
        f"For the second, set {format_classes_override(label_map.names, range(len(label_map.names)))}."
    )


def _parse_shape(line: str) -> tuple[float, Annotation]:
    """Return the shape's area and the shape."""
    class_id, *coordinates = map(float, line.split())
    if class_id < 0 or class_id != int(class_id):
        raise ValueError(f"it starts with {class_id:g}, which is not a class id")
    is_box = len(coordinates) == 4
    if is_box:
        x, y, width, height = coordinates
        points = rasterization.get_box_corners(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        points = rasterization.parse_points(coordinates, min_count=3)
    if np.abs(points - 0.5).max() > 0.5 + _MAX_OUT_OF_BOUNDS_FRACTION:
        raise ValueError("its points must be fractions of the frame's size, not pixels")
    region = rasterization.create_polygon_region([points], is_normalized=True)
    return rasterization.compute_area(points), Annotation(str(int(class_id)), region, is_box)
