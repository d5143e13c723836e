"""The default Hydra sweeper. Unlike `hydra/sweeper=basic`, it allows a key that only some jobs have."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice, product
from pathlib import Path
from typing import Any
from zlib import crc32

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext
from omegaconf import DictConfig, read_write

from sacup.cli.console import format_error
from sacup.cli.overrides import OPEN_MAPPING, normalize_overrides, quote_string
from sacup.cli.validation import describe_unknown_key
from sacup.errors import ConfigError, SacupError

MAX_JOB_COUNT = 10_000

type Overrides = tuple[str, ...]


def get_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def compose_job(context: HydraContext, sweep: DictConfig, overrides: Sequence[str], index: int) -> DictConfig:
    """Compose a job of the sweep, and make `${hydra:...}` refer to that job."""
    config = context.config_loader.load_sweep_config(sweep, list(overrides))
    config.hydra.job.merge_with({"num": index, "id": str(index)})
    HydraConfig.instance().set_config(config)
    hydra = config.hydra
    with read_write(hydra):
        hydra.runtime.output_dir = str(Path(hydra.sweep.dir, hydra.sweep.subdir).absolute())
    HydraConfig.instance().set_config(config)
    return config


def create_labels(jobs: Sequence[Sequence[str]], default: str) -> list[str]:
    """Label each job with its varying overrides, omitting output_dir unless no other override varies."""
    shared_overrides = set.intersection(*map(set, jobs))
    varying_overrides = [[override for override in job if override not in shared_overrides] for job in jobs]
    label_overrides = [
        [override for override in job if get_key(override) != "output_dir"] or job
        for job in varying_overrides
    ]
    return [" ".join(overrides) or default for overrides in label_overrides]


class GridSweeper(Sweeper):
    """Runs the product of `params`, the command line and one entry of `grids`, for each entry of `grids`."""

    hydra_context: HydraContext
    config: DictConfig

    def __init__(self, params: Mapping[str, Any] | None, grids: Sequence[Mapping[str, Any]] | None) -> None:
        if not all(isinstance(grid, Mapping) for grid in [params or {}, *(grids or [])]):
            raise ConfigError(
                "hydra.sweeper.params must be a mapping, and hydra.sweeper.grids a list of mappings."
            )
        self.grids = [{**(params or {}), **grid} for grid in grids or [{}]]

    def setup(self, *, hydra_context: HydraContext, task_function: Any, config: DictConfig) -> None:
        self.hydra_context = hydra_context
        self.config = config
        self.command = task_function.command
        self.launcher = Plugins.instance().instantiate_launcher(hydra_context, task_function, config)

    def sweep(self, arguments: list[str]) -> None:
        jobs = list(islice(self.expand_grids(arguments), MAX_JOB_COUNT + 1))
        if len(jobs) > MAX_JOB_COUNT:
            raise ConfigError(f"The sweep has more than {MAX_JOB_COUNT:,} jobs. Split it into several.")
        jobs = self.drop_inapplicable_overrides(jobs, {*map(get_key, arguments)})
        jobs = list({frozenset(job): job for job in jobs}.values())
        # In fold order, so that an interrupted sweep already has paired comparisons.
        jobs.sort(key=lambda job: [override.zfill(16) for override in job if get_key(override) == "fold"])
        labels = create_labels(jobs, self.command)
        if self.command != "train" and len(jobs) > 1:  # train names its own run directories
            jobs = self.separate_output_directories(jobs, labels)
        assert self.launcher is not None
        failures: dict[str, list[str]] = {}
        for label, result in zip(labels, self.launcher.launch(jobs, initial_job_idx=0), strict=True):
            if result.status is JobStatus.FAILED:
                failures.setdefault(format_error(result._return_value), []).append(f"Failed: {label}")
        if failures:
            lines = [line for message, headings in failures.items() for line in [*headings, message]]
            raise SacupError("\n".join(["Jobs failed.", *lines, "Repeat the command to run only these."]))

    def expand_grids(self, arguments: list[str]) -> Iterator[Overrides]:
        parser = OverridesParser.create(self.hydra_context.config_loader)
        for grid in self.grids:
            params = normalize_overrides((f"{key}={value}" for key, value in grid.items()), multirun=True)
            axes = {}
            for override in parser.parse_overrides([*params, *arguments]):  # later values replace earlier
                override_string = str(override.input_line)
                values = [override_string]
                if override.is_sweep_override():
                    if override_string.startswith("launch."):
                        raise ConfigError(
                            f"{get_key(override_string)} applies to the whole sweep, so it takes one value."
                        )
                    if not override.is_discrete_sweep():
                        raise ConfigError(
                            f"{override_string} is continuous. Add hydra/sweeper=optuna, or list values."
                        )
                    choices = islice(override.sweep_string_iterator(), MAX_JOB_COUNT + 1)
                    values = [f"{override.get_key_element()}={choice}" for choice in dict.fromkeys(choices)]
                if not values:
                    raise ConfigError(f"{override_string} matches no option and gives no value.")
                axes[override_string.startswith("~"), get_key(override_string)] = values
            yield from product(*axes.values())

    def drop_inapplicable_overrides(self, jobs: list[Overrides], argument_keys: set[str]) -> list[Overrides]:
        """Remove each override from the jobs whose group options lack its key. Some job must have it."""
        loader = self.hydra_context.config_loader
        is_group = cache(lambda key: bool(loader.get_group_options(key.partition("@")[0])))

        @cache
        def compose_groups(group_overrides: Overrides) -> DictConfig:
            return loader.load_sweep_config(self.config, list(group_overrides))

        errors = {}
        filtered_jobs = []
        for job in jobs:
            config = compose_groups(tuple(override for override in job if is_group(get_key(override))))
            applicable_overrides = []
            for override in job:
                key = get_key(override)
                mapping = OPEN_MAPPING.match(key)
                is_checked = mapping or not (override.startswith("+") or is_group(key))
                if is_checked and (error := describe_unknown_key(config, mapping[0] if mapping else key)):
                    errors[key] = error
                else:
                    applicable_overrides.append(override)
            filtered_jobs.append(tuple(applicable_overrides))
        applied_keys = {get_key(override) for job in filtered_jobs for override in job}
        for key, error in errors.items():
            # An experiment's keys are dropped if the command line replaces their group's option.
            if key not in applied_keys and (key in argument_keys or key.split(".")[0] not in argument_keys):
                raise ConfigError(error)
        return filtered_jobs

    def separate_output_directories(self, jobs: list[Overrides], labels: list[str]) -> list[Overrides]:
        """Assign a subdirectory, such as `fold-1`, to each job that shares its `output_dir` with another."""
        configs = (compose_job(self.hydra_context, self.config, job, index) for index, job in enumerate(jobs))
        directories = [str(config.output_dir) for config in configs]
        names = [re.sub(r"[^\w.-]+", "-", label)[-60:].strip("-.") for label in labels]
        directory_counts = Counter(directories)
        name_counts = Counter(name.lower() for name in names)  # some file systems ignore case
        separated_jobs = []
        for job, directory, name, label in zip(jobs, directories, names, labels, strict=True):
            suffix = f"-{crc32(label.encode(errors='replace')):08x}" if name_counts[name.lower()] > 1 else ""
            override = f"output_dir={quote_string(f'{directory}/{name}{suffix}')}"
            separated_jobs.append((*job, override) if directory_counts[directory] > 1 else job)
        return separated_jobs
