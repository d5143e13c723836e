"""Generated and supplied synthetic frames."""

import json

import cv2
import pytest

from sacup.data.frames import IGNORE
from sacup.data.readers.provenance import mark_generated_png
from sacup.errors import DatasetError
from tests.data.dataset_files import (
    load_directory,
    make_image,
    make_mask,
    make_value_mapper,
    save_image,
    write_dataset,
)


def test_provenance_generated_set_round_trips(tmp_path):
    mask = make_mask()
    mask[40:] = IGNORE
    write_dataset(tmp_path, [mask])
    names = ("background", "=1+1", "<b>x</b>", "never drawn")
    (tmp_path / "classes.txt").write_text("\n".join(names))
    (tmp_path / "provenance.jsonl").write_text(json.dumps({"name": "0", "sources": ["a"], "objects": []}))
    save_image(tmp_path / "contact-sheet.png", make_image())
    frames = load_directory(tmp_path).frames
    assert (frames.names, frames.classes) == (("0",), names)
    assert (frames[0][1] == mask).all()


def test_supplied_frames_use_real_classes_and_stay_separate(tmp_path):
    root = write_dataset(tmp_path, [make_value_mapper(0, 206, 210)(make_mask())])
    write_dataset(root / "supplied", [make_value_mapper(0, 0, 210)(make_mask())])
    dataset = load_directory(root, synthetic=root / "supplied")
    assert len(dataset.frames) == 1
    assert (dataset.supplied.frames[0][1] == make_value_mapper(0, 0, 2)(make_mask())).all()
    write_dataset(root / "supplied", [make_mask()])
    (root / "supplied" / "classes.txt").write_text("background\nclass-210\nclass-206")
    (root / "supplied" / "provenance.jsonl").write_text(
        '{"name": "0", "sources": ["0", "7"], "condition": "sea"}\n'
    )
    supplied = load_directory(root, synthetic=root / "supplied").supplied
    assert (supplied.frames[0][1] == make_value_mapper(0, 2, 1)(make_mask())).all()
    assert (supplied.sources, supplied.frames.conditions) == ((("0", "7"),), ("sea",))
    (root / "supplied" / "provenance.jsonl").write_text("")
    with pytest.raises(DatasetError, match="no line for 1 frames"):
        load_directory(root, synthetic=root / "supplied")


def write_generated_set(directory, frame_count=2):
    names = [f"synthetic-{index:06d}" for index in range(frame_count)]
    for index, name in enumerate(names):
        for subdirectory, pixels in (("images", make_image(50 + index)), ("masks", make_mask(index))):
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            png_bytes = cv2.imencode(".png", pixels)[1].tobytes()
            (directory / subdirectory / f"{name}.png").write_bytes(mark_generated_png(png_bytes))
    save_image(directory / "contact-sheet.png", make_image())
    (directory / "classes.txt").write_text("background\nobject\nclass-2\n")
    (directory / "provenance.jsonl").write_text(
        "\n".join(json.dumps({"name": name, "sources": ["0"]}) for name in names)
    )
    return directory


@pytest.mark.parametrize("settings", [{}, {"images": "**/images", "labels": "**/masks"}])
@pytest.mark.parametrize("destination", ["extra", "test/more", ".", "renamed"])
def test_generated_frames_under_root_are_supplied_only(tmp_path, destination, settings):
    root = write_dataset(tmp_path / "data", [make_mask()] * 2)
    if destination == "renamed":
        for path in write_generated_set(tmp_path / "generated").glob("*/*.png"):
            path.rename(root / path.parent.name / path.name.replace("synthetic", "dive"))
    else:
        write_generated_set(root / destination)
    dataset = load_directory(root, **settings)
    assert dataset.frames.names == ("0", "1")
    assert not dataset.generated
    assert dataset.unlabeled is None
    assert (dataset.supplied.frames.masks.numpy() == [make_mask(0), make_mask(1)]).all()
    assert dataset.supplied.sources == (() if destination == "renamed" else ("0",),) * 2


def test_generated_set_alone_is_flagged(tmp_path):
    dataset = load_directory(write_generated_set(tmp_path))
    assert dataset.generated
    assert len(dataset.frames) == 2
    with pytest.raises(DatasetError, match="sacup generate"):
        dataset.require_ground_truth("test a model")


def test_generated_images_without_masks_are_not_unlabeled(tmp_path):
    write_dataset(tmp_path, [make_mask()])
    save_image(tmp_path / "images" / "synthetic-000003.jpg", make_image(3))
    assert load_directory(tmp_path).unlabeled is None
