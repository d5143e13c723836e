"""Rendering of frames and masks for visual inspection. Inputs are uint8, and figures are RGB (H, W, 3)."""

import colorsys
import math
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from itertools import batched
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from sacup.io.atomic import write_atomically

_DISTINCT_COLOURS = [
    *[(255, 60, 60), (0, 230, 255), (255, 235, 0), (255, 70, 255), (0, 230, 70), (255, 150, 0)],
    *[(70, 120, 255), (255, 175, 200), (160, 80, 255), (170, 255, 195), (180, 120, 60), (0, 160, 150)],
]
_GOLDEN_RATIO_HUES = [index * 0.618034 % 1 for index in range(len(_DISTINCT_COLOURS), 254)]
PALETTE = np.array(
    [
        (0, 0, 0),
        *_DISTINCT_COLOURS,
        *(np.multiply(255, colorsys.hsv_to_rgb(hue, 0.7, 1)).round() for hue in _GOLDEN_RATIO_HUES),
        (128, 128, 128),
    ],
    dtype=np.uint8,
)
"""(256, 3): the RGB colour of each class id."""

_IGNORE_LABEL = 255
_MAX_GAIN = 8
_MIN_GAMMA = 0.5
_TARGET_MEDIAN = 0.2
_LINE_HEIGHT = 18
_FONT = (cv2.FONT_HERSHEY_SIMPLEX, 0.45)
_TEXT_COLOUR = (235, 235, 235)
_MARGIN_LEVEL = 32
_CELL_SPACING = 4
_MIN_CELL_SIZE = 200


