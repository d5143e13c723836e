"""Benchmark sacup against comparable libraries, and print Markdown tables. Run it on an idle machine.

    python -m benchmarks.speed [SECTION ...] data=marine_debris data.root=DIR [OVERRIDE ...]

The overrides are those of `sacup train`. Without a section, all but `scale` run.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.speed import commands, inference, preparation, recordings, synthesis, training
from benchmarks.speed.bench import Bench
from sacup import devices

# Training runs first: its cache is then cold, and a child's peak memory starts from this process's.
SECTIONS = {
    "training": training.compare_with_stock,
    "preparation": preparation.measure_cold_and_cached,
    "synthesis": synthesis.compare_with_peers,
    "step": training.time_training_step,
    "commands": commands.benchmark_commands,
    "inference": inference.benchmark_inference,
    "recordings": recordings.benchmark_recordings,
    "scale": preparation.measure_at_scale,
}


def main() -> None:
    overrides = [argument for argument in sys.argv[1:] if "=" in argument]
    section_names = [argument for argument in sys.argv[1:] if "=" not in argument] or list(SECTIONS)[:-1]
    if set(section_names) - set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    with tempfile.TemporaryDirectory() as scratch_directory:
        bench = Bench(overrides, Path(scratch_directory))
        print(" ".join(overrides), devices.describe_hardware(bench.device), flush=True)
        for name in section_names:
            SECTIONS[name](bench)


if __name__ == "__main__":
    main()
