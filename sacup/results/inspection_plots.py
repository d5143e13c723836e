"""The plots of an inspection: fitted geometry, position heatmaps and shadow profiles."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sacup.analysis.class_statistics import ClassStatistics
from sacup.data.frames import Frames
from sacup.results.document import Plot
from sacup.results.inspection_images import create_thumbnail
from sacup.sonar.geometry import Fan, Geometry

_MAX_GEOMETRY_PANELS = 6
_APEX_TOLERANCE = 0.03
"""As a fraction of the fan's far radius."""
_PAGE_WIDTH_INCHES = 12


def plot_geometry(frames: Frames) -> Plot:
    """Plot one frame of each of the most frequent geometries."""
    groups = _group_similar_geometries(frames.geometry)
    aspect_ratio = min(compute_aspect_ratio(frames), 1.2)
    figure, panels = _create_panels(min(len(groups), _MAX_GEOMETRY_PANELS), 3, aspect_ratio)
    for axes, indices in zip(panels, groups, strict=False):
        geometry = frames.geometry[indices[0]]
        height, width = frames.sizes[indices[0]]
        image, _ = create_thumbnail(frames, indices[0])
        axes.imshow(image, "gray", extent=(-0.5, width - 0.5, height - 0.5, -0.5), interpolation="none")
        if isinstance(geometry, Fan):
            outline = geometry.get_outline()
            axes.fill(*outline.T[::-1], fill=False, edgecolor="C1")
            edges = np.array([outline[0], geometry.apex, outline[len(outline) // 2 - 1]])
            axes.plot(*edges.T[::-1], "o:", color="C1", markevery=[1], clip_on=False)
            row, column = geometry.apex
            description = (
                f"apex at row {row:.0f}, column {column:.0f}, {math.degrees(geometry.aperture):.1f}° wide"
            )
        elif geometry.direction:
            description = f"no fan; shadows fall {geometry.direction.replace('_', ' ')}"
        else:
            description = "no fan; shadow direction unknown"
        axes.set_title(f"{len(indices):,} of {len(frames):,} frames\n{description}")
    caption = "Fitted geometry."
    if remaining_count := sum(map(len, groups[_MAX_GEOMETRY_PANELS:])):
        caption += f" Frames with another geometry: {remaining_count}."
    return Plot.from_figure(caption, figure)


def plot_heatmaps(frames: Frames, statistics: ClassStatistics, labels: Sequence[int]) -> Plot:
    aspect_ratio = compute_aspect_ratio(frames)
    figure, panels = _create_panels(len(labels), 6 if aspect_ratio > 1 else 4, aspect_ratio)
    for axes, label in zip(panels, labels, strict=True):
        heatmap = statistics.heatmaps[label].numpy()
        axes.imshow(heatmap, "inferno", extent=(0, 1, aspect_ratio, 0), interpolation="none")
        axes.set(title=f"{frames.classes[label]} ({statistics.counts[label]})", xticks=[], yticks=[])
    return Plot.from_figure("The positions of each class in the frame, with its number of objects.", figure)


def plot_shadow_profiles(statistics: ClassStatistics) -> Plot:
    shadows = {label: shadow for label, shadow in enumerate(statistics.shadows) if shadow}
    figure, panels = _create_panels(len(shadows), 4, 0.55)
    for axes, (label, shadow) in zip(panels, shadows.items(), strict=True):
        rule = statistics.decisions[label]
        is_used = rule.paste and rule.shadow
        colour = "C0" if is_used else "grey"
        axes.axhline(1, color="grey", linewidth=0.8)
        axes.axvspan(0, shadow.length, color=colour, alpha=0.15)
        axes.plot(shadow.profile, color=colour)
        axes.locator_params(nbins=4)
        axes.set_title(statistics.classes[label] + ("" if is_used else " (not used)"))
    caption = "Brightness behind the objects divided by brightness beside them, by pixels of range."
    return Plot.from_figure(f"{caption} The shaded interval is the shadow.", figure)


def compute_aspect_ratio(frames: Frames) -> float:
    """Return the median height divided by the median width, clipped to [0.3, 2]."""
    height, width = np.median(frames.sizes, axis=0)
    return float(np.clip(height / width, 0.3, 2))


def _group_similar_geometries(geometries: Sequence[Geometry]) -> list[list[int]]:
    """Group frame indices by approximately equal geometry, the largest group first."""
    groups: list[list[int]] = []
    for index, geometry in enumerate(geometries):
        group = next((group for group in groups if _is_similar(geometries[group[0]], geometry)), None)
        if group is None:
            groups.append([index])
        else:
            group.append(index)
    return sorted(groups, key=len, reverse=True)


def _is_similar(first: Geometry, second: Geometry) -> bool:
    if not isinstance(first, Fan) or not isinstance(second, Fan):
        return first == second
    is_apex_close = math.dist(first.apex, second.apex) < _APEX_TOLERANCE * first.far
    return is_apex_close and abs(first.aperture - second.aperture) < 2 * _APEX_TOLERANCE


def _create_panels(panel_count: int, max_columns: int, aspect_ratio: float) -> tuple[Figure, list[Axes]]:
    panel_width = _PAGE_WIDTH_INCHES / max_columns
    column_count = min(panel_count, max_columns)
    row_count = math.ceil(panel_count / max_columns)
    figure = Figure(figsize=(panel_width * column_count, (panel_width * aspect_ratio + 0.3) * row_count))
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]
