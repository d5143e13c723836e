import os
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest
import xxhash

from sacup.errors import StorageError
from sacup.io import output_directory
from sacup.io.output_directory import OutputDirectory

INTERRUPTED_WRITER_SCRIPT = """
import pathlib, sys
from sacup.io.output_directory import OutputDirectory
root = pathlib.Path(sys.argv[1])
outputs = OutputDirectory(root)
with outputs.write_atomically(root / "objects.jsonl") as first:
    with outputs.write_atomically(root / "masks/a.png") as second:
        first.touch()
        second.touch()
        print(flush=True)
        sys.stdin.read()
"""


def test_partial_files_are_removed_only_after_their_writer_is_killed(tmp_path):
    command = [sys.executable, "-c", INTERRUPTED_WRITER_SCRIPT, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        OutputDirectory(tmp_path).write(tmp_path / "masks/b.png", b"mask")
        assert len(list(tmp_path.rglob(".partial-*"))) == 2
        writer.send_signal(signal.SIGKILL)
    (tmp_path / "masks/.partial-0123abcd-version-0.2.0.png").touch()
    (tmp_path / f"masks/.partial-{os.getpid()}_0123abcd-reused-pid.png").touch()
    OutputDirectory(tmp_path).write(tmp_path / "masks/b.png", b"mask")
    assert not list(tmp_path.rglob(".partial-*"))


def test_write_unless_edited_skips_edited_and_untracked_files(tmp_path):
    outputs = OutputDirectory(tmp_path)
    for name in ("unedited", "edited"):
        outputs.write(tmp_path / name, b"old")
    for name in ("edited", "foreign"):
        (tmp_path / name).write_bytes(b"fix")
    outputs = OutputDirectory(tmp_path)
    names = ("unedited", "edited", "foreign", "absent")
    assert [outputs.write_unless_edited(tmp_path / name, b"new") for name in names] == [1, 0, 0, 1]
    assert [(tmp_path / name).read_bytes() for name in names] == [b"new", b"fix", b"fix", b"new"]
    with pytest.raises(StorageError, match="edited and 1 more"):
        outputs.claim(tmp_path / name for name in names)


def test_claim_reads_only_files_whose_status_changed(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in ("unchanged", "touched", "edited")]
    for path in paths:
        OutputDirectory(tmp_path).write(path, b"old")
    os.utime(tmp_path / ".written-by-sacup", (time.time() + 10,) * 2)
    paths[2].write_bytes(b"fix")
    for path in paths[1:]:
        os.utime(path, (time.time() + 1,) * 2)
    hash_file = Mock(wraps=output_directory._hash_file)
    monkeypatch.setattr(output_directory, "_hash_file", hash_file)
    assert list(map(OutputDirectory(tmp_path).is_replaceable, paths)) == [True, True, False]
    assert hash_file.call_count == 2


def test_manifest_of_version_0_2_0_is_read(tmp_path):
    (tmp_path / "masks").mkdir()
    (tmp_path / "masks/a.png").write_bytes(b"mask")
    (tmp_path / ".written-by-sacup").write_text(xxhash.xxh3_128_hexdigest(b"masks/a.png" + b"mask") + "\n")
    assert OutputDirectory(tmp_path).is_replaceable(tmp_path / "masks/a.png")


def test_manifest_with_superseded_lines_is_compacted(tmp_path):
    outputs = OutputDirectory(tmp_path)
    outputs.write(tmp_path / "constant", b"value")
    for version in range(1100):
        outputs.write(tmp_path / "rewritten", b"%d" % version)
    OutputDirectory(tmp_path)
    assert len((tmp_path / ".written-by-sacup").read_bytes().splitlines()) == 3
    assert all(
        OutputDirectory(tmp_path).is_replaceable(tmp_path / name) for name in ("constant", "rewritten")
    )
