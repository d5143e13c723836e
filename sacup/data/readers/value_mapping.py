"""Assignment of class names to the values that a set of masks contains."""

from collections import Counter
from collections.abc import Sequence

from sacup.data.frames import MAX_CLASSES
from sacup.data.readers.label_map import (
    BACKGROUND,
    COLOUR_FLAG,
    LabelMap,
    format_classes_override,
    format_value,
    is_background_like,
    is_background_synonym,
    pack_colour,
    unpack_colour,
)
from sacup.errors import DatasetError

SMALL_ID_LIMIT = 32
WHITE_VALUES = frozenset({255, 65535})
VOC_BORDER = pack_colour(224, 224, 192)
VALUES_HINT = "State what each value means, as in 'data.classes={background:0,boat:[51,221,255],ignore:255}'."

_IGNORED = "ignore"
_OBJECT = "object"

type ValueNames = dict[int, str]
"""The class name of each mask value, in class order. The first name is class 0."""


def assign_value_names(totals: Counter[int], label_map: LabelMap | None, is_binary: bool) -> ValueNames:
    """Name mask values, given their pixel `totals`. Values that `label_map` does not cover are omitted."""
    if label_map and label_map.literal_names:
        object_values = totals.keys() - {0, *WHITE_VALUES}
        if not (object_values <= set(label_map.values) and totals.keys() & set(label_map.values)):
            label_map = label_map.use_literal_names()
    if label_map and label_map.values:
        return _apply_stated_values(label_map, is_binary)
    value_names = (
        _apply_class_list(totals, label_map, is_binary) if label_map else _name_values(totals, is_binary)
    )
    if not label_map or label_map.source != "data.classes":
        _check_not_inverted(totals, value_names)
    return value_names


def _apply_stated_values(label_map: LabelMap, is_binary: bool) -> ValueNames:
    value_names = label_map.names_by_value
    if label_map.names[0] != BACKGROUND and label_map.values[0] != 0:
        value_names = {0: BACKGROUND} | value_names
    names = list(dict.fromkeys(value_names.values()))
    default_names = _name_special_values(names, is_binary)
    # A colour map also applies to masks that store its row indices.
    if not any(0 < value < SMALL_ID_LIMIT for value in value_names):
        default_names |= dict(enumerate(names))
    return value_names | {value: name for value, name in default_names.items() if value not in value_names}


def _apply_class_list(totals: Counter[int], label_map: LabelMap, is_binary: bool) -> ValueNames:
    """Match a list of names to ids by position, or to other values in the order of `_name_values`."""
    names = list(label_map.names)
    default_names = _name_values(totals, is_binary)
    default_classes = [name for name in dict.fromkeys(default_names.values()) if name != _IGNORED]
    max_id = max(totals.keys() - {*WHITE_VALUES, VOC_BORDER}, default=0)
    if BACKGROUND not in names:
        required_count = max(max_id + 1, 2) if max_id <= len(names) else len(default_classes)
        if 1 < len(names) == required_count - 1:
            class_values = [value for value, name in default_names.items() if name != _IGNORED]
            _check_first_name_is_object(
                totals, label_map, range(required_count) if max_id <= len(names) else class_values
            )
        if len(names) < required_count or not _starts_with_background(totals, label_map):
            names.insert(0, BACKGROUND)
    if max_id < len(names):
        if max_id == 0 and len(names) > 2 and totals.keys() & WHITE_VALUES:
            raise DatasetError(
                f"The masks are black and white, but {label_map.source} lists {', '.join(names)}. State the "
                f"class of white, as in {format_classes_override(names, [0, max(totals)])}."
            )
        return _sort_background_first(dict(enumerate(names))) | _name_special_values(names, is_binary)
    if set(default_classes) <= set(names):
        return dict(enumerate(names)) | default_names
    voc_colours = [_get_voc_colour(index) for index in range(len(names))]
    if totals.keys() <= {*voc_colours, VOC_BORDER} and max_id >= COLOUR_FLAG:
        return _sort_background_first(dict(zip(voc_colours, names, strict=True))) | {VOC_BORDER: _IGNORED}
    if len(default_classes) != len(names):
        return dict(enumerate(names)) | _name_special_values(names, is_binary)
    names.sort(key=lambda name: name != BACKGROUND)
    renames = dict(zip(default_classes, names, strict=True)) | {_IGNORED: _IGNORED}
    values = [value for value, name in default_names.items() if name != _IGNORED]
    if max_id >= COLOUR_FLAG and len(names) > 2 and label_map.source != "data.classes":
        raise DatasetError(
            f"{label_map.source} does not map colours to classes. Set, for example, "
            f"{format_classes_override(names, values)} or "
            f"{format_classes_override(names, [values[0], *reversed(values[1:])])}."
        )
    return {value: renames[name] for value, name in default_names.items()}


