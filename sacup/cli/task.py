"""The task function that Hydra calls for each job."""

import logging
from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any

from hydra import compose, initialize_config_module
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from sacup.cli.console import start_logging
from sacup.cli.overrides import normalize_overrides, unescape_keys
from sacup.cli.validation import validate_keys, validate_launch
from sacup.errors import ConfigError

log = logging.getLogger(__name__)


class CommandFailure(BaseException):
    """Wraps a single run's error to bypass Hydra's handler, which prints every override first."""


def compose_config(command: str, overrides: Iterable[str]) -> DictConfig:
    """Compose a command's config from command-line overrides, for scripts that run outside `hydra.main`."""
    with initialize_config_module("sacup.conf"):
        config = compose(command, normalize_overrides(overrides, multirun=False))
    with open_dict(config):
        unescape_keys(config)
    return config


class Task:
    """Runs `sacup.cli.<command>`. It imports the command, and with it torch, only for a valid config."""

    def __init__(self, command: str) -> None:
        self.command = command
        self.__module__ = f"sacup.cli.{command}"  # Hydra names the job after the task function's module
        self.default_config: DictConfig | None = None

    def __call__(self, config: DictConfig) -> Any:
        start_logging()
        try:
            command_config = self.prepare_config(config)
            if config.launch.dry_run:
                return log.info("launch.dry_run=true, so the job is not run.")
            return self.import_command().run_command(command_config)
        except SystemExit as error:  # Lightning's response to SIGINT and SIGTERM, with status 0 for SIGTERM
            raise KeyboardInterrupt from error
        except Exception as error:
            if HydraConfig.get().mode is RunMode.RUN:
                raise CommandFailure from error
            raise

    def import_command(self) -> ModuleType:
        return import_module(f"sacup.cli.{self.command}")

    def prepare_config(self, job_config: DictConfig) -> DictConfig:
        """Validate the current job's config, and return the copy that the command receives."""
        self.default_config = self.default_config or compose(self.command)
        choices = HydraConfig.get().runtime.choices
        config = job_config.copy()
        with open_dict(config):
            config.pop("hydra", None)
            unescape_keys(config)
            if choices.get("experiment"):
                config.setdefault("experiment", choices["experiment"])
            validate_keys(config, self.default_config, groups=map(str, choices))
            validate_launch(config)
            if (gans := OmegaConf.select(config, "recipe.gans")) != choices.get("recipe/gans"):
                raise ConfigError(
                    f"A config file sets recipe.gans={gans}, which is a config group. "
                    f"End the defaults list of the recipe file with `- override gans: {gans}` instead."
                )
            del config["launch"]
        return config
