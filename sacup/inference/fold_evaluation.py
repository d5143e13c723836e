"""A fold's validation and test scores, with a confidence interval, the nearest-mask baseline and figures."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import Tensor

from sacup import metrics, visualization
from sacup.analysis.partition import Partition
from sacup.data.frames import IGNORE, Frames
from sacup.data.scenes import SceneGroups
from sacup.data.splits import Fold
from sacup.inference.predictor import Predictor
from sacup.inference.scoring import FrameScorer, score_frames
from sacup.models.segmenter import Segmenter
from sacup.progress import MetricLogger
from sacup.seeds import create_generator

_EXAMPLE_COUNT = 6
_MAX_WORST_WIDTH = 720
_RESAMPLE_COUNT = 2000


def score_segmenter(segmenter: Segmenter, frames: Frames, device: torch.device) -> dict[str, Any]:
    confusions = score_frames(Predictor([segmenter], device), frames, objects=False).confusions
    return metrics.compute_scores(confusions.sum(dim=0), frames.classes)


def evaluate_fold(
    predictor: Predictor,
    scorer: FrameScorer,
    frames: Frames,
    partition: Partition,
    directory: Path,
    logger: MetricLogger,
    step: int,
) -> dict[str, Any]:
    """Return a result's `test` and `nearest_mask` sections. `scorer` has scored the test `frames`."""
    scene_ids = partition.scenes.groups[partition.fold.test]
    test_scores = scorer.summarize() | {
        "miou_interval": compute_miou_interval(scorer.confusions, scene_ids),
        "worst": write_test_figures(
            predictor, scorer.frames, scorer.confusions, scene_ids, directory, logger, step
        ),
    }
    nearest_mask_scores = score_nearest_masks(frames, partition.scenes, partition.fold)
    logger.log_scalars("test", step, {"nearest_mask_miou": nearest_mask_scores["miou"]})
    return {"test": test_scores, "nearest_mask": nearest_mask_scores}


def compute_miou_interval(confusions: Tensor, scene_ids: Tensor) -> list[float] | None:
    """Return a 95% bootstrap interval from per-frame confusions (N, C, C), or None for a single frame.

    Whole scenes are resampled, because their frames are not independent; frames, if there is one scene.
    """
    group_ids = scene_ids.unique(return_inverse=True)[1]
    group_ids = group_ids if group_ids.any() else torch.arange(len(confusions))
    group_count = int(group_ids.max()) + 1
    if group_count < 2:
        return None
    intersections = confusions.diagonal(dim1=1, dim2=2)
    unions = confusions.sum(dim=1) + confusions.sum(dim=2) - intersections
    sampled_indices = torch.randint(
        group_count, (_RESAMPLE_COUNT, group_count), generator=create_generator(0, "interval")
    )
    weights = (
        torch.zeros_like(sampled_indices)
        .scatter_add_(1, sampled_indices, torch.ones_like(sampled_indices))[:, group_ids]
        .double()
    )
    mious = (100 * (weights @ intersections.double()) / (weights @ unions.double())).nanmean(dim=1)
    return mious.nan_to_num().quantile(mious.new_tensor([0.025, 0.975])).tolist()


def score_nearest_masks(frames: Frames, scenes: SceneGroups, fold: Fold) -> dict[str, Any]:
    """Return the test scores of the baseline that predicts the most similar training frame's mask."""
    total_confusion = torch.zeros(len(frames.classes), len(frames.classes), dtype=torch.long)
    for index, nearest_index in zip(
        fold.test, scenes.find_nearest(fold.test, fold.train)[1].tolist(), strict=True
    ):
        mask = cv2.resize(
            frames[nearest_index][1], frames.sizes[index][::-1], interpolation=cv2.INTER_NEAREST_EXACT
        )
        prediction = torch.from_numpy(mask * (mask != IGNORE))
        total_confusion += metrics.compute_confusion(
            prediction, torch.from_numpy(frames[index][1]), len(frames.classes)
        )
    return metrics.compute_scores(total_confusion, frames.classes)


def write_test_figures(
    predictor: Predictor,
    frames: Frames,
    confusions: Tensor,
    scene_ids: Tensor,
    directory: Path,
    logger: MetricLogger,
    step: int,
) -> list[dict[str, Any]]:
    """Write and log the figures of the test `frames`, and return the `worst` entries of the result."""

    def predict_frame(index: int) -> tuple[np.ndarray, ...]:
        image, mask = frames[index]
        return image, mask, predictor.predict_labels(torch.from_numpy(image)[None])[0].cpu().numpy()

    classes = frames.classes
    indices = visualization.select_example_frames(scene_ids, _EXAMPLE_COUNT, frames.pixel_counts)
    examples = [predict_frame(index) for index in indices]
    images, masks, predictions = zip(*examples, strict=True)
    names = [frames.names[index] for index in indices]
    contact_sheet = visualization.make_contact_sheet(
        images, masks, classes=classes, names=names, predictions=predictions
    )
    visualization.save_image(directory / "pictures/predictions.png", contact_sheet)
    logger.log_predictions(step, examples, classes)
    confusion_image = _plot_confusion(confusions.sum(dim=0).numpy(), classes)
    visualization.save_image(directory / "pictures/confusion.png", confusion_image)
    logger.log_image("test", step, "confusion", confusion_image)

    mious = [metrics.compute_scores(confusion, classes)["miou"] for confusion in confusions]
    worst_frames = []
    for rank, index in enumerate(np.argsort(mious, kind="stable")[:_EXAMPLE_COUNT].tolist()):
        image, mask, prediction = predict_frame(index)
        name = frames.names[index]
        layers = {"labels": mask, "prediction": prediction}
        comparison_image = visualization.make_comparison_row(
            image, layers, classes=classes, name=name, max_width=_MAX_WORST_WIDTH
        )
        worst_frames.append({"frame": name, "miou": mious[index], "picture": f"pictures/worst-{rank}.jpg"})
        visualization.save_image(directory / f"pictures/worst-{rank}.jpg", comparison_image)
    return worst_frames


def _plot_confusion(matrix: np.ndarray, classes: tuple[str, ...]) -> np.ndarray:
    percentages = 100 * matrix / matrix.sum(axis=1, keepdims=True).clip(min=1)
    side = min(3.5 + 0.35 * len(classes), 20)
    canvas = FigureCanvasAgg(Figure(figsize=(side, side), layout="constrained"))
    axes = canvas.figure.subplots()
    axes.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    names = [name[:24] for name in classes]
    axes.set_xticks(range(len(classes)), names, rotation=90, parse_math=False)
    axes.set_yticks(range(len(classes)), names, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="Labelled", title="Percent of each class's pixels")
    for row, column in np.argwhere(percentages >= 0.5).tolist():
        value = percentages[row, column]
        axes.text(column, row, f"{value:.0f}", ha="center", va="center", color="w" if value > 50 else "k")
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