def _starts_with_background(totals: Counter[int], label_map: LabelMap) -> bool:
    """Whether the first name of a list without `background` is value 0, where the values match both cases."""
    names = label_map.names
    if is_background_synonym(names[0]):
        return True
    if 0 not in totals:
        return max(totals) >= SMALL_ID_LIMIT and is_background_like(names[0])
    if max(totals, key=totals.__getitem__) != 0:
        reason = "0 is not the most frequent mask value"
    elif _has_several_terrains(names):
        reason = "it lists several terrains"
    else:
        return is_background_like(names[0])
    raise DatasetError(
        f"{label_map.source} has no background class, and {reason}. If 0 is "
        f"{names[0]}, set {format_classes_override(names, range(len(names)))}. If 1 is, set "
        f"{format_classes_override((BACKGROUND, *names), range(len(names) + 1))}."
    )


def _has_several_terrains(names: Sequence[str]) -> bool:
    """Whether `names` starts with a terrain and has another, so that terrains may be the object classes."""
    terrains = [name for name in names if is_background_like(name) and not is_background_synonym(name)]
    return len(terrains) > 1 and terrains[0] == names[0]


def _check_first_name_is_object(totals: Counter[int], label_map: LabelMap, values: Sequence[int]) -> None:
    """Raise if a list with one name fewer than `values` would start at 0 without the last value.

    Prepending background would then rename every class as soon as a frame with a new value is added.
    """
    names = label_map.names
    if is_background_like(names[0]) and not _has_several_terrains(names) and totals.most_common(1)[0][0] == 0:
        raise DatasetError(
            f"{label_map.source} lists {len(names)} classes, but the masks have {len(values)} values. If 0 "
            f"is {names[0]}, name the last value, as in "
            f"{format_classes_override((*names, _get_default_name(values[-1])), values)}. If "
            f"{format_value(values[1])} is, set {format_classes_override((BACKGROUND, *names), values)}."
        )


def _name_special_values(names: Sequence[str], is_binary: bool) -> ValueNames:
    object_names = [name for name in names if name != BACKGROUND]
    white_name = object_names[-1] if is_binary and len(names) == 2 else _IGNORED
    return dict.fromkeys(sorted(WHITE_VALUES), white_name) | {VOC_BORDER: _IGNORED}


def _name_values(totals: Counter[int], is_binary: bool) -> ValueNames:
    """Name each class after its value alone, so that its name does not depend on the other values."""
    if is_binary:
        return {0: BACKGROUND, 1: _OBJECT} | dict.fromkeys(sorted(WHITE_VALUES), _OBJECT)
    object_values = totals.keys() - {0, *WHITE_VALUES, VOC_BORDER}
    max_value = max(object_values, default=255)
    are_ids = max_value <= 2 * len(object_values) and max_value < MAX_CLASSES
    ignored_values = [VOC_BORDER, *(sorted(WHITE_VALUES) if are_ids or max_value < SMALL_ID_LIMIT else ())]
    if are_ids and 0 in totals:
        values = list(range(max_value + 1))
    else:
        values = sorted(totals.keys() - set(ignored_values))
        if max_value >= COLOUR_FLAG and any(0 < value < SMALL_ID_LIMIT for value in values):
            raise DatasetError(f"Some masks hold class ids and others colours. {VALUES_HINT}")
        background_value = 0 if 0 in totals else max(values, key=totals.__getitem__, default=0)
        values.sort(key=lambda value: value != background_value)
    if len(values) > MAX_CLASSES:
        raise DatasetError(f"The masks have {len(values)} values, but the limit is {MAX_CLASSES} classes.")
    names = [BACKGROUND, *map(_get_default_name, values[1:])]
    if names.count(_OBJECT) > 1:
        names = [
            name if name != _OBJECT or value == 1 else f"class-{value}"
            for name, value in zip(names, values, strict=True)
        ]
    return dict(zip(values or [0], names, strict=True)) | dict.fromkeys(ignored_values, _IGNORED)


def _get_default_name(value: int) -> str:
    """The values of a binary mask keep their name when frames with further classes are added."""
    if value == 1 or value in WHITE_VALUES:
        return _OBJECT
    return f"class-{value}" if value < COLOUR_FLAG else f"colour-{bytes(unpack_colour(value)).hex()}"


def _check_not_inverted(totals: Counter[int], value_names: ValueNames) -> None:
    """Raise if black would be background although most pixels are white."""
    white_value = max(WHITE_VALUES, key=totals.__getitem__)
    if (
        0 in totals
        and 2 * totals[white_value] > totals.total()
        and value_names.get(white_value, _IGNORED) != _IGNORED
    ):
        values = [value for value in value_names if value in totals]
        names = [value_names[value] for value in values]
        swapped_values = [{0: white_value, white_value: 0}.get(value, value) for value in values]
        raise DatasetError(
            f"Most mask pixels are {format_value(white_value)}. If that is background, set "
            f"{format_classes_override(names, swapped_values)}. If 0 is, set "
            f"{format_classes_override(names, values)}."
        )


def _sort_background_first(value_names: ValueNames) -> ValueNames:
    return dict(sorted(value_names.items(), key=lambda item: item[1] != BACKGROUND))


def _get_voc_colour(class_id: int) -> int:
    """Return the colour of PASCAL VOC's palette, which distributes the id's bits over the three channels."""
    channels = (
        sum((class_id >> 3 * bit + channel & 1) << 7 - bit for bit in range(3)) for channel in range(3)
    )
    return pack_colour(*channels)
