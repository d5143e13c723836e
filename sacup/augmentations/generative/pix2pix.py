"""Lee et al.: one pix2pix model per recording condition translates masks with re-posed objects to images."""

from dataclasses import replace

import cv2
import numpy as np
from pydantic import Field, PositiveFloat

from sacup.augmentations.base import BatchGenerator, FitContext
from sacup.augmentations.generative.sample_pool import PooledAugmentation
from sacup.config import BaseConfig
from sacup.data.frames import IGNORE, Frames
from sacup.errors import DatasetError
from sacup.models.gan.base import Gan, GanExample
from sacup.models.gan.pix2pix import Pix2Pix, Pix2PixConfig
from sacup.models.gan.training import (
    TranslationProblem,
    Translator,
    create_background_example,
    sample_crop_focus,
)

_MAX_PLACEMENT_ATTEMPTS = 10


class PoseJitterConfig(BaseConfig):
    rotation: float = Field(ge=0, le=180)
    """The maximum absolute angle, in degrees."""
    scale: tuple[PositiveFloat, PositiveFloat]
    shift: float = Field(ge=0, le=1)
    """The maximum absolute translation, as a fraction of the frame's height and width."""

    def jitter_objects(
        self, mask: np.ndarray, insonified_mask: np.ndarray, fixed_labels: list[int], rng: np.random.Generator
    ) -> np.ndarray:
        """Move each object whose class is not in `fixed_labels`. Without a free position it is not moved."""
        jittered_mask = np.where(insonified_mask & (mask != IGNORE), mask, 0)
        movable_mask = (jittered_mask > 0) & ~np.isin(jittered_mask, fixed_labels)
        component_count, components, _, centres = cv2.connectedComponentsWithStats(
            movable_mask.view(np.uint8)
        )
        for component_id in range(1, component_count):
            object_mask = np.where(components == component_id, jittered_mask, 0)
            jittered_mask -= object_mask
            for _ in range(_MAX_PLACEMENT_ATTEMPTS):
                angle = rng.uniform(-self.rotation, self.rotation)
                scale = rng.uniform(min(self.scale), max(self.scale))
                matrix: np.ndarray = cv2.getRotationMatrix2D(centres[component_id], angle, scale)
                matrix[:, 2] += rng.uniform(-self.shift, self.shift, 2) * mask.shape[::-1]
                warped_mask = cv2.warpAffine(object_mask, matrix, mask.shape[::-1], flags=cv2.INTER_NEAREST)
                is_complete = np.count_nonzero(warped_mask) >= 0.9 * scale**2 * np.count_nonzero(object_mask)
                if is_complete and not warped_mask[(jittered_mask > 0) | ~insonified_mask].any():
                    object_mask = warped_mask
                    break
            jittered_mask += object_mask
        return jittered_mask


class MaskToSonar(TranslationProblem):
    """All `frames` must have the same condition."""

    settings: Pix2PixConfig

    def __init__(self, frames: Frames, settings: Pix2PixConfig) -> None:
        super().__init__("pix2pix", frames, settings)
        self.stage = f"pix2pix-{frames.conditions[0]}".rstrip("-")
        self.labels = np.arange(len(frames.classes), dtype=np.uint8)[:, None, None]

    def create_gan(self, mean: float, std: float) -> Gan:
        return Pix2Pix(self.settings, len(self.labels), mean, std)

    def create_examples(self, index: int, rng: np.random.Generator) -> list[GanExample]:
        mask = self.frames[index][1]
        example = create_background_example(self.frames, index, training=True)
        return [replace(example, source=mask == self.labels, focus=sample_crop_focus(mask, rng))]


class Pix2PixAugmentation(PooledAugmentation):
    poses: PoseJitterConfig
    gan: Pix2PixConfig

    def build_generator(self, frames: Frames, context: FitContext) -> BatchGenerator:
        if not frames.pixel_counts[:, 1:].any():
            raise DatasetError("The training frames have no labelled object, so there is nothing to pose.")
        translators = {}
        model_keys = []
        for condition in sorted(set(frames.conditions)):
            indices = [index for index in range(len(frames)) if frames.conditions[index] == condition]
            problem = MaskToSonar(frames.take(indices), self.gan)
            translators[condition] = Translator(problem, context.cache, context.device, context.monitor)
            model_keys.append(problem.key)
        fixed_labels = sorted(
            frames.classes.index(name) for name, rule in frames.rules.items() if rule.paste is False
        )

        def generate_sample(frame_index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            example = create_background_example(frames, frame_index, training=False)
            mask = self.poses.jitter_objects(
                frames[frame_index][1], example.generation_mask, fixed_labels, rng
            )
            example = replace(example, source=mask == problem.labels)
            return translators[frames.conditions[frame_index]](example, rng), mask

        return self.build_pool(
            frames, context, generate_sample, model_keys, self.poses.model_dump(), fixed_labels
        )
