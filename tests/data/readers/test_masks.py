"""Decoding of mask images."""

import cv2
import numpy as np
import pytest
from PIL import Image

from sacup.errors import DatasetError
from tests.data.dataset_files import (
    COLOURS,
    MASK_ENCODINGS,
    SIZE,
    load_directory,
    make_image,
    make_mask,
    make_value_mapper,
    save_image,
    write_dataset,
)


@pytest.mark.parametrize("encoding", MASK_ENCODINGS)
def test_read_mask_any_encoding_gives_same_labels(tmp_path, encoding):
    class_count, suffix, convert = MASK_ENCODINGS[encoding]
    expected = np.stack([make_mask(seed, class_count) for seed in range(3)])
    frames = load_directory(write_dataset(tmp_path, map(convert, expected), suffix)).frames
    assert len(frames.classes) == class_count
    assert (frames.masks.numpy() != expected).mean() <= (0.002 if encoding == "colour JPEG" else 0)


@pytest.mark.parametrize(
    "encodings",
    [
        ("ids", "palette", "16-bit", "ids as RGB", "grey palette"),
        ("RGB", "palette", "renumbered palette", "RGBA", "RGBA on transparent"),
        ("0 and 255", "1-bit", "JPEG", "ids", "alpha only"),
    ],
)
def test_read_mask_mixed_encodings_give_same_labels(tmp_path, encodings):
    expected = make_mask(0, MASK_ENCODINGS[encodings[0]][0])
    for index, encoding in enumerate(encodings):
        save_image(tmp_path / "images" / f"{index}.png", make_image(index))
        save_image(
            tmp_path / "masks" / f"{index}{MASK_ENCODINGS[encoding][1]}",
            MASK_ENCODINGS[encoding][2](expected),
        )
    assert (load_directory(tmp_path).frames.masks.numpy() == expected).all()


@pytest.mark.parametrize("seed", range(5))
def test_read_mask_random_colours_round_trip(tmp_path, seed):
    rng = np.random.default_rng(seed)
    class_count = int(rng.integers(2, 40))
    colours = rng.integers(0, 256, (class_count, 3)).astype(np.uint8)
    expected = rng.integers(0, class_count, (2, 12, 16)).astype(np.uint8).repeat(4, axis=1).repeat(4, axis=2)
    classes = {"background": colours[0].tolist()} | {
        f"c{index}": colours[index].tolist() for index in range(1, class_count)
    }
    assert (
        load_directory(write_dataset(tmp_path, colours[expected]), classes=classes).frames.masks.numpy()
        == expected
    ).all()


@pytest.mark.parametrize(
    ("masks", "suffix", "message"),
    [
        ([make_mask()], ".jpg", "as PNG"),
        ([make_image()], ".png", "looks like a sonar frame"),
        ([make_mask(), COLOURS[make_mask()]], ".png", r"data\.classes"),
        ([np.arange(48 * 64, dtype=np.uint16).reshape(SIZE)], ".png", "limit is 250"),
    ],
)
def test_read_mask_undecodable_values_raise(tmp_path, masks, suffix, message):
    with pytest.raises(DatasetError, match=message):
        load_directory(write_dataset(tmp_path, masks, suffix))


def test_read_mask_downsampled_binary_stays_binary(tmp_path):
    original = cv2.circle(np.zeros((96, 128), np.uint8), (60, 50), 21, 255, -1)
    downsampled = cv2.resize(original, SIZE[::-1])
    frames = load_directory(write_dataset(tmp_path, [downsampled])).frames
    assert frames.classes == ("background", "object")
    assert (frames[0][1] == (downsampled > 127)).all()


