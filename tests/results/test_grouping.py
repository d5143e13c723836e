"""Which runs are averaged, compared or listed separately, across releases and config groups."""

import json

import pytest
import yaml

from sacup.results.report import comparison_table

RECIPE = {"recipe.dice": 1.0, "recipe.learning_rate": 0.0025, "recipe.weight_decay": 0.01}
OLD_SETTINGS = RECIPE | {
    "augmentation._target_": "sacup.augment.sacup.SACuP",
    "split._target_": "sacup.data.splits.CrossValidation",
}
NEW_SETTINGS = RECIPE | {
    "augmentation._target_": "sacup.augmentations.copy_paste.sacup.SACuP",
    "split._target_": "sacup.data.splits.KFoldSplitter",
    "split.label_count": None,
    "split.label_selection": "coverage",
    "recipe.shrink": 1,
    "recipe.muon": False,
    "recipe.real_finish": False,
    "trainer._target_": "pytorch_lightning.Trainer",
    "trainer.accelerator": "cpu",
    "trainer.devices": 1,
    "trainer.precision": "auto",
    "trainer.accumulate_grad_batches": 1,
    "callbacks.best_checkpoint": {
        "_target_": "sacup.training.callbacks.BestCheckpoint",
        "monitor": "val/miou",
        "mode": "max",
    },
    "callbacks.last_checkpoint": {"_target_": "sacup.models.checkpointing.ResumeCheckpoint"},
    "logger._target_": "pytorch_lightning.loggers.CSVLogger",
    "loss._target_": "sacup.training.losses.CrossEntropyDiceLoss",
    "loss.dice_weight": 1.0,
    "optimizer.lr": 0.0025,
    "optimizer.weight_decay": 0.01,
    "self_training.rounds": 0,
    "self_training.threshold": 0.9,
}


def read_rows(directory):
    columns, rows = comparison_table(directory)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def test_grouping_equal_runs_of_two_releases_share_one_row(runs):
    runs.add_run("sacup", 20, settings=OLD_SETTINGS)
    runs.add_run("sacup", 40, fold=1, settings=NEW_SETTINGS)
    assert [(row["Method"], row["mIoU"]) for row in read_rows(runs.directory)] == [("sacup", 30)]


def test_grouping_default_config_differs_from_migrated_config_in_no_lightning_group(trained_run, tmp_path):
    result = json.loads((trained_run / "result.json").read_text())
    for fold in (0, 1):
        (tmp_path / str(fold)).mkdir()
        (tmp_path / f"{fold}/result.json").write_text(json.dumps(result))
        result["config"]["fold"] += 1
        for group in ("trainer", "callbacks", "logger", "loss", "optimizer"):
            result["config"].pop(group, None)
    assert [row["Folds"] for row in read_rows(tmp_path)] == [2]


def test_grouping_algorithm_versions_have_own_rows_and_baselines(runs):
    for version, settings in ((1, OLD_SETTINGS), (2, NEW_SETTINGS)):
        version_field = {"algorithm_version": version} if version > 1 else {}
        runs.add_run("baseline", 10 * version, settings=settings, **version_field)
        runs.add_run("sacup", 11 * version, settings=settings, **version_field)
    rows = read_rows(runs.directory)
    assert len({row["Study"] for row in rows}) == 1
    assert [(row["Method"], row["Setup"], row["Difference"]) for row in rows] == [
        ("baseline", "algorithm_version=1", None),
        ("sacup", "algorithm_version=1", 1),
        ("baseline", "algorithm_version=2", None),
        ("sacup", "algorithm_version=2", 2),
    ]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("augmentation._target_", "my_package.SACuP"),
        ("model._target_", "my_package.Model"),
        ("loss._target_", "torch.nn.CrossEntropyLoss"),
        ("loss.dice_weight", 2),
        ("optimizer._target_", "torch.optim.SGD"),
        ("optimizer.lr", 0.1),
        ("trainer.accumulate_grad_batches", 4),
        ("callbacks.early_stopping._target_", "pytorch_lightning.callbacks.EarlyStopping"),
        ("self_training.rounds", 1),
        ("split.label_count", 22),
    ],
)
def test_grouping_result_setting_gives_separate_labelled_row(runs, key, value):
    runs.add_run("sacup", 20, settings=NEW_SETTINGS)
    runs.add_run("sacup", 40, fold=1, settings=NEW_SETTINGS | {key: value})
    labels = {row["mIoU"]: f"{row['Method']} {row['Setup']}".split() for row in read_rows(runs.directory)}
    assert set(labels) == {20, 40}
    assert len(labels[40]) == 2
    assert labels[40][1].endswith(f"{key.partition('.')[2]}={value}")


def test_grouping_custom_class_gets_no_published_score(runs):
    runs.add_run("sacup", 20, settings={"data.name": "marine_debris", "augmentation._target_": "my.SACuP"})
    (row,) = read_rows(runs.directory)
    assert (row["Method"], row["Published"]) == ("sacup _target_=my.SACuP", None)


@pytest.mark.parametrize(
    ("fold_count", "expected"),
    [(4, "folds 1, 2, 3"), (1, ""), (None, "folds 1, 2, 3, unless the data has both a val and a test set")],
)
def test_grouping_predefined_split_with_fold_0_lists_missing_folds(runs, fold_count, expected):
    runs.add_run(
        "sacup", 20, settings={"split.name": "given", "split.folds": 4}, split={"fold_count": fold_count}
    )
    assert read_rows(runs.directory)[0]["Missing"] == expected


def test_grouping_label_count_does_not_widen_interval(runs):
    for fold in range(5):
        for method, miou in (("baseline", 50), ("sacup", 51 + fold)):
            runs.add_run(method, miou, fold)
            runs.add_run(method, miou, fold, settings={"split.label_count": 2}, split={"train": ["a", "b"]})
    full_row, budget_row = (row for row in read_rows(runs.directory) if row["Method"] == "sacup")
    assert budget_row["Low"] == pytest.approx(full_row["Low"])


def test_grouping_unfinished_run_is_found_and_tool_configs_are_ignored(runs, create_report):
    run_directory = runs.add_run("sacup", 20)
    config = yaml.safe_load((run_directory / "config.yaml").read_text())
    for name in (".hydra", "wandb/offline-run-0/files", "../stopped"):
        (run_directory / name).mkdir(parents=True)
        (run_directory / name / "config.yaml").write_text(yaml.safe_dump(config))
    assert create_report().read_column("unfinished-runs", "Directory") == ["stopped"]
