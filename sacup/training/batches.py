"""Builds the batch of each training step from real and synthetic frames, on the device.

A batch depends only on the seed and the step, so a resumed run gets the batches of an uninterrupted one.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from sacup.analysis.resolution import get_crop_side, get_downsample_factor
from sacup.augmentations.base import BatchGenerator
from sacup.augmentations.baseline import IdentityGenerator
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.frame_store import FrameStore
from sacup.data.frames import Frames
from sacup.errors import ConfigError
from sacup.models.segmenter import STRIDE
from sacup.progress import track_progress
from sacup.seeds import create_generator, derive_seed
from sacup.sonar.geometry import Size
from sacup.training.config import MixConfig, RecipeConfig

_TARGET_CLASS_WEIGHT = 1000.0
"""A frame that was sampled for a class is nearly always cropped at that class."""
_FALLBACK_WEIGHT = 1e-9


class BatchSource:
    """An epoch consists of items: first the real frames, then the synthetic ones. Each has a base frame."""

    def __init__(
        self,
        frames: Frames,
        batch_generator: BatchGenerator,
        mix: MixConfig,
        recipe: RecipeConfig,
        seed: int,
        device: torch.device,
        labeled_count: int | None = None,
        unlabeled_fraction: float = 0,
    ) -> None:
        """Frames from index `labeled_count` on are pseudo-labelled.

        They do not affect the class weights, and get `unlabeled_fraction` of the samples of each class.
        """
        self.recipe = recipe
        self.seed = seed
        self.device = device
        self.canvas_size = (frames.images.shape[1], frames.images.shape[2])
        self.real_count = round(mix.real * len(frames))
        self.synthetic_count = round(mix.synthetic * len(frames))
        self.item_count = self.real_count + self.synthetic_count
        if self.item_count < 2:
            raise ConfigError(
                f"mix.real={mix.real} and mix.synthetic={mix.synthetic} leave fewer than two of the "
                f"{len(frames)} training frames. Raise one of them."
            )
        permutation = torch.randperm(len(frames), generator=create_generator(seed, "real frames"))
        real_indices = permutation.repeat(math.ceil(mix.real))[: self.real_count]
        plan = list(batch_generator.plan_batches(self.synthetic_count, seed)) if self.synthetic_count else []
        base_indices = torch.cat([real_indices, *(frame_indices for frame_indices, _ in plan)]).numpy()

        # The real and the synthetic generator, and the index that each item has in its generator.
        self.generators = [batch_generator, batch_generator]
        self.generator_indices = base_indices.copy()
        if self.real_count:
            self.generators[0] = IdentityGenerator(FrameStore.from_frames(frames, device))
        if plan and not recipe.fresh:
            sizes = [frames.sizes[index] for index in base_indices[self.real_count :]]
            image_mask_pairs = _generate_frames(batch_generator, plan)
            store = FrameStore.from_arrays(image_mask_pairs, sizes, device, canvas_size=self.canvas_size)
            self.generators[1] = IdentityGenerator(store)
            self.generator_indices[self.real_count :] = np.arange(self.synthetic_count)

        has_class = frames.pixel_counts.numpy() > 0
        is_labeled = np.arange(len(frames)) < (len(frames) if labeled_count is None else labeled_count)
        self.class_weights = np.sqrt(has_class[is_labeled].sum(axis=0))
        self.class_weights[0] = 0
        self.item_tables = [
            _create_sampling_table(has_class[indices].T, is_labeled[indices], unlabeled_fraction)
            for indices in np.split(base_indices, [self.real_count])
        ]
        # A last batch of one frame is dropped, because batch norm cannot train on it.
        self.epoch_steps = math.ceil((self.item_count - 1) / recipe.batch)
        self.total_steps = recipe.get_total_steps(self.epoch_steps)
        self.stride = STRIDE * get_downsample_factor(frames, recipe.shrink)
        crop_side = (
            get_crop_side(frames, self.stride)
            if recipe.crop == "auto"
            else recipe.crop or max(self.canvas_size)
        )
        self.window = (min(crop_side, self.canvas_size[0]), min(crop_side, self.canvas_size[1]))

    def is_wide(self, step: int) -> bool:
        """Return whether `step` is in the final phase, which trains on whole frames or large windows."""
        return step >= self.total_steps - round(self.total_steps * self.recipe.wide_finish)

    def get_batch(self, step: int) -> tuple[Tensor, Tensor]:
        """Return uint8 images and masks (B, h, w)."""
        batch_size, window = (
            self._get_wide_shape() if self.is_wide(step) else (self.recipe.batch, self.window)
        )
        rng = np.random.default_rng(derive_seed(self.seed, "batch", step))
        is_real_only = self.recipe.real_finish and self.real_count > 0 and self.is_wide(step)
        if self.recipe.balance_classes:
            item_indices, class_weights = self._sample_balanced_items(step, batch_size, is_real_only, rng)
        else:
            item_indices = self._get_epoch_items(step)[:batch_size]
            item_indices = item_indices % self.real_count if is_real_only else item_indices
            class_weights = np.tile(self.class_weights, (len(item_indices), 1))
        class_weights *= rng.random((len(item_indices), 1)) < self.recipe.near_objects
        uniform_samples = rng.random((len(item_indices), 3))

        batches = []
        for batch_generator, item_mask in zip(
            self.generators, (item_indices < self.real_count, item_indices >= self.real_count), strict=True
        ):
            if item_mask.any():
                request = CropRequest(window, class_weights[item_mask], uniform_samples[item_mask])
                batches.append(
                    batch_generator.generate_batch(
                        torch.from_numpy(self.generator_indices[item_indices[item_mask]]),
                        create_generator(self.seed, "fresh", step),
                        None if window == self.canvas_size else request,
                    )
                )
        if len(batches) == 1:
            return batches[0].images, batches[0].masks
        return torch.cat([batch.images for batch in batches]), torch.cat([batch.masks for batch in batches])

    def _get_epoch_items(self, step: int) -> np.ndarray:
        """Return the items of `step` in an order that visits every item once per epoch."""
        epoch, position = divmod(step, self.epoch_steps)
        order = torch.randperm(self.item_count, generator=create_generator(self.seed, "epoch", epoch))
        return order[position * self.recipe.batch :][: self.recipe.batch].numpy()

    def _sample_balanced_items(
        self, step: int, batch_size: int, is_real_only: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample classes by the square root of their frame counts, then items whose base frames contain them.

        Returns the items, and class weights (batch_size, classes) that favour each item's class.
        """
        synthetic_per_step = 0 if is_real_only else batch_size * self.synthetic_count / self.item_count
        synthetic_count = math.floor((step + 1) * synthetic_per_step) - math.floor(step * synthetic_per_step)
        probabilities = self.class_weights + _FALLBACK_WEIGHT
        labels = rng.choice(len(probabilities), batch_size, p=probabilities / probabilities.sum())
        real_keys, synthetic_keys = np.split(labels + rng.random(batch_size), [batch_size - synthetic_count])
        item_indices = [
            self.item_tables[0].searchsorted(real_keys, "right") % max(self.real_count, 1),
            self.item_tables[1].searchsorted(synthetic_keys, "right") % max(self.synthetic_count, 1)
            + self.real_count,
        ]
        class_weights = np.tile(self.class_weights, (batch_size, 1))
        class_weights[np.arange(batch_size), labels] *= _TARGET_CLASS_WEIGHT
        return np.concatenate(item_indices), class_weights

    def _get_wide_shape(self) -> tuple[int, Size]:
        """Return the count (at least 2) and size of the largest windows within a step's pixel budget."""
        pixel_budget = self.recipe.batch * math.prod(self.window)
        height, width = self.canvas_size
        if 2 * height * width > pixel_budget:
            side = max(math.sqrt(pixel_budget / 2), pixel_budget / 2 / min(height, width))
            side = max(int(side) // self.stride, 1) * self.stride
            height = min(height, side)
            width = min(width, side)
        return max(2, pixel_budget // (height * width)), (height, width)


def _create_sampling_table(
    has_class: np.ndarray, is_labeled: np.ndarray, unlabeled_fraction: float
) -> np.ndarray:
    """Return flat cumulative weights for `has_class` (classes, items). Class c spans [c, c + 1]."""
    # If no item contains a class, any item is eligible. An entirely ignored frame has the lowest weight.
    weights = np.zeros(has_class.shape) + _FALLBACK_WEIGHT**2 + _FALLBACK_WEIGHT * has_class.any(axis=0)
    for is_member, fraction in ((is_labeled, 1 - unlabeled_fraction), (~is_labeled, unlabeled_fraction)):
        members = has_class & is_member
        weights += fraction * members / members.sum(axis=1, keepdims=True).clip(min=1)
    cumulative = weights.cumsum(axis=1)
    return (cumulative / cumulative[:, -1:] + np.arange(len(weights))[:, None]).ravel()


def _generate_frames(
    batch_generator: BatchGenerator, plan: list[tuple[Tensor, torch.Generator]]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the frames that `sacup generate` writes for the same count and seed."""
    for frame_indices, generator in track_progress(plan, "Synthesising"):
        batch = batch_generator.generate_batch(frame_indices, generator)
        yield from zip(batch.images.cpu().numpy(), batch.masks.cpu().numpy(), strict=True)
