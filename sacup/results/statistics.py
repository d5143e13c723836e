"""Means, standard deviations and confidence intervals of cross-validation scores."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance

from scipy.special import stdtrit

type RunScores = Mapping[tuple[int, int], float]
"""Scores by (fold, seed)."""

CONFIDENCE = 0.95


@dataclass(frozen=True)
class ScoreSummary:
    mean: float
    """The mean of the fold means, so that folds have equal weight whatever their seed counts."""
    fold_std: float | None
    seed_std: float | None
    """The standard deviation between the seeds of a fold, pooled over folds."""

    @property
    def std(self) -> float | None:
        return self.seed_std if self.fold_std is None else self.fold_std


@dataclass(frozen=True)
class PairedDifference:
    mean: float
    fold_count: int
    lower_bound: float | None = None
    upper_bound: float | None = None


def group_by_fold(scores: RunScores) -> dict[int, list[float]]:
    fold_scores = defaultdict(list)
    for (fold, _), score in sorted(scores.items()):
        fold_scores[fold].append(score)
    return dict(fold_scores)


def summarize_scores(scores: RunScores) -> ScoreSummary | None:
    if not scores:
        return None
    folds = group_by_fold(scores).values()
    fold_means = [fmean(fold) for fold in folds]
    multi_seed_folds = [fold for fold in folds if len(fold) > 1]
    degrees_of_freedom = [len(fold) - 1 for fold in multi_seed_folds]
    seed_variances = [variance(fold) for fold in multi_seed_folds]
    return ScoreSummary(
        mean=fmean(fold_means),
        fold_std=stdev(fold_means) if len(fold_means) > 1 else None,
        seed_std=math.sqrt(fmean(seed_variances, degrees_of_freedom)) if multi_seed_folds else None,
    )


def compute_paired_difference(
    scores: RunScores, baseline_scores: RunScores, test_train_ratio: float
) -> PairedDifference | None:
    """Compute `scores` minus `baseline_scores` on their common folds.

    The seeds of a fold are averaged first, since they share all their data. Nadeau and Bengio's correction
    accounts for the training frames that folds share. With one fold, the interval is over the seeds.
    """
    folds = group_by_fold(scores)
    baseline_folds = group_by_fold(baseline_scores)
    seed_differences = group_by_fold(
        {key: score - baseline_scores[key] for key, score in scores.items() if key in baseline_scores}
    )
    differences = [
        seed_differences.get(fold) or [fmean(folds[fold]) - fmean(baseline_folds[fold])]
        for fold in folds
        if fold in baseline_folds
    ]
    if not differences:
        return None
    if len(differences) == 1:
        return _compute_interval(differences[0], fold_count=1, correction=0)
    return _compute_interval(list(map(fmean, differences)), len(differences), correction=test_train_ratio)


def _compute_interval(differences: Sequence[float], fold_count: int, correction: float) -> PairedDifference:
    mean = fmean(differences)
    if len(differences) < 2:
        return PairedDifference(mean, fold_count)
    standard_error = math.sqrt((1 / len(differences) + correction) * variance(differences))
    half_width = float(stdtrit(len(differences) - 1, (1 + CONFIDENCE) / 2)) * standard_error
    return PairedDifference(mean, fold_count, mean - half_width, mean + half_width)
