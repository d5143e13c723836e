import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from sacup import metrics
from sacup.data.frame_streams import read_frame_metadata
from sacup.errors import SacupError
from sacup.inference.predictor import Predictor
from sacup.io.cache import Cache
from sacup.models.segmenter import Segmenter

CPU = torch.device("cpu")


@pytest.fixture
def input_directory(frames, save_image, tmp_path):
    for index in range(3):
        save_image(tmp_path / "in" / f"{index}.png", frames[index][0])
    return tmp_path / "in"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run_predict(run_sacup, model_directory, output_directory):
    return lambda source, *overrides: run_sacup(
        "predict", f"run={model_directory}", f"input={source}", f"output_dir={output_directory}", *overrides
    )


@pytest.fixture
def read_mask(output_directory):
    return lambda name: np.array(Image.open(output_directory / "masks" / f"{name}.png"))


def read_records(directory):
    return [json.loads(line) for line in (directory / "objects.jsonl").read_text().splitlines()]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_video(path, images):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, images[0].shape[::-1], False)
    for image in images:
        writer.write(image)
    writer.release()
    return path


def test_predict_on_test_frames_reproduces_training_score(
    run_predict, read_mask, trained_run, frames, save_image, tmp_path
):
    result = json.loads((trained_run / "result.json").read_text())
    test_frames = {name: frames[frames.names.index(name)] for name in result["split"]["test"]}
    for name, (image, _) in test_frames.items():
        save_image(tmp_path / "in" / f"{name}.png", image)
    assert run_predict(tmp_path / "in", f"run={trained_run}") == 0
    confusion = sum(
        metrics.compute_confusion(torch.tensor(read_mask(name)), torch.tensor(mask), len(frames.classes))
        for name, (_, mask) in test_frames.items()
    )
    miou = metrics.compute_scores(confusion, frames.classes)["miou"]
    assert miou == pytest.approx(result["test"]["miou"], abs=0.01)


def test_predict_writes_objects_consistent_with_masks(
    run_predict, read_mask, input_directory, output_directory, frames
):
    assert run_predict(input_directory, "range=2.2", "min_area=1") == 0
    records = read_records(output_directory)
    assert (output_directory / "classes.txt").read_text().split() == list(frames.classes)
    assert [record["name"] for record in records] == ["0", "1", "2"]
    assert any(record["objects"] for record in records)
    assert not (output_directory / "contacts.csv").exists()
    for record in records:
        overlay = Image.open(output_directory / "overlays" / f"{record['name']}.jpg")
        assert overlay.width == 64
        assert overlay.height > 96
        areas = np.zeros(len(frames.classes), int)
        for detection in record["objects"]:
            areas[frames.classes.index(detection["class"])] += detection["area"]
            assert 0 < detection["range_metres"] < 2.3
            assert 0 < detection["confidence"] <= 1
        assert np.array_equal(
            areas[1:], np.bincount(read_mask(record["name"]).ravel(), minlength=len(areas))[1:]
        )


@pytest.mark.parametrize("size", [(275, 800), (1, 1), (40, 3000)])
def test_predict_at_any_size_writes_mask_of_that_size(
    run_predict, read_mask, frames, save_image, tmp_path, size
):
    assert run_predict(save_image(tmp_path / "a.png", np.resize(frames[0][0], size)), "overlays=false") == 0
    assert read_mask("a").shape == size
    assert not (tmp_path / "out/overlays").exists()


def test_predict_with_colliding_stems_writes_distinct_masks(
    run_predict, read_mask, frames, save_image, tmp_path
):
    file_names = ["a/x.png", "b/x.png", "y.png", "y.bmp", "y.bmp.tif", "é 1.5.PNG", "clip/000000.png"]
    for index, name in enumerate(file_names):
        save_image(tmp_path / "in" / name, frames[index][0][: 90 - index].copy())
    write_video(tmp_path / "in" / "clip.avi", [frames[0][0]])
    for name in (".DS_Store", "._y.png", "Thumbs.db", "notes.txt"):
        (tmp_path / "in" / name).write_text("not an image")
    assert run_predict(tmp_path / "in") == 0
    names = ["a/x", "b/x", "y.png", "y.bmp", "y.bmp.tif", "é 1.5", "clip/000000", "clip.avi/000000"]
    assert [len(read_mask(name)) for name in names] == [*range(90, 83, -1), 96]
    assert len(read_records(tmp_path / "out")) == len(read_files(tmp_path / "out/masks")) == len(names)


