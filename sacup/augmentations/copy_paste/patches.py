"""Extracts objects from their frames as patches, and stores patches of any size in one flat array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from sacup.analysis.instances import Instance, dilate_mask, get_ring_width, trace_outline
from sacup.augmentations.inpainting.exemplar import compute_local_mean
from sacup.data.frames import Frames
from sacup.sonar.affine import create_boxes
from sacup.sonar.blending import compute_gaussian_alpha, compute_ring_mean
from sacup.sonar.geometry import SAFE_INSET

OPAQUE = 255
"""The alpha of labelled pixels, and of no others."""

ATTENUATION_SCALE = 100
"""Shadow patches hold int8 attenuations in units of 1 / ATTENUATION_SCALE."""

_MIN_ATTENUATION = -0.2
"""Clipping the noise of a faint shadow at 0 would darken its whole patch."""


class Patch(NamedTuple):
    origin: np.ndarray
    """The (row, column) of the first pixel, relative to the object's centre."""
    pixels: np.ndarray
    """(h, w), with a border of one transparent pixel, which out-of-bounds coordinates are clamped to."""


class ExtractedObject(NamedTuple):
    patch: Patch
    """int32 pixels from `pack_object_pixels`."""
    ring_mean: float
    """The grey level of the background around the object. NaN if it has no ring."""
    shadow: Patch = Patch(np.zeros(2, int), np.zeros((1, 1), np.int8))


@dataclass(frozen=True)
class PatchAtlas:
    """M patches, concatenated in `pixels`."""

    origins: np.ndarray
    sizes: np.ndarray
    pixels: np.ndarray

    @classmethod
    def from_patches(cls, patches: Sequence[Patch], dtype: type) -> PatchAtlas:
        return cls(
            origins=np.array([patch.origin for patch in patches], np.float32).reshape(-1, 2),
            sizes=np.array([patch.pixels.shape for patch in patches], int).reshape(-1, 2),
            pixels=np.concatenate([np.zeros(0, dtype), *(patch.pixels.ravel() for patch in patches)]),
        )

    @cached_property
    def starts(self) -> np.ndarray:
        areas = self.sizes.prod(axis=1)
        return (areas.cumsum() - areas).astype(np.int32 if len(self.pixels) < 2**31 else np.int64)

    @cached_property
    def boxes(self) -> np.ndarray:
        """The extent (M, 2, 2) of each patch without its border, as `transform_boxes` takes it."""
        return create_boxes(self.origins + 0.5, self.origins + self.sizes - 1.5)


def pack_object_pixels(image: np.ndarray, alpha: np.ndarray, echo: np.ndarray | int = 0) -> np.ndarray:
    """Pack three uint8 planes into int32, so that one gather reads them all.

    `echo` is the part of `image` that the object reflects, in excess of the background.
    """
    return (alpha.astype(np.int32) << 16 | np.int32(256) * echo | image) * (alpha > 0)


def crop_patch(pixels: np.ndarray, origin: np.ndarray) -> Patch:
    """Crop `pixels`, whose first pixel is at `origin`, to their non-zero values and a border."""
    left, top, width, height = cv2.boundingRect((pixels != 0).view(np.uint8))
    return Patch(origin + np.array([top - 1, left - 1]), np.pad(pixels[top:, left:][:height, :width], 1))


def extract_with_ring(frames: Frames, instance: Instance) -> ExtractedObject:
    """Extract an object as SACuP does (section 3.1.1), with the Gaussian alpha of equation 9."""
    image, mask = frames[instance.frame]
    ring_width = get_ring_width(frames.sizes[instance.frame])
    object_mask = np.pad(instance.shape, ring_width)
    usable_mask = _find_usable_pixels(
        instance, mask, frames.get_insonified_mask(instance.frame, SAFE_INSET), ring_width, ring_width
    )
    # The Gaussian is still 0.14 at the patch's edge, so fading it out there removes a seam.
    fade = _compute_fade(dilate_mask(object_mask, ring_width) & usable_mask | object_mask, ring_width / 2)
    alpha = _quantize_alpha(compute_gaussian_alpha(object_mask) * fade, object_mask)
    window = instance.crop_array(image, ring_width)
    ring_mean = compute_ring_mean(window.ravel(), find_ring_pixels(alpha).ravel())
    patch = crop_patch(pack_object_pixels(window, alpha), _get_origin(instance, ring_width))
    return ExtractedObject(patch, float(ring_mean))


