"""Labelled objects: the connected components of each class."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from sacup.data.frames import Frames
from sacup.sonar.geometry import Size


@dataclass(frozen=True)
class Instance:
    frame: int
    label: int
    top: int
    left: int
    shape: np.ndarray
    """bool (h, w): the object's mask within its bounding box."""
    edge_fraction: float
    """The fraction of its outline within one ring width of the boundary of the insonified area."""
    spans_view: bool
    """Whether the boundary of the insonified area truncates it at both ends."""

    @property
    def centre(self) -> tuple[int, int]:
        """The centre of the bounding box, as (row, column)."""
        return self.top + self.shape.shape[0] // 2, self.left + self.shape.shape[1] // 2

    @property
    def area(self) -> int:
        return int(np.count_nonzero(self.shape))

    def crop_array(self, array: np.ndarray, margin: int) -> np.ndarray:
        """A zero-padded copy of the bounding box plus `margin` pixels, from an (H, W) `array`."""
        return crop_with_padding(array, self.top, self.left, self.shape.shape, margin)


def crop_with_padding(
    array: np.ndarray, top: int, left: int, size: tuple[int, ...], margin: int
) -> np.ndarray:
    """A copy of the box at (`top`, `left`) of `size` plus `margin`. Pixels outside `array` are 0."""
    top -= margin
    left -= margin
    patch = np.zeros((size[0] + 2 * margin, size[1] + 2 * margin, *array.shape[2:]), array.dtype)
    overlap = array[max(top, 0) : max(top + patch.shape[0], 0), max(left, 0) : max(left + patch.shape[1], 0)]
    patch[max(-top, 0) :, max(-left, 0) :][: overlap.shape[0], : overlap.shape[1]] = overlap
    return patch


def get_background_mask(frames: Frames, index: int, inset: float = 0) -> np.ndarray:
    """The insonified pixels of frame `index` that have label 0."""
    return frames.get_insonified_mask(index, inset) & (frames[index][1] == 0)


def get_ring_width(size: Size) -> int:
    """The width of the background ring around an object: SACuP's 20 pixels on a frame 320 pixels wide."""
    return max(2, round(min(size) / 16))


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Dilate a bool `mask` with a square kernel of side `2 * radius + 1`."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)).view(bool)


def trace_outline(mask: np.ndarray) -> np.ndarray:
    """The boundary pixels (K, 2) of a bool `mask`, as (row, column) in contour order."""
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    return np.concatenate(contours)[:, 0, ::-1]


def find_instances(frames: Frames) -> list[Instance]:
    """Every object, ordered by frame and class."""
    return [instance for index in range(len(frames)) for instance in _find_frame_instances(frames, index)]


def _find_frame_instances(frames: Frames, index: int) -> Iterator[Instance]:
    mask = frames[index][1]
    # The label of a truncated object often ends a few pixels before the boundary that truncates it.
    interior_mask = _get_interior_mask(frames, index, 3)
    core_mask = _get_interior_mask(frames, index, get_ring_width(frames.sizes[index]))
    for label in np.flatnonzero(frames.pixel_counts[index, 1:].numpy()) + 1:
        class_mask = (mask == np.uint8(label)).view(np.uint8)
        class_left, class_top, class_width, class_height = cv2.boundingRect(class_mask)
        _, component_ids, boxes, _ = cv2.connectedComponentsWithStats(
            class_mask[class_top : class_top + class_height, class_left : class_left + class_width]
        )
        for component_id, (left, top, width, height, _) in enumerate(boxes[1:].tolist(), start=1):
            object_mask = component_ids[top : top + height, left : left + width] == component_id
            outline = trace_outline(object_mask) + np.array([class_top + top, class_left + left])
            edge_points = outline[~interior_mask[outline[:, 0], outline[:, 1]]]
            edge_extent = np.hypot(*np.ptp(edge_points, axis=0)) if len(edge_points) else 0
            spans_view = bool(edge_extent > 0.8 * np.hypot(height, width))
            edge_fraction = 1 - core_mask[outline[:, 0], outline[:, 1]].mean()
            yield Instance(
                index, int(label), class_top + top, class_left + left, object_mask, edge_fraction, spans_view
            )


def _get_interior_mask(frames: Frames, index: int, inset: int) -> np.ndarray:
    mask = frames.get_insonified_mask(index, inset)
    mask[:2] = mask[-2:] = mask[:, :2] = mask[:, -2:] = False
    return mask
