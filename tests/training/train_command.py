"""Running `sacup train` on simulated data, and reading its output files."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from torch import nn

from sacup.training.batches import BatchSource

TINY_OVERRIDES = ["augmentation=baseline", "model=custom", f"model.network={__name__}.TinyNetwork"]


class TinyNetwork(nn.Sequential):
    """Has each kind of state that resuming must restore: Muon and AdamW weights, batch norm and dropout."""

    def __init__(self, class_count):
        super().__init__(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.Conv2d(16, 16, 1),
            nn.Dropout2d(0.1),
            nn.Conv2d(16, class_count, 1),
        )


class TrainCommand:
    """Call it with overrides to get the run directory. `output` holds the last stdout and stderr."""

    def __init__(self, run_sacup, overrides, capture):
        self.run_sacup = run_sacup
        self.overrides = overrides
        self.capture = capture
        self.output = ""

    def __call__(self, *overrides, status=0):
        self.capture.readouterr()
        keys = {override.partition("=")[0] for override in overrides}
        keys |= {"model.network"} if "model" in keys else set()
        defaults = [override for override in self.overrides if override.partition("=")[0] not in keys]
        actual_status = self.run_sacup("train", *defaults, *overrides)
        captured = self.capture.readouterr()
        self.output = captured.out + captured.err
        assert actual_status == status, self.output
        assert "Traceback" not in self.output
        return None if status else Path(captured.out.rpartition("Run: ")[2].splitlines()[0])


@pytest.fixture(name="train")
def create_train_command(run_sacup, small_overrides, tmp_path, capfd):
    return TrainCommand(run_sacup, [*small_overrides, *TINY_OVERRIDES, f"output_dir={tmp_path}"], capfd)


@contextmanager
def interrupt_at_batch(batch_index):
    get_batch = BatchSource.get_batch

    def get_batch_or_interrupt(source, index):
        if index == batch_index:
            raise KeyboardInterrupt
        return get_batch(source, index)

    with patch.object(BatchSource, "get_batch", get_batch_or_interrupt):
        yield


def read_result(run_directory):
    return json.loads((run_directory / "result.json").read_text())


def read_weights(run_directory):
    return torch.load(run_directory / "model.pt", weights_only=True)["weights"]


def have_equal_weights(*run_directories):
    first, second = map(read_weights, run_directories)
    return all(torch.equal(first[name], second[name]) for name in first)


def get_validation_steps(run_directory):
    return [entry["step"] for entry in read_result(run_directory)["history"]]
