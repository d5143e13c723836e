"""Ranking frames by the likelihood that their labels are wrong."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sacup.analysis.mask_alignment import AlignmentScore, score_alignment
from sacup.data.frames import IGNORE, Frames
from sacup.data.scenes import NEAR_DUPLICATE_CORRELATION, SceneGroups

MIN_REPORTED_SCORE = 3.0
"""The score threshold for suspect frames. Scores approximate log odds, so this is 20 to 1."""

_MIN_REASON_LOG_ODDS = 1.0
_COARSE_MASK_SIDE = 64
_TOLERANCE_KERNEL = np.ones((5, 5), np.uint8)
_MAX_NEIGHBOUR_COUNT = 4
_BLOCK_SIZE = 256
_MIN_MATCHED_FRACTION = 0.25
_MIN_RELATIVE_AREA = 0.5
_MAX_UNRELATED_CORRELATION = 0.6
_MIN_COPY_IOU = 0.6
_COPY_LOG_ODDS = 3.0
_MAX_OUTSIDE_FRACTION = 0.2


@dataclass(frozen=True)
class Evidence:
    log_odds: float
    reason: str
    related_frame: int | None = None


@dataclass(frozen=True)
class LabelIssue:
    frame: int
    score: float
    reason: str
    related_frame: int | None
    """The index of a frame to compare this frame with."""


def rank_label_issues(frames: Frames, scenes: SceneGroups) -> list[LabelIssue]:
    """One entry for every frame, by descending score."""
    coarse_size = (_COARSE_MASK_SIDE, _COARSE_MASK_SIDE)
    coarse_masks = np.stack(
        [cv2.resize(mask, coarse_size, interpolation=cv2.INTER_NEAREST_EXACT) for _, mask in frames]
    )
    coarse_masks[coarse_masks == IGNORE] = 0
    alignments = [_combine_alignment_scores(frames, scores) for scores in score_alignment(frames)]
    comparisons = _compare_near_duplicates(frames, scenes, coarse_masks, alignments)
    issues = []
    for index, (alignment, comparison) in enumerate(zip(alignments, comparisons, strict=True)):
        # A near-duplicate with the same labels offsets the poor alignment of a faint object. Good alignment
        # offsets nothing: an aligned label may still have the wrong class or omit an object.
        alignment_score = alignment.log_odds + min(comparison.log_odds, 0)
        other_evidence = [
            comparison,
            *_check_outside_fan(frames, index),
            *_check_copied_mask(frames, scenes, coarse_masks, alignments, index),
        ]
        reported_evidence = sorted(
            (
                evidence
                for evidence in [alignment, *other_evidence]
                if evidence.log_odds >= _MIN_REASON_LOG_ODDS
            ),
            key=lambda evidence: -evidence.log_odds,
        )
        other_score = sum(evidence.log_odds for evidence in other_evidence if evidence.log_odds > 0)
        score = other_score + max(alignment_score, 0) if other_score else alignment_score
        related_frames = (evidence.related_frame for evidence in reported_evidence)
        related_frame = next((frame for frame in related_frames if frame is not None), None)
        reason = "; ".join(evidence.reason for evidence in reported_evidence)
        issues.append(LabelIssue(index, score, reason, related_frame))
    return sorted(issues, key=lambda issue: -issue.score)


def _combine_alignment_scores(frames: Frames, scores: Sequence[AlignmentScore]) -> Evidence:
    """The stronger of two hypotheses: the whole mask is misaligned, or only its worst component."""
    if not scores:
        return Evidence(0, "")
    log_odds = [score.log_odds for score in scores]
    class_names = dict.fromkeys(frames.classes[score.label] for score in scores if score.log_odds > 0)
    mask_log_odds = sum(log_odds) / math.sqrt(len(log_odds))
    component_log_odds = max(log_odds) - math.log(len(log_odds))
    return Evidence(
        max(mask_log_odds, component_log_odds), f"no matching echo under {', '.join(class_names)}"
    )


def _check_outside_fan(frames: Frames, index: int) -> Iterator[Evidence]:
    mask = frames[index][1]
    insonified_mask = frames.get_insonified_mask(index).view(np.uint8)
    labelled_mask = (mask > 0) & (mask != IGNORE)
    if (labelled_mask & (insonified_mask == 0)).any():
        kernel_size = 2 * round(min(mask.shape) / 64) + 1
        outside_mask = cv2.dilate(insonified_mask, np.ones((kernel_size, kernel_size), np.uint8)) == 0
        outside_fraction = (labelled_mask & outside_mask).sum() / labelled_mask.sum()
        if outside_fraction > _MAX_OUTSIDE_FRACTION:
            reason = f"{outside_fraction:.0%} of the labelled pixels lie outside the fan"
            yield Evidence(MIN_REPORTED_SCORE * (1 + outside_fraction), reason)


def _check_copied_mask(
    frames: Frames, scenes: SceneGroups, coarse_masks: np.ndarray, alignments: Sequence[Evidence], index: int
) -> Iterator[Evidence]:
    """Detect a misaligned mask that nearly equals the well-aligned mask of an unrelated frame."""
    row_indices, column_indices = coarse_masks[index].nonzero()
    if alignments[index].log_odds < _MIN_REASON_LOG_ODDS or not len(row_indices):
        return
    intersections = (
        coarse_masks[:, row_indices, column_indices] == coarse_masks[index, row_indices, column_indices]
    ).sum(axis=1)
    candidate_indices = np.flatnonzero(intersections > _MIN_COPY_IOU * len(row_indices))
    unions = (
        len(row_indices)
        + np.count_nonzero(coarse_masks[candidate_indices], axis=(1, 2))
        - intersections[candidate_indices]
    )
    ious = intersections[candidate_indices] / unions
    max_log_odds = min(0, alignments[index].log_odds - MIN_REPORTED_SCORE)
    for iou, candidate_index in sorted(
        zip(ious.tolist(), candidate_indices.tolist(), strict=True), reverse=True
    ):
        is_unrelated = (
            scenes.thumbnails[index] @ scenes.thumbnails[candidate_index] < _MAX_UNRELATED_CORRELATION
        )
        if iou > _MIN_COPY_IOU and is_unrelated and alignments[candidate_index].log_odds < max_log_odds:
            reason = f"nearly the mask of {frames.names[candidate_index]}, whose image differs"
            yield Evidence(_COPY_LOG_ODDS * iou, reason, candidate_index)
            return


def _compare_near_duplicates(
    frames: Frames, scenes: SceneGroups, coarse_masks: np.ndarray, alignments: Sequence[Evidence]
) -> list[Evidence]:
    """Positive for a frame that disagrees with all its near-duplicates, negative if any of them agrees."""
    areas = frames.pixel_counts.numpy()
    median_areas = np.array([np.median(column[column > 0]) if column.any() else 0 for column in areas.T])
    # Small instances are skipped: an object entering the image is labelled in only some adjacent frames.
    large_labels = [
        (np.flatnonzero(row[1:] > _MIN_RELATIVE_AREA * median_areas[1:]) + 1).tolist() for row in areas
    ]

    def find_unmatched_classes(first_index: int, second_index: int) -> list[str]:
        """The classes of frame `first_index` that frame `second_index` lacks at about that position."""
        class_names = []
        for label in large_labels[first_index]:
            first_mask = coarse_masks[first_index] == label
            second_mask = cv2.dilate((coarse_masks[second_index] == label).view(np.uint8), _TOLERANCE_KERNEL)
            if second_mask[first_mask].sum() < _MIN_MATCHED_FRACTION * first_mask.sum():
                class_names.append(frames.classes[label])
        return class_names

    def has_matching_labels(first_index: int, second_index: int) -> bool:
        return not (
            find_unmatched_classes(first_index, second_index)
            or find_unmatched_classes(second_index, first_index)
        )

    neighbour_lists = list(_find_near_duplicates(scenes))
    is_confirmed = [
        any(has_matching_labels(index, neighbour) for neighbour in neighbours)
        for index, neighbours in enumerate(neighbour_lists)
    ]
    paired_count = sum(map(bool, neighbour_lists))
    # Disagreement is weaker evidence where it is frequent, as when objects move in front of a fixed sonar.
    log_odds = math.log((paired_count + 30) / (paired_count - sum(is_confirmed) + 1))
    evidence = []
    for index, neighbours in enumerate(neighbour_lists):
        references = [
            neighbour
            for neighbour in neighbours
            if is_confirmed[neighbour] or alignments[neighbour].log_odds < alignments[index].log_odds
        ]
        if is_confirmed[index] or not references:
            evidence.append(Evidence(-2.0 * is_confirmed[index], ""))
            continue
        reference = references[0]
        differences = []
        if missing_classes := find_unmatched_classes(reference, index):
            differences.append(f"also has {', '.join(missing_classes)}")
        if extra_classes := find_unmatched_classes(index, reference):
            differences.append(f"lacks this frame's {', '.join(extra_classes)}")
        correlation = float(scenes.thumbnails[index] @ scenes.thumbnails[reference])
        weight = 0.5 + (correlation - NEAR_DUPLICATE_CORRELATION) / (1 - NEAR_DUPLICATE_CORRELATION)
        reason = f"its near-duplicate {frames.names[reference]} {' and '.join(differences)}"
        evidence.append(Evidence(log_odds * weight, reason, reference))
    return evidence


def _find_near_duplicates(scenes: SceneGroups) -> Iterator[list[int]]:
    """For each frame, up to `_MAX_NEIGHBOUR_COUNT` near-duplicates by descending correlation."""
    thumbnails = scenes.thumbnails
    for start in range(0, len(thumbnails), _BLOCK_SIZE):
        correlations = thumbnails[start : start + _BLOCK_SIZE] @ thumbnails.T
        correlations.diagonal(start).fill_(-1)
        top_correlations, indices = correlations.topk(min(_MAX_NEIGHBOUR_COUNT, len(thumbnails)), dim=1)
        for neighbour_indices, is_near_duplicate in zip(
            indices, top_correlations > NEAR_DUPLICATE_CORRELATION, strict=True
        ):
            yield neighbour_indices[is_near_duplicate].tolist()
