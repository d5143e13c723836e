"""Resuming a run that sacup 0.2.0 or earlier left unfinished, under another name and checkpoint format."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from sacup.inference.fold_evaluation import score_segmenter
from sacup.io.serialization import State, save_state
from sacup.models.checkpointing import LAST_CHECKPOINT, create_checkpoint, load_checkpoint
from sacup.results.settings import flatten_config, is_in_group, normalize_settings
from sacup.training.callbacks import BEST_CHECKPOINT
from sacup.training.task import SegmentationTask

log = logging.getLogger(__name__)

_NEW_GROUPS = ("trainer", "callbacks", "loss", "optimizer", "self_training", "split.label_count")
_FREE_FORM_GROUPS = ("data.rules", "model.options", "model.init_from")
_CHANGED_DEFAULTS = {"augmentation.crops": (3, 1)}
"""The 0.2.0 default and the current one. A repeated command has the first stored and composes the second."""


def migrate_legacy_run(directory: Path, config: Mapping[str, Any], task: SegmentationTask) -> None:
    """Move into `directory` the checkpoint of a sibling 0.2.0 run that has the same settings and fold."""
    for path in directory.parent.glob(f"{directory.name.rpartition('-')[0]}-*/{LAST_CHECKPOINT}"):
        config_path = path.with_name("config.yaml")
        if not config_path.exists() or not _has_same_settings(
            yaml.safe_load(config_path.read_bytes()), config
        ):
            continue
        state = load_checkpoint(path)
        record = state["record"]
        common_fields = {"validation_scores": record["best"] or None, "should_stop": False}
        if record["best"]:
            if not _reproduces_validation(record, task):
                log.warning(f"{path} is not resumed: it was trained on other frames than this fold's.")
                continue
            metrics = {"val/miou": torch.tensor(record["best"]["miou"])}
            best_checkpoint = {
                **common_fields,
                "state_dict": _prefix_weights(record["best_weights"]),
                "callback_metrics": metrics,
            }
            save_state(directory / BEST_CHECKPOINT, best_checkpoint)
        checkpoint = create_checkpoint(
            record["step"], _prefix_weights(state["weights"]), [state["optimiser"]]
        )
        history = {key: record[key] for key in ("pixels", "seconds", "losses", "history")}
        save_state(
            directory / LAST_CHECKPOINT, {**checkpoint, **common_fields, "record": history, "callbacks": {}}
        )
        # Without these files, reports no longer list the old directory as an unfinished run.
        path.unlink()
        config_path.unlink()
        return


def _has_same_settings(stored_config: dict[str, Any], config: Mapping[str, Any]) -> bool:
    """Whether `stored` is a 0.2.0 config that differs from `config` only in keys that 0.2.0 did not have."""
    expected, actual = (
        normalize_settings(values) | flatten_config(values["data"], "data.")
        for values in (stored_config, config)
    )
    return "trainer" not in stored_config and all(
        (expected.get(key), actual.get(key)) == _CHANGED_DEFAULTS.get(key)
        or not (
            key in expected
            or _has_key(stored_config, key)
            or is_in_group(key, *_NEW_GROUPS, *_FREE_FORM_GROUPS)
        )
        for key in (expected.keys() | actual.keys()) - {"data._target_"}
        if expected.get(key) != actual.get(key)
    )


def _has_key(node: Any, key: str) -> bool:
    name, _, subkey = key.partition(".")
    return isinstance(node, dict) and name in node and (not subkey or _has_key(node[name], subkey))


def _reproduces_validation(record: State, task: SegmentationTask) -> bool:
    """A 0.2.0 checkpoint does not list its frames, but its validation scores identify the fold."""
    expected = record["best"]["iou"]
    if tuple(expected) != task.segmenter.classes or not len(task.data.val_frames):
        return False
    segmenter = deepcopy(task.segmenter)
    segmenter.load_state_dict(record["best_weights"])
    actual = score_segmenter(segmenter, task.data.val_frames, task.data.source.device)["iou"]
    # The tolerance allows for another device or precision.
    actual_errors, expected_errors = (
        [100 - (ious[name] or 0) for name in expected] for ious in (actual, expected)
    )
    return np.allclose(actual_errors, expected_errors, rtol=0.02, atol=0.05)


def _prefix_weights(weights: State) -> State:
    return {f"segmenter.{name}": value for name, value in weights.items()}
