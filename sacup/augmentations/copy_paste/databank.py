"""The DataBank of SACuP and SACuP+: the extracted objects, and the statistics of their classes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from itertools import chain, compress, groupby
from typing import Any

import numpy as np
import torch

from sacup.analysis.class_statistics import ClassStatistics
from sacup.analysis.instances import Instance, dilate_mask, find_instances, trace_outline
from sacup.analysis.seabed import find_seabed_labels, unlabel_seabed
from sacup.augmentations.copy_paste.patches import (
    OPAQUE,
    ExtractedObject,
    PatchAtlas,
    extract_with_ring,
    extract_with_shadows,
    find_ring_pixels,
)
from sacup.data.frames import Frames
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State
from sacup.sonar.affine import convert_to_homogeneous, create_boxes
from sacup.sonar.geometry import Geometry
from sacup.sonar.viewpoint import GeometryTable

_VERSION = 9
_OUTLINE_POINT_COUNT = 128
_RING_POINT_COUNT = 256
_BOUNDARY_PROBE_COUNT = 24
_INTERIOR_PROBE_COUNT = 8
_CLEARANCE = 2
_MIN_AREA = 6
_MAX_EDGE_FRACTION = 0.35


@dataclass(frozen=True)
class DataBank:
    """M objects. Points are homogeneous (3, K) columns, relative to their object's centre."""

    statistics: ClassStatistics
    seabed_labels: list[int]
    """The region classes that objects may be pasted on, besides the background."""
    labels: np.ndarray
    frame_indices: np.ndarray
    """The training frame that each object was extracted from."""
    positions: np.ndarray
    """(M, 2): its centre there, as fractions of the frame's size."""
    range_directions: np.ndarray
    """(M, 2): the unit direction away from the sonar there, or 0 where it is unknown."""
    pixel_aspects: np.ndarray
    ring_means: np.ndarray
    peak_echoes: np.ndarray
    boxes: np.ndarray
    """(M, 2, 2): the bounds of the label plus a clearance."""
    probes: np.ndarray
    """A few points on and around the object, for rejecting a position quickly."""
    outlines: np.ndarray
    ring_points: np.ndarray
    objects: PatchAtlas
    shadows: PatchAtlas

    @classmethod
    def from_frames(cls, frames: Frames, cache: Cache, with_shadows: bool) -> DataBank:
        """`with_shadows` also separates each object's echo and recorded shadow, which SACuP+ needs."""
        key = make_cache_key("bank", *get_cache_dependencies(frames), with_shadows)
        bank = cls.from_state_dict(
            cache.get_or_build(key, lambda: _build_bank(frames, with_shadows).state_dict())
        )
        return replace(bank, statistics=replace(bank.statistics, classes=frames.classes))

    @classmethod
    def from_objects(cls, extracted_objects: Sequence[ExtractedObject], **attributes: Any) -> DataBank:
        """Create a bank. `attributes` are the fields that the objects' pixels do not determine."""
        measurements = [_measure_object(extracted) for extracted in extracted_objects]

        def stack_field(index: int, *shape: int) -> np.ndarray:
            return np.array([values[index] for values in measurements], np.float32).reshape(-1, *shape)

        outlines = stack_field(0, _OUTLINE_POINT_COUNT, 2)
        probes = stack_field(1, _BOUNDARY_PROBE_COUNT + _INTERIOR_PROBE_COUNT, 2)
        return cls(
            ring_means=np.array([extracted.ring_mean for extracted in extracted_objects], np.float32),
            peak_echoes=stack_field(3),
            boxes=create_boxes(outlines.min(axis=1) - _CLEARANCE, outlines.max(axis=1) + _CLEARANCE),
            probes=convert_to_homogeneous(probes),
            outlines=convert_to_homogeneous(outlines),
            ring_points=convert_to_homogeneous(stack_field(2, _RING_POINT_COUNT, 2)),
            objects=PatchAtlas.from_patches([extracted.patch for extracted in extracted_objects], np.int32),
            shadows=PatchAtlas.from_patches([extracted.shadow for extracted in extracted_objects], np.int8),
            **attributes,
        )

    def assign_directions(self, frames: Frames) -> tuple[Geometry, ...]:
        """Return the geometry of `frames`, with each frame's range direction estimated from its shadows."""
        if all(geometry.has_direction for geometry in frames.geometry):
            return frames.geometry
        return self.statistics.assign_directions(unlabel_seabed(frames, self.seabed_labels)).geometry

    def list_notes(self, brightness: bool) -> list[str]:
        classes = self.statistics.classes
        seabed_notes = [
            f"{classes[label]}: seabed, which objects are pasted on" for label in self.seabed_labels
        ]
        return [*self.statistics.format_notes(brightness=brightness), *seabed_notes]

    def state_dict(self) -> State:
        return {field.name: _serialize_field(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_state_dict(cls, state: State) -> DataBank:
        values: State = {
            name: value.numpy() for name, value in state.items() if isinstance(value, torch.Tensor)
        }
        for name in ("objects", "shadows"):
            values[name] = PatchAtlas(*(tensor.numpy() for tensor in state[name]))
        statistics = ClassStatistics.from_state_dict(state["statistics"])
        return cls(statistics=statistics, seabed_labels=state["seabed_labels"], **values)


def get_cache_dependencies(frames: Frames) -> tuple[int, str, list[Any]]:
    """Return the version and the inputs that determine which objects a bank of `frames` holds."""
    rules = [frames.rules[name].model_dump() if name in frames.rules else None for name in frames.classes]
    return _VERSION, frames.digest, rules


def _serialize_field(value: Any) -> Any:
    if isinstance(value, PatchAtlas):
        return [_serialize_field(getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, ClassStatistics):
        return value.state_dict()
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value


def _build_bank(frames: Frames, with_shadows: bool) -> DataBank:
    instances = find_instances(frames)
    seabed_labels = find_seabed_labels(frames, instances)
    frames = unlabel_seabed(frames, seabed_labels)
    instances = [instance for instance in instances if instance.label not in seabed_labels]
    statistics = ClassStatistics.from_frames(frames, instances)
    instances = _select_instances(instances, statistics)
    frame_indices = np.array([instance.frame for instance in instances], int)
    centres = np.array([instance.centre for instance in instances], np.float32).reshape(-1, 1, 2)
    geometry = GeometryTable(statistics.assign_directions(frames).geometry, frames.sizes)
    directions = geometry.get_range_directions(frame_indices, centres)[0][:, 0]
    directions *= geometry.has_direction[frame_indices, None]
    labels = np.array([instance.label for instance in instances], int)
    shadow_vectors = directions * get_shadow_parameters(statistics)[labels, :1]

    def extract_frame_objects(indices: list[int]) -> list[ExtractedObject]:
        if with_shadows:
            return extract_with_shadows(
                frames, [instances[index] for index in indices], shadow_vectors[indices]
            )
        return [extract_with_ring(frames, instances[index]) for index in indices]

    frame_groups = [list(indices) for _, indices in groupby(range(len(instances)), frame_indices.__getitem__)]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        extracted_objects = list(chain.from_iterable(pool.map(extract_frame_objects, frame_groups)))
    return DataBank.from_objects(
        extracted_objects,
        statistics=statistics,
        seabed_labels=seabed_labels,
        labels=labels,
        frame_indices=frame_indices,
        positions=centres[:, 0] / geometry.sizes[frame_indices],
        range_directions=directions,
        pixel_aspects=geometry.pixel_aspects[frame_indices],
    )


def get_shadow_parameters(statistics: ClassStatistics) -> np.ndarray:
    """Return float32 (classes, 3): length, intensity and relative deviation. No shadow has length 0."""
    class_parameters = [
        (shadow.length, shadow.intensity, shadow.deviation / 255) if shadow and rule.shadow else (0, 1, 0)
        for rule, shadow in zip(statistics.decisions, statistics.shadows, strict=True)
    ]
    return np.array(class_parameters, np.float32)


def _select_instances(instances: Sequence[Instance], statistics: ClassStatistics) -> list[Instance]:
    """Select objects. Those below `_MIN_AREA` or truncated by the fan's edge are a per-class fallback."""
    objects = [instance for instance in instances if statistics.decisions[instance.label].paste]
    complete_flags = [
        instance.area >= _MIN_AREA and instance.edge_fraction <= _MAX_EDGE_FRACTION for instance in objects
    ]
    complete_labels = {instance.label for instance in compress(objects, complete_flags)}
    return [
        instance
        for instance, is_complete in zip(objects, complete_flags, strict=True)
        if is_complete or instance.label not in complete_labels
    ]


def _measure_object(extracted: ExtractedObject) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Return an object's outline, probes and ring points, each (K, 2), and its peak echo."""
    origin, pixels = extracted.patch
    object_mask = pixels >> 16 == OPAQUE
    boundary = trace_outline(dilate_mask(np.pad(object_mask, _CLEARANCE), _CLEARANCE)) - _CLEARANCE
    probes = [
        _resample_points(boundary, _BOUNDARY_PROBE_COUNT),
        _sample_mask_points(object_mask, _INTERIOR_PROBE_COUNT),
    ]
    ring_mask = find_ring_pixels(pixels >> 16)
    echoes = np.sort(pixels[object_mask] >> 8 & 255)
    return (
        origin + _resample_points(trace_outline(object_mask), _OUTLINE_POINT_COUNT),
        origin + np.concatenate(probes),
        origin + _sample_mask_points(ring_mask if ring_mask.any() else object_mask, _RING_POINT_COUNT),
        float(echoes[len(echoes) * 95 // 100]),
    )


def _sample_mask_points(mask: np.ndarray, count: int) -> np.ndarray:
    return np.stack(divmod(_resample_points(np.flatnonzero(mask), count), mask.shape[1]), axis=1)


def _resample_points(points: np.ndarray, count: int) -> np.ndarray:
    return points[(2 * np.arange(count) + 1) * len(points) // (2 * count)]
