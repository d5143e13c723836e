"""Detecting drawn lines and text: thin bright components of constant grey level, unlike echoes."""

import math

import cv2
import numpy as np

_MIN_CONTRAST = 45
_MIN_SIGNIFICANCE = 1.6
_MIN_AREA = 6
_MIN_LINE_LENGTH_PIXELS = 48
_MIN_LINE_LENGTH_FRACTION = 0.3
_MIN_THIN_FRACTION = 0.6
_LEVEL_TOLERANCE = 0.09
_MAX_LEVEL_DIFFERENCE = 2
_MIN_GLYPH_CONTRAST = 0.42
_MIN_CONSTANT_FRACTION = 0.6
_MAX_GLYPH_COHERENCE = 0.5
_NEIGHBOURHOOD = np.ones((3, 3), np.uint8)


def find_strokes(image: np.ndarray, insonified_mask: np.ndarray) -> tuple[np.ndarray, bool]:
    """The bool mask of the lines and text in a uint8 `image`, and whether it includes a long line."""
    kernel_size = 2 * max(3, math.ceil(min(image.shape) / 300)) + 1
    top_hat = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((kernel_size, kernel_size), np.uint8))
    contrast = cv2.min(top_hat, cv2.subtract(image, cv2.erode(image, _NEIGHBOURHOOD)))
    samples = contrast[::3, ::3][insonified_mask[::3, ::3]]
    threshold = max(_MIN_CONTRAST, _MIN_SIGNIFICANCE * np.quantile(samples, 0.8) if len(samples) else 0)
    candidate_mask = (contrast > threshold) & insonified_mask
    _, components, boxes, _ = cv2.connectedComponentsWithStats(candidate_mask.view(np.uint8))
    # The local maximum restores the grey level of anti-aliased pixels.
    peaks = cv2.dilate(image, _NEIGHBOURHOOD)
    stroke_candidates = []
    # A wall can be as long and as even as a drawn line, but it is thicker.
    is_thin = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, np.ones((kernel_size - 3,) * 2, np.uint8)) > threshold
    min_line_length = max(_MIN_LINE_LENGTH_PIXELS, _MIN_LINE_LENGTH_FRACTION * min(image.shape))
    line_levels = []
    for component_id in np.flatnonzero(boxes[1:, cv2.CC_STAT_AREA] >= _MIN_AREA) + 1:
        left, top, box_width, box_height, _ = boxes[component_id].tolist()
        box = np.s_[max(top - 1, 0) : top + box_height + 1, max(left - 1, 0) : left + box_width + 1]
        component_mask = components[box] == component_id
        levels = peaks[box][component_mask].astype(int)
        level = np.sort(levels)[len(levels) // 2]
        is_constant = np.abs(levels - level) < _LEVEL_TOLERANCE * level
        if is_constant.mean() > _MIN_CONSTANT_FRACTION:
            # The remaining pixels are echoes adjacent to the stroke.
            component_mask[component_mask.nonzero()] = is_constant
            stroke_candidates.append((box, component_mask, level))
            is_long = math.hypot(box_width, box_height) > min_line_length
            if is_long and is_thin[box][component_mask].mean() > _MIN_THIN_FRACTION:
                line_levels.append(level)
    stroke_mask = np.zeros(image.shape, bool)
    for box, component_mask, level in stroke_candidates:
        # Bright echoes break a line into fragments, which still have its level.
        has_line_level = any(abs(level - line_level) <= _MAX_LEVEL_DIFFERENCE for line_level in line_levels)
        if has_line_level or _is_glyph(image[box], contrast[box][component_mask].mean() / level):
            stroke_mask[box] |= component_mask
    for line_level in set(line_levels):
        # Punctuation is too small to classify by shape.
        stroke_mask |= candidate_mask & (np.abs(image.astype(np.int16) - line_level) <= _MAX_LEVEL_DIFFERENCE)
    # Adjacent pixels belong to a stroke if they are anti-aliased, or in the middle of a thick one.
    adjacent_mask = cv2.dilate(stroke_mask.view(np.uint8), _NEIGHBOURHOOD).view(bool)
    return stroke_mask | adjacent_mask & (top_hat > threshold / 2), bool(line_levels)


def _is_glyph(patch: np.ndarray, relative_contrast: float) -> bool:
    """Echoes are streaks along one direction, whereas a glyph has edges in all directions."""
    if min(patch.shape) < 5 or relative_contrast < _MIN_GLYPH_CONTRAST:
        return False
    row_gradients, column_gradients = np.gradient(patch.astype(np.float32))
    gradients = row_gradients + 1j * column_gradients
    coherence = np.abs(np.square(gradients).sum()) / np.square(np.abs(gradients)).sum()
    return bool(coherence < _MAX_GLYPH_COHERENCE)
