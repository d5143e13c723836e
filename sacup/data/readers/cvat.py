"""CVAT for images: one XML file for many frames."""

import math
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from sacup.data.readers import rasterization
from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.prelabels import MARK_FIELD, compute_cvat_mark
from sacup.data.readers.rasterization import Annotation, AnnotationSet, FrameAnnotations, Region
from sacup.data.readers.text import wrap_parse_errors

_ELLIPSE_VERTEX_COUNT = 90


def read_files(entries: Sequence[FileEntry]) -> AnnotationSet:
    annotations = AnnotationSet()
    for entry in entries:
        with annotations.collect_errors(), wrap_parse_errors(entry.path, "CVAT XML"):
            root = ElementTree.parse(entry.path).getroot()
            if root.tag != "annotations":
                continue
            if root.find("track") is not None:
                raise ValueError("it has video tracks. Export it as CVAT for images")
            annotations.declared_classes += [
                rasterization.parse_class_name(label.findtext("name"))
                for label in root.iterfind("meta//labels/label")
                if label.findtext("type") != "tag"
            ]
            for image in root.iterfind("image"):
                frame_entry = entry.create_record(image.attrib["name"], image.get("subset", ""))
                if frame_entry in annotations.frames:
                    raise ValueError(f"{image.attrib['name']} is listed twice")
                with (
                    annotations.collect_errors(frame_entry),
                    wrap_parse_errors(f"{frame_entry.stem} in {entry.path}", "CVAT XML"),
                ):
                    annotations.frames[frame_entry] = _parse_frame(image)
    return annotations


def _parse_frame(image: Element) -> FrameAnnotations:
    shapes = [element for element in image if element.tag != "tag"]
    shapes.sort(key=lambda shape: int(shape.get("z_order", 0)))
    return FrameAnnotations(
        [
            Annotation(
                rasterization.parse_class_name(shape.get("label")), _create_region(shape), shape.tag == "box"
            )
            for shape in shapes
        ],
        (int(image.attrib["height"]), int(image.attrib["width"])),
        is_prelabel=MARK_FIELD in image.attrib and image.get(MARK_FIELD) == compute_cvat_mark(image),
    )


def _create_region(shape: Element) -> Region:
    def parse_numbers(*attributes: str) -> list[float]:
        return [
            float(token) for name in attributes for token in shape.attrib[name].replace(";", ",").split(",")
        ]

    def create_rotated_region(points: np.ndarray) -> Region:
        degrees = float(shape.get("rotation", 0))
        return rasterization.create_polygon_region([rasterization.rotate_points(points, degrees)])

    match shape.tag:
        case "polygon":
            return rasterization.create_polygon_region(
                [rasterization.parse_points(parse_numbers("points"), 3)]
            )
        case "polyline":
            return rasterization.create_line_region(rasterization.parse_points(parse_numbers("points"), 2))
        case "points":
            return rasterization.create_disc_region(rasterization.parse_points(parse_numbers("points")))
        case "box":
            return create_rotated_region(
                rasterization.get_box_corners(*parse_numbers("xtl", "ytl", "xbr", "ybr"))
            )
        case "ellipse":
            angles = np.linspace(0, math.tau, _ELLIPSE_VERTEX_COUNT, endpoint=False)
            unit_circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
            points = unit_circle * parse_numbers("rx", "ry") + parse_numbers("cx", "cy")
            return create_rotated_region(rasterization.parse_points(points))
        case "mask":
            run_lengths = parse_numbers("rle")
            height, width = map(int, parse_numbers("height", "width"))
            top_left = rasterization.parse_points(parse_numbers("left", "top"))[0]
            return rasterization.create_bitmap_region(
                top_left, lambda: rasterization.decode_runs(run_lengths, (height, width))
            )
    raise ValueError(f"the shape type {shape.tag!r} cannot be rasterized")
