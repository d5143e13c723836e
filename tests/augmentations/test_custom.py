import cv2
import numpy as np
import pytest
import torch
from kornia.augmentation import AugmentationSequential, RandomAffine, RandomHorizontalFlip

from sacup.augmentations.base import FitContext
from sacup.augmentations.custom import CustomAugmentation
from sacup.data.arrays import create_frames
from sacup.data.frames import IGNORE
from sacup.errors import ConfigError

KORNIA_CONFIG = """
_target_: sacup.augmentations.custom.CustomAugmentation
name: inverted
transform:
  _target_: kornia.augmentation.AugmentationSequential
  _args_:
    - {_target_: kornia.augmentation.RandomInvert, p: 1.0}
"""


def build_generator(transform):
    masks = 9 * np.random.default_rng(0).integers(2, size=(2, 40, 30), dtype=np.uint8)
    augmentation = CustomAugmentation(name="custom", transform=transform)
    return augmentation.build_generator(create_frames(20 * masks + 5, masks), FitContext())


def test_kornia_pipeline_is_seeded_moves_labels_and_ignores_padding():
    transform = AugmentationSequential(RandomHorizontalFlip(), RandomAffine(30, resample="nearest", p=1))
    batch_generator = build_generator(transform)
    images, masks = batch_generator.sample(8, seed=0)
    assert masks.unique().tolist() == [0, 9, IGNORE]
    assert torch.equal(images, torch.where(masks == IGNORE, 0, 20 * masks + 5))
    assert torch.equal(images, batch_generator.sample(8, seed=0)[0])
    assert not torch.equal(images, batch_generator.sample(8, seed=1)[0])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda images, masks: (images[..., :8], masks[..., :8]), r"shape \(2, 1, 40, 8\)"),
        (lambda images, masks: (images, masks + 20), "label 20"),
    ],
)
def test_invalid_transform_output_raises_config_error(transform, message):
    with pytest.raises(ConfigError, match=message):
        build_generator(transform)


def test_generate_uses_kornia_pipeline_from_config_directory(run_sacup, tmp_path):
    (tmp_path / "conf/augmentation").mkdir(parents=True)
    (tmp_path / "conf/augmentation/inverted.yaml").write_text(KORNIA_CONFIG)
    overrides = ["data.frames=30", "data.size=[96,64]", "count=2", f"output_dir={tmp_path / 'output'}"]
    assert (
        run_sacup("generate", f"--config-dir={tmp_path / 'conf'}", "augmentation=inverted", *overrides) == 0
    )
    assert cv2.imread(str(tmp_path / "output/images/synthetic-000000.png"))[-1, 0].tolist() == [255] * 3
