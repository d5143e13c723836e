"""Chooses the window of each sample before any of its pixels is computed."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sacup.data.frames import IGNORE
from sacup.sonar.affine import convert_to_homogeneous
from sacup.sonar.geometry import Size

_JITTER = 0.35
_POINT_COUNT = 96
_FALLBACK_WEIGHT = 1e-9


class CropRequest(NamedTuple):
    size: Size
    class_weights: np.ndarray
    """(B, classes): the relative probability that a window contains each class that its sample shows.

    Where a sample shows no class of positive weight, its window is around any pixel that is not `IGNORE`.
    """
    uniform_samples: np.ndarray
    """(B, 3) in [0, 1). The random numbers are part of the request, so cropping does not change the scene."""


class FocusPoints(NamedTuple):
    """P candidates per frame for the point that a window is placed around."""

    points: np.ndarray
    """float32 (B, 3, P), homogeneous."""
    labels: np.ndarray
    """(B, P). Points with label 0 are uniform over all pixels that are not `IGNORE`."""
    weights: np.ndarray
    """(B, P). The points of one class in one frame sum to 1."""

    @classmethod
    def from_masks(cls, masks: Iterable[np.ndarray]) -> FocusPoints:
        points, labels, weights = map(np.stack, zip(*map(_sample_points, masks), strict=True))
        return cls(convert_to_homogeneous(points), labels, weights)

    def take(self, indices: np.ndarray) -> FocusPoints:
        return FocusPoints(*(field[indices] for field in self))

    def concatenate(self, other: FocusPoints) -> FocusPoints:
        return FocusPoints(*(np.concatenate(fields, axis=-1) for fields in zip(self, other, strict=True)))

    def add_objects(self, objects: np.ndarray) -> FocusPoints:
        """Append the centres of `objects` (B, K, 4), as `AugmentedBatch.objects` lists them."""
        labels = objects[..., 0]
        return self.concatenate(FocusPoints(convert_to_homogeneous(objects[..., 1:3]), labels, labels > 0))

    def filter_points(self, is_visible: np.ndarray) -> FocusPoints:
        return self._replace(weights=self.weights * is_visible)


def choose_windows(
    request: CropRequest, focus: FocusPoints, stops: np.ndarray, starts: np.ndarray | int = 0
) -> np.ndarray:
    """Return the top left corners, int64 (B, 2), of windows that lie between `starts` and `stops` (B, 2)."""
    sample_indices = np.arange(len(stops))
    class_weights = request.class_weights[sample_indices[:, None], focus.labels]
    cumulative_weights = (focus.weights * np.where(focus.labels, class_weights, _FALLBACK_WEIGHT)).cumsum(
        axis=1
    )
    point_indices = (cumulative_weights > request.uniform_samples[:, :1] * cumulative_weights[:, -1:]).argmax(
        axis=1
    )
    offsets = (_JITTER * (2 * request.uniform_samples[:, 1:] - 1) - 0.5) * request.size
    corners = np.minimum(focus.points[sample_indices, :2, point_indices] + offsets, stops - request.size)
    return np.maximum(corners, starts).astype(int)


def _sample_points(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return `_POINT_COUNT` points on the classes of `mask`, then as many on all of its labelled pixels."""
    points = np.zeros((2 * _POINT_COUNT, 2), np.float32)
    labels = np.zeros(2 * _POINT_COUNT, np.uint8)
    weights = np.zeros(2 * _POINT_COUNT, np.float32)
    # Adding 1 wraps IGNORE to 0.
    object_indices = np.flatnonzero(mask + np.uint8(1) > 1)
    if len(object_indices):
        object_indices = object_indices[:: len(object_indices) // 4096 + 1]
        object_labels = mask.flat[object_indices]
        pixel_counts = np.bincount(object_labels)
        (classes,) = pixel_counts.nonzero()
        class_indices, ranks = np.divmod(np.linspace(0, len(classes), _POINT_COUNT, endpoint=False), 1)
        point_labels = classes[class_indices.astype(int)]
        point_indices = (
            pixel_counts.cumsum()[point_labels] - 1 - (ranks * pixel_counts[point_labels]).astype(int)
        )
        selected_indices = object_indices[object_labels.argsort(kind="stable")[point_indices]]
        points[:_POINT_COUNT].T[:] = divmod(selected_indices, mask.shape[1])
        labels[:_POINT_COUNT] = point_labels
        weights[:_POINT_COUNT] = 1 / np.bincount(point_labels)[point_labels]
    stride = max(1, min(mask.shape) // 32)
    rows, columns = np.nonzero(mask[stride // 2 :: stride, stride // 2 :: stride] != IGNORE)
    if len(rows):
        # Multiples of the golden ratio are evenly spread, and do not alias with the width of the grid.
        point_indices = (np.arange(_POINT_COUNT) * 0.618034 % 1 * len(rows)).astype(int)
        points[_POINT_COUNT:].T[:] = (
            rows[point_indices] * stride + stride // 2,
            columns[point_indices] * stride + stride // 2,
        )
        weights[_POINT_COUNT:] = 1 / _POINT_COUNT
    return points, labels, weights
