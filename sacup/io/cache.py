"""A content-addressed cache of expensive artefacts, shared between processes."""

import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from sacup.errors import StorageError
from sacup.io.locking import acquire_lock
from sacup.io.serialization import State, load_state, save_state

log = logging.getLogger(__name__)


def hash_values(*values: Any) -> str:
    """Hash JSON-serialisable values."""
    return xxhash.xxh3_128_hexdigest(json.dumps(values, sort_keys=True).encode())


def replace_paths_with_hashes(value: Any) -> Any:
    """Replace each setting that names a file, such as a mesh, with the hash of that file."""
    if isinstance(value, Mapping):
        return {str(key): replace_paths_with_hashes(item) for key, item in value.items()}
    if isinstance(value, str) and Path(value).suffix and Path(value).expanduser().is_file():
        return hash_file(Path(value).expanduser())
    return value


def hash_file(path: Path) -> str:
    return xxhash.xxh3_128_hexdigest(path.read_bytes())


def make_cache_key(kind: str, version: int, *inputs: Any) -> str:
    """Build a key from an algorithm's `version` and its `inputs`: settings, frame digests and parent keys."""
    return f"{kind}-{hash_values(version, *inputs)}"


@dataclass(frozen=True)
class Cache:
    """A directory that any number of jobs may share. With `directory=None`, nothing is stored."""

    directory: Path | None = None

    def get_or_build(self, key: str, build: Callable[[], State]) -> State:
        """Load the entry, calling `build` if it is missing or corrupt. It holds tensors and plain values."""
        if self.directory is None:
            return build()
        path = self.directory / f"{key}.pt"
        with suppress(StorageError):
            return load_state(path)
        with acquire_lock(path.with_suffix(".lock"), setting="cache_dir"):
            # Another job may have built the entry while this one waited for the lock.
            with suppress(StorageError):
                return load_state(path)
            if path.exists():
                log.warning("Cache entry %s is damaged. Rebuilding it.", path)
            for partial_path in self.directory.glob(f".partial-*-{path.stem}.*"):
                partial_path.unlink(missing_ok=True)
            save_state(path, build())
            path.with_suffix(".resume").unlink(missing_ok=True)
        return load_state(path, verify=False)

    def get_resume_path(self, key: str) -> Path | None:
        """Return the path for a long build's checkpoint, which is deleted when the entry is stored."""
        return None if self.directory is None else self.directory / f"{key}.resume"
