"""Muon (Jordan et al., 2024) for the weight matrices, and AdamW for the other parameters.

torch's own Muon rejects convolution weights, and always uses bfloat16, which many CPUs only emulate.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from sacup import devices
from sacup.models.segmenter import Segmenter

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_NEWTON_SCHULZ_ITERATIONS = 3
# Below this range orthogonalisation gains little. Above it, it costs more than the rest of the step.
_MATRIX_RANK_RANGE = range(16, 257)

# Root mean square updates, as multiples of the learning rate.
_UNTRAINED_LR_MULTIPLIER = 1.5
_PRETRAINED_LR_MULTIPLIER = 3.0
"""Multiplied by the weights' root mean square, which differs tenfold between sets of ImageNet weights."""
_HEAD_LR_MULTIPLIER = 4.0


class Muon(torch.optim.AdamW):
    """`segmenter` must have its initial weights, which set each matrix's learning rate."""

    def __init__(self, segmenter: Segmenter, lr: float, weight_decay: float) -> None:
        groups: list[dict[str, Any]] = [{"params": []}, {"params": [], "lr": _HEAD_LR_MULTIPLIER * lr}]
        head_weights = set(segmenter.head.parameters()) if segmenter.head is not None else set()
        # Without batch norm, the update size of untrained layers would make the activations diverge.
        has_batch_norm = any(isinstance(layer, nn.BatchNorm2d) for layer in segmenter.modules())
        for name, weight in segmenter.network.named_parameters():
            if weight in head_weights or not _can_orthogonalize(weight):
                groups[weight in head_weights]["params"].append(weight)
                continue
            multiplier = _PRETRAINED_LR_MULTIPLIER * float(weight.detach().square().mean().sqrt())
            if has_batch_norm and (name.startswith("decoder.") or not segmenter.architecture.pretrained):
                multiplier = _UNTRAINED_LR_MULTIPLIER
            groups.append({"params": [weight], "lr": multiplier * lr, "orthogonal": True})
        super().__init__(groups, lr, betas=(_MOMENTUM, 0.95), weight_decay=weight_decay, fused=True)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if group.get("orthogonal") and (gradient := group["params"][0].grad) is not None:
                    self._update_matrix(group["params"][0], gradient, group["lr"])
        super().step()
        return loss

    def _update_matrix(self, weight: Tensor, gradient: Tensor, learning_rate: float) -> None:
        # AdamW skips a weight without a gradient, and requires a step count in any state that it loads.
        weight.grad = None
        state = self.state[weight]
        if not state:
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        nesterov = gradient.lerp_(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM)
        # Weights are stored with their input channels last, so this order needs no copy.
        weight_view = weight.movedim(1, -1)
        update = orthogonalize_matrix(nesterov.movedim(1, -1).flatten(1))
        weight_view.sub_(update.reshape(weight_view.shape), alpha=learning_rate * max(update.shape) ** 0.5)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with the same singular vectors, and all but the smallest singular values near 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    matrix = matrix.bfloat16() if devices.has_bf16(matrix.device) else matrix
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


def _can_orthogonalize(weight: Tensor) -> bool:
    is_dense = weight.ndim > 1 and weight.shape[1] >= _MATRIX_RANK_RANGE.start
    return is_dense and min(len(weight), weight[0].numel()) in _MATRIX_RANK_RANGE and bool(weight.any())
