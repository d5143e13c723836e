"""Synthetic frames for a plain PyTorch `DataLoader`."""

from collections.abc import Iterator

from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from sacup.augmentations.base import BatchGenerator, resolve_seed


class SyntheticStream(IterableDataset[tuple[Tensor, Tensor]]):
    """Yields `count` new (image, mask) pairs per epoch, divided among the loader's workers.

    `torch.manual_seed`, or the loader's `generator`, makes the epochs reproducible.
    """

    def __init__(self, batch_generator: BatchGenerator, count: int) -> None:
        self.batch_generator = batch_generator
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        worker = get_worker_info()
        sample_count = len(range(worker.id, self.count, worker.num_workers)) if worker else self.count
        if not sample_count:
            return
        for frame_indices, generator in self.batch_generator.plan_batches(sample_count, resolve_seed(None)):
            batch = self.batch_generator.generate_batch(frame_indices, generator)
            yield from zip(batch.images, batch.masks, strict=True)
