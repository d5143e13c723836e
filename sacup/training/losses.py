"""Cross-entropy plus Dice, from one softmax.

The gradient is analytic, because autograd would traverse the logits three times as often.
"""

from typing import Any

import torch
from torch import Tensor, nn

from sacup.data.frames import IGNORE

_SMOOTHING = 1.0


class CrossEntropyDiceLoss(nn.Module):
    """Loss of logits (B, C, H, W) and labels (B, H, W). Dice is averaged over the classes in the batch."""

    def __init__(self, dice_weight: float) -> None:
        super().__init__()
        self.dice_weight = float(dice_weight)

    def forward(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        loss, terms = _FusedLoss.apply(logits, labels, self.dice_weight)
        return {"loss": loss, "cross_entropy": terms[0], "dice": terms[1]}


class _FusedLoss(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, logits: Tensor, masks: Tensor, dice_weight: float) -> tuple[Tensor, Tensor]:
        valid_mask = (masks != IGNORE).flatten(1)[:, None]
        labels = (masks.flatten(1)[:, None] * valid_mask).long()
        weights = valid_mask.float()
        pixel_count = weights.sum().clamp(min=1)
        # With each class in its own plane, the softmax is vectorised along the pixels.
        planes = logits.to(torch.float32, memory_format=torch.contiguous_format).flatten(2)
        log_probs = planes.log_softmax(dim=1)
        label_log_probs = log_probs.gather(1, labels)
        cross_entropy = -(label_log_probs * weights).sum() / pixel_count
        probs = log_probs.exp_().mul_(weights)
        label_probs = label_log_probs.exp_().mul_(weights)

        def sum_by_class(values: Tensor) -> Tensor:
            return values.new_zeros(logits.shape[:2]).scatter_add_(1, labels[:, 0], values[:, 0]).sum(dim=0)

        label_counts = sum_by_class(weights)
        denominators = label_counts + probs.sum(dim=(0, 2)) + _SMOOTHING
        dice = (2 * sum_by_class(label_probs) + _SMOOTHING) / denominators
        class_weights = (label_counts > 0) / (label_counts > 0).sum().clamp(min=1)
        terms = torch.stack([cross_entropy, ((1 - dice) * class_weights).sum()])

        scales = dice_weight * class_weights / denominators
        context.save_for_backward(probs, label_probs, labels, weights / pixel_count, scales, dice)
        context.logits = logits
        context.mark_non_differentiable(terms)
        return terms[0] + dice_weight * terms[1], terms

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor, None, None]:
        probs, label_probs, labels, weights, scales, dice = context.saved_tensors
        scales = scales * upstream[0]
        # The Dice gradient of a class probability is `class_term`, minus 2 * scale on that class's pixels.
        class_term = (scales * dice)[None, :, None]
        label_term = 2 * scales.take(labels) * label_probs + weights * upstream[0]
        softmax_term = class_term.mT.expand(len(probs), -1, -1).bmm(probs) - label_term
        gradient = (class_term - softmax_term).mul_(probs).scatter_add_(1, labels, -label_term)
        return torch.empty_like(context.logits).copy_(gradient.view(context.logits.shape)), None, None
