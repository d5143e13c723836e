"""Scoring trained runs on another data set, whose classes and frames may overlap with their own."""

import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from sacup.data.datasets.base import Dataset
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.inference.class_mapping import match_classes, remap_labels
from sacup.inference.conversion import ConversionConfig, FrameConverter
from sacup.inference.ensemble import Ensemble
from sacup.inference.overlap import Overlap, count_overlap
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import score_converted_frames
from sacup.io.atomic import RESULT_FILE

log = logging.getLogger(__name__)

FORMAT = 1


def evaluate_dataset(
    ensemble: Ensemble,
    predictor: Predictor,
    dataset: Dataset,
    rename: Mapping[str, str],
    conversion: ConversionConfig,
    data_settings: Mapping[str, Any],
) -> dict[str, Any]:
    """Return the content of the result file. `data_settings` is only recorded."""
    matches = match_classes(dataset.frames.classes, ensemble.classes, rename)
    _log_class_matches(dataset.frames, matches, ensemble.classes)
    frames = remap_labels(dataset.frames, matches, ensemble.classes)
    overlap = count_overlap(ensemble, dataset)
    _log_overlap(overlap, len(frames))
    test_scores = score_converted_frames(
        predictor, frames, FrameConverter(ensemble.profile, conversion)
    ).summarize()

    matched_ious = [
        iou for name, iou in test_scores["iou"].items() if name in matches.values() and iou is not None
    ]
    if not matched_ious:
        raise DatasetError("No pixel of the data has a class of the run. Pair classes with rename.")
    evaluation_metadata = {
        "runs": ensemble.names,
        "data": {key: value for key, value in data_settings.items() if key != "_target_"},
        "data_digest": dataset.frames.digest,
        "frames": len(frames),
        "conversion": conversion.model_dump(),
        "seen": {
            subset: None if overlap.coverage == "unknown" and not overlap_count else overlap_count
            for subset, overlap_count in overlap.counts.items()
        },
        "seen_coverage": overlap.coverage,
        "matched": matches,
        "matched_miou": fmean(matched_ious),
    }
    return {
        "format": FORMAT,
        "evaluated": evaluation_metadata,
        "classes": ensemble.classes,
        "test": test_scores,
    }


def _log_class_matches(
    frames: Frames, matches: Mapping[str, str | None], model_classes: Sequence[str]
) -> None:
    pairs = [name if name == match else f"{name} as {match}" for name, match in matches.items() if match]
    log.info(f"Matched classes: {', '.join(pairs)}")
    if unknown_ids := [index for index, name in enumerate(frames.classes) if matches[name] is None]:
        unscored_fraction = (frames.pixel_counts[:, unknown_ids].sum() / frames.pixel_counts.sum()).item()
        log.warning(
            f"Not known to the run: {', '.join(frames.classes[index] for index in unknown_ids)}. These "
            f"pixels, {unscored_fraction:.2%} of all, are not scored. Use rename to pair them "
            "with the run's classes."
        )
    if missing_classes := [name for name in model_classes if name not in matches.values()]:
        log.warning(
            f"Not in the data: {', '.join(missing_classes)}. Predicting one of these counts as an error."
        )


def _log_overlap(overlap: Overlap, frame_count: int) -> None:
    if any(overlap.counts.values()):
        log.warning(
            f"{overlap.counts['train']} of these {frame_count} frames are copies or near-identical "
            f"neighbours of training frames, and {overlap.counts['val']} of validation frames. "
            "Scores on them are too high."
        )
    if overlap.coverage == "identical":
        log.warning(
            "The model has no frame signatures, so only identical frames were searched for. The overlap "
            "through recompressed or resized copies is unknown."
        )
    elif overlap.coverage == "unknown":
        log.warning(
            "The overlap with the training frames is unknown: the model, or one that it was fine-tuned from, "
            f"has no frame signatures, and no {RESULT_FILE} lists its frames."
        )
