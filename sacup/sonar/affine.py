"""Batches of affine maps, as float32 (..., 3, 3) matrices that act on (row, column, 1) column vectors."""

from typing import Any

import numpy as np


def create_affine(
    angle: Any = 0, row_scale: Any = 1, column_scale: Any = 1, row_shift: Any = 0, column_shift: Any = 0
) -> np.ndarray:
    """Scale each axis, rotate by `angle` radians from the row axis to the column axis, then translate."""
    matrices = np.zeros((*np.broadcast(angle, row_scale, column_scale, row_shift, column_shift).shape, 3, 3))
    cosine = np.cos(angle)
    sine = np.sin(angle)
    matrices[..., 0, 0] = cosine * row_scale
    matrices[..., 0, 1] = -sine * column_scale
    matrices[..., 0, 2] = row_shift
    matrices[..., 1, 0] = sine * row_scale
    matrices[..., 1, 1] = cosine * column_scale
    matrices[..., 1, 2] = column_shift
    matrices[..., 2, 2] = 1
    return matrices.astype(np.float32)


def convert_to_homogeneous(points: np.ndarray) -> np.ndarray:
    """Convert (..., K, 2) points to the float32 (..., 3, K) layout that the matrices multiply."""
    homogeneous = np.ones((*points.shape[:-2], 3, points.shape[-2]), np.float32)
    homogeneous[..., :2, :] = points.mT
    return homogeneous


def transform_boxes(matrices: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lower and upper corners (..., 2) of the axis-aligned bounds of transformed boxes.

    `boxes` is (..., 2, 2), and its columns are the centre and the half size.
    """
    linear = matrices[..., :2, :2]
    centres = (linear @ boxes[..., :1])[..., 0] + matrices[..., :2, 2]
    half_sizes = (np.abs(linear) @ boxes[..., 1:])[..., 0]
    return centres - half_sizes, centres + half_sizes


def create_boxes(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Convert corners (..., 2) to the boxes of `transform_boxes`."""
    boxes = np.empty((*lower.shape, 2), np.float32)
    boxes[..., 0] = (upper + lower) / 2
    boxes[..., 1] = (upper - lower) / 2
    return boxes