@pytest.mark.parametrize("white_level", [255, 4095, 65535])
def test_predict_with_any_bit_depth_or_color_map_writes_equal_masks(
    run_predict, read_mask, model_directory, frames, save_image, tmp_path, white_level
):
    segmenter = Segmenter.load(model_directory)
    segmenter.white_level = white_level
    segmenter.save(tmp_path / "run")
    image = frames[0][0]
    variants = {
        "grey.png": image,
        "rgb.bmp": np.dstack([image] * 3),
        "turbo.png": cv2.applyColorMap(image, cv2.COLORMAP_TURBO)[..., ::-1],
        "12_bit/a.tif": image.astype(np.uint16) * 16,
        "16_bit/a.png": image.astype(np.uint16) * 257,
        "float/a.tif": image.astype(np.float32) / 255,
    }
    for name, pixels in variants.items():
        save_image(tmp_path / "in" / name, pixels)
    assert run_predict(tmp_path / "in", f"run={tmp_path / 'run'}") == 0
    assert read_mask("grey").any()
    assert all(np.array_equal(read_mask(name[:-4]), read_mask("grey")) for name in variants)


def test_predict_with_other_range_resamples_to_training_scale(
    run_predict, read_mask, model_directory, frames, save_image, tmp_path
):
    segmenter = Segmenter.load(model_directory)
    layouts = tuple(layout._replace(metres_per_pixel=0.02) for layout in segmenter.profile.layouts)
    segmenter.profile = replace(segmenter.profile, layouts=layouts)
    segmenter.save(tmp_path / "run")
    path = save_image(tmp_path / "a.png", frames[0][0].repeat(2, axis=0).repeat(2, axis=1))
    # 192 rows that span 1.92 m have half the training frames' metres per pixel.
    assert run_predict(path, f"run={tmp_path / 'run'}", "geometry=up", "range=1.92") == 0
    expected = Predictor([segmenter], CPU).predict_labels(frames.images[:1])[0].numpy()
    assert np.array_equal(read_mask("a"), expected.repeat(2, axis=0).repeat(2, axis=1))


