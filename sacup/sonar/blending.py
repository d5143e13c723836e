"""SACuP's equations 1 to 9: brightness matching and Gaussian blending. Pixels are floats from 0 to 255."""

import numpy as np
from kornia.enhance import add_weighted, adjust_brightness, adjust_brightness_accumulative
from torch import Tensor


def compute_ring_mean(pixels: np.ndarray, ring_mask: np.ndarray) -> np.ndarray:
    """Equations 1 to 4: the mean of `pixels` (..., K) where `ring_mask` is true. NaN where it never is."""
    counts = ring_mask.sum(axis=-1)
    return (pixels * ring_mask).sum(axis=-1) / np.where(counts, counts, np.nan)


def compute_brightness_change(
    source_means: np.ndarray, target_means: np.ndarray, by_ratio: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """Equations 5 and 7: the gains and offsets that map `source_means` to `target_means`.

    An object whose source or target mean is NaN has no ring to match, and gets gain 1 and offset 0.
    """
    differences = target_means - source_means
    has_ring = ~np.isnan(differences)
    gains = np.where(has_ring & by_ratio, target_means / np.maximum(source_means, 1), 1)
    return gains, np.where(has_ring > by_ratio, differences, 0)


def apply_brightness_change(pixels: Tensor, gain: Tensor, offset: Tensor) -> Tensor:
    """Equations 6 and 8: `pixels * gain + offset`, clamped to [0, 255]."""
    scaled = adjust_brightness_accumulative(pixels, gain, clip_output=False)
    return adjust_brightness(scaled, offset, clip_output=False).clamp_(0, 255)


def blend_pixels(foreground: Tensor, background: Tensor, alpha: Tensor, offset: float = 0.0) -> Tensor:
    """Equation 9: mix by `alpha` in [0, 1], and add `offset`."""
    return add_weighted(foreground, alpha, background, 1 - alpha, offset)


def compute_gaussian_alpha(object_mask: np.ndarray) -> np.ndarray:
    """Equation 9's weight on a bool (H, W) patch: 1 on the object, else a Gaussian with sigma side / 4."""
    sigma = max(object_mask.shape) / 4
    row_weights, column_weights = (
        np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2) for side in object_mask.shape
    )
    return np.where(object_mask, 1, np.outer(row_weights, column_weights))
