"""SACuP's pix2pix inpainter (section 3.2).

The background under an object has no ground truth, so it trains on object-shaped holes in the background.
"""

import cv2
import numpy as np

from sacup.analysis.instances import dilate_mask, get_ring_width
from sacup.augmentations.base import FitContext
from sacup.data.frames import IGNORE, Frames
from sacup.errors import DatasetError
from sacup.models.gan.base import Gan, GanExample
from sacup.models.gan.pix2pix import Pix2Pix, Pix2PixConfig
from sacup.models.gan.training import TranslationProblem, Translator, estimate_illumination

_MAX_SHIFT_ATTEMPTS = 5


class InpaintingProblem(TranslationProblem):
    settings: Pix2PixConfig

    def __init__(self, frames: Frames, settings: Pix2PixConfig) -> None:
        super().__init__("inpainter", frames, settings)
        self.labelled_indices = frames.pixel_counts[:, 1:].sum(dim=1).nonzero()[:, 0].tolist()
        if not self.labelled_indices:
            raise DatasetError("The training frames have no labelled object, so there is nothing to inpaint.")

    def create_gan(self, mean: float, std: float) -> Gan:
        return Pix2Pix(self.settings, 2, mean, std)

    def create_examples(self, index: int, rng: np.random.Generator) -> list[GanExample]:
        image, mask = self.frames[index]
        insonified_mask = self.frames.get_insonified_mask(index)
        shape_mask = self.frames[rng.choice(self.labelled_indices)][1]
        hole_mask = sample_holes(mask, insonified_mask, shape_mask, rng)
        return [self.create_example(image, hole_mask, insonified_mask)]

    def create_example(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray
    ) -> GanExample:
        illumination = estimate_illumination(
            image, insonified_mask & ~hole_mask, max(max(image.shape) // 60, 1)
        )
        initial_fill = illumination if self.settings.guided else np.uint8(0)
        source = np.stack([np.where(hole_mask, initial_fill, image), hole_mask * np.uint8(255)])
        return GanExample(source, image, hole_mask, illumination)


class Pix2PixInpainter:
    """Trains on the first call, so it never trains when the backgrounds are cached under `key`."""

    def __init__(self, frames: Frames, settings: Pix2PixConfig, context: FitContext) -> None:
        self.problem = InpaintingProblem(frames, settings)
        self.key = self.problem.key
        self.translator = Translator(self.problem, context.cache, context.device, context.monitor)

    def __call__(
        self, image: np.ndarray, hole_mask: np.ndarray, insonified_mask: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        return self.translator(self.problem.create_example(image, hole_mask, insonified_mask), rng)


def sample_holes(
    mask: np.ndarray, insonified_mask: np.ndarray, shape_mask: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a bool mask of holes in the background of `mask`, shaped like the objects of `shape_mask`."""
    max_dilation = get_ring_width((mask.shape[0], mask.shape[1]))
    min_dilation = max_dilation // 4
    background_mask = insonified_mask & ~dilate_mask(mask > 0, min_dilation)
    labels = cv2.resize(shape_mask, mask.shape[::-1], interpolation=cv2.INTER_NEAREST)
    shapes = dilate_mask((labels > 0) & (labels != IGNORE), int(rng.integers(min_dilation, max_dilation + 1)))
    for _ in range(_MAX_SHIFT_ATTEMPTS):
        shift = (rng.uniform(-0.3, 0.3, 2) * mask.shape).astype(int)
        hole_mask = np.roll(shapes, shift, axis=(0, 1)) & background_mask
        if 2 * np.count_nonzero(hole_mask) >= np.count_nonzero(shapes):
            break
    return hole_mask
