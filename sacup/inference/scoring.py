"""Scoring predictions on labelled frames."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sacup import metrics
from sacup.data.frame_streams import StreamedFrame
from sacup.data.frames import Frames
from sacup.inference.conversion import FrameConverter, batch_frames, predict_frames
from sacup.inference.object_metrics import count_objects, summarize_objects
from sacup.inference.predictor import Predictor
from sacup.progress import track_progress


class FrameScorer:
    """Accumulates per-frame confusion matrices and, with `objects`, per-frame object counts."""

    def __init__(self, frames: Frames, objects: bool) -> None:
        class_count = len(frames.classes)
        self.frames = frames
        self.confusions = torch.zeros(len(frames), class_count, class_count, dtype=torch.int64)
        """Indexed [frame, label, prediction]."""
        self.object_counts = np.zeros((len(frames), class_count, 3), np.int64) if objects else None

    def update(self, predictor: Predictor, indices: Sequence[int]) -> None:
        """Predict and score the frames at `indices`, which have one size."""
        images = torch.from_numpy(np.stack([self.frames[index][0] for index in indices]))
        for index, predicted in zip(indices, predictor.predict_labels(images).cpu().numpy(), strict=True):
            self.add_prediction(index, predicted)

    def add_prediction(self, index: int, predicted: np.ndarray) -> None:
        """Score uint8 (H, W) class ids against the mask of frame `index`."""
        mask = self.frames[index][1]
        class_count = len(self.frames.classes)
        self.confusions[index] = metrics.compute_confusion(
            torch.from_numpy(predicted), torch.from_numpy(mask), class_count
        )
        if self.object_counts is not None:
            self.object_counts[index] = count_objects(predicted, mask, class_count)

    def summarize(self) -> dict[str, Any]:
        """Return the `test` section of a result."""
        summary = summarize_confusions(self.confusions, self.frames)
        if self.object_counts is not None:
            summary |= summarize_objects(self.object_counts, self.frames.classes)
        return summary


def group_frame_batches(predictor: Predictor, frames: Frames) -> list[list[int]]:
    """Return batches of frame indices. A batch has one size, since padding would change the predictions."""
    indices_by_size = defaultdict(list)
    for index, size in enumerate(frames.sizes):
        indices_by_size[size].append(index)
    return [
        list(batch)
        for size, indices in indices_by_size.items()
        for batch in batched(indices, predictor.get_batch_size(size), strict=False)
    ]


def score_frames(predictor: Predictor, frames: Frames, objects: bool = True) -> FrameScorer:
    """Predict and score every frame once. The predictor and the frames use the same class ids."""
    scorer = FrameScorer(frames, objects)
    for indices in track_progress(group_frame_batches(predictor, frames), "Scoring"):
        scorer.update(predictor, indices)
    return scorer


def score_converted_frames(predictor: Predictor, frames: Frames, converter: FrameConverter) -> FrameScorer:
    """Score frames that may differ from the training frames in scale, each at its own size."""
    sources = (
        StreamedFrame(name, Path(name), image, geometry=geometry, metres_per_pixel=metres_per_pixel)
        for name, (image, _), geometry, metres_per_pixel in zip(
            frames.names, frames, frames.geometry, frames.metres_per_pixel, strict=True
        )
    )
    batches = batch_frames(map(converter.convert, sources), predictor)
    predictions = chain.from_iterable(predict_frames(predictor, batch) for batch in batches)
    scorer = FrameScorer(frames, objects=True)
    for index, (labels, _) in enumerate(track_progress(predictions, "Scoring", len(frames))):
        scorer.add_prediction(index, labels)
    return scorer


def compute_frame_confusions(predictor: Predictor, frames: Frames) -> Tensor:
    """Return int64 (N, C, C) on the CPU, indexed [frame, label, prediction]."""
    return score_frames(predictor, frames, objects=False).confusions


def summarize_confusions(confusions: Tensor, frames: Frames) -> dict[str, Any]:
    """Return `miou`, `mean_accuracy`, `iou` and `confusion` over all frames, and each condition's scores."""
    total_confusion = confusions.sum(dim=0)
    condition_scores = {
        name: metrics.compute_scores(
            confusions[[condition == name for condition in frames.conditions]].sum(dim=0), frames.classes
        )
        for name in sorted(set(frames.conditions) - {""})
    }
    return {
        **metrics.compute_scores(total_confusion, frames.classes),
        "confusion": total_confusion.tolist(),
        "conditions": condition_scores,
    }
