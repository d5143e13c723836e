import shutil

import cv2
import pytest

from sacup.cli.task import compose_config
from sacup.cli.train import get_run_directory, run_command
from sacup.training import run_id
from tests.training.train_command import (
    create_train_command,  # noqa: F401
    get_validation_steps,
    have_equal_weights,
    interrupt_at_batch,
    read_result,
)


@pytest.fixture
def compose_train(small_overrides, cache_dir):
    return lambda *overrides: compose_config(
        "train", [*small_overrides, f"cache_dir={cache_dir}", *overrides]
    )


def test_train_writes_result_model_and_figures(trained_run, frames):
    result = read_result(trained_run)
    assert result["classes"] == list(result["test"]["iou"]) == list(frames.classes)
    names = [name for subset in ("train", "val", "test") for name in result["split"][subset]]
    assert sorted(names) == list(frames.names)
    assert result["train_pixels"] == 4 * 2 * 64 * 64
    assert result["val"]["miou"] == max(entry["val_miou"] for entry in result["history"])
    assert sum(map(sum, result["test"]["confusion"])) == len(result["split"]["test"]) * 96 * 64
    assert {"precision", "recall", "f1"} <= result["test"]["objects"]["wall"].keys()
    assert result["test"]["miou_interval"][0] < result["test"]["miou_interval"][1]
    for name in ("synthetic", "predictions", "confusion"):
        assert cv2.imread(str(trained_run / f"pictures/{name}.png")).std() > 5
    assert not set(trained_run.name) & set("=, ")
    assert not list(trained_run.glob("*.ckpt"))


def test_train_with_cold_cache_reproduces_weights(train, trained_run, tmp_path):
    name = read_result(trained_run)["config"]["augmentation"]["name"]
    directory = train("model=unet", f"augmentation={name}", "mix.real=1", f"cache_dir={tmp_path / 'cold'}")
    assert "test frames have a near-duplicate in training" in train.output
    assert "95% interval" in train.output
    assert "Object recall" in train.output
    assert "A score on 6 test frames is unreliable" in train.output
    assert directory.name == trained_run.name
    assert have_equal_weights(directory, trained_run)
    assert not have_equal_weights(train("model=unet", f"augmentation={name}", "seed=1"), trained_run)


def test_run_command_skips_finished_run_and_retrains_without_model(compose_train, trained_run, tmp_path):
    directory = shutil.copytree(trained_run, tmp_path / trained_run.name)
    config = compose_train(f"output_dir={tmp_path}")
    modification_time = (directory / "result.json").stat().st_mtime_ns
    assert run_command(config) == read_result(trained_run)["val"]["miou"]
    assert (directory / "result.json").stat().st_mtime_ns == modification_time
    (directory / "model.pt").unlink()
    assert run_command(config) == read_result(trained_run)["val"]["miou"]
    assert have_equal_weights(directory, trained_run)


def test_run_name_changes_with_each_setting_that_changes_the_result(compose_train, monkeypatch):
    variants = [
        [],
        ["trainer.max_steps=2"],
        ["trainer.devices=2"],
        ["trainer.precision=bf16-mixed"],
        ["trainer.accumulate_grad_batches=2"],
        ["+trainer.deterministic=true"],
        ["callbacks=early_stopping"],
        ["callbacks=early_stopping", "callbacks.early_stopping.patience=1"],
        ["callbacks.best_checkpoint.monitor=val/mean_accuracy"],
        ["loss=focal"],
        ["loss._target_=my_losses.Loss"],
        ["optimizer.lr=0.1"],
        ["optimizer._target_=torch.optim.Adam"],
    ]
    names = [get_run_directory(compose_train(*overrides)).name for overrides in variants]
    monkeypatch.setattr(run_id, "ALGORITHM_VERSION", -1)
    names.append(get_run_directory(compose_train()).name)
    assert len(set(names)) == len(names)


def test_run_name_ignores_settings_that_leave_the_result_unchanged(compose_train):
    overrides = [
        "logger=csv",
        "device=cpu",
        "optimizer=muon",
        "trainer.log_every_n_steps=1",
        "callbacks.last_checkpoint.interval_seconds=1",
        "augmentation.gan.steps=3",
    ]
    expected = get_run_directory(compose_train("augmentation=sacup"))
    assert get_run_directory(compose_train("augmentation=sacup", *overrides)) == expected


def test_train_deeplab_on_17_frames_in_batches_of_16_finishes(train):
    recipe = ["recipe=paper", "recipe.steps=null", "recipe.epochs=2", "recipe.batch=16"]
    directory = train(*recipe, "model=deeplabv3plus", "split=random", "split.train_fraction=0.95")
    assert len(read_result(directory)["split"]["train"]) == 17
    assert get_validation_steps(directory) == [1, 2]


def test_debug_presets_shorten_overfit_and_profile(train):
    assert get_validation_steps(train("debug=one_batch")) == [1]
    with interrupt_at_batch(1):
        history = read_result(train("debug=overfit", "debug.steps=30"))["history"]
    assert history[0]["loss"] > history[1]["loss"] > history[2]["loss"]
    assert "convolution" in (train("debug=profile", "debug.steps=1") / "profile.txt").read_text()


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("augmentation=sacup augmentation.objects=[3,1]", "[minimum, maximum]"),
        ("augmentation=sacup augmentation.selection=even", "'proportional', 'uniform' or 'balancing'"),
        ("model=unet model.encoder=resnet19", "resnet18"),
        ("mix.synthetic=-1", "mix.synthetic"),
        ("fold=7", "from 0 to 4"),
        ("device=tpu", "auto, cpu, cuda"),
        ("wandb.project=team/sonar", "wandb.entity"),
        ("+trainer.max_epochs=2", "recipe.epochs"),
        ("+trainer.max_stepz=2", "max_stepz"),
        ("trainer.precision=64", "bf16-mixed"),
        ("+optimizer.momentun=0.9", "momentun"),
        ("+loss.gamma=2", "gamma"),
        ("wandb.mode=offline +logger.notez=x", "logger.notez"),
        ("loss._target_=no_such_module.Loss", "no_such_module"),
        ("+callbacks.stop.patience=2", "callbacks.stop needs a _target_"),
        ("callbacks.best_checkpoint.monitor=val/mIoU", "val/miou"),
    ],
)
def test_train_with_invalid_setting_prints_hint(train, overrides, expected):
    train(*overrides.split(), status=1)
    assert expected in train.output


def test_train_on_boat_plane_needs_only_its_directory(run_sacup, real_data_directory, tmp_path, caplog):
    overrides = ["debug=one_batch", "debug.frames=6", "model.pretrained=false", f"output_dir={tmp_path}"]
    assert (
        run_sacup("train", "data=folder", f"data.root={real_data_directory / 'boat-plane'}", *overrides) == 0
    )
    assert len(read_result(next(tmp_path.glob("*/result.json")).parent)["classes"]) == 3
    assert "sizes do not match" not in caplog.text
