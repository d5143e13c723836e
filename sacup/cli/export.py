"""`sacup export`: a run as one ONNX file, verified against PyTorch."""

import logging
from typing import Literal

from omegaconf import DictConfig

from sacup.cli import factories
from sacup.config import BaseConfig
from sacup.data.frame_streams import find_inputs
from sacup.errors import ConfigError
from sacup.inference.conversion import InputConfig
from sacup.inference.ensemble import Ensemble
from sacup.inference.input_reader import sample_images
from sacup.inference.verified_export import FLOAT_FRAME_COUNT, INT8_FRAME_COUNT, export_verified_model
from sacup.io.output_directory import OutputDirectory

log = logging.getLogger(__name__)


class ExportConfig(BaseConfig):
    precision: Literal["float32", "int8"]


def run_command(config: DictConfig) -> None:
    is_int8 = factories.validate_settings(config, ExportConfig).precision == "int8"
    input_paths = [] if config.input is None else factories.get_paths(config, "input")
    if is_int8 and not input_paths:
        raise ConfigError(
            "precision=int8 requires calibration frames. Set input to frames that contain objects."
        )
    output_directory = OutputDirectory(factories.to_path(config.output_dir), data=input_paths)
    model_path = output_directory.directory / "model.onnx"
    output_directory.claim([model_path])
    ensemble = Ensemble.load(factories.get_paths(config, "run"))
    if input_paths:
        input_config = factories.validate_settings(config, InputConfig)
        frame_count = INT8_FRAME_COUNT if is_int8 else FLOAT_FRAME_COUNT
        images = sample_images(find_inputs(input_paths), ensemble, input_config, frame_count)
    else:
        dataset = factories.instantiate_group(config, "sample").load(factories.create_cache(config))
        images = (image for image, _ in dataset.frames)
    source_name = "your" if input_paths else "simulated"
    model_bytes = export_verified_model(ensemble, images, is_int8, source_name).SerializeToString()
    output_directory.write(model_path, model_bytes)
    log.info(f"Size: {len(model_bytes) / 1e6:.1f} MB. Wrote {model_path}")
