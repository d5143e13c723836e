"""Files that assign frames to subsets and to recording conditions."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from sacup.data.readers.discovery import (
    FileEntry,
    Subset,
    get_subset,
    normalize_name,
    normalize_stem,
    split_words,
    strip_image_suffix,
)
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.text import clean_name, read_lines, read_table
from sacup.errors import DatasetError

CONDITIONS_FILE = "conditions.csv"
PROVENANCE_FILE = "provenance.jsonl"
FITTED_FRAMES_FILE = "fitted.frames"

_COLUMN_ALIASES = {"frame": ("frame", "name", "filename", "file", "image"), "condition": ("condition",)}


def is_subset_list(entry: FileEntry) -> bool:
    """Whether `entry` is a list of frames such as VOC's `ImageSets/Segmentation/train.txt`."""
    return entry.suffix == ".txt" and len(split_words(entry.stem)) == 1 and bool(get_subset([entry.stem]))


def read_subset_lists(
    entries: Sequence[FileEntry], frames: Sequence[FileEntry], errors: ErrorCollector
) -> dict[FileEntry, Subset]:
    """Return the subset of each frame that a list names."""
    list_entries = [entry for entry in entries if is_subset_list(entry)]
    # VOC stores the splits of other tasks beside this one, and trainval as the union of two subsets.
    list_entries = [
        entry for entry in list_entries if "Segmentation" in entry.directories[-1:]
    ] or list_entries
    list_entries.sort(key=lambda entry: normalize_name(entry.stem) == "trainval")
    frames_by_stem = defaultdict(list)
    for frame in frames:
        frames_by_stem[normalize_stem(frame.stem)].append(frame)
    subsets: dict[FileEntry, Subset] = {}
    for entry in list_entries:
        subset = get_subset([entry.stem])
        with errors.collect_errors():
            for line in filter(None, read_lines(entry.path)):
                for frame in _match_listed_path(line, entry, frames_by_stem.get(get_listed_stem(line), [])):
                    if (
                        subsets.setdefault(frame, subset) != subset
                        and normalize_name(entry.stem) != "trainval"
                    ):
                        errors.add(f"{entry.path} lists {line}, which is also in the {subsets[frame]} list.")
    return subsets


def get_listed_stem(listed_path: str) -> str:
    return normalize_stem(strip_image_suffix(PureWindowsPath(listed_path).name))


def _match_listed_path(line: str, list_entry: FileEntry, frames: Sequence[FileEntry]) -> list[FileEntry]:
    """Among `frames` with the line's stem, select those whose directories best match the line's."""
    listed_directories = list(map(normalize_name, PureWindowsPath(line).parts[:-1]))
    subset = get_subset([list_entry.stem])

    def score_frame(frame: FileEntry) -> tuple[int, int, bool]:
        directories = list(map(normalize_name, frame.directories))
        return (
            _count_common_prefix(reversed(listed_directories), reversed(directories)),
            _count_common_prefix(list_entry.directories, frame.directories),
            get_subset(frame.directories) == subset,
        )

    best_score = max(map(score_frame, frames), default=None)
    return [frame for frame in frames if score_frame(frame) == best_score]


def _count_common_prefix(first: Iterable[str], second: Iterable[str]) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))


def read_conditions(path: Path, names: Sequence[str], is_required: bool) -> list[str]:
    """Return each frame's condition from a table. Unless `is_required`, an unlisted frame has ""."""
    conditions: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for row in read_table(path, _COLUMN_ALIASES, required_columns=list(_COLUMN_ALIASES)):
        spelling = clean_name(row["condition"])
        key = normalize_name(unicodedata.normalize("NFKC", spelling)).rstrip(".")
        condition = spellings.setdefault(key, spelling)
        if conditions.setdefault(get_listed_stem(row["frame"]), condition) != condition:
            raise DatasetError(f"{path} gives {row['frame']} two conditions.")
    missing_names = [name for name in names if not conditions.get(normalize_stem(name))]
    if missing_names and is_required:
        raise DatasetError(
            f"{path} gives no condition for {len(missing_names)} frames: {', '.join(missing_names[:10])}."
        )
    return [conditions.get(normalize_stem(name), "") for name in names]


def match_conditions(conditions: Sequence[str], frames: Sequence[FileEntry]) -> list[str]:
    """Return the condition in each frame's stem or innermost directory name that has one, or ""."""
    conditions_by_phrase = {f" {' '.join(split_words(condition))} ": condition for condition in conditions}
    phrases = sorted(conditions_by_phrase, key=len, reverse=True)

    def find_condition(frame: FileEntry) -> str:
        names = (f" {' '.join(split_words(name))} " for name in (frame.stem, *reversed(frame.directories)))
        return next(
            (conditions_by_phrase[phrase] for name in names for phrase in phrases if phrase in name), ""
        )

    return list(map(find_condition, frames))
