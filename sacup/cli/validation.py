"""Checks of a composed config that need no import of a command."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any

from omegaconf import DictConfig, OmegaConf

from sacup.errors import ConfigError


def format_choices(value: str, choices: Iterable[str], prefix: str = "") -> str:
    names = sorted({*choices} - {"_target_"})
    suggestions = [f"Did you mean {prefix}{name}? " for name in get_close_matches(value, names, n=1)]
    return f"{''.join(suggestions)}Choose from: {', '.join(names)}."


def describe_unknown_key(config: DictConfig | None, key: str) -> str | None:
    """Return an error message that lists the valid keys, or None if `config` accepts the dotted `key`."""
    node: Any = config
    prefix = ""
    for name in key.split("."):
        if not isinstance(node, DictConfig):
            break
        names = {str(child) for child in node} - {"hydra"}
        if name not in names and prefix + name != "hydra":
            if prefix == "hydra.launcher." and names == {"_target_"}:
                return f"{key} needs another launcher. Add hydra/launcher=submitit_slurm, or set launch.jobs."
            choices = format_choices(name, names, prefix) if names else f"{prefix[:-1]} takes one value."
            return f"{key} is not a setting. {choices}"
        node = OmegaConf.select(node, name, throw_on_resolution_failure=False)
        prefix += f"{name}."
    return None


def iterate_leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each leaf of nested dictionaries."""
    for name, value in node.items():
        if isinstance(value, dict) and value:
            yield from iterate_leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def validate_keys(config: DictConfig, default_config: DictConfig, groups: Iterable[str]) -> None:
    """Reject missing values and keys that nothing reads. The class of each group validates its own keys."""
    leaves = dict(iterate_leaves(OmegaConf.to_container(config)))
    if missing_keys := [key for key, value in leaves.items() if value == "???"]:
        example = " ".join(f"{key}=..." for key in missing_keys)
        raise ConfigError(f"{' and '.join(missing_keys)} must be given. Add {example}, or see --help.")
    if deleted_keys := {*map(str, default_config)} - {*map(str, config), "logger"}:
        raise ConfigError(f"{min(deleted_keys)} is required. Remove the override that deletes it.")
    packages = {group.rpartition("@")[2] for group in groups}
    interpolations = " ".join(str(value) for value in leaves.values() if "${" in str(value))
    for key in leaves:
        is_interpolated = any(f"{start}{key}{end}" in interpolations for start in "{:" for end in "},")
        is_in_group = key.partition(".")[0] in packages
        if is_in_group or is_interpolated:
            continue
        if message := describe_unknown_key(default_config, key):
            raise ConfigError(message)
        default_value = OmegaConf.select(default_config, key, throw_on_resolution_failure=False)
        if isinstance(default_value, DictConfig) and default_value:
            raise ConfigError(f"{key} holds several settings. {format_choices('', map(str, default_value))}")


def validate_launch(config: DictConfig) -> None:
    for name in ("jobs", "jobs_per_gpu"):
        value = config.launch[name]
        if not (type(value) is int and value > 0) and (name, value) != ("jobs", "auto"):
            raise ConfigError(f"launch.{name} must be a positive integer, not {value!r}.")
    if not isinstance(config.launch.dry_run, bool):
        raise ConfigError(f"launch.dry_run must be true or false, not {config.launch.dry_run!r}.")
