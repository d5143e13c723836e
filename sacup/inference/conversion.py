"""Converting frames to a model's training scale and gain, and its predictions back to the source size."""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import Annotated, Literal

import cv2
import numpy as np
import torch
from pydantic import Field

from sacup.config import BaseConfig
from sacup.data.datasets.base import GeometrySetting, resolve_geometry
from sacup.data.frame_streams import StreamedFrame
from sacup.data.frames import MAX_PIXELS
from sacup.data.readers.color_maps import ColorMapSetting
from sacup.errors import DatasetError
from sacup.inference.detections import get_max_range_pixels
from sacup.inference.ensemble import Ensemble
from sacup.inference.intensity import find_gain_mismatch
from sacup.inference.predictor import Predictor
from sacup.inference.scale import IDENTITY, Factors, find_scale_factors, reject_resized_frame
from sacup.models.profile import FrameLayout, TrainingProfile, measure_intensity
from sacup.sonar.fan_fitting import GeometryFitter
from sacup.sonar.geometry import ParallelBeams
from sacup.sonar.overlays import remove_overlays

log = logging.getLogger(__name__)

type Positive = Annotated[float, Field(gt=0, allow_inf_nan=False, strict=True)]

_MAX_UPSAMPLING_FACTOR = 16


class ConversionConfig(BaseConfig):
    """The settings in `conf/conversion.yaml`."""

    scale: Literal["auto"] | Positive
    gain: Literal["auto"] | Positive


class InputConfig(ConversionConfig):
    """Adds the settings in `conf/input_frames.yaml`, which describe unlabelled frames."""

    white_level: Literal["auto"] | Positive
    color_map: ColorMapSetting | None
    geometry: GeometrySetting
    range: Positive | None
    """Metres from the sonar to the far edge of the frame."""
    metres_per_pixel: Positive | None

    def get_color_map(self, ensemble: Ensemble) -> str:
        # Models without a profile were trained on the luma of colour frames.
        return self.color_map or ("luma" if ensemble.profile is None else "auto")


@dataclass(frozen=True)
class ConvertedFrame:
    source: StreamedFrame
    image: np.ndarray
    """At the training frames' scale and brightness."""


def prepare_frame(
    frame: StreamedFrame, config: InputConfig, ensemble: Ensemble, fitter: GeometryFitter
) -> StreamedFrame:
    """Return `frame` as training would load it: with its geometry and scale, and without screen overlays.

    A recording's metadata takes precedence over `config`.
    """
    image = frame.image
    geometry = frame.geometry
    if geometry is None:
        geometry = fitter.fit(image) if config.geometry == "auto" else resolve_geometry(config.geometry)
        if ensemble.profile is not None:
            image = remove_overlays(image, geometry)
    elif geometry == ParallelBeams():
        geometry = resolve_geometry(config.geometry)
    max_range_metres = frame.max_range_metres or config.range
    metres_per_pixel = frame.metres_per_pixel or config.metres_per_pixel
    if max_range_pixels := get_max_range_pixels(geometry, image.shape):
        if metres_per_pixel is None and frame.max_range_metres is None and config.range is not None:
            metres_per_pixel = config.range / max_range_pixels
        if max_range_metres is None and metres_per_pixel is not None:
            max_range_metres = metres_per_pixel * max_range_pixels
    return replace(
        frame,
        image=image,
        geometry=geometry,
        metres_per_pixel=metres_per_pixel,
        max_range_metres=max_range_metres,
    )


