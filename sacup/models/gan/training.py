"""Image translation problems, and inference with their generators, which are trained on first use."""

import math
import threading
from abc import ABC, abstractmethod

import cv2
import numpy as np
import torch

from sacup import devices
from sacup.data.frames import IGNORE, Frames
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State
from sacup.models.gan.base import FULL_WINDOW, Gan, GanBatch, GanConfig, GanExample
from sacup.models.gan.layers import Noise
from sacup.progress import MetricLogger
from sacup.seeds import derive_seed, seed_global_rng

_CACHE_VERSION = 1
_VALIDATION_FRACTION = 0.1
_MAX_VALIDATION_FRAMES = 8
_OBJECT_CROP_PROBABILITY = 0.6


class TranslationProblem(ABC):
    """A translation task: its GAN, and the examples that it derives from the training frames."""

    def __init__(self, name: str, frames: Frames, settings: GanConfig, *parent_keys: str) -> None:
        self.frames = frames
        self.settings = settings
        values = settings.model_dump(exclude={"name"})
        self.key = make_cache_key(name, _CACHE_VERSION, values, frames.digest, parent_keys)
        self.stage = name
        """The prefix of its logged metrics."""
        order = np.random.default_rng(derive_seed(0, "gan validation")).permutation(len(frames)).tolist()
        validation_count = min(
            math.ceil(_VALIDATION_FRACTION * len(frames)), _MAX_VALIDATION_FRAMES, len(frames) - 1
        )
        self.validation_indices: list[int] = order[:validation_count]
        self.training_indices: list[int] = order[validation_count:]

    @abstractmethod
    def create_gan(self, mean: float, std: float) -> Gan: ...

    @abstractmethod
    def create_examples(self, index: int, rng: np.random.Generator) -> list[GanExample]:
        """The examples that frame `index` adds to a batch. Validation uses the first."""

    def initialize_gan(self, mean: float, std: float, device: torch.device) -> Gan:
        # Independent of the run's seed, so that all runs of a fold can share the weights.
        with seed_global_rng(0, "gan weights"):
            return self.create_gan(mean, std).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


class Translator:
    """A problem's generator. On first use it is loaded from the cache, or trained."""

    def __init__(
        self, problem: TranslationProblem, cache: Cache, device: torch.device, logger: MetricLogger
    ) -> None:
        self.problem = problem
        self.cache = cache
        self.device = device
        self.logger = logger
        self._gan: Gan | None = None
        self._lock = threading.Lock()

    def __call__(self, example: GanExample, rng: np.random.Generator) -> np.ndarray:
        return translate_example(self.get_trained_gan(), example, int(rng.integers(2**63)), self.device)

    def get_trained_gan(self) -> Gan:
        with self._lock:
            if self._gan is None:
                state = self.cache.get_or_build(self.problem.key, self._train_generator)
                self._gan = self.problem.initialize_gan(state["mean"], state["std"], self.device)
                self._gan.generator.load_state_dict(state["generator"])
            return self._gan

    def _train_generator(self) -> State:
        # Imported here, so that the library loads Lightning only to train a GAN.
        from sacup.models.gan.task import train_gan

        return train_gan(self.problem, self.device, self.logger, self.cache.get_resume_path(self.problem.key))


@torch.no_grad()
def translate_example(gan: Gan, example: GanExample, seed: int, device: torch.device) -> np.ndarray:
    """Return the example's target as uint8 (h, w), with generated values in its `generation_mask`."""
    # One frame at a time: in a batch, rounding and padding would depend on the other frames.
    resized = example.resize_planes(gan.settings.resize)
    with devices.create_autocast(device):
        output = gan(GanBatch.from_examples([resized], [FULL_WINDOW], gan.stride, device), Noise([seed]))
    height, width = resized.generation_mask.shape
    image = ((output[0, 0, :height, :width] + 1) * 127.5).round().byte().cpu().numpy()
    return np.where(
        example.generation_mask, cv2.resize(image, example.generation_mask.shape[::-1]), example.target
    )


def create_background_example(frames: Frames, index: int, training: bool) -> GanExample:
    """A frame as its own source, to be generated wherever it is insonified."""
    image, mask = frames[index]
    insonified_mask = frames.get_insonified_mask(index)
    # Coarse enough to contain neither objects nor their shadows.
    illumination = estimate_illumination(image, insonified_mask & (mask == 0), max(max(image.shape) // 24, 1))
    # In training the fan's jagged border stays real, or it would dominate the discriminator.
    generation_mask = frames.get_insonified_mask(index, inset=2) if training else insonified_mask
    return GanExample((image * insonified_mask)[None], image * insonified_mask, generation_mask, illumination)


def sample_crop_focus(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Usually the pixels of one class, because uniform crops would rarely contain an object."""
    labels = np.flatnonzero(cv2.calcHist([mask], [0], None, [IGNORE - 1], [1, IGNORE])) + 1
    return (
        mask == int(rng.choice(labels)) if len(labels) and rng.random() < _OBJECT_CROP_PROBABILITY else None
    )


def estimate_illumination(image: np.ndarray, background_mask: np.ndarray, cell_size: int) -> np.ndarray:
    """The mean of the background pixels within about `cell_size` of each pixel, or else of the nearest."""
    coarse_size = tuple(max(side // cell_size, 1) for side in image.shape[::-1])
    planes = cv2.merge([(image * background_mask).astype(np.float32), background_mask.astype(np.float32)])
    sums = cv2.resize(planes, coarse_size, interpolation=cv2.INTER_AREA)
    # Each larger sigma contributes only where the smaller ones have near-zero weight.
    blurred = np.sum([cv2.GaussianBlur(sums, (0, 0), 2**level) / 8**level for level in range(4)], axis=0)
    means = blurred[..., 0] / np.maximum(blurred[..., 1], 1e-12)
    return cv2.resize(means.round().astype(np.uint8), image.shape[::-1])


def extract_speckle(image: np.ndarray) -> np.ndarray:
    """The high-pass residual of `image`, after a Gaussian blur of sigma 2."""
    values = image.astype(np.float32)
    return values - cv2.GaussianBlur(values, (0, 0), 2)
