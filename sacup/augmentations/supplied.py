"""Pre-generated synthetic frames that are supplied with the data set."""

from collections import defaultdict
from collections.abc import Iterator

import cv2
import numpy as np
import torch
from torch import Tensor

from sacup.augmentations.base import Augmentation, AugmentedBatch, BatchGenerator, FitContext
from sacup.augmentations.baseline import PregeneratedGenerator
from sacup.data.datasets.base import SuppliedFrames
from sacup.data.frames import IGNORE, Frames
from sacup.errors import ConfigError, DatasetError
from sacup.seeds import create_generator
from sacup.sonar.geometry import Size


class IndexedGenerator(torch.Generator):
    """A batch's random generator, with the supplied frames that `plan_batches` assigned to that batch."""

    supplied_indices: list[int]


class SuppliedGenerator(PregeneratedGenerator):
    def __init__(self, frames: Frames, supplied: SuppliedFrames, device: torch.device) -> None:
        super().__init__(frames, device)
        self.supplied = supplied
        training_indices = {name: index for index, name in enumerate(frames.names)}
        if leaked_names := sorted(set(supplied.fitted) - set(training_indices)):
            raise DatasetError(
                f"The synthetic frames' method was fitted on {len(leaked_names)} frames that this fold does "
                f"not train on, such as {leaked_names[0]}. Generate them with the same data, split and fold."
            )
        self.usable_indices = [
            index for index, names in enumerate(supplied.sources) if training_indices.keys() >= set(names)
        ]
        if not self.usable_indices:
            raise DatasetError(
                f"All {len(supplied.frames)} synthetic frames were generated from frames that this fold "
                "does not train on. Generate them with the same data, split and fold."
            )
        self.pairs = list(supplied.frames)
        self.sources = np.full((len(supplied.frames), max(1, *map(len, supplied.sources))), -1)
        for index in self.usable_indices:
            source_indices = [training_indices[name] for name in supplied.sources[index]]
            self.sources[index, : len(source_indices)] = source_indices
        keys = list(zip(frames.conditions, frames.sizes, strict=True))
        pools_by_key = {key: self._select_pool(*key) for key in dict.fromkeys(keys)}
        self.pools = list(dict.fromkeys(pools_by_key.values()))
        pool_indices_by_key = {key: self.pools.index(pool) for key, pool in pools_by_key.items()}
        self.pool_indices = [pool_indices_by_key[key] for key in keys]

    def _select_pool(self, condition: str, size: Size) -> tuple[int, ...]:
        """Return the usable frames of `condition` and `size`, or of any size if none has `size`."""
        conditions = self.supplied.frames.conditions
        candidates = [
            index for index in self.usable_indices if not condition or conditions[index] in (condition, "")
        ]
        if not candidates:
            raise DatasetError(
                f"No usable synthetic frame has the condition {condition}. Add such frames, or exclude the "
                "condition with split.conditions."
            )
        return tuple(
            [index for index in candidates if self.supplied.frames.sizes[index] == size] or candidates
        )

    def notes(self) -> list[str]:
        total_count = len(self.supplied.frames)
        used_count = len({index for pool in self.pools for index in pool})
        held_out_count = total_count - len(self.usable_indices)
        note = (
            f"Using {used_count} of {total_count} synthetic frames; "
            f"{held_out_count} come from held-out frames."
        )
        if not any(self.supplied.sources):
            note += " They have no provenance, so a leak cannot be checked."
        return [note]

    def plan_batches(self, count: int, seed: int) -> Iterator[tuple[Tensor, torch.Generator]]:
        """Sample each pool without replacement, so that no frame repeats before all have been used."""
        shuffle_generator = create_generator(seed, "supplied")
        queues: dict[int, list[int]] = defaultdict(list)
        for frame_indices, generator in super().plan_batches(count, seed):
            indexed_generator = IndexedGenerator()
            indexed_generator.set_state(generator.get_state())
            indexed_generator.supplied_indices = []
            for pool_index in (self.pool_indices[index] for index in frame_indices.tolist()):
                pool = self.pools[pool_index]
                queue = queues[pool_index]
                if not queue:
                    queue += torch.randperm(len(pool), generator=shuffle_generator).tolist()
                indexed_generator.supplied_indices.append(pool[queue.pop()])
            yield frame_indices, indexed_generator

    def load_batch(self, frame_indices: Tensor, generator: torch.Generator) -> AugmentedBatch:
        if isinstance(generator, IndexedGenerator):
            supplied_indices = generator.supplied_indices
        else:
            pools = [self.pools[self.pool_indices[index]] for index in frame_indices.tolist()]
            random_integers = torch.randint(2**62, (len(pools),), generator=generator).tolist()
            supplied_indices = [
                pool[integer % len(pool)] for pool, integer in zip(pools, random_integers, strict=True)
            ]
        images = np.zeros((len(frame_indices), *self.canvas_size), np.uint8)
        masks = np.full_like(images, IGNORE)
        for batch_index, frame_index in enumerate(frame_indices.tolist()):
            image, mask = self.pairs[supplied_indices[batch_index]]
            height, width = self.sizes[frame_index]
            images[batch_index, :height, :width] = cv2.resize(
                image, (width, height), interpolation=cv2.INTER_LINEAR
            )
            masks[batch_index, :height, :width] = cv2.resize(
                mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT
            )
        return AugmentedBatch(
            images=torch.from_numpy(images),
            masks=torch.from_numpy(masks),
            sources=torch.from_numpy(self.sources[supplied_indices]),
        )


class SuppliedAugmentation(Augmentation):
    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        if context.supplied is None:
            raise ConfigError("augmentation=supplied needs pre-generated frames: set data.synthetic=DIR.")
        return SuppliedGenerator(frames, context.supplied, context.device)
