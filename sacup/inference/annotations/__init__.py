"""Pre-labels: a model's predictions as polygons, in the formats of labelling tools."""

from collections.abc import Sequence
from typing import Literal, get_args

from sacup.errors import ConfigError
from sacup.inference.annotations.base import AnnotationWriter
from sacup.inference.annotations.multi_frame import CocoWriter, CvatWriter
from sacup.inference.annotations.per_frame import LabelMeWriter, YoloWriter
from sacup.io.output_directory import OutputDirectory

__all__ = ["AnnotationFormat", "AnnotationWriter", "create_annotation_writer"]

AnnotationFormat = Literal["labelme", "coco", "cvat", "yolo"]


def create_annotation_writer(
    format: str, outputs: OutputDirectory, classes: Sequence[str]
) -> AnnotationWriter:
    """Create the writer of `format`. `classes` are the model's, with background first."""
    match format:
        case "labelme":
            return LabelMeWriter(outputs, classes)
        case "coco":
            return CocoWriter(outputs, classes)
        case "cvat":
            return CvatWriter(outputs, classes)
        case "yolo":
            return YoloWriter(outputs, classes)
    raise ConfigError(f"annotations={format} is not one of: {', '.join(get_args(AnnotationFormat))}.")