def test_predict_on_video_writes_masks_contacts_and_video(
    run_predict, read_mask, model_directory, frames, tmp_path, output_directory
):
    images = frames.images[[0] * 5 + [1]]
    assert run_predict(write_video(tmp_path / "dive é.avi", images.numpy()), "video=true", "min_area=4") == 0
    expected = Predictor([Segmenter.load(model_directory)], CPU).predict_labels(images)
    assert np.array_equal([read_mask(f"dive é/{index:06d}") for index in range(6)], expected)
    records = read_records(output_directory)
    assert [record["seconds"] for record in records] == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    with (output_directory / "contacts.csv").open(encoding="utf-8-sig") as file:
        contact_count = len(list(csv.DictReader(file)))
    assert 1 <= contact_count <= len(records[0]["objects"]) + len(records[-1]["objects"])
    video = cv2.VideoCapture(str(output_directory / "videos/dive é.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 6


@pytest.mark.parametrize("annotation_format", ["labelme", "coco", "cvat", "yolo"])
def test_predict_with_annotations_writes_readable_data_set(
    run_predict, create_group, input_directory, output_directory, annotation_format
):
    for name in ("0.png", "1.png", "1.png"):
        assert run_predict(input_directory / name, f"annotations={annotation_format}", "range=2.2") == 0
    metadata = read_frame_metadata(output_directory)
    assert {name: frame.max_range_metres for name, frame in metadata.items()} == {"0": 2.2, "1": 2.2}
    dataset = create_group("data", "data=folder", f"data.root={output_directory}").load(Cache())
    assert dataset.frames.pixel_counts[dataset.frames.names.index("1"), 1:].sum() > 0
    with pytest.raises(SacupError, match="pre-label"):
        dataset.require_ground_truth("score a model")


def test_predict_with_two_workers_preserves_order_and_thread_count(
    run_predict, read_mask, frames, save_image, tmp_path
):
    names = [f"{index:02d}" for index in range(12)]
    for index, name in enumerate(names):
        save_image(tmp_path / "in" / f"{name}.png", frames[index][0][index:])
    thread_count = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert run_predict(tmp_path / "in") == 0
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(thread_count)
    assert [record["name"] for record in read_records(tmp_path / "out")] == names
    assert [len(read_mask(name)) for name in names] == list(range(96, 84, -1))


def test_predict_with_corrupt_files_reports_them_and_predicts_others(
    run_predict, input_directory, output_directory, frames, capsys
):
    (input_directory / "1.png").write_bytes((input_directory / "1.png").read_bytes()[:300])
    (input_directory / "empty.mp4").touch()
    video_path = write_video(input_directory / "cut.avi", frames.images.numpy())
    video_path.write_bytes(video_path.read_bytes()[: video_path.stat().st_size // 2])
    assert run_predict(input_directory) == 1
    error = capsys.readouterr().err
    assert all(name in error for name in ("1.png", "empty.mp4", "cut.avi"))
    assert "Traceback" not in error
    names = [record["name"] for record in read_records(output_directory)]
    assert names[:4] == ["0", "2", "cut/000000", "cut/000001"]
    expected = read_files(output_directory)
    assert run_predict(input_directory / "1.png") == 1
    assert read_files(output_directory) == expected


def test_predict_rerun_overwrites_generated_files_but_not_edited_mask(
    run_predict, input_directory, output_directory, save_image, capsys
):
    assert run_predict(input_directory) == 0
    assert run_predict(input_directory, "min_area=1") == 0
    corrected_path = save_image(output_directory / "masks/2.png", np.ones((96, 64), np.uint8))
    expected = read_files(output_directory)
    assert run_predict(input_directory) == 1
    assert str(corrected_path) in capsys.readouterr().err
    assert read_files(output_directory) == expected


def test_predict_never_overwrites_inputs_or_labels(run_predict, input_directory, output_directory, tmp_path):
    assert run_predict(input_directory) == 0
    shutil.copytree(input_directory, tmp_path / "masks")
    expected = read_files(tmp_path)
    assert run_predict(output_directory / "masks") == 1
    for directory in (tmp_path, input_directory, input_directory / "predicted"):
        assert run_predict(input_directory, f"output_dir={directory}") == 1
    assert read_files(tmp_path) == expected


def test_predict_with_list_or_directory_of_runs_averages_them(
    run_predict,
    read_mask,
    model_directory,
    permuted_model_directory,
    input_directory,
    frames,
    tmp_path,
    capsys,
):
    runs = [
        shutil.copytree(run, tmp_path / "runs" / run.name)
        for run in (model_directory, permuted_model_directory)
    ]
    (tmp_path / "runs/unfinished").mkdir()
    (tmp_path / "runs/unfinished/config.yaml").touch()
    expected = Predictor([Segmenter.load(run) for run in runs], CPU).predict_labels(frames.images[:3])
    for run_setting in (f"[{runs[0]},{runs[1]}]", tmp_path / "runs"):
        assert run_predict(input_directory, f"run={run_setting}") == 0
        output = "".join(capsys.readouterr())
        assert all(substring in output for substring in ("Averaging 2 runs", *map(str, runs)))
        assert np.array_equal([read_mask(index) for index in range(3)], expected)
    assert "unfinished" in output


def test_predict_with_runs_of_different_classes_fails(
    run_predict, model_directory, input_directory, tmp_path, capsys
):
    segmenter = Segmenter.load(model_directory)
    segmenter.classes = (*segmenter.classes[:-1], "anchor")
    segmenter.save(tmp_path / "other")
    assert run_predict(input_directory, f"run=[{model_directory},{tmp_path / 'other'}]") == 1
    assert "anchor" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "override",
    [
        *("run=nowhere", "run=[]", "input=nowhere", "range=-1", "geometry=north", "overlays=no"),
        *("scale=0", "color_map=sepia", "annotations=voc"),
    ],
)
def test_predict_with_invalid_setting_reports_its_key(
    run_predict, input_directory, output_directory, capsys, override
):
    assert run_predict(input_directory, override) == 1
    error = capsys.readouterr().err
    assert override.split("=")[0] in error
    assert "Traceback" not in error
    assert not output_directory.exists()
