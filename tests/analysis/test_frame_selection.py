import pytest
import torch
from torch.nn import functional

from sacup.analysis.frame_selection import select_by_coverage


def create_clusters(seed, cluster_sizes):
    generator = torch.Generator().manual_seed(seed)
    cluster_ids = torch.repeat_interleave(torch.tensor(cluster_sizes))
    centers = torch.randn(len(cluster_sizes), 64, generator=generator)
    points = centers[cluster_ids] + 0.1 * torch.randn(len(cluster_ids), 64, generator=generator)
    return functional.normalize(points, dim=1), cluster_ids


@pytest.mark.parametrize("seed", range(3))
def test_selection_covers_rare_clusters_before_repeating_one(seed):
    embeddings, cluster_ids = create_clusters(seed, [300, 100, 30, 10, 5])
    assert sorted(cluster_ids[select_by_coverage(embeddings, 5)].tolist()) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_lazy_evaluation_equals_naive_greedy_selection(seed):
    embeddings = functional.normalize(
        torch.randn(700, 8, generator=torch.Generator().manual_seed(seed)), dim=1
    )
    similarities = embeddings @ embeddings.T
    coverage = torch.full((700,), -1.0)
    expected_indices = []
    for _ in range(20):
        expected_indices.append(int((similarities - coverage).clamp(min=0).sum(dim=1).argmax()))
        coverage = coverage.maximum(similarities[expected_indices[-1]])
    assert select_by_coverage(embeddings, 20) == expected_indices


def test_selection_skips_labeled_clusters_and_applies_weights():
    embeddings, cluster_ids = create_clusters(0, [100, 50, 20])
    assert cluster_ids[select_by_coverage(embeddings, 1, embeddings[:1])].tolist() == [1]
    weights = torch.tensor([1.0, 1, 10])[cluster_ids]
    assert cluster_ids[select_by_coverage(embeddings, 1, embeddings[:1], weights)].tolist() == [2]


def test_selection_never_repeats_a_row():
    assert sorted(select_by_coverage(torch.ones(4, 1), 10)) == [0, 1, 2, 3]
