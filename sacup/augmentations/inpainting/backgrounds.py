"""Backgrounds: the training frames with their objects removed and the holes inpainted."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from scipy.ndimage import distance_transform_edt

from sacup.analysis.instances import dilate_mask, get_ring_width
from sacup.augmentations.base import FitContext
from sacup.augmentations.frame_store import FrameStore, encode_labels, find_insonified_pixels
from sacup.augmentations.inpainting.exemplar import Inpainter
from sacup.data.frames import IGNORE, Frames
from sacup.data.stacks import allocate_stack, pack_stack, store_frame, unpack_stack
from sacup.io.cache import make_cache_key
from sacup.io.serialization import State
from sacup.progress import track_progress
from sacup.seeds import derive_seed
from sacup.sonar.geometry import SAFE_INSET

_VERSION = 4
_MAX_REMOVED_FRACTION = 1 / 3


def build_backgrounds(
    frames: Frames,
    removed_labels: Collection[int],
    seabed_labels: Sequence[int],
    inpainter: Inpainter,
    context: FitContext,
) -> FrameStore:
    """Return one background per frame, without `removed_labels`. Other classes keep their labels."""

    def build_state() -> State:
        images = allocate_stack(frames.sizes)
        labels = allocate_stack(frames.sizes)

        def process_frame(index: int) -> None:
            image, frame_labels = _remove_objects(frames, index, removed_labels, seabed_labels, inpainter)
            store_frame(images, index, image)
            store_frame(labels, index, frame_labels)

        # A frame with holes is processed first and alone, because an inpainter may train on its first call.
        has_no_holes = frames.pixel_counts[:, list(removed_labels)].sum(dim=1) == 0
        first_index, *other_indices = has_no_holes.argsort(stable=True).tolist()
        process_frame(first_index)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            results = pool.map(process_frame, other_indices)
            list(track_progress(results, "Inpainting backgrounds", len(other_indices)))
        return {"images": pack_stack(images, frames.sizes), "labels": pack_stack(labels, frames.sizes)}

    key = make_cache_key(
        "backgrounds", _VERSION, frames.digest, sorted(removed_labels), seabed_labels, inpainter.key
    )
    state = context.cache.get_or_build(key, build_state)
    images, labels = (unpack_stack(state[name], frames.sizes).numpy() for name in ("images", "labels"))
    return FrameStore.from_arrays(zip(images, labels, strict=True), frames.sizes, context.device)


def _remove_objects(
    frames: Frames,
    index: int,
    removed_labels: Collection[int],
    seabed_labels: Sequence[int],
    inpainter: Inpainter,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the inpainted image and the stored labels of frame `index`."""
    image, mask = frames[index]
    insonified_mask = find_insonified_pixels(image, frames.geometry[index])
    pixel_counts = frames.pixel_counts[index].tolist()
    max_pixel_count = _MAX_REMOVED_FRACTION * np.count_nonzero(insonified_mask)
    # A class above `max_pixel_count` leaves too few background pixels to inpaint its hole from.
    labels = [label for label in removed_labels if 0 < pixel_counts[label] <= max_pixel_count]
    if labels:
        # The hole is dilated, because an object's echo extends beyond its label.
        hole_mask = dilate_mask(_select_labels(mask, labels), get_ring_width(frames.sizes[index]) // 2)
        hole_mask &= _select_labels(mask, [0, IGNORE, *labels, *seabed_labels])
        rng = np.random.default_rng(derive_seed(0, frames.hashes[index]))
        image = inpainter(
            image, hole_mask & insonified_mask, frames.get_insonified_mask(index, SAFE_INSET), rng
        )
        mask = mask * ~hole_mask
        if any(pixel_counts[label] for label in seabed_labels):
            nearest_indices = distance_transform_edt(hole_mask, return_distances=False, return_indices=True)
            mask = np.where(hole_mask, (mask * _select_labels(mask, seabed_labels))[*nearest_indices], mask)
    return image, encode_labels(mask, insonified_mask)


def _select_labels(mask: np.ndarray, labels: Sequence[int]) -> np.ndarray:
    lookup_table = np.zeros(256, np.uint8)
    lookup_table[list(labels)] = 1
    return cv2.LUT(mask, lookup_table).view(bool)
