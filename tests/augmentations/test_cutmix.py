import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.data.arrays import create_frames
from sacup.errors import DatasetError
from sacup.seeds import create_generator


def test_quarter_of_frame_comes_from_another_frame_with_labels(create_group):
    masks = torch.arange(5, dtype=torch.uint8)[:, None, None].repeat(1, 48, 32)
    augmentation = create_group("augmentation", "augmentation=cutmix")
    batch_generator = augmentation.build_generator(create_frames(9 * masks, masks), FitContext())
    batch = batch_generator.generate_batch(torch.arange(200) % 5, create_generator(0))
    base_mask, donor_mask = (batch.masks == sources[:, None, None] for sources in batch.sources.T)
    assert (donor_mask.sum(dim=(1, 2)) == 24 * 16).all()
    assert (base_mask ^ donor_mask).all()
    assert donor_mask.any(dim=0)[3:-3, 3:-3].all()
    assert torch.equal(batch.images, 9 * batch.masks)


def test_single_frame_raises_dataset_error(create_group, frames):
    with pytest.raises(DatasetError, match="two training frames"):
        create_group("augmentation", "augmentation=cutmix").build_generator(frames.take([0]), FitContext())