def extract_with_shadows(
    frames: Frames, instances: Sequence[Instance], shadow_vectors: Sequence[np.ndarray]
) -> list[ExtractedObject]:
    """Extract the `instances` of one frame as SACuP+ does, with their echoes and their recorded shadows."""
    image, mask = frames[instances[0].frame]
    ring_width = get_ring_width(frames.sizes[instances[0].frame])
    insonified_mask = frames.get_insonified_mask(instances[0].frame, SAFE_INSET)
    occupied_mask = mask > 0
    for instance, vector in zip(instances, shadow_vectors, strict=True):
        _draw_swept_shape(occupied_mask, instance.shape, (instance.top, instance.left), vector)
    background_mask = insonified_mask & ~dilate_mask(occupied_mask, ring_width // 2)
    background = compute_local_mean(
        image, background_mask if background_mask.any() else insonified_mask, max(2, ring_width // 2)
    )
    return [
        _extract_with_shadow(instance, vector, image, mask, insonified_mask, background)
        for instance, vector in zip(instances, shadow_vectors, strict=True)
    ]


def find_ring_pixels(alpha: np.ndarray) -> np.ndarray:
    return (alpha > 0) & (alpha < OPAQUE)


def _extract_with_shadow(
    instance: Instance,
    shadow_vector: np.ndarray,
    image: np.ndarray,
    mask: np.ndarray,
    insonified_mask: np.ndarray,
    background: np.ndarray,
) -> ExtractedObject:
    # A ring much wider than its object would paste a visible disc of the source background.
    ring_width = min(get_ring_width((image.shape[0], image.shape[1])), max(3, round(instance.area**0.5 / 2)))
    margin = ring_width + int(np.abs(shadow_vector).max()) + 1
    usable_mask = _find_usable_pixels(instance, mask, insonified_mask, margin, ring_width)
    object_mask = np.pad(instance.shape, margin)
    shadow_mask = object_mask.copy()
    _draw_swept_shape(shadow_mask, instance.shape, (margin, margin), shadow_vector)
    left, top, width, height = cv2.boundingRect(shadow_mask.view(np.uint8))
    box = np.s_[top - ring_width : top + height + ring_width, left - ring_width : left + width + ring_width]
    origin = _get_origin(instance, margin + ring_width) + np.array([top, left])
    usable_mask, object_mask, shadow_mask = (plane[box] for plane in (usable_mask, object_mask, shadow_mask))
    window, background = (instance.crop_array(plane, margin)[box] for plane in (image, background))

    distances = cv2.distanceTransform((~object_mask).view(np.uint8), cv2.DIST_L2, 3)
    ring_mask = (distances <= ring_width) & usable_mask
    gaussian = np.exp(-2 * (distances / ring_width) ** 2)
    alpha = _quantize_alpha(gaussian * _compute_fade(ring_mask | object_mask, ring_width / 3), object_mask)
    # The ratio of the smoothed image to the background is above 1 in an echo, and below 1 in a shadow.
    ratio = (cv2.GaussianBlur(window.astype(np.float32), (0, 0), 1.5) + 1) / (background + 1)
    echo = np.rint(window * (1 - 1 / np.maximum(ratio, 1))).astype(np.uint8)
    extracted = ExtractedObject(
        crop_patch(pack_object_pixels(window, alpha, echo), origin), float(background[alpha > 0].mean())
    )
    if not shadow_vector.any():
        return extracted
    # The ring has already blended in the fraction `alpha` of the shadow.
    transmittance = ratio / (1 + alpha / np.float32(OPAQUE) * (ratio - 1))
    fade = _compute_fade(dilate_mask(shadow_mask, ring_width * 3 // 4) & usable_mask, ring_width / 2)
    attenuation = np.maximum(1 - transmittance, _MIN_ATTENUATION * (alpha == 0)) * fade * ~object_mask
    return extracted._replace(
        shadow=crop_patch(np.rint(ATTENUATION_SCALE * attenuation).astype(np.int8), origin)
    )


def _find_usable_pixels(
    instance: Instance, mask: np.ndarray, insonified_mask: np.ndarray, margin: int, ring_width: int
) -> np.ndarray:
    """Exclude neighbouring objects and their echoes, which would be pasted without their labels."""
    neighbour_mask = (instance.crop_array(mask, margin) > 0) & ~np.pad(instance.shape, margin)
    return instance.crop_array(insonified_mask, margin) & ~dilate_mask(neighbour_mask, ring_width // 4)


def _compute_fade(support_mask: np.ndarray, width: float) -> np.ndarray:
    """Return a weight that rises from 0 outside `support_mask` to 1 at `width` pixels inside it."""
    depth = cv2.distanceTransform(np.pad(support_mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    return np.minimum(depth / width, 1)


def _quantize_alpha(weight: np.ndarray, object_mask: np.ndarray) -> np.ndarray:
    return np.where(object_mask, OPAQUE, np.ceil(weight * (OPAQUE - 1))).astype(np.uint8)


def _get_origin(instance: Instance, margin: int) -> np.ndarray:
    return -margin - np.array(instance.shape.shape) // 2


def _draw_swept_shape(
    mask: np.ndarray, shape: np.ndarray, corner: tuple[int, int], vector: np.ndarray
) -> None:
    """Set the pixels of the bool `mask` that `shape` covers as it moves from `corner` by `vector`."""
    outline = trace_outline(shape) + np.array(corner)
    for shift in np.linspace(0, vector, int(np.abs(vector).max()) // 4 + 1):
        cv2.fillPoly(mask.view(np.uint8), [(outline + shift.astype(int))[:, ::-1].astype(np.int32)], 1)
