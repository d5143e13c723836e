"""Per-class statistics of the training frames: positions, shadows and synthesis rules."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import torch
from kornia.filters import gaussian_blur2d
from torch import Tensor

from sacup.analysis.class_rules import ResolvedClassRule, resolve_class_rule
from sacup.analysis.instances import Instance, find_instances
from sacup.analysis.range_direction import DirectionPriors, assign_frame_directions, estimate_direction_priors
from sacup.analysis.seabed import find_seabed_labels, unlabel_seabed
from sacup.analysis.shadow_statistics import ShadowStatistics, compute_range_profiles, measure_shadow
from sacup.data.frames import Frames
from sacup.io.serialization import State
from sacup.sonar.geometry import Direction, Geometry, ParallelBeams

HEATMAP_CELLS = 64
_HEATMAP_SIGMA = 2.5


@dataclass(frozen=True)
class ClassStatistics:
    """Lists are indexed by class id, background included. The fields are keys of stored synthesisers."""

    classes: tuple[str, ...]
    counts: list[int]
    """The number of objects of each class."""
    heatmaps: Tensor
    """(classes, cells, cells) over the frame's height and width. Each sums to 1, or to 0 without objects."""
    shadows: list[ShadowStatistics | None]
    decisions: list[ResolvedClassRule]
    direction: Direction | None
    """The direction away from the sonar, if all frames without a fan share one."""
    direction_priors: DirectionPriors = field(default_factory=dict)
    direction_counts: dict[str, int] = field(default_factory=dict)
    """The number of frames without a fan that have each direction. The key "" counts those with none."""

    @classmethod
    def from_frames(cls, frames: Frames, instances: Sequence[Instance]) -> ClassStatistics:
        frames = unlabel_seabed(frames, find_seabed_labels(frames, instances))
        priors = estimate_direction_priors(frames, instances)
        frames = assign_frame_directions(frames, instances, priors)
        directions = [
            geometry.direction for geometry in frames.geometry if isinstance(geometry, ParallelBeams)
        ]
        profiles = compute_range_profiles(frames, instances)
        class_indices = [
            [index for index, instance in enumerate(instances) if instance.label == label]
            for label in range(len(frames.classes))
        ]
        shadows = [measure_shadow(profiles[indices]) for indices in class_indices]
        return cls(
            classes=frames.classes,
            counts=list(map(len, class_indices)),
            heatmaps=_build_heatmaps(frames, instances),
            shadows=shadows,
            decisions=[
                resolve_class_rule(frames, label, [instances[index] for index in indices], shadows[label])
                for label, indices in enumerate(class_indices)
            ],
            direction=directions[0] if len(set(directions)) == 1 else None,
            direction_priors=priors,
            direction_counts=dict(Counter(direction or "" for direction in directions)),
        )

    def assign_directions(self, frames: Frames) -> Frames:
        """`frames`, with a direction for each frame that has none and whose objects determine one."""
        if not self.direction_priors or all(geometry.has_direction for geometry in frames.geometry):
            return frames
        instances = find_instances(frames)
        object_frames = unlabel_seabed(frames, find_seabed_labels(frames, instances))
        geometry = assign_frame_directions(object_frames, instances, self.direction_priors).geometry
        return replace(frames, geometry=geometry)

    def apply_direction(self, geometry: Sequence[Geometry]) -> list[Geometry]:
        """For frames without labels: `geometry`, with the shared `direction` wherever it has none."""
        return [
            frame_geometry if frame_geometry.has_direction else ParallelBeams(self.direction)
            for frame_geometry in geometry
        ]

    def format_notes(self, brightness: bool = True) -> list[str]:
        """One line about the direction of frames without a fan, and one for the rule of each class."""
        lines = self._format_direction_notes()
        for name, count, rule in zip(self.classes, self.counts, self.decisions, strict=True):
            if count:
                source_note = "" if len(rule.configured) == 3 else " (measured; data.rules overrides)"
                lines.append(f"{name}: {rule.format_summary(brightness)}{source_note}")
        return lines

    def _format_direction_notes(self) -> list[str]:
        if self.direction:
            return [f"Without a fan, shadows fall {self.direction.replace('_', ' ')}."]
        lines = []
        count_descriptions = [
            f"{name.replace('_', ' ')} in {count}" for name, count in self.direction_counts.items() if name
        ]
        if count_descriptions:
            lines.append(
                "Without a fan, each frame has its own shadow direction: "
                f"{', '.join(sorted(count_descriptions))}."
            )
        if unknown_count := self.direction_counts.get(""):
            lines.append(
                f"{unknown_count} frames have no fan and too little evidence of a shadow direction, so they "
                "get no direction-dependent synthesis. If all share a direction, set data.geometry."
            )
        return lines

    def state_dict(self) -> State:
        return asdict(self)

    @classmethod
    def from_state_dict(cls, state: State) -> ClassStatistics:
        shadows = [fields and ShadowStatistics(**fields) for fields in state["shadows"]]
        decisions = [ResolvedClassRule(**fields) for fields in state["decisions"]]
        return cls(**{**state, "shadows": shadows, "decisions": decisions})


def _build_heatmaps(frames: Frames, instances: Sequence[Instance]) -> Tensor:
    counts = torch.zeros(len(frames.classes), 1, HEATMAP_CELLS, HEATMAP_CELLS)
    for instance in instances:
        height, width = frames.sizes[instance.frame]
        row, column = instance.centre
        counts.numpy()[instance.label, 0, row * HEATMAP_CELLS // height, column * HEATMAP_CELLS // width] += 1
    kernel_size = 2 * round(3 * _HEATMAP_SIGMA) + 1
    heatmaps = gaussian_blur2d(counts, kernel_size, (_HEATMAP_SIGMA, _HEATMAP_SIGMA), border_type="constant")[
        :, 0
    ]
    return heatmaps / heatmaps.sum(dim=(1, 2), keepdim=True).clamp(min=1e-9)
