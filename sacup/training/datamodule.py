"""The Lightning data module: batches by index for training, and whole frame sets for evaluation."""

import math
from typing import Any

import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader

from sacup.data.frames import Frames
from sacup.training.batches import BatchSource


class SonarDataModule(pl.LightningDataModule):
    """An optimizer step consumes `batches_per_step` consecutive batches, over all ranks and accumulation.

    `source` is read at every batch, so a callback may replace it with one of the same length.
    """

    trainer: pl.Trainer

    def __init__(
        self, source: BatchSource, val: Frames, test: Frames, batches_per_step: int, overfit: bool
    ) -> None:
        super().__init__()
        self.source = source
        self.val_frames = val
        self.test_frames = test
        self.batches_per_step = batches_per_step
        self.overfit = overfit
        self.batch_index = 0
        batch_counts = source.recipe.get_validation_steps(source.epoch_steps)
        self.validation_steps = {math.ceil(count / batches_per_step) for count in batch_counts}
        self.total_steps = max(self.validation_steps)

    def train_dataloader(self) -> range:
        # A resumed loader keeps the full length, because Lightning counts the batches before the checkpoint.
        start = self.trainer.global_step * self.batches_per_step + self.trainer.global_rank
        return range(start, start + self.total_steps * self.batches_per_step, self.trainer.world_size)

    def val_dataloader(self) -> DataLoader:
        return _create_frames_loader(self.val_frames)

    def test_dataloader(self) -> DataLoader:
        return _create_frames_loader(self.test_frames)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Synthesise a training batch on the device: uint8 images and masks (B, H, W)."""
        if isinstance(batch, Frames):
            return batch
        self.batch_index = batch % self.source.total_steps
        return self.source.get_batch(0 if self.overfit else self.batch_index)


def _create_frames_loader(frames: Frames) -> DataLoader:
    # One item: the predictor batches and tiles the frames itself, exactly as in `sacup predict`.
    items: Any = [frames] if len(frames) else []
    return DataLoader(items, batch_size=None, collate_fn=lambda item: item)
