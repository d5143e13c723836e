import os
from pathlib import Path

import pytest

os.environ["WANDB_ERROR_REPORTING"] = "false"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The suite runs a process on each core, so each is limited to one thread.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory that holds `marine-debris` and `boat-plane`."""
    if not os.environ.get("SACUP_DATA"):
        pytest.skip("SACUP_DATA is not set")
    return Path(os.environ["SACUP_DATA"]).resolve()


@pytest.fixture(scope="session")
def cache_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="session")
def small_overrides():
    """Overrides that make `train` take a second or two."""
    data_overrides = ["data.frames=30", "data.size=[96,64]"]
    return [
        *data_overrides,
        "model.pretrained=false",
        "recipe.steps=4",
        "recipe.batch=2",
        "wandb.mode=disabled",
    ]


@pytest.fixture(scope="session")
def run_sacup(cache_dir):
    """Run a command in this process and return its exit status: `run_sacup("train", "fold=1")`."""
    from sacup.cli.main import main

    def run_command(command, *arguments):
        has_cache_dir = any(str(argument).startswith("cache_dir=") for argument in arguments)
        return main([command, *map(str, arguments), *([] if has_cache_dir else [f"cache_dir={cache_dir}"])])

    return run_command


@pytest.fixture(scope="session")
def create_group():
    """Build a config group's settings as the commands do: `create_group("data", "data.frames=9")`."""
    from sacup.cli.factories import instantiate_group
    from sacup.cli.task import compose_config

    def create_group(group, *overrides):
        return instantiate_group(compose_config("train", overrides), group)

    return create_group


@pytest.fixture(scope="session")
def frames(create_group, cache_dir):
    """Thirty small simulated frames."""
    from sacup.io.cache import Cache

    return create_group("data", "data.frames=30", "data.size=[96,64]").load(Cache(cache_dir)).frames


@pytest.fixture(scope="session")
def trained_run(run_sacup, small_overrides, tmp_path_factory):
    """The directory of a finished small run. Tests must not change it."""
    output_directory = tmp_path_factory.mktemp("trained")
    assert run_sacup("train", *small_overrides, f"output_dir={output_directory}") == 0
    return next(output_directory.glob("*/result.json")).parent
