"""The measurements of `sacup inspect`, and their machine-readable forms: JSON and the exclusion list."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sacup.analysis.audit import Audit, Subsets
from sacup.analysis.class_statistics import ClassStatistics
from sacup.analysis.instances import Instance, find_instances
from sacup.data.datasets.base import Dataset
from sacup.data.frames import Frames
from sacup.data.scenes import SceneGroups
from sacup.sonar.geometry import Fan, Geometry, serialize_geometry

FORMAT = 1


@dataclass(frozen=True)
class Inspection:
    frames: Frames
    """The labelled frames, with the shadow direction of each frame that has no fan."""
    unlabeled_names: Sequence[str]
    scene_ids: list[int]
    subsets: Subsets | None
    """The selected fold, or None if the data cannot be split."""
    instances: Sequence[Instance]
    object_counts: np.ndarray
    """(frames, classes)."""
    statistics: ClassStatistics
    """Measured on the fold's training frames, as in training, or on all frames if there is no fold."""
    audit: Audit

    @classmethod
    def from_dataset(cls, dataset: Dataset, scenes: SceneGroups, subsets: Subsets | None) -> Inspection:
        frames = dataset.frames
        instances = find_instances(frames)
        object_counts = np.zeros(frames.pixel_counts.shape, int)
        for instance in instances:
            object_counts[instance.frame, instance.label] += 1
        if subsets:
            subset_indices = {frame: subset_index for subset_index, frame in enumerate(subsets["train"])}
            train_instances = [
                replace(instance, frame=subset_indices[instance.frame])
                for instance in instances
                if instance.frame in subset_indices
            ]
            statistics = ClassStatistics.from_frames(frames.take(subsets["train"]), train_instances)
        else:
            statistics = ClassStatistics.from_frames(frames, instances)
        return cls(
            frames=statistics.assign_directions(frames),
            unlabeled_names=dataset.unlabeled.names if dataset.unlabeled else (),
            scene_ids=scenes.groups.tolist(),
            subsets=subsets,
            instances=instances,
            object_counts=object_counts,
            statistics=statistics,
            audit=Audit.from_frames(dataset, scenes, subsets),
        )

    def build_record(self) -> dict[str, Any]:
        """Build the content of `inspect.json`."""
        names = self.frames.names
        classes = self.frames.classes
        statistics = self.statistics
        measured_labels = [label for label, count in enumerate(statistics.counts) if count]
        subset_records = {
            subset: {"frames": [names[index] for index in indices], **self.count_by_class(indices)}
            for subset, indices in (self.subsets or {}).items()
        }
        return {
            "format": FORMAT,
            "frames": len(names),
            "unlabeled": list(self.unlabeled_names),
            "classes": classes,
            **self.count_by_class(range(len(names))),
            "suspect": [
                {"frame": names[issue.frame], "reason": issue.reason, "score": round(issue.score, 2)}
                for issue in self.audit.suspects
            ],
            "duplicates": [[names[index] for index in indices] for indices in self.audit.duplicates],
            "leakage": [asdict(leak) for leak in self.audit.leaks],
            "rare": {
                frequency.name: frequency.warning
                for frequency in self.audit.class_frequencies
                if frequency.warning
            },
            "decisions": {classes[label]: asdict(statistics.decisions[label]) for label in measured_labels},
            "shadows": {
                classes[label]: (shadow := statistics.shadows[label]) and asdict(shadow)
                for label in measured_labels
            },
            "split": subset_records or None,
            "geometry": dict(zip(names, map(_build_geometry_record, self.frames.geometry), strict=True)),
            "scenes": dict(zip(names, self.scene_ids, strict=True)),
        }

    def format_exclusion_list(self) -> str:
        lines = ["# Suspect frames, for data.exclude. Delete the names of those whose labels are correct."]
        for issue in self.audit.suspects:
            lines += ["", f"# {' '.join(issue.reason.split())}", self.frames.names[issue.frame]]
        return "\n".join(lines) + "\n"

    def count_by_class(self, frame_indices: Sequence[int]) -> dict[str, dict[str, int]]:
        """Count the `objects` and `pixels` of each class in the frames `frame_indices`."""
        counts_by_unit = {"objects": self.object_counts, "pixels": self.frames.pixel_counts.numpy()}
        return {
            unit: dict(
                zip(self.frames.classes, counts[list(frame_indices)].sum(axis=0).tolist(), strict=True)
            )
            for unit, counts in counts_by_unit.items()
        }


def _build_geometry_record(geometry: Geometry) -> dict[str, Any]:
    """`heading` and `aperture` are image angles. A `Fan` holds sonar angles, before anisotropic scaling."""
    if not isinstance(geometry, Fan):
        return {"apex": None, "direction": geometry.direction}
    first_edge, last_edge = (
        _convert_to_image_angle(geometry.heading + sign * geometry.aperture / 2, geometry.pixel_aspect)
        for sign in (-1, 1)
    )
    return {
        **serialize_geometry(geometry),
        "heading": (first_edge + last_edge) / 2,
        "aperture": last_edge - first_edge,
        "sonar_heading": geometry.heading,
        "sonar_aperture": geometry.aperture,
    }


def _convert_to_image_angle(sonar_angle: float, pixel_aspect: float) -> float:
    """Return a beam's angle in the image, unwrapped to within pi / 2 of `sonar_angle`."""
    wrapped_angle = math.atan2(math.sin(sonar_angle) / pixel_aspect, math.cos(sonar_angle))
    return sonar_angle + math.remainder(wrapped_angle - sonar_angle, math.tau)
