"""Rendering traced echoes as a sonar frame or as a noise-free depth image."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sacup.sonar.simulator.head import Sonar
from sacup.sonar.simulator.trace import Body, trace_rays

_GREY_PER_DECIBEL = 6.5
_FLOOR_GREY = 130
_SIDELOBE_FRACTION = 0.012


@dataclass(frozen=True)
class Look:
    """The imaging parameters that differ between recordings of the same objects."""

    gain: float = 0
    """Decibels."""
    noise: float = 0.02
    """Receiver noise, as a fraction of the floor's power on the beam axis."""
    patchiness: float = 0
    """The standard deviation of the floor's reflectivity, in decibels."""
    floor_seed: int = 0


def sonar_frame(
    sonar: Sonar, bodies: Sequence[Body], look: Look, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Render a uint8 (H, W) image and its mask. `rng` samples the speckle."""
    echoes = trace_rays(sonar, bodies)
    bin_count, beam_count = echoes.floor_power.shape
    floor_rng = np.random.default_rng(look.floor_seed)
    reflectivity = sum(
        weight * _sample_smooth_noise(floor_rng, cell_count, (bin_count, beam_count))
        for cell_count, weight in ((6, 1), (14, 0.6), (48, 0.3))
    )
    power = echoes.floor_power * np.exp(0.23 * look.patchiness * reflectivity) + echoes.body_power
    power = cv2.GaussianBlur(power, (0, 0), sigmaX=max(0.5, beam_count / 250), sigmaY=0.6)
    # Sidelobes spread a strong echo along its arc of equal range.
    power += _SIDELOBE_FRACTION * cv2.blur(echoes.body_power, (beam_count // 3 + 1, 1)) + look.noise
    # Speckle is the power of a complex Gaussian field. Two looks are averaged, as in sonar displays.
    speckle = rng.standard_exponential((2, bin_count, max(2, 2 * beam_count // 3)), np.float32).mean(axis=0)
    power *= cv2.resize(speckle, (beam_count, bin_count))
    beam_gains = 0.35 * floor_rng.standard_normal(beam_count, np.float32)
    grey_levels = _FLOOR_GREY + _GREY_PER_DECIBEL * (10 * np.log10(power + 1e-9) + beam_gains + look.gain)
    # The value 0 is reserved for the surround.
    image = sonar.project_samples(grey_levels.clip(1, 255).astype(np.uint8))
    return image, sonar.project_samples(echoes.labels, cv2.INTER_NEAREST)


def render_depth_frame(sonar: Sonar, bodies: Sequence[Body]) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 (H, W) image and its mask. Nearer floor and higher surfaces are brighter; shadow is dark."""
    echoes = trace_rays(sonar, bodies)
    grey_levels = np.where(echoes.floor_power > 0, np.linspace(110, 70, len(echoes.floor_power))[:, None], 20)
    grey_levels[echoes.labels > 0] = 140
    surface_mask = echoes.body_power > 0
    grey_levels[surface_mask] = 180 + 75 * np.sqrt(
        (2 * echoes.heights[surface_mask] / sonar.height).clip(0, 1)
    )
    image = sonar.project_samples(grey_levels.astype(np.uint8))
    return image, sonar.project_samples(echoes.labels, cv2.INTER_NEAREST)


def _sample_smooth_noise(rng: np.random.Generator, cell_count: int, shape: tuple[int, int]) -> np.ndarray:
    coarse_noise = rng.standard_normal((cell_count, 2 * cell_count // 3), np.float32)
    return cv2.resize(coarse_noise, shape[::-1], interpolation=cv2.INTER_CUBIC)
