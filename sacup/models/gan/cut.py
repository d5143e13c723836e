"""CUT (Park et al. 2020): unpaired translation, constrained by a contrastive loss on patches."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from sacup.models.gan.base import GUIDE_CHANNELS, Gan, GanBatch, GanConfig, GeneratorOutput
from sacup.models.gan.layers import (
    Noise,
    SpeckledOutput,
    UpsampleBlock,
    concatenate_channels,
    create_norm,
    create_patch_discriminator,
    initialize_weights,
)

_TEMPERATURE = 0.07


class CutConfig(GanConfig):
    patches: int = Field(ge=2)
    """The number of positions that PatchNCE compares, in each layer of each image."""


def _create_convolution(in_channels: int, out_channels: int, kernel_size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, padding_mode="reflect")


def _create_block(layer: nn.Conv2d, normalise: bool) -> nn.Sequential:
    return nn.Sequential(layer, create_norm(layer.out_channels, normalise), nn.ReLU(inplace=True))


class Residual(nn.Module):
    def __init__(self, width: int, normalise: bool) -> None:
        super().__init__()
        first_convolution, second_convolution = (_create_convolution(width, width, 3) for _ in range(2))
        self.branch = nn.Sequential(
            _create_block(first_convolution, normalise), second_convolution, create_norm(width, normalise)
        )
        # Without normalisation, unscaled branches would double the variance in every block.
        self.branch_scale = 1 if normalise else 0.3

    def forward(self, features: Tensor) -> Tensor:
        return torch.add(features, self.branch(features), alpha=self.branch_scale)


class ResNet(nn.Module):
    def __init__(self, settings: CutConfig) -> None:
        super().__init__()
        width = settings.width
        normalise = settings.normalise
        blocks = [Residual(4 * width, normalise) for _ in range(settings.depth)]
        middle_index = max(2, (settings.depth + 1) // 2)
        self.encoder = nn.ModuleList(
            [
                nn.Sequential(
                    _create_block(_create_convolution(1, width, 7), normalise),
                    _create_block(_create_convolution(width, 2 * width, 3, 2), normalise),
                ),
                _create_block(_create_convolution(2 * width, 4 * width, 3, 2), normalise),
                blocks[0],
                nn.Sequential(*blocks[1:middle_index]),
            ]
        )
        self.feature_widths = (1, 2 * width, 4 * width, 4 * width, 4 * width)
        # Guides are added after the encoder: PatchNCE could otherwise match patches by them alone.
        self.guide = nn.Conv2d(GUIDE_CHANNELS, 4 * width, 1) if settings.guided else None
        self.remaining = nn.Sequential(*blocks[middle_index:])
        self.to_half = UpsampleBlock(4 * width, 2 * width, normalise, settings.speckle)
        self.to_full = (
            SpeckledOutput(2 * width)
            if settings.speckle
            else UpsampleBlock(2 * width, width, normalise, False)
        )
        self.last = nn.Identity() if settings.speckle else _create_convolution(width, 1, 7)

    def encode_image(self, image: Tensor) -> list[Tensor]:
        """The five layers that PatchNCE compares, from the pixels to the middle block."""
        layers = [concatenate_channels(image)]
        for stage in self.encoder:
            layers.append(stage(layers[-1]))
        return layers

    def decode_features(self, features: Tensor, guides: list[Tensor], noise: Noise) -> Tensor:
        if self.guide is not None:
            features = features + self.guide(concatenate_channels(*guides)[..., 2::4, 2::4])
        return self.last(self.to_full(self.to_half(self.remaining(features), noise), noise))


class Cut(Gan):
    """A training batch alternates images to translate with real frames, whose source is themselves."""

    stride = 4
    generator: ResNet

    def __init__(self, settings: CutConfig, mean: float, std: float) -> None:
        super().__init__(settings, mean, std)
        self.patches = settings.patches
        self.generator = ResNet(settings)
        self.discriminator = create_patch_discriminator(
            1 + settings.speckle + settings.guided * GUIDE_CHANNELS, settings.width, settings.normalise
        )
        hidden_width = 4 * settings.width
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, hidden_width))
            for width in self.generator.feature_widths
        )
        initialize_weights(self.generator, settings.normalise)

    def forward(self, batch: GanBatch, noise: Noise) -> Tensor:
        return self._translate_batch(batch, noise)[0]

    def run_generator(self, batch: GanBatch, noise: Noise) -> GeneratorOutput:
        output, input_features = self._translate_batch(batch, noise)
        output_features = self.generator.encode_image(self.standardize_image(output))
        # The mean over both domains is the paper's (NCE(x, G(x)) + NCE(y, G(y))) / 2.
        losses = [
            self._compute_patch_nce(*layer, noise)
            for layer in zip(self.heads, input_features, output_features, strict=True)
        ]
        fake, real = (
            concatenate_channels(*self.get_discriminator_planes(image), *self.get_guide_planes(batch))
            for image in (output, batch.target)
        )
        return GeneratorOutput(fake[0::2], real[1::2], torch.stack(losses).mean())

    def compute_adversarial_loss(self, logits: Tensor, is_real: bool) -> Tensor:
        return (logits.float() - float(is_real)).square().mean()

    def _translate_batch(self, batch: GanBatch, noise: Noise) -> tuple[Tensor, list[Tensor]]:
        layers = self.generator.encode_image(self.standardize_image(batch.source))
        output = self.generator.decode_features(layers[-1], self.get_guide_planes(batch), noise)
        return self.compose_output(output, batch), layers

    def _compute_patch_nce(
        self, head: nn.Module, input_features: Tensor, output_features: Tensor, noise: Noise
    ) -> Tensor:
        """Classify each output patch's input patch among the other patches of the same image."""
        position_count = input_features.shape[2] * input_features.shape[3]
        indices = noise.generators[0].choice(position_count, min(self.patches, position_count), replace=False)
        positions = torch.from_numpy(indices).to(input_features.device)

        def embed_patches(features: Tensor) -> Tensor:
            patches = features.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, positions)
            return functional.normalize(head(patches).float(), dim=2)

        queries = embed_patches(output_features)
        with torch.no_grad():
            keys = embed_patches(input_features)
        # bfloat16 cannot resolve cosines near 1.
        with torch.autocast(input_features.device.type, enabled=False):
            logits = queries @ keys.transpose(1, 2) / _TEMPERATURE
        return -logits.log_softmax(dim=2).diagonal(dim1=1, dim2=2).mean()
