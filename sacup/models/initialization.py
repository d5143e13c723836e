"""A segmenter's initial weights."""

import torch
from torch import nn

from sacup.data.frames import Frames
from sacup.models.segmenter import ModelConfig, Segmenter
from sacup.seeds import seed_global_rng

_MAX_NORMALIZATION_FRAMES = 200


def create_segmenter(
    model: ModelConfig,
    frames: Frames,
    white_level: int,
    seed: int,
    *,
    shrink: int,
    he_init: bool,
    background_bias: float,
) -> Segmenter:
    """A segmenter with its initial weights, normalised for the insonified pixels of the training `frames`."""
    indices = range(0, len(frames), len(frames) // _MAX_NORMALIZATION_FRAMES + 1)
    samples = [
        torch.from_numpy(frames[index][0][frames.get_insonified_mask(index)][::7]) for index in indices
    ]
    pixels = torch.cat(samples).float()
    statistics = (float(pixels.mean()), max(float(pixels.std()), 1.0))
    with seed_global_rng(seed, "weights"):
        segmenter = Segmenter(model, frames.classes, *statistics, white_level, shrink)
        for layer in segmenter.modules():
            if he_init and not model.pretrained and isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
    # Nearly every pixel is background. Starting from that prior saves the steps spent learning it.
    if segmenter.head is not None and segmenter.head.bias is not None:
        segmenter.head.bias.data[0] += background_bias
    if model.init_from:
        segmenter.load_pretrained(model.init_from)
    return segmenter
