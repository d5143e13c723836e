"""Parsing of the class lists that labelling tools write, and selection of the list for a label."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import yaml

from sacup.data.frames import MAX_CLASSES
from sacup.data.readers.label_map import LabelMap, is_background_like, pack_colour
from sacup.data.readers.text import is_comment, read_lines, read_table, read_text, wrap_parse_errors
from sacup.errors import DatasetError

_YAML_SUFFIXES = (".yaml", ".yml")
_CLASS_FILE_NAME = re.compile(
    r"_?(class(es|[_-]?names|[_-]?dict)|label(s|_names)?|(label|colou?r)[_-]?map|label[_-]?colou?rs)"
    r"\.(txt|csv)|.*\.names|.*\.ya?ml",
    re.IGNORECASE,
)
_RGB = r"\(?(?P<r>\d+)[\s,;]+(?P<g>\d+)[\s,;]+(?P<b>\d+)\)?"
_LINE_PATTERNS = (
    rf"{_RGB}([\s,;:]+(?P<name>.+))?",
    rf"(?P<name>.+?)[\s,;:=]+{_RGB}(:.*)?",
    r"(?P<value>\d+)(\.0*)?(\s*[\t,;:=]\s*)(?P<name>.+)",
    r"(?P<name>.+?)(\s*[\t,;:=]\s*)(?P<value>\d+)",
)
_NUMBERED_LINE = re.compile(r"(?P<value>\d+)\s+(?P<name>.+)")
_UNIT = re.compile(
    r"([mck]?m|in(ch)?|f(oo)?t|met(re|er)|k?g|lbs?|t(on)?|l|lit(re|er)|gal(lon)?)\b", re.IGNORECASE
)
_COLUMN_ALIASES = {
    "name": ("name", "classname", "class", "label", "category"),
    "value": ("pixelvalue", "value", "id", "classid", "index"),
    "r": ("r", "red"),
    "g": ("g", "green"),
    "b": ("b", "blue"),
}


class ClassFiles:
    """A data set's class files. Each applies to the labels in its directory and below."""

    def __init__(self, paths: Iterable[Path], configured_map: LabelMap | None) -> None:
        self.configured_map = configured_map
        self._maps_by_directory: dict[Path, list[LabelMap]] = defaultdict(list)
        for path in paths:
            try:
                label_map = read_class_file(path)
            except DatasetError:
                # `data.classes` with values replaces the files, so it also overrides a malformed one.
                if configured_map and configured_map.values:
                    continue
                raise
            if label_map.names:
                self._maps_by_directory[path.parent].append(label_map)
        self._all_maps = list(dict.fromkeys(chain.from_iterable(self._maps_by_directory.values())))

    def find_file_map(self, label_path: Path) -> LabelMap | None:
        """Merge the class files in the label's nearest parent directory that has any, or else all of them."""
        directories = (parent for parent in label_path.parents if parent in self._maps_by_directory)
        directory = next(directories, None)
        label_maps = self._all_maps if directory is None else self._maps_by_directory[directory]
        # Of two lists that differ only by a leading background, the shorter is for YOLO labels.
        if label_path.suffix.lower() == ".txt":
            listed_names = {label_map.names for label_map in label_maps}
            label_maps = [label_map for label_map in label_maps if label_map.names[1:] not in listed_names]
        else:
            object_names = {label_map.names[1:] for label_map in label_maps}
            label_maps = [label_map for label_map in label_maps if label_map.names not in object_names]
        return _merge_label_maps(label_maps)

    def find_mask_map(self, label_path: Path) -> LabelMap | None:
        """Return the map that decodes a mask's values. Configured values override a single class list."""
        configured_map = self.configured_map
        if configured_map and configured_map.values:
            has_local_lists = len(self._maps_by_directory) > 1 and len(self._all_maps) > 1
            if not has_local_lists:
                return configured_map
        return self.find_id_map(label_path)

    def find_id_map(self, label_path: Path) -> LabelMap | None:
        """Return the map that names a label's ids. `data.classes` matches by name, or else renames."""
        configured_map = self.configured_map
        try:
            file_map = self.find_file_map(label_path)
        except DatasetError:
            if configured_map and configured_map.values:
                return configured_map
            raise
        if not file_map or not configured_map:
            return file_map or configured_map
        if file_map.literal_names and set(file_map.literal_names) & set(configured_map.names):
            file_map = file_map.use_literal_names()
        if file_map.has_names and set(file_map.object_names) <= set(configured_map.names):
            return file_map
        if configured_map.values and len(self._all_maps) == 1:
            return configured_map
        if renamed_map := file_map.rename_classes(configured_map):
            return renamed_map
        raise DatasetError(
            f"{file_map.source} lists {', '.join(file_map.names)}, but data.classes lists "
            f"{', '.join(configured_map.names)}. Use the file's names in any order, or give one name for "
            "each of its classes in its order."
        )


