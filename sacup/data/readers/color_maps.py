"""Recovering echo intensity from frames that were exported through a colour map."""

from functools import cache, lru_cache
from typing import Annotated

import cv2
import numpy as np
from pydantic import AfterValidator

from sacup.errors import DatasetError

# In order of priority: a dark frame shows only the start of its colour map, which several maps may share.
_MATPLOTLIB_NAMES = (
    *("hot", "copper", "jet", "viridis", "turbo", "inferno", "magma", "plasma", "cividis", "afmhot"),
    *("gist_heat", "bone", "pink", "ocean", "cubehelix", "gnuplot", "gnuplot2", "CMRmap", "nipy_spectral"),
    *("gist_earth", "terrain", "rainbow", "winter", "summer", "autumn", "spring", "cool"),
)
_OPENCV_NAMES = ("HOT", "JET", "PARULA", "BONE", "OCEAN", "RAINBOW", "DEEPGREEN")

_SAMPLE_SIDE = 48
_MAX_SAMPLE_COUNT = 192
_MIN_COLORED_FRACTION = 0.5
_PRIORITY_TOLERANCE = 1.15
_MAX_LOSSLESS_ERROR = 1.5
_MAX_RELATIVE_ERROR = 0.4
"""Of a JPEG frame's mean distance from its colour map, as a fraction of its distance from grey."""
_MIN_ANNOTATION_DISTANCE = 60
_MAX_LOSSLESS_COLOR_COUNT = 270
_CELL_BITS = 3

_RGB_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
# JPEG and video keep luma at full resolution and blur chroma, so luma has more weight in the inversion.
_INVERSION_WEIGHTS = np.array([4, 1, 1], np.float32)


def _validate_name(name: str) -> str:
    if name not in ("auto", "luma"):
        import matplotlib

        if name not in matplotlib.colormaps:
            raise ValueError("must be auto, luma or the name of a Matplotlib colour map")
    return name


ColorMapSetting = Annotated[str, AfterValidator(_validate_name)]


def invert_color_map(rgb: np.ndarray, color_map: str = "auto") -> np.ndarray:
    """Return the uint8 (H, W) intensities of uint8 RGB (H, W, 3).

    `auto` identifies the colour map, and uses luma for grey frames and for colours that match no map.
    """
    if color_map == "luma":
        return _compute_luma(rgb)
    if color_map != "auto":
        return _look_up_levels(rgb, color_map)
    colors = _sample_colors(rgb)
    if colors is None:
        return _compute_luma(rgb)

    is_lossless = len(np.unique(colors @ [65536, 256, 1])) <= min(_MAX_LOSSLESS_COLOR_COUNT, len(colors) / 2)
    # Evenly spaced in brightness, so that the few bright echoes that distinguish two maps are included.
    ranks = np.linspace(0, len(colors) - 1, _MAX_SAMPLE_COUNT).astype(int)
    colors = colors[np.argsort(colors.sum(axis=1), kind="stable")[ranks]].astype(np.float32)
    ycbcr = colors @ _RGB_TO_YCBCR.T
    names, palettes = _load_candidates()
    errors = _compute_mean_distance(ycbcr, palettes)
    palette_index = int(np.argmax(errors <= _PRIORITY_TOLERANCE * errors.min() + 0.05))
    # Amber and other single-hue maps vary between programs, so the hue is estimated from the frame.
    tint = colors.sum(axis=0) / colors.sum(axis=0).max()
    tint_palette = np.arange(256, dtype=np.float32)[:, None] * (_RGB_TO_YCBCR @ tint)
    tint_error = _compute_mean_distance(ycbcr, tint_palette)
    max_error = 2 * _MAX_LOSSLESS_ERROR
    if not is_lossless:
        max_error = max(max_error, _MAX_RELATIVE_ERROR * np.hypot(*ycbcr[:, 1:].T).mean())

    if errors[palette_index] <= min(_PRIORITY_TOLERANCE * tint_error + 0.3, max_error):
        return _look_up_levels(rgb, names[palette_index])
    if tint_error <= _MAX_LOSSLESS_ERROR:
        return rgb.max(axis=2)
    if tint_error <= max_error:
        return cv2.convertScaleAbs(_compute_luma(rgb), alpha=1 / float(_RGB_TO_YCBCR[0] @ tint))
    if is_lossless:
        _reject_rainbow_map(ycbcr)
    return _compute_luma(rgb)


def _compute_luma(rgb: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)


