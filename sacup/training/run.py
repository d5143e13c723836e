"""One training run: split, prepare, fit, test and record."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
import yaml
from pytorch_lightning.loggers import Logger, WandbLogger
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from sacup import devices, visualization
from sacup.analysis.partition import Partition, limit_partition, partition_dataset
from sacup.analysis.resolution import get_downsample_factor
from sacup.augmentations.base import Augmentation, FitContext
from sacup.augmentations.baseline import Baseline
from sacup.data.datasets.base import Dataset
from sacup.data.fold_record import describe_fold
from sacup.data.splits import Fold, Splitter
from sacup.environment import describe_environment
from sacup.errors import ConfigError
from sacup.inference.fold_checks import check_fold, check_source_run
from sacup.inference.fold_evaluation import evaluate_fold
from sacup.inference.predictor import Predictor
from sacup.io.atomic import RESULT_FILE, write_json, write_text
from sacup.io.cache import Cache
from sacup.models.checkpointing import (
    LAST_CHECKPOINT,
    get_trainer_arguments,
    load_checkpoint,
    silence_lightning,
)
from sacup.models.initialization import create_segmenter
from sacup.models.profile import TrainingProfile
from sacup.models.segmenter import ModelConfig
from sacup.results.run_results import FORMAT
from sacup.results.wandb_logging import flatten_hyperparameters
from sacup.training.batches import BatchSource
from sacup.training.callbacks import BEST_CHECKPOINT, BestCheckpoint, HistoryRecorder
from sacup.training.config import DebugConfig, MixConfig, RecipeConfig, SelfTrainingConfig, TrainerConfig
from sacup.training.datamodule import SonarDataModule
from sacup.training.loggers import LightningMetricLogger
from sacup.training.migration import migrate_legacy_run
from sacup.training.run_id import ALGORITHM_VERSION
from sacup.training.self_training import SelfTraining
from sacup.training.task import SegmentationTask

log = logging.getLogger(__name__)

_SAMPLE_COUNT = 6


@dataclass(frozen=True)
class Run:
    """With `trainer.devices` above 1, every DDP rank executes the run, and rank 0 writes its files."""

    directory: Path
    dataset: Dataset
    cache: Cache
    split: Splitter
    fold: int
    seed: int
    augmentation: Augmentation
    mix: MixConfig
    self_training: SelfTrainingConfig
    model: ModelConfig
    recipe: RecipeConfig
    debug: DebugConfig
    trainer: TrainerConfig
    create_trainer: Callable[..., pl.Trainer]
    create_optimizer: partial[torch.optim.Optimizer]
    loss: Callable
    callbacks: list[pl.Callback]
    logger: Logger | None
    config: dict[str, Any]
    """The resolved config, for `config.yaml`, `result.json`, the logger and legacy run migration."""

    def execute(self, start_time: float) -> None:
        """Train and test, resuming from `last.ckpt`. `start_time` is `time.perf_counter()` before loading."""
        if self.dataset.prelabeled:
            self.dataset.require_ground_truth("train a model")
        partition = partition_dataset(self.dataset, self.split, self.fold, self.cache)
        partition = limit_partition(partition, self.debug.frames)
        fold = partition.fold
        check_fold(partition, self.fold)
        if fold.test and self.model.init_from:
            check_source_run(self.model.init_from, self.dataset.frames.take(fold.test))
        unlabeled = partition.unlabeled if self.self_training.rounds else None
        if self.self_training.rounds:
            log.info(
                f"Self-training on {len(unlabeled or ())} unlabelled frames. {partition.held_out_count} more "
                "are held out with the validation and test frames."
            )
        recorder = HistoryRecorder()
        with silence_lightning():
            trainer = self._create_trainer(recorder, fold)
            with self._start_logger(trainer) as logger:
                task = self._prepare_task(trainer, partition, logger)
                prepare_seconds = time.perf_counter() - start_time
                self._fit_task(trainer, task)
                fit_end_time = time.perf_counter()
                if fold.test:
                    trainer.test(task, datamodule=task.data, verbose=False)
                if not trainer.is_global_zero:
                    return
                (self.directory / RESULT_FILE).unlink(missing_ok=True)
                task.segmenter.cpu().save(self.directory)
                result = self._describe_test(task, partition, logger)
                result |= describe_fold(self.dataset, self.split, partition.scenes, fold)
                result["split"]["unlabeled"] = unlabeled.names if unlabeled else []
                state = recorder.state
                total_seconds = prepare_seconds + state["seconds"] + time.perf_counter() - fit_end_time
                seconds = {"prepare": prepare_seconds, "train": state["seconds"], "total": total_seconds}
                result |= {
                    "val": task.validation_scores,
                    "history": state["history"],
                    "seconds": seconds,
                    "train_pixels": state["pixels"],
                    "config": self.config,
                    "algorithm_version": ALGORITHM_VERSION,
                    "hardware": devices.describe_hardware(trainer.strategy.root_device),
                }
                header = {"format": FORMAT, "run": self.directory.name}
                write_json(self.directory / RESULT_FILE, header | result | describe_environment())
                for name in (LAST_CHECKPOINT, BEST_CHECKPOINT):
                    (self.directory / name).unlink(missing_ok=True)
                logger.log_scalars("test", trainer.global_step, {"seconds": total_seconds})

    def _has_callback(self, callback_class: type[pl.Callback]) -> bool:
        return any(isinstance(callback, callback_class) for callback in self.callbacks)

    def _create_trainer(self, recorder: HistoryRecorder, fold: Fold) -> pl.Trainer:
        if not fold.val and self._has_callback(pl.callbacks.EarlyStopping):
            raise ConfigError("Early stopping needs validation frames, and this split has none.")
        device = devices.select_device(self.trainer.accelerator)
        arguments = get_trainer_arguments(device, self.directory) | {"max_steps": -1}
        if self.trainer.precision == "auto":
            arguments["precision"] = "bf16-mixed" if devices.has_bf16(device) else "32-true"
        if self.trainer.devices > 1 and self.trainer.strategy == "auto":
            arguments["strategy"] = "ddp_find_unused_parameters_true"
        defaults = {
            "benchmark": device.type == "cuda" and not getattr(self.trainer, "deterministic", False),
            "enable_progress_bar": sys.stdout.isatty(),
            "enable_model_summary": False,
        }
        arguments |= {key: getattr(self.trainer, key, value) for key, value in defaults.items()}
        try:
            return self.create_trainer(
                callbacks=[recorder, *self.callbacks], logger=self.logger or False, **arguments
            )
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise ConfigError(f"trainer: {error}") from error

    @contextmanager
    def _start_logger(self, trainer: pl.Trainer) -> Iterator[LightningMetricLogger]:
        logger = trainer.logger if trainer.is_global_zero else None
        if trainer.is_global_zero:
            config_text = yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True)
            write_text(self.directory / "config.yaml", config_text)
        if logger:
            logger.log_hyperparams(flatten_hyperparameters(self.config))
        exit_code = 1
        try:
            yield LightningMetricLogger(logger)
            exit_code = 0
        finally:
            # WandbLogger never finishes its run, so the next job in this process would continue it.
            if isinstance(logger, WandbLogger):
                logger.experiment.finish(exit_code)
            elif logger:
                logger.finalize("failed" if exit_code else "success")

    def _prepare_task(
        self, trainer: pl.Trainer, partition: Partition, logger: LightningMetricLogger
    ) -> SegmentationTask:
        fold = partition.fold
        train, val, test = map(partition.frames.take, (fold.train, fold.val, fold.test))
        device = trainer.strategy.root_device
        trainer.accelerator.setup_device(device)
        # `steps` counts optimizer steps, whereas a `BatchSource` counts batches.
        batches_per_step = trainer.world_size * trainer.accumulate_grad_batches
        steps = self.trainer.max_steps or self.debug.steps or self.recipe.steps
        recipe = self.recipe.model_copy(update={"steps": steps and steps * batches_per_step})
        segmenter = create_segmenter(
            self.model,
            train,
            self.dataset.white_level,
            self.seed,
            shrink=get_downsample_factor(train, recipe.shrink),
            he_init=recipe.he_init,
            background_bias=recipe.background_bias,
        )
        segmenter.profile = TrainingProfile.from_frames(train, val)

        augmentation = self.augmentation if self.mix.synthetic else Baseline(name="baseline")
        generator = augmentation.build_generator(
            train, FitContext(self.cache, device, logger, self.dataset.supplied)
        )
        for note in generator.notes():
            log.info(note)
        images, masks = (list(stack.cpu()) for stack in generator.sample(_SAMPLE_COUNT, self.seed))
        contact_sheet = visualization.make_contact_sheet(images, masks, classes=train.classes)
        visualization.save_image(self.directory / "pictures/synthetic.png", contact_sheet)
        logger.log_image("train", 0, "synthetic", contact_sheet)

        source = BatchSource(train, generator, self.mix, recipe, self.seed, device)
        if self.self_training.rounds and (unlabeled := partition.unlabeled):
            # Before the checkpoint callbacks, so that a checkpoint holds the teacher of its own step.
            trainer.callbacks.insert(0, SelfTraining(self.self_training, train, unlabeled, generator))  # type: ignore[attr-defined]
        data = SonarDataModule(source, val, test, batches_per_step, self.debug.overfit)
        shape_text = " x ".join(map(str, (batches_per_step * recipe.batch, *source.window)))
        log.info(
            f"Training for {data.total_steps} steps of {shape_text} on {device.type} in {trainer.precision}."
        )
        return SegmentationTask(segmenter, self.loss, self.create_optimizer, data)

    def _fit_task(self, trainer: pl.Trainer, task: SegmentationTask) -> None:
        """Train to completion, then load the best validation weights into `task`, if there are any."""
        path = self.directory / LAST_CHECKPOINT
        if not path.exists():
            migrate_legacy_run(self.directory, self.config, task)
        with torch.profiler.profile() if self.debug.profile else nullcontext() as profiler:
            try:
                trainer.fit(task.train(), datamodule=task.data, ckpt_path=path if path.exists() else None)
            except MisconfigurationException as error:
                raise ConfigError(str(error)) from error
        if profiler and trainer.is_global_zero:
            sort_key = "self_device_time_total" if torch.cuda.is_initialized() else "self_cpu_time_total"
            write_text(self.directory / "profile.txt", profiler.key_averages().table(sort_key, row_limit=40))
            profiler.export_chrome_trace(str(self.directory / "trace.json.gz"))
            log.info(f"Wrote profile.txt and trace.json.gz in {self.directory}")
        if task.validation_scores and self._has_callback(BestCheckpoint):
            best_checkpoint = load_checkpoint(self.directory / BEST_CHECKPOINT)
            task.load_state_dict(best_checkpoint["state_dict"])
            task.validation_scores = best_checkpoint["validation_scores"]
        trainer.strategy.barrier()

    def _describe_test(
        self, task: SegmentationTask, partition: Partition, logger: LightningMetricLogger
    ) -> dict[str, Any]:
        if not partition.fold.test:
            reason = f"split={self.split.name} holds out no test frames, so there is no test score."
            return {"test": None, "nearest_mask": None, "test_skipped": reason}
        predictor = Predictor([task.segmenter], task.data.source.device)
        frames = self.dataset.frames
        return evaluate_fold(
            predictor, task.test_scorer, frames, partition, self.directory, logger, task.global_step
        )
