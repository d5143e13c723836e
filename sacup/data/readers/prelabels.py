"""The markers that distinguish a model's pre-label from a label that a person has saved.

A marker is stored inside the label, so copying preserves it, in a field that labelling tools rewrite or drop
when they save. It includes a checksum of the shapes, so an edit by any other means also invalidates it.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

import xxhash

MARK_FIELD = "sacup_prelabel"
"""The key of a COCO image, and the attribute of a CVAT image."""
EMPTY_YOLO_MARK = "\t \t"
"""The only line of a YOLO pre-label without objects. YOLO readers skip it as blank."""
LABELME_MARK_PREFIX = "sacup-prelabel-"

_YOLO_CHECKSUM_DIGITS = 12
_YOLO_PADDING = "0" * 6


def compute_labelme_mark(content: Mapping[str, Any]) -> str:
    """Return the value of `version`, which LabelMe replaces with its own on every save."""
    shapes = [(shape["label"], list(map(_round_coordinates, shape["points"]))) for shape in content["shapes"]]
    return f"{LABELME_MARK_PREFIX}{_compute_checksum([shapes, content.get('flags')])}"


def compute_coco_mark(shapes: Iterable[tuple[str, Any]]) -> str:
    """Return the marker of an image with the (class name, segmentation) pairs `shapes`."""
    return _compute_checksum(
        [
            (name, list(map(_round_coordinates, segmentation)) if isinstance(segmentation, list) else None)
            for name, segmentation in shapes
        ]
    )


def compute_cvat_mark(image: Element) -> str:
    return _compute_checksum([(shape.tag, shape.get("label"), shape.get("points")) for shape in image])


def mark_yolo_lines(lines: Sequence[str]) -> str:
    """Append the checksum as further decimals of the last coordinate, beyond the precision of a float.

    The format has no comments. Any tool that parses the coordinates and writes them again drops the digits.
    """
    if not lines:
        return f"{EMPTY_YOLO_MARK}\n"
    label_text = "\n".join(lines)
    return f"{label_text}{_compute_yolo_suffix(label_text)}\n"


def is_yolo_prelabel(label_text: str) -> bool:
    if not label_text.strip():
        return EMPTY_YOLO_MARK in label_text
    unmarked_text = label_text.rstrip()[: -len(_YOLO_PADDING) - _YOLO_CHECKSUM_DIGITS]
    return label_text.rstrip().endswith(_compute_yolo_suffix(unmarked_text))


def _compute_yolo_suffix(label_text: str) -> str:
    checksum = int(_compute_checksum(label_text.split()), 16) % 10**_YOLO_CHECKSUM_DIGITS
    return f"{_YOLO_PADDING}{checksum:0{_YOLO_CHECKSUM_DIGITS}d}"


def _round_coordinates(coordinates: Iterable[float]) -> list[int]:
    """Make the checksum independent of how a JSON formatter writes numbers, such as 3 and 3.0."""
    return [round(100 * coordinate) for coordinate in coordinates]


def _compute_checksum(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(content, sort_keys=True).encode())
