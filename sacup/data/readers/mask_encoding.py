"""Conversion of a set of masks to class ids, with one value mapping for the whole set."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from sacup.data.frames import IGNORE
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.label_map import BACKGROUND, COLOUR_FLAG, LabelMap, format_value, is_ignored
from sacup.data.readers.lossy_masks import (
    MIN_LEVEL_DISTANCE,
    check_region_values,
    estimate_levels,
    find_nearest_level,
    measure_distance,
    quantize_pixels,
)
from sacup.data.readers.masks import Mask, read_mask_values
from sacup.data.readers.value_mapping import (
    SMALL_ID_LIMIT,
    VALUES_HINT,
    VOC_BORDER,
    WHITE_VALUES,
    assign_value_names,
)

_MAX_NOISE_FRACTION = 0.01
"""As a fraction of all object pixels."""
_NOISE = -1
"""The replacement of a noise value that is close to no class value. Its pixels are ignored."""


class MaskEncoding:
    """The classes of a set of masks, and the class id of each of their values."""

    def __init__(self, masks: Sequence[Mask], label_map: LabelMap | None, errors: ErrorCollector) -> None:
        exact_masks = [mask for mask in masks if mask.runs]
        lossy_masks = [mask for mask in masks if not mask.runs]
        self._uses_indices = _are_indices_ids(exact_masks, label_map)
        self._replacements = _find_noise_values(exact_masks, label_map)
        known_values = {self._get_value(mask, value) for mask in exact_masks for value in mask.counts}
        known_values.update(label_map.values if label_map and not label_map.literal_names else ())
        self._levels = estimate_levels(
            (mask.counts for mask in lossy_masks),
            sorted(value for value in known_values if value == 0 or value >= SMALL_ID_LIMIT),
        )
        check_region_values({value for mask in lossy_masks for value in mask.region_values}, self._levels)
        mask_counts = [self._count_values(mask) for mask in masks]
        totals: Counter[int] = Counter()
        for counts in mask_counts:
            totals.update(counts)
        # Tools save a binary mask as 0 and 1 or as 0 and 255, and one data set may have both.
        self.is_binary = totals.keys() <= {0, 1, *WHITE_VALUES} and all(
            len(counts.keys() - {0}) < 2 for counts in mask_counts
        )
        value_names = assign_value_names(totals, label_map, self.is_binary)
        self.classes = _list_classes(list(value_names.values()))
        self.class_ids = {
            value: IGNORE if is_ignored(name) else self.classes.index(name)
            for value, name in value_names.items()
        }
        for mask, counts in zip(masks, mask_counts, strict=True):
            if label_map and (unknown_values := sorted(counts.keys() - value_names.keys())):
                joined_values = ", ".join(map(format_value, unknown_values[:8]))
                errors.add(
                    f"{mask.path} has {joined_values}, which {label_map.source} does not name.", VALUES_HINT
                )
        self.notes = self._describe_values(totals.keys(), len(lossy_masks))

    def decode_mask(self, mask: Mask) -> np.ndarray:
        """Return the mask as uint8 (H, W) class ids."""
        if mask.runs is None:
            level_ids = np.array([self.class_ids.get(level, IGNORE) for level in self._levels], np.uint8)
            return level_ids[quantize_pixels(read_mask_values(mask.path), self._levels)]
        run_values, run_lengths = mask.runs
        ids = np.array(
            [self.class_ids.get(self._get_value(mask, value), IGNORE) for value in mask.counts], np.uint8
        )
        return np.repeat(ids[np.searchsorted(list(mask.counts), run_values)], run_lengths).reshape(mask.size)

    def _get_value(self, mask: Mask, stored_value: int) -> int:
        if mask.runs is None:
            return find_nearest_level(stored_value, self._levels)
        if mask.palette is None:
            return self._replacements.get(stored_value, stored_value)
        return stored_value if self._uses_indices and _has_colours(mask) else mask.palette[stored_value]

    def _count_values(self, mask: Mask) -> Counter[int]:
        counts: Counter[int] = Counter()
        for stored_value, count in mask.counts.items():
            counts[self._get_value(mask, stored_value)] += count
        del counts[_NOISE]
        return counts

    def _describe_values(self, values: Collection[int], lossy_count: int) -> list[str]:
        names = dict(enumerate(self.classes)) | {IGNORE: "ignored"}
        pairs = sorted((self.class_ids[value], value) for value in values if value in self.class_ids)
        mapping = ", ".join(f"{format_value(value)} = {names[class_id]}" for class_id, value in pairs)
        notes = [f"Mask values: {mapping}."]
        if lossy_count:
            notes.append(
                f"{lossy_count} masks are lossy or interpolated: pixels took the nearest class value."
            )
        if self._replacements:
            replacements = ", ".join(
                f"{format_value(value)} as {'ignored' if target == _NOISE else format_value(target)}"
                for value, target in list(self._replacements.items())[:8]
            )
            notes.append(
                f"{len(self._replacements)} mask values occur only as noise, and were read: {replacements}."
            )
        return notes


def _list_classes(names: Sequence[str]) -> tuple[str, ...]:
    """Deduplicate `names`. If the first is the ignored class, an empty background takes its id."""
    first_name = BACKGROUND if is_ignored(names[0]) else names[0]
    return tuple(name for name in dict.fromkeys([first_name, *names]) if not is_ignored(name))


def _find_noise_values(masks: Sequence[Mask], label_map: LabelMap | None) -> dict[int, int]:
    """Map the values that editing left among grey-level or colour classes to their replacements.

    A noise value fills no 3 x 3 block in any mask, and is either close to a class value or rare.
    Sets of small class ids have none: there, a thin value is a thin object.
    """
    totals: Counter[int] = Counter()
    solid_values = set(label_map.values) if label_map else set()
    for mask in masks:
        if mask.palette is None:
            totals.update(mask.counts)
            solid_values.update(mask.counts.keys() - mask.thin_values)
    object_values = solid_values - {0, VOC_BORDER}
    if not object_values or min(object_values) < SMALL_ID_LIMIT:
        return {}
    max_count = _MAX_NOISE_FRACTION * sum(totals[value] for value in object_values)
    is_id_list = bool(label_map and not label_map.values and len(label_map.object_names) > len(object_values))
    replacements = {}
    for value in sorted(totals.keys() - solid_values - {0, VOC_BORDER}):
        nearest_value = find_nearest_level(value, sorted(solid_values))
        is_close = measure_distance(value, nearest_value) < MIN_LEVEL_DISTANCE
        if not is_id_list and (totals[value] <= max_count or (is_close and nearest_value != 0)):
            replacements[value] = nearest_value if is_close else _NOISE
    return replacements


def _are_indices_ids(masks: Sequence[Mask], label_map: LabelMap | None) -> bool:
    """Labelling tools store class ids as palette indices, but editors and optimizers renumber them."""
    entries = {
        entry for mask in masks if mask.palette and _has_colours(mask) for entry in mask.palette.items()
    }
    colours = {colour for _, colour in entries}
    if all(colour < COLOUR_FLAG for colour in colours):
        return False
    if label_map and colours <= {*label_map.values, VOC_BORDER}:
        return False
    has_rgb_masks = any(max(mask.counts) >= COLOUR_FLAG for mask in masks)
    if has_rgb_masks or any(index and not colour for index, colour in entries):
        return False
    return len(entries) == len(colours) == len({index for index, _ in entries})


def _has_colours(mask: Mask) -> bool:
    """False for the palette that a PNG optimizer derives from grey class ids."""
    return max((mask.palette or {0: 0}).values()) >= SMALL_ID_LIMIT
