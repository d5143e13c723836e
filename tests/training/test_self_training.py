import cv2
import numpy as np
import pytest

from sacup.cli.task import compose_config
from sacup.cli.train import get_run_directory
from tests.training.train_command import (
    have_equal_weights,
    interrupt_at_batch,
    read_result,
)

SELF_TRAINING_OVERRIDES = ["recipe.steps=8", "self_training.start=0.25", "self_training.rounds=2"]


def write_dataset(root, frames, labeled_indices):
    for subdirectory in ("images", "masks"):
        (root / subdirectory).mkdir(parents=True)
    (root / "classes.txt").write_text("\n".join(frames.classes))
    for index, (image, mask) in enumerate(frames):
        cv2.imwrite(str(root / f"images/{index:02d}.png"), image)
        if index in labeled_indices:
            cv2.imwrite(str(root / f"masks/{index:02d}.png"), mask)
    return ["data=folder", f"data.root={root}"]


@pytest.fixture
def train_on_directory(train):
    train.overrides = [override for override in train.overrides if not override.startswith("data.")]
    return train


def test_unlabeled_frames_change_the_weights_and_resume_exactly(train_on_directory, frames, tmp_path):
    data_overrides = write_dataset(tmp_path / "data", frames, range(0, len(frames), 2))
    overrides = [
        *data_overrides,
        "split=random",
        "augmentation=sacup_plus",
        "callbacks.last_checkpoint.interval_seconds=0",
    ]
    first_output_override, second_output_override = (
        f"output_dir={tmp_path / name}" for name in ("first", "second")
    )
    uninterrupted = train_on_directory(*overrides, *SELF_TRAINING_OVERRIDES, first_output_override)
    assert "round 2 of 2" in train_on_directory.output
    assert read_result(uninterrupted)["split"]["unlabeled"] == [f"{index:02d}" for index in range(1, 30, 2)]

    supervised = train_on_directory(
        *overrides, "recipe.steps=8", "self_training.rounds=0", first_output_override
    )
    assert read_result(supervised)["split"]["unlabeled"] == []
    assert not have_equal_weights(uninterrupted, supervised)

    with interrupt_at_batch(4):
        train_on_directory(*overrides, *SELF_TRAINING_OVERRIDES, second_output_override, status=130)
    resumed = train_on_directory(*overrides, *SELF_TRAINING_OVERRIDES, second_output_override)
    assert "Resuming from step" in train_on_directory.output
    assert have_equal_weights(uninterrupted, resumed)


@pytest.mark.parametrize("split", ["split=scene", "split=random split.label_selection=coverage"])
def test_label_budget_run_is_independent_of_withheld_labels(train_on_directory, frames, tmp_path, split):
    root = tmp_path / "data"
    overrides = [*write_dataset(root, frames, range(len(frames))), *split.split(), *SELF_TRAINING_OVERRIDES]
    overrides += ["split.label_count=6", "augmentation=sacup_plus", f"output_dir={tmp_path / 'runs'}"]
    original_run = train_on_directory(*overrides)
    labeled_names = read_result(original_run)["split"]["train"]
    assert len(labeled_names) == 6

    rng = np.random.default_rng(0)
    for path in (root / "masks").iterdir():
        if path.stem not in labeled_names:
            blocks = rng.integers(0, len(frames.classes), (6, 4), np.uint8)
            cv2.imwrite(str(path), blocks.repeat(16, axis=0).repeat(16, axis=1))
    randomized_run = train_on_directory(*overrides)
    assert randomized_run != original_run
    assert have_equal_weights(original_run, randomized_run)


@pytest.mark.parametrize(("split", "is_renamed"), [("split=scene", True), ("split=random", False)])
def test_unlabeled_frames_rename_supervised_run_only_if_they_can_change_folds(
    frames, tmp_path, split, is_renamed
):
    root = tmp_path / "data"
    overrides = [*write_dataset(root, frames, range(1, len(frames))), split, "self_training.rounds=0"]
    config = compose_config("train", [*overrides, f"cache_dir={tmp_path / 'cache'}"])
    original_directory = get_run_directory(config)
    (root / "images/00.png").unlink()
    assert (get_run_directory(config) != original_directory) == is_renamed
