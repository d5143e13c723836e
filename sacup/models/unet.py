"""A U-Net that can omit its deepest and its finest levels."""

from collections.abc import Sequence
from typing import Any

import segmentation_models_pytorch as smp
from torch import Tensor, nn

from sacup.sonar.upsampling import upsample_bilinear


def build_unet(
    encoder: str, weights: Any, class_count: int, decoder_channels: Sequence[int], **options: Any
) -> nn.Module:
    """Build a U-Net whose `decoder_channels` run from coarse to fine, with 0 for an omitted level.

    Each leading 0 drops the encoder's deepest stage. For each trailing 0, the logits are upsampled by 2.
    """
    levels = [level for level, channel_count in enumerate(decoder_channels) if channel_count]
    if not levels or levels[-1] - levels[0] >= len(levels):
        raise ValueError("decoder_channels may be 0 at the start and the end only.")
    channel_counts = [decoder_channels[level] for level in levels]
    omitted_count = len(decoder_channels) - 1 - levels[-1]
    options = {"encoder_depth": len(channel_counts) + omitted_count, **options}
    network = smp.Unet(
        encoder,
        encoder_weights=weights,
        decoder_channels=channel_counts + channel_counts[-1:] * omitted_count,
        in_channels=1,
        classes=class_count,
        **options,
    )
    if omitted_count:
        del network.decoder.blocks[len(channel_counts) :]
        network.segmentation_head = nn.Sequential(
            nn.Conv2d(channel_counts[-1], class_count, 1), LogitUpsampler(2**omitted_count)
        )
    return network


class LogitUpsampler(nn.Module):
    """Bilinear upsampling of logits (B, C, H, W) by an integer `factor`."""

    def __init__(self, factor: int) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, logits: Tensor) -> Tensor:
        # The loss and the argmax are both faster on the contiguous layout than on channels-last.
        height, width = logits.shape[2:]
        size = (height * self.factor, width * self.factor)
        return upsample_bilinear(logits.contiguous(), self.factor, size)
