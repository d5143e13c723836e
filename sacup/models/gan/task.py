"""The Lightning module that trains every GAN."""

import logging
import math
import sys
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from sacup import devices, visualization
from sacup.errors import StorageError, TrainingError
from sacup.io.serialization import State, load_state, save_state
from sacup.models.checkpointing import (
    ResumeCheckpoint,
    create_checkpoint,
    get_trainer_arguments,
    silence_lightning,
)
from sacup.models.gan.base import FULL_WINDOW, Gan, GanBatch, GanExample, Window
from sacup.models.gan.layers import Noise
from sacup.models.gan.training import TranslationProblem, extract_speckle, translate_example
from sacup.progress import MetricLogger
from sacup.seeds import derive_seed

log = logging.getLogger(__name__)

_ADAM_BETAS = (0.5, 0.999)
_LOG_COUNT = 100
_VALIDATION_COUNT = 10
_MIN_VALIDATION_INTERVAL = 100
_CHECKPOINT_INTERVAL_SECONDS = 30
_MAX_STATISTICS_FRAMES = 64
_OPTIMIZER_COUNT = 2
"""Lightning's `global_step` counts the steps of each optimizer."""


class GanTask(pl.LightningModule):
    """The training loader yields step numbers from 1. A batch is a function of its step alone."""

    def __init__(
        self, problem: TranslationProblem, gan: Gan, metric_logger: MetricLogger, figure_path: Path | None
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.problem = problem
        self.gan = gan
        self.metric_logger = metric_logger
        self.figure_path = figure_path
        self.total_steps = problem.settings.get_total_steps(len(problem.training_indices))

    @property
    def completed_steps(self) -> int:
        return self.global_step // _OPTIMIZER_COUNT

    def configure_optimizers(self) -> list[torch.optim.Adam]:
        generator_weights = [
            weight for name, weight in self.gan.named_parameters() if not name.startswith("discriminator.")
        ]
        groups = (list(self.gan.discriminator.parameters()), generator_weights)
        return [
            torch.optim.Adam(weights, self.gan.settings.rate, _ADAM_BETAS, fused=True) for weights in groups
        ]

    def train_dataloader(self) -> range:
        # A resumed loader keeps the full length, because Lightning counts the batches before the checkpoint.
        return range(self.completed_steps + 1, self.completed_steps + 1 + self.total_steps)

    def val_dataloader(self) -> range:
        return range(1 if self.problem.validation_indices else 0)

    def on_train_start(self) -> None:
        step_range = f"steps {self.completed_steps + 1} to {self.total_steps}"
        log.info(
            f"Training {self.problem.stage}: {step_range}, on {len(self.problem.training_indices)} frames."
        )

    def training_step(self, step: int) -> None:
        gan = self.gan
        optimizers: Any = self.optimizers()
        decay_multiplier = (self.total_steps - step + 1) / max(gan.settings.decay * self.total_steps, 1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = gan.settings.rate * min(decay_multiplier, 1)
        batch, noise = self._sample_batch(step)

        gan.discriminator.requires_grad_(True)
        with devices.create_autocast(self.device):
            output = gan.run_generator(batch, noise)
            fake_logits, real_logits = gan.discriminator(
                torch.cat([output.fake.detach(), output.real])
            ).chunk(2)
            fake_loss = gan.compute_adversarial_loss(fake_logits, is_real=False)
            discriminator_loss = (fake_loss + gan.compute_adversarial_loss(real_logits, is_real=True)) / 2
        self._minimize_loss(optimizers[0], discriminator_loss)
        gan.discriminator.requires_grad_(False)
        with devices.create_autocast(self.device):
            adversarial_loss = gan.compute_adversarial_loss(gan.discriminator(output.fake), is_real=True)
        self._minimize_loss(
            optimizers[1], adversarial_loss + gan.settings.content_weight * output.content_loss
        )

        is_last_step = step == self.total_steps
        if is_last_step or step % math.ceil(self.total_steps / _LOG_COUNT) == 0:
            self._log_losses(
                step,
                discriminator_loss=discriminator_loss,
                adversarial_loss=adversarial_loss,
                content_loss=output.content_loss,
            )
        validation_interval = max(self.total_steps // _VALIDATION_COUNT, _MIN_VALIDATION_INTERVAL)
        self.trainer.val_check_batch = 1 if is_last_step or step % validation_interval == 0 else sys.maxsize

    def validation_step(self, batch: int) -> None:
        """Log scores over the generated pixels, and a figure of inputs, outputs and real frames."""
        problem = self.problem
        examples = [
            problem.create_examples(index, np.random.default_rng(index))[0]
            for index in problem.validation_indices
        ]
        outputs = [
            translate_example(self.gan, example, seed, self.device) for seed, example in enumerate(examples)
        ]
        totals = np.zeros(4)
        for example, output in zip(examples, outputs, strict=True):
            speckles = (np.abs(extract_speckle(image)) for image in (output, example.target))
            planes = (cv2.absdiff(output, example.target), example.generation_mask, *speckles)
            totals += [plane[example.generation_mask].sum() for plane in planes]
        absolute_error, pixel_count, generated_speckle, real_speckle = totals.tolist()
        scores = {
            "val_error": absolute_error / max(pixel_count, 1),
            "val_speckle": generated_speckle / max(real_speckle, 1),
        }
        rows = [list(map(_render_source, examples)), outputs, [example.target for example in examples]]
        figure = visualization.make_grid(rows)
        self.metric_logger.log_scalars(problem.stage, self.completed_steps, scores)
        self.metric_logger.log_image(problem.stage, self.completed_steps, "samples", figure)
        if self.figure_path:
            visualization.save_image(self.figure_path, figure)

    def _minimize_loss(self, optimizer: Any, loss: Tensor) -> None:
        optimizer.zero_grad()
        self.manual_backward(loss)
        optimizer.step()

    def _log_losses(self, step: int, **losses: Tensor) -> None:
        values = {name: loss.item() for name, loss in losses.items()}
        if not all(map(math.isfinite, values.values())):
            raise TrainingError(
                f"Non-finite loss at step {step} of training {self.problem.stage}. "
                f"Lower augmentation.gan.rate (now {self.gan.settings.rate:g})."
            )
        self.metric_logger.log_scalars(self.problem.stage, step, values)

    def _sample_batch(self, step: int) -> tuple[GanBatch, Noise]:
        settings = self.gan.settings
        indices = self.problem.training_indices
        rng = np.random.default_rng(derive_seed(0, "gan batch", step))
        examples = []
        for position in range((step - 1) * settings.batch, step * settings.batch):
            epoch, offset = divmod(position, len(indices))
            order = np.random.default_rng(derive_seed(0, "gan order", epoch)).permutation(len(indices))
            frame_examples = self.problem.create_examples(indices[order[offset]], rng)
            examples += [example.resize_planes(settings.resize) for example in frame_examples]
        windows = [_sample_window(example, settings.crop, rng) for example in examples]
        noise = Noise(rng.integers(2**63, size=len(examples)).tolist())
        return GanBatch.from_examples(examples, windows, self.gan.stride, self.device), noise


def train_gan(
    problem: TranslationProblem, device: torch.device, logger: MetricLogger, checkpoint_path: Path | None
) -> State:
    """Train to completion, resuming from and saving to `checkpoint_path`, and return the cache entry."""
    frames = problem.frames
    indices = problem.training_indices[:_MAX_STATISTICS_FRAMES]
    pixels = np.concatenate([frames[index][0][frames.get_insonified_mask(index)] for index in indices])
    mean = float(pixels.mean())
    std = float(pixels.std())
    figure_path = checkpoint_path and checkpoint_path.with_suffix(".png")
    task = GanTask(problem, problem.initialize_gan(mean, std, device), logger, figure_path)
    callbacks = (
        [ResumeCheckpoint(_CHECKPOINT_INTERVAL_SECONDS, checkpoint_path.name)] if checkpoint_path else []
    )
    with silence_lightning():
        trainer = pl.Trainer(
            **get_trainer_arguments(device, checkpoint_path and checkpoint_path.parent),
            devices=[device.index or 0] if device.type == "cuda" else 1,
            max_steps=_OPTIMIZER_COUNT * task.total_steps,
            callbacks=[*callbacks],
            logger=False,
            enable_checkpointing=bool(callbacks),
            enable_progress_bar=sys.stdout.isatty(),
            enable_model_summary=False,
        )
        trainer.fit(task, ckpt_path=checkpoint_path and _prepare_checkpoint(checkpoint_path))
    if figure_path and problem.validation_indices:
        log.info(f"Trained {problem.stage}. Its validation figure is {figure_path}")
    return {"generator": task.gan.generator.state_dict(), "mean": mean, "std": std}


def _prepare_checkpoint(path: Path) -> Path | None:
    """Return `path` if training can resume from it, after migrating it if sacup 0.2.0 wrote it."""
    try:
        state = load_state(path)
    except StorageError:
        if path.exists():
            log.warning(f"{path} is damaged. Training from step 1.")
        return None
    if "optimisers" in state:
        weights = {f"gan.{name}": value for name, value in state["weights"].items()}
        save_state(path, create_checkpoint(_OPTIMIZER_COUNT * state["step"], weights, state["optimisers"]))
    return path


def _sample_window(example: GanExample, crop_side: int | None, rng: np.random.Generator) -> Window:
    if crop_side is None:
        return FULL_WINDOW
    candidate_indices = np.flatnonzero(example.generation_mask if example.focus is None else example.focus)
    shape = example.generation_mask.shape
    pixel = np.unravel_index(
        rng.choice(candidate_indices)
        if len(candidate_indices)
        else rng.integers(example.generation_mask.size),
        shape,
    )
    corner = np.array(pixel) - rng.integers(crop_side // 8, crop_side - crop_side // 8, 2)
    top, left = corner.clip(0, np.maximum(np.subtract(shape, crop_side), 0))
    return slice(top, top + crop_side), slice(left, left + crop_side)


def _render_source(example: GanExample) -> np.ndarray:
    if example.source.dtype != bool:
        return example.source[0]
    return visualization.overlay_mask(
        example.generation_mask * np.uint8(64), example.source.argmax(axis=0), stretch=False
    )
