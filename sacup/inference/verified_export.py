"""Exporting a model, with a parity check of ONNX Runtime against PyTorch."""

import logging
from collections.abc import Iterable, Sequence

import numpy as np
import onnx

from sacup.errors import SacupError
from sacup.inference.ensemble import Ensemble
from sacup.inference.export import create_session, export_onnx, measure_latency, wrap_export_errors
from sacup.inference.parity import check_parity, create_parity_batches
from sacup.inference.predictor import TILE
from sacup.inference.quantization import quantize_model

log = logging.getLogger(__name__)

MIN_LABEL_AGREEMENT = 99.9
MAX_LOG_PROBABILITY_ERROR = 0.01
MIN_INT8_OBJECT_AGREEMENT = 90

FLOAT_FRAME_COUNT = 8
INT8_FRAME_COUNT = 64


def export_verified_model(
    ensemble: Ensemble, frames: Iterable[np.ndarray], is_int8: bool, source_name: str
) -> onnx.ModelProto:
    """Verify, time and, if `is_int8`, calibrate on uint8 `frames`, logged as `source_name`."""
    # The check runs untiled, so large frames are cropped to bound its memory use.
    images = [frame[:TILE, :TILE].copy() for frame in frames]
    log.info("Exporting. This takes several seconds for each run.")
    with wrap_export_errors(ensemble):
        model = export_onnx(ensemble)
        log.info(f"ONNX Runtime against PyTorch, on {source_name} frames:")
        _verify_float_model(model, ensemble, images[:FLOAT_FRAME_COUNT])
        latency_summary = f"{measure_latency(create_session(model), images[0]):.1f} ms"
        if is_int8:
            model = quantize_model(model, images[::2])
            _verify_int8_model(model, ensemble, images[1::2] or images)
            latency_summary = (
                f"{measure_latency(create_session(model), images[0]):.1f} ms (float32: {latency_summary})"
            )
    height, width = images[0].shape
    log.info(f"Latency: {latency_summary} for a {height} x {width} frame on this CPU.")
    return model


def _verify_float_model(model: onnx.ModelProto, ensemble: Ensemble, images: Sequence[np.ndarray]) -> None:
    session = create_session(model)
    for batches in create_parity_batches(images):
        check = check_parity(session, ensemble, batches)
        log.info(
            f"  {' x '.join(map(str, batches[0].shape))}: {check}; log-probabilities differ by at most "
            f"{check.log_probability_error:.1e}"
        )
        if not (
            check.label_agreement >= MIN_LABEL_AGREEMENT
            and check.log_probability_error <= MAX_LOG_PROBABILITY_ERROR
        ):
            raise SacupError(
                f"The ONNX model needs {MIN_LABEL_AGREEMENT}% of labels to agree, and log-probabilities "
                f"within {MAX_LOG_PROBABILITY_ERROR}, so it was not written. Try another model.encoder."
            )


def _verify_int8_model(model: onnx.ModelProto, ensemble: Ensemble, images: Sequence[np.ndarray]) -> None:
    check = check_parity(create_session(model), ensemble, [image[None] for image in images])
    log.info(f"  int8, {len(images)} frames: {check}")
    if not check.object_fraction:
        raise SacupError(
            "The model finds no object in the input frames, so int8 cannot be calibrated on them, and "
            "nothing was written. Set input to frames with objects."
        )
    if check.object_agreement < MIN_INT8_OBJECT_AGREEMENT:
        raise SacupError(
            f"The int8 model needs {MIN_INT8_OBJECT_AGREEMENT}% of object pixels to agree, so it was not "
            "written. Set input to more varied frames, or use precision=float32."
        )
