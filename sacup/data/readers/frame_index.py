"""The role of each image in a data set: labelled, empty, unlabelled, excluded or not a frame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from sacup.data.readers import pairing
from sacup.data.readers.discovery import FileEntry, Subset, get_role, get_stem_key
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.exclusions import match_exclusions
from sacup.data.readers.format_detection import LabelSource
from sacup.errors import DatasetError

Unpaired = Literal["auto", "unlabeled", "skip", "background"]

_ORPHAN_HINT = "Rename or remove labels without a frame, or set data.unpaired=skip to ignore them."


class Label(NamedTuple):
    source: LabelSource
    entry: FileEntry


@dataclass
class FrameIndex:
    labels: dict[FileEntry, Label | None]
    """The frames of the data set. None for an empty frame without a label file."""
    names: dict[FileEntry, str]
    unlabeled_frames: list[FileEntry]
    is_prelabeled: bool
    """Whether `labels` holds pre-labels, because there are no others."""
    notes: list[str] = field(default_factory=list)


def build_frame_index(
    root: Path,
    frames: Sequence[FileEntry],
    sources: Sequence[LabelSource],
    listed_subsets: Mapping[FileEntry, Subset],
    unpaired: Unpaired,
    exclusions: Sequence[str],
    errors: ErrorCollector,
) -> FrameIndex:
    labels, orphans = _pair_saved_labels(frames, [source for source in sources if not source.is_prelabel])
    prelabels: dict[FileEntry, Label] = {}
    for source in (source for source in sources if source.is_prelabel):
        pairs = pairing.pair_entries(frames, source.entries)
        prelabels |= {frame: Label(source, entry) for frame, entry in pairs.items() if frame not in labels}
    is_prelabeled = not labels and not orphans and bool(prelabels)
    if is_prelabeled:
        labels = prelabels
        prelabels = {}
    if not labels:
        errors.raise_errors()
        example_entry = next(entry for source in sources for entry in source.entries)
        raise DatasetError(
            f"No frame's name matches exactly one label's: frames are like {frames[0].path}, "
            f"and labels like {example_entry.stem} in {example_entry.path.parent}. "
            "Rename them, or choose with data.images and data.labels."
        )
    if not is_prelabeled:
        labels = _drop_unlabeled_records(labels, unpaired) or labels
    other_images = _find_other_images(frames, [*labels, *prelabels])
    unpaired_frames = [frame for frame in frames if frame not in labels and frame not in other_images]
    empty_frames = _find_empty_frames(unpaired_frames, labels, prelabels, listed_subsets, unpaired)
    labels_by_frame: dict[FileEntry, Label | None] = {**labels, **dict.fromkeys(empty_frames)}
    # Names are assigned before exclusion, so that excluding a frame never renames another.
    names = dict(zip(labels_by_frame, pairing.assign_frame_names(list(labels_by_frame)), strict=True))
    excluded_entries = _match_exclusions(
        root, exclusions, labels_by_frame, names, [*unpaired_frames, *orphans, *other_images]
    )
    unlabeled_frames = [
        frame for frame in unpaired_frames if frame not in labels_by_frame and frame not in excluded_entries
    ]
    orphans = [entry for entry in orphans if entry not in excluded_entries]
    frame_index = FrameIndex(
        {frame: label for frame, label in labels_by_frame.items() if frame not in excluded_entries},
        names,
        [] if unpaired == "skip" else unlabeled_frames,
        is_prelabeled,
    )
    if other_images:
        example_name = min(image.path.name for image in other_images)
        frame_index.notes.append(f"Skipped {len(other_images)} other images, such as {example_name}.")
    if excluded_entries:
        frame_index.notes.append(f"Excluded {len(excluded_entries)} frames.")
    if unpaired == "skip" and (unlabeled_frames or orphans):
        frame_index.notes.append(
            f"Skipped {len(unlabeled_frames)} frames without a label "
            f"and {len(orphans)} labels without a frame."
        )
    elif orphans:
        for entry in orphans:
            location = f"{entry.stem} in {entry.path}" if entry.is_record else entry.path
            errors.add(f"{location} has no frame of its name, or several.", _ORPHAN_HINT)
        if unlabeled_frames:
            examples = ", ".join(str(frame.path) for frame in unlabeled_frames[:3])
            errors.hints.add(f"{len(unlabeled_frames)} frames have no label, such as {examples}.")
    frame_index.notes += _describe_unpaired(frame_index, prelabels)
    return frame_index


def _pair_saved_labels(
    frames: Sequence[FileEntry], sources: Sequence[LabelSource]
) -> tuple[dict[FileEntry, Label], list[FileEntry]]:
    """Return each frame's label, and the labels without a frame. Formats may label different frames."""
    labels: dict[FileEntry, Label] = {}
    orphans: list[FileEntry] = []
    for source in sorted(sources, key=lambda source: source.is_tentative):
        pairs = pairing.pair_entries(frames, source.entries)
        for frame, entry in pairs.items():
            other_source = labels.setdefault(frame, Label(source, entry)).source
            if other_source is not source and not source.is_tentative:
                raise DatasetError(
                    f"{frame.path} has labels as {other_source.title} and as {source.title}. "
                    f"Choose with data.format={other_source.format} or data.format={source.format}."
                )
        paired_entries = set(pairs.values())
        if source.is_tentative or len(paired_entries) == len(source.entries):
            continue
        if conflicts := pairing.find_conflicting_labels(frames, source.entries):
            examples = ", ".join(str(entry.path) for entry in sorted(conflicts, key=get_stem_key)[:4])
            raise DatasetError(f"Some frames have several labels: {examples}. Choose with data.labels.")
        orphans += [entry for entry in source.entries if entry not in paired_entries]
    return labels, orphans


