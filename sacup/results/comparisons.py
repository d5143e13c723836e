"""The tables that compare the variants of a study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from sacup.results import published
from sacup.results.grouping import Metric, Study, Variant, get_miou
from sacup.results.run_results import ScoredResult
from sacup.results.statistics import CONFIDENCE, PairedDifference
from sacup.results.tables import Cell, Score, Table

STD_NOTE = "Percent, ± the standard deviation between folds, or between seeds where there is one fold."
COMPARISON_COLUMNS = (
    *("Method", "Setup", "Folds", "Seeds", "Missing", "mIoU", "SD folds", "SD seeds", "Mean accuracy"),
    *("Against", "Difference", "Low", "High", "Verdict", "Nearest mask", "Published", "Minutes"),
    *("Object F1", "False alarms per frame"),
)

_PIXEL_METRICS = {"miou": "mIoU", "mean_accuracy": "mean accuracy"}
_OBJECT_METRICS = {"f1": "F1", "precision": "precision", "recall": "recall"}
_CONDITIONS_KEY = "split.conditions"


def build_comparison_table(study: Study, baseline: str) -> Table:
    """Build a row for each variant. Cells are text, numbers or None."""
    rows = []
    for variant in study.variants:
        summary = variant.summarize()
        assert summary is not None
        published_result = published.find_result(variant)
        seconds = variant.compute_mean(lambda result: result.seconds.get("total"))
        cells: dict[str, Cell] = {
            "Method": variant.method,
            "Setup": variant.setup,
            "Folds": len(variant.folds),
            "Seeds": len(variant.seeds),
            "Missing": study.describe_missing_runs(variant),
            "mIoU": summary.mean,
            "SD folds": summary.fold_std,
            "SD seeds": summary.seed_std,
            "Mean accuracy": variant.compute_mean(lambda result: result.test.mean_accuracy),
            **_build_difference_cells(variant, study.find_baseline(variant, baseline)),
            "Nearest mask": variant.compute_mean(partial(_get_nearest_mask_iou, None)),
            "Published": published_result.miou if published_result else None,
            "Minutes": seconds and seconds / 60,
            "Object F1": variant.compute_mean(partial(_get_object_score, None, "f1")),
            "False alarms per frame": variant.compute_mean(lambda result: result.test.false_alarms_per_frame),
        }
        rows.append([cells.get(column) for column in COMPARISON_COLUMNS])
    note = (
        f"Scores are percent, on the test frames. Low and High bound the {CONFIDENCE:.0%} interval of the "
        "paired difference, widened for folds that share training frames (Nadeau and Bengio); seeds are "
        "averaged within each fold first. There is no correction for multiple comparisons. Nearest mask "
        "copies the labels of the most similar training frame, with no learning."
    )
    if any(map(published.find_result, study.variants)):
        note += " Published scores follow the paper's protocol, whose differences are stated below."
    return Table("Comparison", COMPARISON_COLUMNS, rows, note)


def _build_difference_cells(variant: Variant, baseline: Variant | None) -> dict[str, Cell]:
    if baseline is None or baseline is variant:
        return {}
    difference = variant.compute_difference(baseline)
    if difference is None:
        return {"Verdict": "no fold in common"}
    return {
        "Against": baseline.method,
        "Difference": difference.mean,
        "Low": difference.lower_bound,
        "High": difference.upper_bound,
        "Verdict": _format_verdict(difference, variant),
    }


def _format_verdict(difference: PairedDifference, variant: Variant) -> str:
    if difference.lower_bound is None or difference.upper_bound is None:
        return "one pair: no interval"
    verdict = (
        "better" if difference.lower_bound > 0 else "worse" if difference.upper_bound < 0 else "within noise"
    )
    if difference.fold_count == 1:
        return f"{verdict}, on one fold's seeds only"
    if difference.fold_count < len(variant.folds):
        return f"{verdict}, on {difference.fold_count} shared folds"
    return verdict


def build_class_table(variants: Sequence[Variant]) -> Table:
    """Build a row for each class and a column for each of `variants`, which share one setup."""
    reference = max(variants, key=lambda variant: len(variant.folds))
    has_all_folds = [variant.folds == reference.folds for variant in variants]
    published_results = [result for result in map(published.find_result, variants) if result and result.iou]
    columns = [
        "Class",
        *(variant.method + " (fewer folds)" * (variant.folds != reference.folds) for variant in variants),
        "Nearest mask",
        *(f"Published {result.label}" for result in published_results),
    ]
    rows: list[list[Cell]] = []
    for class_name in [*_get_classes(reference), None]:
        scores = [summarize_cell(variant, partial(_get_iou, class_name)) for variant in variants]
        rows.append(
            [
                "mIoU" if class_name is None else class_name,
                *_mark_best_scores(scores, has_all_folds),
                reference.compute_mean(partial(_get_nearest_mask_iou, class_name)),
                *(
                    result.miou if class_name is None else result.iou.get(class_name)
                    for result in published_results
                ),
            ]
        )
    note = f"{STD_NOTE} Bold marks the highest among methods with the same folds, significant or not."
    return Table(format_title("IoU by class", variants[0].setup), columns, rows, note).drop_empty_columns()


def _mark_best_scores(scores: Sequence[Score | None], is_eligible: Sequence[bool]) -> list[Score | None]:
    means = [
        score.mean if score and eligible else None
        for score, eligible in zip(scores, is_eligible, strict=True)
    ]
    eligible_means = [mean for mean in means if mean is not None]
    if len(eligible_means) < 2:
        return list(scores)
    return [
        score and replace(score, is_best=mean == max(eligible_means))
        for score, mean in zip(scores, means, strict=True)
    ]


def build_object_tables(study: Study) -> Iterator[Table]:
    """Build a table of object precision, recall and F1 for each setup whose runs recorded them."""
    for variants in study.setups:
        metrics = [(variant, metric) for metric in _OBJECT_METRICS for variant in variants]
        rows: list[list[Cell]] = []
        for class_name in [*_get_classes(variants[0]), None]:
            scores = [
                summarize_cell(variant, partial(_get_object_score, class_name, metric))
                for variant, metric in metrics
            ]
            if any(scores):
                rows.append(["Mean of classes" if class_name is None else class_name, *scores])
        if rows:
            columns = [
                "Class",
                *(f"{variant.method} {_OBJECT_METRICS[metric]}" for variant, metric in metrics),
            ]
            title = format_title("Object scores by class", variants[0].setup)
            yield Table(
                title, columns, rows, f"{STD_NOTE} These count objects, not pixels."
            ).drop_empty_columns()


def build_condition_tables(study: Study) -> Iterator[Table]:
    """Build the scores on each test condition, and a train-by-test matrix where `split.conditions` is set."""
    conditions = sorted({name for run in study.runs for name in run.result.test.conditions})
    if not conditions:
        return
    columns = [f"{condition} {title}" for title in _PIXEL_METRICS.values() for condition in conditions]
    metrics = [
        partial(_get_test_score, condition, name) for name in _PIXEL_METRICS for condition in conditions
    ]

    def build_row(label: str, variant: Variant) -> list[Cell]:
        return [label, *(summarize_cell(variant, metric) for metric in metrics)]

    rows = [
        build_row(variant.label, variant)
        for variant in study.variants
        if _CONDITIONS_KEY not in variant.settings
    ]
    if rows:
        yield Table("Scores by test condition", ["Method", *columns], rows, STD_NOTE)
    for series in study.group_series(_CONDITIONS_KEY):
        if any(_CONDITIONS_KEY in variant.settings for variant in series):
            rows = [
                build_row(", ".join(map(str, variant.settings.get(_CONDITIONS_KEY, ["all"]))), variant)
                for variant in series
            ]
            title = format_title("Train by test", series[0].format_label(_CONDITIONS_KEY))
            yield Table(title, ["Trained on", *columns], rows, STD_NOTE)


def build_published_tables(study: Study) -> Iterator[Table]:
    columns = [
        "Result",
        "Tested on",
        "Published mIoU",
        "Our mIoU",
        "Published accuracy",
        "Our accuracy",
        "Our runs",
    ]
    for table, variants in published.find_tables(study):
        rows: list[list[Cell]] = []
        for result in table.results:
            leading_cells: list[Cell] = [result.label, result.condition, result.miou]
            matching_variants = list(filter(result.matches_variant, variants))
            for variant in matching_variants:
                miou = summarize_cell(variant, partial(_get_test_score, result.condition, "miou"))
                accuracy = summarize_cell(
                    variant, partial(_get_test_score, result.condition, "mean_accuracy")
                )
                rows.append(
                    [
                        *leading_cells,
                        miou,
                        result.mean_accuracy,
                        result.mean_accuracy and accuracy,
                        variant.label,
                    ]
                )
            if not matching_variants:
                rows.append([*leading_cells, None, result.mean_accuracy, None, "not run"])
        protocol_note = "The frame count, split and recipe match the paper's."
        if differences := table.describe_protocol_differences(study, variants):
            protocol_note = f"The protocol differs: {'; '.join(differences)}."
        note = " ".join([protocol_note, *table.notes, f"Source: {table.source}."])
        yield Table(f"Published {table.name}".replace(".", ""), columns, rows, note).drop_empty_columns()


def summarize_cell(variant: Variant, metric: Metric = get_miou) -> Score | None:
    summary = variant.summarize(metric)
    return Score(summary.mean, summary.std) if summary else None


def format_title(title: str, detail: str) -> str:
    return f"{title}: {detail}" if detail else title


def _get_classes(variant: Variant) -> list[str]:
    return next(iter(variant.runs.values())).result.classes


def _get_iou(class_name: str | None, result: ScoredResult) -> float | None:
    return result.test.miou if class_name is None else result.test.iou.get(class_name)


def _get_nearest_mask_iou(class_name: str | None, result: ScoredResult) -> float | None:
    if result.nearest_mask is None:
        return None
    return result.nearest_mask.miou if class_name is None else result.nearest_mask.iou.get(class_name)


def _get_test_score(condition: str | None, metric_name: str, result: ScoredResult) -> float | None:
    """Return a metric on the test frames of `condition`, or on all test frames if that is None."""
    scores = result.test if condition is None else result.test.conditions.get(condition)
    return getattr(scores, metric_name, None)


def _get_object_score(class_name: str | None, metric_name: str, result: ScoredResult) -> float | None:
    """Return an object metric of one class, or its mean over the classes that have it."""
    class_names = result.test.objects if class_name is None else [class_name]
    scores = [getattr(result.test.objects.get(name), metric_name, None) for name in class_names]
    defined_scores = [score for score in scores if score is not None]
    return fmean(defined_scores) if defined_scores else None
