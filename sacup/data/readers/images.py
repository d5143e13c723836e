"""Reading image files as grey frames. Training and prediction share this module, and so the same pixels."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from sacup.data.frames import MAX_PIXELS
from sacup.data.readers.color_maps import invert_color_map
from sacup.errors import DatasetError
from sacup.sonar.geometry import Size

IMAGE_SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm"}
)
DEEP_MODES = ("I", "I;16", "I;16L", "I;16B", "F")

_ORIENTATION_TAG = 0x0112
_MIN_8_BIT_PEAK = 64
"""A file of more than 8 bits whose peak is between this and 255 is assumed to hold 8-bit values."""
_PIXELS_PER_HOT_PIXEL = 10_000


def list_files(directory: Path) -> list[Path]:
    """Return every file below `directory`, sorted, except hidden files and operating system metadata."""
    paths: list[Path] = []
    for parent_name, directory_names, file_names in os.walk(directory, followlinks=True):
        parent = Path(parent_name)
        directory_names[:] = [
            name
            for name in directory_names
            if not name.startswith((".", "__MACOSX", "@eaDir"))
            and not parent.resolve().is_relative_to((parent / name).resolve())  # a symbolic link cycle
        ]
        paths += (parent / name for name in file_names if not name.startswith("."))
    return sorted(paths, key=lambda path: path.parts)


def list_images(directory: Path) -> list[Path]:
    """Return the image files in `directory` and its subdirectories, sorted."""
    return [path for path in list_files(directory) if path.suffix.lower() in IMAGE_SUFFIXES]


@contextmanager
def open_image(path: Path, embedded: BinaryIO | None = None) -> Iterator[Image.Image]:
    """Open an image of at most `MAX_PIXELS` lazily. A decoding failure raises a `DatasetError`."""
    size_error = DatasetError(f"{path} has more than {MAX_PIXELS:,} pixels. Cut it into tiles.")
    try:
        # Given a path, Pillow memory-maps the file, and then misreads a TIFF with a rotated orientation.
        with embedded or path.open("rb") as file, _open_stream(file) as image:
            if image.width * image.height > MAX_PIXELS:
                raise size_error
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise size_error from error
    except (OSError, SyntaxError, ValueError, EOFError, cv2.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not an image"
        raise DatasetError(f"{path} cannot be read: {cause}. Replace or remove it.") from error


def _open_stream(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file)
    except UnidentifiedImageError:
        # Pillow has no mode for TIFFs of float64 or of float colour, but parses their tags.
        file.seek(0)
        header = file.read(8)
        if len(header) < 8 or header[:4] not in (b"II*\0", b"MM\0*"):
            raise
        tags = TiffImagePlugin.ImageFileDirectory_v2(header)
        file.seek(tags.next)
        tags.load(file)
        if tags.get(TiffImagePlugin.IMAGEWIDTH, 0) * tags.get(TiffImagePlugin.IMAGELENGTH, 0) > MAX_PIXELS:
            raise Image.DecompressionBombError from None
        file.seek(0)
        return Image.fromarray(_decode_with_opencv(file.read()))


def _decode_with_opencv(content: bytes) -> np.ndarray:
    """Return float32 (H, W) at the file's full bit depth, with colour as luma."""
    decoded = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if decoded is None:
        raise EOFError
    if decoded.dtype != np.uint16:
        decoded = decoded.astype(np.float32)
    return (decoded if decoded.ndim == 2 else cv2.cvtColor(decoded, cv2.COLOR_BGR2GRAY)).astype(np.float32)


def apply_exif_orientation(image: Image.Image) -> Image.Image:
    """Decode `image` and orient it as viewers and labelling tools do."""
    image.load()
    return ImageOps.exif_transpose(image) if image.getexif().get(_ORIENTATION_TAG, 1) != 1 else image


def probe_image(path: Path) -> tuple[Size, float | None]:
    """Return a frame's oriented size and, if it has more than 8 bits, its peak value without hot pixels."""
    with open_image(path) as image:
        if (values := _decode_deep_values(path, image)) is not None:
            return (values.shape[0], values.shape[1]), compute_peak(values)
        # Requesting EXIF data from a PNG whose header declares none would decode it.
        is_transposed = "exif" in image.info and image.getexif().get(_ORIENTATION_TAG, 1) > 4
        return (image.size if is_transposed else image.size[::-1]), None


