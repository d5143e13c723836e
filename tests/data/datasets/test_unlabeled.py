"""Unlabelled frames, in `data.root` and from `data.unlabeled`."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from sacup.data.datasets import unlabeled
from sacup.data.frames import IGNORE
from sacup.data.recordings.metadata import StreamedFrame, serialize_frame
from sacup.errors import ConfigError, DatasetError
from sacup.io.cache import Cache
from sacup.sonar.geometry import Fan
from tests.data.dataset_files import SIZE, load_directory, make_image, make_mask, save_image, write_dataset

YOLO_LINE = "0 0.1 0.1 0.5 0.1 0.5 0.5"
LABELME = {"shapes": [{"label": "boat", "points": [[5, 5], [30, 5], [30, 30]]}]}


def write_images(directory, indices):
    for index in indices:
        save_image(directory / f"{index:03d}.png", make_image(index))
    return directory


def write_labels(root, label_format, indices):
    names = [f"{index:03d}" for index in indices]
    (root / "labels").mkdir(exist_ok=True)
    for name in names:
        if label_format == "masks":
            save_image(root / "labels" / f"{name}.png", make_mask())
        elif label_format == "yolo":
            (root / "labels" / f"{name}.txt").write_text(YOLO_LINE)
        elif label_format == "labelme":
            (root / "images" / f"{name}.json").write_text(json.dumps(LABELME))
    if label_format == "coco":
        content = {
            "images": [{"id": name, "file_name": f"{name}.png"} for name in names],
            "categories": [{"id": 1, "name": "boat"}],
            "annotations": [
                {"image_id": name, "category_id": 1, "segmentation": [[5, 5, 30, 5, 30, 30]]}
                for name in names[:3]
            ],
        }
        (root / "labels" / "instances.json").write_text(json.dumps(content))


def write_video(path, frame_count):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"FFV1"), 10, SIZE[::-1], isColor=False)
    for index in range(frame_count):
        writer.write(make_image(1000 + index))
    writer.release()
    return path


@pytest.mark.parametrize("label_format", ["masks", "labelme", "coco", "yolo"])
def test_unlabeled_partly_labeled_directory_loads_without_settings(tmp_path, label_format):
    write_images(tmp_path / "images", range(10))
    write_labels(tmp_path, label_format, range(3))
    save_image(tmp_path / "contact-sheet.png", make_image(99))
    dataset = load_directory(tmp_path)
    assert dataset.frames.names == ("000", "001", "002")
    assert dataset.unlabeled.names == tuple(f"{index:03d}" for index in range(3, 10))
    assert (dataset.unlabeled[0][0] == make_image(3)).all()
    assert (dataset.unlabeled.masks == IGNORE).all()
    assert dataset.unlabeled.classes == dataset.frames.classes
    assert dataset.unlabeled.pixel_counts.shape == (7, len(dataset.frames.classes))
    assert "7 frames have no label and count as unlabelled" in " ".join(dataset.notes)


@pytest.mark.parametrize(
    ("label_format", "unpaired", "labeled_count", "unlabeled_count"),
    [
        ("yolo", "auto", 10, 0),
        ("yolo", "unlabeled", 8, 2),
        ("masks", "background", 10, 0),
        ("masks", "skip", 8, 0),
        ("coco", "auto", 3, 7),
        ("coco", "background", 10, 0),
        ("coco", "skip", 3, 0),
        ("coco", "unlabeled", 3, 7),
    ],
)
def test_unlabeled_format_convention_and_setting_decide_empty_frames(
    tmp_path, label_format, unpaired, labeled_count, unlabeled_count
):
    write_images(tmp_path / "images", range(10))
    write_labels(tmp_path, label_format, range(8))
    dataset = load_directory(tmp_path, unpaired=unpaired)
    assert len(dataset.frames) == labeled_count
    assert len(dataset.unlabeled or ()) == unlabeled_count


@pytest.mark.parametrize(("annotated_count", "expected_count"), [(1, 1), (4, 4), (5, 10), (9, 10)])
def test_unlabeled_cvat_records_without_shapes_are_empty_only_if_half_have_shapes(
    tmp_path, annotated_count, expected_count
):
    write_images(tmp_path / "images", range(10))
    polygon = '<polygon label="boat" points="5,5;30,5;30,30"/>'
    records = "".join(
        f'<image name="{index:03d}.png" height="{SIZE[0]}" width="{SIZE[1]}">'
        f"{polygon if index < annotated_count else ''}</image>"
        for index in range(10)
    )
    (tmp_path / "annotations.xml").write_text(f"<annotations>{records}</annotations>")
    dataset = load_directory(tmp_path)
    assert len(dataset.frames) == expected_count
    assert len(dataset.unlabeled or ()) == 10 - expected_count
    setting = "data.unpaired=" + ("unlabeled" if expected_count == 10 else "background")
    assert any(
        note.startswith(f"{10 - annotated_count} frames") and setting in note for note in dataset.notes
    )


def test_unlabeled_misnamed_label_raises(tmp_path):
    write_images(tmp_path / "images", range(3))
    write_labels(tmp_path, "masks", [0, 1, 7])
    with pytest.raises(DatasetError, match=r"(?s)007\.png has no frame.*002\.png"):
        load_directory(tmp_path)


def test_unlabeled_frames_keep_subset_and_condition(tmp_path):
    write_dataset(tmp_path / "train" / "pool", [make_mask()])
    write_images(tmp_path / "train" / "pool" / "images", [5])
    write_images(tmp_path / "test" / "sea" / "images", [6])
    write_images(tmp_path / "unlabelled", [7])
    dataset = load_directory(tmp_path, conditions=["pool", "sea"])
    actual = zip(
        dataset.unlabeled.names, dataset.unlabeled_subsets, dataset.unlabeled.conditions, strict=True
    )
    assert sorted(actual) == [("005", "train", "pool"), ("006", "test", "sea"), ("007", "", "")]


def test_unlabeled_setting_skips_masks_copies_and_generated_frames(tmp_path):
    root = write_dataset(tmp_path / "data", [make_mask()] * 2)
    unlabeled_directory = write_dataset(tmp_path / "pool", [make_mask()] * 3)
    save_image(unlabeled_directory / "images" / "copy.png", make_image(2))
    save_image(unlabeled_directory / "images" / "synthetic-000001.png", make_image(8))
    save_image(tmp_path / "more" / "0.png", make_image(9))
    frames = load_directory(root, unlabeled=unlabeled_directory).unlabeled
    assert (frames.images.numpy() == [make_image(2)]).all()
    assert load_directory(root, unlabeled=tmp_path / "more").unlabeled.names[0] not in ("0", "1")
    with pytest.raises(ConfigError, match=r"data\.unlabeled=.*does not exist"):
        load_directory(root, unlabeled=tmp_path / "typo")


def test_unlabeled_video_over_limit_is_sampled_evenly(tmp_path, monkeypatch):
    root = write_dataset(tmp_path / "data", [make_mask()])
    video = write_video(tmp_path / "dive.mkv", 100)
    dataset = load_directory(root, unlabeled=video, max_unlabeled=8)
    indices = [int(name.removeprefix("dive-")) for name in dataset.unlabeled.names]
    assert len(indices) == 8
    assert indices[0] == 0
    assert np.diff([*indices, 99]).max() <= 2 * 100 / 8
    assert (dataset.unlabeled.images.numpy() == [make_image(1000 + index) for index in indices]).all()
    assert "8 evenly spaced unlabelled frames of 100" in " ".join(dataset.notes)
    monkeypatch.setattr(unlabeled, "MAX_UNLABELED_PIXELS", 5 * SIZE[0] * SIZE[1])
    assert len(load_directory(root, unlabeled=video).unlabeled) == 5


def test_unlabeled_cache_key_depends_on_content_only(tmp_path):
    cache = tmp_path / "cache"
    root = write_dataset(tmp_path / "data", [make_mask()])
    unlabeled_directory = write_images(tmp_path / "pool", [5, 6])
    load_directory(root, cache, unlabeled=unlabeled_directory)
    load_directory(root, cache, unlabeled=shutil.copytree(unlabeled_directory, tmp_path / "moved"))
    assert len(list(cache.glob("unlabeled-*.pt"))) == 1
    save_image(unlabeled_directory / "005.png", make_image(7))
    assert (load_directory(root, cache, unlabeled=unlabeled_directory).unlabeled[0][0] == make_image(7)).all()


def test_unlabeled_damaged_image_raises_with_path(tmp_path):
    write_dataset(tmp_path, [make_mask()])
    (tmp_path / "images" / "damaged.png").write_bytes(b"")
    with pytest.raises(DatasetError, match=r"damaged\.png cannot be read"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, exclude=["damaged"]).unlabeled is None


def test_unlabeled_override_applies_to_simulated_data(tmp_path, create_group):
    unlabeled_directory = write_images(tmp_path / "pool", [5, 6])
    overrides = [
        "data.frames=2",
        "data.size=[48,64]",
        f"data.unlabeled={unlabeled_directory}",
        "data.metres_per_pixel=0.02",
    ]
    assert create_group("data", *overrides).load(Cache()).unlabeled.metres_per_pixel == (0.02, 0.02)


def test_frame_metadata_replaces_fitted_geometry(tmp_path):
    root = write_dataset(tmp_path / "data", [make_mask()])
    save_image(root / "images" / "1.png", make_image(1))
    fan = Fan((60.0, 31.5), 0.0, 1.0, 10.0, 60.0)
    load_directory(root, tmp_path / "cache")
    frames = [StreamedFrame(name, Path("dive.aris"), make_image(), 0, fan, 0.01) for name in "01"]
    (root / "frames.jsonl").write_text("\n".join(map(serialize_frame, frames)))
    dataset = load_directory(root, tmp_path / "cache")
    assert dataset.frames.geometry == dataset.unlabeled.geometry == (fan,)
    assert dataset.frames.metres_per_pixel == dataset.unlabeled.metres_per_pixel == (0.01,)
    save_image(root / "images" / "1.png", make_image(1, (24, 32)))
    with pytest.raises(DatasetError, match=r"frames\.jsonl records"):
        load_directory(root)


def test_unlabeled_unknown_format_lists_supported_formats(tmp_path, create_group):
    (tmp_path / "survey.s7k").write_bytes(b"unknown" * 99)
    config = create_group(
        "data", "data.frames=2", "data.size=[48,64]", f"data.unlabeled={tmp_path}/survey.s7k"
    )
    with pytest.raises(DatasetError, match=r"unsupported format.*XTF"):
        config.load(Cache())
