"""Decoding of a data set's files to frames, cached by the files' content."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from sacup.data.frames import FRAMES_VERSION, Frames
from sacup.data.readers import summary
from sacup.data.readers.class_files import ClassFiles, is_class_file
from sacup.data.readers.class_masks import group_layers
from sacup.data.readers.discovery import FileEntry, Subset, get_subset
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.format_detection import (
    FORMAT_TITLES,
    LABEL_SUFFIXES,
    Format,
    LabelSource,
    parse_annotation_files,
    select_sources,
)
from sacup.data.readers.frame_files import FrameFiles, hash_file, hash_frame_metadata
from sacup.data.readers.frame_index import FrameIndex, Unpaired, build_frame_index
from sacup.data.readers.label_map import LabelMap
from sacup.data.readers.labels import LabelGroup, Labels, read_label_groups
from sacup.data.readers.metadata import is_subset_list, read_subset_lists
from sacup.data.readers.provenance import find_predicted_masks
from sacup.errors import DatasetError
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State

_VERSION = 5
"""Increment it when the same files would give different frames, labels or notes."""


@dataclass(frozen=True)
class DecodedDataset:
    frames: Frames
    entries: Sequence[FileEntry]
    """The image file of each frame."""
    subsets: tuple[Subset, ...]
    unlabeled_subsets: Mapping[FileEntry, Subset]
    """The image files of the unlabelled frames, which are not decoded here, and the subset of each."""
    is_prelabeled: bool
    white_level: int
    value_names: Mapping[int, str]
    """The class name of each mask value."""
    notes: tuple[str, ...]


@dataclass(frozen=True)
class DatasetFiles:
    """The files of one data set, classified by name, and the settings for reading them."""

    root: Path
    frames: Sequence[FileEntry]
    masks: Sequence[FileEntry]
    label_files: Sequence[FileEntry]
    all_files: Sequence[FileEntry]
    """Searched for class files and subset lists."""
    format: Format = "auto"
    configured_map: LabelMap | None = None
    unpaired: Unpaired = "auto"
    white_level: int | None = None
    color_map: str = "auto"
    expected_map: LabelMap | None = None
    """The classes and mask values of another data set, which these frames must use."""
    exclusions: Sequence[str] = ()

    def load_frames(self, cache: Cache) -> DecodedDataset:
        if not self.frames:
            raise DatasetError(f"{self.root} has no frames. Set data.root or data.images to the image files.")
        predicted_masks = find_predicted_masks(self.all_files, self.masks)
        state = cache.get_or_build(
            self._make_cache_key(predicted_masks), lambda: self._decode_files(predicted_masks)
        )
        return DecodedDataset(
            Frames.from_state_dict(state["frames"]),
            [self.frames[index] for index in state["frame_indices"]],
            state["subsets"],
            {self.frames[index]: subset for index, subset in state["unlabeled_subsets"].items()},
            state["is_prelabeled"],
            state["white_level"],
            state["value_names"],
            state["notes"],
        )

    def _make_cache_key(self, predicted_masks: Sequence[FileEntry]) -> str:
        """Hash contents and names within the root, which determine the pairs, but no location or date."""
        label_files = [entry for entry in self.label_files if entry.suffix in LABEL_SUFFIXES]
        list_files = [entry for entry in self.all_files if is_class_file(entry.path) or is_subset_list(entry)]
        files = [
            [(entry.directories, entry.path.name, hash_file(entry.path)) for entry in entries]
            for entries in (self.frames, self.masks, predicted_masks, label_files, list_files)
        ]
        label_maps = [
            label_map and astuple(label_map) for label_map in (self.configured_map, self.expected_map)
        ]
        settings = [self.format, label_maps, self.unpaired, self.white_level, self.color_map, self.exclusions]
        metadata_hash = hash_frame_metadata([frame.path for frame in self.frames])
        return make_cache_key("frames", _VERSION, FRAMES_VERSION, files, metadata_hash, settings)

    def _decode_files(self, predicted_masks: Sequence[FileEntry]) -> State:
        errors = ErrorCollector()
        class_paths = [entry.path for entry in self.all_files if is_class_file(entry.path)]
        class_files = ClassFiles(class_paths, self.configured_map)
        sources = self._find_sources(class_files, predicted_masks, errors)
        listed_subsets = read_subset_lists(self.all_files, self.frames, errors)
        frame_index = build_frame_index(
            self.root, self.frames, sources, listed_subsets, self.unpaired, self.exclusions, errors
        )
        labels = self._read_labels(frame_index, sources, class_files, errors)
        frame_files = FrameFiles(
            [frame.path for frame in frame_index.labels], self.white_level, self.color_map, errors
        )
        entries = sorted(
            (frame for frame in frame_index.labels if frame.path in frame_files.sizes),
            key=frame_index.names.__getitem__,
        )
        if not entries:
            errors.raise_errors()
        sizes = [frame_files.sizes[frame.path] for frame in entries]

        def read_frame(entry_index: int) -> tuple[np.ndarray, np.ndarray]:
            frame = entries[entry_index]
            mask = np.zeros(sizes[entry_index], np.uint8)
            if label := frame_index.labels[frame]:
                with errors.collect_errors():
                    mask = labels.decode_label(label.entry, frame, sizes[entry_index])
            return frame_files.read_frame(frame.path), mask

        frames = Frames.from_reader(
            [frame_index.names[frame] for frame in entries],
            sizes,
            read_frame,
            labels.classes,
            geometry=[frame_files.get_geometry(frame.path) for frame in entries],
            metres_per_pixel=[frame_files.get_scale(frame.path) for frame in entries],
        )
        errors.raise_errors()

        def get_frame_subset(frame: FileEntry) -> Subset:
            label = frame_index.labels.get(frame)
            label_subset = get_subset(label.entry.directories if label else ())
            return listed_subsets.get(frame) or get_subset(frame.directories) or label_subset

        subsets = tuple(map(get_frame_subset, entries))
        titles = sorted({label.source.title for label in frame_index.labels.values() if label})
        notes = [
            f"{len(frames)} frames, {summary.describe_sizes(sizes)}, with labels as {' and '.join(titles)}.",
            *([] if labels.value_names and len(titles) == 1 else [f"Classes: {', '.join(labels.classes)}."]),
            *labels.notes,
            *(summary.describe_bit_depth(frames, frame_files.white_level) if frame_files.peak else []),
            *(
                [f"The predefined split (split=given): {summary.format_counts(subsets)}."]
                if any(subsets)
                else []
            ),
        ]
        indices_by_frame = {frame: entry_index for entry_index, frame in enumerate(self.frames)}
        return {
            "frames": frames.state_dict(),
            "frame_indices": [indices_by_frame[frame] for frame in entries],
            "subsets": subsets,
            "unlabeled_subsets": {
                indices_by_frame[frame]: get_frame_subset(frame) for frame in frame_index.unlabeled_frames
            },
            "is_prelabeled": frame_index.is_prelabeled,
            "white_level": frame_files.white_level,
            "value_names": labels.value_names,
            "notes": (*notes, *frame_index.notes),
        }

    def _find_sources(
        self, class_files: ClassFiles, predicted_masks: Sequence[FileEntry], errors: ErrorCollector
    ) -> list[LabelSource]:
        predictions = set(predicted_masks)
        masks = [mask for mask in self.masks if mask not in predictions]
        layers = group_layers(masks, self.frames, class_files)
        mask_sources = [
            LabelSource("masks", predicted_masks, is_prelabel=True),
            LabelSource("masks", list(layers) or masks, layers=layers),
        ]
        sources = select_sources(
            self.format, mask_sources, parse_annotation_files(self.label_files, self.frames)
        )
        for source in sources:
            errors.messages += source.annotations.file_errors
        if not any(source.entries for source in sources):
            errors.raise_errors()
            titles = FORMAT_TITLES.get(self.format) or ", ".join(FORMAT_TITLES.values())
            raise DatasetError(
                f"{self.root} has {len(self.frames)} images but no labels ({titles}). Set data.root to the "
                "directory with both frames and labels, or select them with data.images and data.labels."
            )
        return sources

    def _read_labels(
        self,
        index: FrameIndex,
        sources: Sequence[LabelSource],
        class_files: ClassFiles,
        errors: ErrorCollector,
    ) -> Labels:
        groups: list[LabelGroup] = []
        has_shapes = False
        for source in sources:
            entries = [label.entry for label in index.labels.values() if label and label.source is source]
            groups += read_label_groups(source, entries, class_files, self.expected_map, errors)
            has_shapes |= any(
                source.format == "masks" or source.annotations.frames[entry].shapes for entry in entries
            )
        if not groups or not has_shapes:
            errors.raise_errors()
        if not has_shapes and not index.is_prelabeled:
            label = next(filter(None, index.labels.values()), None)
            example = f", such as {label.entry.path} ({label.source.title})" if label else ""
            raise DatasetError(
                f"All labels in {self.root} are empty{example}. Label at least one object, or export the "
                "labels again for segmentation: some converters write empty files for unsupported shapes."
            )
        return Labels(groups, self.configured_map, self.expected_map)
