"""`sacup dashboard`: build a W&B workspace for finished runs, with their comparison table."""

import os

from omegaconf import DictConfig

from sacup.cli import factories
from sacup.results.report_files import load_studies


def run_command(config: DictConfig) -> None:
    if config.wandb.mode != "online":
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")  # read when wandb is imported
    from sacup.results.wandb_dashboard import DashboardWandbConfig, publish_dashboard

    wandb_config = factories.validate_config(
        DashboardWandbConfig, factories.to_container(config.wandb), "wandb"
    )
    output_directory = factories.get_output_directory(config)
    index, studies = load_studies(factories.get_paths(config, "runs"), config.baseline)
    publish_dashboard(index, studies, config.baseline, str(config.name), wandb_config, output_directory)
