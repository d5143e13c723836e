"""Download of one directory of a git repository, at a pinned commit."""

import hashlib
import logging
import os
import shutil
import subprocess
from pathlib import Path

from pydantic import Field

from sacup.config import BaseConfig
from sacup.errors import DatasetError, StorageError
from sacup.io.locking import acquire_lock

logger = logging.getLogger(__name__)

_MANUAL_DOWNLOAD_HINT = "Or download the directory manually, and set data.root to it."
_REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
)
"""Set inside a git hook, where they would redirect the commands to the user's repository."""
_TIMEOUT_VARIABLES = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1000",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}


class Download(BaseConfig):
    url: str
    commit: str = Field(pattern="^[0-9a-f]{40}$")
    folder: str
    """The directory's path within the repository."""
    trees: dict[str, str]
    """The git tree hash of each subdirectory to download."""

    def fetch_directory(self, target_directory: Path) -> Path:
        """Download the subdirectories into `target_directory`, unless its hashes match the pinned ones."""
        if self._has_pinned_hashes(target_directory):
            return target_directory
        work_directory = target_directory.with_name(f".partial-{target_directory.name}")
        try:
            with acquire_lock(target_directory.with_suffix(".lock"), setting="cache_dir"):
                if not self._has_pinned_hashes(target_directory):
                    logger.info("Fetching %s from %s into %s.", self.folder, self.url, target_directory)
                    try:
                        self._check_out_commit(work_directory)
                        shutil.rmtree(target_directory, ignore_errors=True)
                        (work_directory / self.folder).rename(target_directory)
                    finally:
                        shutil.rmtree(work_directory, ignore_errors=True)
        except OSError as error:
            raise StorageError(
                f"Cannot write to {target_directory.parent}: {error.strerror}. "
                "Set cache_dir to another directory."
            ) from error
        return target_directory

    def _check_out_commit(self, work_directory: Path) -> None:
        if shutil.which("git") is None:
            raise DatasetError(
                f"Fetching {self.folder} from {self.url} needs git. Install it. {_MANUAL_DOWNLOAD_HINT}"
            )
        shutil.rmtree(work_directory, ignore_errors=True)
        work_directory.mkdir()
        patterns = [f"/{self.folder}/{name}/" for name in self.trees]
        # The pinned hashes are SHA-1, regardless of the user's git configuration.
        self._run_git(work_directory, "init", "--object-format=sha1")
        self._run_git(work_directory, "remote", "add", "--", "origin", self.url)
        self._run_git(work_directory, "sparse-checkout", "set", "--no-cone", *patterns)
        self._run_git(work_directory, "fetch", "--depth=1", "--filter=blob:none", "origin", self.commit)
        self._run_git(work_directory, "checkout", self.commit)
        if not self._has_pinned_hashes(work_directory / self.folder):
            raise DatasetError(
                f"The files from {self.url} do not have the pinned hashes. Try again. {_MANUAL_DOWNLOAD_HINT}"
            )

    def _run_git(self, work_directory: Path, *arguments: str) -> None:
        environment = {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}
        process = subprocess.run(
            ["git", "-c", "core.autocrlf=false", *arguments],
            cwd=work_directory,
            env=_TIMEOUT_VARIABLES | environment,
            capture_output=True,
            text=True,
            errors="replace",
        )
        if process.returncode:
            cause = " ".join(process.stderr.split())
            raise DatasetError(
                f"Cannot fetch {self.folder} from {self.url}: {cause}\nTry again. {_MANUAL_DOWNLOAD_HINT}"
            )

    def _has_pinned_hashes(self, directory: Path) -> bool:
        try:
            return all(hash_tree(directory / name) == expected for name, expected in self.trees.items())
        except OSError:
            return False


def hash_tree(directory: Path) -> str:
    """Compute git's SHA-1 tree hash of a directory of regular files, without the hidden ones."""
    files = sorted(
        (os.fsencode(path.name), path) for path in directory.iterdir() if not path.name.startswith(".")
    )
    entries = (b"100644 " + name + b"\0" + _hash_object(b"blob", path.read_bytes()) for name, path in files)
    return _hash_object(b"tree", b"".join(entries)).hex()


def _hash_object(object_type: bytes, content: bytes) -> bytes:
    return hashlib.sha1(b"%s %d\0%s" % (object_type, len(content), content)).digest()
