"""Checks that a fold's test score will be meaningful: no leaked frames, and no class without examples."""

import logging
from pathlib import Path

from sacup.analysis.partition import Partition
from sacup.data.datasets.base import Dataset
from sacup.data.frames import Frames
from sacup.errors import ConfigError, DatasetError
from sacup.inference.ensemble import Ensemble
from sacup.inference.overlap import count_overlap
from sacup.io.atomic import RESULT_FILE

log = logging.getLogger(__name__)


def check_fold(partition: Partition, fold_index: int) -> None:
    """Log the fold's sizes, near-duplicates and missing classes. Raise if it has no foreground pixels."""
    frames = partition.frames
    fold = partition.fold
    size_summary = f"{len(fold.train)} training, {len(fold.val)} validation and {len(fold.test)} test frames"
    log.info(f"Fold {fold_index}: {size_summary}.")
    if fold.test:
        duplicate_count = fold.count_near_duplicates(partition.scenes)
        log.info(f"{duplicate_count} of {len(fold.test)} test frames have a near-duplicate in training.")
    is_in_training = frames.pixel_counts[fold.train].any(dim=0)
    if not is_in_training[1:].any():
        raise DatasetError("The training frames are all background. Check them with `sacup inspect`.")
    missing_labels = (frames.pixel_counts.any(dim=0) & ~is_in_training).nonzero()[:, 0]
    if missing_names := ", ".join(frames.classes[label] for label in missing_labels):
        log.warning(f"No training frame of this fold contains {missing_names}, so it cannot be learnt.")


def check_source_run(run: Path, test_frames: Frames) -> None:
    """Raise a `ConfigError` if the `model.init_from` run was, or may have been, trained on `test_frames`."""
    ensemble = Ensemble.load([run])
    overlap = count_overlap(ensemble, Dataset(test_frames, ()))
    if ensemble.profile is None and overlap.coverage == "unknown":
        raise ConfigError(f"model.init_from={run} needs its {RESULT_FILE}, to rule out test frames.")
    if leak_count := (overlap.counts["train"] or 0) + (overlap.counts["val"] or 0):
        raise ConfigError(
            f"model.init_from={run} was trained or validated on {leak_count} of this fold's test frames. "
            "Use a run of the same fold and split or of other data, or use split=all, which has no test."
        )
