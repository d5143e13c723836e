"""The Lightning module that trains, validates and tests a segmenter."""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from sacup.data.frames import Frames
from sacup.errors import ConfigError
from sacup.inference.fold_evaluation import score_segmenter
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import score_frames
from sacup.io.serialization import State
from sacup.models.segmenter import Segmenter
from sacup.results.wandb_logging import flatten_scores
from sacup.seeds import seed_global_rng
from sacup.training.datamodule import SonarDataModule


class SegmentationTask(pl.LightningModule):
    """`loss(logits, int64 labels)` returns a scalar, or a mapping of scalars to log that includes "loss"."""

    def __init__(
        self, segmenter: Segmenter, loss: Callable, create_optimizer: partial, data: SonarDataModule
    ) -> None:
        super().__init__()
        self.segmenter = segmenter.to(data.source.device)
        self.loss = loss
        self.data = data
        self.validation_scores: dict[str, Any] | None = None
        # Built before a checkpoint is loaded, because Muon's learning rates depend on the initial weights.
        takes_segmenter = "segmenter" in inspect.signature(create_optimizer.func).parameters
        try:
            self.optimizer = create_optimizer(segmenter if takes_segmenter else self.parameters())
        except (TypeError, ValueError) as error:
            raise ConfigError(f"optimizer: {error}") from error
        # Lightning rejects gradient clipping if a fused optimizer would unscale the gradients itself.
        self.optimizer._step_supports_amp_scaling = False
        self.base_learning_rates = [group["lr"] for group in self.optimizer.param_groups]

    def setup(self, stage: str) -> None:
        trainer: Any = self.trainer
        trainer.fit_loop.epoch_loop.max_steps = self.data.total_steps
        trainer.log_every_n_steps = min(trainer.log_every_n_steps, *self.data.validation_steps)
        self.batch_norms = [
            layer for layer in self.modules() if isinstance(layer, nn.BatchNorm2d | nn.SyncBatchNorm)
        ]

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.optimizer

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        source = self.data.source
        last_index = min((self.global_step + 1) * self.data.batches_per_step, source.total_steps) - 1
        multiplier = source.recipe.get_lr_multiplier(last_index, source.epoch_steps)
        for group, base_rate in zip(self.optimizer.param_groups, self.base_learning_rates, strict=True):
            group["lr"] = base_rate * multiplier
        # Two frames give noisy statistics, so the final phase on whole frames freezes batch norm.
        is_frozen = source.is_wide(last_index)
        for layer in self.batch_norms:
            layer.training = not is_frozen
        # The recipe's validations are not evenly spaced, which `val_check_interval` cannot express.
        is_last_batch = (batch_idx + 1) % self.trainer.accumulate_grad_batches == 0
        should_validate = is_last_batch and self.global_step + 1 in self.data.validation_steps
        self.trainer.val_check_batch = 1 if should_validate else sys.maxsize

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        images, masks = batch
        downsample_factor = self.segmenter.shrink
        with seed_global_rng(self.data.source.seed, "dropout", self.data.batch_index):
            output = self.loss(
                self.segmenter.forward_coarse(images),
                masks[:, ::downsample_factor, ::downsample_factor].long(),
            )
        terms = output if isinstance(output, Mapping) else {"loss": output}
        # CPU tensors, because `log` would copy a float to the device and synchronize.
        terms = {**terms, "learning_rate": torch.tensor(self.optimizer.param_groups[0]["lr"])}
        self._log_metrics({f"train/{name}": value for name, value in terms.items()}, self.global_step + 1)
        return terms["loss"]

    def validation_step(self, frames: Frames) -> None:
        scores = self.trainer.strategy.broadcast(score_segmenter(self.segmenter, frames, self.device))
        self.validation_scores = {**scores, "step": self.global_step}
        self._log_metrics(flatten_scores("val", scores), self.global_step)

    def test_step(self, frames: Frames) -> None:
        self.test_scorer = score_frames(Predictor([self.segmenter], self.device), frames)
        self._log_metrics(flatten_scores("test", self.test_scorer.summarize()), self.global_step)

    def on_save_checkpoint(self, checkpoint: State) -> None:
        checkpoint["validation_scores"] = self.validation_scores
        checkpoint["callback_metrics"] = dict(self.trainer.callback_metrics)
        checkpoint["should_stop"] = self.trainer.should_stop

    def on_load_checkpoint(self, checkpoint: State) -> None:
        self.validation_scores = checkpoint["validation_scores"]
        self.trainer.should_stop = checkpoint["should_stop"]

    def _log_metrics(self, metrics: Mapping[str, Any], step: int) -> None:
        self.log_dict({**metrics, "step": torch.tensor(float(step))}, batch_size=1)
