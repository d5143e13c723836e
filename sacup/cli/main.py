"""The `sacup` program: selects a command and runs it through `hydra.main`."""

import os
import sys
from importlib.metadata import version
from unittest.mock import patch

import hydra
from hydra.core.plugins import Plugins
from hydra.utils import UNSAFE_DISABLE_EXECUTION_CHECKS
from omegaconf import OmegaConf

from sacup.cli.console import format_error, start_logging
from sacup.cli.launchers.local import LocalLauncher
from sacup.cli.launchers.slurm import SlurmLauncher
from sacup.cli.overrides import normalize_arguments
from sacup.cli.sweeper import GridSweeper
from sacup.cli.task import CommandFailure, Task
from sacup.cli.usage import COMMANDS, format_command_help, format_overview
from sacup.cli.validation import format_choices
from sacup.errors import ConfigError

EXIT_INTERRUPTED = 130


def run_hydra(command: str, arguments: list[str]) -> None:
    if command not in COMMANDS:
        raise ConfigError(f"{command} is not a command. {format_choices(command, COMMANDS)}")
    for plugin in (GridSweeper, LocalLauncher, SlurmLauncher):
        Plugins.instance().register(plugin)
    OmegaConf.register_resolver("command_help", format_command_help, replace=True)
    argv = [sys.argv[0], *normalize_arguments(arguments)]
    # Users extend sacup by naming their own classes in `_target_`, so no whitelist can be written.
    decorator = hydra.main("pkg://sacup.conf", command, execution_whitelist=UNSAFE_DISABLE_EXECUTION_CHECKS)
    # With HYDRA_FULL_ERROR, Hydra raises errors instead of printing their tracebacks.
    with patch("sys.argv", argv), patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        decorator(Task(command))()


def run_shell_completion(arguments: list[str]) -> None:
    """Complete the command's name, or remove it from COMP_LINE and let Hydra complete the overrides."""
    program, _, argument_string = os.environ.get("COMP_LINE", "").lstrip().partition(" ")
    command, separator, overrides = argument_string.lstrip().partition(" ")
    if not any(argument.startswith("query=") for argument in arguments):
        run_hydra("train", arguments)
    elif separator and command in COMMANDS:
        with patch.dict(os.environ, COMP_LINE=f"{program} {overrides}"):
            run_hydra(command, arguments)
    else:
        print(*(name for name in COMMANDS if name.startswith(command)))


def main(argv: list[str] | None = None) -> int:
    """Run one command and return its exit status."""
    start_logging()
    try:
        match sys.argv[1:] if argv is None else argv:
            case [] | ["-h" | "--help"]:
                print(format_overview())
            case ["--version"]:
                print(f"sacup {version('sacup')}")
            case ["-sc" | "--shell-completion", *_] as arguments:
                run_shell_completion(arguments)
            case arguments:
                # Hydra's flags may precede the command, as in `sacup -m train`.
                command = next((argument for argument in arguments if argument in COMMANDS), arguments[0])
                index = arguments.index(command)
                run_hydra(command, arguments[:index] + arguments[index + 1 :])
    except SystemExit as system_exit:  # from --help, or from an unknown flag
        return int(system_exit.code or 0)
    except KeyboardInterrupt:
        print("Stopped. Repeat the command to resume.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except (CommandFailure, Exception) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        cause = error.__cause__ if isinstance(error, CommandFailure) else None
        print(f"Error: {format_error(cause or error)}", file=sys.stderr)
        return 1
    return 0
