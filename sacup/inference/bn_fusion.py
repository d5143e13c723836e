"""Fusing batch normalisation into convolutions, which saves a pass over every feature map."""

import copy
from itertools import pairwise

import torch
from timm.layers import BatchNormAct2d
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from sacup import seeds
from sacup.models.segmenter import Segmenter

_TEST_INPUT_SIDE = 128


def fuse_batch_norm(segmenter: Segmenter, device: torch.device) -> Segmenter:
    """Return an inference-only copy of `segmenter` on `device`, fused where that preserves the logits."""
    fused = _create_frozen_copy(segmenter, device)
    generator = seeds.create_generator(0, "folding")
    test_input = torch.randint(256, (1, _TEST_INPUT_SIDE, _TEST_INPUT_SIDE), generator=generator).to(device)
    with torch.no_grad(), torch.autocast(device.type, enabled=False):
        expected = fused(test_input)
        for module in list(fused.modules()):
            _fuse_children(module)
        max_error = (fused(test_input) - expected).abs().max()
    # Layers that are declared consecutively need not be called consecutively, and then the outputs differ.
    if max_error <= 0.01 * expected.std(dim=(2, 3)).mean():
        return fused
    return _create_frozen_copy(segmenter, device)


def _create_frozen_copy(segmenter: Segmenter, device: torch.device) -> Segmenter:
    return copy.deepcopy(segmenter).eval().requires_grad_(False).to(device)


def _fuse_children(module: nn.Module) -> None:
    for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
        if (
            type(conv) is nn.Conv2d
            and isinstance(norm, nn.BatchNorm2d)
            and norm.track_running_stats
            and conv.out_channels == norm.num_features
        ):
            setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
            setattr(module, norm_name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())
