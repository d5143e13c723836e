"""Frames packed so that one gather reads a pixel and its label, stored once per device."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.crops import FocusPoints
from sacup.augmentations.upload import upload_arrays
from sacup.data.frames import Frames
from sacup.io.serialization import allocate_bytes
from sacup.sonar.geometry import SAFE_INSET, Fan, Geometry, Size
from sacup.sonar.tiles import TILE_SIZE, Array, Canvas

OUTSIDE_BACKGROUND = 254
OUTSIDE_IGNORED = 253
"""The stored labels of pixels that are not insonified: background or `IGNORE`, minus 2 modulo 256."""

_FRACTION_BITS = 12
_MAX_DEVICE_MEMORY_FRACTION = 0.4

_stores: WeakKeyDictionary[Frames, dict[torch.device, FrameStore]] = WeakKeyDictionary()


class Warp(NamedTuple):
    """The source coordinates of pixel (y, x) are `row_terms[y] + column_terms[x]`, in fixed point."""

    row_terms: Array
    column_terms: Array
    frame_offsets: Array


class FrameStore:
    """`pixels` is int16 (N, H + TILE_SIZE, W + TILE_SIZE), with the label in the high byte.

    Frames start at (1, 1), and the rest is `OUTSIDE_IGNORED`. The host's copy serves planning. The device's
    copy serves rendering; if device memory is insufficient, each batch uploads its own frames.
    """

    def __init__(self, pixels: Tensor, sizes: Sequence[Size], device: torch.device) -> None:
        self.pixels = pixels
        self.sizes = np.array(sizes)
        self.device = device
        self.canvas_size = (pixels.shape[1] - TILE_SIZE, pixels.shape[2] - TILE_SIZE)
        self.device_pixels = pixels.view(-1).to(device) if fits_on_device(pixels.nbytes, device) else None
        self._frame_stride, self._row_stride, _ = pixels.stride()
        self._max_coordinates = np.array(pixels.shape[1:], np.float32)[:, None] - 1

    @classmethod
    def from_frames(cls, frames: Frames, device: torch.device) -> FrameStore:
        """Return the store of `frames`. All generators on the same `frames` and `device` share one store."""
        stores = _stores.setdefault(frames, {})
        if device not in stores:
            stores[device] = cls.from_arrays(frames, frames.sizes, device, frames.geometry)
        return stores[device]

    @classmethod
    def from_arrays(
        cls,
        pairs: Iterable[tuple[np.ndarray, np.ndarray]],
        sizes: Sequence[Size],
        device: torch.device,
        geometry: Sequence[Geometry] | None = None,
        canvas_size: Size | None = None,
    ) -> FrameStore:
        return cls(pack_frames(pairs, sizes, geometry, canvas_size), sizes, device)

    @cached_property
    def focus_points(self) -> FocusPoints:
        frames = zip(self.pixels[:, 1:, 1:], self.sizes.tolist(), strict=True)
        return FocusPoints.from_masks(
            decode_labels(unpack_pixels(frame[:height, :width]).labels).numpy()
            for frame, (height, width) in frames
        )

    def look_up_pixels(self, frame_indices: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the grey levels and stored labels (S, ..., K) at `points` (S, ..., 2, K), on the host."""
        coordinates = np.maximum(points + 1.5, 0)
        coordinates = np.minimum(coordinates, self._max_coordinates, out=coordinates).astype(np.int32)
        offsets = (frame_indices * self._frame_stride).reshape(-1, *[1] * (points.ndim - 2))
        indices = coordinates[..., 0, :] * self._row_stride + coordinates[..., 1, :] + offsets
        packed = self.pixels.numpy().ravel().take(indices)
        return packed.astype(np.uint8), (packed >> 8).astype(np.uint8)

    def locate_frames(self, frame_indices: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """Return flat packed pixels on the device, and the offset (B,) of each frame in them."""
        if self.device_pixels is not None:
            return self.device_pixels, frame_indices * self._frame_stride
        (pixels,) = upload_arrays([self.pixels.numpy()[frame_indices].ravel()], self.device)
        return pixels, np.arange(len(frame_indices)) * self._frame_stride

    def plan_windows(self, frame_offsets: np.ndarray, corners: np.ndarray) -> np.ndarray:
        """Return the offsets (B,) of the windows whose top left `corners` are (B, 2)."""
        return frame_offsets + (corners[:, 0] + 1) * self._row_stride + corners[:, 1] + 1

    def read_windows(self, pixels: Tensor, window_offsets: Tensor, size: Size) -> Tensor:
        """Return packed windows (B, *size). They may extend `TILE_SIZE - 1` pixels beyond the canvas."""
        window_count = len(pixels) - (size[0] - 1) * self._row_stride - size[1] + 1
        windows = pixels.as_strided((window_count, *size), (1, self._row_stride, 1))
        return windows.index_select(0, window_offsets)

    def plan_warp(
        self, frame_offsets: np.ndarray, matrices: np.ndarray, corners: np.ndarray, size: Size
    ) -> Warp:
        """Plan the windows at `corners` (B, 2) of views that `matrices` (B, 3, 3) map to their frames."""
        row_coefficients, column_coefficients, shifts = matrices[:, :2].T[..., None] * float(
            2**_FRACTION_BITS
        )
        # 1 skips the border, and 0.5 makes truncation round to the nearest pixel.
        row_terms = row_coefficients * (corners[:, :1] + np.arange(size[0])) + (
            shifts + 1.5 * 2**_FRACTION_BITS
        )
        column_terms = column_coefficients * (corners[:, 1:] + np.arange(size[1]))
        index_type = np.int32 if self.pixels.numel() < 2**31 else np.int64
        return Warp(
            row_terms.astype(index_type, order="C")[..., None],
            column_terms.astype(index_type, order="C")[:, :, None],
            frame_offsets.astype(index_type)[:, None, None],
        )

    def read_warped(self, pixels: Tensor, warp: Warp) -> Tensor:
        """Return packed windows by nearest-neighbour sampling. Interpolation would smooth the speckle."""
        rows, columns = (warp.row_terms + warp.column_terms).bitwise_right_shift_(_FRACTION_BITS)
        rows.clamp_(0, self.canvas_size[0] + 1)
        columns.clamp_(0, self.canvas_size[1] + 1)
        indices = columns.add_(rows, alpha=self._row_stride).add_(warp.frame_offsets)
        return pixels.index_select(0, indices.view(-1)).view_as(indices)


def fits_on_device(byte_count: int, device: torch.device) -> bool:
    """Return whether `byte_count` leaves enough of a GPU's free memory for training."""
    if device.type != "cuda":
        return True
    return byte_count <= _MAX_DEVICE_MEMORY_FRACTION * torch.cuda.mem_get_info(device)[0]


def pack_frames(
    pairs: Iterable[tuple[np.ndarray, np.ndarray]],
    sizes: Sequence[Size],
    geometry: Sequence[Geometry] | None = None,
    canvas_size: Size | None = None,
) -> Tensor:
    """Return `FrameStore.pixels` for (image, mask) `pairs`. `geometry` marks pixels as outside."""
    height, width = canvas_size or np.max(sizes, axis=0).tolist()
    pixels = allocate_bytes(len(sizes), height + TILE_SIZE, 2 * (width + TILE_SIZE)).view(torch.int16)
    for index, (frame, (image, mask)) in enumerate(zip(pixels.numpy().view(np.uint16), pairs, strict=True)):
        if geometry:
            mask = encode_labels(mask, find_insonified_pixels(image, geometry[index]))
        frame.fill(OUTSIDE_IGNORED << 8)
        window = np.s_[: sizes[index][0], : sizes[index][1]]
        frame[1:, 1:][window] = mask[window].astype(np.uint16) << 8 | image[window]
    return pixels


def find_insonified_pixels(image: np.ndarray, geometry: Geometry) -> np.ndarray:
    """Return a bool mask that refines a fitted boundary with the frame's black surround, if it has one."""
    size = (image.shape[0], image.shape[1])
    inner_mask = geometry.get_insonified_mask(size, SAFE_INSET)
    if not image.any():
        return np.zeros_like(inner_mask)
    if not isinstance(geometry, Fan):
        return inner_mask
    outer_mask = geometry.get_insonified_mask(size, -SAFE_INSET)
    surround = image[::8, ::8][~outer_mask[::8, ::8]]
    if 2 * np.count_nonzero(surround) > len(surround):
        return inner_mask
    return inner_mask | outer_mask & (image > 0)


def unpack_pixels(packed: Tensor) -> Canvas:
    return Canvas(packed.byte(), (packed >> 8).byte())


def compute_outside_mask(labels: Tensor) -> Tensor:
    """Return uint8 1 where stored `labels` are not insonified, else 0.

    On a CPU, arithmetic on bytes is about 20 times as fast as comparison or `where`.
    """
    return (labels + 1).clamp_(OUTSIDE_IGNORED, OUTSIDE_BACKGROUND).sub_(OUTSIDE_IGNORED)


def is_outside(labels: np.ndarray) -> np.ndarray:
    return labels - np.uint8(OUTSIDE_IGNORED) <= 1


def encode_labels(mask: np.ndarray, insonified_mask: np.ndarray) -> np.ndarray:
    """Convert `mask` to stored labels. Labelled objects keep their class even where not insonified."""
    outside_mask = (mask + np.uint8(1) <= 1) > insonified_mask
    return mask - 2 * outside_mask.view(np.uint8)


def decode_labels(labels: Tensor) -> Tensor:
    """Convert stored `labels` to class ids and `IGNORE`."""
    return labels.add(compute_outside_mask(labels), alpha=2)