def test_read_mask_thin_regions_among_ids_are_preserved(tmp_path):
    mask = make_mask(class_count=2)
    mask[0] = 255
    mask[40, 5] = 2
    mask[40, 9] = 3
    assert (load_directory(write_dataset(tmp_path, [mask])).frames[0][1] == mask).all()


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".webp", {"quality": 100}),
        (".webp", {"quality": 60}),
        (".webp", {"lossless": True}),
        (".tif", {"compression": "jpeg"}),
    ],
)
def test_read_mask_lossy_container_stays_binary(tmp_path, suffix, options):
    expected = cv2.circle(np.zeros(SIZE, np.uint8), (30, 22), 13, 1, -1)
    save_image(tmp_path / "images" / "0.png", make_image())
    save_image(tmp_path / "masks" / f"0{suffix}", 255 * expected, **options)
    frames = load_directory(tmp_path).frames
    assert frames.classes == ("background", "object")
    assert (frames[0][1] == expected).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize(
    "colours",
    [
        [[0] * 3, [1] * 3, [2] * 3],
        [[0, 0, 0, 65535], [1, 1, 1, 65535], [2, 2, 2, 65535]],
        COLOURS[:, ::-1] * np.uint16(257),
    ],
)
def test_read_mask_16_bit_colour_gives_same_labels(tmp_path, suffix, colours):
    save_image(tmp_path / "0.png", make_image())
    cv2.imwrite(str(tmp_path / f"0_mask{suffix}"), np.array(colours, np.uint16)[make_mask()])
    assert (load_directory(tmp_path).frames[0][1] == make_mask()).all()


def test_read_mask_interpolated_edge_is_not_assigned_a_third_class(tmp_path):
    blurred = cv2.GaussianBlur(make_value_mapper(0, 128, 255)(make_mask()), (5, 5), 0.9)
    actual = load_directory(write_dataset(tmp_path, [blurred])).frames[0][1]
    assert not (actual[:, 27:] == 1).any()
    assert (actual == make_mask()).mean() > 0.99


def test_read_mask_lossy_close_values_raise(tmp_path):
    masks = [make_value_mapper(0, 190, 210)(make_mask(seed)) for seed in range(3)]
    with pytest.raises(DatasetError, match=r"values 1\d\d and 2\d\d.*as PNG"):
        load_directory(write_dataset(tmp_path, masks, ".jpg"))


def test_read_mask_multi_page_tiff_raises(tmp_path):
    save_image(tmp_path / "0.png", make_image())
    save_image(
        tmp_path / "0_mask.tif", make_mask(), save_all=True, append_images=[Image.fromarray(make_mask(1))]
    )
    with pytest.raises(DatasetError, match="several pages"):
        load_directory(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
def test_read_mask_lossy_close_colours_raise(tmp_path, suffix):
    mask = np.zeros((160, 160), np.uint8)
    mask[13:70, 21:90] = 1
    mask[90:141, 60:150] = 2
    save_image(tmp_path / "images" / "0.png", cv2.resize(make_image(), mask.shape))
    colours = np.array([[0, 0, 0], [250, 50, 83], [230, 70, 60]], np.uint8)
    save_image(tmp_path / "masks" / f"0{suffix}", colours[mask], quality=90)
    with pytest.raises(DatasetError, match=r"values \[2\d\d,\d+,\d+\] and \[2\d\d,\d+,\d+\].*as PNG"):
        load_directory(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".webp"])
@pytest.mark.parametrize("first_side", [18, 110])
def test_read_mask_lossy_small_or_rare_close_colour_requires_classes(tmp_path, suffix, first_side):
    mask = np.zeros((200, 200), np.uint8)
    mask[13 : 13 + first_side, 21 : 21 + first_side] = 1
    mask[150:168, 163:181] = 2
    save_image(tmp_path / "images" / "0.png", cv2.resize(make_image(), mask.shape))
    classes = {"background": [0, 0, 0], "boat": [250, 50, 83], "plane": [230, 70, 60]}
    save_image(tmp_path / "masks" / f"0{suffix}", np.uint8(list(classes.values()))[mask], quality=90)
    with pytest.raises(DatasetError, match=r"as PNG.*data\.classes"):
        load_directory(tmp_path)
    actual = load_directory(tmp_path, classes=classes).frames[0][1]
    assert all((actual[mask == label] == label).mean() > 0.7 for label in range(3))
