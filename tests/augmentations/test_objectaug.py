import numpy as np
import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.data.arrays import create_frames
from sacup.errors import DatasetError
from sacup.seeds import create_generator
from sacup.sonar.geometry import SAFE_INSET


@pytest.fixture
def build_generator(create_group):
    def build_objectaug(frames, *settings):
        overrides = [f"augmentation.{setting}" for setting in settings]
        augmentation = create_group("augmentation", "augmentation=objectaug", *overrides)
        return augmentation.build_generator(frames, FitContext())

    return build_objectaug


def test_identity_transform_restores_objects(build_generator, frames):
    batch_generator = build_generator(frames, "rotation=0", "scale=[1,1]", "shift=0", "flip=0")
    batch = batch_generator.generate_batch(torch.arange(len(frames)), create_generator(0))
    insonified_mask = torch.from_numpy(frames.get_insonified_mask(0, SAFE_INSET))
    assert torch.equal(batch.masks[:, insonified_mask], frames.masks[:, insonified_mask])
    assert torch.equal(batch.images[batch.masks > 0], frames.images[batch.masks > 0])


def test_objects_move_within_fan_and_regions_are_unchanged(build_generator, frames):
    batch = build_generator(frames, "shift=0.1").generate_batch(
        torch.arange(len(frames)), create_generator(0)
    )
    overlaps = {
        name: (batch.masks[frames.masks == label] == label).float().mean()
        for label, name in enumerate(frames.classes)
    }
    assert overlaps["wall"] > 0.95
    assert 0.1 < overlaps["tire"] < 0.7
    outside_mask = torch.from_numpy(~frames.get_insonified_mask(0, inset=-SAFE_INSET))
    assert not batch.images[:, outside_mask].any()
    assert not batch.masks[:, outside_mask].any()


def test_overlapping_objects_match_labels_and_leave_no_residual_pixels(build_generator):
    masks = np.zeros((2, 64, 64), np.uint8)
    masks[0, 20:40, 22:30] = 1
    masks[0, 20:40, 31:39] = 2
    batch_generator = build_generator(create_frames(200 - 70 * masks, masks), "shift=0.1")
    for frame_indices in ([0, 1] * 20, [1]):
        batch = batch_generator.generate_batch(torch.tensor(frame_indices), create_generator(0))
        assert torch.equal(batch.images, 200 - 70 * batch.masks)
        assert batch.masks.flatten(1).any(dim=1).tolist() == [index == 0 for index in frame_indices]


def test_scaling_covers_whole_object(build_generator):
    masks = np.zeros((1, 96, 96), np.uint8)
    masks[0, 40:60, 42:52] = 1
    batch_generator = build_generator(create_frames(masks + 90, masks), "scale=[2,2]", "rotation=180")
    assert batch_generator.sample(30, seed=0)[1].sum(dim=(1, 2)).numpy() == pytest.approx(800, rel=0.03)


def test_frames_without_objects_raise_dataset_error(build_generator, frames):
    with pytest.raises(DatasetError, match="no object"):
        build_generator(create_frames(frames.images, 0 * frames.masks))
