"""Assembly of the document that compares runs."""

import mimetypes
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sacup.results import comparisons, run_tables
from sacup.results.document import Block, Document, EmbeddedImage, Gallery, Section, WarningBlock
from sacup.results.grouping import Study, Variant, group_runs
from sacup.results.label_budget import build_label_budget_blocks
from sacup.results.plots import build_plots
from sacup.results.run_results import RunIndex, find_runs
from sacup.results.settings import VERSION_KEY, is_in_group
from sacup.results.tables import Cell, Table

_MIN_REPORTED_NEAR_DUPLICATE_FRACTION = 0.05


def comparison_table(runs: Path, baseline: str = "baseline") -> tuple[list[str], list[list[Cell]]]:
    """Return columns and rows that compare the runs below a directory. Cells are text, numbers or None."""
    studies, _ = group_runs(find_runs(runs).finished)
    table = build_overview_table(studies, baseline)
    return list(table.columns), [list(row) for row in table.rows]


def build_overview_table(studies: Sequence[Study], baseline: str) -> Table:
    """Concatenate the comparison tables of all studies."""
    rows = [
        [study.title, *row]
        for study in studies
        for row in comparisons.build_comparison_table(study, baseline).rows
    ]
    return Table("All studies", ["Study", *comparisons.COMPARISON_COLUMNS], rows)


def build_document(index: RunIndex, studies: Sequence[Study], baseline: str, worst_count: int) -> Document:
    """`worst_count` is the number of worst predictions to show for each variant."""
    sections = [Section("Summary", list(_build_summary_blocks(index, studies, baseline)))]
    sections += [
        Section(study.title, list(_build_study_blocks(study, baseline, worst_count))) for study in studies
    ]
    if studies:
        sections.append(Section("Every run", [run_tables.build_run_table(studies)]))
    return Document("sacup report", sections)


def list_warnings(study: Study, baseline: str) -> Iterator[str]:
    """Yield the caveats that limit the validity of the study's scores."""
    variants = study.variants
    if any(value for key, value in variants[0].settings.items() if is_in_group(key, "debug")):
        yield "These runs used a debug preset, so their scores do not measure the methods."
    if incomplete_count := sum(bool(study.describe_missing_runs(variant)) for variant in variants):
        yield (
            f"Folds or seeds are missing from {incomplete_count} of {len(variants)} rows. Means "
            "over different folds are not comparable; differences use the folds that both sides have."
        )
    has_several_methods = len(variants) > len(study.setups)
    if has_several_methods and not all(study.find_baseline(variant, baseline) for variant in variants):
        yield (
            f"Some rows have no run of augmentation={baseline} with the same setup, and therefore no "
            "difference. Train one, or compare with another method through baseline=NAME."
        )
    test_sets = {run.fold: frozenset(run.result.split.test) for run in study.runs}
    if len(test_sets) > 1 and len(set(test_sets.values())) == 1:
        yield "All folds are tested on the same frames, so the intervals do not cover other test frames."
    splits = [run.result.split for run in study.runs if run.result.split.twins is not None]
    near_duplicate_fraction = sum(split.twins or 0 for split in splits) / max(
        sum(len(split.test) for split in splits), 1
    )
    if near_duplicate_fraction >= _MIN_REPORTED_NEAR_DUPLICATE_FRACTION:
        yield (
            f"{near_duplicate_fraction:.0%} of test frames have a near-duplicate in training, so the scores "
            "partly measure memorisation."
        )
    if len({variant.settings[VERSION_KEY] for variant in variants}) > 1:
        yield f"The runs differ in {VERSION_KEY}. Each version has its own rows and its own baseline."
    if len(commits := {run.result.commit for run in study.runs}) > 1:
        yield f"The runs come from {len(commits)} different commits."


def _build_summary_blocks(index: RunIndex, studies: Sequence[Study], baseline: str) -> Iterator[Block]:
    run_count = sum(len(study.runs) for study in studies) + len(index.unscored)
    yield f"Finished runs: {run_count}. Only runs that differ in fold or seed alone are averaged."
    yield from map(WarningBlock, index.warnings)
    if index.evaluation_count:
        yield f"Results of sacup evaluate, which are not compared: {index.evaluation_count}."
    if index.unscored:
        yield run_tables.build_unscored_table(index.unscored)
    if index.unfinished:
        yield run_tables.build_unfinished_table(index.unfinished)
    if len(studies) > 1:
        columns = ["Study", "Method", "Setup", "Folds", "mIoU", "Nearest mask"]
        table = build_overview_table(studies, baseline).select_columns(columns).drop_empty_columns()
        note = "The studies differ in data, split or recipe, so no differences are computed between them."
        yield replace(table, note=note)


def _build_study_blocks(study: Study, baseline: str, worst_count: int) -> Iterator[Block]:
    yield from map(WarningBlock, list_warnings(study, baseline))
    yield comparisons.build_comparison_table(study, baseline).drop_empty_columns()
    yield from build_label_budget_blocks(study)
    yield from build_plots(study, baseline)
    yield from map(comparisons.build_class_table, study.setups)
    yield from comparisons.build_object_tables(study)
    yield from comparisons.build_condition_tables(study)
    yield from comparisons.build_published_tables(study)
    if (settings_table := run_tables.build_varying_settings_table(study)).rows:
        yield settings_table
    if images := [image for variant in study.variants for image in _load_worst_images(variant, worst_count)]:
        yield Gallery("Worst predictions", images, "Each shows the frame, its labels and the prediction.")


def _load_worst_images(variant: Variant, max_count: int) -> list[EmbeddedImage]:
    """Load the `max_count` worst predictions of distinct frames. Missing image files are skipped."""
    predictions = [(prediction, run) for run in variant.runs.values() for prediction in run.result.test.worst]
    images: dict[str, EmbeddedImage] = {}
    for prediction, run in sorted(predictions, key=lambda pair: pair[0].miou):
        if len(images) == max_count:
            break
        path = (run.directory / prediction.picture).resolve()
        media_type = mimetypes.guess_file_type(path)[0] or ""
        # Reports are shared, so only images inside the run directory may be embedded.
        is_embeddable = (
            path.is_file() and path.is_relative_to(run.directory) and media_type.startswith("image/")
        )
        if is_embeddable and prediction.frame not in images:
            caption = f"{variant.label}, fold {run.fold}: {prediction.frame}, mIoU {prediction.miou:.1f}"
            images[prediction.frame] = EmbeddedImage(caption, path.read_bytes(), media_type)
    return list(images.values())
