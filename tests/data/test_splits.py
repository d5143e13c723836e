import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from sacup.data.arrays import create_frames
from sacup.data.datasets.base import Dataset
from sacup.data.scenes import SceneGroups
from sacup.errors import ConfigError
from sacup.io.cache import Cache
from sacup.sonar.geometry import Fan, ParallelBeams


def create_clips(seed, scene_count=30):
    """Return a dataset of shuffled clips of one to six frames, its scenes and the true scene ids."""
    rng = np.random.default_rng(seed)
    scene_ids = rng.permutation(np.repeat(np.arange(scene_count), rng.integers(1, 7, scene_count)))
    backgrounds = rng.uniform(40, 200, (scene_count, 12, 8)).repeat(10, axis=1).repeat(10, axis=2)
    noise = rng.normal(0, 10, (len(scene_ids), 120, 80))
    images = (backgrounds[scene_ids] + noise).clip(1, 255).astype(np.uint8)
    masks = np.zeros_like(images)
    masks[:, 50:60, 30:40] = (scene_ids % 3 + 1)[:, None, None]
    indices = [*range(len(scene_ids)), 0]  # The last frame is a copy of the first.
    frames = create_frames(images[indices], masks[indices])
    return Dataset(frames, ("",) * len(frames)), SceneGroups.from_frames(frames, Cache()), scene_ids[indices]


@pytest.fixture(scope="module")
def clips():
    return create_clips(0)


@pytest.mark.parametrize("seed", range(3))
def test_scene_split_keeps_clips_together_and_balances_classes(create_group, seed):
    dataset, scenes, scene_ids = create_clips(seed)
    id_pairs = {*zip(scene_ids.tolist(), scenes.groups.tolist(), strict=True)}
    assert len(id_pairs) == scenes.groups.max() + 1 == 30
    splitter = create_group("split")
    folds = [splitter.make_fold(dataset, scenes, fold_index) for fold_index in range(5)]
    assert sorted(index for fold in folds for index in fold.test) == list(range(len(scene_ids)))
    for fold in folds:
        assert sum(len(set(scene_ids[subset])) for subset in (fold.train, fold.val, fold.test)) == 30
        assert fold.count_near_duplicates(scenes) == 0
        assert set(scene_ids[fold.test] % 3) == {0, 1, 2}
        assert len(fold.test) == pytest.approx(len(scene_ids) / 5, abs=3)


def test_random_split_is_60_20_20_and_has_near_duplicates(create_group, clips):
    dataset, scenes, scene_ids = clips
    fold = create_group("split", "split=random").make_fold(dataset, scenes, 0)
    fractions = [len(subset) / len(scene_ids) for subset in vars(fold).values()]
    assert fractions == pytest.approx([0.6, 0.2, 0.2], abs=0.02)
    assert (
        fold.count_near_duplicates(scenes) == np.isin(scene_ids[fold.test], scene_ids[fold.train]).sum() > 0
    )


def test_all_split_trains_on_every_frame(create_group, clips):
    dataset, scenes, scene_ids = clips
    fold = create_group("split", "split=all").make_fold(dataset, scenes, 0)
    assert vars(fold) == {"train": list(range(len(scene_ids))), "val": [], "test": []}


def test_train_fraction_drops_whole_training_scenes(create_group, clips):
    dataset, scenes, scene_ids = clips
    quarter_fold, half_fold, full_fold = (
        create_group("split", f"split.train_fraction={fraction}").make_fold(dataset, scenes, 1)
        for fraction in (0.25, 0.5, 1)
    )
    assert set(quarter_fold.train) < set(half_fold.train) < set(full_fold.train)
    assert (half_fold.val, half_fold.test) == (full_fold.val, full_fold.test)
    assert len(half_fold.train) == pytest.approx(len(full_fold.train) / 2, abs=3)
    assert not set(scene_ids[half_fold.train]) & set(
        scene_ids[sorted(set(full_fold.train) - set(half_fold.train))]
    )


