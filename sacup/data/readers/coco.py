"""COCO: one JSON file for many frames, with polygons or run-length masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from sacup.data.readers import rasterization
from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.prelabels import MARK_FIELD, compute_coco_mark
from sacup.data.readers.rasterization import Annotation, AnnotationSet, FrameAnnotations
from sacup.data.readers.text import wrap_parse_errors
from sacup.sonar.geometry import Size

type Record = Mapping[str, Any]


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and {"images", "annotations"} <= content.keys()


def add_file(entry: FileEntry, content: Record, annotations: AnnotationSet) -> None:
    with annotations.collect_errors(), wrap_parse_errors(entry.path, "COCO JSON"):
        categories = content["categories"]
        names = {
            int(category["id"]): rasterization.parse_class_name(category["name"]) for category in categories
        }
        if len(names) < len({(int(category["id"]), category["name"]) for category in categories}):
            raise ValueError("two categories have the same id")
        shapes: dict[str, list[tuple[str, Record]]] = {str(image["id"]): [] for image in content["images"]}
        if len(shapes) < len(content["images"]):
            raise ValueError("two images have the same id")
        for annotation_number, record in enumerate(content["annotations"], 1):
            with (
                annotations.collect_errors(),
                wrap_parse_errors(f"Annotation {annotation_number} of {entry.path}", "COCO JSON"),
            ):
                image_id = str(record["image_id"])
                category_id = int(record["category_id"])
                if image_id not in shapes or category_id not in names:
                    raise ValueError(f"image {image_id} or category {category_id} is not listed")
                shapes[image_id].append((names[category_id], record))
        # Roboflow lists the project as a category, which is the supercategory of the real ones.
        parent_names = {
            category.get("supercategory")
            for category in categories
            if category.get("supercategory") != category["name"]
        }
        used_names = {name for image_shapes in shapes.values() for name, _ in image_shapes}
        annotations.declared_classes += [
            name for _, name in sorted(names.items()) if name in used_names or name not in parent_names
        ]
        for image in content["images"]:
            frame_entry = entry.create_record(image["file_name"])
            if frame_entry in annotations.frames:
                raise ValueError(f"{image['file_name']} is listed twice")
            with (
                annotations.collect_errors(frame_entry),
                wrap_parse_errors(f"{frame_entry.stem} in {entry.path}", "COCO JSON"),
            ):
                annotations.frames[frame_entry] = _parse_frame(image, shapes[str(image["id"])])


def _parse_frame(image: Record, shapes: Sequence[tuple[str, Record]]) -> FrameAnnotations:
    height = image.get("height")
    width = image.get("width")
    segmentations = ((name, record.get("segmentation")) for name, record in shapes)
    return FrameAnnotations(
        rasterization.sort_largest_first(_parse_shape(name, record) for name, record in shapes),
        (int(height), int(width)) if height and width else None,
        is_prelabel=MARK_FIELD in image and image[MARK_FIELD] == compute_coco_mark(segmentations),
    )


def _parse_shape(name: str, record: Record) -> tuple[float, Annotation]:
    """Return the shape's area and the shape."""
    segmentation = record.get("segmentation")
    if isinstance(segmentation, dict):
        counts = segmentation["counts"]
        area = coco_mask.area(segmentation) if isinstance(counts, str) else sum(counts[1::2])
        return float(area), Annotation(name, lambda size: _decode_run_length_mask(segmentation, size))
    if segmentation and any(segmentation):
        coordinate_lists = segmentation if isinstance(segmentation[0], list) else [segmentation]
        polygons = [
            rasterization.parse_points(coordinates) for coordinates in coordinate_lists if coordinates
        ]
        if all(len(polygon) < 3 for polygon in polygons) and len(polygons) > 2:
            polygons = [np.concatenate(polygons)]  # One polygon, stored as a list of points.
        area = sum(map(rasterization.compute_area, polygons))
        return area, Annotation(name, rasterization.create_polygon_region(polygons))
    left, top, width, height = map(float, record["bbox"])
    # CVAT stores a box's rotation as an attribute.
    attributes = record.get("attributes")
    degrees = (attributes if isinstance(attributes, dict) else {}).get("rotation") or record.get("rotation")
    corners = rasterization.get_box_corners(left, top, left + width, top + height)
    region = rasterization.create_polygon_region([rasterization.rotate_points(corners, float(degrees or 0))])
    return width * height, Annotation(name, region, is_box=True)


def _decode_run_length_mask(segmentation: dict[str, Any], size: Size) -> np.ndarray:
    if tuple(segmentation["size"]) != size:
        raise ValueError(f"a run-length mask is for a frame of size {segmentation['size']}, not {list(size)}")
    if not isinstance(segmentation["counts"], str):
        return rasterization.decode_runs(segmentation["counts"], (size[1], size[0])).T
    mask = coco_mask.decode(segmentation)
    # The decoder leaves the rest of its buffer uninitialized when the runs are truncated.
    if np.count_nonzero(mask) != coco_mask.area(segmentation):
        raise ValueError("a run-length mask is truncated")
    return mask > 0
