"""Vector annotations of any format, and their rasterization to class ids."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw
from pycocotools import mask as coco_mask

from sacup.data.frames import MAX_PIXELS
from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.text import clean_name, wrap_parse_errors
from sacup.errors import DatasetError
from sacup.sonar.geometry import Size

type Region = Callable[[Size], np.ndarray]
"""Rasterizes a shape to a bool mask, for a frame of the given size."""

_MAX_COORDINATE = 1e6
_LINE_WIDTH = 10
_POINT_RADIUS = 5


@dataclass(frozen=True)
class Annotation:
    name: str
    """The class name. For YOLO, the class id in decimal."""
    region: Region
    is_box: bool = False
    """Whether the shape is a detector's bounding box instead of an outline."""


@dataclass(frozen=True)
class FrameAnnotations:
    shapes: Sequence[Annotation] = ()
    """In drawing order: later shapes overwrite earlier ones."""
    size: Size | None = None
    is_prelabel: bool = False
    error: str | None = None
    """Why the label cannot be parsed. It is reported only if the frame is used."""


@dataclass
class AnnotationSet:
    """The content of all files of one format."""

    frames: dict[FileEntry, FrameAnnotations] = field(default_factory=dict)
    declared_classes: list[str] = field(default_factory=list)
    file_errors: list[str] = field(default_factory=list)
    """Errors in multi-frame files that belong to no single frame."""

    @contextmanager
    def collect_errors(self, entry: FileEntry | None = None) -> Iterator[None]:
        """Record a `DatasetError` raised in the block, for the frame `entry` or for the whole format."""
        try:
            yield
        except DatasetError as error:
            if entry is None:
                self.file_errors.append(str(error))
            else:
                self.frames[entry] = FrameAnnotations(error=str(error))


def rasterize_frame(
    entry: FileEntry, annotations: FrameAnnotations, get_id: Callable[[str], int], size: Size
) -> np.ndarray:
    mask = np.zeros(size, np.uint8)
    with wrap_parse_errors(entry.path, f"for {entry.stem}"):
        for shape in annotations.shapes:
            mask[shape.region(size)] = get_id(shape.name)
    return mask


def parse_class_name(label: Any) -> str:
    if label is None or not str(label).strip():
        raise ValueError("a shape has no class name")
    return clean_name(str(label))


def parse_points(coordinates: Any, min_count: int = 1) -> np.ndarray:
    """Return (N, 2) x and y, from pairs or from a flat list."""
    array = np.asarray(coordinates, float)
    if array.size % 2 or array.size < 2 * min_count:
        raise ValueError(f"a shape has {array.size} coordinates, where it needs {min_count} or more pairs")
    if not (np.abs(array) < _MAX_COORDINATE).all():
        raise ValueError("a shape has a point that is not a number, or far outside any frame")
    return array.reshape(-1, 2)


def get_box_corners(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return parse_points([left, top, right, top, right, bottom, left, bottom])


def rotate_points(points: np.ndarray, degrees: float) -> np.ndarray:
    """Rotate clockwise on the screen, about the points' mean."""
    angle = math.radians(degrees)
    rotation = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    centre = points.mean(axis=0)
    return parse_points((points - centre) @ rotation + centre) if degrees else points


def sort_largest_first(shapes_with_areas: Iterable[tuple[float, Annotation]]) -> list[Annotation]:
    """Order the shapes of a format without a drawing order, so that objects overwrite enclosing regions."""
    return [shape for _, shape in sorted(shapes_with_areas, key=lambda pair: -pair[0])]


def compute_area(polygon: np.ndarray) -> float:
    return cv2.contourArea(polygon.astype(np.float32))


def decode_runs(run_lengths: Any, size: Size) -> np.ndarray:
    """Decode alternating runs of False and True, in row-major order."""
    lengths = np.asarray(run_lengths, np.int64)
    if lengths.sum() != size[0] * size[1] or lengths.sum() > MAX_PIXELS:
        raise ValueError(f"a run-length mask does not add up to its {size[0] * size[1]} pixels")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(size)


def create_polygon_region(polygons: Sequence[np.ndarray], is_normalized: bool = False) -> Region:
    """Fill as COCO does, with (0, 0) at the frame's corner. Normalized coordinates run from 0 to 1."""

    def rasterize_polygons(size: Size) -> np.ndarray:
        scale = size[::-1] if is_normalized else 1
        coordinates = [(polygon * scale).ravel().tolist() for polygon in polygons if len(polygon) > 2]
        if not coordinates:
            return np.zeros(size, bool)
        return coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(coordinates, *size))).view(bool)

    return rasterize_polygons


def create_pillow_region(draw_shape: Callable[[ImageDraw.ImageDraw], None]) -> Region:
    def rasterize_shape(size: Size) -> np.ndarray:
        canvas = Image.new("L", size[::-1])
        draw_shape(ImageDraw.Draw(canvas))
        return np.asarray(canvas) > 0

    return rasterize_shape


def create_outlined_region(polygon: np.ndarray) -> Region:
    """Fill as LabelMe does, with (0, 0) at the first pixel and the outline included."""
    return create_pillow_region(lambda draw: draw.polygon(polygon.ravel().tolist(), fill=1, outline=1))


def create_line_region(points: np.ndarray) -> Region:
    return create_pillow_region(lambda draw: draw.line(points.ravel().tolist(), fill=1, width=_LINE_WIDTH))


def create_disc_region(centres: np.ndarray, radius: float = _POINT_RADIUS) -> Region:
    def draw_discs(draw: ImageDraw.ImageDraw) -> None:
        for centre in centres.tolist():
            draw.circle(centre, radius, fill=1)

    return create_pillow_region(draw_discs)


def create_bitmap_region(top_left: np.ndarray, decode_bitmap: Callable[[], np.ndarray]) -> Region:
    return create_pillow_region(
        lambda draw: draw.bitmap(top_left.astype(int).tolist(), Image.fromarray(decode_bitmap()), fill=1)
    )
