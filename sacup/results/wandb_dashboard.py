"""A W&B workspace for a set of runs, and a W&B run that holds their comparison table."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from sacup.config import BaseConfig
from sacup.errors import ConfigError
from sacup.io.atomic import write_text
from sacup.results.grouping import Study
from sacup.results.report import build_overview_table
from sacup.results.run_results import FinishedRun, Job, RunIndex, ScoredResult
from sacup.results.settings import format_value
from sacup.results.tables import Table
from sacup.results.wandb_logging import format_sync_command

log = logging.getLogger(__name__)

TABLE_KEY = "comparison"

_PREFERRED_GROUP_COLUMNS = ("data", "split", "recipe", "model", "augmentation")
_INIT_TIMEOUT_SECONDS = 30


class DashboardWandbConfig(BaseConfig):
    """The `wandb` settings of `sacup dashboard`."""

    mode: Literal["offline", "online"]
    project: str | None
    entity: str | None

    def fill_from_runs(self, runs: Sequence[Job]) -> DashboardWandbConfig:
        """Return a copy whose unset `project` and `entity` are those of `runs`."""
        updates = {}
        for key in ("project", "entity"):
            if getattr(self, key):
                continue
            run_values = {(run.config.get("wandb") or {}).get(key) for run in runs}
            if len(run_values) > 1:
                choices = ", ".join(sorted(map(format_value, run_values)))
                raise ConfigError(f"The runs differ in wandb.{key}. Set it to one of: {choices}.")
            updates[key] = run_values.pop()
        return self.model_copy(update=updates)


def select_group_columns(runs: Sequence[Job]) -> list[str]:
    """Select W&B config columns such that the runs of a group differ in fold and seed only."""
    rows = [{_get_column_name(key): value for key, value in run.settings.items()} for run in runs]

    def count_groups(columns: list[str]) -> int:
        return len({tuple(format_value(row.get(column)) for column in columns) for row in rows})

    selected_columns: list[str] = []
    for column in dict.fromkeys([*_PREFERRED_GROUP_COLUMNS, *(column for row in rows for column in row)]):
        if count_groups([*selected_columns, column]) > count_groups(selected_columns):
            selected_columns.append(column)
    return selected_columns or ["augmentation"]


def build_workspace(
    runs: Sequence[FinishedRun], name: str, project: str, entity: str
) -> workspaces.Workspace:
    """Build panels for the metrics that `runs` logged."""
    test_scores = [run.result.test for run in runs if isinstance(run.result, ScoredResult)]
    classes = dict.fromkeys(name for test in test_scores for name, iou in test.iou.items() if iou is not None)
    conditions = dict.fromkeys(condition for test in test_scores for condition in test.conditions)
    object_metrics = dict.fromkeys(
        (metric, class_name)
        for metric in ("f1", "precision", "recall")
        for test in test_scores
        for class_name, scores in test.objects.items()
        if getattr(scores, metric, None) is not None
    )
    sections: dict[str, list[Any]] = {
        "Comparison": [panels.WeavePanelSummaryTable(table_name=TABLE_KEY)],
        "Learning": [
            _create_line_plot("Loss", "train/loss"),
            _create_line_plot("Learning rate", "train/learning_rate"),
        ],
        "Images": [panels.MediaBrowser(title="Training samples", media_keys=["train/synthetic"])],
        "Test IoU by class": [_create_bar_plot(name, f"test/iou/{name}") for name in classes],
        "Test object scores": [
            _create_bar_plot(f"{name} {metric}", f"test/objects/{name}/{metric}")
            for metric, name in object_metrics
        ],
        "Test mIoU by condition": [_create_bar_plot(name, f"test/miou_in/{name}") for name in conditions],
    }
    if any(run.result.split.val for run in runs):
        sections["Learning"].insert(0, _create_line_plot("Validation mIoU", "val/miou"))
    if test_scores:
        sections["Comparison"] += [
            _create_bar_plot("Test mIoU", "test/miou"),
            _create_bar_plot("Test mean accuracy", "test/mean_accuracy"),
            _create_bar_plot("mIoU of the nearest training mask", "test/nearest_mask_miou"),
            _create_bar_plot("Seconds", "test/seconds"),
        ]
        sections["Images"] += [
            panels.MediaBrowser(title="Predictions", media_keys=["test/predictions"]),
            panels.MediaBrowser(title="Confusion", media_keys=["test/confusion"]),
        ]
    if any(test.false_alarms_per_frame is not None for test in test_scores):
        sections["Comparison"].append(
            _create_bar_plot("False alarms per frame", "test/false_alarms_per_frame")
        )
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name=name,
        sections=[
            workspaces.Section(name=title, panels=section_panels, is_open=True)
            for title, section_panels in sections.items()
            if section_panels
        ],
        runset_settings=workspaces.RunsetSettings(
            groupby=list(map(workspaces.Config, select_group_columns(runs)))
        ),
        auto_generate_panels=True,  # for the GANs, whose metric names depend on the method and the data
    )


def publish_dashboard(
    index: RunIndex,
    studies: Sequence[Study],
    baseline: str,
    name: str,
    wandb_config: DashboardWandbConfig,
    output_directory: Path,
) -> None:
    """Save the dashboard of the finished runs, and log the command that uploads offline runs."""
    runs: list[FinishedRun] = [*index.finished, *index.unscored]
    table = build_overview_table(studies, baseline)
    url = save_dashboard(runs, table, name, wandb_config, output_directory)

    log.info(f"Wrote the workspace and the comparison table of {len(runs)} runs in {output_directory}")
    log.info(
        f"Published at {url}" if url else "To publish them, run `wandb login` and add wandb.mode=online."
    )
    if command := format_sync_command(run.directory for run in runs):
        log.info(f"To upload the runs that were logged offline:\n  {command}")


def save_dashboard(
    runs: Sequence[FinishedRun], table: Table, name: str, config: DashboardWandbConfig, output_directory: Path
) -> str | None:
    """Save the workspace and `table` in `output_directory`. Online, publish them and return the URL."""
    config = config.fill_from_runs(runs)
    try:
        workspace = build_workspace(runs, name, str(config.project), config.entity or "")
    except ValueError as error:
        raise ConfigError(f"W&B does not accept name={name}. Choose one without emoji.") from error
    # wandb-workspaces has no public serialisation. This is the payload that `Workspace.save` sends.
    spec = workspace._to_model().spec.model_dump_json(by_alias=True, exclude_none=True, indent=1)
    write_text(output_directory / "workspace.json", spec)
    try:
        if config.mode == "online" and not wandb.login(prompt=False):
            raise ConfigError(
                "Publishing needs a W&B login. Run `wandb login`, and unset WANDB_MODE if it is set."
            )
        with wandb.init(
            **config.model_dump(),
            dir=output_directory,
            name=TABLE_KEY,
            job_type="report",
            reinit="create_new",
            settings=wandb.Settings(silent=True, console="off", init_timeout=_INIT_TIMEOUT_SECONDS),
        ) as wandb_run:
            wandb_run.log({TABLE_KEY: wandb.Table(list(table.columns), [list(row) for row in table.rows])})
            if config.mode == "offline":
                return None
            workspace.entity = wandb_run.entity
        return str(workspace.save().url)
    except wandb.Error as error:
        raise ConfigError(f"W&B failed: {error}\nThe workspace is saved in {output_directory}.") from error


def _get_column_name(key: str) -> str:
    """Return the name under which training logs the setting `key` in the W&B config."""
    return key.removesuffix(".name").replace(".", "_")


def _create_bar_plot(title: str, metric: str) -> panels.BarPlot:
    return panels.BarPlot(title=title, metrics=[metric], groupby_aggfunc="mean", groupby_rangefunc="stddev")


def _create_line_plot(title: str, metric: str) -> panels.LinePlot:
    step_metric = f"{metric.partition('/')[0]}/step"
    return panels.LinePlot(
        title=title, x=step_metric, y=[metric], groupby_aggfunc="mean", groupby_rangefunc="stddev"
    )
