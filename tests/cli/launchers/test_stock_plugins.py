"""Hydra's own launchers and sweepers."""

import json
import subprocess
import sys

import pytest
import yaml


@pytest.mark.parametrize(
    "launcher_overrides",
    [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]],
    ids=["joblib", "submitit_local"],
)
@pytest.mark.parametrize("command", ["report", pytest.param("train", marks=pytest.mark.slow)])
def test_stock_launcher_runs_jobs_and_reports_failure(
    command, launcher_overrides, small_overrides, trained_run, cache_dir, empty_cwd
):
    overrides = (
        [*small_overrides, "fold=0,9"] if command == "train" else [f"runs={trained_run.parent}", "worst=1,-2"]
    )
    arguments = [command, "-m", *overrides, *launcher_overrides, "output_dir=out", f"cache_dir={cache_dir}"]
    process = subprocess.run([sys.executable, "-m", "sacup", *arguments], capture_output=True, text=True)
    assert process.returncode == 1
    assert ("Failed: fold=9\n" if command == "train" else "Failed: worst=-2\n") in process.stderr
    assert "Traceback" not in process.stderr
    assert len(list(empty_cwd.glob("out/*/result.json" if command == "train" else "out/*/report.html"))) == 1
    assert [path.name for path in empty_cwd.iterdir()] == ["out"]


def test_optuna_maximizes_validation_miou(run_sacup, small_overrides, empty_cwd):
    sweeper_overrides = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.sampler.seed=0"]
    search_space = "split.seed=int(interval(0,1000))"  # short runs differ in score only if their folds do
    arguments = [
        "-m",
        *small_overrides,
        "augmentation=baseline",
        *sweeper_overrides,
        search_space,
        "output_dir=été",
    ]
    for _ in range(2):  # the second study reads the scores of the finished runs
        assert run_sacup("train", *arguments) == 0
        study_path = empty_cwd / "été/optimization_results.yaml"
        study = yaml.safe_load(study_path.read_text())
        study_path.unlink()
        results = [json.loads(path.read_text()) for path in empty_cwd.glob("été/*/result.json")]
        assert len({result["val"]["miou"] for result in results}) == len(results) == 2
        best_result = max(results, key=lambda result: result["val"]["miou"])
        assert study["best_value"] == pytest.approx(best_result["val"]["miou"])
        assert study["best_params"] == {"split.seed": best_result["config"]["split"]["seed"]}


def test_basic_sweeper_and_launcher_run_jobs(record_configs):
    configs = record_configs("train", "-m", "hydra/sweeper=basic", "hydra/launcher=basic", "fold=0,1")
    assert [config["fold"] for config in configs] == [0, 1]
    assert not record_configs("train", "-m", "hydra/launcher=basic", "fold=0,1", "launch.dry_run=true")
