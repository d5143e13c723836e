import pytest
import torch

from sacup.inference.fold_evaluation import compute_miou_interval
from sacup.metrics import compute_scores
from sacup.seeds import create_generator


def sample_confusions(frame_count, seed):
    generator = create_generator(seed)
    errors = torch.randint(20, (frame_count, 3, 3), generator=generator)
    return errors + torch.randint(100, (frame_count, 3), generator=generator).diag_embed()


def test_interval_covers_population_miou_in_most_samples():
    expected = compute_scores(sample_confusions(100_000, 0).sum(dim=0), "abc")["miou"]
    intervals = [
        compute_miou_interval(sample_confusions(40, seed), torch.arange(40)) for seed in range(1, 101)
    ]
    assert 88 <= sum(lower_bound <= expected <= upper_bound for lower_bound, upper_bound in intervals) <= 99


def test_interval_is_unchanged_by_duplicate_frames_within_scenes():
    confusions = sample_confusions(8, 0)
    expected = compute_miou_interval(confusions, torch.arange(8))
    assert compute_miou_interval(confusions.repeat(5, 1, 1), torch.arange(8).repeat(5)) == pytest.approx(
        expected
    )


def test_interval_of_one_scene_resamples_frames_and_one_frame_has_none():
    confusions = sample_confusions(8, 0)
    assert compute_miou_interval(confusions, torch.full((8,), 3)) == compute_miou_interval(
        confusions, torch.arange(8)
    )
    assert compute_miou_interval(confusions[:1], torch.zeros(1)) is None
