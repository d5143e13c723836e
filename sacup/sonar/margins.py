"""Removing the margins, axes and colour bar around a rectangular sonar image."""

import cv2
import numpy as np

_MIN_FRAME_SIDE = 32
_MIN_RUN_FRACTION = 0.15
_MIN_TEXTURE_DENSITY = 0.5
_MIN_MARGIN_WIDTH = 4
_MIN_SURROUND_FRACTION = 0.3
_MAX_SURROUND_DEVIATION = 2
_MAX_BLACK_LEVEL = 6
_MIN_BAR_LEVEL_COUNT = 32
_MIN_BAR_CONTRAST = 100
_MAX_BAR_VARIATION = 3
"""The total variation along a colour bar, in units of its contrast. Its two ends contribute up to 2."""


def remove_margins(image: np.ndarray) -> np.ndarray:
    """A uint8 (H, W) `image` that is black outside the rectangle with speckle.

    Returns `image` itself unless it has a colour bar, or grey or white margins on three sides. A flat strip
    on fewer sides can be sonar data, such as the water column of an inverted side-scan image.
    """
    if min(image.shape) < _MIN_FRAME_SIDE:
        return image
    # The mixed derivative is zero on flat areas, axis-aligned lines and colour bars.
    has_texture = np.abs(cv2.Sobel(image, cv2.CV_16S, 1, 1, ksize=3)) > 1
    column_slice = _find_textured_span(has_texture.mean(axis=0))
    if (
        column_slice is None
        or (row_slice := _find_textured_span(has_texture[:, column_slice].mean(axis=1))) is None
    ):
        return image
    strips = [
        image[row_slice, : column_slice.start],
        image[row_slice, column_slice.stop :],
        image[: row_slice.start, column_slice].T,
        image[row_slice.stop :, column_slice].T,
    ]
    margins = [(strip, level) for strip in strips if (level := _measure_surround_level(strip)) is not None]
    grey_margin_count = sum(level > _MAX_BLACK_LEVEL for _, level in margins)
    if grey_margin_count < 3 and not any(_has_colour_bar(strip) for strip, _ in margins):
        return image
    result = np.zeros_like(image)
    result[row_slice, column_slice] = image[row_slice, column_slice]
    return result


def _find_textured_span(densities: np.ndarray) -> slice | None:
    """The span of all long runs of textured lines. It includes a flat water column between two runs."""
    is_textured = densities > _MIN_TEXTURE_DENSITY * densities.max()
    runs = np.flatnonzero(np.diff(is_textured, prepend=False, append=False)).reshape(-1, 2)
    runs = runs[runs[:, 1] - runs[:, 0] >= _MIN_RUN_FRACTION * len(densities)]
    if not len(runs):
        return None
    start = int(runs[0, 0])
    stop = int(runs[-1, 1])
    # The derivative also responds one pixel outside the speckle, and is zero on the frame's border.
    return slice(start + 1 if start > 1 else 0, stop - 1 if stop < len(densities) - 1 else len(densities))


def _measure_surround_level(strip: np.ndarray) -> int | None:
    """The grey level of a (length, width) `strip`, or None if it is too narrow or has no dominant level."""
    if strip.shape[1] < _MIN_MARGIN_WIDTH:
        return None
    level = int(np.bincount(strip.ravel()).argmax())
    is_surround = np.abs(strip.astype(np.int16) - level) <= _MAX_SURROUND_DEVIATION
    return level if is_surround.mean() >= _MIN_SURROUND_FRACTION else None


def _has_colour_bar(strip: np.ndarray) -> bool:
    """Whether adjacent columns of a (length, width) `strip` hold the same monotonic gradient."""
    pixels = strip.astype(np.int16)
    contrasts = np.ptp(pixels, axis=0)
    variations = np.abs(np.diff(pixels, axis=0)).sum(axis=0)
    level_counts = np.count_nonzero(np.diff(np.sort(pixels, axis=0), axis=0), axis=0)
    is_gradient = (
        (contrasts >= _MIN_BAR_CONTRAST)
        & (variations <= _MAX_BAR_VARIATION * contrasts)
        & (level_counts >= _MIN_BAR_LEVEL_COUNT)
    )
    equals_next = np.abs(np.diff(pixels, axis=1)).mean(axis=0) < 1
    return bool(np.count_nonzero(is_gradient[:-1] & equals_next) >= _MIN_MARGIN_WIDTH)
