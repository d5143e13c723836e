"""Resumable Lightning training, shared by the segmenter and the GANs."""

import logging
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.plugins.io import TorchCheckpointIO

from sacup.errors import StorageError
from sacup.io import serialization
from sacup.io.serialization import State

LAST_CHECKPOINT = "last.ckpt"

_MAX_SAVE_TIME_FRACTION = 0.2


def load_checkpoint(path: Path) -> State:
    hint = f"Delete {path.with_name(LAST_CHECKPOINT)} and repeat the command to train from step 0."
    if not path.exists():
        raise StorageError(f"{path} does not exist. {hint}")
    return serialization.load_state(path, hint)


def create_checkpoint(global_step: int, weights: State, optimizer_states: list[State]) -> State:
    """A Lightning checkpoint of training that ran in another loop."""
    # Lightning derives its loop counters from `global_step` for checkpoints older than its version 1.6.
    counters = {"pytorch-lightning_version": "1.5.0", "global_step": global_step, "epoch": 0}
    return {**counters, "state_dict": weights, "optimizer_states": optimizer_states, "lr_schedulers": []}


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes atomically, and verifies checksums on reading."""

    def save_checkpoint(self, checkpoint: State, path: Any, storage_options: Any = None) -> None:
        serialization.save_state(Path(path), checkpoint)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> State:
        return load_checkpoint(Path(path))


class ResumeCheckpoint(ModelCheckpoint):
    """Saves after validations and every `interval_seconds`, at points from which training resumes exactly.

    The built-in `train_time_interval` ignores manual optimisation, and can save during gradient
    accumulation or before a pending validation, which a resumed run would lose.
    """

    def __init__(self, interval_seconds: float, filename: str = LAST_CHECKPOINT) -> None:
        super().__init__()
        self.interval_seconds = interval_seconds
        self.filename = filename
        self.save_timestamp = time.monotonic()
        self.save_seconds = 0.0

    def state_dict(self) -> State:
        return {}

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: pl.LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        is_accumulating = (batch_idx + 1) % trainer.accumulate_grad_batches != 0
        is_validation_pending = trainer.val_check_batch == 1 and any(trainer.num_val_batches)
        if not is_accumulating and not is_validation_pending:
            self._save_if_elapsed(trainer, self.interval_seconds)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        # On a GPU, an epoch can take less time than writing a checkpoint.
        self._save_if_elapsed(
            trainer, min(self.save_seconds / _MAX_SAVE_TIME_FRACTION, self.interval_seconds)
        )

    def _save_if_elapsed(self, trainer: pl.Trainer, interval_seconds: float) -> None:
        start_time = time.monotonic()
        if trainer.strategy.broadcast(start_time - self.save_timestamp >= interval_seconds):
            self._save_checkpoint(trainer, f"{trainer.default_root_dir}/{self.filename}")
            self.save_timestamp = time.monotonic()
            self.save_seconds = self.save_timestamp - start_time


def get_trainer_arguments(device: torch.device, directory: Path | None) -> dict[str, Any]:
    """`Trainer` arguments for one pass over a range of batch indices, with checkpoints in `directory`."""
    return {
        "accelerator": device.type,
        "default_root_dir": directory,
        "max_epochs": 1,
        # The module requests each validation by setting `trainer.val_check_batch` to 1.
        "val_check_interval": sys.maxsize,
        "check_val_every_n_epoch": None,
        "num_sanity_val_steps": 0,
        "use_distributed_sampler": False,
        # Under Slurm, Lightning would otherwise take over ranks and requeueing from the launcher.
        "plugins": [LightningEnvironment(), AtomicCheckpointIO()],
    }


@contextmanager
def silence_lightning() -> Iterator[None]:
    """Suppress Lightning's banners, and its warnings about data loaders that hold only indices."""
    logger = logging.getLogger("pytorch_lightning")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            yield
    finally:
        logger.setLevel(level)
