"""The tables that list runs and their settings."""

from collections.abc import Sequence

from sacup.results.grouping import Study, group_by
from sacup.results.run_results import FinishedRun, Job, RunResult
from sacup.results.settings import METHOD_KEY, find_varying_keys, format_overrides, format_value, is_in_group
from sacup.results.tables import Cell, Table


def build_run_table(studies: Sequence[Study]) -> Table:
    columns = ["Study", "Method", "Fold", "Seed", "mIoU", "Mean accuracy", "Seconds", "Hardware", "Directory"]
    rows: list[list[Cell]] = [
        [
            study.title if len(studies) > 1 else None,
            variant.label,
            run.fold,
            run.seed,
            run.result.test.miou,
            run.result.test.mean_accuracy,
            run.result.seconds.get("total"),
            _format_hardware(run.result),
            run.directory.name,
        ]
        for study in studies
        for variant in study.variants
        for run in variant.runs.values()
    ]
    return Table("Runs", columns, rows).drop_empty_columns()


def build_unscored_table(runs: Sequence[FinishedRun[RunResult]]) -> Table:
    columns = [
        "Method",
        "Data",
        "Split",
        "Seed",
        "Training frames",
        "Validation mIoU",
        "Seconds",
        "Directory",
    ]
    rows: list[list[Cell]] = [
        [
            label,
            run.settings.get("data.name"),
            run.settings.get("split.name"),
            run.seed,
            len(run.result.split.train),
            run.result.val.miou if run.result.val else None,
            run.result.seconds.get("total"),
            run.directory.name,
        ]
        for run, label in zip(runs, _format_job_labels(runs), strict=True)
    ]
    note = "These runs finished without test frames, as with split=all, so they are not compared."
    return Table("Runs without a test score", columns, rows, note).drop_empty_columns()


def build_unfinished_table(jobs: Sequence[Job]) -> Table:
    rows: list[list[Cell]] = [
        [label, job.fold, job.seed, job.directory.name]
        for job, label in zip(jobs, _format_job_labels(jobs), strict=True)
    ]
    note = "These are running, or were stopped. Repeating the command resumes them."
    return Table("Unfinished runs", ["Method", "Fold", "Seed", "Directory"], rows, note)


def build_varying_settings_table(study: Study) -> Table:
    """List each setting that differs between runs. A method's settings are compared within that method."""
    run_settings = [run.settings | {"fold": run.fold, "seed": run.seed} for run in study.runs]
    keys = [
        key
        for key in find_varying_keys(run_settings)
        if key == METHOD_KEY or not is_in_group(key, "augmentation")
    ]
    for method_settings in group_by(run_settings, lambda settings: settings[METHOD_KEY]):
        keys += find_varying_keys(method_settings)
    rows = []
    for key in dict.fromkeys(keys):
        values = dict.fromkeys(format_value(settings[key]) for settings in run_settings if key in settings)
        has_unset_value = len(values) == 1
        rows.append([key, ", ".join([*values, *["unset"] * has_unset_value])])
    return Table("Settings that vary", ["Setting", "Values"], rows)


def _format_job_labels(jobs: Sequence[Job]) -> list[str]:
    """Label each job with its method and the settings that vary among the jobs of that method."""
    method_groups = group_by((job.settings for job in jobs), lambda settings: settings[METHOD_KEY])
    varying_keys = {group[0][METHOD_KEY]: find_varying_keys(group) for group in method_groups}
    labels = []
    for job in jobs:
        method = job.settings[METHOD_KEY]
        labels.append(" ".join([method, *format_overrides(job.settings, varying_keys[method])]))
    return labels


def _format_hardware(result: RunResult) -> str | None:
    hardware = result.hardware
    if not hardware:
        return None
    return str(hardware.get("gpu") or f"{hardware.get('cpu')}, {hardware.get('threads')} threads")
