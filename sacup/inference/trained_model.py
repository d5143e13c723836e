"""The Python interface to a trained run."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from sacup import devices
from sacup.config import load_defaults
from sacup.data.frame_streams import StreamedFrame
from sacup.data.frames import MAX_PIXELS
from sacup.data.readers import images
from sacup.errors import DatasetError
from sacup.inference.conversion import FrameConverter, InputConfig, predict_frames, prepare_frame
from sacup.inference.detections import Detection, find_objects
from sacup.inference.ensemble import Ensemble
from sacup.inference.intensity import select_white_level
from sacup.inference.predictor import Predictor
from sacup.sonar.fan_fitting import GeometryFitter

type ImageLike = np.ndarray | torch.Tensor | Image.Image | str | os.PathLike[str]


def load_model(*runs: str | os.PathLike[str], device: str = "auto") -> TrainedModel:
    """Load a run directory, a model file or a directory of runs. Several runs are averaged."""
    if not runs:
        raise TypeError("load_model() needs the path of at least one run")
    return TrainedModel(
        Ensemble.load([Path(run).expanduser() for run in runs]), devices.select_device(device)
    )


class TrainedModel:
    """Segments frames as `sacup predict` does, with the same conversions and errors."""

    def __init__(self, ensemble: Ensemble, device: torch.device) -> None:
        self.classes = ensemble.classes
        """The name of each class id."""
        self._ensemble = ensemble
        self._predictor = Predictor(ensemble.segmenters, device)
        self._defaults = load_defaults("conversion") | load_defaults("input_frames")
        self._default_min_area = load_defaults("predict")["min_area"]
        self._converters: dict[tuple[Any, Any], FrameConverter] = {}

    def predict(self, image: ImageLike, **settings: Any) -> np.ndarray:
        """Return uint8 class ids (H, W) for one frame: a file, or an array (H, W), (H, W, 3) or (H, W, 4).

        `settings` are those of `sacup predict` that describe the input, such as `range=10` or `scale=2`.
        """
        return self._predict_frame(image, settings)[1]

    def find_objects(self, image: ImageLike, min_area: int | None = None, **settings: Any) -> list[Detection]:
        """Return the frame's objects, as they appear in `objects.jsonl`."""
        frame, labels, confidence = self._predict_frame(image, settings)
        return find_objects(frame, labels, confidence, self.classes, min_area or self._default_min_area)

    def _predict_frame(
        self, image: ImageLike, settings: dict[str, Any]
    ) -> tuple[StreamedFrame, np.ndarray, np.ndarray]:
        config = InputConfig(**self._defaults | settings)
        frame = prepare_frame(self._read_frame(image, config), config, self._ensemble, GeometryFitter())
        # A converter is reused, so that it logs each conversion once.
        converter = self._converters.setdefault(
            (config.scale, config.gain), FrameConverter(self._ensemble.profile, config)
        )
        ((labels, confidence),) = predict_frames(self._predictor, [converter.convert(frame)])
        return frame, labels, confidence

    def _read_frame(self, image: ImageLike, config: InputConfig) -> StreamedFrame:
        color_map = config.get_color_map(self._ensemble)
        path = Path("image")
        if isinstance(image, str | os.PathLike):
            path = Path(image).expanduser()
            pixels = images.read_deep_values(path)
            if pixels is None:
                pixels = images.read_image(path, color_map=color_map)
        else:
            pixels = _convert_to_array(image)
        if pixels.dtype == np.uint8:
            return StreamedFrame(path.stem, path, images.convert_to_grey(pixels, color_map))
        white_level = config.white_level
        if white_level == "auto":
            white_level = select_white_level([pixels], self._ensemble)
        return StreamedFrame(path.stem, path, images.scale_to_uint8(pixels, white_level, str(path)))


def _convert_to_array(image: np.ndarray | torch.Tensor | Image.Image) -> np.ndarray:
    """Return uint8 grey, RGB or RGBA, or float32 grey."""
    if isinstance(image, Image.Image) and image.mode not in ("L", "RGB", *images.DEEP_MODES):
        image = image.convert("RGBA")
    pixels = np.array(image.numpy(force=True) if isinstance(image, torch.Tensor) else image, order="C")
    is_color = pixels.dtype == np.uint8 and pixels.shape[2:] in ((3,), (4,))
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if not pixels.size or pixels.dtype.kind not in "uif" or not (pixels.ndim == 2 or is_color):
        raise DatasetError(
            f"image must be one frame: numbers of shape (H, W), or uint8 (H, W, 3) or (H, W, 4). It is "
            f"{pixels.dtype} {pixels.shape}."
        )
    if pixels.size > MAX_PIXELS * math.prod(pixels.shape[2:]):
        raise DatasetError(f"image has more than {MAX_PIXELS:,} pixels. Cut it into tiles.")
    return pixels if pixels.dtype == np.uint8 else images.validate_deep_values(pixels, "image")
