"""Loading the runs of a report, writing its files and printing its tables."""

import logging
from collections.abc import Sequence
from pathlib import Path

from sacup.errors import ConfigError
from sacup.results import report
from sacup.results.comparisons import build_comparison_table
from sacup.results.document import write_document_files
from sacup.results.grouping import Study, group_runs
from sacup.results.run_results import RunIndex, find_runs
from sacup.results.run_tables import build_unscored_table
from sacup.results.settings import METHOD_KEY
from sacup.results.tables import format_text

log = logging.getLogger(__name__)

_PRINTED_COLUMNS = ("Method", "Setup", "Folds", "mIoU", "Difference", "Low", "High", "Verdict", "Missing")


def load_studies(roots: Sequence[Path], baseline: str) -> tuple[RunIndex, list[Study]]:
    """Index the runs below `roots`, group them, and log a warning for each that is skipped."""
    index = find_runs(*roots)
    methods = sorted({run.settings[METHOD_KEY] for run in index.finished})
    if methods and baseline not in ("baseline", *methods):
        raise ConfigError(f"No finished run has augmentation={baseline}. Choose from: {', '.join(methods)}.")
    studies, duplicate_warnings = group_runs(index.finished)
    index.warnings += duplicate_warnings
    for warning in index.warnings:
        log.warning(warning)
    return index, studies


def write_report(
    index: RunIndex, studies: Sequence[Study], baseline: str, worst_count: int, output_directory: Path
) -> None:
    files = report.build_document(index, studies, baseline, worst_count).render_files("report")
    write_document_files(output_directory, files, pruned_subdirectories=("tables", "plots"))

    for study in studies:
        table = build_comparison_table(study, baseline).select_columns(_PRINTED_COLUMNS)
        warnings = report.list_warnings(study, baseline)
        log.info("\n".join([study.title, format_text(table.drop_empty_columns()), *warnings, ""]))
    if index.unscored:
        table = build_unscored_table(index.unscored)
        log.info("\n".join([table.title, format_text(table), table.note, ""]))
    if index.unfinished:
        log.warning("Unfinished runs: %d. Repeat their command to resume them.", len(index.unfinished))
    log.info("Wrote %s, with Markdown, CSV and LaTeX beside it.", output_directory / "report.html")
