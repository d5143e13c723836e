"""An output directory in which only unedited files that sacup wrote are replaced."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from sacup.errors import ConfigError, StorageError
from sacup.io.atomic import remove_partial_files, write_atomically

_MANIFEST_FILE = ".written-by-sacup"
_MTIME_RESOLUTION_NS = 2 * 10**9
"""The mtime resolution of FAT, the coarsest among common file systems."""


class OutputDirectory:
    """Writes files atomically and records them in a hidden manifest, so that later edits are detected.

    A manifest line holds three hashes of one file: of its name and content, of its name, size and
    modification time, and of its name. The second avoids reading unchanged files. sacup 0.2.0 wrote the first
    only. Any number of threads may write at once.
    """

    def __init__(self, directory: Path, data: Iterable[Path] = ()) -> None:
        """`data` are the input paths of the command. `directory` must not be inside any of them."""
        for input_path in data:
            if directory.resolve().is_relative_to(input_path.resolve()):
                raise ConfigError(
                    f"output_dir={directory} would write into {input_path}, which holds your data. "
                    "Set output_dir to a directory outside it."
                )
        self.directory = directory
        self._manifest_path = directory / _MANIFEST_FILE
        self._cleaned_directories: set[Path] = set()
        self._hashes: set[bytes] = set()
        self._manifest_mtime_ns = 0
        if self._manifest_path.is_file():
            self._load_manifest()

    def is_replaceable(self, path: Path) -> bool:
        """Whether `path` is absent, or was written through this class and has not changed since."""
        name = self._get_name(path)
        try:
            status = path.stat()
            # An edit within the clock's resolution of the write could leave the modification time unchanged.
            is_mtime_reliable = status.st_mtime_ns < self._manifest_mtime_ns - _MTIME_RESOLUTION_NS
            if is_mtime_reliable and _hash_status(name, status) in self._hashes:
                return True
            return path.is_file() and _hash_file(name, path) in self._hashes
        except FileNotFoundError, NotADirectoryError:
            return True
        except OSError:
            return False

    def claim(self, paths: Iterable[Path]) -> None:
        """Raise a `StorageError` unless all `paths` are replaceable. Call it before starting the work."""
        conflicts = [path for path in paths if not self.is_replaceable(path)]
        if conflicts:
            suffix = f" and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
            raise StorageError(
                f"This would overwrite {conflicts[0]}{suffix}, which this command did not write, or which "
                "changed since. Nothing was written. Choose another output_dir."
            )

    @contextmanager
    def write_atomically(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path, and rename it to the claimed `path` if the block succeeds."""
        self._clean_directory(path.parent)
        name = self._get_name(path)
        with write_atomically(path) as partial_path:
            yield partial_path
            self._record_file(name, _hash_file(name, partial_path), partial_path)

    def write(self, path: Path, content: bytes) -> None:
        """Write a claimed path."""
        self._clean_directory(path.parent)
        name = self._get_name(path)
        digest = xxhash.xxh3_128(name)
        digest.update(content)
        with write_atomically(path) as partial_path:
            partial_path.write_bytes(content)
            self._record_file(name, digest.hexdigest().encode(), partial_path)

    def write_json(self, path: Path, content: Any) -> None:
        self.write(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")

    def write_unless_edited(self, path: Path, content: bytes) -> bool:
        """Write an unclaimed path if it is replaceable. Return whether it was written."""
        is_replaceable = self.is_replaceable(path)
        if is_replaceable:
            self.write(path, content)
        return is_replaceable

    def _get_name(self, path: Path) -> bytes:
        # Path.relative_to costs more than writing a small file.
        prefix = self.directory.parts
        if path.parts[: len(prefix)] != prefix:
            raise ValueError(f"{path} is not inside {self.directory}")
        return os.fsencode("/".join(path.parts[len(prefix) :]))

    def _clean_directory(self, directory: Path) -> None:
        """Delete the temporary files of killed commands, before the first write to `directory`."""
        if directory in self._cleaned_directories:
            return
        for pending_directory in {directory, self.directory} - self._cleaned_directories:
            remove_partial_files(pending_directory)
            self._cleaned_directories.add(pending_directory)

    def _record_file(self, name: bytes, content_hash: bytes, partial_path: Path) -> None:
        """Called before the rename, so that a crash cannot leave a file that is missing from the manifest."""
        status_hash = _hash_status(name, partial_path.stat())
        name_hash = xxhash.xxh3_64_hexdigest(name).encode()
        with self._manifest_path.open("ab", buffering=0) as manifest:
            manifest.write(b"%s %s %s\n" % (content_hash, status_hash, name_hash))
        self._hashes.add(content_hash)

    def _load_manifest(self) -> None:
        """Read the manifest, and compact it if most of its lines are superseded."""
        self._manifest_mtime_ns = self._manifest_path.stat().st_mtime_ns
        content = self._manifest_path.read_bytes()
        self._hashes = set(content.split())
        lines = content.splitlines(keepends=True)
        lines_by_name = defaultdict(list)
        for line in lines:
            lines_by_name[line.rpartition(b" ")[2]].append(line)
        # The last line of a name may describe a write that was killed before its rename.
        current_lines = [line for versions in lines_by_name.values() for line in versions[-2:]]
        if len(lines) > 2 * len(current_lines) + 1000:
            with suppress(StorageError), write_atomically(self._manifest_path) as partial_path:
                partial_path.write_bytes(b"".join(current_lines))


def _hash_status(name: bytes, status: os.stat_result) -> bytes:
    return xxhash.xxh3_64_hexdigest(b"%s %d %d" % (name, status.st_size, status.st_mtime_ns)).encode()


def _hash_file(name: bytes, path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: xxhash.xxh3_128(name)).hexdigest().encode()
