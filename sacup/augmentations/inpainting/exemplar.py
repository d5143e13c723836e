"""Inpainting that needs no training and preserves speckle."""

from typing import Protocol

import cv2
import numpy as np

from sacup.analysis.instances import get_ring_width

_SHIFT_COUNT = 24


class Inpainter(Protocol):
    @property
    def key(self) -> str:
        """The identifier of the algorithm and its weights in cache keys."""

    def __call__(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Return a copy of the uint8 (H, W) `image` with the pixels of the bool `hole_mask` filled."""


class ZeroInpainter:
    """Leaves holes black, for the ablation."""

    key = "black-1"

    def __call__(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return image * ~hole_mask


class ExemplarInpainter:
    """Interpolates brightness from a hole's boundary, and copies speckle from featureless background."""

    key = "quick-2"

    def __call__(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        known_mask = insonified_mask & ~hole_mask
        if not known_mask.any():
            return image * ~hole_mask
        cell_size = max(2, get_ring_width((image.shape[0], image.shape[1])) // 3)
        local_mean = compute_local_mean(image, known_mask, cell_size)
        speckle = cv2.subtract(image, local_mean, dtype=cv2.CV_32F)
        featureless_mask = _find_featureless_pixels(speckle, known_mask, cell_size)
        # Speckle amplitude is proportional to brightness on a linear scale, and constant on a log scale.
        amplitude = cv2.sqrt(local_mean + 1)
        texture = cv2.divide(speckle, amplitude)
        inpainted = image.copy()
        contours, _ = cv2.findContours(hole_mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        for left, top, width, height in map(cv2.boundingRect, contours):
            box = np.s_[top : top + height, left : left + width]
            patch = _copy_texture(texture, featureless_mask, hole_mask[box], (top, left), rng)
            patch = np.rint(local_mean[box] + patch * amplitude[box]).clip(0, 255)
            np.copyto(inpainted[box], patch.astype(np.uint8), where=hole_mask[box])
        return inpainted


def compute_local_mean(image: np.ndarray, known_mask: np.ndarray, cell_size: int) -> np.ndarray:
    """Average the pixels of `known_mask` over about `cell_size` pixels, or further where there are none."""
    height, width = image.shape
    coarse_size = (max(1, width // cell_size), max(1, height // cell_size))
    weighted_sum, weight = (
        cv2.resize(plane.astype(np.float32), coarse_size, interpolation=cv2.INTER_AREA)
        for plane in (image * known_mask, known_mask)
    )
    coarse_mean = _interpolate_with_pyramid(weighted_sum, weight)
    return cv2.resize(coarse_mean, (width, height), interpolation=cv2.INTER_LINEAR)


def _interpolate_with_pyramid(weighted_sum: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Divide `weighted_sum` by `weight`, falling back to a coarser pyramid level where `weight` is low."""
    if max(weighted_sum.shape) <= 2:
        return np.full_like(weighted_sum, weighted_sum.sum() / max(weight.sum(), 1e-12))
    coarse_mean = _interpolate_with_pyramid(cv2.pyrDown(weighted_sum), cv2.pyrDown(weight))
    coarse_mean = cv2.resize(coarse_mean, weighted_sum.shape[::-1])
    weighted_sum, weight = (cv2.GaussianBlur(plane, (5, 5), 1) for plane in (weighted_sum, weight))
    coarse_weight = 0.3 * (1 - weight).clip(min=0) ** 2
    return (weighted_sum + coarse_weight * coarse_mean) / (weight + coarse_weight)


def _find_featureless_pixels(speckle: np.ndarray, known_mask: np.ndarray, cell_size: int) -> np.ndarray:
    """Return the known pixels without edges or echoes, which would be copied as unlabelled objects."""
    smoothed = cv2.blur(cv2.copyTo(speckle, known_mask.view(np.uint8)), (3, 3))
    kernel_size = (2 * cell_size + 1,) * 2
    # The mean is over known pixels only, or a thin strip of them would always count as featureless.
    known_fraction = cv2.boxFilter(known_mask.view(np.uint8), cv2.CV_32F, kernel_size)
    structure = cv2.divide(cv2.blur(np.abs(smoothed, out=smoothed), kernel_size), known_fraction)
    samples = structure[::6, ::6][known_mask[::6, ::6]]
    return known_mask & (structure <= 1.5 * np.median(samples)) if len(samples) else known_mask


def _sample_shifts(height: int, width: int, rng: np.random.Generator) -> list[list[int]]:
    """Return (row, column) shifts, short horizontal ones first, because speckle size varies with range."""
    max_relative_shifts = 0.2 * np.arange(1, _SHIFT_COUNT + 1)
    row_shifts = rng.uniform(-max_relative_shifts, max_relative_shifts) * max(height, 16)
    signs = (-1) ** (np.arange(_SHIFT_COUNT) + rng.integers(2))
    column_shifts = signs * rng.uniform(0.6, 1 + max_relative_shifts) * min(width, 2 * height)
    return np.column_stack([row_shifts, column_shifts]).astype(int).tolist()


def _copy_texture(
    texture: np.ndarray,
    featureless_mask: np.ndarray,
    pending_mask: np.ndarray,
    corner: tuple[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """Fill `pending_mask`, a hole's box at `corner`, from featureless pixels of `texture`.

    Neighbouring pixels come from one shifted box, which preserves the correlation of the speckle.
    """
    height, width = pending_mask.shape
    patch = np.zeros((height, width), np.float32)
    for row_shift, column_shift in _sample_shifts(height, width, rng):
        top = min(max(corner[0] + row_shift, 0), texture.shape[0] - height)
        left = min(max(corner[1] + column_shift, 0), texture.shape[1] - width)
        box = np.s_[top : top + height, left : left + width]
        copied_mask = pending_mask & featureless_mask[box]
        cv2.copyTo(texture[box], copied_mask.view(np.uint8), patch)
        pending_mask = pending_mask ^ copied_mask
        if not pending_mask.any():
            return patch
    source_indices = np.flatnonzero(featureless_mask)
    patch[pending_mask] = texture.take(rng.choice(source_indices, np.count_nonzero(pending_mask)))
    return patch
