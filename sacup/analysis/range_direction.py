"""Estimating the direction away from the sonar in frames without a fan, from their labelled objects."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import get_args

import cv2
import numpy as np
from scipy.special import logsumexp, softmax

from sacup.analysis.instances import Instance, get_background_mask
from sacup.data.frames import IGNORE, Frames
from sacup.sonar.geometry import Direction, ParallelBeams

type DirectionPriors = Mapping[Direction, float]
"""The fraction of frames that have each direction. It is empty if the evidence is too weak."""

_DIRECTIONS: tuple[Direction, ...] = get_args(Direction)
_OPPOSITES: dict[Direction, Direction] = {"up": "down", "down": "up", "left": "right", "right": "left"}
_TWO_SIDED_DIRECTIONS: tuple[Direction, ...] = ("left_and_right", "up_and_down")

# Log-odds per unit of each cue: rounded from a conditional logit fit to polar frames of two sonars.
_NEAR_SHADOW_WEIGHT = 4.5
_FAR_SHADOW_WEIGHT = 4
_MULTIPATH_WEIGHT = 3
_HIGHLIGHT_WEIGHT = 7
_RELIABLE_HIGHLIGHT_SIDE = 20
# Clutter rarely darkens a beam by 40%, so darker shadows have an additional weight.
_DEEP_SHADOW_LOG_RATIO = 0.5
_DEEP_SHADOW_WEIGHT = 6

_BIN_COUNT = 8
_BAND_LIMITS = np.array([[0.2, 0.8], [-0.6, -0.1], [1.1, 1.6]])
"""The beams through an object, and on either side of it, in units of its width."""
_MIN_AREA = 12
_MAX_AREA_FRACTION = 0.15

_MIN_FRAME_COUNT = 5
_MIN_POOLED_FRAME_COUNT = 15
_MIN_FRAME_LOG_ODDS = 0.5
_MAJORITY_PRIOR = 0.75
_MIN_LOG_ODDS = 2
_MIN_MEAN_LOG_ODDS = 1.2
_MIN_Z_SCORE = 2
_MIXTURE_PENALTY = 4
_MIXTURE_PENALTY_PER_FRAME = 0.1
_MIN_POSTERIOR = 0.95
_OPPOSITE_PRIOR = 1e-3

_MAX_WATER_BRIGHTNESS = 0.4
_MIN_WATER_FRACTION = 0.02
_MAX_TRACK_OFFSET = 0.02
_MIN_TRACK_FRACTION = 0.75


def estimate_direction_priors(frames: Frames, instances: Sequence[Instance]) -> DirectionPriors:
    """Decide whether frames of unknown direction share one, or are a mixture such as port and starboard."""
    frame_scores = _score_frames(frames, instances)
    if not frame_scores:
        return {}
    scores = np.array(list(frame_scores.values()))
    # If all objects are on one side, only the water column distinguishes two-sided from one-sided strips.
    for axis, direction in enumerate(_TWO_SIDED_DIRECTIONS):
        has_track = [_has_central_track(frames[index][0], axis) for index in frame_scores]
        if np.mean(has_track) >= _MIN_TRACK_FRACTION:
            return {direction: 1.0}
    if len(scores) < _MIN_FRAME_COUNT:
        return {}
    # Two-sided directions must exceed the log-likelihood of one-sided directions by `_MIN_LOG_ODDS`.
    totals = scores.sum(axis=0) - _MIN_LOG_ODDS * (np.arange(len(_DIRECTIONS)) >= 4)
    best_index = int(totals.argmax())
    mixtures: list[DirectionPriors] = [
        {direction: fraction, opposite: 1 - fraction}
        for direction, opposite in _OPPOSITES.items()
        for fraction in (0.5, 0.75, 0.9)
    ]
    mixtures.append(dict.fromkeys(_OPPOSITES, 0.25))
    mixture_totals = [logsumexp(scores + _get_log_priors(priors), axis=1).sum() for priors in mixtures]
    if max(mixture_totals) > totals[best_index] + _MIXTURE_PENALTY + _MIXTURE_PENALTY_PER_FRAME * len(scores):
        return mixtures[np.argmax(mixture_totals)]
    for index in set(range(4)) - {best_index}:
        log_odds = scores[:, best_index] - scores[:, index]
        # Uninformative frames also sum to a large total, but with inconsistent signs.
        is_consistent = log_odds.sum() > _MIN_Z_SCORE * np.linalg.norm(log_odds)
        if log_odds.sum() < _MIN_LOG_ODDS or not (is_consistent or log_odds.mean() > _MIN_MEAN_LOG_ODDS):
            return {}
    direction = _DIRECTIONS[best_index]
    if direction in _OPPOSITES and len(scores) < _MIN_POOLED_FRAME_COUNT:
        # In a small set, a frame without evidence for `direction` may be the only one from the other side.
        opposite = _OPPOSITES[direction]
        if (scores[:, best_index] - scores[:, _DIRECTIONS.index(opposite)]).min() < _MIN_FRAME_LOG_ODDS:
            return {direction: _MAJORITY_PRIOR, opposite: 1 - _MAJORITY_PRIOR}
    return {direction: 1.0}


def assign_frame_directions(frames: Frames, instances: Sequence[Instance], priors: DirectionPriors) -> Frames:
    """`frames`, with a direction for each frame that has none, if `priors` and its objects determine it."""
    if not priors:
        return frames
    shared_direction = next(iter(priors)) if len(priors) == 1 else None
    if shared_direction in _OPPOSITES:
        priors = {shared_direction: 1, _OPPOSITES[shared_direction]: _OPPOSITE_PRIOR}
    directions = {}
    for index, scores in _score_frames(frames, instances).items():
        posteriors = softmax(scores + _get_log_priors(priors))
        if posteriors.max() >= _MIN_POSTERIOR:
            directions[index] = _DIRECTIONS[posteriors.argmax()]
    geometries = (
        geometry if geometry.has_direction else ParallelBeams(directions.get(index, shared_direction))
        for index, geometry in enumerate(frames.geometry)
    )
    return replace(frames, geometry=tuple(geometries))


def _has_central_track(image: np.ndarray, axis: int) -> bool:
    """Whether a dark band runs along `axis` through the centre of `image`."""
    # A high quantile rejects an object's shadow, which darkens only part of a line.
    profile = np.quantile(image.swapaxes(0, axis)[::4], 0.9, axis=0)
    dark_indices = np.flatnonzero(profile < _MAX_WATER_BRIGHTNESS * np.median(profile))
    offsets = (dark_indices + 0.5) / len(profile) - 0.5
    offsets = offsets[np.abs(offsets) < 0.25]
    if len(offsets) < _MIN_WATER_FRACTION * len(profile):
        return False
    # The transmit pulse may be a bright line along the middle of the band.
    is_contiguous = len(offsets) > 0.7 * np.ptp(offsets) * len(profile)
    return bool(is_contiguous and abs(offsets.mean()) < _MAX_TRACK_OFFSET)


def _get_log_priors(priors: DirectionPriors) -> np.ndarray:
    return np.array(
        [np.log(priors[direction]) if direction in priors else -np.inf for direction in _DIRECTIONS]
    )


def _score_frames(frames: Frames, instances: Sequence[Instance]) -> dict[int, np.ndarray]:
    """The log-likelihood of each of `_DIRECTIONS`, for each frame that has objects and no direction."""
    instances_by_frame = defaultdict(list)
    for instance in instances:
        max_area = _MAX_AREA_FRACTION * np.prod(frames.sizes[instance.frame])
        is_object = _MIN_AREA <= instance.area <= max_area and not instance.spans_view
        if is_object and not frames.geometry[instance.frame].has_direction:
            instances_by_frame[instance.frame].append(instance)
    frame_scores = {}
    for index, frame_instances in instances_by_frame.items():
        image, mask = frames[index]
        background_mask = get_background_mask(frames, index)
        # Dark labelled pixels count as background, because a shadow may have a class of its own.
        is_dark = image < 0.5 * cv2.mean(image, background_mask.view(np.uint8))[0]
        valid_mask = background_mask | is_dark & (mask != IGNORE)
        integrals = cv2.integral(np.dstack([image * valid_mask, valid_mask]), sdepth=cv2.CV_64F)
        frame_scores[index] = np.sum(
            [_score_instance(image, integrals, instance) for instance in frame_instances], axis=0
        )
    return frame_scores


def _score_instance(image: np.ndarray, integrals: np.ndarray, instance: Instance) -> list[float]:
    """The log-likelihood of each of `_DIRECTIONS`, up to a constant."""
    size = np.array(instance.shape.shape)
    top_left = np.array([instance.top, instance.left])
    points = np.argwhere(instance.shape)
    intensities = image[tuple((points + top_left).T)]
    # The brightest pixels lie on the side that faces the sonar.
    is_highlight = intensities >= np.sort(intensities)[int(0.9 * len(intensities))]
    highlight_offset = (points[is_highlight].mean(axis=0) - points.mean(axis=0)) / size
    # In a small object, this offset is mostly speckle and the imprecision of its label.
    highlight_offset *= np.minimum(size / _RELIABLE_HIGHLIGHT_SIDE, 1) ** 2
    distances = max(2, round(np.sqrt(len(points)) / 2)) * np.arange(_BIN_COUNT + 1)
    scores = []
    for axis in (0, 1):
        axis_integrals = integrals.swapaxes(0, axis)
        bands = np.rint(top_left[1 - axis] + size[1 - axis] * _BAND_LIMITS).astype(int)
        for sign, start in ((-1, top_left[axis]), (1, top_left[axis] + size[axis])):
            score = _score_beams(axis_integrals, start + sign * distances, bands)
            scores.append(score - sign * _HIGHLIGHT_WEIGHT * highlight_offset[axis])
    is_past_track = 2 * np.array(instance.centre) >= image.shape
    return [*scores, scores[2 + is_past_track[1]], scores[int(is_past_track[0])]]


def _score_beams(integrals: np.ndarray, bin_edges: np.ndarray, bands: np.ndarray) -> float:
    """The evidence that the range bins along axis 0 lie behind an object, whose beams are `bands[0]`.

    An object leaves the beams in front of it unchanged. Behind it, they are darker than those on both sides
    because of its shadow, or brighter because of multipath echoes.
    """
    corners = integrals[
        bin_edges.clip(0, integrals.shape[0] - 1)[:, None, None], bands.clip(0, integrals.shape[1] - 1)
    ]
    totals, counts = np.abs(np.diff(corners[:, :, 1] - corners[:, :, 0], axis=0)).T
    centre, left, right = np.log(totals / np.where(counts, counts, np.nan) + 2)
    darkness = np.fmax(np.fmin(left, right) - centre, 0)
    brightness = np.fmax(centre - np.fmax(left, right), 0)
    middle_bin_index = _BIN_COUNT // 2
    return float(
        _NEAR_SHADOW_WEIGHT * darkness[:middle_bin_index].max()
        + _DEEP_SHADOW_WEIGHT * max(darkness[:middle_bin_index].max() - _DEEP_SHADOW_LOG_RATIO, 0)
        + _FAR_SHADOW_WEIGHT * darkness[middle_bin_index:].mean()
        + _MULTIPATH_WEIGHT * brightness[middle_bin_index:].mean()
    )
