"""Padded uint8 (N, H, W) stacks of frames of different sizes, and their compact form for storage."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from sacup.io.serialization import allocate_bytes
from sacup.sonar.geometry import Size

_MAX_PADDING_RATIO = 1.25


def allocate_stack(sizes: Sequence[Size]) -> Tensor:
    """A stack of zeros that holds one frame of each size."""
    height, width = (max((size[axis] for size in sizes), default=0) for axis in (0, 1))
    return allocate_bytes(len(sizes), height, width)


def store_frame(stack: Tensor, index: int, frame: np.ndarray, padding_value: int = 0) -> None:
    """Copy `frame` to the top left corner of entry `index` of a newly allocated `stack`."""
    entry = stack.numpy()[index]
    height, width = frame.shape
    entry[:height, :width] = frame
    # Zero padding is never written, so that its memory pages are never committed.
    if padding_value:
        entry[height:] = padding_value
        entry[:height, width:] = padding_value


def pack_stack(stack: Tensor, sizes: Sequence[Size]) -> Tensor:
    """The unpadded frames as one flat tensor.

    A stack with little padding is returned unchanged, so that it can be memory-mapped without a copy.
    """
    pixel_count = sum(height * width for height, width in sizes)
    if stack.numel() <= _MAX_PADDING_RATIO * pixel_count:
        return stack
    packed = allocate_bytes(pixel_count)
    for index, frame in enumerate(_split_frames(packed, sizes)):
        frame[:] = stack.numpy()[index, : frame.shape[0], : frame.shape[1]]
    return packed


def unpack_stack(packed: Tensor, sizes: Sequence[Size], padding_value: int = 0) -> Tensor:
    """The inverse of `pack_stack`."""
    if packed.ndim == 3:
        return packed
    stack = allocate_stack(sizes)
    for index, frame in enumerate(_split_frames(packed, sizes)):
        store_frame(stack, index, frame, padding_value)
    return stack


def _split_frames(packed: Tensor, sizes: Sequence[Size]) -> list[np.ndarray]:
    chunks = packed.split([height * width for height, width in sizes])
    return [chunk.numpy().reshape(size) for chunk, size in zip(chunks, sizes, strict=True)]