@pytest.mark.parametrize("held_out", [("val", "test"), ("test", "test"), ("val", "val")])
def test_predefined_split_keeps_its_held_out_frames(create_group, clips, held_out):
    dataset, scenes, scene_ids = clips
    subsets = tuple([*held_out, "train", "train", "train"][scene_id % 5] for scene_id in scene_ids)
    fold = create_group("split", "split=given").make_fold(replace(dataset, subsets=subsets), scenes, 0)
    assert fold.test == [index for index, subset in enumerate(subsets) if subset == held_out[1]]
    assert {subsets[index] for index in fold.train} == {"train"}
    assert fold.val
    assert not set(scene_ids[fold.val]) & set(scene_ids[fold.train + fold.test])


@pytest.mark.parametrize(
    ("override", "fold_index", "message"),
    [
        ("split=scene", 5, "from 0 to 4"),
        ("split=all", 1, "from 0 to 0"),
        ("split=given", 0, "train directory"),
        ("split.folds=40", 0, "30 scenes cannot fill 40 folds"),
        ("split.conditions=[calm]", 0, "conditions are: none"),
        ("split.label_selection=coverage", 0, "needs split.label_count"),
    ],
)
def test_impossible_split_reports_the_cause(create_group, clips, override, fold_index, message):
    with pytest.raises(ConfigError, match=message):
        create_group("split", override).make_fold(*clips[:2], fold_index)


def test_split_ignores_directory_path_and_file_creation_order(create_group, clips, tmp_path):
    frames = clips[0].frames
    for subdirectory, stack in (("images", frames.images), ("masks", frames.masks)):
        for root in ("original", "moved"):
            (tmp_path / root / subdirectory).mkdir(parents=True)
        for name, pixels in zip(frames.names, stack.numpy(), strict=True):
            cv2.imwrite(str(tmp_path / "original" / subdirectory / f"{name}.png"), pixels)
        for name in reversed(frames.names):
            shutil.copy(
                tmp_path / "original" / subdirectory / f"{name}.png", tmp_path / "moved" / subdirectory
            )
    digests_and_folds = []
    for root in ("original", "moved"):
        dataset = create_group("data", "data=folder", f"data.root={tmp_path / root}").load(Cache())
        fold = create_group("split").make_fold(dataset, SceneGroups.from_frames(dataset.frames, Cache()), 0)
        digests_and_folds.append((dataset.frames.digest, fold))
    assert digests_and_folds[0] == digests_and_folds[1]


def test_fold_with_too_few_training_frames_raises_config_error(create_group, clips):
    dataset, scenes, _ = clips
    with pytest.raises(ConfigError, match="would train on only"):
        create_group("split").make_fold(dataset, replace(scenes, groups=scenes.groups.clamp(max=6)), 0)


@pytest.mark.parametrize("geometry", [ParallelBeams(), Fan((400, 100), 0, 0.5, 110, 395)])
def test_scene_grouping_ignores_the_fixed_pattern_of_the_sonar(geometry):
    rng = np.random.default_rng(0)
    rows, columns = np.indices((300, 200))
    ranges = np.hypot(rows - 400, columns - 100) if geometry != ParallelBeams() else columns
    pattern = 110 + 80 * np.sin(ranges / 40)
    backgrounds = rng.normal(0, 12, (10, 15, 10)).repeat(2, axis=0).repeat(20, axis=1).repeat(20, axis=2)
    images = (pattern + backgrounds + rng.normal(0, 8, backgrounds.shape)).clip(1, 255).astype(np.uint8)
    frames = create_frames(images * geometry.get_insonified_mask((300, 200)), np.zeros_like(images))
    assert SceneGroups.from_frames(frames, Cache()).groups.tolist() == np.arange(10).repeat(2).tolist()


def test_scene_grouping_joins_roboflow_copies_by_name(clips):
    dataset, _, scene_ids = clips
    distinct_frames = dataset.frames.take(np.unique(scene_ids, return_index=True)[1][:4].tolist())
    names = tuple(f"{stem}_png.rf.{str(index) * 32}" for index, stem in enumerate("abac"))
    scenes = SceneGroups.from_frames(replace(distinct_frames, names=names), Cache())
    assert scenes.groups.tolist() == [0, 1, 0, 2]
