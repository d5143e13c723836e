"""A model's training profile: the scale, intensity and signatures of its training frames."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from sacup.data.frames import Frames
from sacup.data.signatures import compute_signatures, find_copies
from sacup.sonar.geometry import Geometry, Size, deserialize_geometry, serialize_geometry

SUBSETS = ("train", "val")

_TEXTURE_SAMPLE_COUNT = 64
_MAX_CENTER_CROP_SIDE = 512
_MAX_SAMPLED_SIDE = 128
_COARSE_LAG = 4
_MIN_PIXEL_COUNT = 256


class FrameLayout(NamedTuple):
    """The values that determine the scale of a frame."""

    size: Size
    geometry: Geometry
    metres_per_pixel: float | None


class Range(NamedTuple):
    """The distribution of a statistic over frames."""

    minimum: float
    median: float
    maximum: float


def measure_intensity(image: np.ndarray) -> tuple[float, float] | None:
    """Return the median and the 99th percentile of the non-zero pixels, or None if there are too few."""
    cumulative = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel()[1:].cumsum(dtype=np.float64)
    if cumulative[-1] < _MIN_PIXEL_COUNT:
        return None
    median, bright_level = np.searchsorted(cumulative, cumulative[-1] * np.array([0.5, 0.99])) + 1
    return float(median), float(bright_level)


def measure_roughness(image: np.ndarray) -> float | None:
    """Return the mean absolute difference of adjacent pixels over that of pixels `_COARSE_LAG` apart.

    It is 1 for uncorrelated speckle, decreases with upsampling, and does not depend on gain. None means
    that the frame has too little texture.
    """
    sums = np.zeros(2)
    for oriented in (image, image.T):
        sampled_rows = oriented[:: max(len(oriented) // _MAX_SAMPLED_SIDE, 1)].astype(np.int16)
        origins = sampled_rows[:, :-_COARSE_LAG]
        distant = sampled_rows[:, _COARSE_LAG:]
        adjacent = sampled_rows[:, 1 : 1 + origins.shape[1]]
        is_insonified = (origins > 0) & (distant > 0)
        if is_insonified.sum() < _MIN_PIXEL_COUNT:
            return None
        sums += [np.abs(neighbors - origins)[is_insonified].sum() for neighbors in (adjacent, distant)]
    return float(sums[0] / sums[1]) if sums[1] else None


@dataclass(frozen=True, eq=False)
class TrainingProfile:
    layouts: tuple[FrameLayout, ...]
    """The distinct layouts of the training frames, most frequent first."""
    statistics: dict[str, Range]
    """`median_level`, `bright_level`, `roughness`, and `doubled_roughness` of the frames upsampled by 2.
    A statistic that cannot be measured on any frame is absent."""
    signatures: dict[str, Tensor]
    """For each of `SUBSETS`."""
    has_all_signatures: bool = True
    """False after fine-tuning a model that has no profile."""

    @classmethod
    def from_frames(cls, train: Frames, val: Frames | None) -> TrainingProfile:
        layouts = list(map(FrameLayout, train.sizes, train.geometry, train.metres_per_pixel, strict=True))
        return cls(
            layouts=tuple(layout for layout, _ in Counter(layouts).most_common()),
            statistics=_measure_statistics(train),
            signatures={
                subset: compute_signatures(image for image, _ in frames or ())
                for subset, frames in zip(SUBSETS, (train, val), strict=True)
            },
        )

    @classmethod
    def merge(cls, profiles: Sequence[TrainingProfile]) -> TrainingProfile:
        """Return the profile of an ensemble, which covers the frames of all its members."""
        statistics = {}
        for name in {name for profile in profiles for name in profile.statistics}:
            ranges = [profile.statistics[name] for profile in profiles if name in profile.statistics]
            minima, medians, maxima = zip(*ranges, strict=True)
            statistics[name] = Range(min(minima), float(np.median(medians)), max(maxima))
        return cls(
            layouts=tuple(dict.fromkeys(layout for profile in profiles for layout in profile.layouts)),
            statistics=statistics,
            signatures={
                subset: torch.cat([profile.signatures[subset] for profile in profiles]) for subset in SUBSETS
            },
            has_all_signatures=all(profile.has_all_signatures for profile in profiles),
        )

    def inherit_signatures(self, source: TrainingProfile | None) -> TrainingProfile:
        """Return this profile with the signatures of the model that it was fine-tuned from."""
        if source is None:
            return replace(self, has_all_signatures=False)
        return replace(self.merge([self, source]), layouts=self.layouts, statistics=self.statistics)

    def find_overlap(self, signatures: Tensor) -> dict[str, list[bool]]:
        """Return, for each of `SUBSETS`, which of `signatures` belong to a copy of one of its frames."""
        return {
            subset: (find_copies(signatures, self.signatures[subset]) >= 0).tolist() for subset in SUBSETS
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "layouts": [
                (size, serialize_geometry(geometry), scale) for size, geometry, scale in self.layouts
            ],
            "statistics": {name: tuple(values) for name, values in self.statistics.items()},
            "signatures": self.signatures,
            "has_all_signatures": self.has_all_signatures,
        }

    @classmethod
    def from_state_dict(cls, state: dict[str, Any]) -> TrainingProfile:
        return cls(
            layouts=tuple(
                FrameLayout(size, deserialize_geometry(fields), scale)
                for size, fields, scale in state["layouts"]
            ),
            statistics={name: Range(*values) for name, values in state["statistics"].items()},
            signatures={subset: values.clone() for subset, values in state["signatures"].items()},
            has_all_signatures=state["has_all_signatures"],
        )


def _measure_statistics(frames: Frames) -> dict[str, Range]:
    samples: dict[str, list[float | None]] = defaultdict(list)
    for index, (image, _) in enumerate(frames):
        median_level, bright_level = measure_intensity(image) or (None, None)
        samples["median_level"].append(median_level)
        samples["bright_level"].append(bright_level)
        if index % (len(frames) // _TEXTURE_SAMPLE_COUNT + 1) == 0:
            samples["roughness"].append(measure_roughness(image))
            # The centre is enough for a texture statistic, and bounds the cost on large frames.
            top, left = (max(side - _MAX_CENTER_CROP_SIDE, 0) // 2 for side in image.shape)
            center = image[top : top + _MAX_CENTER_CROP_SIDE, left : left + _MAX_CENTER_CROP_SIDE]
            samples["doubled_roughness"].append(measure_roughness(cv2.resize(center, None, fx=2, fy=2)))
    return {
        name: Range(*np.percentile(measured, [0, 50, 100]).tolist())
        for name, values in samples.items()
        if (measured := [value for value in values if value is not None])
    }
