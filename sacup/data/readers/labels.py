"""Conversion of labels of any format to class ids, with classes matched by name across files and formats."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

import numpy as np

from sacup.data.frames import IGNORE
from sacup.data.readers import class_masks, yolo
from sacup.data.readers.class_files import ClassFiles
from sacup.data.readers.discovery import FileEntry, normalize_name
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.format_detection import LabelSource
from sacup.data.readers.label_map import BACKGROUND, LabelMap, get_class_id, is_object
from sacup.data.readers.mask_encoding import MaskEncoding
from sacup.data.readers.masks import Mask, read_mask
from sacup.data.readers.rasterization import rasterize_frame
from sacup.errors import DatasetError
from sacup.sonar.geometry import Size

type Decoder = Callable[[Size], np.ndarray]
"""Returns one label as uint8 class ids, for a frame of the given size."""


@dataclass(frozen=True)
class LabelGroup:
    """Labels that share a format and a class list, with class ids of their own."""

    classes: tuple[str, ...]
    decoders: Mapping[FileEntry, Decoder]
    sizes: Mapping[FileEntry, Size | None]
    """The frame size that each label states."""
    notes: Sequence[str] = ()
    value_names: Mapping[int, str] = field(default_factory=dict)
    """The class name of each mask value."""
    has_names: bool = True
    """False if the classes are named after their mask values or ids."""


class Labels:
    """All labels of a data set, with one list of classes."""

    def __init__(
        self, groups: Sequence[LabelGroup], configured_map: LabelMap | None, expected_map: LabelMap | None
    ) -> None:
        """`expected_map` holds the classes of another data set, which these labels must use."""
        self._groups = {entry: group for group in groups for entry in group.decoders}
        names = [name for group in groups for name in group.classes[1:]]
        first_name = groups[0].classes[0] if groups else BACKGROUND
        if expected_map:
            self.classes = tuple(dict.fromkeys(expected_map.names))
            if unknown_names := [name for name in names if name not in self.classes]:
                raise DatasetError(
                    f"The synthetic frames have the classes {', '.join(unknown_names)}, "
                    f"but the real ones have: {', '.join(self.classes)}."
                )
        else:
            configured_names = configured_map.object_names if configured_map else ()
            classes = tuple(dict.fromkeys([first_name, *configured_names, *names]))
            self.classes = LabelMap(classes, (), "The data set").names
            if not configured_map:
                _check_names_distinct(groups)
        self.value_names = {value: name for group in groups for value, name in group.value_names.items()}
        self.notes = list(dict.fromkeys(note for group in groups for note in group.notes))

    def decode_label(self, entry: FileEntry, frame: FileEntry, size: Size) -> np.ndarray:
        """Return uint8 class ids. A label whose error is already recorded gives background."""
        group = self._groups.get(entry)
        if group is None:
            return np.zeros(size, np.uint8)
        if (label_size := group.sizes[entry] or size) != size:
            raise DatasetError(
                f"{entry.path} labels {label_size[1]} x {label_size[0]} pixels, "
                f"but {frame.path} has {size[1]} x {size[0]}."
            )
        mask = group.decoders[entry](size)
        if group.classes == self.classes:
            return mask
        lookup_table = np.full(256, IGNORE, np.uint8)
        lookup_table[: len(group.classes)] = [0, *map(self.classes.index, group.classes[1:])]
        return lookup_table[mask]


def read_label_groups(
    source: LabelSource,
    entries: Sequence[FileEntry],
    class_files: ClassFiles,
    fallback_map: LabelMap | None,
    errors: ErrorCollector,
) -> Iterator[LabelGroup]:
    """Read `entries` of `source`. `fallback_map` applies where nothing else names the classes."""
    find_map = {
        "masks": class_files.find_mask_map,
        "yolo": class_files.find_id_map,
        "labelme": lambda path: class_files.configured_map or class_files.find_file_map(path),
    }.get(source.format, lambda _: class_files.configured_map)
    if source.layers and entries:
        label_map = class_files.configured_map or class_files.find_file_map(entries[0].path)
        if group := _read_layers(source, entries, label_map, errors):
            yield group
            return
    entries_by_map: dict[LabelMap | None, list[FileEntry]] = defaultdict(list)
    for _, siblings in groupby(entries, key=lambda entry: entry.path.parts[:-1]):
        directory_entries = list(siblings)
        entries_by_map[find_map(directory_entries[0].path)] += directory_entries
    for label_map, group_entries in entries_by_map.items():
        if source.format != "masks":
            is_from_file = label_map is not None and label_map is not class_files.configured_map
            yield _read_annotations(source, group_entries, label_map or fallback_map, is_from_file, errors)
        elif masks := errors.map_items(lambda entry: read_mask(entry.path), group_entries):
            group = _encode_masks(masks, label_map or fallback_map, errors)
            # With several class lists, no single value mapping describes the data set.
            yield group if len(entries_by_map) == 1 else replace(group, notes=(), value_names={})


def _encode_masks(
    masks: Mapping[FileEntry, Mask], label_map: LabelMap | None, errors: ErrorCollector
) -> LabelGroup:
    encoding = MaskEncoding(list(masks.values()), label_map, errors)

    def decode_mask(mask: Mask, _: Size) -> np.ndarray:
        return encoding.decode_mask(mask)

    return LabelGroup(
        encoding.classes,
        {entry: partial(decode_mask, mask) for entry, mask in masks.items()},
        {entry: mask.size for entry, mask in masks.items()},
        encoding.notes,
        {
            value: encoding.classes[class_id]
            for value, class_id in encoding.class_ids.items()
            if class_id != IGNORE
        },
        has_names=bool(label_map and label_map.has_names),
    )


def _read_layers(
    source: LabelSource, entries: Sequence[FileEntry], label_map: LabelMap | None, errors: ErrorCollector
) -> LabelGroup | None:
    """Read one binary mask per class. Return None if the directories are not classes."""
    files = [file for entry in entries for file in source.layers[entry].values()]
    masks = errors.map_items(lambda file: read_mask(file.path), files)
    frame_layers = {
        entry: {name: masks[file] for name, file in source.layers[entry].items()}
        for entry in entries
        if all(file in masks for file in source.layers[entry].values())
    }
    if not frame_layers:
        return None
    encoding = MaskEncoding(list(masks.values()), None, errors)
    if not class_masks.is_class_layout(list(frame_layers.values()), encoding, label_map):
        return None
    names = (
        label_map.names
        if label_map
        else sorted({name for layers in frame_layers.values() for name in layers})
    )
    classes = (BACKGROUND, *filter(is_object, dict.fromkeys(names)))

    def decode_layers(entry: FileEntry, _: Size) -> np.ndarray:
        return class_masks.merge_layers(frame_layers[entry], encoding, classes)

    return LabelGroup(
        classes,
        {entry: partial(decode_layers, entry) for entry in frame_layers},
        {entry: next(iter(layers.values())).size for entry, layers in frame_layers.items()},
        ["Each class has a directory of binary masks."],
    )


def _read_annotations(
    source: LabelSource,
    entries: Sequence[FileEntry],
    label_map: LabelMap | None,
    is_from_file: bool,
    errors: ErrorCollector,
) -> LabelGroup:
    frames = {entry: source.annotations.frames[entry] for entry in entries}
    used_names = sorted({shape.name for frame in frames.values() for shape in frame.shapes})
    if source.format == "yolo":
        id_names = yolo.assign_id_names(set(map(int, used_names)), label_map, is_from_file)
        class_names = {str(class_id): name for class_id, name in id_names.items()}
    elif label_map and label_map.has_names:
        if set(used_names) & set(label_map.literal_names):
            label_map = label_map.use_literal_names()
        reserved_names = [name for name in used_names if not is_object(name)]
        class_names = {name: name for name in (*label_map.names, *reserved_names)}
    else:
        class_names = {name: name for name in (*source.annotations.declared_classes, *used_names)}
    classes = (BACKGROUND, *filter(is_object, dict.fromkeys(class_names.values())))
    for entry, frame in frames.items():
        if frame.error:
            errors.add(frame.error)
        for name in {shape.name for shape in frame.shapes} - class_names.keys():
            assert label_map
            errors.add(
                f"{entry.path} has the class {name!r}, which {label_map.source} does not list.",
                f"The listed classes are {', '.join(map(repr, class_names))}. "
                "Extend the list, or correct the label.",
            )

    def get_id(name: str) -> int:
        return get_class_id(class_names.get(name, BACKGROUND), classes)

    box_count = sum(shape.is_box for frame in frames.values() for shape in frame.shapes)
    return LabelGroup(
        classes,
        {entry: partial(rasterize_frame, entry, frame, get_id) for entry, frame in frames.items()},
        {entry: frame.size for entry, frame in frames.items()},
        [f"{box_count} objects have only a bounding box, which was filled."] if box_count else [],
        has_names=source.format != "yolo" or bool(label_map and label_map.has_names),
    )


def _check_names_distinct(groups: Sequence[LabelGroup]) -> None:
    """Raise if two names may denote one class."""
    spellings: dict[str, str] = {}
    for name in (name for group in groups for name in group.classes[1:]):
        if (other_name := spellings.setdefault(normalize_name(name), name)) != name:
            raise DatasetError(
                f"The labels have the classes {other_name!r} and {name!r}. If they are one class, use one "
                "spelling. If they are two, list all classes in data.classes."
            )
    default_names = {name for group in groups if not group.has_names for name in group.classes[1:]}
    stated_names = {name for group in groups if group.has_names for name in group.classes[1:]}
    if default_names and stated_names and default_names.isdisjoint(stated_names):
        raise DatasetError(
            f"Some labels have the classes {', '.join(sorted(stated_names))}, and others have only ids "
            f"({', '.join(sorted(default_names))}). List the classes in id order in data.classes."
        )
