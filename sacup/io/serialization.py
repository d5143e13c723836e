"""Checksummed files of tensors and plain values, and disk-backed tensors."""

import math
import pickle
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sacup.errors import StorageError
from sacup.io.atomic import write_atomically

State = dict[str, Any]

_MAX_IN_MEMORY_BYTES = 512 * 2**20
_DEFAULT_HINT = "Restore it from a backup, or delete it and repeat the command that wrote it."


def save_state(path: Path, state: State) -> None:
    with write_atomically(path) as partial_path, partial_path.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:
            # torch wraps the OSError of a failed write in a RuntimeError from its zip writer.
            raise error.__context__ or error from None


def verify_checksums(path: Path, hint: str = _DEFAULT_HINT) -> None:
    """Check the CRC-32 of every record of a `torch.save` file, which `torch.load` does not do.

    Raises a `StorageError` that names `path` and ends with `hint`.
    """
    try:
        file = path.open("rb")
    except FileNotFoundError as error:
        raise StorageError(f"{path} does not exist.") from error
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            corrupt_record = archive.testzip()
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise StorageError(f"{path} is damaged, or was not written by sacup. {hint}") from error
    if corrupt_record is not None:
        raise StorageError(f"{path} is damaged: its checksum does not match its content. {hint}")


def load_state(path: Path, hint: str = _DEFAULT_HINT, *, verify: bool = True) -> State:
    """Verify the checksums and load `path` without executing code from it. Tensors are memory-mapped."""
    if verify:
        verify_checksums(path, hint)
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, RuntimeError, ValueError, KeyError, EOFError, pickle.UnpicklingError) as error:
        raise StorageError(f"{path} is damaged, or was not written by sacup. {hint}") from error


def allocate_bytes(*shape: int) -> Tensor:
    """Allocate uint8 zeros. A large tensor is backed by a temporary file, which bounds memory use."""
    if math.prod(shape) <= _MAX_IN_MEMORY_BYTES:
        return torch.from_numpy(np.zeros(shape, np.uint8))
    with tempfile.TemporaryFile() as file:
        return torch.from_numpy(np.memmap(file, np.uint8, "w+", shape=shape))
