"""The table and the plot of test mIoU against `split.label_count`."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

from matplotlib.ticker import NullLocator

from sacup.results import published
from sacup.results.comparisons import STD_NOTE, summarize_cell
from sacup.results.document import Plot, use_plot_style
from sacup.results.grouping import Study, Variant
from sacup.results.plots import ERROR_BAR_NOTE, plot_series
from sacup.results.published import PublishedCurve
from sacup.results.settings import LABEL_COUNT_KEY
from sacup.results.tables import Cell, Table


def build_label_budget_blocks(study: Study) -> Iterator[Table | Plot]:
    """Yield a table and a plot with a series for each combination of the other settings, if there are any."""
    series = {}
    for variants in study.group_series(LABEL_COUNT_KEY):
        if LABEL_COUNT_KEY in variants[0].settings:
            series[variants[0].format_label(LABEL_COUNT_KEY)] = variants
    if not series:
        return
    curves = published.find_label_budget_curves(study)
    label_counts = sorted(
        {variant.settings[LABEL_COUNT_KEY] for variants in series.values() for variant in variants}.union(
            *(curve.miou_by_label_count for curve in curves)
        )
    )
    yield _build_table(series, curves, label_counts)
    with use_plot_style():
        plot = _build_plot(series, curves, label_counts)
    yield plot


def _build_table(
    series: Mapping[str, Sequence[Variant]], curves: Sequence[PublishedCurve], label_counts: Sequence[int]
) -> Table:
    rows: list[list[Cell]] = []
    for label, variants in series.items():
        scores = {variant.settings[LABEL_COUNT_KEY]: summarize_cell(variant) for variant in variants}
        rows.append([label, *map(scores.get, label_counts)])
    rows += [
        [f"Published: {curve.label}", *map(curve.miou_by_label_count.get, label_counts)] for curve in curves
    ]
    note = " ".join([f"Test mIoU. {STD_NOTE}", *dict.fromkeys(curve.note for curve in curves)])
    return Table(
        "mIoU by label count", ["Method", *(f"{count} labels" for count in label_counts)], rows, note
    )


def _build_plot(
    series: Mapping[str, Sequence[Variant]], curves: Sequence[PublishedCurve], label_counts: Sequence[int]
) -> Plot:
    figure, axes = plot_series(series, LABEL_COUNT_KEY, "Labelled frames", len(curves))
    for curve, marker in zip(curves, cycle("vs^"), strict=False):
        curve_label_counts, scores = zip(*sorted(curve.miou_by_label_count.items()), strict=True)
        axes.plot(
            curve_label_counts,
            scores,
            f"{marker}:",
            color="grey",
            fillstyle="none",
            label=f"Published: {curve.label}",
        )
    axes.set_xscale("log")
    axes.set_xticks(label_counts, map(str, label_counts))
    axes.xaxis.set_minor_locator(NullLocator())
    figure.legend(loc="outside lower left")
    published_note = (
        " Published points use another model and other labelled frames: see the table." if curves else ""
    )
    return Plot.from_figure(f"Label count. {ERROR_BAR_NOTE}{published_note}", figure)
