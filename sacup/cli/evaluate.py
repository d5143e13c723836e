"""`sacup evaluate`: a run's scores on other labelled data."""

import logging

from omegaconf import DictConfig

from sacup import devices
from sacup.cli import factories
from sacup.data.datasets.base import Dataset
from sacup.errors import ConfigError
from sacup.inference.conversion import ConversionConfig
from sacup.inference.dataset_evaluation import evaluate_dataset
from sacup.inference.ensemble import Ensemble
from sacup.inference.intensity import select_white_level
from sacup.inference.predictor import Predictor
from sacup.io.atomic import RESULT_FILE
from sacup.io.output_directory import OutputDirectory
from sacup.results.score_table import format_scores

log = logging.getLogger(__name__)


def run_command(config: DictConfig) -> None:
    class_mapping = factories.to_container(config)["rename"] or {}
    if not isinstance(class_mapping, dict):
        raise ConfigError("rename pairs the data's classes with the run's, as in 'rename={tyre:tire}'.")
    conversion = factories.validate_settings(config, ConversionConfig)
    data_root = config.data.get("root")
    outputs = OutputDirectory(
        factories.to_path(config.output_dir), data=[factories.to_path(data_root)] if data_root else []
    )
    result_path = outputs.directory / RESULT_FILE
    outputs.claim([result_path])
    ensemble = Ensemble.load(factories.get_paths(config, "run"))
    dataset = _load_dataset(config, ensemble)

    class_mapping = {str(data_class): str(model_class) for data_class, model_class in class_mapping.items()}
    devices.raise_malloc_thresholds()
    predictor = Predictor(ensemble.segmenters, devices.select_device(config.device))
    result = evaluate_dataset(
        ensemble, predictor, dataset, class_mapping, conversion, factories.to_container(config.data)
    )
    outputs.write_json(result_path, result)
    log.info(format_scores(result["test"]))
    if set(ensemble.classes) - set(result["evaluated"]["matched"].values()):
        log.info(f"mIoU over the matched classes alone: {result['evaluated']['matched_miou']:.1f}")
    log.info(f"Wrote {result_path}")


def _load_dataset(config: DictConfig, ensemble: Ensemble) -> Dataset:
    """Load the data on the grey scale that the run was trained on."""
    # Models without a profile were trained on the luma of colour frames.
    if ensemble.profile is None and config.data.get("color_map") == "auto":
        config.data.color_map = "luma"
    if "max_unlabeled" in config.data:
        config.data.max_unlabeled = 0
    dataset = factories.load_dataset(config)
    dataset.require_ground_truth("score a model")
    if config.data.get("white_level", 255) is not None or dataset.white_level == 255:
        return dataset
    samples = (image * (dataset.white_level / 255) for image, _ in dataset.frames)
    white_level = round(select_white_level(samples, ensemble))
    if white_level == dataset.white_level:
        return dataset
    log.info(f"Reading the data again with data.white_level={white_level}, to match the training frames.")
    config.data.white_level = white_level
    return factories.load_dataset(config)
