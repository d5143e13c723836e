"""Static int8 quantisation of an exported model, calibrated on real frames."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

# Imported first, because it disables onnxruntime's telemetry.
import sacup.inference.export  # noqa: F401  # isort: split

_OPERATORS = ["Conv", "Relu", "Clip", "Add", "MaxPool", "Concat", "Resize"]


class _CalibrationReader(quantization.CalibrationDataReader):
    def __init__(self, images: Sequence[np.ndarray]) -> None:
        self._inputs = ({"images": image[None]} for image in images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def quantize_model(model: onnx.ModelProto, images: Sequence[np.ndarray]) -> onnx.ModelProto:
    """Return `model` with int8 hidden layers, whose activation ranges are measured on uint8 `images`."""
    model_copy = onnx.ModelProto()
    model_copy.CopyFrom(model)
    # The quantiser logs warnings through the root logger.
    logging.disable(logging.WARNING)
    try:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "model.onnx"
            quantization.quantize_static(
                model_copy,
                path,
                _CalibrationReader(images),
                op_types_to_quantize=_OPERATORS,
                nodes_to_quantize=_find_hidden_nodes(model.graph),
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                # 7-bit weights cannot overflow the 16-bit sums of x86 processors without VNNI.
                reduce_range=True,
            )
            return onnx.load(path)
    finally:
        logging.disable(logging.NOTSET)


def _find_hidden_nodes(graph: onnx.GraphProto) -> list[str]:
    """Return the nodes between two convolutions. The first and last layers stay float32, for accuracy."""
    nodes = [node for node in graph.node if node.op_type != "Shape"]
    downstream_tensors: set[str] = set()
    for node in nodes:
        if node.op_type == "Conv" or downstream_tensors.intersection(node.input):
            downstream_tensors.update(node.output)
    upstream_tensors: set[str] = set()
    for node in reversed(nodes):
        if node.op_type == "Conv" or upstream_tensors.intersection(node.output):
            upstream_tensors.update(node.input)
    return [
        node.name
        for node in nodes
        if downstream_tensors.intersection(node.input) and upstream_tensors.intersection(node.output)
    ]
