"""The raster images of an inspection: examples of each class, and frames with suspect labels."""

from collections import defaultdict

import cv2
import numpy as np

from sacup import visualization
from sacup.analysis.instances import Instance
from sacup.analysis.label_errors import LabelIssue
from sacup.data.frames import Frames
from sacup.results.document import EmbeddedImage
from sacup.results.inspection import Inspection

_EXAMPLES_PER_CLASS = 4
_EXAMPLE_SIDE = 180
_MIN_CROP_SIDE = 48
_CROP_TO_OBJECT_RATIO = 2
_THUMBNAIL_SIDE = 300


def render_class_examples(inspection: Inspection) -> list[EmbeddedImage]:
    """Render, for each class that is labelled, a row of crops around its objects in different scenes."""
    frames = inspection.frames
    largest_instances: dict[int, dict[int, Instance]] = defaultdict(dict)  # by label, then by frame
    for instance in sorted(inspection.instances, key=lambda instance: instance.area):
        largest_instances[instance.label][instance.frame] = instance
    images = []
    for label, instances in sorted(largest_instances.items()):
        # Ordering by area samples the whole size range. The extreme deciles are often label errors.
        candidates = sorted(instances.values(), key=lambda instance: instance.area)
        if len(candidates) >= 10 * _EXAMPLES_PER_CLASS:
            candidates = candidates[len(candidates) // 10 : -len(candidates) // 10]
        scene_ids = [inspection.scene_ids[instance.frame] for instance in candidates]
        examples = [
            candidates[index] for index in visualization.select_example_frames(scene_ids, _EXAMPLES_PER_CLASS)
        ]
        crops = [_render_crop(frames, instance) for instance in examples]
        crops += [np.zeros_like(crops[0])] * (_EXAMPLES_PER_CLASS - len(crops))
        grid = visualization.make_grid(
            [crops], names=[[frames.names[instance.frame] for instance in examples]]
        )
        figure = visualization.add_footer(grid, classes=frames.classes, labels=[label])
        caption = f"{frames.classes[label]}. Objects: {inspection.object_counts[:, label].sum():,}."
        images.append(EmbeddedImage.from_array(caption, figure))
    return images


def render_label_issue(frames: Frames, issue: LabelIssue, rank: int) -> EmbeddedImage:
    image, mask = create_thumbnail(frames, issue.frame)
    panels = [image, visualization.overlay_mask(image, mask, stretch=False)]
    captions = [frames.names[issue.frame], "labels"]
    frame_indices = [issue.frame]
    if issue.related_frame is not None:
        panels.append(
            visualization.overlay_mask(*create_thumbnail(frames, issue.related_frame), stretch=False)
        )
        captions.append(frames.names[issue.related_frame])
        frame_indices.append(issue.related_frame)
    labels = np.flatnonzero(frames.pixel_counts.numpy()[frame_indices].any(axis=0)).tolist()
    grid = visualization.make_grid([panels], names=[captions])
    figure = visualization.add_footer(grid, classes=frames.classes, labels=labels)
    return EmbeddedImage.from_array(f"{rank}. {frames.names[issue.frame]}: {issue.reason}", figure)


def create_thumbnail(frames: Frames, index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a resized, contrast-stretched frame and its resized mask."""
    image, mask = _resize_pair(*frames[index], _THUMBNAIL_SIDE)
    return visualization.stretch_contrast(image), mask


def _render_crop(frames: Frames, instance: Instance) -> np.ndarray:
    """Render a square crop around `instance`, clamped to the frame, with only its class outlined."""
    image, mask = frames[instance.frame]
    side = max(_CROP_TO_OBJECT_RATIO * max(instance.shape.shape), _MIN_CROP_SIDE)
    start_indices = [
        max(min(centre - side // 2, size - side), 0)
        for centre, size in zip(instance.centre, image.shape, strict=True)
    ]
    window = tuple(slice(start, start + side) for start in start_indices)
    class_mask = np.where(mask[window] == instance.label, mask[window], 0)
    crop, class_mask = _resize_pair(visualization.stretch_contrast(image)[window], class_mask, _EXAMPLE_SIDE)
    overlay = visualization.overlay_mask(crop, class_mask, stretch=False)
    return np.pad(overlay, [(0, _EXAMPLE_SIDE - crop.shape[0]), (0, _EXAMPLE_SIDE - crop.shape[1]), (0, 0)])


def _resize_pair(image: np.ndarray, mask: np.ndarray, longest_side: int) -> tuple[np.ndarray, np.ndarray]:
    target_size = [max(1, round(side * longest_side / max(image.shape))) for side in image.shape[::-1]]
    return (
        cv2.resize(image, target_size, interpolation=cv2.INTER_AREA),
        cv2.resize(mask, target_size, interpolation=cv2.INTER_NEAREST_EXACT),
    )
