import errno
import fcntl
import os
import resource
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock, patch

import pytest
import torch

from sacup.errors import StorageError
from sacup.io.cache import Cache

EXPECTED_VALUES = torch.arange(50_000)


@pytest.fixture
def build_entry():
    def build_delayed_entry():
        time.sleep(0.05)
        return {"values": EXPECTED_VALUES}

    return Mock(side_effect=build_delayed_entry)


@pytest.mark.parametrize("flock_errno", [None, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_cache_concurrent_jobs_build_entry_once(tmp_path, build_entry, monkeypatch, flock_errno):
    if flock_errno:
        monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(flock_errno, os.strerror(flock_errno))))
        (tmp_path / "entry.lock").touch()
    with ThreadPoolExecutor(4) as pool:
        entries = list(pool.map(lambda _: Cache(tmp_path).get_or_build("entry", build_entry), range(4)))
    assert build_entry.call_count == 1
    assert all(torch.equal(entry["values"], EXPECTED_VALUES) for entry in entries)


@pytest.mark.parametrize(
    "corrupt_bytes",
    [lambda data: b"", lambda data: data[:9000], lambda data: data[:9000] + b"\xff" + data[9001:]],
    ids=["empty", "truncated", "changed byte"],
)
def test_cache_corrupt_entry_is_rebuilt(tmp_path, build_entry, corrupt_bytes):
    Cache(tmp_path).get_or_build("entry", build_entry)
    path = tmp_path / "entry.pt"
    path.write_bytes(corrupt_bytes(path.read_bytes()))
    assert torch.equal(Cache(tmp_path).get_or_build("entry", build_entry)["values"], EXPECTED_VALUES)
    assert build_entry.call_count == 2


def test_cache_hit_verifies_entry_once(tmp_path, build_entry):
    with patch.object(zipfile.ZipFile, "testzip", return_value=None) as verify:
        Cache(tmp_path).get_or_build("entry", build_entry)
        assert verify.call_count == 0
        Cache(tmp_path).get_or_build("entry", build_entry)
        assert verify.call_count == 1


def test_cache_full_disk_raises_and_leaves_no_partial_file(tmp_path, build_entry):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(StorageError, match="Free some space"):
            Cache(tmp_path).get_or_build("entry", build_entry)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not [path for path in tmp_path.iterdir() if path.suffix != ".lock"]


def test_cache_unwritable_directory_names_setting(tmp_path, build_entry):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="Set cache_dir"):
        Cache(tmp_path / "file/cache").get_or_build("entry", build_entry)
