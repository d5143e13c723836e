from dataclasses import replace

import numpy as np
import pytest
import torch

from sacup.analysis.partition import partition_dataset
from sacup.data.arrays import create_frames
from sacup.data.datasets.base import Dataset
from sacup.data.frames import IGNORE
from sacup.errors import ConfigError, DatasetError
from sacup.io.cache import Cache

SCENE_COUNT = 15
CLIP_LENGTH = 4


@pytest.fixture(scope="module")
def clips():
    """Frames named by their index, in which frame `index` belongs to scene `index // CLIP_LENGTH`."""
    rng = np.random.default_rng(0)
    backgrounds = rng.uniform(40, 200, (SCENE_COUNT, 12, 8)).repeat(10, axis=1).repeat(10, axis=2)
    images = backgrounds.repeat(CLIP_LENGTH, axis=0)
    images = (images + rng.normal(0, 10, images.shape)).clip(1, 255).astype(np.uint8)
    masks = np.zeros_like(images)
    masks[:, 50:60, 30:40] = (np.arange(len(masks)) // CLIP_LENGTH % 3 + 1)[:, None, None]
    return create_frames(images, masks)


def create_dataset(frames, labeled_indices, unlabeled_indices=()):
    dataset = Dataset(frames.take(labeled_indices), ("",) * len(labeled_indices))
    if not unlabeled_indices:
        return dataset
    unlabeled = frames.take(unlabeled_indices)
    unlabeled = unlabeled.with_masks(torch.full_like(unlabeled.masks, IGNORE))
    return replace(dataset, unlabeled=unlabeled, unlabeled_subsets=("",) * len(unlabeled))


def get_scene_ids(names):
    return {int(name) // CLIP_LENGTH for name in names}


@pytest.mark.parametrize("fold_index", range(5))
def test_unlabeled_frames_of_held_out_scenes_are_excluded(create_group, clips, fold_index):
    labeled_indices = list(range(0, 10 * CLIP_LENGTH, CLIP_LENGTH))
    dataset = create_dataset(clips, labeled_indices, sorted(set(range(len(clips))) - set(labeled_indices)))
    partition = partition_dataset(dataset, create_group("split"), fold_index, Cache())
    held_out_names = [dataset.frames.names[index] for index in partition.fold.val + partition.fold.test]
    assert get_scene_ids(partition.unlabeled.names) == set(range(SCENE_COUNT)) - get_scene_ids(held_out_names)
    assert partition.held_out_count == len(held_out_names) * (CLIP_LENGTH - 1)


def test_random_split_excludes_unlabeled_copies_of_held_out_frames(create_group, clips):
    dataset = create_dataset(clips, list(range(20)), list(range(30)))
    partition = partition_dataset(dataset, create_group("split", "split=random"), 0, Cache())
    assert list(map(int, partition.unlabeled.names)) == [*partition.fold.train, *range(20, 30)]


def test_label_budget_sets_unselected_training_masks_to_ignore(create_group, clips):
    dataset = create_dataset(clips, list(range(len(clips))))
    full_partition, large_partition, small_partition = (
        partition_dataset(
            dataset, create_group("split", "split=random", f"split.label_count={count}"), 0, Cache()
        )
        for count in ("null", 12, 5)
    )
    assert len(small_partition.fold.train) == 5
    assert set(small_partition.fold.train) < set(large_partition.fold.train) < set(full_partition.fold.train)
    assert (small_partition.fold.val, small_partition.fold.test) == ([], full_partition.fold.test)
    assert set(map(int, small_partition.unlabeled.names)) == set(full_partition.fold.train) - set(
        small_partition.fold.train
    )
    assert (small_partition.unlabeled.masks == IGNORE).all()
    assert not small_partition.unlabeled.pixel_counts.any()


def test_label_budget_above_training_frame_count_raises_config_error(create_group, clips):
    dataset = create_dataset(clips, list(range(len(clips))))
    with pytest.raises(ConfigError, match="has 36 training frames"):
        partition_dataset(dataset, create_group("split", "split=random", "split.label_count=37"), 0, Cache())


def test_generated_frames_are_never_held_out(create_group, clips):
    dataset = replace(create_dataset(clips, list(range(len(clips)))), generated=True)
    with pytest.raises(DatasetError, match="validate or test"):
        partition_dataset(dataset, create_group("split"), 0, Cache())
    assert len(partition_dataset(dataset, create_group("split", "split=all"), 0, Cache()).fold.train) == len(
        clips
    )
