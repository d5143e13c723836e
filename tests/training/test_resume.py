import shutil

import pytest
import torch
import yaml

from tests.training.train_command import have_equal_weights, interrupt_at_batch, read_result

SAVE_EVERY_STEP_OVERRIDE = "callbacks.last_checkpoint.interval_seconds=0"


@pytest.fixture
def interrupted_run(train, tmp_path):
    with interrupt_at_batch(3):
        train(SAVE_EVERY_STEP_OVERRIDE, status=130)
    return next(tmp_path.glob("*/last.ckpt")).parent


@pytest.fixture
def legacy_run(interrupted_run):
    """The interrupted run, rewritten with 0.2.0's directory name, config and checkpoint."""
    last_checkpoint, best_checkpoint = (
        torch.load(interrupted_run / name, weights_only=True) for name in ("last.ckpt", "best.ckpt")
    )
    weights, best_weights = (
        {name.removeprefix("segmenter."): value for name, value in checkpoint["state_dict"].items()}
        for checkpoint in (last_checkpoint, best_checkpoint)
    )
    record = last_checkpoint["record"] | {
        "step": 3,
        "best": best_checkpoint["validation_scores"],
        "best_weights": best_weights,
    }
    config = yaml.safe_load((interrupted_run / "config.yaml").read_text())
    for group in ("trainer", "callbacks", "logger", "loss", "optimizer"):
        del config[group]
    config["recipe"]["_target_"] = "sacup.training.recipe.Recipe"
    directory = interrupted_run.with_name(f"{interrupted_run.name[:-10]}0123456789")
    shutil.rmtree(interrupted_run)
    directory.mkdir()
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    state = {"weights": weights, "optimiser": last_checkpoint["optimizer_states"][0], "record": record}
    torch.save(state, directory / "last.ckpt")
    return directory


def assert_equal_runs(actual, expected):
    assert have_equal_weights(actual, expected)
    for key in ("history", "val", "test", "train_pixels"):
        assert read_result(actual)[key] == read_result(expected)[key]


def test_run_interrupted_at_every_batch_equals_uninterrupted_run(train, tmp_path):
    overrides = ["trainer.accumulate_grad_batches=2", "recipe.steps=3", "recipe.validations=2"]
    expected = train(*overrides, f"output_dir={tmp_path / 'uninterrupted'}")
    for batch_index in (1, 3, 4, 5):
        with interrupt_at_batch(batch_index):
            train(*overrides, SAVE_EVERY_STEP_OVERRIDE, status=130)
    actual = train(*overrides)
    assert "Resuming from step 2" in train.output
    assert_equal_runs(actual, expected)


def test_moved_run_resumes_to_equal_result(train, interrupted_run, baseline_run, tmp_path):
    shutil.move(interrupted_run, tmp_path / "moved" / interrupted_run.name)
    directory = train(f"output_dir={tmp_path / 'moved'}")
    assert "Resuming from step 3" in train.output
    assert_equal_runs(directory, baseline_run)


@pytest.mark.parametrize("name", ["last.ckpt", "best.ckpt"])
def test_corrupt_checkpoint_names_file_and_hint(train, interrupted_run, baseline_run, name):
    path = interrupted_run / name
    weight = torch.load(path, weights_only=True)["state_dict"]["segmenter.network.0.weight"].numpy().tobytes()
    path.write_bytes(path.read_bytes().replace(weight, bytes(len(weight))))
    train(status=1)
    assert f"{interrupted_run / name} is damaged" in train.output
    assert f"Delete {interrupted_run / 'last.ckpt'}" in train.output
    (interrupted_run / "last.ckpt").unlink()
    assert_equal_runs(train(), baseline_run)


def test_legacy_checkpoint_resumes_only_with_same_settings(train, legacy_run, baseline_run):
    for override in ("optimizer._target_=torch.optim.SGD", "trainer.gradient_clip_val=1", "recipe.crop=null"):
        with interrupt_at_batch(0):
            train(override, status=130)
    directory = train()
    assert "Resuming from step 3" in train.output
    assert_equal_runs(directory, baseline_run)
    assert not list(legacy_run.iterdir())


def test_legacy_checkpoint_with_former_default_resumes(train, legacy_run, create_group):
    config = yaml.safe_load((legacy_run / "config.yaml").read_text())
    config["augmentation"] = create_group("augmentation", "augmentation=sacup_plus").model_dump(mode="json")
    config["augmentation"]["crops"] = 3
    config["mix"]["synthetic"] = 1.0
    (legacy_run / "config.yaml").write_text(yaml.safe_dump(config))
    legacy_run.rename(legacy_run.with_name(legacy_run.name.replace("-baseline-", "-sacup_plus-")))
    train("augmentation=sacup_plus")
    assert "Resuming from step 3" in train.output


def test_legacy_checkpoint_of_other_frames_is_not_resumed(train, legacy_run):
    config = yaml.safe_load((legacy_run / "config.yaml").read_text())
    config["data"]["seed"] = 1
    (legacy_run / "config.yaml").write_text(yaml.safe_dump(config))
    with interrupt_at_batch(0):
        train("data.seed=1", status=130)
    assert "trained on other frames" in train.output
    assert (legacy_run / "last.ckpt").exists()
