"""Shared by all benchmark sections: the data, timing and table output."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig

from sacup import devices
from sacup.analysis.partition import partition_dataset
from sacup.augmentations.base import BatchGenerator, FitContext
from sacup.cli import factories
from sacup.cli.task import compose_config
from sacup.data.frames import Frames

_ROUND_COUNT = 3
_SECONDS_PER_ROUND = 0.2


class Bench:
    def __init__(self, overrides: list[str], scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        self.overrides = [f"cache_dir={scratch_directory / 'cache'}", *overrides]
        self.device = devices.select_device(self.compose_config().device)

    def compose_config(self, *overrides: str) -> DictConfig:
        return compose_config("train", [*self.overrides, *overrides])

    @cached_property
    def frames(self) -> Frames:
        """The fold's training frames."""
        config = self.compose_config()
        dataset = factories.load_dataset(config)
        splitter = factories.instantiate_group(config, "split")
        partition = partition_dataset(dataset, splitter, config.fold, factories.create_cache(config))
        return partition.frames.take(partition.fold.train)

    def build_generator(self, augmentation: str) -> BatchGenerator:
        config = self.compose_config(f"augmentation={augmentation}")
        context = FitContext(factories.create_cache(config), self.device)
        return factories.instantiate_group(config, "augmentation").build_generator(self.frames, context)

    def time_calls(self, functions: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
        """Return the median seconds per call. Rounds are interleaved, so a slowdown affects all functions."""
        durations: dict[str, list[float]] = {name: [] for name in functions}
        for _ in range(_ROUND_COUNT + 1):
            for name, function in functions.items():
                call_count = 0
                start_time = self._get_synchronized_time()
                while not call_count or time.perf_counter() - start_time < _SECONDS_PER_ROUND:
                    function()
                    call_count += 1
                durations[name].append((self._get_synchronized_time() - start_time) / call_count)
        # The first round is a warm-up.
        return {name: statistics.median(seconds[1:]) for name, seconds in durations.items()}

    def _get_synchronized_time(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter()


def run_python(*arguments: Any, status: int = 0) -> tuple[float, float, str]:
    """Run a Python process. Return its wall seconds, peak resident gigabytes and output."""
    start_time = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        output = child.stdout.read()
        _, wait_status, usage = os.wait4(child.pid, 0)
    if os.waitstatus_to_exitcode(wait_status) != status:
        sys.exit(f"{' '.join(command)} failed:\n{output}")
    return time.perf_counter() - start_time, usage.ru_maxrss / 2**20, output


def print_table(title: str, header: list[str], rows: Iterable[list[Any]]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        cells = (
            f"{cell:,.{0 if cell >= 100 else 1}f}" if isinstance(cell, float) else str(cell) for cell in row
        )
        print(f"| {' | '.join(cells)} |", flush=True)
