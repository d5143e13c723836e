"""Decoding coarse logits to full-resolution labels, interpolating only where an object is possible."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional


def argmax_classes(scores: Tensor) -> Tensor:
    """Return the uint8 `argmax` over dimension 0, at a fraction of its cost on a CPU. NaN gives class 0."""
    class_count = len(scores)
    class_priorities = torch.arange(class_count, 0, -1, dtype=torch.uint8, device=scores.device)
    is_maximum = (scores == scores.amax(dim=0)).view(torch.uint8)
    return (
        class_count - (is_maximum * class_priorities.view(-1, *[1] * (scores.ndim - 1))).amax(dim=0)
    ) % class_count


def decode_logits(logits: Sequence[Tensor], factor: int, skip_background: bool) -> tuple[Tensor, Tensor]:
    """Upsample each model's `logits` (B, C, h, w) bilinearly by `factor`, and average their probabilities.

    Returns uint8 labels and their float16 probabilities, both (B, h * factor, w * factor). Interpolation is
    convex, so a cell whose four corners are background is background throughout. `skip_background` leaves
    such cells at probability 0 without computing them.
    """
    batch_size, class_count, row_count, column_count = logits[0].shape
    device = logits[0].device
    grids = [
        functional.pad(model_logits.float(), (0, 1, 0, 1), mode="replicate").transpose(0, 1).contiguous()
        for model_logits in logits
    ]
    is_active = torch.ones(batch_size, row_count, column_count, dtype=torch.bool, device=device)
    if skip_background:
        is_object = torch.stack([grid.amax(dim=0) > grid[0] for grid in grids]).any(dim=0)
        is_object = is_object[:, 1:] | is_object[:, :-1]
        is_active = is_object[:, :, 1:] | is_object[:, :, :-1]
    frame_indices, row_indices, column_indices = is_active.nonzero(as_tuple=True)

    # At factor 1 a cell is one pixel, which equals its first corner.
    corner_count = 2 if factor > 1 else 1
    fractions = torch.arange(factor, device=device) / factor
    linear_weights = torch.stack([1 - fractions, fractions])[:corner_count]
    bilinear_weights = torch.kron(linear_weights, linear_weights)
    corner_offsets = torch.tensor([0, 1, column_count + 1, column_count + 2], device=device)
    first_corners = (frame_indices * (row_count + 1) + row_indices) * (column_count + 1) + column_indices
    corner_indices = first_corners[:, None] + corner_offsets[: corner_count**2]
    cell_logits = [grid.view(class_count, -1)[:, corner_indices] @ bilinear_weights for grid in grids]

    probabilities = cell_logits[0].softmax(dim=0)
    for model_cell_logits in cell_logits[1:]:
        probabilities += model_cell_logits.softmax(dim=0)
    # One model's logits rank the classes as its probabilities do, without their rounding.
    cell_labels = argmax_classes(cell_logits[0] if len(cell_logits) == 1 else probabilities)
    cell_confidence = (probabilities.amax(dim=0) / len(cell_logits)).half()

    def scatter_cells(values: Tensor) -> Tensor:
        output = values.new_zeros(batch_size, row_count, factor, column_count, factor)
        output[frame_indices, row_indices, :, column_indices] = values.view(-1, factor, factor)
        return output.view(batch_size, row_count * factor, column_count * factor)

    return scatter_cells(cell_labels), scatter_cells(cell_confidence)
