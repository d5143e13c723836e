"""LabelMe: one JSON file per frame."""

import base64
import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from sacup.data.readers import rasterization
from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.images import open_image
from sacup.data.readers.prelabels import LABELME_MARK_PREFIX, compute_labelme_mark
from sacup.data.readers.rasterization import Annotation, AnnotationSet, FrameAnnotations, Region
from sacup.data.readers.text import wrap_parse_errors


def is_labelme(content: Any) -> bool:
    return isinstance(content, dict) and "shapes" in content


def add_file(entry: FileEntry, content: Mapping[str, Any], annotations: AnnotationSet) -> None:
    with annotations.collect_errors(entry), wrap_parse_errors(entry.path, "LabelMe JSON"):
        height = content.get("imageHeight")
        width = content.get("imageWidth")
        version = str(content.get("version"))
        annotations.frames[entry] = FrameAnnotations(
            [
                Annotation(rasterization.parse_class_name(shape["label"]), _create_region(entry, shape))
                for shape in content["shapes"]
            ],
            (int(height), int(width)) if height and width else None,
            is_prelabel=version.startswith(LABELME_MARK_PREFIX) and version == compute_labelme_mark(content),
        )


def _create_region(entry: FileEntry, shape: Mapping[str, Any]) -> Region:
    """Rasterize as LabelMe does: with Pillow, outlines included."""
    shape_type = shape.get("shape_type") or "polygon"
    points = rasterization.parse_points(
        shape["points"], min_count=1 if shape_type in ("point", "points") else 2
    )
    match shape_type:
        case "polygon" | "oriented_rectangle" | "rotation":
            return rasterization.create_outlined_region(points)
        case "rectangle":
            box = [*points.min(axis=0), *points.max(axis=0)]
            return rasterization.create_pillow_region(lambda draw: draw.rectangle(box, fill=1))
        case "circle":
            return rasterization.create_disc_region(points[:1], float(np.linalg.norm(points[1] - points[0])))
        case "line" | "linestrip":
            return rasterization.create_line_region(points)
        case "point" | "points":
            return rasterization.create_disc_region(points)
        case "mask":
            png_bytes = base64.b64decode(shape["mask"])

            def decode_bitmap() -> np.ndarray:
                with open_image(entry.path, io.BytesIO(png_bytes)) as image:
                    return np.asarray(image.convert("L")) > 0

            return rasterization.create_bitmap_region(points.min(axis=0), decode_bitmap)
    raise ValueError(f"the shape type {shape_type!r} is not supported")
