"""`sacup select`: select the frames to label."""

import logging

from omegaconf import DictConfig
from pydantic import PositiveInt

from sacup import devices
from sacup.cli import factories
from sacup.data.datasets.unlabeled import find_frame_inputs
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.inference.annotations import AnnotationFormat
from sacup.inference.conversion import InputConfig
from sacup.inference.ensemble import Ensemble
from sacup.inference.selection import FrameSelector
from sacup.io.output_directory import OutputDirectory

log = logging.getLogger(__name__)


class SelectConfig(InputConfig):
    count: PositiveInt
    annotations: AnnotationFormat


def run_command(config: DictConfig) -> None:
    settings = factories.validate_settings(config, SelectConfig)
    input_paths = factories.get_paths(config, "input")
    if not (inputs := find_frame_inputs(input_paths)):
        raise DatasetError("input holds only masks and generated frames. Specify the frames to choose from.")
    outputs = OutputDirectory(factories.to_path(config.output_dir), input_paths)
    ensemble = None if config.run is None else Ensemble.load(factories.get_paths(config, "run"))
    devices.raise_malloc_thresholds()
    selector = FrameSelector(inputs, settings, ensemble, devices.select_device(config.device))
    indices = selector.select_frames(settings.count, _load_labeled_frames(config))
    selector.write_frames(indices, outputs, settings.annotations)
    log.info(f"Selected {len(indices)} of {len(selector.candidates)} distinct unlabelled frames.")
    log.info(f"Wrote images/, selection.jsonl and contact-sheet.png in {outputs.directory}")
    selector.errors.raise_errors()


def _load_labeled_frames(config: DictConfig) -> Frames | None:
    if config.data.get("root") is None and config.data.name == "folder":
        return None
    dataset = factories.load_dataset(config)
    return None if dataset.generated else dataset.frames
