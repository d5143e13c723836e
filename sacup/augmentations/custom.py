"""Adapts a kornia `AugmentationSequential`, or any callable with its signature, to the common interface."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch
from kornia.augmentation import AugmentationSequential
from torch import Tensor

from sacup.augmentations.base import Augmentation, AugmentedBatch, BatchGenerator, FitContext
from sacup.augmentations.baseline import IdentityGenerator
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore
from sacup.data.frames import IGNORE, Frames
from sacup.errors import ConfigError
from sacup.seeds import seed_global_rng

type Transform = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
"""Maps float32 (B, 1, H, W) images in [0, 1] and masks of class ids to images and masks of the same shape."""

_GLOBAL_RNG_LOCK = threading.Lock()


class CustomAugmentation(Augmentation):
    transform: Transform

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        if isinstance(self.transform, torch.nn.Module):
            self.transform.to(context.device)
        batch_generator = CustomGenerator(self.transform, frames, context.device)
        masks = batch_generator.sample(2, seed=0)[1]
        if invalid_labels := set(masks.unique().tolist()) - {*range(len(frames.classes)), IGNORE}:
            raise ConfigError(
                f"augmentation.transform returned label {min(invalid_labels)}, but class ids run from 0 to "
                f"{len(frames.classes) - 1}. Resample masks with nearest-neighbour interpolation."
            )
        return batch_generator


class CustomGenerator(BatchGenerator):
    """Crops first, so that the transform only processes the pixels that a step trains on."""

    def __init__(self, transform: Transform, frames: Frames, device: torch.device) -> None:
        self.transform = transform
        self.real_generator = IdentityGenerator(FrameStore.from_frames(frames, device))
        super().__init__(len(frames), self.real_generator.canvas_size, device)

    def with_frames(self, frames: Frames) -> BatchGenerator:
        return CustomGenerator(self.transform, frames, self.device)

    def generate_batch(
        self, frame_indices: Tensor, generator: torch.Generator, request: CropRequest | None = None
    ) -> AugmentedBatch:
        batch = self.real_generator.generate_batch(frame_indices, generator, request)
        seed = int(torch.randint(2**32, (), generator=generator))
        with _seed_global_generators(seed), torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            images, masks = self._apply_transform(batch.images[:, None] / 255, batch.masks[:, None])
        expected_shape = batch.images[:, None].shape
        if images.shape != expected_shape or masks.shape != expected_shape:
            raise ConfigError(
                f"augmentation.transform returned images of shape {tuple(images.shape)} and masks of shape "
                f"{tuple(masks.shape)}, expected {tuple(expected_shape)}. recipe.crop sets the crop size."
            )
        return replace(
            batch, images=(255 * images[:, 0]).round_().clamp_(0, 255).byte(), masks=masks[:, 0].byte()
        )

    def _apply_transform(self, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        if not isinstance(self.transform, AugmentationSequential):
            return self.transform(images, masks.float())
        # kornia pads and erases masks with 0. Offsetting the labels by 1 modulo 256 makes that `IGNORE`.
        images, masks = self.transform(images, (masks + 1).float(), data_keys=["input", "mask"])
        return images, masks.round().byte() - 1


@contextmanager
def _seed_global_generators(seed: int) -> Iterator[None]:
    """Seed the global generators of torch, NumPy and `random` for one thread at a time, then restore them."""
    with _GLOBAL_RNG_LOCK, seed_global_rng(seed, "transform"):
        python_state = random.getstate()
        numpy_state = np.random.get_state()  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
