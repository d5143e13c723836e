"""Assembly of the document that describes a data set."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from sacup.results import inspection_images, inspection_plots, published
from sacup.results.document import Block, Document, Gallery, Section, WarningBlock, use_plot_style
from sacup.results.inspection import Inspection
from sacup.results.tables import Cell, Table

_MAX_NEAR_DUPLICATE_FRACTION = 0.05
_MAX_LISTED_FRAMES = 3


def list_warnings(inspection: Inspection) -> Iterator[str]:
    """Yield a warning message for each audit finding."""
    audit = inspection.audit
    if not inspection.object_counts.any():
        yield "No frame has a labelled object."
    if audit.duplicates:
        copy_count = sum(len(indices) - 1 for indices in audit.duplicates)
        yield f"Frames that are exact copies of another: {copy_count}."
    for leak in audit.leaks:
        if leak.copies or leak.twins > _MAX_NEAR_DUPLICATE_FRACTION * leak.frames:
            split_description = "the data's own split" if leak.split == "given" else "the selected split"
            yield (
                f"In {split_description}, {leak.twins} of {leak.frames} {leak.part} frames have a "
                f"near-duplicate in training ({leak.copies} exact), which inflates scores. "
                "split=scene keeps them together."
            )
    if rare_classes := [
        f"{frequency.name} ({frequency.warning})"
        for frequency in audit.class_frequencies
        if frequency.warning
    ]:
        yield f"Rare classes, whose scores will be noisy: {'; '.join(rare_classes)}."
    if audit.suspects:
        frame_name = inspection.frames.names[audit.suspects[0].frame]
        yield f"Frames with suspect labels: {len(audit.suspects)}. The most suspect is {frame_name}."


def format_summary(inspection: Inspection) -> str:
    scene_sizes = Counter(inspection.scene_ids).values()
    summary = (
        f"Frames: {len(inspection.frames):,}. Objects: {inspection.object_counts.sum():,}. "
        f"Scenes: {len(scene_sizes):,}; frames in the largest: {max(scene_sizes):,}."
    )
    if names := inspection.unlabeled_names:
        summary += (
            f" Unlabelled frames, which are not counted or checked here: {len(names):,}, such as "
            f"{', '.join(names[:_MAX_LISTED_FRAMES])}. `sacup select` chooses which to label, and "
            "self_training.rounds trains on them."
        )
    return summary


def build_document(
    inspection: Inspection, data_name: str, notes: Sequence[str], image_count: int
) -> Document:
    """`data_name` is the data config's name, and `image_count` the number of suspect frames to show."""
    published_tables = published.load_dataset_tables(data_name)
    with use_plot_style():
        sections: dict[str, list[Block]] = {
            "Summary": [format_summary(inspection), *notes, *map(WarningBlock, list_warnings(inspection))],
            "Classes": list(_build_class_blocks(inspection, published_tables)),
            "Geometry": [inspection_plots.plot_geometry(inspection.frames)],
            "Synthesis": list(_build_synthesis_blocks(inspection, published_tables)),
            "Duplicates and leakage": list(_build_duplicate_blocks(inspection)),
            "Suspect labels": list(_build_suspect_blocks(inspection, image_count)),
        }
    return Document(
        f"sacup inspect: {data_name}",
        [Section(title, blocks) for title, blocks in sections.items() if blocks],
    )


def _build_class_blocks(inspection: Inspection, published_tables: Mapping[str, Table]) -> Iterator[Block]:
    subsets = inspection.subsets or {"all": range(len(inspection.frames))}
    counts = {subset: inspection.count_by_class(indices) for subset, indices in subsets.items() if indices}
    count_columns = {
        f"{subset.capitalize()} {unit}": counts[subset][unit]
        for unit in ("objects", "pixels")
        for subset in counts
    }
    rows: list[list[Cell]] = [
        [
            frequency.name,
            *(column[frequency.name] for column in count_columns.values()),
            frequency.frames,
            frequency.scenes,
            frequency.warning,
        ]
        for frequency in inspection.audit.class_frequencies
    ]
    if rows:
        subset_sizes_text = ", ".join(f"{subset} {len(indices):,}" for subset, indices in subsets.items())
        note = f"Frames: {subset_sizes_text}. An object is a connected component of one class."
        columns = ["Class", *count_columns, "Frames", "Scenes", "Warning"]
        yield Table("Objects and pixels", columns, rows, note).drop_empty_columns()
    if images := inspection_images.render_class_examples(inspection):
        note = "Check that each name matches its objects. Examples come from different scenes where possible."
        yield Gallery("Examples of each class", images, note, min_image_width=560)
    if "Table 2" in published_tables:
        yield published_tables["Table 2"]


