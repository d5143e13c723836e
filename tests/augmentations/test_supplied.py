from collections import Counter

import numpy as np
import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.data.datasets.base import SuppliedFrames
from sacup.data.frames import IGNORE, Frames
from sacup.errors import ConfigError, DatasetError
from sacup.seeds import create_generator

SMALL_SIZE = (8, 12)
LARGE_SIZE = (16, 16)


def create_numbered_frames(sizes, conditions=None):
    """Frame i is named i, and all its pixels are i + 1."""

    def read_frame(index):
        return np.full(sizes[index], index + 1, np.uint8), np.eye(*sizes[index], dtype=np.uint8) * 2

    names = list(map(str, range(len(sizes))))
    return Frames.from_reader(names, sizes, read_frame, ["background", "a", "b"], conditions)


@pytest.fixture(scope="module")
def build_generator(create_group):
    augmentation = create_group("augmentation", "augmentation=supplied")

    def build_supplied(real_frames, synthetic_frames, sources=None):
        supplied = synthetic_frames and SuppliedFrames(
            synthetic_frames, sources or ((),) * len(synthetic_frames)
        )
        return augmentation.build_generator(real_frames, FitContext(supplied=supplied))

    return build_supplied


@pytest.mark.parametrize(("count", "expected_use_counts"), [(7, {1}), (20, {1}), (50, {2, 3})])
def test_sample_uses_frames_evenly(build_generator, count, expected_use_counts):
    batch_generator = build_generator(
        create_numbered_frames([(500, 500)] * 3), create_numbered_frames([SMALL_SIZE] * 20)
    )
    images, _ = batch_generator.sample(count, seed=0)
    assert set(Counter(images[:, 0, 0].tolist()).values()) == expected_use_counts
    assert torch.equal(images, batch_generator.sample(count, seed=0)[0])
    assert not torch.equal(images, batch_generator.sample(count, seed=1)[0])


def test_samples_have_condition_and_size_of_base_frame(build_generator):
    conditions = ["pool", "pool", "sea"]
    real_frames = create_numbered_frames([SMALL_SIZE, LARGE_SIZE, SMALL_SIZE], conditions)
    batch_generator = build_generator(
        real_frames, create_numbered_frames([LARGE_SIZE, SMALL_SIZE, LARGE_SIZE], conditions)
    )
    batch = batch_generator.generate_batch(torch.arange(3).repeat(5), create_generator(0))
    assert batch.images[:, 0, 0].tolist() == [2, 1, 3] * 5
    assert torch.equal(batch.masks[:3] == IGNORE, real_frames.masks == IGNORE)
    assert batch.masks.unique().tolist() == [0, 2, IGNORE]


def test_frames_generated_from_held_out_frames_are_never_used(build_generator):
    sources = (("0", "held-out"), ("1", "0"), ("held-out",))
    batch_generator = build_generator(
        create_numbered_frames([SMALL_SIZE] * 2), create_numbered_frames([SMALL_SIZE] * 3), sources
    )
    unplanned_arguments = (torch.zeros(30, dtype=torch.long), create_generator(0))
    for arguments in (*batch_generator.plan_batches(30, 0), unplanned_arguments):
        batch = batch_generator.generate_batch(*arguments)
        assert batch.images.unique().tolist() == [2]
        assert batch.sources.unique(dim=0).tolist() == [[1, 0]]


def test_no_usable_frame_raises_error(build_generator):
    real_frames = create_numbered_frames([SMALL_SIZE], ["sea"])
    with pytest.raises(ConfigError, match=r"data\.synthetic"):
        build_generator(real_frames, None)
    with pytest.raises(DatasetError, match="same data, split and fold"):
        build_generator(real_frames, create_numbered_frames([SMALL_SIZE]), (("held-out",),))
    with pytest.raises(DatasetError, match="condition sea"):
        build_generator(real_frames, create_numbered_frames([SMALL_SIZE], ["pool"]))
