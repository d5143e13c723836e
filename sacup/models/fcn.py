"""FCN-8s (Long et al. 2015) as Lee et al. describe it: VGG without its fully connected layers."""

from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from sacup.errors import ConfigError

_PRETRAINED_LR_MULTIPLIER = 0.05


class _WeightScale(nn.Module):
    """Stores a weight divided by `lr_multiplier`, which multiplies the size of Adam's updates by it."""

    pace: Tensor
    """The multiplier, under its `state_dict` key."""

    def __init__(self, lr_multiplier: float) -> None:
        super().__init__()
        self.register_buffer("pace", torch.tensor(lr_multiplier))

    def forward(self, stored_weight: Tensor) -> Tensor:
        return stored_weight * self.pace

    def right_inverse(self, weight: Tensor) -> Tensor:
        return weight / self.pace


class Fcn(nn.Module):
    def __init__(self, encoder: str, pretrained: bool, class_count: int) -> None:
        super().__init__()
        if encoder not in (vgg_names := timm.list_models("vgg*")):
            raise ConfigError(
                f"model=fcn needs a VGG, not model.encoder={encoder}. Choose from: {', '.join(vgg_names)}."
            )
        # The classifier is discarded, so it has the minimum size unless its weights must be loaded.
        classifier_options: dict[str, Any] = {} if pretrained else {"mlp_ratio": 1 / 4096, "num_classes": 0}
        vgg = timm.create_model(encoder, pretrained, in_chans=1, **classifier_options)
        layers = nn.Sequential(*vgg.get_submodule("features").children())
        stage_ends = [index + 1 for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d)]
        self.stages = nn.ModuleList(layers[start:end] for start, end in pairwise([0, *stage_ends[2:]]))
        self.scores = nn.ModuleList(nn.Conv2d(channels, class_count, 1) for channels in (256, 512, 512))
        for parameter in self.scores.parameters():
            nn.init.zeros_(parameter)
        # VGG has no batch norm: the other models' learning rates would overwrite its ImageNet weights.
        lr_multiplier = _PRETRAINED_LR_MULTIPLIER if pretrained else 1.0
        for layer in [layer for layer in self.modules() if isinstance(layer, nn.Conv2d)]:
            parametrize.register_parametrization(layer, "weight", _WeightScale(lr_multiplier))

    def forward(self, features: Tensor) -> Tensor:
        stage_logits = []
        for stage, score_layer in zip(self.stages, self.scores, strict=True):
            features = stage(features)
            stage_logits.append(score_layer(features))
        logits_8, logits_16, logits_32 = stage_logits
        logits_16 = logits_16 + _upsample_logits(logits_32, 2)
        logits_8 = logits_8 + _upsample_logits(logits_16, 2)
        return _upsample_logits(logits_8, 8)


def _upsample_logits(logits: Tensor, factor: int) -> Tensor:
    return functional.interpolate(logits, scale_factor=factor, mode="bilinear")
