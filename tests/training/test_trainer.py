"""Lightning's settings and callbacks, through `sacup train`."""

import sys

import pytest
import pytorch_lightning as pl
import torch
from torch.overrides import TorchFunctionMode

from sacup.training import task
from tests.training.train_command import (
    get_validation_steps,
    have_equal_weights,
    interrupt_at_batch,
    read_result,
    read_weights,
)

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


class TensorReadGuard(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("item", "tolist", "cpu", "numpy", "__bool__", "__float__", "__int__"):
            # torch's optimizers keep their step counts on the host.
            assert "torch/optim" in sys._getframe(1).f_code.co_filename, function
        return function(*args, **kwargs or {})


class SynchronizationGuard(pl.Callback):
    """Fails if the device is read between the start of step 2 and the start of step 6."""

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if module.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("error" if 2 <= batch_idx < 6 else "default")
        elif 2 <= batch_idx < 6:
            self.guard = TensorReadGuard().__enter__()

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if module.device.type == "cpu" and 2 <= batch_idx < 6:
            self.guard.__exit__(None, None, None)

    def on_exception(self, trainer, module, exception):
        if module.device.type == "cuda":
            torch.cuda.set_sync_debug_mode("default")


GUARD_OVERRIDES = [
    f"+callbacks.guard._target_={__name__}.SynchronizationGuard",
    "recipe.steps=8",
    "recipe.validations=1",
    "logger=csv",
]


@pytest.fixture
def mock_validation_scores(monkeypatch):
    """Make the validation after each step score `scores[step]`."""

    def set_scores(scores):
        def score_segmenter(segmenter, frames, device):
            step = int(
                next(
                    value for key, value in segmenter.state_dict().items() if key.endswith("batches_tracked")
                )
            )
            return {"miou": scores[step], "mean_accuracy": 0.0, "iou": {}}

        monkeypatch.setattr(task, "score_segmenter", score_segmenter)
        return ["recipe.wide_finish=0", f"recipe.steps={len(scores)}", "recipe.validations=99"]

    return set_scores


def count_trained_batches(directory):
    return {int(value) for name, value in read_weights(directory).items() if name.endswith("batches_tracked")}


@pytest.mark.parametrize("override", ["trainer.max_steps=2", "+trainer.max_steps=2"])
def test_max_steps_sets_training_length(train, override):
    assert get_validation_steps(train(override)) == [1, 2]


def test_best_checkpoint_selects_latest_best_weights_across_resume(train, mock_validation_scores):
    overrides = mock_validation_scores({1: 9.0, 2: 9.0, 3: 5.0, 4: 1.0})
    with interrupt_at_batch(2):
        train(*overrides, "callbacks.last_checkpoint.interval_seconds=0", status=130)
    directory = train(*overrides)
    assert "Resuming from step 2" in train.output
    assert read_result(directory)["val"]["step"] == 2
    assert count_trained_batches(directory) == {2}


def test_early_stopping_state_persists_after_interruption_during_test(
    train, mock_validation_scores, monkeypatch
):
    overrides = mock_validation_scores({1: 9.0, 2: 5.0, 3: 4.0, 4: 20.0, 5: 30.0})
    overrides += ["callbacks=early_stopping", "callbacks.early_stopping.patience=2"]
    with monkeypatch.context() as patch:
        patch.setattr(task.SegmentationTask, "test_step", lambda self, frames: sys.exit(1))
        train(*overrides, "callbacks.last_checkpoint.interval_seconds=0", status=130)
    directory = train(*overrides)
    assert get_validation_steps(directory) == [1, 2, 3]
    assert count_trained_batches(directory) == {1}


def test_ddp_on_two_cpu_processes_equals_gradient_accumulation(train, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    # Frozen batch norm would use running statistics, which each rank tracks separately.
    overrides = ["device=cpu", "trainer.precision=32-true", "recipe.wide_finish=0", "recipe.validations=1"]
    distributed = train(*overrides, "trainer.devices=2")
    assert train.output.count("Step 4 of 4") == 1
    accumulated = train(*overrides, "trainer.accumulate_grad_batches=2")
    for directory in (distributed, accumulated):
        assert read_result(directory)["train_pixels"] == 4 * 2 * 2 * 64 * 64
    actual, expected = (
        {
            name: value
            for name, value in read_weights(directory).items()
            if name.endswith((".weight", ".bias"))
        }
        for directory in (distributed, accumulated)
    )
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "overrides",
    [
        "trainer.precision=bf16-mixed trainer.gradient_clip_val=0.01",
        "optimizer=sgd",
        "recipe.muon=false",
        "loss=focal",
    ],
)
def test_setting_changes_weights(train, baseline_run, overrides):
    directory = train(*overrides.split())
    assert not have_equal_weights(directory, baseline_run)
    assert all(value.isfinite().all() for value in read_weights(directory).values())


def test_optimizer_lr_is_equivalent_to_recipe_learning_rate(train, baseline_run):
    directory = train("optimizer.lr=0.01")
    assert have_equal_weights(directory, train("recipe.learning_rate=0.01"))
    assert not have_equal_weights(directory, baseline_run)


def test_non_finite_loss_aborts_and_saves_batch(train, tmp_path):
    train("recipe.learning_rate=1e30", "recipe.validations=1", status=1)
    (path,) = tmp_path.glob("*/non-finite-batch.pt")
    assert str(path) in train.output
    assert torch.load(path, weights_only=True)["images"].shape == (2, 64, 64)
    assert not list(tmp_path.glob("*/result.json"))


def test_split_all_saves_last_weights_without_scores(train):
    directory = train("split=all", "recipe.wide_finish=0")
    result = read_result(directory)
    assert (result["test"], result["val"], result["nearest_mask"]) == (None, None, None)
    assert "no test score" in result["test_skipped"]
    assert result["test_skipped"] in train.output
    assert [entry["val_miou"] for entry in result["history"]] == [None] * 3
    assert count_trained_batches(directory) == {4}
    train("split=all", "callbacks=early_stopping", status=1)
    assert "needs validation frames" in train.output


def test_label_budget_tests_last_weights(train):
    directory = train("split.label_count=6", "recipe.wide_finish=0")
    result = read_result(directory)
    assert result["val"] is None
    assert result["test"]["miou"] > 0
    assert count_trained_batches(directory) == {4}


def test_progress_bar_on_terminal_supports_resume(train):
    with interrupt_at_batch(2):
        train("+trainer.enable_progress_bar=true", status=130)
    train("+trainer.enable_progress_bar=true")
    assert "4/4" in train.output


def test_training_step_reads_no_tensor(train):
    assert get_validation_steps(train(*GUARD_OVERRIDES, "device=cpu")) == [8]


@requires_gpu
@pytest.mark.parametrize("augmentation", ["baseline", "sacup_plus"])
def test_gpu_training_step_does_not_synchronize(train, augmentation):
    assert get_validation_steps(train(*GUARD_OVERRIDES, "device=cuda", f"augmentation={augmentation}")) == [8]


@requires_gpu
@pytest.mark.parametrize(
    "overrides", ["recipe=fast", "recipe=paper", "trainer.precision=16-mixed trainer.gradient_clip_val=1"]
)
def test_gpu_training_resumes_and_finishes(train, overrides):
    overrides = ["device=cuda", "recipe.validations=2", *overrides.split()]
    with interrupt_at_batch(3):
        train(*overrides, status=130)
    directory = train(*overrides)
    assert "Resuming from step 2" in train.output
    assert read_result(directory)["hardware"]["gpu"]
    assert all(value.isfinite().all() for value in read_weights(directory).values())
