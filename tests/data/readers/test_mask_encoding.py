"""The mapping of mask values to classes."""

import pytest

from sacup.data.frames import IGNORE
from sacup.errors import DatasetError
from tests.data.dataset_files import (
    SIZE,
    load_directory,
    make_mask,
    make_value_mapper,
    write_dataset,
)


def test_mask_encoding_sparse_values_become_classes(tmp_path):
    dataset = load_directory(write_dataset(tmp_path, [make_value_mapper(0, 206, 210)(make_mask())]))
    assert (dataset.frames[0][1] == make_mask()).all()
    assert "Mask values: 0 = background, 206 = class-206, 210 = class-210." in dataset.notes
    for classes in (["background", "boat", "plane"], ["boat", "plane"], {"boat": 206, "plane": 210}):
        frames = load_directory(tmp_path, classes=classes).frames
        assert frames.classes == ("background", "boat", "plane")
        assert (frames[0][1] == make_mask()).all()


def test_mask_encoding_configured_background_and_ignore_values_apply(tmp_path):
    write_dataset(tmp_path, [make_value_mapper(255, 0, 7)(make_mask())])
    frames = load_directory(tmp_path, classes={"boat": 0, "background": 255, "ignore": 7}).frames
    assert frames.classes == ("background", "boat")
    assert (frames[0][1] == make_value_mapper(0, 1, IGNORE)(make_mask())).all()


def test_mask_encoding_255_among_small_ids_is_ignored(tmp_path):
    mask = make_mask()
    mask[4, 4:24] = 255
    frames = load_directory(write_dataset(tmp_path, [mask])).frames
    assert len(frames.classes) == 3
    assert (frames[0][1] == mask).all()


def test_mask_encoding_empty_mask_is_background(tmp_path):
    frames = load_directory(write_dataset(tmp_path, [make_mask(), 0 * make_mask()])).frames
    assert frames.pixel_counts[1].tolist() == [SIZE[0] * SIZE[1], 0, 0]


@pytest.mark.parametrize("class_file", [None, "boat\nplane\ntire"])
@pytest.mark.parametrize("values", [(1, 2), (1, 3), (2, 1), (255, 128), (128, 255), (206, 210)])
def test_mask_encoding_added_frames_rename_no_class(tmp_path, values, class_file):
    if class_file:
        (tmp_path / "classes.txt").write_text(class_file)
        values = [min(value, 1 + index) if value > 3 else value for index, value in enumerate(values)]
    masks = [make_value_mapper(0, values[0], 0)(make_mask()), make_value_mapper(0, *values)(make_mask())]
    names = []
    for frame_count in (1, 2):
        frames = load_directory(write_dataset(tmp_path, masks[:frame_count])).frames
        names.append(frames.classes[frames[0][1][10, 10]])
    assert names[0] == names[1]


@pytest.mark.parametrize("classes", [None, ["background", "object"], {"object": 255}])
@pytest.mark.parametrize(("value", "expected_id"), [(1, 0), (3, 0), (128, IGNORE), (250, 1)])
def test_mask_encoding_noise_values_add_no_class(tmp_path, classes, value, expected_id):
    masks = [255 * make_mask(0, 2) for _ in range(3)] + [0 * make_mask()]
    masks[0][4, 5:23] = 252
    for mask in (masks[0], masks[3]):
        mask[40, [3, 30, 50]] = value
    frames = load_directory(write_dataset(tmp_path, masks), classes=classes).frames
    expected = make_mask(0, 2)
    expected[4, 5:23] = 1
    expected[40, [3, 30, 50]] = expected_id
    assert frames.classes == ("background", "object")
    assert (frames[0][1] == expected).all()


def test_mask_encoding_thin_class_is_not_noise(tmp_path):
    mask = 255 * make_mask(0, 2)
    mask[40] = 128
    assert load_directory(write_dataset(tmp_path, [mask])).frames.pixel_counts[0, 1] == SIZE[1]


def test_mask_encoding_mostly_white_masks_raise_with_both_interpretations(tmp_path):
    write_dataset(tmp_path, [make_value_mapper(255, 0)(make_mask(0, 2))])
    with pytest.raises(DatasetError, match=r"\{background:255,object:0\}.*\{background:0,object:255\}"):
        load_directory(tmp_path)
    assert (
        load_directory(tmp_path, classes={"background": 255, "object": 0}).frames[0][1] == make_mask(0, 2)
    ).all()
