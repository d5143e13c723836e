import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.data.arrays import create_frames


def sample_cutout(create_group, size, *overrides):
    ones = torch.ones(1, *size, dtype=torch.uint8)
    augmentation = create_group("augmentation", "augmentation=cutout", *overrides)
    return augmentation.build_generator(create_frames(ones, ones), FitContext()).sample(8, seed=0)


@pytest.mark.parametrize("size", [(480, 320), (120, 80), (275, 800)])
def test_patches_cover_quarter_minus_overlap_and_keep_labels(create_group, size):
    images, masks = sample_cutout(create_group, size)
    assert (images == 0).float().mean() == pytest.approx(1 - (1 - 0.25 / 150) ** 150, abs=0.01)
    assert (masks == 1).all()


def test_patch_is_16_pixels_square_at_papers_frame_size(create_group):
    images, _ = sample_cutout(
        create_group, (480, 320), "augmentation.patches=1", f"augmentation.area={0.25 / 150}"
    )
    for axis in (1, 2):
        assert ((images == 0).any(dim=axis).sum(dim=1) == 16).all()
