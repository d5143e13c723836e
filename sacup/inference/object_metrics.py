"""Object-level scores: matching predicted regions to labelled ones."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from sacup.data.frames import IGNORE

MIN_IOU = 0.25
"""The minimum intersection over union for a predicted and a labelled region of one class to match."""
MIN_FALSE_ALARM_AREA = 16
"""A smaller unmatched region is not a false alarm: by default `sacup predict` does not list it either."""


def count_objects(predicted: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return int64 (class_count, 3): true positives, false positives and false negatives in one frame.

    An object is an 8-connected region of one class, and matching is one to one. Ignored pixels count towards
    no region's area, and do not split a predicted region.
    """
    counts = np.zeros((class_count, 3), np.int64)
    is_scored = labels != IGNORE
    class_ids = np.union1d(predicted[predicted > 0], labels[(labels > 0) & is_scored])
    for class_id in class_ids.tolist():
        is_predicted = predicted == class_id
        is_labelled = labels == class_id
        left, top, width, height = cv2.boundingRect((is_predicted | is_labelled).view(np.uint8))
        window = np.s_[top : top + height, left : left + width]
        counts[class_id] = _match_regions(is_predicted[window], is_labelled[window], is_scored[window])
    return counts


def _match_regions(is_predicted: np.ndarray, is_labelled: np.ndarray, is_scored: np.ndarray) -> list[int]:
    predicted_count, predicted_ids = cv2.connectedComponents(is_predicted.view(np.uint8))
    labelled_count, labelled_ids = cv2.connectedComponents(is_labelled.view(np.uint8))
    predicted_areas = np.bincount(
        predicted_ids[is_predicted & is_scored].astype(int), minlength=predicted_count
    )
    labelled_areas = np.bincount(labelled_ids[is_labelled].astype(int), minlength=labelled_count)
    is_intersection = is_predicted & is_labelled
    pair_ids = (
        predicted_ids[is_intersection].astype(np.int64) * labelled_count + labelled_ids[is_intersection]
    )
    pair_ids, intersections = np.unique(pair_ids, return_counts=True)
    row_indices, column_indices = np.divmod(pair_ids, labelled_count)
    is_candidate = intersections >= MIN_IOU * (
        predicted_areas[row_indices] + labelled_areas[column_indices] - intersections
    )
    candidates = coo_array(
        (intersections[is_candidate], (row_indices[is_candidate], column_indices[is_candidate])),
        shape=(predicted_count, labelled_count),
    )
    is_matched = maximum_bipartite_matching(candidates.tocsr(), perm_type="column") >= 0
    true_positives = int(is_matched.sum())
    false_positives = int((~is_matched & (predicted_areas >= MIN_FALSE_ALARM_AREA)).sum())
    return [true_positives, false_positives, labelled_count - 1 - true_positives]


def summarize_objects(counts: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """Return `objects` and `false_alarms_per_frame` for per-frame `counts` (N, classes, 3).

    Scores are in percent, and None where their denominator is 0.
    """
    objects = {}
    for name, class_counts in zip(classes[1:], counts.sum(axis=0)[1:].tolist(), strict=True):
        true_positives, false_positives, false_negatives = class_counts
        objects[name] = {
            "precision": _compute_percentage(true_positives, false_positives),
            "recall": _compute_percentage(true_positives, false_negatives),
            "f1": _compute_percentage(2 * true_positives, false_positives + false_negatives),
            "true_positives": true_positives,
            "false_positives": false_positives,
            "false_negatives": false_negatives,
        }
    return {"objects": objects, "false_alarms_per_frame": int(counts[..., 1].sum()) / max(len(counts), 1)}


def _compute_percentage(correct_count: int, error_count: int) -> float | None:
    return 100 * correct_count / (correct_count + error_count) if correct_count + error_count else None
