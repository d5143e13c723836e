"""Layouts with one directory of binary masks per class."""

import pytest

from sacup.errors import DatasetError
from tests.data.dataset_files import load_directory, make_image, make_mask, save_image


@pytest.mark.parametrize("pattern", ["masks/{}", "masks/{}/train", "{}_masks", "Masks-{}"])
def test_class_directories_merge_into_one_mask(tmp_path, pattern):
    expected = [make_mask(0), make_mask(1, 2)]
    for index, mask in enumerate(expected):
        save_image(tmp_path / "images" / f"{index}.png", make_image(index))
        for class_id, name in enumerate(["boat", "sunken plane"], 1):
            if (mask == class_id).any():
                save_image(tmp_path / pattern.format(name) / f"{index}.png", mask == class_id)
    frames = load_directory(tmp_path).frames
    assert frames.classes == ("background", "boat", "sunken plane")
    assert (frames.masks.numpy() == expected).all()
    frames = load_directory(tmp_path, classes=["sunken plane", "tire", "boat"]).frames
    assert frames.classes[frames[0][1][10, 10]] == "boat"


def test_class_directories_with_similar_masks_raise(tmp_path):
    save_image(tmp_path / "images" / "0.png", make_image())
    for seed, name in enumerate(["old", "new"]):
        save_image(tmp_path / "masks" / name / "0.png", make_mask(seed) > 0)
    with pytest.raises(DatasetError, match=r"several labels.*data\.labels.*data\.classes"):
        load_directory(tmp_path)


def test_class_directories_with_one_mask_per_frame_need_classes(tmp_path):
    for index, name in enumerate(["boat", "plane"]):
        save_image(tmp_path / "images" / f"{index}.png", make_image(index))
        save_image(tmp_path / "masks" / name / f"{index}.png", make_mask(index) > 0)
    with pytest.raises(DatasetError, match=r"\[background,boat,plane\].*\[background,object\]"):
        load_directory(tmp_path)
    for classes, expected_ids in (
        (["background", "boat", "plane"], [1, 2]),
        (["background", "object"], [1, 1]),
    ):
        assert [mask.max() for _, mask in load_directory(tmp_path, classes=classes).frames] == expected_ids
    for index, name in enumerate(["boat", "plane"]):
        (tmp_path / "masks" / name).rename(tmp_path / "masks" / f"day{index}")
    assert load_directory(tmp_path).frames.classes == ("background", "object")
