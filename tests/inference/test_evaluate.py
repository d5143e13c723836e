import json
import shutil

import cv2
import numpy as np
import pytest
import torch

from sacup.data.datasets.base import Dataset
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import score_frames
from sacup.models.segmenter import Segmenter


@pytest.fixture(scope="module")
def expected_scores(model_directory, frames):
    predictor = Predictor([Segmenter.load(model_directory)], torch.device("cpu"))
    return score_frames(predictor, frames).summarize()


@pytest.fixture
def evaluate_frames(run_sacup, model_directory, frames, save_image, tmp_path):
    """Save the simulated frames with their object ids reversed, and return the result or None on failure."""

    def run_evaluate(*overrides, classes=frames.classes, transform=lambda image: image, suffix="png"):
        class_ids = np.array([0, *range(len(classes) - 1, 0, -1)], np.uint8)
        root = tmp_path / "data"
        for name, (image, mask) in zip(frames.names, frames, strict=True):
            image = transform(image)
            mask = cv2.resize(class_ids[mask], image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            save_image(root / f"images/copy-{name}.{suffix}", image)
            save_image(root / f"masks/copy-{name}.png", mask)
        (root / "classes.txt").write_text("\n".join(classes[class_id] for class_id in class_ids))
        paths = [f"run={model_directory}", f"data.root={root}", f"output_dir={tmp_path / 'out'}"]
        if run_sacup("evaluate", *paths, *overrides):
            return None
        return json.loads((tmp_path / "out/result.json").read_text())

    return run_evaluate


def test_evaluate_with_other_ids_and_spellings_matches_classes_by_name(
    evaluate_frames, frames, expected_scores
):
    result = evaluate_frames(classes=[name.upper().replace("-", "_") for name in frames.classes])
    assert list(result) == ["format", "evaluated", "classes", "test"]
    assert result["classes"] == list(frames.classes)
    assert result["test"] == expected_scores | {"conditions": {}}
    assert result["test"]["miou"] > 100 / len(frames.classes)
    assert {"objects", "false_alarms_per_frame"} <= result["test"].keys()


def test_evaluate_with_unknown_class_ignores_it_until_renamed(
    evaluate_frames, frames, expected_scores, capsys
):
    *known_classes, last_class = frames.classes
    result = evaluate_frames(classes=[*known_classes, "quay"])
    output = "".join(capsys.readouterr())
    assert "Not known to the run: quay" in output
    assert f"Not in the data: {last_class}" in output
    assert result["evaluated"]["matched"]["quay"] is None
    assert result["test"]["confusion"] == [*expected_scores["confusion"][:-1], [0] * len(frames.classes)]
    expected_miou = np.mean([result["test"]["iou"][name] for name in known_classes])
    assert result["evaluated"]["matched_miou"] == pytest.approx(expected_miou)
    renamed_result = evaluate_frames(f"rename={{quay:{last_class}}}", classes=[*known_classes, "quay"])
    assert renamed_result["test"]["iou"] == expected_scores["iou"]


def test_evaluate_without_shared_class_fails(evaluate_frames, frames, capsys):
    classes = ["background", *(f"kind{index}" for index in range(1, len(frames.classes)))]
    assert evaluate_frames(classes=classes) is None
    assert "rename=" in capsys.readouterr().err


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda image: image.astype(np.uint16) * 16, id="12_bit"),
        pytest.param(lambda image: cv2.applyColorMap(image, cv2.COLORMAP_JET)[..., ::-1], id="jet"),
        pytest.param(lambda image: image.repeat(2, axis=0).repeat(2, axis=1), id="doubled"),
    ],
)
def test_evaluate_with_converted_frames_matches_baseline_score(evaluate_frames, expected_scores, transform):
    assert evaluate_frames(transform=transform)["test"]["miou"] == pytest.approx(
        expected_scores["miou"], abs=2
    )


def test_evaluate_with_dark_frames_fails_until_gain_is_set(evaluate_frames, expected_scores, capsys):
    assert evaluate_frames(transform=lambda image: image // 6) is None
    assert "gain=" in capsys.readouterr().err
    result = evaluate_frames("gain=6", transform=lambda image: (image / 6).round().astype(np.uint8))
    assert result["test"]["miou"] == pytest.approx(expected_scores["miou"], abs=2)


def test_evaluate_with_jpeg_copies_and_no_result_file_reports_overlap(evaluate_frames, capsys):
    evaluation_metadata = evaluate_frames(suffix="jpg")["evaluated"]
    assert (evaluation_metadata["seen"], evaluation_metadata["seen_coverage"]) == (
        {"train": 20, "val": 5},
        "copies",
    )
    assert "20 of these 30 frames" in "".join(capsys.readouterr())


def test_evaluate_without_signatures_uses_hashes_or_reports_unknown(
    evaluate_frames, model_directory, frames, tmp_path, capsys
):
    segmenter = Segmenter.load(model_directory)
    segmenter.profile = None
    segmenter.save(tmp_path / "old")
    assert evaluate_frames(f"run={tmp_path / 'old'}")["evaluated"]["seen"] == {"train": None, "val": None}
    assert "overlap with the training frames is unknown" in "".join(capsys.readouterr())

    hashes = Dataset(frames, ("",) * len(frames)).compute_image_hashes()
    result = {"image_hashes": {"train": hashes[:7], "val": hashes[7:9]}}
    (tmp_path / "old/result.json").write_text(json.dumps(result))
    evaluation_metadata = evaluate_frames(f"run={tmp_path / 'old'}")["evaluated"]
    assert (evaluation_metadata["seen"], evaluation_metadata["seen_coverage"]) == (
        {"train": 7, "val": 2},
        "identical",
    )


def test_evaluate_after_training_counts_its_frames_and_preserves_its_result(run_sacup, trained_run, tmp_path):
    run_directory = shutil.copytree(trained_run, tmp_path / "run")
    result_bytes = (run_directory / "result.json").read_bytes()
    overrides = [f"run={run_directory}", "data=simulated", "data.frames=30", "data.size=[96,64]"]
    assert run_sacup("evaluate", *overrides, f"output_dir={run_directory}") == 1
    assert (run_directory / "result.json").read_bytes() == result_bytes
    assert run_sacup("evaluate", *overrides, f"output_dir={tmp_path / 'out'}") == 0
    split = json.loads(result_bytes)["split"]
    evaluation_metadata = json.loads((tmp_path / "out/result.json").read_text())["evaluated"]
    assert evaluation_metadata["seen"] == {"train": len(split["train"]), "val": len(split["val"])}


def test_evaluate_without_data_reports_missing_setting(run_sacup, model_directory, tmp_path, capsys):
    assert run_sacup("evaluate", f"run={model_directory}", f"output_dir={tmp_path}") == 1
    assert "data.root=" in capsys.readouterr().err
