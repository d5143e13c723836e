"""Frames that a GAN generates in advance, because on a CPU it is too slow to run at every training step."""

from collections.abc import Callable

import cv2
import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from sacup.augmentations.base import Augmentation, AugmentedBatch, FitContext
from sacup.augmentations.baseline import PregeneratedGenerator
from sacup.data.frames import IGNORE, Frames
from sacup.io import cache
from sacup.io.serialization import State, allocate_bytes
from sacup.progress import track_progress
from sacup.seeds import derive_seed

_VERSION = 1

type SampleFunction = Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]]
"""Maps the index of a base frame to an image and a mask of that frame's size."""


class SamplePool(PregeneratedGenerator):
    def __init__(self, frames: Frames, state: State, device: torch.device) -> None:
        super().__init__(frames, device)
        # (N, variants, H, W), memory-mapped from the cache.
        self.images = state["images"]
        self.masks = state["masks"]
        self.objects = state["objects"]

    def load_batch(self, frame_indices: Tensor, generator: torch.Generator) -> AugmentedBatch:
        variant_indices = torch.randint(self.images.shape[1], frame_indices.shape, generator=generator)
        return AugmentedBatch(
            images=self.images[frame_indices, variant_indices],
            masks=self.masks[frame_indices, variant_indices],
            sources=frame_indices[:, None],
            objects=self.objects[frame_indices, variant_indices],
        )


class PooledAugmentation(Augmentation):
    pool: PositiveInt
    """The number of frames that are generated per training frame."""

    def build_pool(
        self, frames: Frames, context: FitContext, generate_sample: SampleFunction, *dependencies: object
    ) -> SamplePool:
        """`dependencies` are the cache keys and settings that determine the output of `generate_sample`."""

        def build_state() -> State:
            shape = (len(frames), self.pool, *frames.images.shape[1:])
            images = allocate_bytes(*shape)
            masks = allocate_bytes(*shape).fill_(IGNORE)
            object_tables = []
            for frame_index in track_progress(range(len(frames)), "Generating frames", len(frames)):
                height, width = frames.sizes[frame_index]
                for variant_index in range(self.pool):
                    rng = np.random.default_rng(derive_seed(0, "pool", frame_index, variant_index))
                    image, mask = generate_sample(frame_index, rng)
                    images[frame_index, variant_index, :height, :width] = torch.from_numpy(image)
                    masks[frame_index, variant_index, :height, :width] = torch.from_numpy(mask)
                    object_tables.append(_list_objects(mask))
            objects = pad_sequence(object_tables, batch_first=True).unflatten(0, shape[:2])
            return {"images": images, "masks": masks, "objects": objects}

        key = cache.make_cache_key("pool", _VERSION, self.pool, frames.digest, dependencies)
        return SamplePool(frames, context.cache.get_or_build(key, build_state), context.device)


def _list_objects(mask: np.ndarray) -> Tensor:
    """Return rows of `AugmentedBatch.objects`. Generated objects have no source frame."""
    object_records = []
    for label in np.unique(mask[mask > 0]).tolist():
        centres = cv2.connectedComponentsWithStats((mask == label).view(np.uint8))[3][1:]
        object_records += [(label, round(row), round(column), -1) for column, row in centres]
    return torch.tensor(object_records, dtype=torch.long).reshape(-1, 4)
