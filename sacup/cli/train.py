"""`sacup train`: prepare, train and test one fold, or resume it from its checkpoint."""

import logging
import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from sacup import devices
from sacup.cli import console, factories
from sacup.cli.factories import instantiate_target
from sacup.config import BaseConfig
from sacup.data.datasets.base import Dataset
from sacup.errors import TrainingError
from sacup.io.atomic import RESULT_FILE, remove_partial_files
from sacup.io.locking import acquire_lock
from sacup.models.segmenter import MODEL_FILE
from sacup.results.run_summary import log_run_summary, read_validation_miou
from sacup.training.config import MixConfig, SelfTrainingConfig, TrainerConfig, WandbConfig
from sacup.training.run_id import compute_run_name

log = logging.getLogger(__name__)


class TrainConfig(BaseConfig):
    fold: int
    seed: int
    mix: MixConfig
    self_training: SelfTrainingConfig
    trainer: TrainerConfig
    wandb: WandbConfig


def run_command(config: DictConfig) -> float | None:
    """Return the validation mIoU, for Hydra's sweepers, or None if the fold has no validation frames."""
    start_time = time.perf_counter()
    settings, _ = _validate_settings(config)
    devices.select_device(settings["trainer"].accelerator)
    output_directory = factories.get_output_directory(config)
    dataset = factories.load_dataset(config)
    run_directory = output_directory / compute_run_name(_validate_settings(config, dataset)[1], dataset)
    is_debug_run = settings["debug"].is_active
    if is_finished(run_directory) and not is_debug_run:
        log.info("This run has finished before, and is not repeated.")
    else:
        waiting_message = f"Another process is running {run_directory.name}. Waiting for it."
        with acquire_lock(run_directory / ".lock", setting="output_dir", waiting_message=waiting_message):
            remove_partial_files(run_directory)
            if is_debug_run or not is_finished(run_directory):
                if settings["trainer"].devices == 1:
                    _execute_run(config, run_directory, dataset, start_time)
                else:
                    _spawn_ranks(config, run_directory, settings["trainer"].devices)
    log_run_summary(run_directory)
    log.info(f"Run: {run_directory}")
    return read_validation_miou(run_directory)


def get_run_directory(config: DictConfig) -> Path:
    dataset = factories.instantiate_group(config, "data").load(factories.create_cache(config))
    _, recorded_config = _validate_settings(config, dataset)
    return factories.get_output_directory(config) / compute_run_name(recorded_config, dataset)


def is_finished(directory: Path) -> bool:
    return (directory / RESULT_FILE).is_file() and (directory / MODEL_FILE).is_file()


def _validate_settings(
    config: DictConfig, dataset: Dataset | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the validated settings, and the config with their values, so 1 and 1.0 name the same run."""
    values = factories.to_container(config)
    settings = dict(factories.validate_settings(config, TrainConfig))
    del settings["wandb"]  # the logger group reads it
    for name in ("split", "augmentation", "model", "recipe", "debug"):
        settings[name] = factories.instantiate_group(config, name)
    if dataset and dataset.unlabeled is None and settings["split"].label_count is None:
        settings["self_training"] = settings["self_training"].model_copy(update={"rounds": 0})
    for name, setting in settings.items():
        if isinstance(values[name], dict):
            # A custom augmentation's `transform` is an object, so its config is recorded instead.
            values[name] |= setting.model_dump(mode="json", exclude_unset=True, exclude={"transform"})
        else:
            values[name] = setting
    if values["optimizer"].get("_target_") is None:
        muon_config = {"_target_": "sacup.training.optimizers.Muon"}
        values["optimizer"] |= (
            muon_config if settings["recipe"].muon else {"_target_": "torch.optim.AdamW", "fused": True}
        )
    return settings, values


def _execute_run(config: DictConfig, directory: Path, dataset: Dataset, start_time: float) -> None:
    # Lightning takes seconds to import, so the import is skipped for a finished run.
    from sacup.training.run import Run

    devices.raise_malloc_thresholds()
    settings, recorded_config = _validate_settings(config, dataset)
    logger_config = recorded_config.get("logger")
    is_logger_enabled = logger_config and logger_config.get("mode") != "disabled"
    callback_configs = recorded_config["callbacks"].items()
    Run(
        directory,
        dataset,
        factories.create_cache(config),
        create_trainer=instantiate_target("trainer", recorded_config["trainer"], _partial_=True),
        create_optimizer=instantiate_target("optimizer", recorded_config["optimizer"], _partial_=True),
        loss=instantiate_target("loss", recorded_config["loss"]),
        callbacks=[
            instantiate_target(f"callbacks.{name}", values) for name, values in callback_configs if values
        ],
        logger=instantiate_target("logger", logger_config, save_dir=str(directory))
        if is_logger_enabled
        else None,
        config=recorded_config,
        **settings,
    ).execute(start_time)


def _spawn_ranks(config: DictConfig, directory: Path, rank_count: int) -> None:
    # Lightning's own launcher would re-run `__main__`, which under a Hydra launcher is not this job.
    from lightning_fabric.plugins.environments.lightning import find_free_network_port

    thread_count = max(torch.get_num_threads() // rank_count, 1)
    arguments = (factories.to_container(config), directory, find_free_network_port(), thread_count)
    try:
        torch.multiprocessing.spawn(_execute_rank, arguments, rank_count)
    except torch.multiprocessing.ProcessExitedException as error:
        raise TrainingError(f"DDP training stopped: {error}.") from error


def _execute_rank(rank: int, values: dict[str, Any], directory: Path, port: int, thread_count: int) -> None:
    start_time = time.perf_counter()
    os.environ.update(LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    torch.set_num_threads(thread_count)
    if rank == 0:
        console.start_logging()
    config = DictConfig(values)
    try:
        _execute_run(config, directory, factories.load_dataset(config), start_time)
    except Exception as error:
        sys.exit(f"Error in rank {rank}: {console.format_error(error)}")
