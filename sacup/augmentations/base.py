"""The interface of every augmentation: it is fitted on training frames, and returns a batch generator."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.crops import CropRequest
from sacup.config import BaseConfig
from sacup.data.arrays import create_frames
from sacup.data.datasets.base import SuppliedFrames
from sacup.data.frames import Frames
from sacup.io.cache import Cache
from sacup.progress import MetricLogger
from sacup.seeds import create_generator
from sacup.sonar.geometry import Size

_PIXELS_PER_BATCH = 10_000_000


@dataclass(frozen=True)
class FitContext:
    """The resources that fitting may use besides the training frames."""

    cache: Cache = field(default_factory=Cache)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    monitor: MetricLogger = field(default_factory=MetricLogger)
    supplied: SuppliedFrames | None = None


@dataclass(frozen=True)
class AugmentedBatch:
    images: Tensor
    """uint8 (B, H, W) on the generator's device: crops, or whole frames padded like the training frames."""
    masks: Tensor
    sources: Tensor
    """int64 (B, S) on the CPU: the frames that contributed pixels or labels, padded with -1."""
    objects: Tensor | None = None
    """int64 (B, K, 4) on the CPU: class, row, column and source frame of each added object.

    Coordinates are those of the whole frame. Class 0 marks an empty slot.
    """
    stages: dict[str, Tensor] = field(default_factory=dict)
    """The images after each stage of synthesis. Only `generate_with_stages` fills it."""


class BatchGenerator(ABC):
    """Generates samples. It has no random state: equal arguments give equal batches."""

    def __init__(self, frame_count: int, canvas_size: Size, device: torch.device) -> None:
        self.frame_count = frame_count
        self.canvas_size = canvas_size
        self.device = device

    @abstractmethod
    def generate_batch(
        self, frame_indices: Tensor, generator: torch.Generator, request: CropRequest | None = None
    ) -> AugmentedBatch:
        """Return one sample for each of `frame_indices`, int64 (B,) on the CPU like `generator`.

        Each index selects a base frame, whose size, geometry and condition the sample has. With `request`,
        the samples are crops.
        """

    @abstractmethod
    def with_frames(self, frames: Frames) -> BatchGenerator:
        """Return a generator with the same fitted state whose base frames are `frames`, without refitting.

        Pixels labelled `IGNORE` are never pasted over.
        """

    def notes(self) -> list[str]:
        """Return the decisions that fitting made, for commands to print."""
        return []

    def generate_with_stages(self, frame_indices: Tensor, generator: torch.Generator) -> AugmentedBatch:
        """Return the batch of `generate_batch`, with its `stages` if the method has any."""
        return self.generate_batch(frame_indices, generator)

    def plan_batches(self, count: int, seed: int) -> Iterator[tuple[Tensor, torch.Generator]]:
        """Yield the arguments of `generate_batch` for `count` samples that use all frames equally often."""
        order_generator = create_generator(seed, "bases")
        permutations = [
            torch.randperm(self.frame_count, generator=order_generator)
            for _ in range(0, count, self.frame_count)
        ]
        frame_indices = torch.cat(permutations)[:count]
        batch_size = max(1, _PIXELS_PER_BATCH // (self.canvas_size[0] * self.canvas_size[1]))
        for index, start in enumerate(range(0, count, batch_size)):
            yield frame_indices[start : start + batch_size], create_generator(seed, "synthesis", index)

    def sample(self, count: int, seed: int | None = None) -> tuple[Tensor, Tensor]:
        """Return uint8 (count, H, W) images and masks. `seed` defaults to a draw from torch's generator."""
        if count < 1:
            raise ValueError(f"count must be at least 1, not {count}.")
        plan = list(self.plan_batches(count, resolve_seed(seed)))
        if len(plan) == 1:
            batch = self.generate_batch(*plan[0])
            return batch.images, batch.masks
        images, masks = allocate_planes(count, self.canvas_size, self.device)
        start = 0
        for frame_indices, generator in plan:
            batch = self.generate_batch(frame_indices, generator)
            images[start : start + len(frame_indices)] = batch.images
            masks[start : start + len(frame_indices)] = batch.masks
            start += len(frame_indices)
        return images, masks


class Augmentation(BaseConfig):
    """The settings of one augmentation, as in its file in `conf/augmentation`."""

    name: str

    @abstractmethod
    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        """Fit on `frames`, which are the fold's training frames and the only data that a method receives."""


def allocate_planes(count: int, size: Size, device: torch.device) -> tuple[Tensor, Tensor]:
    """Allocate uninitialised uint8 images and masks."""
    shape = (count, *size)
    if device.type == "cpu":
        # NumPy requests huge pages for large arrays, which removes most of the cost of first use.
        return torch.from_numpy(np.empty(shape, np.uint8)), torch.from_numpy(np.empty(shape, np.uint8))
    images = torch.empty(shape, dtype=torch.uint8, device=device)
    return images, torch.empty_like(images)


def wrap_arrays(
    images: Any, masks: Any, classes: Sequence[str] | None, **data: Any
) -> tuple[Frames, FitContext]:
    """Return the arguments of `build_generator` for arrays, or for tensors on their device."""
    device = images.device if isinstance(images, Tensor) else torch.device("cpu")
    return create_frames(images, masks, classes, **data), FitContext(device=device)


def resolve_seed(seed: int | None) -> int:
    # A DataLoader seeds torch differently in each worker and epoch, so unseeded samples differ.
    return int(torch.randint(2**62, ())) if seed is None else seed
