"""Division of labelled frames into training, validation and test subsets."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from sacup.config import BaseConfig
from sacup.data.datasets.base import Dataset
from sacup.data.scenes import NEAR_DUPLICATE_CORRELATION, SceneGroups
from sacup.errors import ConfigError
from sacup.seeds import derive_seed

_RESTART_COUNT = 8
_PASS_COUNT = 3


@dataclass(frozen=True)
class Fold:
    """Frame indices of each subset, ascending."""

    train: list[int]
    val: list[int]
    test: list[int]

    def count_near_duplicates(self, scenes: SceneGroups) -> int:
        """Count the test frames that have a near-duplicate among the training frames."""
        if not self.test:
            return 0
        correlations, _ = scenes.find_nearest(self.test, self.train)
        return int((correlations > NEAR_DUPLICATE_CORRELATION).sum())


class Splitter(BaseConfig):
    """The settings in `conf/split`."""

    name: str
    unit: Literal["scene", "frame"]
    """The group of frames that is never divided between subsets."""
    folds: int = Field(ge=3)
    seed: int
    train_fraction: float = Field(gt=0, le=1)
    conditions: list[str] | None
    label_count: int | None = Field(ge=2)
    label_selection: Literal["random", "coverage"]

    @model_validator(mode="after")
    def _check_label_budget(self) -> Self:
        if self.label_count is not None and self.train_fraction != 1:
            raise ValueError("split.label_count and split.train_fraction both set a label budget: use one")
        if self.label_count is None and self.label_selection != "random":
            raise ValueError(f"split.label_selection={self.label_selection} needs split.label_count")
        return self

    @abstractmethod
    def _divide_frames(self, dataset: Dataset, groups: np.ndarray, fold_index: int) -> list[np.ndarray]:
        """Return the frame indices of the training, validation and test subsets."""

    def count_folds(self, dataset: Dataset) -> int:
        return self.folds

    def make_fold(self, dataset: Dataset, scenes: SceneGroups, fold: int) -> Fold:
        """Divide the frames. `label_count` is applied afterwards, by `partition_dataset`."""
        if not 0 <= fold < (fold_count := self.count_folds(dataset)):
            raise ConfigError(
                f"fold={fold} does not exist. The folds of split={self.name} run from 0 to {fold_count - 1}."
            )
        groups = scenes.groups.numpy() if self.unit == "scene" else np.arange(len(dataset.frames))
        train, val, test = self._divide_frames(dataset, groups, fold)
        if self.conditions is not None:
            train = self._filter_by_condition(dataset, train)
            val = self._filter_by_condition(dataset, val) if len(val) else val
        return Fold(self._subsample_units(dataset, groups, train).tolist(), val.tolist(), test.tolist())

    def _assign_folds(self, dataset: Dataset, groups: np.ndarray, frame_indices: np.ndarray) -> np.ndarray:
        """Return a fold index for each of `frame_indices`."""
        units, unit_indices = np.unique(groups[frame_indices], return_inverse=True)
        if len(units) < self.folds:
            raise ConfigError(
                f"{len(frame_indices)} frames in {len(units)} {self.unit}s cannot fill {self.folds} folds. "
                "Add data, lower split.folds (at least 3), use split=random if near-duplicates may be tested "
                "on, or use split=all to train without a test score."
            )
        rng = np.random.default_rng(derive_seed(self.seed, "folds"))
        if self.unit == "frame":
            return rng.permutation(len(frame_indices)) % self.folds
        strata = self._encode_strata(dataset)
        unit_counts = np.zeros((len(units), strata.shape[1]))
        np.add.at(unit_counts, unit_indices, strata[frame_indices])
        return _balance_folds(unit_counts, self.folds, rng)[unit_indices]

    def _encode_strata(self, dataset: Dataset) -> np.ndarray:
        """Return (N, S) indicators: a constant, the presence of each class, and each condition."""
        frames = dataset.frames
        conditions = np.array(frames.conditions)[:, None] == np.unique(frames.conditions)
        # Under a label budget, labels that will be withheld must not influence the folds.
        classes = [frames.pixel_counts.numpy()[:, 1:] > 0] if self.label_count is None else []
        return np.hstack([np.ones((len(frames), 1)), *classes, conditions])

    def _filter_by_condition(self, dataset: Dataset, frame_indices: np.ndarray) -> np.ndarray:
        if not self.conditions or set(self.conditions) - set(dataset.frames.conditions):
            condition_names = ", ".join(sorted(set(dataset.frames.conditions) - {""})) or "none"
            raise ConfigError(
                f"split.conditions={self.conditions}, but the data's conditions are: {condition_names}."
            )
        is_selected = np.isin(np.array(dataset.frames.conditions)[frame_indices], self.conditions)
        if not is_selected.any():
            raise ConfigError(f"split.conditions={self.conditions} leaves this fold without frames.")
        return frame_indices[is_selected]

    def _subsample_units(self, dataset: Dataset, groups: np.ndarray, train_indices: np.ndarray) -> np.ndarray:
        """Keep whole units, about `train_fraction` of the frames. Smaller fractions give nested subsets."""
        if self.train_fraction == 1:
            return train_indices
        units, unit_indices, unit_sizes = np.unique(
            groups[train_indices], return_inverse=True, return_counts=True
        )
        has_class = np.zeros((len(units), len(dataset.frames.classes)), bool)
        np.logical_or.at(has_class, unit_indices, dataset.frames.pixel_counts.numpy()[train_indices] > 0)
        order = np.random.default_rng(derive_seed(self.seed, "fraction")).permutation(len(units))
        # The first unit of each class takes priority, so that a small fraction does not lose a class.
        has_priority = np.isin(np.arange(len(units)), has_class[order].argmax(axis=0))
        order = np.concatenate([order[has_priority], order[~has_priority]])
        unit_count = (
            np.abs(unit_sizes[order].cumsum() - self.train_fraction * len(train_indices)).argmin() + 1
        )
        return train_indices[np.isin(unit_indices, order[:unit_count])]


class KFoldSplitter(Splitter):
    """Tests on `fold`, validates on the next fold and trains on the rest."""

    def _divide_frames(self, dataset: Dataset, groups: np.ndarray, fold_index: int) -> list[np.ndarray]:
        offsets = (self._assign_folds(dataset, groups, np.arange(len(groups))) - fold_index) % self.folds
        is_training = offsets > 1
        if is_training.mean() < (self.folds - 2) / self.folds / 2:
            raise ConfigError(
                f"fold={fold_index} would train on only {is_training.sum()} of {len(groups)} frames, "
                f"because one scene has {np.bincount(groups).max()} of them. Choose another fold, exclude "
                "frames of that scene with data.exclude (`sacup inspect` shows it), or use split=random."
            )
        return [np.flatnonzero(subset) for subset in (is_training, offsets == 1, offsets == 0)]


class PredefinedSplitter(Splitter):
    """The predefined split. A single held-out subset becomes `test`, and a training fold `val`."""

    def count_folds(self, dataset: Dataset) -> int:
        return 1 if {"val", "test"} <= set(dataset.subsets) else self.folds

    def _divide_frames(self, dataset: Dataset, groups: np.ndarray, fold_index: int) -> list[np.ndarray]:
        subsets = np.array(dataset.subsets)
        train, val, test = (np.flatnonzero(subsets == name) for name in ("train", "val", "test"))
        if not len(train) or not len(val) + len(test):
            raise ConfigError(
                "split=given needs data with a train directory and a val or test directory. Use split=scene."
            )
        if len(val) and len(test):
            return [train, val, test]
        is_validation = self._assign_folds(dataset, groups, train) == fold_index
        return [train[~is_validation], train[is_validation], np.concatenate([val, test])]


class TrainOnlySplitter(Splitter):
    """Trains on every labelled frame, with no validation or test subset."""

    folds: Literal[1]

    def _divide_frames(self, dataset: Dataset, groups: np.ndarray, fold_index: int) -> list[np.ndarray]:
        return [np.arange(len(groups)), np.arange(0), np.arange(0)]


def _balance_folds(unit_counts: np.ndarray, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Assign units to folds, minimising the squared imbalance of each column of `unit_counts`."""
    fractions = unit_counts / unit_counts.sum(axis=0).clip(min=1)
    # The frame count has half the weight of all columns together.
    fractions[:, 0] *= np.sqrt(fractions.shape[1] / 2)
    solutions = []
    for _ in range(_RESTART_COUNT):
        order = np.argsort(-np.linalg.norm(fractions, axis=1) * rng.uniform(0.5, 1, len(fractions)))
        assignment = np.full(len(fractions), -1)
        fold_totals = np.zeros((fold_count, fractions.shape[1]))
        for unit_index in np.tile(order, _PASS_COUNT):
            if assignment[unit_index] >= 0:
                fold_totals[assignment[unit_index]] -= fractions[unit_index]
            assignment[unit_index] = (fold_totals @ fractions[unit_index]).argmin()
            fold_totals[assignment[unit_index]] += fractions[unit_index]
        solutions.append((np.square(fold_totals).sum(), assignment))
    return min(solutions, key=lambda solution: solution[0])[1]
