"""W&B metric and column names that the dashboard uses, and the sync command for offline runs."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

_OFFLINE_RUN_PATTERN = "wandb/offline-run-*"


def flatten_scores(stage: str, scores: Mapping[str, Any]) -> dict[str, float]:
    """The defined scores of one result section, under their logged names."""
    metrics = {name: scores.get(name) for name in ("miou", "mean_accuracy", "false_alarms_per_frame")}
    metrics |= {f"iou/{name}": iou for name, iou in scores["iou"].items()}
    metrics |= {f"miou_in/{name}": subset["miou"] for name, subset in scores.get("conditions", {}).items()}
    for name, objects in scores.get("objects", {}).items():
        metrics |= {f"objects/{name}/{key}": objects[key] for key in ("precision", "recall", "f1")}
    return {f"{stage}/{name}": value for name, value in metrics.items() if value is not None}


def flatten_hyperparameters(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Columns such as `augmentation` and `augmentation_shadow`. W&B would nest keys that contain dots."""
    columns: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            columns |= flatten_hyperparameters(value, f"{prefix}{key}_")
        else:
            columns[prefix[:-1] if key == "name" and prefix else f"{prefix}{key}"] = value
    return columns


def format_sync_command(run_directories: Iterable[Path]) -> str | None:
    """Return the shell command that uploads the runs that were logged offline, or None if there are none."""
    parent_directories = {
        directory.parent for directory in run_directories if any(directory.glob(_OFFLINE_RUN_PATTERN))
    }
    patterns = [
        f"{shlex.quote(str(parent))}/*/{_OFFLINE_RUN_PATTERN}" for parent in sorted(parent_directories)
    ]
    return f"wandb sync {' '.join(patterns)}" if patterns else None
