"""Bilinear upsampling by an integer factor, which on a CPU is several times as fast as `interpolate`."""

import torch
from torch import Tensor

from sacup.sonar.geometry import Size


def upsample_bilinear(coarse: Tensor, factor: int, size: Size) -> Tensor:
    """Interpolate `coarse` (..., h, w), which holds every `factor`-th pixel from the first, to `size`."""
    weights = (torch.arange(factor, device=coarse.device) / factor).to(coarse.dtype)
    next_columns = torch.cat([coarse[..., 1:], coarse[..., -1:]], dim=-1)
    rows = (torch.stack([coarse, next_columns], dim=-1) @ torch.stack([1 - weights, weights])).flatten(-2)
    rows = rows[..., : size[1]]
    row_differences = torch.cat([rows[..., 1:, :], rows[..., -1:, :]], dim=-2) - rows
    upsampled = torch.addcmul(rows[..., None, :], row_differences[..., None, :], weights[:, None])
    return upsampled.flatten(-3, -2)[..., : size[0], :]