def _build_synthesis_blocks(inspection: Inspection, published_tables: Mapping[str, Table]) -> Iterator[Block]:
    statistics = inspection.statistics
    if not (labels := [label for label, count in enumerate(statistics.counts) if count]):
        return
    source_description = "the fold's training frames, as in training" if inspection.subsets else "all frames"
    yield f"Measured on {source_description}."
    rule_rows: list[list[Cell]] = []
    for label in labels:
        rule = statistics.decisions[label]
        values = {"paste": "object" if rule.paste else "region"}
        if rule.paste:
            values |= {"shadow": "yes" if rule.shadow else "no", "brightness": rule.brightness}
        cells = {
            key: f"{value} ({'configured' if key in rule.configured else 'measured'})"
            for key, value in values.items()
        }
        rule_rows.append([statistics.classes[label], *map(cells.get, ("paste", "shadow", "brightness"))])
    note = "Objects are pasted and regions are not. data.rules.<class> overrides each decision."
    yield Table("Decisions", ["Class", "Kind", "Shadow", "Brightness"], rule_rows, note)
    yield inspection_plots.plot_heatmaps(inspection.frames, statistics, labels)
    shadow_rows: list[list[Cell]] = [
        [name, shadow.length, shadow.intensity, shadow.deviation, shadow.darker]
        for name, shadow in zip(statistics.classes, statistics.shadows, strict=True)
        if shadow
    ]
    if shadow_rows:
        columns = ["Class", "Shadow length", "Intensity", "Deviation", "Fraction darker behind"]
        note = (
            "Length is in pixels from the object's far side, intensity is brightness in the shadow divided "
            "by brightness beside it, and deviation is in grey levels."
        )
        yield Table("Shadows", columns, shadow_rows, note)
    if "Table 1" in published_tables:
        yield published_tables["Table 1"]
    if shadow_rows:
        yield inspection_plots.plot_shadow_profiles(statistics)


def _build_duplicate_blocks(inspection: Inspection) -> Iterator[Block]:
    frames = inspection.frames
    audit = inspection.audit
    if audit.leaks:
        columns = ["Split", "Subset", "Frames"]
        columns += [f"{relation} in training" for relation in ("Exact copy", "Near-duplicate", "Scene")]
        leak_rows: list[list[Cell]] = [
            [leak.split, leak.part, leak.frames, leak.copies, leak.twins, leak.same_scene]
            for leak in audit.leaks
        ]
        note = "Near-duplicates match once speckle is averaged out. A scene is a chain of similar frames."
        yield Table("Leakage", columns, leak_rows, note)
    if not audit.duplicates:
        yield "No two frames have identical pixels."
        return
    rows = [
        [
            ", ".join(frames.names[index] for index in indices),
            "identical" if len({frames.hashes[index] for index in indices}) == 1 else "different",
        ]
        for indices in audit.duplicates
    ]
    yield Table("Frames with identical pixels", ["Frames", "Labels"], rows)


def _build_suspect_blocks(inspection: Inspection, image_count: int) -> Iterator[Block]:
    frames = inspection.frames
    issues = inspection.audit.suspects
    if not issues:
        yield "No label looks wrong. An error that is repeated in every frame of a scene is not detected."
        return
    yield "These are candidates for review. The exclude file beside this page lists them for data.exclude."
    if image_count:
        images = [
            inspection_images.render_label_issue(frames, issue, rank)
            for rank, issue in enumerate(issues[:image_count], start=1)
        ]
        note = "The frame, its labels and, if the reason names another frame, that frame with its labels."
        is_landscape = inspection_plots.compute_aspect_ratio(frames) < 1
        yield Gallery("Most suspect first", images, note, min_image_width=560 if is_landscape else 360)
    rows: list[list[Cell]] = [
        [frames.names[issue.frame], issue.score, issue.reason] for issue in issues[image_count:]
    ]
    if rows:
        yield Table("Listed without images", ["Frame", "Score", "Reason"], rows)
