import numpy as np
import pytest
import torch

from sacup import metrics
from sacup.data.frames import IGNORE, Frames
from sacup.inference.object_metrics import count_objects, summarize_objects
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import score_frames
from sacup.models.segmenter import Segmenter


def draw_boxes(*boxes):
    """Return a mask of (class_id, top, left, height, width) boxes."""
    mask = np.zeros((60, 80), np.uint8)
    for class_id, top, left, height, width in boxes:
        mask[top : top + height, left : left + width] = class_id
    return mask


SQUARE = (1, 10, 10, 10, 10)


@pytest.mark.parametrize(
    ("predicted", "labelled", "expected"),
    [
        pytest.param([SQUARE], [SQUARE], [[1, 0, 0], [0, 0, 0]], id="exact"),
        pytest.param([(1, 10, 16, 10, 10)], [SQUARE], [[1, 0, 0], [0, 0, 0]], id="iou_at_threshold"),
        pytest.param([(1, 10, 17, 10, 10)], [SQUARE], [[0, 1, 1], [0, 0, 0]], id="iou_below_threshold"),
        pytest.param([(2, 10, 10, 10, 10)], [SQUARE], [[0, 0, 1], [0, 1, 0]], id="wrong_class"),
        pytest.param([(1, 10, 10, 4, 10), (1, 16, 10, 4, 10)], [SQUARE], [[1, 1, 0], [0, 0, 0]], id="split"),
        pytest.param([SQUARE], [(1, 10, 10, 4, 10), (1, 16, 10, 4, 10)], [[1, 0, 1], [0, 0, 0]], id="merged"),
        pytest.param([(1, 0, 0, 3, 5)], [], [[0, 0, 0], [0, 0, 0]], id="below_min_area"),
        pytest.param([(1, 0, 0, 2, 2)], [(1, 0, 0, 2, 2)], [[1, 0, 0], [0, 0, 0]], id="small_object"),
        pytest.param([SQUARE], [(IGNORE, 10, 10, 10, 10)], [[0, 0, 0], [0, 0, 0]], id="ignored"),
        pytest.param(
            [(1, 0, 0, 40, 40)], [(IGNORE, 0, 0, 39, 40), SQUARE], [[1, 0, 0], [0, 0, 0]], id="ignored_border"
        ),
    ],
)
def test_count_objects_matches_manual_count(predicted, labelled, expected):
    assert count_objects(draw_boxes(*predicted), draw_boxes(*labelled), 3)[1:].tolist() == expected


def test_summarize_objects_pools_frames_and_leaves_undefined_scores_none():
    counts = np.zeros((4, 4, 3), np.int64)
    counts[0, 1] = [2, 1, 0]
    counts[1, 1] = [1, 0, 3]
    counts[1, 2] = [0, 5, 0]
    summary = summarize_objects(counts, ["background", "can", "tire", "wall"])
    scores = {
        name: [values[key] for key in ("precision", "recall", "f1")]
        for name, values in summary["objects"].items()
    }
    assert scores == {"can": [75, 50, 60], "tire": [0, None, 0], "wall": [None, None, None]}
    assert summary["false_alarms_per_frame"] == 1.5


def test_score_frames_with_mixed_sizes_equals_per_frame_scores(model_directory, frames):
    sizes = [(96, 64), (50, 41), (96, 64), (50, 41), (70, 64)]
    pairs = [[array[: size[0], : size[1]] for array in frames[index]] for index, size in enumerate(sizes)]
    mixed_size_frames = Frames.from_reader(
        "abcde", sizes, pairs.__getitem__, frames.classes, ["x", "y", "x", "", "y"]
    )
    predictor = Predictor([Segmenter.load(model_directory)], torch.device("cpu"))
    scorer = score_frames(predictor, mixed_size_frames)
    for confusion, (image, mask) in zip(scorer.confusions, pairs, strict=True):
        predicted = predictor.predict_labels(torch.tensor(image)[None])
        expected = metrics.compute_confusion(predicted, torch.tensor(mask), len(confusion))
        assert confusion.sum() == image.size
        assert (confusion - expected).abs().sum() <= 4
    summary = scorer.summarize()
    assert summary["confusion"] == scorer.confusions.sum(dim=0).tolist()
    assert list(summary["conditions"]) == ["x", "y"]
    assert summary["conditions"]["y"] == metrics.compute_scores(
        scorer.confusions[[1, 4]].sum(0), frames.classes
    )
    assert list(summary["objects"]) == list(frames.classes[1:])
    assert sum(scores["true_positives"] for scores in summary["objects"].values()) > 0
