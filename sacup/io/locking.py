"""Exclusive locks between processes, on file systems with or without `flock`."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, SoftFileLease, Timeout

from sacup.errors import StorageError

log = logging.getLogger(__name__)

LEASE_SECONDS = 60
"""Without `flock`, the lock of a killed process on another host expires after this time."""

_FLOCK_UNSUPPORTED = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)


@contextmanager
def acquire_lock(path: Path, *, setting: str, waiting_message: str | None = None) -> Iterator[None]:
    """Hold the lock file `path` for the block, waiting until it is free. Its directory is created.

    `setting` is the config key that error messages refer to. `waiting_message` is logged if the lock is held.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock: BaseFileLock = FileLock(path, fallback_to_soft=False)
        try:
            _wait_for_lock(lock, waiting_message)
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED:
                raise
            # A lease is held while its file exists, so it cannot share the name of the permanent lock file.
            lock = SoftFileLease(f"{path}.lease", lease_duration=LEASE_SECONDS)
            _wait_for_lock(lock, waiting_message)
    except OSError as error:
        raise StorageError(
            f"Cannot write to {path.parent}: {error.strerror or error}. Set {setting} to another directory."
        ) from error
    try:
        yield
    finally:
        lock.release()


def _wait_for_lock(lock: BaseFileLock, waiting_message: str | None) -> None:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        if waiting_message:
            log.info(waiting_message)
        lock.acquire()
