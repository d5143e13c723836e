"""Decoding of mask images to the values that they store."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sacup.data.frames import MAX_CLASSES
from sacup.data.readers.images import DEEP_MODES, apply_exif_orientation, open_image
from sacup.data.readers.label_map import COLOUR_FLAG, pack_colour
from sacup.data.readers.lossy_masks import (
    MIN_LEVEL_DISTANCE,
    count_flat_values,
    is_interpolated,
    measure_region_values,
)
from sacup.errors import DatasetError
from sacup.sonar.geometry import Size

_MAX_NOISE_PIXELS = 64


@dataclass(frozen=True)
class Mask:
    path: Path
    size: Size
    counts: dict[int, int]
    """The pixel count of each value, ascending. For a lossy mask, of the pixels in flat areas only."""
    runs: tuple[np.ndarray, np.ndarray] | None = None
    """Run values and run lengths, compact enough to keep for a whole data set. None for a lossy mask."""
    palette: dict[int, int] | None = None
    """The colour of each value, where the values are palette indices."""
    thin_values: frozenset[int] = frozenset()
    """Values that fill no 3 x 3 block. Not computed for palette masks, or for large regions of small ids."""
    region_values: frozenset[int] = frozenset()
    """The median value of each flat region. Computed only for a lossy mask."""


def read_mask(path: Path) -> Mask:
    with open_image(path) as file:
        if file.format == "TIFF" and getattr(file, "n_frames", 1) > 1:
            raise DatasetError(f"{path} has several pages. Save one mask for each frame, or for each class.")
        is_lossy = _is_lossy(path, file)
        image, pixels = _decode_values(path, file)
        size = (pixels.shape[0], pixels.shape[1])
        if not is_lossy:
            runs = _encode_runs(pixels)
            values, value_indices = np.unique(runs[0], return_inverse=True)
            pixel_counts = np.bincount(value_indices, runs[1]).astype(int)
            counts = dict(zip(values.tolist(), pixel_counts.tolist(), strict=True))
            if image.mode == "P":
                return Mask(path, size, counts, runs, _read_palette(image, counts))
            if pixels.dtype == np.uint16 or not is_interpolated(pixels, len(counts)):
                if len(counts) > MAX_CLASSES + 1:
                    raise DatasetError(
                        f"{path} has {len(counts)} values, but the limit is {MAX_CLASSES} classes."
                    )
                return Mask(path, size, counts, runs, thin_values=_find_thin_values(pixels, counts))
    return Mask(path, size, count_flat_values(path, pixels), region_values=measure_region_values(pixels))


def read_mask_values(path: Path) -> np.ndarray:
    """Decode a mask to its (H, W) values."""
    with open_image(path) as file:
        return _decode_values(path, file)[1]


def _is_lossy(path: Path, file: Image.Image) -> bool:
    if file.format == "WEBP":
        # A lossy file has a "VP8 " chunk with a key frame's start code; a lossless one has "VP8L".
        return re.search(rb"(?s)VP8 .{7}\x9d\x01\x2a", path.read_bytes()) is not None
    return file.format in ("JPEG", "MPO") or "jpeg" in str(file.info.get("compression"))


def _decode_values(path: Path, file: Image.Image) -> tuple[Image.Image, np.ndarray]:
    """Return the EXIF-oriented image, and its (H, W) mask values or palette indices."""
    # Pillow keeps only the high byte of 16-bit colour, which is 0 for class ids.
    if file.mode not in DEEP_MODES and re.search(";16[BLN]", str(getattr(file, "tile", ""))):
        image = _decode_16_bit_colour(path)
    else:
        image = apply_exif_orientation(file)
    if image.mode in ("L", "P"):
        return image, np.asarray(image)
    if image.mode in DEEP_MODES:
        pixels = np.asarray(image)
        if not (pixels.min() >= 0 and pixels.max() <= 65535) or (pixels % 1).any():
            raise DatasetError(f"{path} holds fractions or values outside 0 to 65535. Save it as class ids.")
        return image, pixels.astype(np.uint16)
    packed_pixels = np.asarray(image.convert("RGBA")).view("<u4")[..., 0]
    run_values, run_lengths = _encode_runs(packed_pixels)
    alpha = run_values >> 24
    colours = run_values & (COLOUR_FLAG - 1)
    if alpha.min() < 128 and not colours[alpha > 0].any():
        values = np.where(alpha >= 128, 255, 0)  # Black objects on a transparent layer.
    else:
        is_grey = colours == (colours & 255) * 0x010101
        values = np.where(is_grey, colours & 255, colours | COLOUR_FLAG) * (alpha > 0)
    return image, np.repeat(values.astype(np.int32), run_lengths).reshape(packed_pixels.shape)


def _decode_16_bit_colour(path: Path) -> Image.Image:
    """Return 16-bit grey if the channels are equal, and otherwise 8-bit RGB."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise EOFError
    rgb = pixels[..., 2::-1] * (pixels[..., 3:] > 0 if pixels.shape[2] == 4 else True)
    if (rgb == rgb[..., :1]).all():
        return Image.fromarray(np.ascontiguousarray(rgb[..., 0]))
    return Image.fromarray((rgb >> 8 if rgb.max() > 255 else rgb).astype(np.uint8))


def _encode_runs(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat_pixels = pixels.ravel()
    bounds = np.concatenate(
        [[0], np.flatnonzero(flat_pixels[1:] != flat_pixels[:-1]) + 1, [flat_pixels.size]]
    )
    return flat_pixels[bounds[:-1]], np.diff(bounds).astype(np.int32)


def _read_palette(image: Image.Image, indices: Iterable[int]) -> dict[int, int]:
    index_image = image.crop((0, 0, 256, 1))
    index_image.putdata(range(256))
    rgba = np.asarray(index_image.convert("RGBA"))[0].tolist()
    return {index: pack_colour(*rgba[index][:3]) if rgba[index][3] else 0 for index in indices}


def _find_thin_values(pixels: np.ndarray, counts: dict[int, int]) -> frozenset[int]:
    if len(counts) == 1 or (max(counts) < MIN_LEVEL_DISTANCE and min(counts.values()) > _MAX_NOISE_PIXELS):
        return frozenset()
    centres = pixels[:, 1:-1]
    is_uniform_row = (pixels[:, :-2] == centres) & (pixels[:, 2:] == centres)
    is_uniform = is_uniform_row[:-2] & is_uniform_row[1:-1] & is_uniform_row[2:]
    is_uniform &= (centres[:-2] == centres[1:-1]) & (centres[2:] == centres[1:-1])
    block_values = centres[1:-1][is_uniform]
    solid_values = np.unique(_encode_runs(block_values)[0]).tolist() if block_values.size else []
    return frozenset(counts.keys() - set(solid_values))
