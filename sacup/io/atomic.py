"""Atomic file writes: a crash or a full disk never leaves a truncated file under the final name."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sacup.errors import StorageError

RESULT_FILE = "result.json"
"""Written last, so a run directory contains it only when the run has finished."""

_PARTIAL_NAME = re.compile(r"\.partial-(?:(?P<pid>\d{1,9})_)?\w+-")
_open_partial_names: set[str] = set()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` if the block succeeds."""
    partial_name = f".partial-{os.getpid()}_{os.urandom(4).hex()}-{path.name}"
    partial_path = path.with_name(partial_name)
    _open_partial_names.add(partial_name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial_path
            partial_path.replace(path)
        except BaseException:
            partial_path.unlink(missing_ok=True)
            raise
    except OSError as error:
        raise StorageError(
            f"Cannot write {path}: {error.strerror or error}. Free some space, or choose another directory."
        ) from error
    finally:
        _open_partial_names.discard(partial_name)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as partial_path:
        partial_path.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def remove_partial_files(directory: Path) -> None:
    """Delete the temporary files that killed processes left in `directory`, not recursively.

    A file that a running process on this host is still writing is not deleted.
    """
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            match = _PARTIAL_NAME.match(entry.name)
            if match and not _is_being_written(entry.name, int(match["pid"] or 0)):
                with suppress(OSError):
                    Path(entry.path).unlink()


def _is_being_written(partial_name: str, pid: int) -> bool:
    # A restarted container reuses process ids, so the current pid does not prove that the file is in use.
    if pid == os.getpid():
        return partial_name in _open_partial_names
    # Windows has no signal 0, but cannot delete an open file.
    if not pid or os.name != "posix":
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True
