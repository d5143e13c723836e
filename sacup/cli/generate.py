"""`sacup generate`: writes synthetic frames that are generated from one fold's training frames."""

import logging

from omegaconf import DictConfig
from pydantic import NonNegativeInt, PositiveInt

from sacup import devices
from sacup.analysis.partition import partition_dataset
from sacup.augmentations.base import FitContext
from sacup.augmentations.dataset_writer import DatasetWriter
from sacup.cli import factories
from sacup.config import BaseConfig
from sacup.errors import ConfigError
from sacup.io.output_directory import OutputDirectory

log = logging.getLogger(__name__)


class GenerateConfig(BaseConfig):
    count: PositiveInt
    fold: int
    seed: int
    explain: NonNegativeInt | None


def run_command(config: DictConfig) -> None:
    settings = factories.validate_settings(config, GenerateConfig)
    if settings.explain is not None and settings.explain >= settings.count:
        raise ConfigError(
            f"explain={settings.explain} is out of range: with count={settings.count}, frame indices run "
            f"from 0 to {settings.count - 1}."
        )
    splitter = factories.instantiate_group(config, "split")
    augmentation = factories.instantiate_group(config, "augmentation")
    # The recipe only selects GAN presets here. Instantiating it rejects unknown keys.
    factories.instantiate_group(config, "recipe")
    cache = factories.create_cache(config)
    device = devices.select_device(config.device)
    writer = DatasetWriter(OutputDirectory(factories.get_output_directory(config)))

    devices.raise_malloc_thresholds()
    dataset = factories.load_dataset(config)
    partition = partition_dataset(dataset, splitter, settings.fold, cache)
    frames = partition.frames.take(partition.fold.train)
    batch_generator = augmentation.build_generator(
        frames, FitContext(cache, device, supplied=dataset.supplied)
    )
    for note in batch_generator.notes():
        log.info(note)
    writer.write_dataset(batch_generator, frames, settings.count, settings.seed, settings.explain)
    log.info(
        f"Wrote {settings.count} frames, generated from {len(frames)} training frames, in {writer.directory}"
    )
