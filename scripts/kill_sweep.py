"""Send SIGKILL to a small sweep at random times, resume it, and compare it with an uninterrupted sweep.

Usage: python scripts/kill_sweep.py [--kills 20] [--seed 0] [OVERRIDE ...]
"""

import argparse
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from sacup.cli.main import main as run_sacup

SWEEP = [
    *("train", "-m", "augmentation=sacup,ta", "fold=0,1", "device=cpu"),
    *("data.frames=40", "data.size=[96,64]", "model.pretrained=false", "recipe.steps=12", "recipe.batch=2"),
]
# Each kill waits for a write that matches the pattern, and then for up to this fraction of a run's duration.
TRIGGERS = [
    ("cache/**/*", 0.1),
    ("runs/*/config.yaml", 0.2),
    ("runs/*/last.ckpt", 0.5),
    ("runs/*/.partial-*", 0.0),
    ("runs/*/last.ckpt", 1.0),
    ("runs/*/pictures/.partial-*", 0.02),
    ("runs/*/.partial-*model.pt", 0.0),
]
# The fork server imports these once, so that no process is killed during an import.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["sacup.cli.train", "sacup.training.run", "torch._dynamo", "wandb"])


def run_sweep(directory: Path, overrides: list[str]) -> None:
    with (directory / "log").open("a") as log_file:
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)
    sys.exit(run_sacup([*SWEEP, *overrides, f"output_dir={directory}/runs", f"cache_dir={directory}/cache"]))


def start_sweep(directory: Path, overrides: list[str]) -> BaseProcess:
    directory.mkdir(exist_ok=True)
    process = CONTEXT.Process(target=run_sweep, args=(directory, overrides))
    process.start()
    return process


def wait_for_results(process: BaseProcess, directory: Path) -> dict[str, Any]:
    process.join()
    if process.exitcode:
        sys.exit(f"The sweep failed:\n{(directory / 'log').read_text()[-4000:]}")
    return {path.parent.name: json.loads(path.read_text()) for path in directory.glob("runs/*/result.json")}


def select_scores(result: dict[str, Any]) -> list[Any]:
    return [result.get(key) for key in ("test", "val", "history")]


def read_modification_times(directory: Path, pattern: str) -> set[tuple[Path, int]]:
    modification_times = set()
    with contextlib.suppress(FileNotFoundError):  # the sweep renames files concurrently
        for path in directory.glob(pattern):
            modification_times.add((path, path.stat().st_mtime_ns))
    return modification_times


def infer_interrupted_stage(directory: Path, earlier_partial_paths: set[Path]) -> str:
    for path in set(directory.rglob(".partial-*")) - earlier_partial_paths:
        return f"writing {'the cache' if directory / 'cache' in path.parents else path.name.split('-', 2)[2]}"
    for run_directory in (path.parent for path in directory.glob("runs/*/config.yaml")):
        if not (run_directory / "result.json").exists():
            if (run_directory / "model.pt").exists():
                return "testing"
            return "training" if (run_directory / "last.ckpt").exists() else "preparing, or the first steps"
    return "loading, or between runs"


def kill_after_write(directory: Path, overrides: list[str], pattern: str, delay_seconds: float) -> str | None:
    """Start the sweep and kill it. Return the interrupted stage, or None if the sweep ended first."""
    partial_paths = set(directory.rglob(".partial-*"))
    initial_times = read_modification_times(directory, pattern)
    process = start_sweep(directory, overrides)
    while process.is_alive() and read_modification_times(directory, pattern) <= initial_times:
        time.sleep(0.001)
    process.join(delay_seconds)
    if not process.is_alive():
        wait_for_results(process, directory)
        return None
    process.kill()
    process.join()
    return infer_interrupted_stage(directory, partial_paths)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("overrides", nargs="*")
    arguments = parser.parse_args()
    generator = random.Random(arguments.seed)
    triggers = itertools.cycle(TRIGGERS)
    stage_counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as root:
        directory = Path(root, "uninterrupted")
        expected = wait_for_results(start_sweep(directory, arguments.overrides), directory)
        run_duration_seconds = min(result["seconds"]["total"] for result in expected.values())
        while stage_counts.total() < arguments.kills:
            directory = Path(tempfile.mkdtemp(dir=root))
            while stage_counts.total() < arguments.kills:
                pattern, fraction = next(triggers)
                delay_seconds = generator.uniform(0, fraction * run_duration_seconds)
                if not (stage := kill_after_write(directory, arguments.overrides, pattern, delay_seconds)):
                    break
                stage_counts[stage] += 1
                print(f"Kill {stage_counts.total()}: {stage}", flush=True)
            actual = wait_for_results(start_sweep(directory, arguments.overrides), directory)
            for name in expected | actual:
                if select_scores(expected.get(name, {})) != select_scores(actual.get(name, {})):
                    print(f"{name} differs from the uninterrupted run.")
                    return 1
            print(f"All {len(actual)} runs have the uninterrupted scores and learning curves.", flush=True)
    print("; ".join(f"{stage}: {count}" for stage, count in stage_counts.most_common()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
