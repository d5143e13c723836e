"""A data set in a directory of frames and labels, in any supported layout."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sacup.data.datasets.base import Dataset, DatasetConfig, SuppliedFrames, Text, UserPath
from sacup.data.datasets.unlabeled import UnlabeledImage
from sacup.data.readers import metadata, provenance
from sacup.data.readers.class_files import is_class_file
from sacup.data.readers.color_maps import ColorMapSetting
from sacup.data.readers.discovery import FileEntry, list_entries, normalize_name, partition_images
from sacup.data.readers.format_detection import LABEL_SUFFIXES, Format
from sacup.data.readers.frame_files import find_tile_extents
from sacup.data.readers.frame_index import Unpaired
from sacup.data.readers.label_map import LabelMap, pack_colour
from sacup.data.readers.loader import DatasetFiles, DecodedDataset
from sacup.data.readers.pairing import assign_frame_names
from sacup.data.readers.summary import format_counts
from sacup.errors import ConfigError
from sacup.io.cache import Cache

Byte = Annotated[int, Field(ge=0, le=255)]
MaskValue = Annotated[int, Field(ge=0, le=65535)] | tuple[Byte, Byte, Byte]

_SYNTHETIC_DIRECTORIES = {"synthetic", "synth"}


class DirectoryDataset(DatasetConfig):
    root: UserPath | None
    images: Text | None
    labels: Text | None
    format: Format
    classes: (
        Annotated[list[Text], Field(min_length=1)]
        | Annotated[dict[Text, MaskValue], Field(min_length=1)]
        | None
    )
    unpaired: Unpaired
    white_level: int | None = Field(gt=0)
    color_map: ColorMapSetting
    conditions: list[Text] | None
    synthetic: UserPath | None

    def read(self, cache: Cache) -> Dataset:
        root = _require_directory(self.resolve_root(cache), "root")
        files, synthetic_entries, is_generated = self._find_files(root)
        decoded = files.load_frames(cache)
        conditions = self._get_conditions(decoded.entries, decoded.frames.names, files.all_files)
        if self.conditions and not any(conditions):
            raise ConfigError(
                f"No directory or file name in {root} has any of data.conditions={self.conditions}."
            )
        notes = list(decoded.notes)
        if any(conditions):
            notes.append(f"Conditions: {format_counts(conditions)}.")
        if is_generated:
            notes.append(
                "These frames were written by `sacup generate`. They are never validated or tested on."
            )
        supplied = None
        if self.synthetic is not None:
            supplied = self._load_supplied(self.synthetic, list_entries(self.synthetic), decoded, cache)
        elif synthetic_entries:
            supplied = self._load_supplied(root, synthetic_entries, decoded, cache)
        if supplied:
            notes.append(f"{len(supplied.frames)} synthetic frames, used only by augmentation=supplied.")
        extents = find_tile_extents([entry.path for entry in decoded.entries])
        dataset = Dataset(
            replace(decoded.frames, conditions=conditions),
            decoded.subsets,
            supplied,
            decoded.white_level,
            tuple(notes),
            generated=is_generated or decoded.is_prelabeled,
            prelabeled=decoded.is_prelabeled,
            tile_extents={
                name: extent for name, extent in zip(decoded.frames.names, extents, strict=True) if extent
            },
        )
        return self._attach_unlabeled(dataset, cache, self._list_unlabeled(decoded, files), self.color_map)

    def resolve_root(self, cache: Cache) -> Path:
        if self.root is None:
            raise ConfigError(
                f"data={self.name} needs data.root=DIR, the directory with the frames and labels."
            )
        return self.root

    def _read_included(self, cache: Cache) -> Dataset:
        """`read` applies the exclusions before decoding, so an excluded file may be damaged."""
        return self.read(cache)

    def _find_files(self, root: Path) -> tuple[DatasetFiles, list[FileEntry], bool]:
        """Return the real files, the synthetic ones, and whether the data set has only generated frames."""
        root_entries = list_entries(root)
        image_entries = None if self.images is None else list_entries(root, self.images, "images")
        label_entries = None if self.labels is None else list_entries(root, self.labels, "labels")
        entries = _remove_duplicates([*root_entries, *(image_entries or ()), *(label_entries or ())])
        excluded_paths = self._find_configured_synthetic(entries)
        entries = [entry for entry in entries if entry.path not in excluded_paths]
        generated_paths = provenance.find_generated_files([entry.path for entry in entries])
        synthetic_paths = generated_paths | {
            entry.path
            for entry in entries
            if not _SYNTHETIC_DIRECTORIES.isdisjoint(map(normalize_name, entry.directories))
        }
        frame_paths = [frame.path for frame in partition_images(image_entries or entries)[0]]
        real_paths = [
            path for path in frame_paths if path not in synthetic_paths and path not in excluded_paths
        ]
        synthetic_entries = []
        if real_paths and synthetic_paths:
            for directory in provenance.find_generated_directories(
                [entry.path for entry in entries], real_paths
            ):
                synthetic_paths.update(
                    entry.path for entry in entries if entry.path.is_relative_to(directory)
                )
            excluded_paths |= synthetic_paths
            synthetic_entries = _list_synthetic_entries(entries, synthetic_paths)

        def select_real(entries: Sequence[FileEntry] | None) -> list[FileEntry]:
            return [entry for entry in entries or () if entry.path not in excluded_paths]

        files = self._classify_files(
            root,
            select_real(root_entries),
            image_entries and select_real(image_entries),
            label_entries and select_real(label_entries),
        )
        return files, synthetic_entries, not real_paths and not generated_paths.isdisjoint(frame_paths)

    def _find_configured_synthetic(self, entries: Sequence[FileEntry]) -> set[Path]:
        """Find the files that are inside `data.synthetic`."""
        if self.synthetic is None:
            return set()
        synthetic_root = _require_directory(self.synthetic, "synthetic").resolve()
        directories = {entry.path.parent for entry in entries}
        directories = {
            directory for directory in directories if directory.resolve().is_relative_to(synthetic_root)
        }
        return {entry.path for entry in entries if entry.path.parent in directories}

    def _classify_files(
        self,
        root: Path,
        root_entries: Sequence[FileEntry],
        image_entries: Sequence[FileEntry] | None,
        label_entries: Sequence[FileEntry] | None,
    ) -> DatasetFiles:
        frames, masks = partition_images(root_entries)
        if image_entries is not None:
            image_paths = {entry.path for entry in image_entries}
            frames, adjacent_masks = partition_images(image_entries)
            masks = [mask for mask in masks if mask.path not in image_paths] + adjacent_masks
        if label_entries is not None:
            other_images, masks = partition_images(label_entries)
            other_paths = {entry.path for entry in other_images}
            # Unless the frames are in that same directory, every image in it is a mask.
            if any(frame.path not in other_paths for frame in frames):
                masks = [*masks, *other_images]
                frames = [frame for frame in frames if frame.path not in other_paths]
        return DatasetFiles(
            root,
            frames,
            masks,
            root_entries if label_entries is None else label_entries,
            _remove_duplicates([*root_entries, *(label_entries or ())]),
            self.format,
            self._create_label_map(),
            self.unpaired,
            self.white_level,
            self.color_map,
            exclusions=self._read_exclusions(),
        )

    def _create_label_map(self) -> LabelMap | None:
        if isinstance(self.classes, dict):
            values = (
                value if isinstance(value, int) else pack_colour(*value) for value in self.classes.values()
            )
            return LabelMap.from_values(zip(self.classes, values, strict=True), "data.classes")
        return LabelMap.from_names(self.classes, "data.classes") if self.classes else None

    def _get_conditions(
        self,
        frames: Sequence[FileEntry],
        names: Sequence[str],
        entries: Sequence[FileEntry],
        is_required: bool = True,
    ) -> tuple[str, ...]:
        for entry in entries:
            if normalize_name(entry.path.name) == metadata.CONDITIONS_FILE:
                return tuple(metadata.read_conditions(entry.path, names, is_required))
        return tuple(metadata.match_conditions(self.conditions or [], frames))

    def _list_unlabeled(self, decoded: DecodedDataset, files: DatasetFiles) -> list[UnlabeledImage]:
        frames = list(decoded.unlabeled_subsets)
        if not frames:
            return []
        names = assign_frame_names([*decoded.entries, *frames])[len(decoded.entries) :]
        conditions = self._get_conditions(frames, names, files.all_files, is_required=False)
        return [
            UnlabeledImage(frame.path, name, decoded.unlabeled_subsets[frame], condition)
            for frame, name, condition in zip(frames, names, conditions, strict=True)
        ]

    def _load_supplied(
        self, root: Path, entries: Sequence[FileEntry], real_dataset: DecodedDataset, cache: Cache
    ) -> SuppliedFrames:
        frames, masks = partition_images(entries)
        decoded = DatasetFiles(
            root,
            frames,
            masks,
            entries,
            entries,
            white_level=None if real_dataset.white_level == 255 else real_dataset.white_level,
            color_map=self.color_map,
            expected_map=_create_expected_map(real_dataset),
        ).load_frames(cache)
        origins = provenance.read_origins(entries, [frame.stem for frame in decoded.entries])
        named_conditions = self._get_conditions(decoded.entries, decoded.frames.names, entries)
        conditions = tuple(
            origin.condition or condition for origin, condition in zip(origins, named_conditions, strict=True)
        )
        return SuppliedFrames(
            replace(decoded.frames, conditions=conditions),
            tuple(origin.sources for origin in origins),
            provenance.read_fitted_frames(entries),
        )


def _list_synthetic_entries(entries: Sequence[FileEntry], synthetic_paths: set[Path]) -> list[FileEntry]:
    """List the synthetic files, and the provenance and class files that they share with real ones."""
    shared_directories = {
        entry.path.parent for entry in entries if entry.path.name == metadata.PROVENANCE_FILE
    }
    synthetic_entries = [
        entry
        for entry in entries
        if entry.path in synthetic_paths
        or (
            entry.path.parent in shared_directories
            and (
                is_class_file(entry.path)
                or entry.path.name in (metadata.PROVENANCE_FILE, metadata.FITTED_FRAMES_FILE)
            )
        )
    ]
    # Generated images that were copied without their masks are excluded and not loaded.
    frames, masks = partition_images(synthetic_entries)
    has_labels = masks or any(
        entry.suffix in LABEL_SUFFIXES and not is_class_file(entry.path) for entry in synthetic_entries
    )
    return synthetic_entries if frames and has_labels else []


def _create_expected_map(real_dataset: DecodedDataset) -> LabelMap:
    """Return the real data's classes in order, with its mask values if every class has one."""
    classes = real_dataset.frames.classes
    if set(real_dataset.value_names.values()) != set(classes):
        return LabelMap(classes, (), "data.root")
    values = sorted(
        real_dataset.value_names, key=lambda value: classes.index(real_dataset.value_names[value])
    )
    return LabelMap(tuple(real_dataset.value_names[value] for value in values), tuple(values), "data.root")


def _remove_duplicates(entries: Sequence[FileEntry]) -> list[FileEntry]:
    """Keep the last entry of each path."""
    return list({entry.path: entry for entry in entries}.values())


def _require_directory(path: Path, setting: str) -> Path:
    if not path.is_dir():
        cause = (
            "is a file. Specify a directory, unpacked if it is an archive"
            if path.exists()
            else "does not exist"
        )
        raise ConfigError(f"data.{setting}={path} {cause}.")
    return path
