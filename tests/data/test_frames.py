from dataclasses import replace

import numpy as np
import pytest
import torch

from sacup.data.frames import IGNORE, Frames
from sacup.errors import DatasetError
from sacup.io.cache import Cache
from sacup.sonar.geometry import Fan, ParallelBeams


def create_random_frames(sizes, **metadata):
    rng = np.random.default_rng(len(sizes))
    pairs = [
        (rng.integers(256, size=size, dtype=np.uint8), rng.integers(2, size=size, dtype=np.uint8))
        for size in sizes
    ]
    names = [str(index) for index in range(len(sizes))]
    return Frames.from_reader(names, sizes, pairs.__getitem__, ["background", "object"], **metadata)


def assert_frames_equal(actual, expected):
    assert actual.digest == expected.digest
    for name in ("images", "masks", "pixel_counts"):
        assert torch.equal(getattr(actual, name), getattr(expected, name))


@pytest.mark.parametrize(
    "sizes", [[(96, 96)] * 29 + [(1000, 1000)], [(40, 900), (900, 40)], [(300, 200)] * 3]
)
def test_state_dict_storage_is_proportional_to_pixel_count(sizes, tmp_path):
    frames = create_random_frames(sizes)
    state = Cache(tmp_path).get_or_build("frames", frames.state_dict)
    stored_bytes = sum(path.stat().st_size for path in tmp_path.iterdir())
    assert stored_bytes < 2 * sum(height * width for height, width in sizes) + 20_000
    assert_frames_equal(Frames.from_state_dict(state), frames)


def test_from_reader_supplied_geometry_and_scale_replace_the_fit():
    fan = Fan((30, 10), 0, 1, 0, 28)
    frames = create_random_frames([(30, 20)] * 2, geometry=[fan, None], metres_per_pixel=[0.02, None])
    assert frames.geometry == (fan, ParallelBeams())
    assert Frames.from_state_dict(frames.state_dict()).take([1, 0]).metres_per_pixel == (None, 0.02)


def test_concatenate_pads_to_largest_size_and_take_inverts_it():
    first_frames = create_random_frames([(30, 20)] * 2)
    second_frames = create_random_frames([(10, 50)], metres_per_pixel=[0.1])
    frames = Frames.concatenate([first_frames, second_frames])
    assert frames.images.shape == (3, 30, 50)
    assert (frames.masks[:2, :, 20:] == IGNORE).all()
    assert_frames_equal(frames.take([0, 1]), first_frames)
    assert_frames_equal(frames.take([2]), second_frames)


def test_concatenate_different_classes_raises_dataset_error():
    frames = create_random_frames([(8, 8)])
    with pytest.raises(DatasetError, match="boat"):
        Frames.concatenate([frames, replace(frames, classes=("background", "boat"))])


def test_with_masks_updates_counts_and_hashes():
    frames = create_random_frames([(30, 20), (10, 50)])
    relabelled_frames = frames.with_masks(torch.ones_like(frames.masks))
    assert relabelled_frames.pixel_counts.tolist() == [[0, 600], [0, 500]]
    assert (relabelled_frames.masks[1, 10:] == IGNORE).all()
    assert relabelled_frames.digest != frames.digest
    assert_frames_equal(relabelled_frames.with_masks([mask for _, mask in frames]), frames)
