"""A plain ONNX Runtime loop from image files to mask files. Prints its frames per second, without start-up.

python onnx_loop.py MODEL INPUT_DIRECTORY OUTPUT_DIRECTORY
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def predict_directory(model_path: Path, input_directory: Path, output_directory: Path) -> float:
    session = onnxruntime.InferenceSession(model_path)
    output_directory.mkdir()
    paths = sorted(input_directory.iterdir())
    start_time = time.perf_counter()
    for path in paths:
        (labels,) = session.run(["labels"], {"images": np.array(Image.open(path).convert("L"))[None]})
        Image.fromarray(labels[0]).save(output_directory / path.name)
    return len(paths) / (time.perf_counter() - start_time)


if __name__ == "__main__":
    print(predict_directory(*map(Path, sys.argv[1:])))
