"""The settings, example types and base module of pix2pix and CUT."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional

from sacup.config import BaseConfig
from sacup.models.gan.layers import Noise

GUIDE_CHANNELS = 3
MIN_SIDE = 32
"""The smallest input for which the discriminator has an output."""


class GanConfig(BaseConfig):
    """One GAN's network and training, as in `conf/gan`."""

    name: str
    steps: PositiveInt | None
    """Overrides `epochs`."""
    epochs: PositiveInt | None
    batch: PositiveInt
    crop: int | None = Field(ge=MIN_SIDE)
    resize: tuple[PositiveInt, PositiveInt] | None
    """The longer and the shorter side of the networks' input."""
    width: int = Field(ge=1, le=256)
    depth: int = Field(ge=2, le=9)
    """Levels of the U-Net, or blocks of the ResNet."""
    normalise: bool
    """Instance norm. After training on small crops, its statistics differ on whole frames."""
    guided: bool
    """Give the networks the frame's illumination and pixel coordinates, which a small crop lacks."""
    speckle: bool
    """Decode by interpolating and adding noise, and give the discriminator a high-pass plane."""
    rate: float = Field(gt=0)
    decay: float = Field(ge=0, le=1)
    """The final fraction of training, over which `rate` decays to zero."""
    content_weight: float = Field(ge=0)
    """The weight of the L1 or PatchNCE loss. The adversarial loss has weight 1."""

    @model_validator(mode="after")
    def _require_length(self) -> Self:
        if self.steps is None and self.epochs is None:
            raise ValueError("set steps or epochs")
        return self

    def get_total_steps(self, frame_count: int) -> int:
        return self.steps or math.ceil((self.epochs or 0) * frame_count / self.batch)


@dataclass(frozen=True)
class GanExample:
    """A generator's input and target for one frame."""

    source: np.ndarray
    """(C, h, w): uint8 grey levels, or a bool plane for each class."""
    target: np.ndarray
    """uint8 (h, w). Outside `generation_mask` it is copied to the output."""
    generation_mask: np.ndarray
    """bool (h, w): the pixels to generate."""
    illumination: np.ndarray
    """uint8 (h, w): the low-pass brightness of the background."""
    focus: np.ndarray | None = None
    """bool (h, w): a training crop contains one of these pixels. By default, `generation_mask`."""

    def resize_planes(self, sides: tuple[int, int] | None) -> GanExample:
        if sides is None:
            return self
        height, width = self.generation_mask.shape
        size = sides if width > height else sides[::-1]

        def resize_plane(plane: np.ndarray) -> np.ndarray:
            interpolation = cv2.INTER_NEAREST_EXACT if plane.dtype == bool else cv2.INTER_LINEAR
            return cv2.resize(plane.view(np.uint8), size, interpolation=interpolation).view(plane.dtype)

        focus = None if self.focus is None else resize_plane(self.focus)
        source = np.stack([resize_plane(plane) for plane in self.source])
        target, generation_mask, illumination = map(
            resize_plane, (self.target, self.generation_mask, self.illumination)
        )
        return GanExample(source, target, generation_mask, illumination, focus)


Window = tuple[slice, slice]
FULL_WINDOW: Window = (slice(None), slice(None))


@dataclass(frozen=True)
class GanBatch:
    """Examples as (B, C, H, W) tensors. Grey levels and coordinates run from -1 to 1."""

    source: Tensor
    target: Tensor
    generation_mask: Tensor
    illumination: Tensor
    coordinates: Tensor

    @classmethod
    def from_examples(
        cls, examples: Sequence[GanExample], windows: Sequence[Window], stride: int, device: torch.device
    ) -> GanBatch:
        """Crop a window from each example, and zero-pad the height and width to multiples of `stride`."""
        sizes = np.array(
            [example.generation_mask[window].shape for example, window in zip(examples, windows, strict=True)]
        )
        height, width = -(-np.maximum(sizes.max(axis=0), MIN_SIDE) // stride) * stride
        source = np.zeros((len(examples), height, width, len(examples[0].source)), examples[0].source.dtype)
        target = np.zeros((len(examples), height, width, 1), np.uint8)
        generation_mask = np.zeros(target.shape, bool)
        illumination = np.zeros_like(target)
        coordinates = np.zeros((len(examples), height, width, 2), np.float32)
        for index, (example, window, size) in enumerate(zip(examples, windows, sizes, strict=True)):
            region = (index, slice(size[0]), slice(size[1]))
            source[region] = example.source.transpose(1, 2, 0)[window]
            target[*region, 0] = example.target[window]
            generation_mask[*region, 0] = example.generation_mask[window]
            illumination[*region, 0] = example.illumination[window]
            coordinates[*region, 0] = np.linspace(-1, 1, example.generation_mask.shape[0])[window[0], None]
            coordinates[*region, 1] = np.linspace(-1, 1, example.generation_mask.shape[1])[window[1]]

        def convert_array(array: np.ndarray) -> Tensor:
            tensor = torch.from_numpy(array).to(device).permute(0, 3, 1, 2)
            return tensor / 127.5 - 1 if tensor.dtype == torch.uint8 else tensor

        return cls(*map(convert_array, (source, target, generation_mask, illumination, coordinates)))


@dataclass(frozen=True)
class GeneratorOutput:
    """The generator's forward pass in a training step."""

    fake: Tensor
    """The discriminator's input for the generated images."""
    real: Tensor
    content_loss: Tensor


class Gan(nn.Module, ABC):
    """A generator with its discriminator and losses. `mean` and `std` are in grey levels."""

    stride: int
    """The input height and width must be multiples of it."""
    generator: nn.Module
    discriminator: nn.Module

    def __init__(self, settings: GanConfig, mean: float, std: float) -> None:
        super().__init__()
        self.settings = settings
        self.mean = mean / 127.5 - 1
        self.std = max(std, 1) / 127.5

    @abstractmethod
    def forward(self, batch: GanBatch, noise: Noise) -> Tensor:
        """The generated images, (B, 1, H, W) from -1 to 1."""

    @abstractmethod
    def run_generator(self, batch: GanBatch, noise: Noise) -> GeneratorOutput: ...

    @abstractmethod
    def compute_adversarial_loss(self, logits: Tensor, is_real: bool) -> Tensor: ...

    def standardize_image(self, image: Tensor) -> Tensor:
        # Sonar frames are dark: their speckle spans a few hundredths of the range from -1 to 1.
        return (image - self.mean) / self.std

    def compose_output(self, output: Tensor, batch: GanBatch) -> Tensor:
        """Map the last layer's output to an image. Zero gives the illumination, or else the mean grey."""
        offset = batch.illumination if self.settings.guided else batch.illumination.new_tensor(self.mean)
        image = torch.tanh(output.float() + offset.clamp(-0.95, 0.95).atanh())
        return torch.where(batch.generation_mask, image, batch.target)

    def get_discriminator_planes(self, image: Tensor) -> list[Tensor]:
        """The standardised image and, with `speckle`, the magnitude of its high-pass residual."""
        grey = self.standardize_image(image)
        if not self.settings.speckle:
            return [grey]
        return [grey, 4 * (grey - functional.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)).abs()]

    def get_guide_planes(self, batch: GanBatch) -> list[Tensor]:
        """`GUIDE_CHANNELS` planes, or none."""
        return [self.standardize_image(batch.illumination), batch.coordinates] if self.settings.guided else []
