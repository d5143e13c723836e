"""Writers of the formats with one label file for all frames: COCO and CVAT."""

import json
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from sacup.data.readers.discovery import FileEntry
from sacup.data.readers.format_detection import parse_annotation_files
from sacup.data.readers.prelabels import MARK_FIELD, compute_coco_mark, compute_cvat_mark
from sacup.inference.annotations.base import AnnotationWriter
from sacup.inference.annotations.polygons import Polygon
from sacup.io.output_directory import OutputDirectory
from sacup.sonar.geometry import Size


class FrameRecord(NamedTuple):
    file_name: str
    size: Size
    polygons: Sequence[Polygon]


class MultiFrameWriter(AnnotationWriter):
    """An edited or exported label file is never rewritten. Frames missing from it go to a numbered file."""

    label_file: str

    def __init__(self, outputs: OutputDirectory, classes: Sequence[str]) -> None:
        super().__init__(outputs, classes)
        self._path = outputs.directory / self.label_file
        self._records: dict[str, FrameRecord] = {}
        paths = self._path.parent.glob(f"[!.]*{self._path.suffix}")
        self._saved_names = _list_frame_names(path for path in paths if not outputs.is_replaceable(path))

    def has_saved_label(self, name: str) -> bool:
        return name in self._saved_names

    def close(self) -> None:
        if self._records:
            numbered_paths = (
                self._path.with_stem(f"{self._path.stem}_{file_number}") for file_number in count(2)
            )
            path = next(filter(self.outputs.is_replaceable, chain([self._path], numbered_paths)))
            self.outputs.write(
                path, self._format_records([self._records[name] for name in sorted(self._records)])
            )
        super().close()

    def _add_polygons(self, name: str, size: Size, polygons: Sequence[Polygon]) -> None:
        self._records[name] = FrameRecord(f"{name}.png", size, polygons)

    @abstractmethod
    def _format_records(self, records: Sequence[FrameRecord]) -> bytes: ...


class CocoWriter(MultiFrameWriter):
    label_file = "annotations/instances_default.json"

    def _format_records(self, records: Sequence[FrameRecord]) -> bytes:
        images = []
        annotations: list[dict[str, Any]] = []
        for image_id, (file_name, (height, width), polygons) in enumerate(records, 1):
            shapes = [
                (self.classes[polygon.class_id], [polygon.points.ravel().tolist()]) for polygon in polygons
            ]
            marker = compute_coco_mark(shapes)
            images.append(
                {"id": image_id, "file_name": file_name, "height": height, "width": width, MARK_FIELD: marker}
            )
            for polygon, (_, segmentation) in zip(polygons, shapes, strict=True):
                top_left = polygon.points.min(axis=0)
                extent = (polygon.points.max(axis=0) - top_left).round(2)
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image_id,
                        "category_id": polygon.class_id,
                        "segmentation": segmentation,
                        "area": round(polygon.area, 2),
                        "bbox": [*top_left.tolist(), *extent.tolist()],
                        "iscrowd": 0,
                    }
                )
        content = {
            "info": {"description": "Pre-labels predicted by a sacup model"},
            "licenses": [],
            "categories": [
                {"id": class_id, "name": name, "supercategory": ""}
                for class_id, name in enumerate(self.classes[1:], 1)
            ],
            "images": images,
            "annotations": annotations,
        }
        return json.dumps(content).encode() + b"\n"


class CvatWriter(MultiFrameWriter):
    label_file = "annotations.xml"

    def _format_records(self, records: Sequence[FrameRecord]) -> bytes:
        root = Element("annotations")
        SubElement(root, "version").text = "1.1"
        task = SubElement(SubElement(root, "meta"), "task")
        SubElement(task, "size").text = str(len(records))
        SubElement(task, "mode").text = "annotation"
        labels = SubElement(task, "labels")
        for name in self.classes[1:]:
            label = SubElement(labels, "label")
            SubElement(label, "name").text = name
            SubElement(label, "type").text = "any"
            SubElement(label, "attributes")
        for index, (file_name, (height, width), polygons) in enumerate(records):
            image = SubElement(
                root, "image", id=str(index), name=file_name, width=str(width), height=str(height)
            )
            for z_order, polygon in enumerate(polygons):
                SubElement(
                    image,
                    "polygon",
                    label=self.classes[polygon.class_id],
                    source="auto",
                    occluded="0",
                    points=";".join(f"{x:.2f},{y:.2f}" for x, y in polygon.points),
                    z_order=str(z_order),
                )
            image.set(MARK_FIELD, compute_cvat_mark(image))
        ElementTree.indent(root)
        return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _list_frame_names(paths: Iterable[Path]) -> set[str]:
    """List the frames in label files by every suffix of their paths, because tools prepend directories."""
    annotation_sets = parse_annotation_files([FileEntry(path, (), path.stem) for path in paths], frames=[])
    frames = (frame for annotations in annotation_sets.values() for frame in annotations.frames)
    return {
        "/".join([*frame.directories[depth:], frame.stem])
        for frame in frames
        for depth in range(len(frame.directories) + 1)
    }
