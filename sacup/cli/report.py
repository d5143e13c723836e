"""`sacup report`: compare finished runs. It reads their result files and never imports torch."""

from pathlib import Path

from omegaconf import DictConfig, ListConfig

from sacup.errors import ConfigError
from sacup.results.report_files import load_studies, write_report


def run_command(config: DictConfig) -> None:
    if not isinstance(config.worst, int) or config.worst < 0:
        raise ConfigError(f"worst must be a non-negative integer, not {config.worst!r}.")
    run_roots = config.runs if isinstance(config.runs, ListConfig) else [config.runs]
    index, studies = load_studies([Path(str(root)).expanduser() for root in run_roots], config.baseline)
    write_report(index, studies, config.baseline, config.worst, Path(str(config.output_dir)).expanduser())
