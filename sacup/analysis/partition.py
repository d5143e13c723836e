"""The frames that a run may use: one fold, its label budget, and the unlabelled frames that cannot leak."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch

from sacup.analysis import frame_selection
from sacup.analysis.tile_trimming import MIN_TILE_ROWS, TileTrimmer
from sacup.data.datasets.base import Dataset
from sacup.data.frames import IGNORE, Frames
from sacup.data.scenes import SceneGroups
from sacup.data.splits import Fold, PredefinedSplitter, Splitter
from sacup.errors import ConfigError
from sacup.io.cache import Cache, make_cache_key
from sacup.seeds import derive_seed


@dataclass(frozen=True)
class Partition:
    frames: Frames
    """`Dataset.frames`, in which side-scan tiles lack the rows that they share with held-out tiles."""
    fold: Fold
    """Indices into `frames`. A label budget leaves `label_count` in `train` and none in `val`."""
    scenes: SceneGroups
    """Of `Dataset.frames`."""
    unlabeled: Frames | None
    """The unlabelled frames that training may use. Their masks are all `IGNORE`."""
    held_out_count: int = 0
    """The number of unlabelled frames excluded to prevent leakage from validation or test frames."""


def partition_dataset(dataset: Dataset, splitter: Splitter, fold_index: int, cache: Cache) -> Partition:
    scenes = SceneGroups.from_frames(dataset.frames, cache)
    unlabeled_stacks = []
    held_out_count = 0
    if dataset.unlabeled is None:
        fold = splitter.make_fold(dataset, scenes, fold_index)
    else:
        fold, is_held_out = _split_with_unlabeled(dataset, scenes, splitter, fold_index, cache)
        trimmer = TileTrimmer(dataset.tile_extents, dataset.frames, fold.val + fold.test)
        unlabeled, indices = trimmer.trim_frames(dataset.unlabeled, np.flatnonzero(~is_held_out).tolist())
        held_out_count = len(unlabeled) - len(indices)
        if indices:
            unlabeled_stacks.append(unlabeled.take(indices))
    frames, fold = _trim_labeled_tiles(dataset, fold)
    if fold.val or fold.test:
        dataset.require_ground_truth("validate or test a model")
    if splitter.label_count is not None:
        labeled_indices = _select_budget(dataset, fold.train, splitter, cache)
        if unselected_indices := sorted(set(fold.train) - set(labeled_indices)):
            unselected_frames = frames.take(unselected_indices)
            unlabeled_stacks.append(
                unselected_frames.with_masks(torch.full_like(unselected_frames.masks, IGNORE))
            )
        fold = Fold(labeled_indices, [], fold.test)
    return Partition(
        frames,
        fold,
        scenes,
        Frames.concatenate(unlabeled_stacks) if unlabeled_stacks else None,
        held_out_count,
    )


def _trim_labeled_tiles(dataset: Dataset, fold: Fold) -> tuple[Frames, Fold]:
    """Trim training tiles against validation and test tiles, and validation tiles against test tiles."""
    frames = dataset.frames
    frames, train_indices = TileTrimmer(dataset.tile_extents, frames, fold.val + fold.test).trim_frames(
        frames, fold.train
    )
    frames, val_indices = TileTrimmer(dataset.tile_extents, frames, fold.test).trim_frames(frames, fold.val)
    if not train_indices:
        raise ConfigError(
            f"No training tile of this fold has {MIN_TILE_ROWS} rows outside the validation and test tiles. "
            "Label more tiles, or use split=all to train without a test score."
        )
    return frames, Fold(train_indices, val_indices, fold.test)


def limit_partition(partition: Partition, max_count: int | None) -> Partition:
    """Keep at most `max_count` evenly spaced frames of each subset, and of the unlabelled frames."""
    if max_count is None:
        return partition

    def subsample_indices(indices: list[int]) -> list[int]:
        return indices[:: math.ceil(len(indices) / max_count) or 1]

    unlabeled = partition.unlabeled
    if unlabeled:
        unlabeled = unlabeled.take(subsample_indices(list(range(len(unlabeled)))))
    fold = Fold(*map(subsample_indices, vars(partition.fold).values()))
    return replace(partition, fold=fold, unlabeled=unlabeled)


def _split_with_unlabeled(
    dataset: Dataset, scenes: SceneGroups, splitter: Splitter, fold_index: int, cache: Cache
) -> tuple[Fold, np.ndarray]:
    """Return the fold, and for each unlabelled frame whether it is held out."""
    assert dataset.unlabeled is not None
    if splitter.unit == "scene":
        # Unlabelled frames link labelled frames of one scene that are too far apart to correlate.
        groups = SceneGroups.from_frames(
            Frames.concatenate([dataset.frames, dataset.unlabeled]), cache
        ).groups
        try:
            fold = splitter.make_fold(
                dataset, replace(scenes, groups=groups[: len(dataset.frames)]), fold_index
            )
        except ConfigError:
            # A continuous recording is one scene. Its labelled frames can still be split by their own scenes.
            fold = splitter.make_fold(dataset, scenes, fold_index)
        unit_ids = groups.numpy()
    else:
        fold = splitter.make_fold(dataset, scenes, fold_index)
        unlabeled_hashes = Dataset(dataset.unlabeled, ()).compute_image_hashes()
        unit_ids = np.array(dataset.compute_image_hashes() + unlabeled_hashes)
    is_held_out = np.isin(unit_ids[len(dataset.frames) :], unit_ids[fold.val + fold.test])
    if isinstance(splitter, PredefinedSplitter):
        is_held_out |= np.isin(dataset.unlabeled_subsets, ("val", "test"))
    if splitter.conditions is not None:
        is_held_out |= ~np.isin(dataset.unlabeled.conditions, splitter.conditions)
    return fold, is_held_out


def _select_budget(dataset: Dataset, train_indices: list[int], splitter: Splitter, cache: Cache) -> list[int]:
    """Select `label_count` training frames from their pixels alone. Budgets are nested."""
    label_count = splitter.label_count
    assert label_count is not None
    if label_count > len(train_indices):
        raise ConfigError(
            f"split.label_count={label_count}, but the fold has {len(train_indices)} training frames."
        )
    if splitter.label_selection == "random":
        rng = np.random.default_rng(derive_seed(splitter.seed, "label budget"))
        subset_indices = rng.permutation(len(train_indices))[:label_count].tolist()
    else:
        # A frame's features do not depend on other frames, so all folds share one cache entry.
        images = (image for image, _ in dataset.frames)
        features = cache.get_or_build(
            make_cache_key("features", frame_selection.FEATURE_VERSION, dataset.compute_image_hashes()),
            lambda: {"features": frame_selection.extract_features(images, torch.device("cpu"))},
        )["features"]
        embeddings = frame_selection.standardize_features(features[train_indices])
        subset_indices = frame_selection.select_by_coverage(embeddings, label_count)
    return sorted(train_indices[subset_index] for subset_index in subset_indices)
