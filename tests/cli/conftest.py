import json
import sys
import time
from types import SimpleNamespace

import pytest

from sacup.cli.factories import to_container
from sacup.cli.main import main


@pytest.fixture
def empty_cwd(tmp_path, monkeypatch):
    directory = tmp_path / "cwd"
    directory.mkdir()
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def replace_command(monkeypatch, empty_cwd):
    """Replace a command's module with one that calls `run_command` and has no finished run."""

    def replace_module(command, run_command):
        module = SimpleNamespace(
            run_command=run_command,
            get_run_directory=lambda config: None,
            is_finished=lambda directory: False,
        )
        monkeypatch.setitem(sys.modules, f"sacup.cli.{command}", module)

    return replace_module


@pytest.fixture
def record_configs(replace_command):
    """Run a command line through Hydra, and return the resolved config that each job receives."""

    def run_and_record(command, *arguments):
        configs = []
        replace_command(command, lambda config: configs.append(to_container(config)))
        assert main([command, *map(str, arguments)]) == 0
        return configs

    return run_and_record


@pytest.fixture(scope="session")
def read_scores():
    """Read the test scores and learning curve of each finished run in a directory."""

    def read_directory(directory):
        results = {path.parent.name: json.loads(path.read_text()) for path in directory.glob("*/result.json")}
        return {name: (result["test"], result["history"]) for name, result in results.items()}

    return read_directory


@pytest.fixture(scope="session")
def wait_until():
    def poll_condition(condition, timeout_seconds=400):
        deadline = time.monotonic() + timeout_seconds
        while not (value := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return value

    return poll_condition
