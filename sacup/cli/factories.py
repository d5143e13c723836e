"""Factories that turn a config into the objects that commands share."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS, get_class, instantiate
from omegaconf import DictConfig, OmegaConf
from pydantic import ValidationError

from sacup.config import BaseConfig
from sacup.data.datasets.base import Dataset
from sacup.errors import ConfigError
from sacup.io.cache import Cache

log = logging.getLogger(__name__)


def to_container(config: DictConfig) -> Any:
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)


def validate_config(config_class: Any, values: dict[str, Any], prefix: str = "") -> Any:
    """Return `config_class(**values)`. Errors name each setting by its dotted key, under `prefix`."""
    try:
        return config_class(**values)
    except ValidationError as error:
        messages = (
            f"{_get_dotted_key(values, details, prefix)}: {details['msg']}"
            + ("" if isinstance(details["input"], dict) else f", not {details['input']!r}")
            for details in error.errors()
        )
        raise ConfigError("\n".join(messages)) from error


def _get_dotted_key(node: Any, details: Mapping[str, Any], prefix: str) -> str:
    """Convert a pydantic error location to a key, without the names of union members."""
    names = [prefix] if prefix else []
    for name in details["loc"]:
        if isinstance(node, dict) and name in node:
            names.append(str(name))
            node = node[name]
    if details["type"] == "missing":
        names.append(str(details["loc"][-1]))
    return ".".join(names)


def instantiate_group(config: DictConfig, group: str) -> Any:
    """Create the validated object that `config[group]` names in its `_target_`."""
    values = to_container(config[group])
    target = values.pop("_target_", None)
    try:
        config_class = get_class(str(target))
    except (ImportError, ValueError) as error:
        raise ConfigError(
            f"{group}._target_={target} is not an importable class: {error.__cause__ or error}. "
            "Check the name, and that its module is installed or on PYTHONPATH."
        ) from error
    if isinstance(values.get("transform"), dict) and "_target_" in values["transform"]:
        values["transform"] = instantiate_target(f"{group}.transform", values["transform"])
    return validate_config(config_class, values, group)


def instantiate_target(key: str, values: Any, **arguments: Any) -> Any:
    if not isinstance(values, dict) or "_target_" not in values:
        raise ConfigError(f"{key} needs a _target_: the import path of a class.")
    try:
        # Users name their own classes in `_target_`, so there can be no whitelist.
        return instantiate(
            values, _convert_="all", _execution_whitelist_=UNSAFE_DISABLE_EXECUTION_CHECKS, **arguments
        )
    except (InstantiationException, ImportError, TypeError, ValueError) as error:
        raise ConfigError(f"{key}: {error}") from error


def to_path(value: Any) -> Path:
    """Convert a setting to a path. YAML reads the name 2024 as a number, and Hydra does not expand `~`."""
    return Path(str(value)).expanduser()


def get_paths(config: DictConfig, key: str) -> list[Path]:
    """Return the setting `key`, which holds one path or a list of them."""
    value = to_container(config)[key]
    values = value if isinstance(value, list) else [value]
    if not values or any(path in (None, "") for path in values):
        raise ConfigError(f"{key} is empty. Specify a path, or several as {key}=[A,B].")
    return [to_path(path) for path in values]


def validate_settings[Settings: BaseConfig](config: DictConfig, settings_class: type[Settings]) -> Settings:
    """Validate the top-level keys of `config` that are fields of `settings_class`."""
    values = to_container(config)
    return validate_config(settings_class, {key: values[key] for key in settings_class.model_fields})


def get_output_directory(config: DictConfig) -> Path:
    return _get_writable_directory(config, "output_dir")


def create_cache(config: DictConfig) -> Cache:
    return Cache(_get_writable_directory(config, "cache_dir"))


def _get_writable_directory(config: DictConfig, key: str) -> Path:
    directory = to_path(config[key])
    data_root = OmegaConf.select(config, "data.root")
    if data_root is not None and directory.resolve().is_relative_to(to_path(data_root).resolve()):
        raise ConfigError(
            f"{key}={directory} lies inside data.root={data_root}, and sacup never writes there. "
            f"Set {key} to a directory outside it."
        )
    return directory


def load_dataset(config: DictConfig) -> Dataset:
    """Load the data set, and log how its files were interpreted."""
    dataset: Dataset = instantiate_group(config, "data").load(create_cache(config))
    for note in dataset.notes:
        log.info(note)
    return dataset
