"""Lightning callbacks that select the best weights and record the learning curve."""

import logging
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import Tensor

from sacup import visualization
from sacup.errors import TrainingError
from sacup.io.serialization import State, save_state
from sacup.models.checkpointing import load_checkpoint

log = logging.getLogger(__name__)

BEST_CHECKPOINT = "best.ckpt"

_LOSS_READ_INTERVAL = 20


class BestCheckpoint(ModelCheckpoint):
    """Prefers the later of two equal scores, and restores its state from its file in a relocated run."""

    def __init__(self, monitor: str, mode: str) -> None:
        super().__init__(
            None, "best", monitor, mode=mode, save_weights_only=True, enable_version_counter=False
        )

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        self.dirpath = trainer.default_root_dir
        super().setup(trainer, pl_module, stage)

    def state_dict(self) -> State:
        return {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        if pl_module.validation_scores:
            self.best_model_path = self.kth_best_model_path = self.format_checkpoint_name({})
            score = load_checkpoint(Path(self.best_model_path))["callback_metrics"][self.monitor]
            self.best_model_score = self.best_k_models[self.best_model_path] = score.to(pl_module.device)

    def check_monitor_top_k(self, trainer: pl.Trainer, current: Tensor | None = None) -> bool:
        return bool(super().check_monitor_top_k(trainer, current) or current == self.best_model_score)


class HistoryRecorder(pl.Callback):
    """Records the learning curve, pixel count and time. Aborts on a non-finite loss and saves the batch.

    Losses are read from the device every `_LOSS_READ_INTERVAL` batches, so that other steps do not block.
    """

    def __init__(self) -> None:
        self.state: State = {"pixels": 0, "seconds": 0.0, "losses": [], "history": []}
        self.pending_losses: dict[int, Tensor] = {}

    def on_train_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.last_timestamp = time.perf_counter()
        if trainer.global_step:
            log.info(f"Resuming from step {trainer.global_step}.")

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.state["pixels"] += batch[0].numel() * trainer.world_size
        self.pending_losses[pl_module.data.batch_index] = outputs["loss"]
        if trainer.val_check_batch == 1 and not any(trainer.num_val_batches):
            self.on_validation_end(trainer, pl_module)
        elif len(self.pending_losses) >= _LOSS_READ_INTERVAL:
            self._update_state(trainer, pl_module)

    def on_validation_end(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self._update_state(trainer, pl_module)
        loss = sum(self.state["losses"]) / len(self.state["losses"])
        miou = pl_module.validation_scores and pl_module.validation_scores["miou"]
        self.state["losses"] = []
        self.state["history"].append({"step": trainer.global_step, "loss": loss, "val_miou": miou})
        suffix = "" if miou is None else f", validation mIoU {miou:.2f}"
        log.info(f"Step {trainer.global_step} of {trainer.max_steps}: loss {loss:.3f}{suffix}")

    def on_save_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: State) -> None:
        self._update_state(trainer, pl_module)
        checkpoint["record"] = self.state

    def on_load_checkpoint(self, trainer: pl.Trainer, pl_module: Any, checkpoint: State) -> None:
        self.state = checkpoint["record"]

    def _update_state(self, trainer: pl.Trainer, task: Any) -> None:
        timestamp = time.perf_counter()
        self.state["seconds"] += timestamp - self.last_timestamp
        self.last_timestamp = timestamp
        if not self.pending_losses:
            return
        losses = torch.stack(list(self.pending_losses.values())).cpu() * trainer.accumulate_grad_batches
        for batch_index, loss in zip(self.pending_losses, losses, strict=True):
            if not loss.isfinite():
                _abort_training(task, batch_index, float(loss), Path(trainer.default_root_dir))
        self.pending_losses = {}
        self.state["losses"] += losses.tolist()
        trainer.progress_bar_metrics["loss"] = float(losses.mean())


def _abort_training(task: Any, batch_index: int, loss: float, directory: Path) -> None:
    images, masks = (stack.cpu() for stack in task.data.transfer_batch_to_device(batch_index, task.device, 0))
    step = batch_index // task.data.batches_per_step
    path = directory / "non-finite-batch.pt"
    save_state(path, {"step": step, "images": images, "masks": masks})
    visualization.save_image(path.with_suffix(".png"), visualization.make_contact_sheet(images, masks))
    raise TrainingError(
        f"Non-finite loss ({loss}) at step {step}. Batch saved to {path}, with a PNG preview. "
        f"If the batch is valid, lower recipe.learning_rate (now {task.base_learning_rates[0]:g})."
    )
