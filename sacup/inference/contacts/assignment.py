"""Costs and optimal matching of tracks to detections, and the sonar's motion between two frames."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sacup.inference.contacts.frame_tracks import Detection, Track

_SONAR_STEP_PER_OBJECT = 0.25
"""A global displacement of this fraction of `extent` requires one more inlier."""
_CLASS_MISMATCH_COST = 0.3
_AREA_MISMATCH_COST = 0.4
_MAX_HYPOTHESIS_OBJECTS = 6


def compute_penalties(tracks: list[Track], detections: list[Detection]) -> np.ndarray:
    """Return the (tracks, detections) costs of differences in area and class."""
    area_ratios = np.divide.outer(
        [track.detection.area for track in tracks], [detection.area for detection in detections]
    )
    is_class_mismatch = np.not_equal.outer(
        [track.class_scores.argmax() for track in tracks],
        [detection.region.class_index for detection in detections],
    )
    return _AREA_MISMATCH_COST * np.abs(np.log(area_ratios)) + _CLASS_MISMATCH_COST * is_class_mismatch


def estimate_sonar_motion(
    sources: np.ndarray, targets: np.ndarray, gates: np.ndarray, penalties: np.ndarray, extent: float
) -> tuple[complex, complex]:
    """Return the (rotation, shift) that aligns significantly more `sources` with `targets` than identity.

    Each (source, target) pair gives a translation and a pan hypothesis, which requires two inliers.
    """

    def score_positions(positions: np.ndarray) -> np.ndarray:
        agreement = (1 - (np.abs(positions[..., None] - targets) / gates) ** 2 - penalties / 2).clip(min=0)
        matched_count = np.minimum(agreement.max(axis=-1).sum(axis=-1), agreement.max(axis=-2).sum(axis=-1))
        return matched_count - np.abs(positions - sources).mean(axis=-1) / (_SONAR_STEP_PER_OBJECT * extent)

    max_score = min(len(sources), len(targets))
    min_score = max(1.3, 0.4 * max_score, 1.5 * float(score_positions(sources)) + 0.5)
    if min_score > 0.8 * max_score:
        return 1, 0
    anchors = sources[:_MAX_HYPOTHESIS_OBJECTS, None]
    nearest_targets = targets[np.abs(targets - anchors).argsort(axis=1)[:, :_MAX_HYPOTHESIS_OBJECTS]]
    pans = np.exp(1j * (np.angle(nearest_targets) - np.angle(anchors)))
    rotations = np.r_[np.ones(pans.size), pans.ravel()]
    shifts = np.r_[(nearest_targets - anchors).ravel(), (nearest_targets - pans * anchors).ravel()]
    scores = score_positions(rotations[:, None] * sources + shifts[:, None])
    best_index = scores.argmax()
    return (
        (complex(rotations[best_index]), complex(shifts[best_index]))
        if scores[best_index] >= min_score
        else (1, 0)
    )


def assign_detections(relative_distances: np.ndarray, penalties: np.ndarray) -> dict[int, int]:
    """Return the minimum-cost one-to-one matching among pairs whose relative distance is at most 1."""
    is_allowed = relative_distances <= 1
    gains = np.where(is_allowed, (2 - relative_distances - penalties).clip(min=0.01), 0)
    track_indices, detection_indices = linear_sum_assignment(gains, maximize=True)
    return {
        int(track_index): int(detection_index)
        for track_index, detection_index in zip(track_indices, detection_indices, strict=True)
        if is_allowed[track_index, detection_index]
    }
