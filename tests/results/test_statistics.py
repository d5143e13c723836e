import math

import numpy as np
import pytest

from sacup.results.statistics import compute_paired_difference, summarize_scores


def index_scores(scores):
    return {key: float(score) for key, score in np.ndenumerate(np.reshape(scores, (len(scores), -1)))}


def test_paired_difference_interval_has_nadeau_bengio_width():
    difference = compute_paired_difference(
        index_scores([71, 62, 83, 74, 65]), index_scores([70, 60, 80, 70, 60]), test_train_ratio=1 / 3
    )
    half_width = 2.776445 * math.sqrt((1 / 5 + 1 / 3) * 2.5)
    assert (difference.mean, difference.lower_bound, difference.upper_bound) == pytest.approx(
        (3, 3 - half_width, 3 + half_width)
    )


def test_paired_difference_repeated_seeds_do_not_narrow_interval():
    scores = np.array([71, 62, 83])
    baseline_scores = np.array([70, 60, 80])
    repeated = compute_paired_difference(
        index_scores(np.tile(scores, (4, 1)).T), index_scores(np.tile(baseline_scores, (4, 1)).T), 0.25
    )
    assert repeated == compute_paired_difference(index_scores(scores), index_scores(baseline_scores), 0.25)


def test_summarize_scores_weights_folds_equally():
    summary = summarize_scores({(0, 0): 10, (0, 1): 12, (0, 2): 14, (1, 0): 20})
    assert (summary.mean, summary.fold_std, summary.seed_std) == pytest.approx((16, 32**0.5, 2))


def test_paired_difference_requires_common_fold_and_two_pairs_for_interval():
    difference = compute_paired_difference({(0, 0): 5, (1, 0): 90}, {(0, 0): 3}, 0.25)
    assert (difference.mean, difference.lower_bound) == (2, None)
    assert compute_paired_difference({(0, 0): 5}, {(1, 0): 3}, 0.25) is None


def test_paired_difference_correlated_folds_give_nominal_coverage():
    rng = np.random.default_rng(0)
    correlation = 1 / 4  # test / (train + test), the correlation that the correction assumes
    covered_count = 0
    for _ in range(1000):
        noise = correlation**0.5 * rng.normal() + (1 - correlation) ** 0.5 * rng.normal(size=5)
        difference = compute_paired_difference(index_scores(1 + noise), index_scores(np.zeros(5)), 1 / 3)
        covered_count += difference.lower_bound < 1 < difference.upper_bound
    assert 930 < covered_count < 970
