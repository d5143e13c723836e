"""The time from files to a fitted batch generator: loading, geometry, scenes, bank and backgrounds."""

import multiprocessing
import re
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from threading import Event
from typing import Any

import cv2

from benchmarks.speed.bench import Bench, print_table
from sacup.cli import factories
from sacup.data.frames import Frames

_HEADER = ["Data", "Cold, s", "Cached, s", "Memory not backed by files, GB", "SACuP frames a second"]
_LARGE_SIZE = (2048, 1024)


def measure_cold_and_cached(bench: Bench) -> None:
    print_table("Preparation", _HEADER, [_measure_row("Unmodified", bench)])


def measure_at_scale(bench: Bench) -> None:
    frames = factories.load_dataset(bench.compose_config()).frames
    cases = {
        f"{10 * len(frames):,} frames": (range(len(frames)), 10, None),
        f"280 frames of {_LARGE_SIZE[0]} x {_LARGE_SIZE[1]}": (range(min(280, len(frames))), 1, _LARGE_SIZE),
    }
    rows = (_measure_row(name, _write_copies(bench, frames, *case)) for name, case in cases.items())
    print_table("Preparation at scale", _HEADER, rows)


def _write_copies(
    bench: Bench, frames: Frames, indices: range, copy_count: int, size: tuple[int, int] | None
) -> Bench:
    """Write `copy_count` copies of each frame, resized to `size`, and return a benchmark on them."""
    root = bench.scratch_directory / f"copies-{copy_count}"
    for array_index, (subdirectory, interpolation) in enumerate(
        {"images": cv2.INTER_LINEAR, "masks": cv2.INTER_NEAREST}.items()
    ):
        (root / subdirectory).mkdir(parents=True)
        for index in indices:
            pixels = frames[index][array_index]
            path = root / subdirectory / f"{index}-0.png"
            cv2.imwrite(
                str(path), cv2.resize(pixels, size[::-1], interpolation=interpolation) if size else pixels
            )
            for copy_index in range(1, copy_count):
                (root / subdirectory / f"{index}-{copy_index}.png").hardlink_to(path)
    (root / "classes.txt").write_text("\n".join(frames.classes))
    rule_overrides = [
        f"+data.rules.{name}.{key}={value}"
        for name, rule in frames.rules.items()
        for key, value in rule.model_dump(exclude_none=True).items()
    ]
    return Bench(
        ["data=folder", *rule_overrides, f"data.root={root}", f"device={bench.device.type}"],
        bench.scratch_directory,
    )


def _measure_row(name: str, bench: Bench) -> list[Any]:
    """Each measurement runs in a new process, and the first starts with an empty cache."""
    shutil.rmtree(bench.scratch_directory / "cache", ignore_errors=True)
    bench = Bench(
        [*bench.overrides, f"cache_dir={bench.scratch_directory / 'cache'}"], bench.scratch_directory
    )
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        cold, cached = pool.map(_measure_preparation, [bench] * 2)
    return [name, cold[0], cached[0], max(cold[1], cached[1]), cached[2]]


def _measure_preparation(bench: Bench) -> tuple[float, float, float]:
    """The preparation time in seconds, the peak anonymous memory in GiB, and generated frames per second."""
    stop_event = Event()

    def poll_peak_kilobytes() -> int:
        samples = []
        while not stop_event.wait(0.05):
            samples += re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())
        return max(map(int, samples), default=0)

    with ThreadPoolExecutor(1) as pool:
        peak_kilobytes = pool.submit(poll_peak_kilobytes)
        start_time = time.perf_counter()
        try:
            generator = bench.build_generator("sacup")
        finally:
            stop_event.set()
        seconds = time.perf_counter() - start_time
    batch_seconds = bench.time_calls({"": lambda: generator.sample(16)})[""]
    return seconds, peak_kilobytes.result() / 2**20, 16 / batch_seconds
