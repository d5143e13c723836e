"""Builders of small data set directories."""

import cv2
import numpy as np
from PIL import Image

from sacup.config import load_defaults
from sacup.data.datasets.directory import DirectoryDataset
from sacup.io.cache import Cache

SIZE = (48, 64)
COLOURS = np.array([(0, 0, 0), (250, 50, 83), (51, 221, 255)], np.uint8)


def load_directory(root, cache=None, **settings):
    return DirectoryDataset(
        **{**load_defaults("data/common"), **load_defaults("data/folder"), "root": root, **settings}
    ).load(Cache(cache))


def make_image(seed=0, size=SIZE):
    return np.random.default_rng(seed).integers(1, 256, size, np.uint8)


def make_mask(seed=0, class_count=3):
    mask = np.zeros(SIZE, np.uint8)
    for label in range(1, class_count):
        mask[5 + seed : 25 + seed, 26 * label - 21 : 26 * label - 3] = label
    return mask


def save_image(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (content if isinstance(content, Image.Image) else Image.fromarray(content)).save(path, **options)


def write_dataset(root, masks, suffix=".png"):
    for index, mask in enumerate(masks):
        save_image(root / "images" / f"{index}.png", make_image(index))
        save_image(root / "masks" / f"{index}{suffix}", mask)
    return root


def make_palette_image(mask, colours):
    image = Image.fromarray(mask)
    image.putpalette(np.asarray(colours, np.uint8).tobytes())
    return image


def make_value_mapper(*levels):
    return lambda mask: np.array(levels, np.uint8)[mask]


MASK_ENCODINGS = {
    "ids": (3, ".png", lambda mask: mask),
    "ids as RGB": (3, ".png", lambda mask: np.dstack([mask] * 3)),
    "palette": (3, ".png", lambda mask: make_palette_image(mask, COLOURS)),
    "grey palette": (3, ".png", lambda mask: make_palette_image(2 - mask, [[2] * 3, [1] * 3, [0] * 3])),
    "renumbered palette": (3, ".png", lambda mask: make_palette_image(2 - mask, COLOURS[::-1])),
    "RGB": (3, ".bmp", lambda mask: COLOURS[mask]),
    "RGB on white": (3, ".png", lambda mask: np.array([(255, 255, 255), *COLOURS[1:]], np.uint8)[mask]),
    "RGBA": (3, ".png", lambda mask: np.dstack([COLOURS[mask], np.full(SIZE, 255, np.uint8)])),
    "RGBA on transparent": (
        3,
        ".png",
        lambda mask: np.dstack([COLOURS[mask.clip(1)], make_value_mapper(0, 128, 255)(mask)]),
    ),
    "alpha only": (2, ".png", lambda mask: np.dstack([0 * mask, 255 * mask])),
    "0 and 255": (2, ".png", make_value_mapper(0, 255)),
    "0, 128 and 255": (3, ".png", make_value_mapper(0, 128, 255)),
    "one-based": (3, ".png", make_value_mapper(1, 2, 3)),
    "1-bit": (2, ".png", lambda mask: mask > 0),
    "16-bit": (3, ".png", lambda mask: mask.astype(np.uint16)),
    "16-bit, spread": (3, ".tif", lambda mask: np.array([0, 30000, 65535], np.uint16)[mask]),
    "float": (3, ".tiff", lambda mask: mask.astype(np.float32)),
    "JPEG": (2, ".jpg", make_value_mapper(0, 255)),
    "grey JPEG": (3, ".jpg", make_value_mapper(0, 128, 255)),
    "colour JPEG": (3, ".jpg", lambda mask: COLOURS[mask]),
    "smoothed": (2, ".png", lambda mask: cv2.GaussianBlur(255 * mask, (5, 5), 0.7)),
}
