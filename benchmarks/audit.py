"""How well `sacup inspect` ranks corrupted labels: corrupt some masks and measure their ranks.

    python benchmarks/audit.py data=marine_debris data.root=DIR [seed=0]

One frame in forty has its mask shifted by 40 pixels in a random direction, and as many are swapped in
pairs. The other frames count as correct, though some are not, so the figures are lower bounds.
"""

import math
import sys
from dataclasses import replace

import cv2
import numpy as np
import torch
from hydra import compose, initialize_config_module
from scipy.stats import mannwhitneyu

from sacup.analysis.label_errors import MIN_REPORTED_SCORE, rank_label_issues
from sacup.cli import factories
from sacup.data.frames import Frames
from sacup.data.scenes import SceneGroups

SHIFT_PIXELS = 40


def corrupt_masks(frames: Frames, rng: np.random.Generator) -> tuple[Frames, dict[str, np.ndarray]]:
    labelled_indices = rng.permutation(np.flatnonzero(frames.pixel_counts[:, 1:].any(dim=1)))
    corrupted_count = 2 * max(1, len(frames) // 80)
    shifted_indices = labelled_indices[:corrupted_count]
    swapped_indices = labelled_indices[corrupted_count : 2 * corrupted_count]
    masks = {}
    for index in shifted_indices:
        angle = rng.uniform(0, math.tau)
        translation = np.array(
            [[1, 0, SHIFT_PIXELS * math.cos(angle)], [0, 1, SHIFT_PIXELS * math.sin(angle)]]
        )
        masks[index] = cv2.warpAffine(
            frames[index][1], translation, frames.sizes[index][::-1], flags=cv2.INTER_NEAREST
        )
    for index, partner_index in zip(swapped_indices, swapped_indices[::-1], strict=True):
        masks[index] = cv2.resize(
            frames[partner_index][1], frames.sizes[index][::-1], interpolation=cv2.INTER_NEAREST
        )
    corrupted_frames = replace(frames, masks=frames.masks.clone(), pixel_counts=frames.pixel_counts.clone())
    for index, mask in masks.items():
        corrupted_frames[index][1][:] = mask
        corrupted_frames.pixel_counts[index] = torch.from_numpy(
            np.bincount(mask.ravel(), minlength=256)[: len(frames.classes)]
        )
    return corrupted_frames, {"shifted": shifted_indices, "swapped": swapped_indices}


def main() -> None:
    with initialize_config_module("sacup.conf"):
        config = compose("train", sys.argv[1:])
    frames = factories.load_dataset(config).frames
    scenes = SceneGroups.from_frames(frames, factories.create_cache(config))
    corrupted_frames, corrupted_indices = corrupt_masks(frames, np.random.default_rng(config.seed))
    scores = np.array(
        [
            issue.score
            for issue in sorted(rank_label_issues(corrupted_frames, scenes), key=lambda issue: issue.frame)
        ]
    )
    clean_scores = np.delete(scores, np.concatenate(list(corrupted_indices.values())))
    for corruption_type, indices in corrupted_indices.items():
        roc_auc = mannwhitneyu(scores[indices], clean_scores).statistic / (len(indices) * len(clean_scores))
        listed_count = (scores[indices] >= MIN_REPORTED_SCORE).sum()
        print(f"{corruption_type}: {listed_count} of {len(indices)} listed, ROC AUC {roc_auc:.3f}")
    print(f"unchanged: {(clean_scores >= MIN_REPORTED_SCORE).sum()} of {len(clean_scores)} listed")


if __name__ == "__main__":
    main()
