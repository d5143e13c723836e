"""pix2pix (Isola et al. 2017): paired translation with a U-Net, a PatchGAN and an L1 loss."""

from typing import Literal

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


class Pix2PixConfig(GanConfig):
    dropout_blocks: int = Field(ge=0)
    """The number of decoder blocks, from the innermost, that drop half of their features."""
    l1_cell: int = Field(ge=1, le=32)
    """L1 compares the means of square cells of this size. A per-pixel L1 loss suppresses speckle."""


class UNet(nn.Module):
    def __init__(self, channels: int, settings: Pix2PixConfig) -> None:
        super().__init__()
        self.dropout_blocks = settings.dropout_blocks
        widths = [settings.width * min(2**level, 8) for level in range(settings.depth)]
        innermost_level = settings.depth - 1
        # Zero padding would encode the position of the crop border, and the network would overfit to it.
        padding_mode: Literal["replicate", "zeros"] = "replicate" if settings.guided else "zeros"
        self.down = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(
                    widths[level - 1] if level else channels, width, 4, 2, 1, padding_mode=padding_mode
                ),
                # The innermost level may be a single pixel, which has no statistics.
                create_norm(width, settings.normalise and 0 < level < innermost_level),
                nn.LeakyReLU(0.2, inplace=True),
            )
            for level, width in enumerate(widths)
        )
        self.up = nn.ModuleList(
            UpsampleBlock(
                widths[level] * (1 + (level < innermost_level)),
                widths[level - 1],
                settings.normalise,
                settings.speckle,
            )
            for level in range(innermost_level, 0, -1)
        )
        last_width = 2 * widths[0]
        self.last = (
            SpeckledOutput(last_width) if settings.speckle else nn.ConvTranspose2d(last_width, 1, 4, 2, 1)
        )

    def forward(self, features: Tensor, noise: Noise) -> Tensor:
        skips = []
        for block in self.down:
            skips.append(features)
            features = block(features)
        for index, block in enumerate(self.up):
            features = block(features, noise)
            # Dropout is the generator's noise, so it stays enabled at inference.
            features = noise.apply_dropout(features) if index < self.dropout_blocks else features
            features = torch.cat([features, skips.pop()], dim=1)
        return self.last(features, noise) if isinstance(self.last, SpeckledOutput) else self.last(features)


class Pix2Pix(Gan):
    """`channels` is the number of planes in the examples' source."""

    def __init__(self, settings: Pix2PixConfig, channels: int, mean: float, std: float) -> None:
        super().__init__(settings, mean, std)
        self.stride = 2**settings.depth
        self.l1_cell = settings.l1_cell
        input_channels = channels + settings.guided * GUIDE_CHANNELS
        self.generator = UNet(input_channels, settings)
        self.discriminator = create_patch_discriminator(
            input_channels + 1 + settings.speckle, settings.width, settings.normalise
        )
        initialize_weights(self.generator, settings.normalise)

    def forward(self, batch: GanBatch, noise: Noise) -> Tensor:
        return self.compose_output(
            self.generator(concatenate_channels(*self._get_condition_planes(batch)), noise), batch
        )

    def run_generator(self, batch: GanBatch, noise: Noise) -> GeneratorOutput:
        output = self(batch, noise)
        fake, real = (
            concatenate_channels(*self._get_condition_planes(batch), *self.get_discriminator_planes(image))
            for image in (output, batch.target)
        )
        return GeneratorOutput(
            fake, real, functional.avg_pool2d(output - batch.target, self.l1_cell).abs().mean()
        )

    def compute_adversarial_loss(self, logits: Tensor, is_real: bool) -> Tensor:
        return functional.softplus(-logits.float() if is_real else logits.float()).mean()

    def _get_condition_planes(self, batch: GanBatch) -> list[Tensor]:
        source = self.standardize_image(batch.source) if batch.source.is_floating_point() else batch.source
        return [source.float(), *self.get_guide_planes(batch)]
