"""Batched, tiled prediction. Validation, testing and `sacup predict` share this code."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sacup import devices
from sacup.errors import ConfigError
from sacup.inference.bn_fusion import fuse_batch_norm
from sacup.inference.decoding import decode_logits
from sacup.inference.winograd import replace_convolutions
from sacup.models.segmenter import STRIDE, Segmenter
from sacup.models.unet import LogitUpsampler
from sacup.sonar.geometry import Size
from sacup.sonar.upsampling import upsample_bilinear

TILE = 1280
"""The longest side that is predicted without tiling."""
MARGIN = 128
"""The pixels along a tile's inner edges that serve only as context."""

# A CPU is fastest while a batch's activations fit in its cache; a GPU needs enough work to saturate it.
_CPU_BATCH_PIXELS = 2**19
_GPU_BATCH_PIXELS = 2**23


class TileSpan(NamedTuple):
    """One tile along one axis."""

    input: slice
    """The network's input, in frame coordinates."""
    output: slice
    """The part of the result that is used, in frame coordinates."""
    crop: slice
    """The same part in tile coordinates."""


def compute_tile_spans(length: int, tile: int, margin: int, stride: int) -> list[TileSpan]:
    """Cover `length` with the fewest tiles. Each starts at a multiple of `stride`, as the frame does."""
    inner_length = length - 2 * margin
    tile_count = max(math.ceil(inner_length / (tile - 2 * margin)), 1)
    step = math.ceil(inner_length / tile_count / stride) * stride
    spans = []
    for index in range(tile_count):
        offset = index * step
        start = offset + margin if index else 0
        stop = length if index == tile_count - 1 else offset + step + margin
        spans.append(
            TileSpan(slice(offset, stop + margin), slice(start, stop), slice(start - offset, stop - offset))
        )
    return spans


def remove_upsampler(segmenter: Segmenter) -> int:
    """Remove the network's final `LogitUpsampler`, if any. Returns the frame pixels per remaining logit."""
    head = getattr(segmenter.network, "segmentation_head", None)
    if isinstance(head, nn.Sequential) and isinstance(upsampler := head[-1], LogitUpsampler):
        del head[-1]
        return segmenter.shrink * upsampler.factor
    return segmenter.shrink


class Predictor:
    """Averages the class probabilities of one or more segmenters.

    It copies the segmenters on construction, so they can continue training. `tile - 2 * margin` must be a
    multiple of their strides.
    """

    def __init__(
        self, segmenters: Sequence[Segmenter], device: torch.device, tile: int = TILE, margin: int = MARGIN
    ) -> None:
        self.classes = segmenters[0].classes
        self.device = device
        if any(segmenter.classes != self.classes for segmenter in segmenters):
            raise ConfigError("Only segmenters with the same classes can be averaged.")
        self._tiling = (tile, margin, math.lcm(*(segmenter.stride for segmenter in segmenters)))
        self._segmenters = [fuse_batch_norm(segmenter, device) for segmenter in segmenters]
        self._factors = [remove_upsampler(segmenter) for segmenter in self._segmenters]
        if device.type == "cpu" and not devices.has_bf16(device):
            for segmenter in self._segmenters:
                replace_convolutions(segmenter)

    def get_batch_size(self, size: Size) -> int:
        """Return the number of frames of `size` in one forward pass."""
        pixel_budget = _CPU_BATCH_PIXELS if self.device.type == "cpu" else _GPU_BATCH_PIXELS
        return max(pixel_budget // math.prod(max(side, STRIDE) for side in size), 1)

    def predict_labels(self, images: Tensor) -> Tensor:
        """Return uint8 class ids (B, H, W) on the device, for uint8 frames (B, H, W) on any device."""
        return self.predict_with_confidence(images, skip_background=True)[0]

    def predict_with_confidence(self, images: Tensor, skip_background: bool = False) -> tuple[Tensor, Tensor]:
        """Return the labels, and the float16 probability (B, H, W) of each pixel's label.

        `skip_background` is faster, and gives most background pixels probability 0.
        """
        labels = torch.empty(images.shape, dtype=torch.uint8, device=self.device)
        confidence = torch.empty_like(labels, dtype=torch.float16)
        frame_count, height, width = images.shape
        batch_size = self.get_batch_size((height, width))
        spans = (compute_tile_spans(side, *self._tiling) for side in (height, width))
        for start_index, row_span, column_span in product(range(0, frame_count, batch_size), *spans):
            batch_slice = slice(start_index, start_index + batch_size)
            tiles = images[batch_slice, row_span.input, column_span.input].to(self.device, non_blocking=True)
            for output, values in zip(
                (labels, confidence), self._predict_tiles(tiles, skip_background), strict=True
            ):
                output[batch_slice, row_span.output, column_span.output] = values[
                    :, row_span.crop, column_span.crop
                ]
        return labels, confidence

    @torch.inference_mode()
    def _predict_tiles(self, tiles: Tensor, skip_background: bool) -> tuple[Tensor, Tensor]:
        height, width = tiles.shape[1:]
        factor = math.gcd(*self._factors)
        # One more cell than the tile covers, for the interpolation up to its last pixel.
        grid_size = ((height - 1) // factor + 2, (width - 1) // factor + 2)
        logits = []
        for segmenter, model_factor in zip(self._segmenters, self._factors, strict=True):
            with devices.create_autocast(self.device):
                model_logits = segmenter.network(segmenter.preprocess_images(tiles))
            if model_factor > factor:
                model_logits = upsample_bilinear(model_logits.float(), model_factor // factor, grid_size)
            logits.append(model_logits)
        row_count, column_count = (
            min(grid_size[axis], *(model_logits.shape[2 + axis] for model_logits in logits))
            for axis in (0, 1)
        )
        logits = [model_logits[..., :row_count, :column_count] for model_logits in logits]
        outputs = decode_logits(logits, factor, skip_background)
        # As in `Segmenter.forward`, the pixels after the last sampled row and column repeat it.
        downsampling_factor = min(segmenter.shrink for segmenter in self._segmenters)
        last_row, last_column = (
            (side - 1) // downsampling_factor * downsampling_factor for side in (height, width)
        )
        for output in outputs:
            output[:, last_row + 1 : height] = output[:, last_row, None].clone()
            output[:, :, last_column + 1 : width] = output[:, :, last_column, None].clone()
        return outputs
