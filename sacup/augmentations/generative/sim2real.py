"""Sim2Real: CUT translates depth images of 3-D models into sonar frames."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch

from sacup.augmentations.base import BatchGenerator, FitContext
from sacup.augmentations.generative.depth_renderer import DepthRenderer
from sacup.augmentations.generative.sample_pool import PooledAugmentation
from sacup.data.frames import Frames
from sacup.models.gan.base import Gan, GanExample
from sacup.models.gan.cut import Cut, CutConfig
from sacup.models.gan.training import (
    TranslationProblem,
    Translator,
    create_background_example,
    sample_crop_focus,
)

_SENSOR_NOISE = 3
_RENDERING_VERSION = "roughened-1"


class DepthToSonar(TranslationProblem):
    settings: CutConfig

    def __init__(self, renderer: DepthRenderer, settings: CutConfig) -> None:
        super().__init__("cut", renderer.frames, settings, renderer.digest, _RENDERING_VERSION)
        self.renderer = renderer

    def create_gan(self, mean: float, std: float) -> Gan:
        return Cut(self.settings, mean, std)

    def create_examples(self, index: int, rng: np.random.Generator) -> list[GanExample]:
        real_example = create_background_example(self.frames, index, training=True)
        depth, mask = self.render_source(index, rng)
        # The rendered example keeps the frame's target for validation's speckle statistics. No loss uses it.
        rendered_example = replace(real_example, source=depth[None], focus=sample_crop_focus(mask, rng))
        return [rendered_example, replace(real_example, focus=sample_crop_focus(self.frames[index][1], rng))]

    def render_source(self, frame_index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
        depth, mask = self.renderer.render_scene(frame_index, generator)
        return add_surface_noise(depth, mask, rng), mask


def add_surface_noise(depth: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add uneven surfaces and unlabelled clutter to a depth image, and blur it to a sonar's resolution.

    CUT preserves the structure of its input, so smooth models would give smooth objects on an empty seabed.
    """
    height, width = depth.shape
    scale = max(min(height, width) / 320, 0.5)
    insonified_mask = depth > 0

    def sample_noise(cell_height: float, cell_width: float) -> np.ndarray:
        grid_size = math.ceil(height / (cell_height * scale)), math.ceil(width / (cell_width * scale))
        coarse_noise = rng.standard_normal(grid_size, np.float32)
        return cv2.resize(coarse_noise, (width, height), interpolation=cv2.INTER_CUBIC)

    subsampled = depth[::8, ::8][insonified_mask[::8, ::8]]
    background_level = float(np.median(subsampled)) if len(subsampled) else 0
    relief = np.where(insonified_mask, depth - np.float32(background_level), 0)
    relief *= np.where(
        relief < 0, rng.uniform(0.2, 0.8), 0.8 + 0.3 * sample_noise(4, 7) + 0.2 * sample_noise(12, 16)
    )
    clutter = (sample_noise(5, 12) + 0.7 * sample_noise(30, 30) - rng.uniform(1.8, 3.2)).clip(0, 1.5)
    roughness = rng.uniform(1, 8) * (sample_noise(3, 5) + sample_noise(8, 12) + sample_noise(60, 14))
    relief += 60 * (clutter * (mask == 0)) + roughness
    blurred = cv2.GaussianBlur(relief, (0, 0), sigmaX=1.8 * scale, sigmaY=1.2 * scale)
    # On a perfectly smooth seabed, PatchNCE amplifies quantisation steps into stripes.
    sensor_noise = rng.integers(-_SENSOR_NOISE, _SENSOR_NOISE + 1, depth.shape, np.int16)
    return ((background_level + blurred + sensor_noise).clip(1, 255) * insonified_mask).astype(np.uint8)


class Sim2Real(PooledAugmentation):
    models: dict[str, str]
    gan: CutConfig

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        problem = DepthToSonar(DepthRenderer(frames, self.models), self.gan)
        translator = Translator(problem, context.cache, context.device, context.monitor)

        def generate_sample(frame_index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            depth, mask = problem.render_source(frame_index, rng)
            example = create_background_example(frames, frame_index, training=False)
            return translator(replace(example, source=depth[None]), rng), mask

        return self.build_pool(frames, context, generate_sample, problem.key)
