"""The W&B workspace, checked against the metrics that an offline training run logs."""

import json
import subprocess
import sys

import pytest

from sacup.results.run_results import Job
from sacup.results.wandb_dashboard import select_group_columns


def read_offline_records(directory):
    (offline_run,) = directory.rglob("wandb/offline-run-*")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(offline_run)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return [json.loads(line) for line in output.splitlines()]


def get_panel_metrics(panel):
    if "panel2Config" in panel:
        return [panel["panel2Config"]["exp"]["fromOp"]["inputs"]["key"]["val"]]
    return panel.get("mediaKeys") or [*panel["metrics"], *filter(None, [panel.get("xAxis")])]


@pytest.fixture(scope="module")
def runs_directory(run_sacup, small_overrides, tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    assert (
        run_sacup(
            "train",
            *small_overrides,
            "augmentation=baseline",
            "wandb.mode=offline",
            f"output_dir={directory}",
        )
        == 0
    )
    return directory


def test_dashboard_panels_reference_logged_metrics(run_sacup, runs_directory, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_DATA_DIR", str(tmp_path))
    assert run_sacup("dashboard", f"runs={runs_directory}", f"output_dir={tmp_path}") == 0
    output = capsys.readouterr().out
    assert "wandb.mode=online" in output
    assert f"wandb sync {runs_directory}/*/wandb/offline-run-*" in output

    records = read_offline_records(runs_directory) + read_offline_records(tmp_path)
    history = [record["history"]["item"] for record in records if record["type"] == "history"]
    logged_metrics = {key.split(".")[0] for row in history for key in row}
    workspace = json.loads((tmp_path / "workspace.json").read_text())["section"]
    sections = workspace["panelBankConfig"]["sections"]
    panels = [panel["config"] for section in sections for panel in section["panels"]]
    assert len(panels) > 15
    assert {metric for panel in panels for metric in get_panel_metrics(panel)} <= logged_metrics

    table = json.loads(next(tmp_path.glob("wandb/offline-run-*/files/media/table/*.json")).read_text())
    (row,) = (dict(zip(table["columns"], row, strict=True)) for row in table["data"])
    result = json.loads(next(runs_directory.glob("*/result.json")).read_text())
    assert row["mIoU"] == pytest.approx(result["test"]["miou"])


def test_dashboard_online_without_login_fails_and_keeps_workspace(
    run_sacup, runs_directory, tmp_path, monkeypatch, capsys
):
    import wandb

    login_calls = []
    monkeypatch.setattr(wandb, "login", lambda **arguments: login_calls.append(arguments))
    assert (
        run_sacup("dashboard", f"runs={runs_directory}", f"output_dir={tmp_path}", "wandb.mode=online") == 1
    )
    assert login_calls == [{"prompt": False}]
    assert "wandb login" in capsys.readouterr().err
    assert (tmp_path / "workspace.json").exists()


def test_group_columns_separate_runs_that_differ_in_settings_other_than_fold_and_seed(tmp_path):
    def create_job(fold, synthetic, **augmentation):
        config = {"fold": fold, "seed": fold, "mix": {"synthetic": synthetic}, "augmentation": augmentation}
        return Job(tmp_path, config)

    jobs = [create_job(fold, 0, name="baseline") for fold in (0, 1)]
    jobs += [create_job(0, 1, name="sacup", shadow=shadow, tries=16) for shadow in (True, False)]
    assert select_group_columns(jobs) == ["augmentation", "augmentation_shadow"]
