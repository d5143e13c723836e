"""`sacup predict`: masks, overlays, objects, contacts and pre-labels for new frames."""

from omegaconf import DictConfig

from sacup import devices
from sacup.cli import factories
from sacup.data.frame_streams import find_inputs
from sacup.inference.conversion import InputConfig
from sacup.inference.ensemble import Ensemble
from sacup.inference.pipeline import OutputConfig, PredictionPipeline
from sacup.inference.prediction_summary import predict_and_summarize
from sacup.inference.predictor import Predictor
from sacup.io.output_directory import OutputDirectory


def run_command(config: DictConfig) -> None:
    input_config = factories.validate_settings(config, InputConfig)
    output_config = factories.validate_settings(config, OutputConfig)
    input_paths = factories.get_paths(config, "input")
    inputs = find_inputs(input_paths)
    outputs = OutputDirectory(factories.to_path(config.output_dir), data=input_paths)
    ensemble = Ensemble.load(factories.get_paths(config, "run"))
    devices.raise_malloc_thresholds()
    predictor = Predictor(ensemble.segmenters, devices.select_device(config.device))
    pipeline = PredictionPipeline(predictor, outputs, output_config)
    predict_and_summarize(pipeline, inputs, ensemble, input_config)
