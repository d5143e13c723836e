"""Reads and writes many patches of a batch in one operation, whatever their number and sizes.

A patch is covered by square tiles of a fixed grid, so the work is proportional to the patches' area. Tiles
are listed on the host, so no device-to-host synchronisation is needed.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sacup.sonar.affine import transform_boxes
from sacup.sonar.geometry import Size

TILE_SIZE = 16

type Array = Any
"""A NumPy array while a batch is planned, and a tensor once it is uploaded."""

_WORD_SIZE = 8
_TILE_RADIUS = (TILE_SIZE - 1) / 2


class Tiles(NamedTuple):
    """R tiles of patches, on U distinct tiles of the canvas."""

    coefficients: Array
    """float32 (2, R, 3): the affine map from a tile's pixels to its patch's coordinates."""
    word_offsets: Array
    """int64 (U, 1): the offset of each canvas tile, in words of `_WORD_SIZE` pixels."""
    layer_sizes: list[int]
    """The R tiles form consecutive layers. A layer of n tiles lies on the first n canvas tiles."""

    def compute_coordinates(self) -> Tensor:
        """Return the patch coordinates (2, R, TILE_SIZE²) of every pixel."""
        return multiply_matrices(self.coefficients, _get_pixel_grid(self.coefficients.device))

    def merge_layers(self, values: Tensor) -> Tensor:
        """Reduce `values` (R, TILE_SIZE²) to their maximum (U, TILE_SIZE²) on each canvas tile, in place."""
        merged, *layers = values.split(self.layer_sizes)
        for layer in layers:
            merged[: len(layer)].clamp_(min=layer)
        return merged


@dataclass(frozen=True)
class Canvas:
    """Contiguous uint8 (B, H, W) planes, where H and W are multiples of `TILE_SIZE`."""

    images: Tensor
    labels: Tensor

    def get_word_indices(self, tiles: Tiles) -> Tensor:
        return (tiles.word_offsets + _get_word_grid(self.images.shape[2], self.images.device)).view(-1)


def read_tiles(plane: Tensor, word_indices: Tensor) -> Tensor:
    """Return uint8 (U, TILE_SIZE²) pixels. Moving 8 pixels as one int64 is 8 times as fast on a CPU."""
    words = plane.view(-1).view(torch.int64).index_select(0, word_indices)
    return words.view(torch.uint8).view(-1, TILE_SIZE**2)


def write_tiles(plane: Tensor, word_indices: Tensor, pixels: Tensor) -> None:
    plane.view(-1).view(torch.int64).scatter_(0, word_indices, pixels.view(-1).view(torch.int64))


def multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right` in their own precision. Autocast does not apply to a call that has `out`."""
    return torch.matmul(left, right, out=left.new_empty((*left.shape[:-1], right.shape[-1])))


def round_up_to_tiles(size: Size) -> Size:
    return -(-size[0] // TILE_SIZE) * TILE_SIZE, -(-size[1] // TILE_SIZE) * TILE_SIZE


def enumerate_segments(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For concatenated segments of `lengths`, return each element's segment and its index within it."""
    segment_indices = np.arange(len(lengths)).repeat(lengths)
    return segment_indices, np.arange(len(segment_indices)) - (lengths.cumsum() - lengths).repeat(lengths)


def cover_patches(
    poses: np.ndarray, boxes: np.ndarray, sample_indices: np.ndarray, canvas_size: Size
) -> tuple[Tiles, np.ndarray]:
    """List the tiles that S patches overlap, and return them with the patch index (R,) of each.

    `boxes` (S, 2, 2) bound the patches in their own coordinates, which `poses` (S, 3, 3) map to the canvas.
    """
    height, width = canvas_size
    lower, upper = transform_boxes(poses, boxes)
    first_tiles = np.maximum(lower // TILE_SIZE, 0).astype(int)
    stop_tiles = np.minimum(upper // TILE_SIZE + 1, (height // TILE_SIZE, width // TILE_SIZE)).astype(int)
    row_counts, column_counts = np.maximum(stop_tiles - first_tiles, 0).T
    patch_indices, tile_indices = enumerate_segments(row_counts * column_counts)
    corners = first_tiles.T.take(patch_indices, axis=1) + divmod(tile_indices, column_counts[patch_indices])
    corners *= TILE_SIZE

    # Arrays are (2, ..., R), so that NumPy's inner loops run over tiles.
    inverses = np.linalg.inv(poses)[:, :2].transpose(1, 2, 0).take(patch_indices, axis=2)
    inverses[:, 2] += inverses[:, 0] * corners[0] + inverses[:, 1] * corners[1]
    centres, half_sizes = boxes.T.take(patch_indices, axis=2)
    distances = np.abs(inverses[:, 2] + _TILE_RADIUS * (inverses[:, 0] + inverses[:, 1]) - centres)
    radii = _TILE_RADIUS * (np.abs(inverses[:, 0]) + np.abs(inverses[:, 1]))
    (intersecting_indices,) = (distances <= half_sizes + radii).all(axis=0).nonzero()

    offsets = ((sample_indices[patch_indices] * height + corners[0]) * width + corners[1])[
        intersecting_indices
    ]
    offset_order = offsets.argsort(kind="stable")
    offsets = offsets[offset_order]
    group_starts = offsets.searchsorted(offsets)
    layer_indices = np.arange(len(offsets)) - group_starts
    # Within each layer, canvas tiles with more layers come first.
    layer_order = np.lexsort((group_starts - offsets.searchsorted(offsets, "right"), layer_indices))
    layer_sizes = np.bincount(layer_indices, minlength=1).tolist()
    order = intersecting_indices[offset_order[layer_order]]
    word_offsets = offsets[layer_order[: layer_sizes[0]], None] // _WORD_SIZE
    return Tiles(inverses.take(order, axis=2).mT.copy(), word_offsets, layer_sizes), patch_indices[order]


@lru_cache
def _get_pixel_grid(device: torch.device) -> Tensor:
    """Return the homogeneous coordinates (3, TILE_SIZE²) of a tile's pixels."""
    indices = torch.arange(TILE_SIZE**2, device=device)
    return torch.stack([indices // TILE_SIZE, indices % TILE_SIZE, torch.ones_like(indices)]).float()


@lru_cache
def _get_word_grid(canvas_width: int, device: torch.device) -> Tensor:
    """Return the offset of each word of a tile from its first word."""
    rows = torch.arange(TILE_SIZE, device=device)[:, None] * (canvas_width // _WORD_SIZE)
    return (rows + torch.arange(TILE_SIZE // _WORD_SIZE, device=device)).view(-1)
