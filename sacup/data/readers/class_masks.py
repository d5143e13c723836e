"""Layouts with one directory of binary masks per class, such as `masks/boat/` and `masks/plane/`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from sacup.data.readers.class_files import ClassFiles
from sacup.data.readers.discovery import FileEntry, get_context, get_role, get_subset, normalize_name
from sacup.data.readers.label_map import LabelMap, get_class_id
from sacup.data.readers.mask_encoding import MaskEncoding
from sacup.data.readers.masks import Mask
from sacup.data.readers.text import clean_name
from sacup.errors import DatasetError

type Layers = dict[str, FileEntry]
"""One frame's mask file for each class name."""

_MAX_LAYER_IOU = 0.25
"""Directories whose masks overlap more are versions of the same labels, not classes."""


def group_layers(
    masks: Sequence[FileEntry], frames: Sequence[FileEntry], class_files: ClassFiles
) -> dict[FileEntry, Layers]:
    """Group masks by frame, under entries without the class directory. Empty for any other layout."""
    frame_context = frozenset().union(*(get_context(frame.directories) for frame in frames))
    groups: dict[tuple[tuple[str, ...], str], Layers] = defaultdict(dict)
    for mask in masks:
        directories = [
            directory
            for directory in mask.directories
            if get_context((directory,)) - frame_context and not get_subset([directory])
        ]
        if not directories:
            return {}
        parents = tuple(directory for directory in mask.directories if directory != directories[-1])
        if groups[parents, mask.stem].setdefault(_get_class_name(clean_name(directories[-1])), mask) != mask:
            return {}
    names = {name for layers in groups.values() for name in layers}
    label_map = (class_files.configured_map or class_files.find_file_map(masks[0].path)) if names else None
    if label_map:
        listed_names = {normalize_name(name): name for name in label_map.names}
        if not set(map(normalize_name, names)) <= listed_names.keys():
            return {}
        groups = {
            key: {listed_names[normalize_name(name)]: mask for name, mask in layers.items()}
            for key, layers in groups.items()
        }
    elif len(names) < 2:
        return {}
    return {
        replace(next(iter(layers.values())), directories=key[0]): layers for key, layers in groups.items()
    }


def is_class_layout(
    frame_layers: Sequence[Mapping[str, Mask]], encoding: MaskEncoding, label_map: LabelMap | None
) -> bool:
    """Decide from the masks' content whether the directories are classes. Raise if that is ambiguous."""
    names = sorted({name for layers in frame_layers for name in layers})
    joined_names = ", ".join(names)
    if all(len(layers) < 2 for layers in frame_layers):
        # Numbered directories, such as day1 and day2, are batches.
        if not encoding.is_binary or (not label_map and any(re.search(r"\d", name) for name in names)):
            return False
        if not label_map:
            raise DatasetError(
                f"The binary masks are in the directories {joined_names}. If those are classes, set "
                f"'data.classes=[background,{','.join(names)}]'. If not, set "
                "'data.classes=[background,object]'."
            )
    elif not encoding.is_binary or (not label_map and _have_high_overlap(frame_layers, encoding)):
        raise DatasetError(
            f"Some frames have several labels, in the directories {joined_names}. If those are versions, "
            "choose one with data.labels. If they are classes, save binary masks and list them in "
            "data.classes."
        )
    return True


def merge_layers(layers: Mapping[str, Mask], encoding: MaskEncoding, classes: Sequence[str]) -> np.ndarray:
    """Return uint8 (H, W) class ids. Where layers overlap, the smaller region takes priority."""
    first_mask = next(iter(layers.values()))
    if mismatched_masks := [mask for mask in layers.values() if mask.size != first_mask.size]:
        raise DatasetError(
            f"{mismatched_masks[0].path} and {first_mask.path} label one frame, but differ in size."
        )
    regions = {name: encoding.decode_mask(mask) == 1 for name, mask in layers.items()}
    labels = np.zeros(first_mask.size, np.uint8)
    for name in sorted(regions, key=lambda name: -np.count_nonzero(regions[name])):
        labels[regions[name]] = get_class_id(name, classes)
    return labels


def _get_class_name(directory: str) -> str:
    """Strip a leading or trailing label word: `boat_masks` gives `boat`."""
    words = re.split(r"([\s_-]+)", directory)
    if len(words) > 2 and get_role(words[-1:]) == "labels":
        return "".join(words[:-2])
    return "".join(words[2:]) if len(words) > 2 and get_role(words[:1]) == "labels" else directory


def _have_high_overlap(frame_layers: Sequence[Mapping[str, Mask]], encoding: MaskEncoding) -> bool:
    intersections: Counter[tuple[str, str]] = Counter()
    unions: Counter[tuple[str, str]] = Counter()
    for layers in frame_layers:
        regions = {name: encoding.decode_mask(mask) == 1 for name, mask in sorted(layers.items())}
        for first_name, second_name in combinations(regions, 2):
            if regions[first_name].shape == regions[second_name].shape:
                intersections[first_name, second_name] += int(
                    (regions[first_name] & regions[second_name]).sum()
                )
                unions[first_name, second_name] += int((regions[first_name] | regions[second_name]).sum())
    return any(intersections[pair] > _MAX_LAYER_IOU * unions[pair] for pair in unions)
