"""Pixel-level scores, computed as in the papers from one confusion matrix over all frames."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def compute_confusion(predicted: Tensor, labels: Tensor, class_count: int) -> Tensor:
    """Return int64 (class_count, class_count), indexed [label, prediction]. Ignored labels are skipped."""
    pair_indices = labels.flatten().clamp(max=class_count).int() * class_count + predicted.flatten().int()
    counts = torch.bincount(pair_indices, minlength=(class_count + 1) * class_count)
    return counts[: class_count**2].view(class_count, class_count)


def compute_scores(confusion: Tensor, classes: Sequence[str]) -> dict[str, Any]:
    """Return `miou`, `mean_accuracy` and per-class `iou`, in percent. An absent class has IoU None."""
    confusion = confusion.cpu().double()
    true_positives = confusion.diagonal()
    label_counts = confusion.sum(dim=1)
    ious = 100 * true_positives / (label_counts + confusion.sum(dim=0) - true_positives)
    return {
        "miou": ious.nanmean().nan_to_num().item(),
        "mean_accuracy": (100 * true_positives / label_counts).nanmean().nan_to_num().item(),
        "iou": {name: None if iou.isnan() else iou.item() for name, iou in zip(classes, ious, strict=True)},
    }
