"""`sacup inspect`: audit and describe a data set."""

from omegaconf import DictConfig
from pydantic import NonNegativeInt

from sacup.cli import factories
from sacup.config import BaseConfig
from sacup.data.scenes import SceneGroups
from sacup.results.inspection_files import write_inspection


class InspectOptions(BaseConfig):
    fold: NonNegativeInt
    pictures: NonNegativeInt


def run_command(config: DictConfig) -> None:
    options = factories.validate_settings(config, InspectOptions)
    splitter = factories.instantiate_group(config, "split")
    output_directory = factories.get_output_directory(config)
    dataset = factories.load_dataset(config)
    scenes = SceneGroups.from_frames(dataset.frames, factories.create_cache(config))
    write_inspection(
        dataset, config.data.name, scenes, splitter, options.fold, options.pictures, output_directory
    )
