"""Layers of the generators and the discriminator."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

_SPECKLE_SCALE_COUNT = 3


class Noise:
    """A random generator for each image of a batch, so that no image depends on the others."""

    def __init__(self, seeds: Sequence[int]) -> None:
        self.generators = [np.random.default_rng(seed) for seed in seeds]

    def sample_normal(self, reference: Tensor, channels: int = 1) -> Tensor:
        """Standard normal (B, channels, H, W)."""
        shape = (*reference.shape[2:], channels)
        return self._stack_samples(
            [generator.standard_normal(shape, np.float32) for generator in self.generators], reference
        )

    def apply_dropout(self, features: Tensor) -> Tensor:
        """Drop half of the features."""
        shape = (*features.shape[2:], features.shape[1])
        keep_mask = self._stack_samples(
            [generator.integers(2, size=shape, dtype=bool) for generator in self.generators], features
        )
        return 2 * keep_mask * features

    @staticmethod
    def _stack_samples(samples: list[np.ndarray], reference: Tensor) -> Tensor:
        return torch.from_numpy(np.stack(samples)).to(reference).permute(0, 3, 1, 2)


def concatenate_channels(*planes: Tensor) -> Tensor:
    """Concatenate channels, with channels-last strides whatever the inputs have."""
    return torch.cat([plane.permute(0, 2, 3, 1) for plane in planes], dim=3).permute(0, 3, 1, 2)


def create_norm(channels: int, enabled: bool) -> nn.Module:
    """Instance norm, which is also what batch norm does at the papers' batch of one."""
    # Unlike InstanceNorm2d, GroupNorm keeps channels last.
    return nn.GroupNorm(channels, channels) if enabled else nn.Identity()


class UpsampleBlock(nn.Module):
    """A decoder block: the papers' transposed convolution or, with `speckle`, interpolation and noise.

    After short training, transposed convolutions produce periodic artefacts instead of speckle.
    """

    def __init__(self, channels: int, width: int, normalise: bool, speckle: bool) -> None:
        super().__init__()
        self.convolution = (
            nn.Conv2d(channels, width, 3, padding=1, padding_mode="replicate")
            if speckle
            else nn.ConvTranspose2d(channels, width, 4, 2, 1)
        )
        self.noise_gain = nn.Parameter(0.2 * torch.randn(width, 1, 1)) if speckle else None
        self.norm = create_norm(width, normalise)

    def forward(self, features: Tensor, noise: Noise) -> Tensor:
        features = self.convolution(features)
        if self.noise_gain is not None:
            features = _upsample_features(features)
            features = features.addcmul(self.noise_gain.to(features.dtype), noise.sample_normal(features))
        return self.norm(features).relu_()


class SpeckledOutput(nn.Module):
    """Maps half-size features to an echo level, plus noise at a few learned scales and amplitudes."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.levels = nn.Conv2d(channels, 1 + _SPECKLE_SCALE_COUNT, 3, padding=1, padding_mode="replicate")
        squared_offsets = torch.arange(-3, 4).square()
        blur_kernels = (
            -(squared_offsets[:, None] + squared_offsets)
            / torch.logspace(-0.5, 0.6, _SPECKLE_SCALE_COUNT).view(-1, 1, 1, 1)
        ).exp()
        self.grains = nn.Parameter(blur_kernels / blur_kernels.norm(dim=(2, 3), keepdim=True))

    def forward(self, features: Tensor, noise: Noise) -> Tensor:
        # Scaled down, so that training starts from the illumination with weak speckle.
        levels = 0.1 * _upsample_features(self.levels(features)).float()
        speckle = functional.conv2d(
            noise.sample_normal(levels, _SPECKLE_SCALE_COUNT),
            self.grains,
            padding=3,
            groups=_SPECKLE_SCALE_COUNT,
        )
        return levels[:, :1] + ((0.3 * levels[:, 1:] + 0.12) * speckle).sum(dim=1, keepdim=True)


def create_patch_discriminator(channels: int, width: int, normalise: bool) -> nn.Sequential:
    """Three downsampling blocks, then a logit for each 70 x 70 patch."""
    layers: list[nn.Module] = []
    for level in range(4):
        layers += [
            nn.Conv2d(channels, width * 2**level, 4, 2 if level < 3 else 1, 1),
            create_norm(width * 2**level, normalise and level > 0),
            nn.LeakyReLU(0.2, inplace=True),
        ]
        channels = width * 2**level
    network = nn.Sequential(*layers, nn.Conv2d(channels, 1, 4, 1, 1))
    initialize_weights(network, normalise)
    for layer in network:
        # Unconstrained, it outperforms a small generator, and its gradients dominate the content loss.
        if isinstance(layer, nn.Conv2d) and not normalise:
            spectral_norm(layer)
    return network


def initialize_weights(network: nn.Module, normalised: bool) -> None:
    """Initialise with std 0.02 if `normalised`, else with He initialisation so activations do not vanish."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d) and layer.bias is not None:
            fan_in = layer.in_channels * math.prod(layer.kernel_size)
            fan_in //= math.prod(layer.stride) if layer.transposed else 1
            gain = 0.1 if layer.out_channels == 1 else 1
            nn.init.normal_(layer.weight, std=0.02 if normalised else gain * math.sqrt(2 / fan_in))
            nn.init.zeros_(layer.bias)


def _upsample_features(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")
