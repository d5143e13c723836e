"""Copy runs' result files into experiments/results, compacted and without local paths.

The copies have no image hashes, which only `evaluate` reads, and their frame names lose any shared prefix.

Usage: python scripts/keep_results.py RUNS_DIRECTORY NAME
"""

import json
import sys
from os.path import commonprefix
from pathlib import Path

from sacup.io.atomic import write_text

RESULTS_DIRECTORY = Path(__file__).parents[1] / "experiments/results"


def copy_results(runs_directory: str, name: str) -> None:
    for path in sorted(Path(runs_directory).glob("*/result.json")):
        result = json.loads(path.read_text(encoding="utf-8"))
        config = result["config"]
        config["output_dir"] = None
        config["cache_dir"] = None
        config["data"]["root"] = None
        del result["image_hashes"]
        subsets = {subset: result["split"][subset] for subset in ("train", "val", "test")}
        prefix = commonprefix([frame_name for frame_names in subsets.values() for frame_name in frame_names])  # noqa: RUF071
        for subset, frame_names in subsets.items():
            result["split"][subset] = [frame_name.removeprefix(prefix) for frame_name in frame_names]
        output_path = RESULTS_DIRECTORY / name / path.parent.name / path.name
        write_text(output_path, json.dumps(result, separators=(",", ":")) + "\n")
        print(output_path)


if __name__ == "__main__":
    copy_results(*sys.argv[1:])
