"""The plots of a report. Each is drawn only if the runs vary in the setting that it shows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sacup.results import published
from sacup.results.comparisons import format_title
from sacup.results.document import Plot, use_plot_style
from sacup.results.grouping import Study, Variant, group_by
from sacup.results.statistics import CONFIDENCE, group_by_fold

ERROR_BAR_NOTE = "Bars are one standard deviation."

_ABLATION_KEYS = ("augmentation.adjust_brightness", "augmentation.shadow", "augmentation.inpaint")
_HISTORY_FIELDS = {"loss": "Training loss", "val_miou": "Validation mIoU"}
_WIDTH_INCHES = 5.8


def build_plots(study: Study, baseline: str) -> list[Plot]:
    with use_plot_style():
        return [
            *_plot_differences(study, baseline),
            *_plot_ablations(study, baseline),
            *_plot_synthetic_ratio(study),
            *_plot_train_fraction(study),
            *_plot_learning_curves(study),
        ]


def _plot_differences(study: Study, baseline: str) -> Iterator[Plot]:
    differences = {}
    for variant in study.variants:
        reference = study.find_baseline(variant, baseline)
        if reference and reference is not variant and (difference := variant.compute_difference(reference)):
            differences[variant.label] = difference
    if not differences:
        return
    figure, axes = _create_row_axes(list(differences))
    axes.axvline(0, color="grey", linewidth=1)
    for row_index, difference in enumerate(differences.values()):
        half_width = None if difference.upper_bound is None else difference.upper_bound - difference.mean
        axes.errorbar(difference.mean, row_index, xerr=half_width, fmt="o", capsize=3, color="C0")
    axes.set_xlabel(f"mIoU minus that of {baseline}")
    yield Plot.from_figure(f"Paired differences. Bars are {CONFIDENCE:.0%} intervals.", figure)


def _plot_ablations(study: Study, baseline: str) -> Iterator[Plot]:
    # The GAN settings are present only in the variants that inpaint with it.
    for series in study.group_series(*_ABLATION_KEYS, "augmentation.gan"):
        if len({tuple(map(variant.settings.get, _ABLATION_KEYS)) for variant in series}) < 2:
            continue
        reference = study.find_baseline(series[0], baseline)
        variants = series if reference is None or reference in series else [reference, *series]
        figure, axes = _create_row_axes([variant.method for variant in variants])
        for row_index, variant in enumerate(variants):
            fold_means = [fmean(scores) for scores in group_by_fold(variant.get_scores()).values()]
            axes.plot(fold_means, [row_index] * len(fold_means), "|", color="grey")
            axes.plot(fmean(fold_means), row_index, "o", color="C0")
            if result := published.find_result(variant):
                axes.plot(result.miou, row_index, "x", color="C3")
        axes.set_xlabel("Test mIoU")
        title = format_title("Ablation", series[0].setup)
        yield Plot.from_figure(
            f"{title}. Dots are means and ticks are folds.{_format_published_marker_note(variants)}", figure
        )


def _plot_synthetic_ratio(study: Study) -> Iterator[Plot]:
    key = "mix.synthetic"
    series = {}
    for variants in study.group_series(key):
        if len(variants) < 2:
            continue
        # A baseline with the same number of real frames is the series' point at 0.
        baseline = study.find_baseline(variants[0], "baseline")
        if (
            baseline
            and baseline.settings.get("mix.real") == variants[0].settings.get("mix.real")
            and baseline.settings.get(key) == 0
            and all(variant.settings[key] for variant in variants)
        ):
            variants = [baseline, *variants]
        series[variants[-1].format_label(key)] = variants
    if series:
        yield _build_series_plot(
            "Augmentation ratio", series, key, "Synthetic frames per real training frame"
        )


def _plot_train_fraction(study: Study) -> Iterator[Plot]:
    key = "split.train_fraction"
    series = {
        variants[0].format_label(key): variants for variants in study.group_series(key) if len(variants) > 1
    }
    if series:
        yield _build_series_plot("Label budget", series, key, "Fraction of the training frames used")


def _build_series_plot(title: str, series: Mapping[str, Sequence[Variant]], key: str, x_label: str) -> Plot:
    figure, _ = plot_series(series, key, x_label)
    figure.legend(loc="outside lower left")
    all_variants = (variant for variants in series.values() for variant in variants)
    return Plot.from_figure(f"{title}. {ERROR_BAR_NOTE}{_format_published_marker_note(all_variants)}", figure)


def plot_series(
    series: Mapping[str, Sequence[Variant]], key: str, x_label: str, extra_legend_rows: int = 0
) -> tuple[Figure, Axes]:
    """Plot mIoU against the setting `key`, a line for each series. The caller adds the legend."""
    width = max(_WIDTH_INCHES, 0.8 + 0.07 * max(map(len, series)))
    figure = Figure(figsize=(width, 3.2 + 0.2 * (len(series) + extra_legend_rows)))
    axes = figure.subplots()
    for index, (label, variants) in enumerate(series.items()):
        points = sorted(
            (variant.settings[key], summary.mean, summary.std or 0)
            for variant in variants
            if (summary := variant.summarize())
        )
        x_values, means, standard_deviations = zip(*points, strict=True)
        axes.errorbar(
            x_values, means, standard_deviations, fmt="o-", capsize=3, color=_get_colour(index), label=label
        )
        for variant in variants:
            if result := published.find_result(variant):
                axes.plot(variant.settings[key], result.miou, "x", color=_get_colour(index))
    axes.set(xlabel=x_label, ylabel="Test mIoU")
    return figure, axes


def _plot_learning_curves(study: Study) -> Iterator[Plot]:
    for variants in study.setups:
        entries = [
            entry for variant in variants for run in variant.runs.values() for entry in run.result.history
        ]
        fields = [
            field for field in _HISTORY_FIELDS if any(getattr(entry, field) is not None for entry in entries)
        ]
        if not fields:
            continue
        # Constrained layout would draw the figure twice more, which was the largest cost of a report.
        legend_width = 0.7 + 0.07 * max(len(variant.method) for variant in variants)
        width = 1.7 * _WIDTH_INCHES + legend_width
        height = max(3, 0.22 * len(variants))
        figure = Figure(figsize=(width, height))
        figure.set_layout_engine("none")
        figure.subplots_adjust(0.7 / width, 0.5 / height, 1 - legend_width / width, 0.97, wspace=0.18)
        legend_handles = {}
        for axes, field in zip(figure.subplots(1, len(fields), squeeze=False)[0], fields, strict=True):
            axes.set(xlabel="Step", ylabel=_HISTORY_FIELDS[field])
            axes.locator_params(nbins=5)
            for index, variant in enumerate(variants):
                for steps, values in _average_histories(variant, field):
                    (legend_handles[variant.method],) = axes.plot(
                        steps, values, ".-", color=_get_colour(index)
                    )
        figure.legend(legend_handles.values(), legend_handles.keys(), loc="upper right")
        title = format_title("Learning curves", variants[0].setup)
        yield Plot.from_figure(f"{title}. A line is the mean of a method's runs.", figure)


def _average_histories(variant: Variant, field: str) -> Iterator[np.ndarray]:
    """Yield (steps, values). Folds differ slightly in size, so entries are averaged by index, not by step."""
    all_histories = [run.result.history for run in variant.runs.values() if run.result.history]
    for histories in group_by(all_histories, len):
        points = [[(entry.step, getattr(entry, field)) for entry in history] for history in histories]
        yield np.array(points, float).mean(axis=0).T


def _create_row_axes(labels: Sequence[str]) -> tuple[Figure, Axes]:
    width = max(_WIDTH_INCHES, 2.5 + 0.07 * max(map(len, labels)))
    figure = Figure(figsize=(width, 0.9 + 0.28 * len(labels)))
    axes = figure.subplots()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="y", alpha=0.2)
    return figure, axes


def _get_colour(index: int) -> tuple[float, ...]:
    # tab20 alternates dark and light shades. The ten dark ones are used first.
    return tuple(matplotlib.colormaps["tab20"](2 * index % 20 + index // 10 % 2))


def _format_published_marker_note(variants: Iterable[Variant]) -> str:
    has_published_results = any(map(published.find_result, variants))
    return " Crosses are published, under the paper's protocol." if has_published_results else ""
