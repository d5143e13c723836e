"""The record of a run's data: a digest of the data set, and the names and hashes of the fold's frames."""

from typing import Any

from sacup.data.datasets.base import Dataset
from sacup.data.scenes import SceneGroups
from sacup.data.splits import Fold, Splitter
from sacup.io.cache import hash_values


def hash_dataset(dataset: Dataset) -> str:
    frames = dataset.frames
    supplied = dataset.supplied and (dataset.supplied.frames.digest, dataset.supplied.sources)
    return hash_values(
        frames.digest, frames.names, frames.classes, dataset.subsets, dataset.white_level, supplied
    )


def describe_fold(dataset: Dataset, splitter: Splitter, scenes: SceneGroups, fold: Fold) -> dict[str, Any]:
    frames = dataset.frames
    subsets = {"train": fold.train, "val": fold.val, "test": fold.test}
    names = {subset: [frames.names[index] for index in indices] for subset, indices in subsets.items()}
    image_hashes = dataset.compute_image_hashes()
    fold_count = splitter.count_folds(dataset)
    duplicate_count = fold.count_near_duplicates(scenes) if fold.test else 0
    return {
        "classes": frames.classes,
        "data_digest": hash_dataset(dataset),
        "split": {**names, "twins": duplicate_count, "fold_count": fold_count},
        "image_hashes": {
            subset: [image_hashes[index] for index in subsets[subset]] for subset in ("train", "val")
        },
    }
