"""Runs the examples of docs/extending.md as written."""

import re
import shlex
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.training.train_command import TrainCommand, have_equal_weights, interrupt_at_batch, read_result

PAGE_MARKDOWN = (Path(__file__).parents[2] / "docs/extending.md").read_text()
CLASS_ARGUMENTS, KORNIA_ARGUMENTS = map(
    shlex.split, re.findall(r"^sacup train (.*)$", PAGE_MARKDOWN, re.MULTILINE)
)


@pytest.fixture
def train(run_sacup, small_overrides, tmp_path, capfd, monkeypatch):
    for name, source in re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", PAGE_MARKDOWN, re.DOTALL):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return TrainCommand(run_sacup, small_overrides, capfd)


def test_custom_classes_train_resume_and_predict(train, run_sacup, frames):
    directory = train(*CLASS_ARGUMENTS, "logger=csv")
    assert "-speckle-tiny-" in directory.name
    assert read_result(directory)["config"]["augmentation"]["transform"]["deviation"] == 0.1
    header = (directory / "csv/version_0/metrics.csv").read_text().splitlines()[0]
    assert "val/weight_norm" in header
    assert "train/dice" not in header

    with interrupt_at_batch(2):
        train(*CLASS_ARGUMENTS, "output_dir=resumed", status=130)
    assert have_equal_weights(train(*CLASS_ARGUMENTS, "output_dir=resumed"), directory)
    assert not have_equal_weights(train(*CLASS_ARGUMENTS, "augmentation.transform.deviation=0.3"), directory)

    cv2.imwrite("frame.png", frames[0][0])
    assert run_sacup("predict", f"run={directory}", "input=frame.png") == 0
    assert cv2.imread("outputs/predict/masks/frame.png").shape[:2] == frames.sizes[0]


@pytest.mark.slow
def test_custom_network_exports(train, run_sacup):
    assert run_sacup("export", f"run={train(*CLASS_ARGUMENTS)}", "sample.size=[96,64]") == 0
    assert list(Path("outputs/export").glob("*.onnx"))


def test_kornia_sequence_changes_training_samples(train):
    sheets = [
        cv2.imread(str(train(*KORNIA_ARGUMENTS, "model=tiny", *overrides) / "pictures/synthetic.png"))
        for overrides in ([], ["mix.synthetic=0"])
    ]
    assert not np.array_equal(*sheets)
