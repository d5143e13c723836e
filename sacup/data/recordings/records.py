"""Streaming reader for files that are a sequence of length-prefixed records."""

import logging
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from sacup.errors import DatasetError

log = logging.getLogger(__name__)

MAX_RECORD_BYTES = 64 * 2**20

_BLOCK_BYTES = 2**18


def read_file_header(path: Path, size: int) -> bytes:
    """Return the first `size` bytes of `path`."""
    with path.open("rb") as file:
        header = file.read(size)
    if len(header) < size:
        raise DatasetError(
            f"{path} ends at byte {len(header):,}, inside its {size:,}-byte header. Copy the file again."
        )
    return header


def read_records[Record](
    path: Path,
    start_offset: int,
    header_size: int,
    get_record_size: Callable[[bytes, int], int],
    parse_record: Callable[[bytes, int, int], Record | None],
) -> Iterator[Record]:
    """Yield `parse_record(buffer, start, end)` for each record, except where it returns None.

    `get_record_size(buffer, start)` may read `header_size` bytes, and its result includes them. Both
    callbacks raise `ValueError` or `struct.error` for an invalid record, which becomes a `DatasetError`.
    A file that ends inside a record, or in zero bytes, is truncated: that only logs a warning.
    """
    buffer = b""
    buffer_offset = start_offset
    start = 0
    record_size = header_size
    is_last_block = False
    with path.open("rb") as file:
        try:
            while not is_last_block:
                # Reading a partial record again is cheaper than joining two blocks.
                buffer_offset = file.seek(buffer_offset + start)
                start = 0
                buffer = file.read(_BLOCK_BYTES + record_size)
                buffer_size = len(buffer)
                is_last_block = buffer_size < _BLOCK_BYTES + record_size
                while start + header_size <= buffer_size:
                    record_size = get_record_size(buffer, start)
                    if not header_size <= record_size <= MAX_RECORD_BYTES:
                        raise ValueError(
                            f"its size is {record_size:,} bytes, "
                            f"outside {header_size} to {MAX_RECORD_BYTES:,}"
                        )
                    end = start + record_size
                    if end > buffer_size:
                        break
                    if (record := parse_record(buffer, start, end)) is not None:
                        yield record
                    start = end
        except (ValueError, struct.error) as error:
            if not _is_zero_padding(file, buffer_offset + start, header_size):
                raise DatasetError(
                    f"{path} has an invalid record at byte {buffer_offset + start:,}: {error}. "
                    "Reading stopped there. Copy or export the file again."
                ) from error
    if start < len(buffer):
        log_truncation(path, buffer_offset + start)


def log_truncation(path: Path, offset: int) -> None:
    log.warning(
        f"{path} is truncated: its last complete record ends at byte {offset:,} of {path.stat().st_size:,}. "
        "Every complete record was read."
    )


def _is_zero_padding(file: BinaryIO, offset: int, header_size: int) -> bool:
    """Test for the zero bytes that a file system leaves after a power loss, from a partial header onwards."""
    file.seek(offset + header_size - 1)
    return all(block.count(0) == len(block) for block in iter(lambda: file.read(_BLOCK_BYTES), b""))


def check_signature(actual: int | bytes, expected: int | bytes) -> None:
    if actual != expected:
        raise ValueError(f"its signature is {actual!r}, not {expected!r}")
