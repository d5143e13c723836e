"""Decoding and caching of frames."""

import os
import shutil
import struct
import zlib

import cv2
import matplotlib
import numpy as np
import pytest
from PIL import Image

from sacup.data.readers.images import list_images, read_image
from sacup.errors import DatasetError
from tests.data.dataset_files import (
    load_directory,
    make_image,
    make_mask,
    save_image,
    write_dataset,
)


def test_loader_mixed_image_formats_and_sizes_are_read(tmp_path):
    ramp = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))
    transparent = np.dstack([make_image()] * 3 + [255 * (make_mask() > 0).astype(np.uint8)])
    images = {
        "amber.png": matplotlib.colormaps["copper"](ramp, bytes=True)[..., :3],
        "masked.png": transparent,
        "rgb.bmp": np.dstack([make_image()] * 3),
        "small.tiff": make_image(0, (20, 30)),
    }
    for name, image in images.items():
        save_image(tmp_path / "images" / name, image)
        save_image(tmp_path / "masks" / f"{name}.png", np.zeros(image.shape[:2], np.uint8))
    amber, transparent, rgb, small = (image for image, _ in load_directory(tmp_path).frames)
    assert (np.diff(amber[0].astype(int)) > 0).all()
    assert (transparent == make_image() * (make_mask() > 0)).all()
    assert (rgb == make_image()).all()
    assert (small == make_image(0, (20, 30))).all()
    assert all(
        (read_image(path) == actual).all()
        for path, actual in zip(
            list_images(tmp_path / "images"), (amber, transparent, rgb, small), strict=True
        )
    )


@pytest.mark.parametrize(("scale", "white_level"), [(257, 65535), (16, 4095), (1, 255)])
@pytest.mark.parametrize(("suffix", "channel_count"), [(".png", 1), (".tif", 1), (".png", 3)])
def test_loader_16_bit_frames_use_one_white_level(tmp_path, scale, white_level, suffix, channel_count):
    expected = np.stack([make_image(), make_image() // 8])
    (tmp_path / "images").mkdir()
    for index, image in enumerate(expected):
        cv2.imwrite(
            str(tmp_path / "images" / f"{index}{suffix}"),
            np.dstack([image.astype(np.uint16) * scale] * channel_count),
        )
        save_image(tmp_path / "masks" / f"{index}.png", make_mask())
    dataset = load_directory(tmp_path)
    assert dataset.white_level == white_level
    assert (dataset.frames.images.numpy() == expected).all()
    assert (read_image(tmp_path / "images" / f"1{suffix}", white_level) == expected[1]).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_loader_exif_orientation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    save_image(tmp_path / "images" / f"a{suffix}", np.rot90(100 * make_mask()), exif=exif)
    save_image(tmp_path / "masks" / "a.png", make_mask())
    image, mask = load_directory(tmp_path).frames[0]
    assert (np.round(image / 100) == mask).all()


def test_loader_several_invalid_files_raise_one_error(tmp_path):
    write_dataset(tmp_path, [make_mask()] * 7)
    (tmp_path / "masks" / "0.png").unlink()
    (tmp_path / "images" / "1.png").write_bytes((tmp_path / "images" / "1.png").read_bytes()[:900])
    save_image(tmp_path / "masks" / "2.png", make_mask()[:40])
    (tmp_path / "masks" / "3.png").write_bytes(b"")
    (tmp_path / "images" / "4.png").unlink()
    save_image(tmp_path / "masks" / "5.png", 3 * make_mask())
    with pytest.raises(DatasetError, match="5 errors") as error:
        load_directory(tmp_path, tmp_path / ".cache", classes=["background", "a", "b"])
    for name in ("images/0", "images/1", "masks/2", "masks/3", "masks/4", "masks/5"):
        assert f"{name}.png" in str(error.value)
    assert not list((tmp_path / ".cache").glob("*.pt"))


@pytest.mark.parametrize("side_length", [8001, 12000, 60000])
@pytest.mark.filterwarnings("error")
def test_loader_oversized_frame_raises_from_header(tmp_path, side_length):
    path = write_dataset(tmp_path, [make_mask()]) / "images" / "0.png"
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side_length, side_length)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(DatasetError, match="more than 64,000,000 pixels"):
        load_directory(tmp_path)


def test_loader_cache_key_depends_on_content_only(tmp_path):
    cache = tmp_path / "cache"
    root = write_dataset(tmp_path / "a", [make_mask(), make_mask(1)])
    original = load_directory(root, cache)
    moved = load_directory(
        shutil.copytree(root, tmp_path / "train" / "masks", copy_function=shutil.copy), cache
    )
    assert (moved.frames.digest, moved.notes, moved.subsets) == (
        original.frames.digest,
        original.notes,
        ("", ""),
    )
    assert len(list(cache.glob("*.pt"))) == 1
    file_status = (root / "masks" / "0.png").stat()
    save_image(root / "masks" / "0.png", make_mask(5))
    os.utime(root / "masks" / "0.png", ns=(file_status.st_atime_ns, file_status.st_mtime_ns))
    assert (load_directory(root, cache).frames[0][1] == make_mask(5)).all()


@pytest.mark.parametrize("peak", [1.02, 6])
def test_loader_floats_above_one_keep_precision(tmp_path, peak):
    save_image(tmp_path / "a.tif", (make_image() * (peak / 255)).astype(np.float32))
    save_image(tmp_path / "a_mask.png", make_mask())
    assert len(np.unique(load_directory(tmp_path).frames[0][0])) > 80


def test_loader_hot_pixel_does_not_set_white_level(tmp_path):
    pixels = make_image().astype(np.uint16) * 4
    pixels[0, 0] = 65535
    save_image(tmp_path / "a.png", pixels)
    save_image(tmp_path / "a_mask.png", make_mask())
    assert load_directory(tmp_path).white_level == 1023


@pytest.mark.parametrize(("gain", "white_level"), [(1 / 255, 255), (1 / 255, 4095), (257, 4095), (16, 1)])
def test_read_image_other_scale_raises(tmp_path, gain, white_level):
    save_image(tmp_path / "a.tif", (make_image() * float(gain)).astype(np.float32))
    with pytest.raises(DatasetError, match=f"white is {white_level}"):
        read_image(tmp_path / "a.tif", white_level)


def test_loader_many_invalid_files_give_count_and_examples(tmp_path):
    write_dataset(tmp_path, [make_mask()[:40]] * 30)
    (tmp_path / "images" / "9.png").write_bytes(b"")
    with pytest.raises(DatasetError, match=r"(?s)30 errors.*26 more") as error:
        load_directory(tmp_path)
    assert "9.png cannot be read" in str(error.value)
    assert len(str(error.value).splitlines()) < 10
