"""Installs the built package and runs it outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[1]


def run_process(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def list_modules(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.py")}


@pytest.mark.parametrize("source_kind", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_installed_package_runs_two_job_experiment(source_kind, small_overrides, tmp_path):
    source = f"git+{ROOT.as_uri()}"
    if source_kind == "wheel":
        run_process(find_uv_bin(), "build", "--out-dir", tmp_path, ROOT)  # builds the wheel from the sdist
        source = next(tmp_path.glob("sacup-*.whl"))
    site_directory = tmp_path / "site"
    run_process(
        find_uv_bin(),
        "pip",
        "install",
        "--python",
        sys.executable,
        "--no-deps",
        "--target",
        site_directory,
        source,
    )
    assert list_modules(ROOT / "sacup") <= list_modules(site_directory / "sacup")
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site_directory)}}
    script = "import sacup.conf, sacup.experiments; print(sacup.conf.__file__, sacup.experiments.__file__)"
    assert run_process(sys.executable, "-c", script, **options).count(str(site_directory)) == 2

    sweep = ["experiment=sacup_table4", "data=simulated", "recipe=fast", "fold=0", "cache_dir=cache"]
    settings = ["augmentation.shadow=true", "augmentation.adjust_brightness=true"]
    assert "2 jobs: 2 done." in run_process(
        site_directory / "bin/sacup", "train", *sweep, *settings, *small_overrides, **options
    )
    run_process(site_directory / "bin/sacup", "report", "runs=outputs", **options)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("outputs/*/result.json")]
    assert {result["config"]["augmentation"]["name"] for result in results} == {"baseline", "sacup"}
    assert list(tmp_path.rglob("report.html"))
