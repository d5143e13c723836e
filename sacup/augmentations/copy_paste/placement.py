"""Selects objects from the DataBank and finds free positions for them (section 3.3), on the host."""

from typing import NamedTuple

import numpy as np

from sacup.augmentations.copy_paste.compositor import Pastes
from sacup.augmentations.copy_paste.databank import DataBank
from sacup.augmentations.frame_store import OUTSIDE_BACKGROUND, OUTSIDE_IGNORED, FrameStore, is_outside
from sacup.sonar.affine import transform_boxes
from sacup.sonar.blending import compute_ring_mean
from sacup.sonar.tiles import enumerate_segments

_MAX_BRIGHTNESS_RATIO = 4
"""Positions whose background is this much darker or brighter than the object's own are rejected."""
_BRIGHTNESS_OFFSET = 4
_MAX_DARK_EXCESS = 0.2


class Selection(NamedTuple):
    """S objects that still need a position."""

    sample_indices: np.ndarray
    slots: np.ndarray
    object_indices: np.ndarray
    frame_indices: np.ndarray
    """The base frame of each object's sample."""


class ObjectPlacer:
    """`weights` (M,) are the objects' relative probabilities of being selected.

    With `min_visible_fraction` below 1, the edge of the insonified area may truncate an object. With
    `prefer_similar`, the unoccupied candidate whose background best matches the object's is selected.
    Otherwise the first unoccupied candidate is selected, regardless of grey levels.
    """

    def __init__(
        self, bank: DataBank, weights: np.ndarray, min_visible_fraction: float, prefer_similar: bool
    ) -> None:
        self.bank = bank
        self.cumulative_weights = weights.cumsum() / weights.sum()
        self.min_visible_fraction = min_visible_fraction
        self.prefer_similar = prefer_similar
        self.is_free = np.zeros(256, bool)
        self.is_free[[0, *bank.seabed_labels]] = True
        self.is_occupied = ~self.is_free
        self.is_occupied[[OUTSIDE_BACKGROUND, OUTSIDE_IGNORED]] = min_visible_fraction >= 1

    def select_objects(
        self, frame_indices: np.ndarray, count_range: tuple[int, int], rng: np.random.Generator
    ) -> Selection:
        counts = rng.integers(count_range[0], count_range[1] + 1, len(frame_indices))
        sample_indices, slots = enumerate_segments(counts)
        object_indices = self.cumulative_weights[:-1].searchsorted(rng.random(len(slots)), "right")
        return Selection(sample_indices, slots, object_indices, frame_indices[sample_indices])

    def place_objects(
        self,
        store: FrameStore,
        selection: Selection,
        candidates: np.ndarray,
        is_allowed: np.ndarray | bool = True,
        views: np.ndarray | None = None,
    ) -> tuple[Pastes, np.ndarray]:
        """Choose among the `candidates` (S, T, 3, 3) poses, and drop objects that have no free one.

        `views` (B, 3, 3) map each sample to its base frame. Returns the pastes and their target ring means.
        """
        bank = self.bank
        sample_indices, slots, object_indices, frame_indices = selection
        source_poses = candidates if views is None else views[sample_indices, None] @ candidates
        probes = bank.probes[object_indices]
        grey_levels, labels = store.look_up_pixels(frame_indices, _transform_points(source_poses, probes))
        is_free = self.is_free.take(labels)
        is_allowed = is_allowed & ~self.is_occupied.take(labels).any(axis=2)
        costs = np.zeros(is_allowed.shape)
        if self.prefer_similar:
            costs = _compare_backgrounds(grey_levels, is_free, bank.ring_means[object_indices, None])
        if views is not None:
            # The new view is masked by the base frame's fan.
            base_labels = store.look_up_pixels(frame_indices, _transform_points(candidates, probes))[1]
            is_free &= ~is_outside(base_labels)
            is_allowed &= is_free.sum(axis=2) >= self.min_visible_fraction * probes.shape[2]
        costs[~is_allowed] = np.inf
        costs = _reject_overlaps(
            selection, costs, *transform_boxes(candidates, bank.boxes[object_indices, None])
        )

        best_indices = np.arange(len(costs)), costs.argmin(axis=1)
        points = np.concatenate([bank.outlines[object_indices], bank.ring_points[object_indices]], axis=2)
        grey_levels, labels = store.look_up_pixels(frame_indices, source_poses[best_indices][:, :2] @ points)
        outline_length = bank.outlines.shape[2]
        # The sparse probes can miss a thin labelled structure, so the whole outline is also tested.
        is_placed = np.isfinite(costs[best_indices]) & ~self.is_occupied.take(labels[:, :outline_length]).any(
            axis=1
        )
        ring_means = compute_ring_mean(
            grey_levels[:, outline_length:], self.is_free.take(labels[:, outline_length:])
        )
        pastes = Pastes.from_poses(
            sample_indices, slots, object_indices, bank.labels[object_indices], candidates[best_indices]
        )
        return pastes.take(is_placed), ring_means[is_placed]


def _compare_backgrounds(grey_levels: np.ndarray, is_free: np.ndarray, ring_means: np.ndarray) -> np.ndarray:
    """Return the cost (S, T) of the backgrounds `grey_levels` (S, T, K). Rejected ones cost infinity."""
    grey_levels = (grey_levels + np.float32(_BRIGHTNESS_OFFSET)) / (
        ring_means[..., None] + _BRIGHTNESS_OFFSET
    )
    ratios, dark_fractions = compute_ring_mean(
        np.array([grey_levels, grey_levels < 1 / _MAX_BRIGHTNESS_RATIO]), is_free
    )
    # fmax turns the NaN of an object without a ring into a ratio of 1.
    ratios = np.fmax(np.maximum(ratios, 1 / ratios), 1)
    # Speckle has dark pixels everywhere. An excess over the other candidates is water column or shadow.
    is_dark = dark_fractions > np.fmin.reduce(dark_fractions, axis=1, keepdims=True) + _MAX_DARK_EXCESS
    return np.where(is_dark | (ratios >= _MAX_BRIGHTNESS_RATIO), np.inf, ratios)


def _transform_points(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply `poses` (S, T, 3, 3) to `points` (S, 3, K) in one product per object. Returns (S, T, 2, K)."""
    object_count, candidate_count = poses.shape[:2]
    transformed = poses[:, :, :2].reshape(object_count, 2 * candidate_count, 3) @ points
    return transformed.reshape(object_count, candidate_count, 2, points.shape[2])


def _reject_overlaps(
    selection: Selection, costs: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Set `costs` (S, T) to infinity where a candidate's box overlaps an earlier object's in its sample."""
    for slot in range(selection.slots.max(initial=0)):
        (later_indices,) = (selection.slots > slot).nonzero()
        # A sample's objects are consecutive, in the order of their slots.
        earlier_indices = later_indices - selection.slots[later_indices] + slot
        best_indices = earlier_indices, costs[earlier_indices].argmin(axis=1)
        overlaps = (
            (lower[later_indices] < upper[best_indices][:, None])
            & (upper[later_indices] > lower[best_indices][:, None])
        ).all(axis=2)
        costs[later_indices] = np.where(
            overlaps & np.isfinite(costs[best_indices])[:, None], np.inf, costs[later_indices]
        )
    return costs
