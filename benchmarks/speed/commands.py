"""End-to-end command timings, including start-up and file output."""

import statistics
from typing import Any

from benchmarks.speed.bench import Bench, print_table, run_python

AUTHORS_RATE = 41
"""Frames per second that the SACuP authors' program writes on two cores, measured outside this benchmark."""

_GENERATED_PIXEL_COUNT = 1_500_000_000


def benchmark_commands(bench: Bench) -> None:
    frame_count = _GENERATED_PIXEL_COUNT // bench.frames.images[0].numel()
    overrides = (
        "augmentation=sacup",
        *bench.overrides,
        f"output_dir={bench.scratch_directory / 'generated'}",
    )
    # The first call warms the cache.
    run_python("-m", "sacup", "generate", *overrides, "count=1")
    frame_rate = frame_count / run_python("-m", "sacup", "generate", *overrides, f"count={frame_count}")[0]
    rows: list[list[Any]] = [
        [
            f"`generate`, {frame_count} frames: frames a second",
            frame_rate,
            AUTHORS_RATE,
            frame_rate / AUTHORS_RATE,
        ],
        ["`--help`: seconds", _measure_start_up("--help", expected_status=0), "", ""],
        ["A mistyped key: seconds", _measure_start_up("recipe.stepz=1", expected_status=1), "", ""],
    ]
    print_table("Commands, start-up included", ["Work", "sacup", "Peer", "Ratio"], rows)


def _measure_start_up(argument: str, expected_status: int) -> str:
    durations = [run_python("-m", "sacup", "train", argument, status=expected_status)[0] for _ in range(3)]
    return f"{statistics.median(durations):.2f}"
