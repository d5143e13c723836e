"""Moves all host arrays of a batch to the device in one asynchronous copy."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

_ALIGNMENT = 16


def upload_records(device: torch.device, *records: Any) -> list[Any]:
    """Replace each NumPy array in `records`, which are arrays or nested named tuples, by a device tensor."""
    if device.type == "cpu":
        return [_map_arrays(record, torch.from_numpy) for record in records]
    arrays: list[np.ndarray] = []
    for record in records:
        _map_arrays(record, arrays.append)
    tensors = iter(upload_arrays(arrays, device))
    return [_map_arrays(record, lambda _: next(tensors)) for record in records]


def upload_arrays(arrays: Sequence[np.ndarray], device: torch.device) -> list[Tensor]:
    """Pack `arrays` into one pinned buffer, copy it without blocking, and return views of the copy."""
    *offsets, byte_count = accumulate(
        (-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays), initial=0
    )
    buffer = torch.empty(byte_count, dtype=torch.uint8, pin_memory=device.type == "cuda")
    host_bytes = buffer.numpy()
    for array, offset in zip(arrays, offsets, strict=True):
        np.ndarray(array.shape, array.dtype, host_bytes, offset)[...] = array
    buffer = buffer.to(device, non_blocking=True)
    return [
        buffer[offset : offset + array.nbytes].view(getattr(torch, array.dtype.name)).view(array.shape)
        for array, offset in zip(arrays, offsets, strict=True)
    ]


def _map_arrays(record: Any, function: Callable[[np.ndarray], Any]) -> Any:
    if isinstance(record, np.ndarray):
        return function(record)
    if isinstance(record, tuple):
        return type(record)(*(_map_arrays(field, function) for field in record))
    return record
