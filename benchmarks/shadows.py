"""Each class's shadow statistics over the training frames of every fold, as a Markdown table.

python benchmarks/shadows.py data=marine_debris data.root=DIR split=random
"""

import sys
from dataclasses import replace

import numpy as np
from hydra import compose, initialize_config_module

from sacup.analysis.class_statistics import ClassStatistics
from sacup.analysis.instances import find_instances
from sacup.cli import factories
from sacup.data.scenes import SceneGroups


def main() -> None:
    with initialize_config_module("sacup.conf"):
        config = compose("train", sys.argv[1:])
    dataset = factories.load_dataset(config)
    split = factories.instantiate_group(config, "split")
    scenes = SceneGroups.from_frames(dataset.frames, factories.create_cache(config))
    fold_statistics = []
    for fold in range(split.folds):
        frames = replace(dataset.frames.take(split.make_fold(dataset, scenes, fold).train), rules={})
        fold_statistics.append(ClassStatistics.from_frames(frames, find_instances(frames)))
    print("| Class | Length | Intensity | Deviation | Measured rule (folds) |\n|---|---|---|---|---|")
    for label, class_name in list(enumerate(dataset.frames.classes))[1:]:
        shadows = [statistics.shadows[label] for statistics in fold_statistics if statistics.shadows[label]]
        cells = []
        for field, decimal_count in (("length", 0), ("intensity", 2), ("deviation", 1)):
            values = [getattr(shadow, field) for shadow in shadows] or [np.nan]
            median, minimum, maximum = (
                f"{value:.{decimal_count}f}" for value in np.quantile(values, [0.5, 0, 1])
            )
            cells.append(f"{median} ({minimum} to {maximum})")
        rules, fold_counts = np.unique(
            [statistics.decisions[label].format_summary() for statistics in fold_statistics],
            return_counts=True,
        )
        cells.append("; ".join(f"{rule} ({count})" for rule, count in zip(rules, fold_counts, strict=True)))
        print(f"| {class_name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