def _sample_colors(rgb: np.ndarray) -> np.ndarray | None:
    """Return (K, 3) non-neutral colours, or None if the frame is grey apart from annotations."""
    row_step, column_step = (max(side // _SAMPLE_SIDE, 1) for side in rgb.shape[:2])
    colors = rgb[::row_step, ::column_step].reshape(-1, 3).astype(np.int32)
    if not np.ptp(colors, axis=1).any():
        return None
    # The most frequent colour is the background, which need not belong to the colour map.
    codes, counts = np.unique(colors @ [65536, 256, 1], return_counts=True)
    background_color = codes[counts.argmax()] >> np.array([16, 8, 0]) & 255
    colors = colors[np.abs(colors - background_color).max(axis=1) > 4]
    is_colored = np.ptp(colors, axis=1) > np.maximum(3, 0.1 * colors.max(axis=1, initial=0))
    if is_colored.sum() <= _MIN_COLORED_FRACTION * len(colors):
        return None
    return colors[is_colored]


def _compute_mean_distance(colors: np.ndarray, palettes: np.ndarray) -> np.ndarray:
    """Return the mean distance (...) from `colors` (K, 3) to the nearest of `palettes` (..., 256, 3)."""
    return np.sqrt(_compute_squared_distances(colors, palettes).min(axis=-1).clip(min=0)).mean(axis=-1)


def _compute_squared_distances(colors: np.ndarray, palettes: np.ndarray) -> np.ndarray:
    """Return (..., K, 256) for `colors` (K, 3) and `palettes` (..., 256, 3)."""
    squared_distances = -2 * colors @ palettes.swapaxes(-1, -2)
    squared_distances += np.square(palettes).sum(axis=-1)[..., None, :]
    squared_distances += np.square(colors).sum(axis=-1)[:, None]
    return squared_distances


@cache
def _load_palette(name: str) -> np.ndarray:
    """Return uint8 (256, 3): the RGB colour of each intensity."""
    if name in _OPENCV_NAMES:
        levels = np.arange(256, dtype=np.uint8)[:, None]
        return cv2.applyColorMap(levels, getattr(cv2, f"COLORMAP_{name}"))[:, 0, ::-1]
    # Imported lazily: the import takes longer than reading 100 grey frames.
    import matplotlib

    return matplotlib.colormaps[name](np.linspace(0, 1, 256), bytes=True)[:, :3]


@cache
def _load_candidates() -> tuple[tuple[str, ...], np.ndarray]:
    names = (*_MATPLOTLIB_NAMES, *_OPENCV_NAMES)
    return names, np.stack([_load_palette(name) for name in names]) @ _RGB_TO_YCBCR.T


def _look_up_levels(rgb: np.ndarray, name: str) -> np.ndarray:
    packed_colors = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA).view("<u4")[..., 0] & 0xFFFFFF
    return _build_inverse_table(name).take(packed_colors)


@lru_cache(maxsize=4)
def _build_inverse_table(name: str) -> np.ndarray:
    """Return uint8 (2**24,): the intensity of every RGB colour, exact for the colour map's own colours."""
    palette = _load_palette(name)
    transform = _RGB_TO_YCBCR.T * _INVERSION_WEIGHTS
    cell_side = 2**_CELL_BITS
    cell_count = 256 // cell_side
    centers = np.indices((cell_count,) * 3, np.float32).reshape(3, -1).T * cell_side + (cell_side - 1) / 2
    levels = _compute_squared_distances(centers @ transform, palette @ transform).argmin(axis=1)
    # White or black annotations and backgrounds keep their luma.
    is_distant = np.linalg.norm(centers - palette[levels], axis=1) > _MIN_ANNOTATION_DISTANCE
    is_annotation = is_distant & ((centers.min(axis=1) > 200) | (centers.max(axis=1) < cell_side))
    levels[is_annotation] = np.where(centers[is_annotation, 0] > 128, 255, 0)
    table = levels.astype(np.uint8).reshape((cell_count,) * 3)
    for axis in range(3):
        table = table.repeat(cell_side, axis=axis)
    # JPEG noise around the colour of intensity 0 must not brighten the background.
    table[tuple(slice(max(channel - 3, 0), channel + 4) for channel in palette[0].tolist())] = 0
    # Other programs round a colour map's channels up where Matplotlib truncates them. Where several
    # intensities have one colour, the lowest is assigned last, so that the background stays 0.
    descending_levels = np.arange(255, -1, -1)
    for offset in [*np.ndindex(2, 2, 2)][::-1]:
        table[tuple(np.minimum(palette[descending_levels] + np.array(offset), 255).T)] = descending_levels
    return table.ravel()


def _reject_rainbow_map(ycbcr: np.ndarray) -> None:
    """Raise if very different hues of a colour map have nearly the same luma."""
    differences = np.abs(ycbcr[:, None] - ycbcr)
    is_ambiguous = (differences[..., 0] < 2) & (differences[..., 1:].max(axis=-1) > 40)
    if is_ambiguous.any(axis=1).mean() > 0.1:
        raise DatasetError(
            "The frame has an unknown colour map whose brightness does not follow the echo intensity. "
            "Export it as grey, or set color_map (data.color_map for a data set) to its Matplotlib name "
            "or to luma."
        )
