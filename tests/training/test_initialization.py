import shutil

import pytest
import torch

from tests.training.train_command import read_result, read_weights

# Fold 3 tests on frames that fold 0 trains on.
LEAK_MESSAGE = "of this fold's test frames"


@pytest.fixture
def source_run(baseline_run, tmp_path):
    return shutil.copytree(baseline_run, tmp_path / "sources/copy")


def test_init_from_starts_from_source_weights_and_is_named_by_content(train, baseline_run, source_run):
    overrides = ["optimizer.lr=0", "seed=5"]
    directory = train(f"model.init_from={baseline_run}", *overrides)
    assert torch.equal(read_weights(directory)["3.weight"], read_weights(baseline_run)["3.weight"])
    assert train(f"model.init_from={source_run}", *overrides) == directory
    shutil.copy(directory / "model.pt", source_run)
    assert train(f"model.init_from={source_run}", *overrides) != directory


def test_init_from_rejects_run_trained_on_test_frames_directly_or_transitively(train, source_run):
    (source_run / "result.json").unlink()
    train(f"model.init_from={source_run}", "fold=3", status=1)
    assert LEAK_MESSAGE in train.output
    other_data_run = train(f"model.init_from={source_run}", "data.seed=1")
    train(f"model.init_from={other_data_run}", "fold=3", status=1)
    assert LEAK_MESSAGE in train.output


def test_init_from_format_2_model_is_checked_through_its_result_file(train, source_run):
    state = torch.load(source_run / "model.pt", weights_only=True)
    del state["profile"]
    torch.save(state | {"format": 2}, source_run / "model.pt")
    train(f"model.init_from={source_run}", "fold=3", status=1)
    assert LEAK_MESSAGE in train.output
    assert read_result(train(f"model.init_from={source_run}"))["test"]
    (source_run / "result.json").unlink()
    train(f"model.init_from={source_run}", "seed=1", status=1)
    assert "needs its result.json" in train.output
