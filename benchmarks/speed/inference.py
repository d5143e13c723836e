"""`predict` against a plain ONNX Runtime loop on the same model, and the int8 export against float32.

$SACUP_RUN names a finished run on the benchmark's data. Without it, a short run is trained first.
"""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import onnx

from benchmarks.speed.bench import Bench, print_table, run_python
from benchmarks.speed.training import time_training
from sacup.cli import factories
from sacup.data.frames import Frames
from sacup.inference.export import create_session, measure_latency
from sacup.inference.scoring import FrameScorer

_PREDICTED_PIXEL_COUNT = 60_000_000
_LOOP_SCRIPT = Path(__file__).with_name("onnx_loop.py")


def benchmark_inference(bench: Bench) -> None:
    # Enough steps to predict objects rather than noise, which would inflate the object list.
    run_directory = Path(
        os.environ.get("SACUP_RUN") or time_training(bench, "recipe.steps=200", "wandb.mode=disabled")[0]
    )
    frames = factories.load_dataset(bench.compose_config()).frames
    split = json.loads((run_directory / "result.json").read_text())["split"]
    frame_count = _PREDICTED_PIXEL_COUNT // frames.images[0].numel()
    input_directory = _write_images(frames, split["train"][:: len(split["train"]) // frame_count + 1], bench)
    model_paths = {}
    for precision in ("float32", "int8"):
        directory = bench.scratch_directory / precision
        overrides = (f"run={run_directory}", f"input={input_directory}", f"output_dir={directory}")
        run_python("-m", "sacup", "export", *overrides, f"precision={precision}")
        model_paths[precision] = directory / "model.onnx"
    _compare_predict(bench, run_directory, input_directory, model_paths["float32"])
    _compare_precisions(frames.take([frames.names.index(name) for name in split["test"]]), model_paths)


def _write_images(frames: Frames, names: Sequence[str], bench: Bench) -> Path:
    directory = bench.scratch_directory / "inference-frames"
    directory.mkdir()
    for index, name in enumerate(names):
        cv2.imwrite(directory / f"{index:06d}.png", frames[frames.names.index(name)][0])
    return directory


def _compare_predict(bench: Bench, run_directory: Path, input_directory: Path, model_path: Path) -> None:
    frame_count = len(list(input_directory.iterdir()))
    loop_seconds, _, output = run_python(
        _LOOP_SCRIPT, model_path, input_directory, bench.scratch_directory / "loop-masks"
    )
    loop_rate = float(output.split()[-1])
    rows: list[list[Any]] = []
    for overlays in ("true", "false"):
        overrides = (
            f"run={run_directory}",
            f"input={input_directory}",
            f"output_dir={bench.scratch_directory / overlays}",
        )
        seconds, _, output = run_python(
            "-m", "sacup", "predict", *overrides, f"overlays={overlays}", "device=cpu"
        )
        rate = float(re.findall(r"at ([\d.]+) a second", output)[0])
        rows.append([f"`overlays={overlays}`", rate, loop_rate, f"{rate / loop_rate:.2f}"])
        rates = (frame_count / seconds, frame_count / loop_seconds)
        rows.append(["with start-up", *rates, f"{loop_seconds / seconds:.2f}"])
    header = ["Frames a second", "`predict`", "ONNX Runtime loop", "Ratio"]
    print_table(f"{frame_count} frames, files to files, on the CPU", header, rows)


def _compare_precisions(test_frames: Frames, model_paths: dict[str, Path]) -> None:
    rows: list[list[Any]] = []
    latencies = []
    for precision, path in model_paths.items():
        session = create_session(onnx.load(path))
        scorer = FrameScorer(test_frames, objects=False)
        for index, (image, _) in enumerate(test_frames):
            scorer.add_prediction(index, session.run(["labels"], {"images": image[None]})[0][0])
        latencies.append(measure_latency(session, test_frames[0][0]))
        speedup = f"{latencies[0] / latencies[-1]:.2f}"
        miou = f"{scorer.summarize()['miou']:.2f}"
        rows.append([precision, latencies[-1], speedup, miou, path.stat().st_size / 1e6])
    print_table("The exported model", ["Precision", "Latency, ms", "Speed-up", "Test mIoU", "MB"], rows)
