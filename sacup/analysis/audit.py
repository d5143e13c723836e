"""The data set audit: duplicates, leakage between subsets, rare classes and suspect labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from sacup.analysis.label_errors import MIN_REPORTED_SCORE, LabelIssue, rank_label_issues
from sacup.data.datasets.base import Dataset
from sacup.data.frames import Frames
from sacup.data.scenes import NEAR_DUPLICATE_CORRELATION, SceneGroups

type Subsets = Mapping[str, Sequence[int]]
"""The frame indices of `train`, `val` and `test`."""

_MIN_FRAME_COUNT = 20
_MIN_SCENE_COUNT = 5


@dataclass(frozen=True)
class LeakageCounts:
    """Counts of held-out frames that are similar to a training frame. Fields are inspect.json keys."""

    split: str
    part: str
    frames: int
    copies: int
    twins: int
    """Frames with a near-duplicate among the training frames."""
    same_scene: int


@dataclass(frozen=True)
class ClassFrequency:
    name: str
    frames: int
    scenes: int
    warning: str
    """Why the class's score will be unreliable, or "" if the class is frequent enough."""


@dataclass(frozen=True)
class Audit:
    duplicates: list[list[int]]
    """Groups of frames with identical pixels."""
    leaks: list[LeakageCounts]
    class_frequencies: list[ClassFrequency]
    suspects: list[LabelIssue]

    @classmethod
    def from_frames(cls, dataset: Dataset, scenes: SceneGroups, subsets: Subsets | None) -> Audit:
        """`subsets` is the selected fold. The predefined split is audited too, if the data has one."""
        frames = dataset.frames
        image_hashes = dataset.compute_image_hashes()
        indices_by_hash = defaultdict(list)
        for index, image_hash in enumerate(image_hashes):
            indices_by_hash[image_hash].append(index)
        predefined_subsets = {
            name: np.flatnonzero(np.array(dataset.subsets) == name).tolist()
            for name in ("train", "val", "test")
        }
        issues = rank_label_issues(frames, scenes)
        return cls(
            duplicates=[indices for indices in indices_by_hash.values() if len(indices) > 1],
            leaks=[
                *_count_leaks("chosen", subsets or {}, image_hashes, scenes),
                *_count_leaks("given", predefined_subsets, image_hashes, scenes),
            ],
            class_frequencies=[
                _measure_frequency(frames, scenes, subsets or {}, label)
                for label in range(1, len(frames.classes))
            ],
            suspects=[issue for issue in issues if issue.score >= MIN_REPORTED_SCORE],
        )


def _count_leaks(
    split: str, subsets: Subsets, image_hashes: Sequence[str], scenes: SceneGroups
) -> Iterator[LeakageCounts]:
    if not (train_indices := subsets.get("train")):
        return
    train_hashes = {image_hashes[index] for index in train_indices}
    groups = scenes.groups.numpy()
    for subset, indices in subsets.items():
        if indices and subset != "train":
            correlations, _ = scenes.find_nearest(indices, train_indices)
            yield LeakageCounts(
                split,
                subset,
                frames=len(indices),
                copies=sum(image_hashes[index] in train_hashes for index in indices),
                twins=int((correlations > NEAR_DUPLICATE_CORRELATION).sum()),
                same_scene=int(np.isin(groups[list(indices)], groups[list(train_indices)]).sum()),
            )


def _measure_frequency(frames: Frames, scenes: SceneGroups, subsets: Subsets, label: int) -> ClassFrequency:
    has_class = frames.pixel_counts.numpy()[:, label] > 0
    frame_count = int(has_class.sum())
    scene_count = len(np.unique(scenes.groups.numpy()[has_class]))
    warnings = []
    if frame_count < _MIN_FRAME_COUNT:
        warnings.append("few frames")
    if scene_count < _MIN_SCENE_COUNT:
        warnings.append("few scenes")
    warnings += [
        f"absent from {name}" for name, indices in subsets.items() if not has_class[list(indices)].any()
    ]
    warning = ", ".join(warnings) if frame_count else "never labelled"
    return ClassFrequency(frames.classes[label], frame_count, scene_count, warning)
