import errno
import fcntl
import logging
import signal
import subprocess
import sys
import threading
from unittest.mock import Mock

from sacup.io import locking

KILLED_HOLDER_SCRIPT = """
import errno, fcntl, os, pathlib, signal, sys
from sacup.io import locking
def fail_flock(*arguments):
    raise OSError(errno.ENOSYS, "no flock")
fcntl.flock = fail_flock
locking.LEASE_SECONDS = 0.5
with locking.acquire_lock(pathlib.Path(sys.argv[1]), setting="output_dir"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_lock_without_flock_is_recovered_from_killed_holder(tmp_path, monkeypatch):
    path = tmp_path / "run/.lock"
    assert subprocess.run([sys.executable, "-c", KILLED_HOLDER_SCRIPT, path]).returncode == -signal.SIGKILL
    lease_path = tmp_path / "run/.lock.lease"
    assert lease_path.exists()
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOSYS, "no flock")))
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.5)
    with locking.acquire_lock(path, setting="output_dir"):
        assert lease_path.exists()
    assert not lease_path.exists()


def test_lock_contention_logs_message_and_waits(tmp_path, monkeypatch):
    events = []
    is_waiting = threading.Event()
    monkeypatch.setattr(logging.getLogger(locking.__name__), "info", lambda message: is_waiting.set())

    def acquire_contended_lock():
        with locking.acquire_lock(tmp_path / ".lock", setting="output_dir", waiting_message="Waiting."):
            events.append("second")

    thread = threading.Thread(target=acquire_contended_lock)
    with locking.acquire_lock(tmp_path / ".lock", setting="output_dir"):
        thread.start()
        assert is_waiting.wait(timeout=30)
        events.append("first")
    thread.join()
    assert events == ["first", "second"]
