"""The output of each logger, read from its local files."""

import csv
import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sacup.errors import TrainingError
from sacup.training.task import SegmentationTask
from tests.training.train_command import TINY_OVERRIDES, read_result


def read_offline_run(directory):
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(directory)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    records = [json.loads(line) for line in lines]
    run = next(record["run"] for record in records if record["type"] == "run")
    return SimpleNamespace(
        id=run["run_id"],
        project=run["project"],
        group=run.get("run_group"),
        tags=run.get("tags"),
        config={key: value for key, value in run["config"]["update"].items() if key != "_wandb"},
        history=[record["history"]["item"] for record in records if record["type"] == "history"],
        status=next(record["exit"]["exit_code"] for record in records if record["type"] == "exit"),
    )


@pytest.fixture(scope="module")
def sweep(run_sacup, small_overrides, tmp_path_factory):
    """Two folds in one process, the first failing after a checkpoint; then the same command again."""
    directory = tmp_path_factory.mktemp("sweep")
    overrides = ["-m", *small_overrides, *TINY_OVERRIDES, "fold=0,1", f"output_dir={directory}"]
    overrides += ["wandb.mode=offline", "wandb.tags=[trial]"]

    def fail_first_fold(task, optimizer):
        if "fold0" in task.trainer.default_root_dir and task.global_step == 2:
            raise TrainingError("The first fold fails.")

    with pytest.MonkeyPatch.context() as environment_patch:
        environment_patch.setenv("WANDB_PROJECT", "harbour")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SegmentationTask, "on_before_optimizer_step", fail_first_fold)
            status = run_sacup("train", *overrides)
        finished_names = [path.parent.name for path in directory.glob("*/result.json")]
        assert run_sacup("train", *overrides) == 0
    failed, resumed, second = map(read_offline_run, sorted(directory.glob("*/wandb/offline-run-*")))
    return SimpleNamespace(
        status=status, finished_names=finished_names, failed=failed, resumed=resumed, second=second
    )


def test_wandb_failed_fold_has_separate_run_from_next_fold(sweep):
    assert sweep.status == 1
    assert ["fold1" in name for name in sweep.finished_names] == [True]
    assert sweep.failed.id != sweep.second.id
    assert (sweep.failed.status, sweep.second.status) == (1, 0)


def test_wandb_run_has_project_group_tags_and_flat_config(sweep):
    assert (sweep.second.project, sweep.second.group) == ("harbour", "simulated-scene-fast")
    assert {"baseline", "fold1", "trial"} <= set(sweep.second.tags)
    assert (sweep.second.config["augmentation"], sweep.second.config["recipe_steps"]) == ("baseline", 4)
    assert not any(isinstance(value, dict) or "." in key for key, value in sweep.second.config.items())


def test_wandb_run_prints_no_warning(train):
    train("wandb.mode=offline", "debug=one_batch")
    assert "wandb: WARNING" not in train.output


def test_wandb_run_has_scores_and_images(sweep):
    keys = {key.split(".")[0] for row in sweep.second.history for key in row}
    expected = {f"train/{name}" for name in ("step", "loss", "dice", "learning_rate", "synthetic")}
    expected |= {f"test/{name}" for name in ("miou", "iou/wall", "predictions", "confusion", "seconds")}
    expected |= {"test/objects/wall/recall", "test/false_alarms_per_frame"}
    assert expected <= keys


def test_wandb_resumed_job_continues_its_run(sweep):
    def get_logged_steps(*runs):
        return [int(row["val/step"]) for run in runs for row in run.history if "val/miou" in row]

    assert sweep.resumed.id == sweep.failed.id
    assert get_logged_steps(sweep.failed, sweep.resumed) == get_logged_steps(sweep.second) == [2, 3, 4]


def test_wandb_online_without_key_falls_back_to_offline_and_finishes_after_result(
    train, tmp_path, monkeypatch
):
    login_arguments = []
    result_paths = []
    finish = wandb.Run.finish

    def record_results_and_finish(run, exit_code):
        result_paths.extend(tmp_path.glob("*/result.json"))
        finish(run, exit_code)

    monkeypatch.setattr(wandb, "login", lambda **arguments: login_arguments.append(arguments))
    monkeypatch.setattr(wandb.Run, "finish", record_results_and_finish)
    directory = train("wandb.mode=online", "debug=one_batch")
    assert login_arguments == [{"prompt": False, "verify": False}]
    assert "W&B stays offline" in train.output
    assert list(directory.glob("wandb/offline-run-*"))
    assert result_paths == [directory / "result.json"]


def test_csv_logger_records_validation_curve(train):
    directory = train("logger=csv")
    with (directory / "csv/version_0/metrics.csv").open() as file:
        curve = {int(row["step"]): float(row["val/miou"]) for row in csv.DictReader(file) if row["val/miou"]}
    expected = {entry["step"]: entry["val_miou"] for entry in read_result(directory)["history"]}
    assert curve == pytest.approx(expected)


def test_tensorboard_logger_records_scores_and_images(train):
    directory = train("logger=tensorboard")
    events = EventAccumulator(str(directory / "tensorboard")).Reload()
    assert events.Scalars("test/miou")[0].value == pytest.approx(read_result(directory)["test"]["miou"])
    assert events.Scalars("test/seconds")
    assert {"train/synthetic", "test/confusion"} <= set(events.Tags()["images"])
