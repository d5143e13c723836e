"""Pairing of frames with labels in common layouts."""

import unicodedata

import numpy as np
import pytest

from sacup.errors import DatasetError
from tests.data.dataset_files import (
    COLOURS,
    load_directory,
    make_image,
    make_mask,
    make_palette_image,
    make_value_mapper,
    save_image,
    write_dataset,
)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("IMG_{}.PNG", "IMG_{}_mask.png"),
        ("é tank/Images/écho {}.png", unicodedata.normalize("NFD", "é tank/Ground Truth/écho {}.png")),
        ("img/img_{}.png", "gt/mask_{}.png"),
        ("sonar/{}.bmp", "Labels/{}.bmp.png"),
        ("segmentation/a{}.png", "segmentation/a{}-gt.png"),
        ("JPEGImages/{}.png", "SegmentationClass/{}.png"),
    ],
)
def test_pairing_any_naming_matches_and_skips_system_files(tmp_path, image, mask):
    for index in (1, 10, 2):
        save_image(tmp_path / image.format(index), make_image(index))
        save_image(tmp_path / mask.format(index), make_mask(index))
    for system_file in (".DS_Store", "._a.png", "Thumbs.db", "notes.txt"):
        ((tmp_path / image).parent / system_file).write_bytes(b"\0\xff")
    save_image(tmp_path / "__MACOSX" / "x.png", make_image())
    save_image(tmp_path / "SegmentationObject" / "1.png", make_image())
    frames = load_directory(tmp_path).frames
    assert (frames.images.numpy() == [make_image(index) for index in (1, 10, 2)]).all()
    assert (frames.masks.numpy() == [make_mask(index) for index in (1, 10, 2)]).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [("{}/images", "{}/masks"), ("images/{}", "labels/{}"), ("{}_images", "{}Masks"), ("{}", "{}annot")],
)
@pytest.mark.parametrize("subsets", [("train", "val", "test"), ("Training", "Validation", "Testing")])
def test_pairing_subset_directories_give_split_and_unique_names(tmp_path, image, mask, subsets):
    for index, subset in enumerate(subsets):
        save_image(tmp_path / image.format(subset) / "1.png", make_image(index))
        save_image(tmp_path / mask.format(subset) / "1.png", make_mask(index))
    dataset = load_directory(tmp_path)
    assert len(set(dataset.frames.names)) == 3
    for (_, actual), subset in zip(dataset.frames, dataset.subsets, strict=True):
        assert (actual == make_mask(["train", "val", "test"].index(subset))).all()


def test_pairing_voc_lists_give_split(tmp_path):
    write_dataset(tmp_path, [make_mask()] * 3)
    save_image(tmp_path / "images" / "for-another-task.png", make_image())
    subset_lists = {
        "Segmentation/train": "0\n1\n",
        "Segmentation/val": "2",
        "Segmentation/trainval": "0\n1\n2",
        "Main/val": "0",
    }
    for name, file_content in subset_lists.items():
        (tmp_path / "ImageSets" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "ImageSets" / f"{name}.txt").write_text(file_content)
    assert load_directory(tmp_path).subsets == ("train", "train", "val")


def test_pairing_ambiguous_directories_need_settings(tmp_path):
    for subset in ("train", "val"):
        save_image(tmp_path / subset / "A" / "1.png", make_image())
        save_image(tmp_path / subset / "B" / "1.png", make_mask())
    with pytest.raises(DatasetError, match=r"data\.images and data\.labels"):
        load_directory(tmp_path)
    assert load_directory(tmp_path, images="*/A", labels="*/B").subsets == ("train", "val")
    root = write_dataset(tmp_path / "conflicting", [make_mask()])
    save_image(root / "masks_v2" / "0.png", make_mask(4))
    with pytest.raises(DatasetError, match=r"several labels.*data\.labels"):
        load_directory(root)
    assert (load_directory(root, labels="masks_v2").frames[0][1] == make_mask(4)).all()


def test_pairing_unpaired_setting_skips_or_labels_as_background(tmp_path):
    write_dataset(tmp_path, [make_mask()])
    save_image(tmp_path / "images" / "new.png", make_image())
    assert load_directory(tmp_path, unpaired="skip").frames.names == ("0",)
    assert not load_directory(tmp_path, unpaired="background").frames[1][1].any()


def test_pairing_labelme_export_directories_match(tmp_path):
    for seed, name in enumerate(("a_json", "b_json")):
        save_image(tmp_path / name / "img.png", make_image(seed))
        save_image(tmp_path / name / "label.png", make_palette_image(make_mask(seed), COLOURS))
        save_image(tmp_path / name / "label_viz.png", make_image(9))
        (tmp_path / name / "label_names.txt").write_text("_background_\nboat\nplane\n")
    frames = load_directory(tmp_path).frames
    assert frames.classes == ("background", "boat", "plane")
    assert (frames[1][1] == make_mask(1)).all()


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("Train/image/img/f{}.png", "Train/mask/img/f{}.png"),
        ("train_images/img/f{}.png", "train_masks/img/f{}.png"),
        ("images/dive {}é.png", "masks/dive%20{}%C3%A9.png"),
        ("leftImg8bit/train/a/f{}_leftImg8bit.png", "gtFine/train/a/f{}_gtFine_labelIds.png"),
    ],
)
def test_pairing_nested_escaped_and_cityscapes_names_match(tmp_path, image, mask):
    for index in range(2):
        save_image(tmp_path / image.format(index), make_image(index))
        save_image(tmp_path / mask.format(index), make_mask(index))
    assert (load_directory(tmp_path).frames.masks.numpy() == [make_mask(0), make_mask(1)]).all()


def test_pairing_cityscapes_export_uses_named_colours(tmp_path):
    save_image(tmp_path / "imgsFine/leftImg8bit/default/a_leftImg8bit.png", make_image())
    variants = {
        "color": COLOURS[make_mask()],
        "labelIds": make_mask(),
        "instanceIds": 1000 * make_mask().astype(np.uint16),
    }
    for variant, mask in variants.items():
        save_image(tmp_path / f"gtFine/default/a_gtFine_{variant}.png", mask)
    assert (load_directory(tmp_path).frames[0][1] == make_mask()).all()
    (tmp_path / "label_colors.txt").write_text("51 221 255 plane\n0 0 0 background\n250 50 83 boat")
    frames = load_directory(tmp_path).frames
    assert frames.classes == ("background", "plane", "boat")
    assert (frames[0][1] == make_value_mapper(0, 2, 1)(make_mask())).all()


@pytest.mark.parametrize("line", ["{}/0", "./JPEGImages/{}/0.png", "{}\\0"])
def test_pairing_lists_with_subdirectories_give_split(tmp_path, line):
    (tmp_path / "ImageSets").mkdir()
    for index, subset in enumerate(["train", "val", "test", ""]):
        save_image(tmp_path / f"JPEGImages/d{index}/0.png", make_image(index))
        save_image(tmp_path / f"SegmentationClass/d{index}/0.png", make_mask(index))
        if subset:
            (tmp_path / "ImageSets" / f"{subset}.txt").write_text(line.format(f"d{index}"))
    assert load_directory(tmp_path).subsets == ("train", "val", "test", "")
    (tmp_path / "ImageSets" / "val.txt").write_text(line.format("d0"))
    with pytest.raises(DatasetError, match="also in the train list"):
        load_directory(tmp_path)
