"""The scores of each fold's seeds when their probabilities are averaged, as `run=[A,B]` does.

python benchmarks/ensemble.py RUNS data=marine_debris data.root=DIR
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, stdev

from sacup import devices
from sacup.cli import factories
from sacup.cli.task import compose_config
from sacup.data.frames import Frames
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import score_frames
from sacup.models.segmenter import Segmenter
from sacup.results.grouping import group_by, group_runs
from sacup.results.run_results import find_runs


def compute_miou(predictor: Predictor, frames: Frames, names: Sequence[str]) -> float:
    subset = frames.take([frames.names.index(name) for name in names])
    return score_frames(predictor, subset, objects=False).summarize()["miou"]


def main(runs_directory: str, *overrides: str) -> None:
    config = compose_config("train", overrides)
    frames = factories.load_dataset(config).frames
    device = devices.select_device(config.device)
    devices.raise_malloc_thresholds()
    studies, _ = group_runs(find_runs(Path(runs_directory)).finished)
    for variant in (variant for study in studies for variant in study.variants):
        print(f"\n{variant.label}\n\n| Fold | Seeds | Validation | Test |\n|---|--:|--:|--:|")
        fold_scores = []
        for runs in group_by(variant.runs.values(), lambda run: run.fold):
            predictor = Predictor([Segmenter.load(run.directory) for run in runs], device)
            split = runs[0].result.split
            fold_scores.append([compute_miou(predictor, frames, names) for names in (split.val, split.test)])
            print(f"| {runs[0].fold} | {len(runs)} | {fold_scores[-1][0]:.2f} | {fold_scores[-1][1]:.2f} |")
        if len(fold_scores) > 1:
            cells = (
                f"{fmean(scores):.2f} ± {stdev(scores):.2f}" for scores in zip(*fold_scores, strict=True)
            )
            print(f"| Mean ± SD | | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