def stretch_contrast(image: ArrayLike) -> np.ndarray:
    """Brighten a grey frame for display. Black stays black, and no pixel gets darker.

    A gain maps the 99.95th percentile of the non-zero pixels to white. If their median is then below
    `_TARGET_MEDIAN`, a gamma curve raises it without clipping the echoes.
    """
    image = np.asarray(image)
    stride = max(1, math.isqrt(image.size // 10_000))
    cumulative = np.bincount(image[::stride, ::stride].ravel(), minlength=256)[1:].cumsum()
    median, white_level = 1 + np.searchsorted(cumulative, (0.5 * cumulative[-1], 0.9995 * cumulative[-1]))
    white_level = max(white_level, 255 / _MAX_GAIN)
    gamma = 1.0
    if median / white_level < _TARGET_MEDIAN:
        gamma = max(_MIN_GAMMA, math.log(_TARGET_MEDIAN) / math.log(median / white_level))
    lookup_table = 255 * np.minimum(np.arange(256) / white_level, 1) ** gamma
    return cv2.LUT(image, lookup_table.round().astype(np.uint8))


def overlay_mask(
    image: ArrayLike,
    mask: ArrayLike,
    *,
    classes: Sequence[str] = (),
    name: str | None = None,
    stretch: bool = True,
) -> np.ndarray:
    """Outline the labelled regions of a grey (H, W) frame, outside their pixels where that is background.

    `name` and a legend of `classes` are appended below the frame, so pixel coordinates are unchanged.
    """
    figure = cv2.cvtColor(stretch_contrast(image) if stretch else np.asarray(image), cv2.COLOR_GRAY2RGB)
    _draw_outlines(figure, np.asarray(mask).astype(np.uint8, copy=False))
    return add_footer(figure, classes=classes, name=name)


def _draw_outlines(figure: np.ndarray, mask: np.ndarray) -> None:
    labels = cv2.threshold(mask, _IGNORE_LABEL - 1, 0, cv2.THRESH_TOZERO_INV)[1]
    left, top, width, height = cv2.boundingRect(labels)
    if not width:
        return
    thickness = min(max(round(math.sqrt(mask.size) / 250), 1), 3)
    window = np.s_[
        max(top - thickness, 0) : top + height + thickness,
        max(left - thickness, 0) : left + width + thickness,
    ]
    labels = labels[window]
    kernel = np.ones((2 * thickness + 1,) * 2, np.uint8)
    max_label = cv2.dilate(labels, kernel)
    # Subtracting 1 wraps background to 255, so erosion gives the minimum non-background label.
    min_label = cv2.erode(labels - 1, kernel) + 1
    row_indices, column_indices = np.divmod(
        np.flatnonzero((labels != max_label) | (labels != min_label)), labels.shape[1]
    )
    outline_labels = labels[row_indices, column_indices]
    outline_labels = np.where(outline_labels, outline_labels, max_label[row_indices, column_indices])
    figure[window][row_indices, column_indices] = PALETTE[outline_labels]


def add_footer(
    figure: np.ndarray,
    *,
    classes: Sequence[str] = (),
    name: str | None = None,
    labels: Collection[int] | None = None,
) -> np.ndarray:
    """Append a line with `name` and a legend below an RGB figure.

    `classes` are the names in id order. The legend omits the background, and ids that are not in `labels`.
    """
    entries = tuple(
        entry for entry in enumerate(classes) if entry[0] and (labels is None or entry[0] in labels)
    )
    strips = [] if name is None else [_render_text(name, figure.shape[1])]
    if entries:
        strips.append(_render_legend(entries, figure.shape[1]))
    return np.concatenate([figure, *strips]) if strips else figure


def add_caption(figure: ArrayLike, text: str) -> np.ndarray:
    """Add a line of `text` above a grey or RGB figure."""
    figure = _convert_to_rgb(figure)
    return np.concatenate([_render_text(text, figure.shape[1]), figure])


def make_grid(
    rows: Sequence[Sequence[ArrayLike]],
    max_width: int = 2000,
    *,
    classes: Sequence[str] = (),
    names: Sequence[Sequence[str]] = (),
) -> np.ndarray:
    """Arrange grey or RGB figures in a grid at most `max_width` pixels wide. Intensities are unchanged.

    `names[row][column]` is a cell's caption; rows at the end may have none. `classes` adds a legend.
    """
    cells = [[_convert_to_rgb(cell) for cell in row] for row in rows]
    column_count = max(map(len, cells))
    max_cell_width = max(cell.shape[1] for row in cells for cell in row)
    cell_width = min(max_cell_width, _get_cell_width(max_width, column_count))
    grid_width = column_count * (cell_width + _CELL_SPACING) - _CELL_SPACING
    strips = []
    for row_index, row in enumerate(cells):
        row = [_resize_image(cell, cell_width / max_cell_width, cv2.INTER_AREA) for cell in row]
        captions = names[row_index] if row_index < len(names) else ()
        top = _LINE_HEIGHT if any(captions) else _CELL_SPACING * bool(row_index)
        strip = np.full((top + max(len(cell) for cell in row), grid_width, 3), _MARGIN_LEVEL, np.uint8)
        for column_index, cell in enumerate(row):
            left = column_index * (cell_width + _CELL_SPACING)
            strip[top : top + cell.shape[0], left : left + cell.shape[1]] = cell
            if column_index < len(captions) and captions[column_index]:
                strip[:top, left : left + cell_width] = _render_text(captions[column_index], cell_width)
        strips.append(strip)
    return add_footer(np.concatenate(strips), classes=classes)


def make_contact_sheet(
    images: Sequence[ArrayLike],
    masks: Sequence[ArrayLike] | None,
    column_count: int = 6,
    *,
    classes: Sequence[str] = (),
    names: Sequence[str] = (),
    predictions: Sequence[ArrayLike] | None = None,
    max_width: int = 2000,
) -> np.ndarray:
    """Arrange contrast-stretched frames in rows, each above its outlined `masks` and `predictions`."""
    optional_layers = (("labels", masks), ("prediction", predictions))
    layers = {title: layer for title, layer in optional_layers if layer is not None}
    cell_width = _get_cell_width(max_width, min(column_count, len(images)))
    rows: list[Sequence[np.ndarray]] = []
    captions: list[Sequence[str]] = []
    for indices in batched(range(len(images)), column_count, strict=False):
        panels = [
            _render_panels(images[index], [layer[index] for layer in layers.values()], cell_width)
            for index in indices
        ]
        rows += zip(*panels, strict=True)
        captions.append([names[index] for index in indices] if len(names) else ())
        captions += [[title] * len(indices) if len(layers) > 1 else () for title in layers]
    return make_grid(rows, max_width, classes=classes, names=captions)


def make_comparison_row(
    image: ArrayLike,
    masks: Mapping[str, ArrayLike],
    *,
    classes: Sequence[str] = (),
    name: str = "",
    max_width: int = 2000,
) -> np.ndarray:
    """Arrange one frame beside an outlined copy for each of `masks`, whose keys are the captions."""
    panels = _render_panels(image, list(masks.values()), _get_cell_width(max_width, 1 + len(masks)))
    return make_grid([panels], max_width, classes=classes, names=[[name, *masks]])


def select_example_frames(
    scene_ids: ArrayLike, count: int, pixel_counts: ArrayLike | None = None
) -> list[int]:
    """Select up to `count` frame indices, repeating a scene only when every scene has been used.

    With `pixel_counts` (frames, classes), frames with the least-selected classes are preferred. Ties go to
    the frame whose index is farthest from those already selected.
    """
    scenes = np.unique(np.asarray(scene_ids), return_inverse=True)[1]
    has_class = np.zeros((len(scenes), 0)) if pixel_counts is None else np.asarray(pixel_counts)[:, 1:] > 0
    scene_counts = np.zeros(len(scenes))
    distances = np.full(len(scenes), len(scenes))
    selected_indices: list[int] = []
    for _ in range(min(count, len(scenes))):
        class_priorities = has_class @ 0.1 ** has_class[selected_indices].sum(axis=0)
        index = int(np.lexsort((-distances, -class_priorities, scene_counts[scenes], distances == 0))[0])
        selected_indices.append(index)
        scene_counts[scenes[index]] += 1
        distances = np.minimum(distances, abs(np.arange(len(scenes)) - index))
    return selected_indices


def save_image(path: Path, figure: np.ndarray) -> None:
    with write_atomically(path) as partial_path:
        # Chroma subsampling would desaturate the outlines of a JPEG.
        Image.fromarray(figure).save(partial_path, quality=85, subsampling=0, compress_level=3)


def _render_panels(image: ArrayLike, masks: Sequence[ArrayLike], max_width: int) -> list[np.ndarray]:
    """Render a frame and an overlay for each mask. Outlines are drawn after resizing, so they stay sharp."""
    image = np.asarray(image)
    scale = min(max_width / image.shape[1], max(1, math.ceil(_MIN_CELL_SIZE / max(image.shape))))
    image = stretch_contrast(_resize_image(image, scale, cv2.INTER_AREA))
    resized_masks = [
        _resize_image(np.asarray(mask, np.uint8), scale, cv2.INTER_NEAREST_EXACT) for mask in masks
    ]
    return [image, *(overlay_mask(image, mask, stretch=False) for mask in resized_masks)]


def _get_cell_width(max_width: int, column_count: int) -> int:
    return max(1, (max_width + _CELL_SPACING) // column_count - _CELL_SPACING)


def _resize_image(image: np.ndarray, scale: float, interpolation: int) -> np.ndarray:
    if scale == 1:
        return image
    size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=interpolation)


def _convert_to_rgb(figure: ArrayLike) -> np.ndarray:
    figure = np.asarray(figure)
    return figure if figure.shape[2:] == (3,) else cv2.cvtColor(figure, cv2.COLOR_GRAY2RGB)


def _elide_text(text: str, max_width: int) -> tuple[str, int]:
    """Elide the middle of `text` until it fits `max_width` pixels. Return the text and its width."""
    # OpenCV cannot encode the surrogates that represent undecodable bytes in a file name.
    text = " ".join(text.encode(errors="replace").decode().split())
    elided_text = text
    end_length = len(text) // 2
    while (width := cv2.getTextSize(elided_text, *_FONT, 1)[0][0]) > max_width and end_length > 1:
        end_length = max(1, min(end_length - 1, end_length * max_width // width))
        elided_text = f"{text[:end_length]}..{text[-end_length:]}"
    return elided_text, width


def _render_text(text: str, width: int) -> np.ndarray:
    strip = np.full((_LINE_HEIGHT, width, 3), _MARGIN_LEVEL, np.uint8)
    cv2.putText(strip, _elide_text(text, width - 4)[0], (2, 13), *_FONT, _TEXT_COLOUR, 1, cv2.LINE_AA)
    return strip


@lru_cache(maxsize=32)
def _render_legend(entries: tuple[tuple[int, str], ...], width: int) -> np.ndarray:
    """Render a colour swatch and a name for each (class id, name) entry, wrapping at `width`."""
    lines: list[np.ndarray] = []
    left = width
    for label, class_name in entries:
        text, text_width = _elide_text(class_name, width - 18)
        if left + 16 + text_width > width:
            lines.append(_render_text("", width))
            left = 2
        lines[-1][4:14, left : left + 10] = PALETTE[label]
        cv2.putText(lines[-1], text, (left + 14, 13), *_FONT, _TEXT_COLOUR, 1, cv2.LINE_AA)
        left += text_width + 24
    return np.concatenate(lines)