def _is_empty_record(label: Label) -> bool:
    """Whether a COCO or CVAT file lists the frame without shapes, as it also does before labelling."""
    annotations = label.source.annotations.frames.get(label.entry)
    return (
        label.entry.is_record and annotations is not None and not annotations.shapes and not annotations.error
    )


def _drop_unlabeled_records(labels: Mapping[FileEntry, Label], unpaired: Unpaired) -> dict[FileEntry, Label]:
    """Return `labels` without the COCO and CVAT records of frames that are not known to be empty.

    A record without shapes is an empty frame only in a file where at least half of the records have shapes.
    """
    empty_frames = {frame for frame, label in labels.items() if _is_empty_record(label)}
    record_counts = Counter(label.entry.path for label in labels.values())
    empty_counts = Counter(labels[frame].entry.path for frame in empty_frames)
    max_empty_fraction = {"unlabeled": 0, "background": 1}.get(unpaired, 0.5)
    return {
        frame: label
        for frame, label in labels.items()
        if frame not in empty_frames
        or empty_counts[label.entry.path] <= max_empty_fraction * record_counts[label.entry.path]
    }


def _find_other_images(frames: Sequence[FileEntry], paired_frames: Sequence[FileEntry]) -> set[FileEntry]:
    """Find the images that are not frames, where the labelled frames are in directories such as `images`.

    Those are files directly in a parent directory, and derived images with the name of a frame.
    """
    if not all(get_role(frame.directories) == "frames" for frame in paired_frames):
        return set()
    parents = {
        frame.directories[:depth] for frame in paired_frames for depth in range(len(frame.directories))
    }
    stem_keys = {get_stem_key(frame) for frame in frames if get_role(frame.directories) == "frames"}
    return {
        image
        for image in frames
        if get_role(image.directories) != "frames"
        and (image.directories in parents or get_stem_key(image) in stem_keys)
    }


def _find_empty_frames(
    unpaired_frames: Sequence[FileEntry],
    labels: Mapping[FileEntry, Label],
    prelabels: Mapping[FileEntry, Label],
    listed_subsets: Mapping[FileEntry, Subset],
    unpaired: Unpaired,
) -> list[FileEntry]:
    """Find the frames without a label that are background.

    YOLO omits the label file of an empty frame. That applies only in a directory whose labelling is evidently
    complete: at least half of its frames have a file, and none has a pre-label.
    """
    has_complete_lists = all(frame in listed_subsets for frame in labels)
    candidates = [
        frame
        for frame in unpaired_frames
        if frame not in prelabels and (frame in listed_subsets or not has_complete_lists)
    ]
    if unpaired != "auto":
        return candidates if unpaired == "background" else []
    file_counts = Counter(
        frame.directories for frame, label in labels.items() if label.source.format == "yolo"
    )
    missing_counts = Counter(frame.directories for frame in candidates)
    incomplete_directories = {frame.directories for frame in prelabels}
    return [
        frame
        for frame in candidates
        if file_counts[frame.directories] >= missing_counts[frame.directories]
        and frame.directories not in incomplete_directories
    ]


def _describe_unpaired(frame_index: FrameIndex, prelabels: Mapping[FileEntry, Label]) -> list[str]:
    notes = []
    labels = list(frame_index.labels.values())
    if empty_count := labels.count(None):
        notes.append(
            f"{empty_count} frames have no label file and count as empty. If they are not labelled yet, "
            "set data.unpaired=unlabeled."
        )
    if empty_record_count := sum(
        _is_empty_record(label) for label in labels if label and not frame_index.is_prelabeled
    ):
        notes.append(
            f"{empty_record_count} frames are listed without objects and count as empty. If they are not "
            "labelled yet, set data.unpaired=unlabeled."
        )
    prelabel_count = sum(frame in prelabels for frame in frame_index.unlabeled_frames)
    if prelabel_count:
        notes.append(f"{prelabel_count} frames have only an unsaved pre-label and count as unlabelled.")
    if missing_count := len(frame_index.unlabeled_frames) - prelabel_count:
        notes.append(
            f"{missing_count} frames have no label and count as unlabelled. If they are empty, "
            "set data.unpaired=background."
        )
    if frame_index.is_prelabeled:
        notes.append("All labels are a model's unsaved pre-labels. They cannot be trained or scored on.")
    return notes


def _match_exclusions(
    root: Path,
    exclusions: Sequence[str],
    labels: Mapping[FileEntry, Label | None],
    names: Mapping[FileEntry, str],
    other_entries: Sequence[FileEntry],
) -> set[FileEntry]:
    """Match frame names from `inspect`, file names, and the paths that errors print."""
    if not exclusions:
        return set()

    def list_paths(entry: FileEntry) -> list[str]:
        if entry.is_record:
            return []
        relative_path = entry.path.relative_to(root) if entry.path.is_relative_to(root) else entry.path
        return [str(entry.path), relative_path.as_posix()]

    aliases = {}
    for frame, label in labels.items():
        label_files = [label.entry, *label.source.layers.get(label.entry, {}).values()] if label else []
        paths = [path for entry in (frame, *label_files) for path in list_paths(entry)]
        aliases[frame] = [names[frame], names[frame] + frame.path.suffix, *paths]
    for entry in other_entries:
        aliases.setdefault(entry, [entry.stem, entry.stem + entry.path.suffix, *list_paths(entry)])
    return match_exclusions(exclusions, aliases, list(names.values()))
