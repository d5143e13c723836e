"""Pairing frames with labels by file name, and assigning unique frame names."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from sacup.data.readers.discovery import (
    FileEntry,
    count_common_directories,
    get_context,
    get_stem_key,
    get_subset,
    normalize_name,
)

type KeyFunction = Callable[[FileEntry], Hashable]

_KEY_FUNCTIONS: tuple[KeyFunction, ...] = (
    lambda entry: (get_context(entry.directories), normalize_name(entry.stem)),
    lambda entry: (get_context(entry.directories), get_stem_key(entry)),
    lambda entry: (entry.directories[-1:], normalize_name(entry.stem)),
    lambda entry: (get_subset(entry.directories), get_stem_key(entry)),
    lambda entry: normalize_name(entry.stem),
    get_stem_key,
)
"""In order of decreasing strictness."""


def pair_entries(frames: Sequence[FileEntry], labels: Sequence[FileEntry]) -> dict[FileEntry, FileEntry]:
    """Map frames to their labels. A key that several frames or several labels share pairs none of them."""
    pairs: dict[FileEntry, FileEntry] = {}
    for get_key in _KEY_FUNCTIONS:
        if len(pairs) == min(len(frames), len(labels)):
            break
        unpaired_labels = set(labels) - set(pairs.values())
        labels_by_key = _index_unique(labels, get_key)
        for key, frame in _index_unique(frames, get_key).items():
            if frame not in pairs and labels_by_key.get(key) in unpaired_labels:
                pairs[frame] = labels_by_key[key]
    return pairs


def find_conflicting_labels(frames: Sequence[FileEntry], labels: Sequence[FileEntry]) -> list[FileEntry]:
    """Find the labels whose stem key matches more labels than frames."""
    frame_counts = Counter(map(get_stem_key, frames))
    label_counts = Counter(map(get_stem_key, labels))
    return [
        label for label in labels if 0 < frame_counts[get_stem_key(label)] < label_counts[get_stem_key(label)]
    ]


def assign_frame_names(frames: Sequence[FileEntry]) -> list[str]:
    """Name frames by their stems, prefixed with as many directory names as uniqueness requires."""
    depth = count_common_directories(frames)
    naming_schemes: list[Callable[[FileEntry], Iterable[str]]] = [
        lambda frame: [frame.stem],
        lambda frame: [*(name for name in frame.directories[depth:] if get_context((name,))), frame.stem],
        lambda frame: [*frame.directories[depth:], frame.stem, frame.suffix[1:]],
    ]
    for get_components in naming_schemes:
        names = [sanitize_name("-".join(get_components(frame))) for frame in frames]
        if len(set(map(normalize_name, names))) == len(names):
            return names
    return [f"{name}-{index}" for index, name in enumerate(names)]


def sanitize_name(name: str) -> str:
    """Replace backslashes, control characters and undecodable bytes."""
    return re.sub(r"[\\\x00-\x1f\ud800-\udfff]", "_", name)


def _index_unique(entries: Iterable[FileEntry], get_key: KeyFunction) -> dict[Hashable, FileEntry]:
    groups = defaultdict(list)
    for entry in entries:
        groups[get_key(entry)].append(entry)
    return {key: group[0] for key, group in groups.items() if len(group) == 1}
