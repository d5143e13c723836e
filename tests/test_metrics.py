import pytest
import torch

from sacup import metrics

CLASSES = ["floor", "can", "tire"]


def score_labels(predicted, labels):
    confusion = metrics.compute_confusion(torch.tensor(predicted), torch.tensor(labels), len(CLASSES))
    return metrics.compute_scores(confusion, CLASSES)


def test_scores_perfect_prediction_with_absent_class_is_100():
    scores = score_labels([0, 2, 2], [0, 2, 2])
    assert scores == {"miou": 100, "mean_accuracy": 100, "iou": {"floor": 100, "can": None, "tire": 100}}


def test_scores_with_ignored_pixel_match_manual_computation():
    scores = score_labels(predicted=[0, 0, 1, 2, 1, 0, 2], labels=[0, 0, 0, 0, 1, 1, 255])
    assert scores["iou"] == pytest.approx({"floor": 40, "can": 100 / 3, "tire": 0})
    assert scores["miou"] == pytest.approx((40 + 100 / 3) / 3)
    assert scores["mean_accuracy"] == 50