def compute_peak(values: np.ndarray) -> float:
    """Return the maximum of `values`, excluding a few hot pixels at over twice the level of all others."""
    top_count = min(values.size // _PIXELS_PER_HOT_PIXEL + 4, values.size)
    top_values = np.partition(values, -top_count, axis=None)[-top_count:].astype(np.float64)
    return float(top_values[top_values <= 2 * top_values[0]].max() or top_values.max())


def infer_white_level(peak: float | None) -> int:
    """Return the maximum of the bit depth that holds `peak`, so that no single frame sets the scale."""
    if peak is None or _MIN_8_BIT_PEAK <= peak <= 255:
        return 255
    return 2 ** max(1, math.ceil(peak).bit_length()) - 1


def convert_to_grey(pixels: np.ndarray, color_map: str = "auto") -> np.ndarray:
    """Convert uint8 grey, RGB or RGBA to uint8 (H, W), inverting its colour map. Transparency is black."""
    if pixels.ndim == 2:
        if color_map in ("auto", "luma"):
            return pixels
        pixels = np.dstack([pixels] * 3)
    grey = invert_color_map(np.ascontiguousarray(pixels[..., :3]), color_map)
    return grey if pixels.shape[2] == 3 else cv2.multiply(grey, pixels[..., 3], scale=1 / 255)


def read_image(path: Path, white_level: float = 255, color_map: str = "auto") -> np.ndarray:
    """Read a frame as uint8 (H, W). In files of more than 8 bits, `white_level` becomes 255."""
    with open_image(path) as stored_image:
        if (values := _decode_deep_values(path, stored_image)) is not None:
            return scale_to_uint8(values, white_level, str(path))
        image = apply_exif_orientation(stored_image)
        if image.has_transparency_data:
            image = image.convert("RGBA")
        elif image.mode not in ("L", "RGB"):
            image = image.convert("RGB")
        pixels = np.array(image)
    try:
        return convert_to_grey(pixels, color_map)
    except DatasetError as error:
        raise DatasetError(f"{path}: {error}") from error


def read_deep_values(path: Path) -> np.ndarray | None:
    """Return the stored values as float32 (H, W), or None for a file of at most 8 bits per channel."""
    with open_image(path) as image:
        return _decode_deep_values(path, image)


def scale_to_uint8(values: np.ndarray, white_level: float, source_name: str) -> np.ndarray:
    """Map 0 to `white_level` onto uint8. Raises if the result would be all black or mostly saturated."""
    maximum = float(values.max())
    is_unit_range = white_level >= 255 and maximum <= 1 and bool((values % 1).any())
    is_saturated = 2 * np.count_nonzero(values > white_level) > np.count_nonzero(values)
    if is_unit_range or is_saturated or (white_level == 255 < maximum and compute_peak(values) > 255):
        raise DatasetError(
            f"{source_name} has values up to {maximum:g}, but white is {white_level:g}. Convert it to that "
            "scale, or set white_level (data.white_level for a data set)."
        )
    # Rounding up keeps faint echoes distinct from the zero background.
    return np.ceil(values * (255 / white_level) - 1e-3).clip(0, 255).astype(np.uint8)


def _decode_deep_values(path: Path, image: Image.Image) -> np.ndarray | None:
    """Return float32 (H, W) if the file has more than 8 bits per channel. Other files are not decoded."""
    tile = image.tile[0] if isinstance(image, ImageFile) and image.tile else None
    if image.mode in DEEP_MODES:
        values = np.array(apply_exif_orientation(image))
    elif tile and re.search(";16[BLN]", str(tile.args)):
        # Pillow keeps only the high byte of 16-bit colour, which makes 12-bit frames nearly black.
        values = _decode_with_opencv(path.read_bytes())
    elif tile and image.format == "PPM" and isinstance(tile.args, tuple) and tile.args[-1] > 255:
        # The header's maximum becomes 65535, as it does in Pillow's grey PGM decoder.
        values = _decode_with_opencv(path.read_bytes()) * (65535 / tile.args[-1])
    else:
        return None
    return validate_deep_values(values, str(path))


def validate_deep_values(values: np.ndarray, source_name: str) -> np.ndarray:
    """Return `values` as float32, with 0 for NaN and infinity. Raises if any is negative."""
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if values.min() < 0:
        raise DatasetError(f"{source_name} has negative values, such as decibels. Shift them to start at 0.")
    return values
