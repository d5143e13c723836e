"""Exporting an ensemble as one ONNX file that needs neither sacup nor torch."""

import json
import logging
import os
import statistics
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from sacup.errors import ConfigError
from sacup.inference.ensemble import Ensemble
from sacup.models.networks import summarize_error
from sacup.models.segmenter import Segmenter
from sacup.sonar.geometry import Fan

# onnxruntime reads this variable on import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

FORMAT = 1

_OPSET = 18
_RUNTIME_ERRORS = (runtime.Fail, runtime.InvalidArgument, runtime.NotImplemented, runtime.RuntimeException)


class ExportWrapper(nn.Module):
    """Maps uint8 frames (B, H, W) to uint8 labels (B, H, W) and float32 probabilities (B, C, H, W)."""

    def __init__(self, segmenters: Sequence[Segmenter]) -> None:
        super().__init__()
        self.segmenters = nn.ModuleList(segmenters)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        first_output, *other_outputs = (_compute_softmax(segmenter(images)) for segmenter in self.segmenters)
        probabilities = (
            sum(other_outputs, first_output) / len(self.segmenters) if other_outputs else first_output
        )
        return probabilities.argmax(dim=1).to(torch.uint8), probabilities


def _compute_softmax(logits: Tensor) -> Tensor:
    # ONNX Runtime's Softmax is several times slower than its elementwise operators on a short, inner axis.
    exponentials = (logits - logits.amax(dim=1, keepdim=True)).exp()
    return exponentials / exponentials.sum(dim=1, keepdim=True)


@contextmanager
def wrap_export_errors(ensemble: Ensemble) -> Iterator[None]:
    """Convert exporter and ONNX Runtime exceptions to a `ConfigError`."""
    try:
        yield
    except (torch.onnx.OnnxExporterError, *_RUNTIME_ERRORS) as error:
        raise ConfigError(
            f"{ensemble.segmenters[0].architecture.format_overrides()} cannot be exported for frames of any "
            f"size: {summarize_error(error.__cause__ or error)}\n"
            "model=unet, model=deeplabv3plus and model=fcn can."
        ) from error


def export_onnx(ensemble: Ensemble) -> onnx.ModelProto:
    """Return the float32 graph, with a dynamic batch size, height and width."""
    stride = max(segmenter.stride // segmenter.shrink for segmenter in ensemble.segmenters)
    # Sizes of 1, or equal to each other, would become constants, at the input or at the deepest layer.
    example_input = torch.zeros(2, 4 * stride + 5, 6 * stride + 9, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            ExportWrapper(ensemble.segmenters).eval(),
            (example_input,),
            input_names=["images"],
            output_names=["labels", "probabilities"],
            dynamic_shapes=({0: "batch", 1: "height", 2: "width"},),
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    # The exporter records each node's source file, which would leak local paths.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    metadata = {
        "format": FORMAT,
        "classes": ensemble.classes,
        "white_level": ensemble.white_level,
        "runs": ensemble.names,
        "training_scale": _describe_training_scale(ensemble),
    }
    program.model.metadata_props.update({name: json.dumps(value) for name, value in metadata.items()})
    return program.model_proto


def _describe_training_scale(ensemble: Ensemble) -> dict[str, object] | None:
    if ensemble.profile is None:
        return None
    size, geometry, metres_per_pixel = ensemble.profile.layouts[0]
    fan_radius = geometry.far if isinstance(geometry, Fan) else None
    return {"size": size, "fan_radius": fan_radius, "metres_per_pixel": metres_per_pixel}


def create_session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    """Load `model` on the CPU, with as many threads as torch uses."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def measure_latency(session: onnxruntime.InferenceSession, image: np.ndarray) -> float:
    """Return the median milliseconds for one frame, measured for about a second."""
    durations: list[float] = []
    while len(durations) < 3 or (len(durations) < 20 and sum(durations) < 1):
        start_time = time.perf_counter()
        session.run(["labels"], {"images": image[None]})
        durations.append(time.perf_counter() - start_time)
    return 1000 * statistics.median(durations)
