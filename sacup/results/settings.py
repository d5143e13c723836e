"""The settings that identify a run, and their normalised form for comparing runs of different releases."""

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

type Settings = Mapping[str, Any]
"""Config values by dotted key, as in a command-line override."""

METHOD_KEY = "augmentation.name"
VERSION_KEY = "algorithm_version"
LABEL_COUNT_KEY = "split.label_count"
LABEL_SELECTION_KEY = "split.label_selection"
ROUNDS_KEY = "self_training.rounds"

_OPERATIONAL_KEYS = ("output_dir", "cache_dir", "device", "wandb", "logger", "hydra", "launch", "experiment")
_OPERATIONAL_TRAINER_KEYS = (
    "accelerator",
    "log_every_n_steps",
    "enable_progress_bar",
    "enable_model_summary",
    "profiler",
    "detect_anomaly",
)
_OPERATIONAL_CALLBACKS = (
    "ResumeCheckpoint",
    "ProgressBar",
    "LearningRateMonitor",
    "DeviceStatsMonitor",
    "ModelSummary",
)
_DATA_KEYS = ("name", "rules")
"""The other `data` settings are represented by the digest of the loaded frames."""


def select_result_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Select the settings that, together with the data's content, determine a run's result."""
    settings = {key: value for key, value in config.items() if key not in _OPERATIONAL_KEYS}
    if isinstance(data := settings.get("data"), dict):
        settings["data"] = {key: data.get(key) for key in _DATA_KEYS}
    if isinstance(trainer := settings.get("trainer"), dict):
        settings["trainer"] = {
            key: value
            for key, value in trainer.items()
            if value is not None and key not in _OPERATIONAL_TRAINER_KEYS
        }
    if isinstance(callbacks := settings.get("callbacks"), dict):
        settings["callbacks"] = {
            name: callback for name, callback in callbacks.items() if _can_affect_result(callback)
        }
    augmentation = settings.get("augmentation")
    if isinstance(augmentation, dict) and augmentation.get("inpaint", "pix2pix") != "pix2pix":
        settings["augmentation"] = {key: value for key, value in augmentation.items() if key != "gan"}
    return settings


def _can_affect_result(callback: Any) -> bool:
    return isinstance(callback, dict) and not str(callback.get("_target_")).endswith(_OPERATIONAL_CALLBACKS)


def normalize_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten the result settings, except fold and seed, so that equivalent configs give equal values."""
    settings = flatten_config(select_result_settings(_migrate_config(config)))
    if "recipe.name" in settings and "optimizer._target_" not in settings:  # the recipe selects the class
        settings["optimizer._target_"] = "Muon" if settings.get("recipe.muon") else "torch.optim.AdamW"
    ignored_groups = ["fold", "seed", "optimizer.fused"]
    if not settings.get(ROUNDS_KEY):
        ignored_groups.append("self_training")
    elif unlabeled_source := config.get("data", {}).get("unlabeled"):
        settings["data.unlabeled"] = unlabeled_source
    if LABEL_COUNT_KEY not in settings:
        ignored_groups.append(LABEL_SELECTION_KEY)
    normalized_settings = {}
    for key, value in settings.items():
        if is_in_group(key, *ignored_groups):
            continue
        if key.endswith("._target_") and str(value).startswith("sacup."):
            # sacup's classes move between releases. A group's `name`, or else the class name, is stable.
            group = key.removesuffix("._target_")
            if group in ("debug", "self_training") or f"{group}.name" in settings:
                continue
            value = value.rpartition(".")[2]
        normalized_settings[key] = value
    return normalized_settings


def _migrate_config(config: Mapping[str, Any]) -> Mapping[str, Any]:
    """Add to a config of sacup 0.2.0 the groups and recipe keys that were implicit in that version."""
    if "trainer" in config or not isinstance(config.get("recipe"), dict):
        return config
    recipe = {"shrink": 1, "muon": False, "real_finish": False} | config["recipe"]
    implicit_groups = {
        "trainer": {
            "_target_": "pytorch_lightning.Trainer",
            "devices": 1,
            "precision": "auto",
            "accumulate_grad_batches": 1,
        },
        "callbacks": {
            "best_checkpoint": {"_target_": "BestCheckpoint", "monitor": "val/miou", "mode": "max"}
        },
        "loss": {"_target_": "CrossEntropyDiceLoss", "dice_weight": recipe.get("dice")},
        "optimizer": {
            "lr": recipe.get("learning_rate"),
            "weight_decay": recipe.get("weight_decay"),
        },
    }
    return {**implicit_groups, **config, "recipe": recipe}


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested keys to dotted keys. `None` and `[]` are omitted, since they equal an absent key."""
    settings: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, dict):
            settings |= flatten_config(value, f"{prefix}{key}.")
        elif value not in (None, []):
            settings[f"{prefix}{key}"] = value
    return settings


def is_in_group(key: str, *groups: str) -> bool:
    """Whether the dotted `key` equals one of `groups` or is nested in one."""
    return key in groups or key.startswith(tuple(f"{group}." for group in groups))


def format_value(value: Any) -> str:
    """Format `value` as in an override. 1 and 1.0 give the same string."""
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return f"[{','.join(map(format_value, value))}]"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, default=str)


def format_overrides(settings: Settings, keys: Iterable[str]) -> list[str]:
    """Format `key=value` for each of `keys` that is set, without the prefix `augmentation.`."""
    present_keys = (key for key in keys if key in settings)
    return [f"{key.removeprefix('augmentation.')}={format_value(settings[key])}" for key in present_keys]


def compute_signature(settings: Settings, *excluded_groups: str) -> Hashable:
    """Return a hashable value that is equal for settings that differ in `excluded_groups` only."""
    keys = (key for key in settings if not is_in_group(key, *excluded_groups))
    return frozenset((key, format_value(settings[key])) for key in keys)


def find_varying_keys(all_settings: Sequence[Settings]) -> list[str]:
    """Return the keys whose value differs within `all_settings`, in order of first appearance."""
    keys = dict.fromkeys(key for settings in all_settings for key in settings)
    return [
        key for key in keys if any(settings.get(key) != all_settings[0].get(key) for settings in all_settings)
    ]
