"""Finds the classes that label the seabed. Synthesis treats them as background: objects may lie on them."""

from collections.abc import Sequence

import numpy as np

from sacup.analysis.class_rules import is_object
from sacup.analysis.instances import Instance
from sacup.data.frames import Frames

_MIN_AREA_FRACTION = 1 / 3
_MIN_SURROUNDED_FRACTION = 0.1
_MAX_SAMPLE_COUNT = 200
_NEIGHBOURHOOD_WIDTH = 3


def find_seabed_labels(frames: Frames, instances: Sequence[Instance]) -> list[int]:
    """Return the region labels that surround over 10% of objects or have a median area fraction > 1/3."""
    labels = sorted({instance.label for instance in instances})
    region_labels = [label for label in labels if not is_object(frames, label, instances)]
    if not region_labels:
        return []
    objects = [instance for instance in instances if instance.label not in region_labels]
    surrounding_labels = [
        _find_surrounding_label(frames, instance)
        for instance in objects[:: len(objects) // _MAX_SAMPLE_COUNT + 1]
    ]
    area_fractions = frames.pixel_counts.numpy() / np.prod(frames.sizes, axis=1)[:, None]
    return [
        label
        for label in region_labels
        if surrounding_labels.count(label) > _MIN_SURROUNDED_FRACTION * len(surrounding_labels)
        or np.median(area_fractions[area_fractions[:, label] > 0, label]) > _MIN_AREA_FRACTION
    ]


def unlabel_seabed(frames: Frames, seabed_labels: Sequence[int]) -> Frames:
    """Return `frames` with the `seabed_labels` replaced by background."""
    if not seabed_labels:
        return frames
    lookup_table = np.arange(256, dtype=np.uint8)
    lookup_table[list(seabed_labels)] = 0
    return frames.with_masks([lookup_table[mask] for _, mask in frames])


def _find_surrounding_label(frames: Frames, instance: Instance) -> int:
    """Return the label of at least 75% of the pixels around `instance`, or 0 if there is none."""
    labels = instance.crop_array(frames[instance.frame][1], _NEIGHBOURHOOD_WIDTH)
    counts = np.bincount(labels[labels != instance.label], minlength=1)
    return int(counts.argmax()) if counts.max() >= 0.75 * counts.sum() else 0
