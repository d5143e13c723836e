"""Pseudo-labels: a teacher's predictions on unlabelled frames, with the uncertain objects ignored."""

import cv2
import numpy as np

from sacup.analysis.class_rules import is_object
from sacup.analysis.instances import find_instances
from sacup.data.frames import IGNORE, Frames
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import group_frame_batches


def find_object_classes(frames: Frames) -> np.ndarray:
    """Return bool (classes,): true for object classes, false for the background and regions such as walls."""
    instances = find_instances(frames)
    return np.array(
        [label > 0 and is_object(frames, label, instances) for label in range(len(frames.classes))]
    )


def sample_frames(frames: Frames, max_pixels: int, seed: int) -> Frames:
    """Return a random sample of `frames` with at most `max_pixels` pixels, or a single frame."""
    order = np.random.default_rng(seed).permutation(len(frames))
    cumulative_pixel_counts = np.prod(frames.sizes, axis=1)[order].cumsum()
    frame_count = max(int(cumulative_pixel_counts.searchsorted(max_pixels, "right")), 1)
    return frames if frame_count == len(frames) else frames.take(sorted(order[:frame_count].tolist()))


def predict_pseudo_labels(
    teacher: Predictor, frames: Frames, is_object_class: np.ndarray, min_confidence: float
) -> Frames:
    """Return `frames` with the teacher's filtered predictions as their masks."""
    masks = {}
    for indices in group_frame_batches(teacher, frames):
        height, width = frames.sizes[indices[0]]
        outputs = teacher.predict_with_confidence(
            frames.images[indices, :height, :width], skip_background=True
        )
        for index, labels, confidence in zip(
            indices, *(output.cpu().numpy() for output in outputs), strict=True
        ):
            masks[index] = filter_prediction(labels, confidence, is_object_class, min_confidence)
    return frames.with_masks([masks[index] for index in range(len(frames))])


def filter_prediction(
    labels: np.ndarray, confidence: np.ndarray, is_object_class: np.ndarray, min_confidence: float
) -> np.ndarray:
    """Assign each connected object its majority class, or `IGNORE` if its score is below `min_confidence`.

    An object's score is the confidence of its majority class's pixels, summed and divided by its area. A
    threshold on single pixels would instead erode every object, because confidence is lowest at the boundary.
    """
    is_foreground = is_object_class.take(labels)
    component_count, components = cv2.connectedComponents(is_foreground.view(np.uint8))
    component_ids = components[is_foreground]
    votes = np.zeros((component_count, len(is_object_class)))
    np.add.at(votes, (component_ids, labels[is_foreground]), confidence[is_foreground].astype(float))
    areas = np.bincount(component_ids, minlength=component_count)
    component_labels = np.where(votes.max(axis=1) >= min_confidence * areas, votes.argmax(axis=1), IGNORE)
    mask = labels.copy()
    mask[is_foreground] = component_labels[component_ids]
    return mask