def is_class_file(path: Path) -> bool:
    """Whether the file's name is that of a class list. A YAML file of any name may be one."""
    return bool(_CLASS_FILE_NAME.fullmatch(path.name))


def read_class_file(path: Path) -> LabelMap:
    with wrap_parse_errors(path, "as a list of classes"):
        if path.suffix.lower() in _YAML_SUFFIXES:
            return LabelMap.from_names(_read_yolo_names(path), str(path))
        if path.suffix.lower() != ".csv":
            return _read_text_file(path)
        rows = read_table(path, _COLUMN_ALIASES, required_columns=["name"])
        if not all(row["name"] for row in rows):
            raise ValueError("a row has no class name")
        return _convert_rows(rows, str(path))


def _merge_label_maps(label_maps: Sequence[LabelMap]) -> LabelMap | None:
    """Combine a list of values with a list of names. Lists of the same kind must be equal."""
    value_maps = [label_map for label_map in label_maps if label_map.values]
    name_maps = [label_map for label_map in label_maps if not label_map.values]
    for group in (value_maps, name_maps):
        for other_map in group[1:]:
            if other_map != group[0]:
                raise _create_conflict_error(group[0], other_map)
    if value_maps and name_maps and not value_maps[0].has_names:
        if renamed_map := value_maps[0].rename_classes(name_maps[0]):
            return renamed_map
        raise _create_conflict_error(value_maps[0], name_maps[0])
    return next(iter(value_maps + name_maps), None)


def _create_conflict_error(first_map: LabelMap, second_map: LabelMap) -> DatasetError:
    return DatasetError(
        f"{first_map.source} ({', '.join(first_map.names)}) and "
        f"{second_map.source} ({', '.join(second_map.names)}) list "
        "different classes for the same labels. Remove one, or move each into its labels' directory."
    )


def _read_yolo_names(path: Path) -> list[str]:
    if path.stem.lower() not in ("data", "dataset") and not re.search(rb"\bnames\W*:", path.read_bytes()):
        return []
    try:
        # BaseLoader keeps scalars as text. Other loaders convert a class called "no" to False.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error
    if not isinstance(content, dict):
        return []
    if "kpt_shape" in content:
        raise ValueError("it has kpt_shape, so the labels are keypoints. Export them for segmentation")
    names = content.get("names", [])
    if isinstance(names, dict):
        names_by_id = {_parse_integer(class_id): name for class_id, name in names.items()}
        class_count = min(max(names_by_id, default=-1) + 1, 100 * MAX_CLASSES)
        names = [names_by_id.get(class_id, f"unnamed-{class_id}") for class_id in range(class_count)]
    if not isinstance(names, list):
        raise ValueError("names must be a list")
    if not all(name.strip() for name in names):
        raise ValueError("names has an empty entry")
    return [name.strip() for name in names]


def _read_text_file(path: Path) -> LabelMap:
    lines = [line for line in read_lines(path) if line and not is_comment(line)]
    for pattern in _LINE_PATTERNS:
        matches = [match for line in lines if (match := re.fullmatch(pattern, line))]
        if len(matches) == len(lines):
            return _convert_rows([match.groupdict("") for match in matches], str(path))
    if any(re.search(rf"{_RGB}|\d.*,.*\d.*,.*\d|::$", line) for line in lines):
        invalid_line = next((line for line in lines if not re.search(_RGB, line)), lines[0])
        raise ValueError(f"the line {invalid_line!r} is not a name and a colour, as in boat:51,221,255")
    matches = [match for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    names = [match["name"] for match in matches]
    values = [int(match["value"]) for match in matches]
    if len(set(names)) < len(lines) or len(set(values)) < len(lines) or any(map(_UNIT.match, names)):
        return LabelMap.from_names(lines, str(path))
    label_map = LabelMap.from_values(zip(names, values, strict=True), str(path))
    is_enumeration = min(values) <= 1 and max(values) - min(values) == len(values) - 1
    if is_enumeration or 0 in values or any(map(is_background_like, names)):
        return label_map
    return replace(label_map, literal_names=tuple(lines))


def _convert_rows(rows: Sequence[Mapping[str, str]], source: str) -> LabelMap:
    names = [row["name"] for row in rows]
    if rows and "r" in rows[0]:
        values = [pack_colour(*(_parse_integer(row[channel]) for channel in "rgb")) for row in rows]
    elif rows and "value" in rows[0]:
        values = [_parse_integer(row["value"]) for row in rows]
    else:
        return LabelMap.from_names(names, source)
    return LabelMap.from_values(zip(names, values, strict=True), source)


def _parse_integer(integer_text: str) -> int:
    # Spreadsheets and pandas write 1 as 1.0.
    if not re.fullmatch(r"\d+(\.0*)?", integer_text):
        raise ValueError(f"{integer_text!r} is not a non-negative integer")
    return int(float(integer_text))