class FrameConverter:
    """Matches frames to a model's scale and brightness. Raises a `DatasetError` where it cannot."""

    def __init__(self, profile: TrainingProfile | None, config: ConversionConfig) -> None:
        self._profile = profile
        self._config = config
        self._logged_keys: set[str] = set()
        self._sequence_conversions: dict[str, tuple[object, Factors, float]] = {}

    def convert(self, frame: StreamedFrame, is_recording: bool = False) -> ConvertedFrame:
        """`frame` has its geometry. A recording has a native scale and an arbitrary gain."""
        try:
            factors, gain = self._get_conversion(frame, is_recording)
            image = _resample_image(frame.image, factors)
        except DatasetError as error:
            raise DatasetError(f"{frame.file}: {error}") from error
        if factors != IDENTITY:
            size_description = " to ".join(
                f"{height} x {width}" for height, width in (frame.image.shape, image.shape)
            )
            self._log_once(
                "scale",
                f"Resampling frames to the training scale, such as {frame.name} from {size_description}.",
            )
        return ConvertedFrame(frame, image if gain == 1 else cv2.convertScaleAbs(image, alpha=gain))

    def _get_conversion(self, frame: StreamedFrame, is_recording: bool) -> tuple[Factors, float]:
        """A sequence keeps the conversion of its first frame until its size or range setting changes."""
        cache_key = (
            frame.image.shape,
            frame.max_range_metres if is_recording else None,
            is_recording and frame.metres_per_pixel,
        )
        cached_conversion = self._sequence_conversions.get(frame.sequence or "")
        if cached_conversion is not None and cached_conversion[0] == cache_key:
            return cached_conversion[1:]
        scale = self._config.scale
        factors = IDENTITY if scale == "auto" else (scale, scale)
        gain = 1.0 if self._config.gain == "auto" else self._config.gain
        if self._profile is None:
            self._log_once(
                "profile",
                "This model does not record its training frames, so the input is not checked against them or "
                "converted. Use frames of the same scale and colours, or train it again.",
                logging.WARNING,
            )
        elif levels := measure_intensity(frame.image):
            if scale == "auto":
                factors = self._find_scale_factors(frame, is_recording, self._profile)
            if self._config.gain == "auto":
                gain = self._find_gain(levels, is_recording, self._profile)
            if frame.sequence:
                self._sequence_conversions[frame.sequence] = (cache_key, factors, gain)
        return factors, gain

    def _find_scale_factors(
        self, frame: StreamedFrame, is_recording: bool, profile: TrainingProfile
    ) -> Factors:
        layout = FrameLayout(frame.image.shape, frame.geometry or ParallelBeams(), frame.metres_per_pixel)
        if (factors := find_scale_factors(layout, profile)) is not None:
            return factors
        if not is_recording:
            reject_resized_frame(frame.image, profile)
        self._log_once(
            "unknown_scale",
            f"{frame.name} has another size than the training frames, and is assumed to have their scale. "
            "If its objects appear larger or smaller, set scale to the factor that corrects that.",
            logging.WARNING if is_recording else logging.INFO,
        )
        return IDENTITY

    def _find_gain(self, levels: tuple[float, float], is_recording: bool, profile: TrainingProfile) -> float:
        if (gain := find_gain_mismatch(*levels, profile)) is None:
            return 1
        if is_recording:
            self._log_once("gain", f"Applying gain={gain:.2g} to match the training frames' brightness.")
            return gain
        medians = profile.statistics["median_level"]
        raise DatasetError(
            f"its intensity scale differs from the training frames': its median grey level is {levels[0]:g}, "
            f"against {medians.minimum:g} to {medians.maximum:g}. Set gain={gain:.2g} to match them, "
            "white_level for another bit depth, color_map for another colour map (gray_r if echoes are "
            "dark), or gain=1 to predict it as it is."
        )

    def _log_once(self, message_key: str, message: str, level: int = logging.INFO) -> None:
        if message_key not in self._logged_keys:
            self._logged_keys.add(message_key)
            log.log(level, message)


def batch_frames(frames: Iterable[ConvertedFrame], predictor: Predictor) -> Iterator[list[ConvertedFrame]]:
    """Group consecutive frames of one converted size into the predictor's batches."""
    for size, group in groupby(frames, lambda frame: frame.image.shape):
        yield from map(list, batched(group, predictor.get_batch_size(size), strict=False))


def predict_frames(
    predictor: Predictor, batch: Sequence[ConvertedFrame]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each frame's labels, and the confidence of its object pixels, at the size of its source."""
    images = torch.from_numpy(np.stack([frame.image for frame in batch]))
    labels, confidence = predictor.predict_with_confidence(images, skip_background=True)
    return [
        (_restore_size(frame_labels, frame), _restore_size(frame_confidence, frame))
        for frame, frame_labels, frame_confidence in zip(
            batch, labels.cpu().numpy(), confidence.cpu().numpy(), strict=True
        )
    ]


def _restore_size(values: np.ndarray, frame: ConvertedFrame) -> np.ndarray:
    height, width = frame.source.image.shape
    if values.shape == (height, width):
        return values
    return cv2.resize(values, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _resample_image(image: np.ndarray, factors: Factors) -> np.ndarray:
    if factors == IDENTITY:
        return image
    height, width = (max(round(side * factor), 1) for side, factor in zip(image.shape, factors, strict=True))
    if max(factors) > _MAX_UPSAMPLING_FACTOR or height * width > MAX_PIXELS:
        raise DatasetError(
            f"the training scale needs it enlarged {max(factors):.3g} times, to {height} x {width}. The "
            f"limits are {_MAX_UPSAMPLING_FACTOR} times and {MAX_PIXELS:,} pixels. Check range and "
            "metres_per_pixel, or set scale=1 to predict it as it is."
        )
    interpolation = cv2.INTER_AREA if math.prod(factors) < 1 else cv2.INTER_CUBIC
    return cv2.resize(image, (width, height), interpolation=interpolation)
