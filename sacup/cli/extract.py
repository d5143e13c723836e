"""`sacup extract`: convert recordings and video to image files."""

import logging

from omegaconf import DictConfig

from sacup.cli import factories
from sacup.data.frame_streams import find_inputs
from sacup.data.recordings.extraction import FrameExtractor
from sacup.data.recordings.metadata import IMAGES_DIRECTORY, METADATA_FILE
from sacup.errors import DatasetError
from sacup.io.output_directory import OutputDirectory

log = logging.getLogger(__name__)


def run_command(config: DictConfig) -> None:
    extractor = factories.validate_settings(config, FrameExtractor)
    input_paths = factories.get_paths(config, "input")
    inputs = find_inputs(input_paths)
    outputs = OutputDirectory(factories.to_path(config.output_dir), input_paths)
    frame_count, errors = extractor.extract_frames(inputs, outputs)
    if frame_count:
        log.info(
            f"Wrote {frame_count} frames to {IMAGES_DIRECTORY}/ and {METADATA_FILE} in {outputs.directory}"
        )
    if errors:
        raise DatasetError(
            "\n  ".join([f"{len(errors)} of {len(inputs)} files could not be read in full:", *errors])
        )
