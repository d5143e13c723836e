"""Writers of the formats with one label file per frame: LabelMe and YOLO."""

import json
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from sacup.data.readers.class_files import read_class_file
from sacup.data.readers.label_map import BACKGROUND
from sacup.data.readers.prelabels import compute_labelme_mark, mark_yolo_lines
from sacup.inference.annotations.base import AnnotationWriter
from sacup.inference.annotations.polygons import Polygon
from sacup.io.output_directory import OutputDirectory
from sacup.sonar.geometry import Size


class PerFrameWriter(AnnotationWriter):
    class_file: str
    label_pattern: str

    def __init__(self, outputs: OutputDirectory, classes: Sequence[str]) -> None:
        """Names are only appended to an existing class file, because saved labels refer to its order."""
        super().__init__(outputs, classes)
        path = outputs.directory / self.class_file
        existing_names = read_class_file(path).names if path.is_file() else ()
        self.listed_names = list(dict.fromkeys([*existing_names, *self.classes[1:]]))
        if self.listed_names != list(existing_names):
            outputs.claim([path])
            outputs.write(path, self._format_class_file().encode())

    def has_saved_label(self, name: str) -> bool:
        return not self.outputs.is_replaceable(self._get_label_path(name))

    def _add_polygons(self, name: str, size: Size, polygons: Sequence[Polygon]) -> None:
        self.outputs.write_unless_edited(
            self._get_label_path(name), self._format_label(name, size, polygons).encode()
        )

    def _get_label_path(self, name: str) -> Path:
        return self.outputs.directory / self.label_pattern.format(name)

    @abstractmethod
    def _format_class_file(self) -> str: ...

    @abstractmethod
    def _format_label(self, name: str, size: Size, polygons: Sequence[Polygon]) -> str: ...


class LabelMeWriter(PerFrameWriter):
    convention = "centres"
    class_file = "images/labels.txt"
    label_pattern = "images/{}.json"

    def _format_class_file(self) -> str:
        object_names = (name for name in self.listed_names if name != BACKGROUND)
        return "".join(f"{name}\n" for name in ("__ignore__", "_background_", *object_names))

    def _format_label(self, name: str, size: Size, polygons: Sequence[Polygon]) -> str:
        content: dict[str, Any] = {
            # LabelMe saves only after a change. Setting this flag approves a frame without an edit.
            "flags": {"reviewed": False},
            "shapes": [
                {
                    "label": self.classes[polygon.class_id],
                    "points": polygon.points.tolist(),
                    "group_id": None,
                    "description": "",
                    "shape_type": "polygon",
                    "flags": {},
                }
                for polygon in polygons
            ],
            "imagePath": f"{PurePosixPath(name).name}.png",
            "imageData": None,
            "imageHeight": size[0],
            "imageWidth": size[1],
        }
        return json.dumps({"version": compute_labelme_mark(content), **content}) + "\n"


class YoloWriter(PerFrameWriter):
    class_file = "data.yaml"
    label_pattern = "labels/{}.txt"

    def _format_class_file(self) -> str:
        content = {"train": "images", "val": "images", "names": dict(enumerate(self.listed_names))}
        return yaml.safe_dump(content, sort_keys=False, allow_unicode=True)

    def _format_label(self, name: str, size: Size, polygons: Sequence[Polygon]) -> str:
        lines = []
        for polygon in polygons:
            class_id = self.listed_names.index(self.classes[polygon.class_id])
            coordinates = (polygon.points / size[::-1]).clip(0, 1).ravel()
            lines.append(" ".join([str(class_id), *(f"{coordinate:.6f}" for coordinate in coordinates)]))
        return mark_yolo_lines(lines)
