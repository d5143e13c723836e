"""Run names derived from a hash of the settings and the dataset."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sacup.data.datasets.base import Dataset
from sacup.data.fold_record import hash_dataset
from sacup.io.cache import hash_file, hash_values, replace_paths_with_hashes
from sacup.models.segmenter import get_model_path
from sacup.results.settings import select_result_settings

ALGORITHM_VERSION = 2
"""Part of every run's name. Increment it when the same settings and data would give another result."""


def compute_run_name(config: Mapping[str, Any], dataset: Dataset) -> str:
    """A name that is safe in an override. Data and files are hashed by content, not by path."""
    name_parts = [config[group]["name"] for group in ("data", "split", "augmentation", "model", "recipe")]
    name_parts += [f"fold{config['fold']}", f"seed{config['seed']}"]
    prefix = "-".join(re.sub(r"[^A-Za-z0-9_]+", "_", str(name_part))[:24] for name_part in name_parts)
    settings = replace_paths_with_hashes(select_result_settings(config))
    if source_run := config["model"].get("init_from"):
        settings["model"]["init_from"] = hash_file(get_model_path(Path(str(source_run)).expanduser()))
    if not config["self_training"]["rounds"]:
        del settings["self_training"]
    # Even without self-training, unlabelled frames link scenes, and so change the folds of a scene split.
    if dataset.unlabeled is not None and (
        "self_training" in settings or config["split"].get("unit") == "scene"
    ):
        settings["unlabeled"] = (dataset.unlabeled.digest, dataset.unlabeled_subsets)
    return f"{prefix}-{hash_values(ALGORITHM_VERSION, settings, hash_dataset(dataset))[:10]}"
