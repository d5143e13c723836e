"""Resolving the synthesis rule of each class: from the config where it is set, otherwise by measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sacup.analysis.instances import Instance, dilate_mask, get_background_mask, get_ring_width
from sacup.analysis.shadow_statistics import ShadowStatistics
from sacup.data.frames import ClassRule, Frames

_MAX_OBJECT_AREA_FRACTION = 0.15
_MAX_SHADOW_INTENSITY = 0.9
_MIN_SHADOWED_FRACTION = 0.5
_CONTRAST_SAMPLE_COUNT = 60


@dataclass(frozen=True)
class ResolvedClassRule:
    paste: bool
    """True for a movable object, false for a region such as a wall."""
    shadow: bool
    brightness: Literal["difference", "ratio"]
    configured: tuple[str, ...] = ()
    """The names of the fields that the config set."""

    def format_summary(self, brightness: bool = True) -> str:
        """A one-line summary. `brightness=False` omits that rule, for methods that ignore it."""
        if not self.paste:
            return "region, never pasted"
        brightness_text = f", brightness by {self.brightness}" if brightness else ""
        return f"object, {'with' if self.shadow else 'no'} shadow{brightness_text}"


def is_object(frames: Frames, label: int, instances: Sequence[Instance]) -> bool:
    """Whether class `label` is pasted. A region spans the insonified area, or covers much of the frame."""
    configured_paste = frames.rules.get(frames.classes[label], ClassRule()).paste
    class_instances = [instance for instance in instances if instance.label == label]
    if configured_paste is not None or not class_instances:
        return bool(configured_paste and class_instances)
    areas = np.array([instance.area for instance in class_instances])
    frame_areas = [np.prod(frames.sizes[instance.frame]) for instance in class_instances]
    spanning_fraction = np.average([instance.spans_view for instance in class_instances], weights=areas)
    return bool(spanning_fraction < 0.5 and np.median(areas / frame_areas) < _MAX_OBJECT_AREA_FRACTION)


def resolve_class_rule(
    frames: Frames, label: int, instances: Sequence[Instance], shadow: ShadowStatistics | None
) -> ResolvedClassRule:
    """The rule of class `label`, from its `instances` and its measured `shadow`."""
    rule = frames.rules.get(frames.classes[label], ClassRule())
    # A mostly dark label already includes the shadow. Subtracting from it would clip it to 0.
    is_dark = _measure_dark_fraction(frames, instances) > 0.5
    casts_shadow = (
        shadow is not None
        and shadow.intensity < _MAX_SHADOW_INTENSITY
        and shadow.darker > _MIN_SHADOWED_FRACTION
    )
    return ResolvedClassRule(
        paste=is_object(frames, label, instances),
        shadow=shadow is not None and (casts_shadow and not is_dark if rule.shadow is None else rule.shadow),
        brightness=rule.brightness or ("ratio" if is_dark else "difference"),
        configured=tuple(rule.model_dump(exclude_none=True)),
    )


def _measure_dark_fraction(frames: Frames, instances: Sequence[Instance]) -> float:
    """The median fraction of an object's pixels that are darker than the surrounding background."""
    fractions = []
    for instance in instances[:: len(instances) // _CONTRAST_SAMPLE_COUNT + 1]:
        image = frames[instance.frame][0]
        ring_width = get_ring_width(frames.sizes[instance.frame])
        patch = instance.crop_array(image, ring_width)
        object_mask = np.pad(instance.shape, ring_width)
        background_mask = get_background_mask(frames, instance.frame)
        ring_mask = dilate_mask(object_mask, ring_width) & ~object_mask
        ring_mask &= instance.crop_array(background_mask, ring_width)
        if ring_mask.any():
            fractions.append((patch[object_mask] < np.median(patch[ring_mask])).mean())
    return float(np.median(fractions)) if fractions else 0
