import pytest

from tests.training.train_command import TINY_OVERRIDES, create_train_command  # noqa: F401


@pytest.fixture(scope="session")
def baseline_run(run_sacup, small_overrides, tmp_path_factory):
    """The run directory of `train()` without overrides. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("baseline")
    assert run_sacup("train", *small_overrides, *TINY_OVERRIDES, f"output_dir={directory}") == 0
    return next(directory.glob("*/result.json")).parent
