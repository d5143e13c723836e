"""Counting the evaluation frames that a model was trained or validated on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sacup.data.datasets.base import Dataset
from sacup.data.signatures import compute_signatures
from sacup.inference.ensemble import Ensemble, read_image_hashes
from sacup.models.profile import SUBSETS


@dataclass(frozen=True)
class Overlap:
    counts: dict[str, int]
    """The number of frames that are copies of a `train` frame, and of a `val` frame."""
    coverage: Literal["copies", "identical", "unknown"]
    """What the counts are guaranteed to include: transformed copies, only identical frames, or nothing."""


def count_overlap(ensemble: Ensemble, dataset: Dataset) -> Overlap:
    """Compare by signature. For a model without signatures, compare the hashes in its run's result file."""
    is_copy = {subset: np.zeros(len(dataset.frames), bool) for subset in SUBSETS}
    coverage: Literal["copies", "identical", "unknown"] = "copies"
    for path, segmenter in zip(ensemble.model_paths, ensemble.segmenters, strict=True):
        if segmenter.profile is not None:
            continue
        if (run_hashes := read_image_hashes(path)) is None:
            coverage = "unknown"
            continue
        coverage = "unknown" if coverage == "unknown" else "identical"
        hashes = dataset.compute_image_hashes()
        for subset in SUBSETS:
            is_copy[subset] |= [image_hash in run_hashes.get(subset, ()) for image_hash in hashes]
    if ensemble.profile is not None:
        signatures = compute_signatures(image for image, _ in dataset.frames)
        for subset, flags in ensemble.profile.find_overlap(signatures).items():
            is_copy[subset] |= flags
        if not ensemble.profile.has_all_signatures:
            coverage = "unknown"
    return Overlap({subset: int(flags.sum()) for subset, flags in is_copy.items()}, coverage)
