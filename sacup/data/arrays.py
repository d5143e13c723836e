"""Building `Frames` from in-memory arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from sacup.config import load_defaults
from sacup.data.datasets.base import Dataset, DatasetConfig
from sacup.data.frames import IGNORE, MAX_CLASSES, Frames
from sacup.errors import DatasetError
from sacup.io.cache import Cache


def validate_arrays(images: Any, masks: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `images` and `masks` as uint8 (N, H, W) tensors, on the device of `images`."""
    images, masks = (
        stack
        if isinstance(stack, torch.Tensor)
        else torch.from_numpy(np.require(stack, requirements=["C", "W"]))
        for stack in (images, masks)
    )
    if images.ndim != 3 or images.shape != masks.shape or not images.numel():
        raise DatasetError(
            f"Images and masks must both be (N, H, W), not {tuple(images.shape)} and {tuple(masks.shape)}."
        )
    if images.dtype != torch.uint8:
        raise DatasetError(f"Images must be uint8, not {images.dtype}. Scale them to 0 to 255 and convert.")
    if masks.dtype != torch.uint8 and (masks.is_floating_point() or masks.min() < 0 or masks.max() > IGNORE):
        raise DatasetError(f"Masks must hold integer class ids from 0, with {IGNORE} for pixels to ignore.")
    return images, masks.to(images.device, torch.uint8)


def create_frames(images: Any, masks: Any, classes: Sequence[str] | None = None, **settings: Any) -> Frames:
    """Name frames by index, and classes too if `classes` is None. `settings` are `data` config keys."""
    images, masks = (stack.cpu().numpy() for stack in validate_arrays(images, masks))
    max_label = max(int((mask + np.uint8(1)).max()) - 1 for mask in masks)  # IGNORE wraps around to 0
    if max_label < 1 and masks.any():
        raise DatasetError(f"The masks hold only 0 and {IGNORE}, which means ignore. Pass masks // {IGNORE}.")
    max_class_id = len(classes) - 1 if classes else MAX_CLASSES - 1
    if max_label > max_class_id:
        raise DatasetError(f"The masks have label {max_label}, but class ids run from 0 to {max_class_id}.")
    frames = Frames.from_reader(
        names=[str(index) for index in range(len(images))],
        sizes=[images.shape[1:]] * len(images),
        read=lambda index: (images[index], masks[index]),
        classes=classes or [str(label) for label in range(max(max_label, 0) + 1)],
    )

    class ArrayDataset(DatasetConfig):
        def read(self, cache: Cache) -> Dataset:
            return Dataset(frames, subsets=tuple("" for _ in frames.names))

    return ArrayDataset(name="arrays", **{**load_defaults("data/common"), **settings}).load(Cache()).frames
