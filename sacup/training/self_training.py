"""Self-training: an averaged teacher labels unaugmented frames, and the student trains on augmented views."""

import logging
from copy import deepcopy
from typing import Any

import pytorch_lightning as pl
import torch

from sacup.augmentations.base import BatchGenerator
from sacup.data.frames import Frames
from sacup.inference.predictor import Predictor
from sacup.inference.pseudo_labels import find_object_classes, predict_pseudo_labels, sample_frames
from sacup.io.serialization import State
from sacup.models.segmenter import STRIDE
from sacup.seeds import derive_seed
from sacup.training.batches import BatchSource
from sacup.training.config import MixConfig, SelfTrainingConfig

log = logging.getLogger(__name__)


class SelfTraining(pl.Callback):
    """Replaces the data module's batch source at the start of each round.

    A checkpoint holds the weights that labelled the current round, from which resuming recomputes its labels.
    """

    def __init__(
        self, config: SelfTrainingConfig, labeled: Frames, unlabeled: Frames, generator: BatchGenerator
    ) -> None:
        self.config = config
        self.labeled = labeled
        self.unlabeled = unlabeled
        self.generator = generator
        self.is_object_class = find_object_classes(labeled)
        self.state: State = {"average": None, "teacher": None, "round": -1}

    def state_dict(self) -> State:
        return self.state

    def load_state_dict(self, state_dict: State) -> None:
        self.state = state_dict

    def on_train_start(self, trainer: pl.Trainer, pl_module: Any) -> None:
        self.labeled_source = pl_module.data.source
        weights = pl_module.segmenter.state_dict()
        average_weights = self.state["average"] or weights
        self.state["average"] = {
            name: value.to(pl_module.device, copy=True) for name, value in average_weights.items()
        }
        names = [name for name, value in weights.items() if value.is_floating_point()]
        self.student_tensors = [weights[name] for name in names]
        self.average_tensors = [self.state["average"][name] for name in names]
        if self.state["teacher"]:
            self._replace_source(pl_module)

    def on_train_batch_end(
        self, trainer: pl.Trainer, pl_module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        if (batch_idx + 1) % trainer.accumulate_grad_batches:
            return
        step = trainer.global_step
        # The average spans at most a tenth of the steps so far, so that the initial weights decay.
        update_rate = min(max(1 - self.config.teacher_decay, 10 / step), 1)
        torch._foreach_lerp_(self.average_tensors, self.student_tensors, update_rate)
        round_index = self.config.get_round_index(step, trainer.max_steps)
        if round_index > self.state["round"] and step < trainer.max_steps:
            teacher = {name: value.to("cpu", copy=True) for name, value in self.state["average"].items()}
            self.state |= {"teacher": trainer.strategy.broadcast(teacher), "round": round_index}
            self._replace_source(pl_module)

    def _replace_source(self, task: Any) -> None:
        teacher = deepcopy(task.segmenter)
        teacher.load_state_dict(self.state["teacher"])
        source = self.labeled_source
        seed = derive_seed(source.seed, "pseudo-labels", self.state["round"])
        sample = sample_frames(self.unlabeled, self.config.max_pixels, seed)
        pseudo_labeled = predict_pseudo_labels(
            Predictor([teacher], task.device), sample, self.is_object_class, self.config.min_confidence
        )
        object_frame_count = int(pseudo_labeled.pixel_counts[:, self.is_object_class].any(dim=1).sum())
        log.info(
            f"Self-training round {self.state['round'] + 1} of {self.config.rounds}: confident objects in "
            f"{object_frame_count} of {len(pseudo_labeled)} unlabelled frames."
        )
        frames = Frames.concatenate([self.labeled, pseudo_labeled])
        # Preserve the crop size and the learning rate schedule of the labelled source.
        overrides = {
            "steps": source.total_steps,
            "crop": max(source.window),
            "shrink": source.stride // STRIDE,
        }
        recipe = source.recipe.model_copy(update=overrides | {"fresh": True, "balance_classes": True})
        mixed_source = BatchSource(
            frames,
            self.generator.with_frames(frames),
            MixConfig(real=0, synthetic=1),
            recipe,
            source.seed,
            source.device,
            len(self.labeled),
            self.config.unlabeled_fraction,
        )
        mixed_source.epoch_steps = source.epoch_steps
        task.data.source = mixed_source
