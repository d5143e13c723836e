"""The closest pipeline to each augmentation in kornia and AlbumentationsX, as their documentation uses them.

Each peer is a function of the batch size that starts from stored uint8 frames, as sacup does.
"""

import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from kornia import augmentation as kornia

from sacup.analysis.instances import find_instances
from sacup.data.frames import IGNORE, Frames

type Peer = Callable[[int], Any]


def create_kornia_peers(frames: Frames, device: torch.device) -> dict[str, Peer]:
    all_images = frames.images.to(device)
    all_masks = frames.masks.to(device)
    transplant = kornia.RandomTransplantation(p=1, excluded_labels=[0, IGNORE])
    affine = kornia.AugmentationSequential(
        kornia.RandomHorizontalFlip(),
        kornia.RandomAffine(15, (0.03, 0.03), (0.8, 1.2), resample="nearest", p=1),
        data_keys=["input", "mask"],
    )
    # kornia erases one patch where CutOut has 150, and its CutMix does not accept masks.
    erase = kornia.RandomErasing((0.25, 0.25), p=1)
    cutmix = kornia.RandomCutMixV2(cut_size=(0.25, 0.25), p=1, data_keys=["input"], use_correct_lambda=True)
    photometric = kornia.AugmentationSequential(
        kornia.RandomContrast((0.77, 1.3), p=1), kornia.RandomGaussianNoise(std=0.03, p=0.5)
    )

    def sample_batch(batch_size: int) -> tuple[torch.Tensor, torch.Tensor]:
        indices = torch.randint(len(frames), (batch_size,), device=device)
        images = all_images.index_select(0, indices)[:, None].float().div_(255)
        return images, all_masks.index_select(0, indices)

    def apply_affine(batch_size: int) -> Any:
        images, masks = sample_batch(batch_size)
        return affine(images, masks[:, None].float())

    def apply_full_pipeline(batch_size: int) -> Any:
        images, masks = apply_affine(batch_size)
        images, masks = transplant(images, masks[:, 0].byte())
        return photometric(images), masks

    return {
        "sacup_plus": apply_full_pipeline,
        "sacup": lambda batch_size: transplant(*sample_batch(batch_size)),
        "ta": apply_affine,
        "cutout": lambda batch_size: erase(sample_batch(batch_size)[0]),
        "cutmix": lambda batch_size: cutmix(sample_batch(batch_size)[0]),
    }


def create_albumentations_peers(frames: Frames) -> dict[str, Peer]:
    """Return no peers if AlbumentationsX is not installed. It is AGPL, so it is never a dependency."""
    if not find_spec("albumentations"):
        return {}
    os.environ |= dict.fromkeys(
        ("ALBUMENTATIONS_OFFLINE", "ALBUMENTATIONS_NO_TELEMETRY", "NO_ALBUMENTATIONS_UPDATE"), "1"
    )
    import albumentations as alb

    rng = np.random.default_rng(0)
    objects = [
        {
            "image": instance.crop_array(frames[instance.frame][0], 0)[..., None],
            "mask": instance.shape.view(np.uint8),
            "semantic_mask": instance.shape * np.uint8(instance.label),
        }
        for instance in find_instances(frames)
    ]

    def sample_frame() -> dict[str, np.ndarray]:
        image, mask = frames[rng.integers(len(frames))]
        return {"image": np.ascontiguousarray(image)[..., None], "mask": np.ascontiguousarray(mask)}

    def sample_objects(max_count: int) -> list[Any]:
        return [objects[index] for index in rng.integers(len(objects), size=rng.integers(1, max_count + 1))]

    def sample_quarter_frame() -> list[Any]:
        frame = sample_frame()
        window = np.s_[: len(frame["mask"]) // 2, : frame["mask"].shape[1] // 2]
        mask = frame["mask"][window]
        return [{"image": frame["image"][window], "mask": np.ones_like(mask), "semantic_mask": mask}]

    def create_peer(*transforms: Any, sample_donors: Callable[[], list[Any]] | None = None) -> Peer:
        pipeline = alb.Compose(list(transforms), telemetry=False)

        def augment_frame() -> Any:
            metadata = {"copy_paste_metadata": sample_donors()} if sample_donors else {}
            return pipeline(**sample_frame(), **metadata)

        return lambda batch_size: [augment_frame() for _ in range(batch_size)]

    patch_size = (min(frames.sizes[0]) // 20,) * 2
    geometric = (
        alb.HorizontalFlip(),
        alb.Affine((0.8, 1.2), (-0.03, 0.03), rotate=(-15, 15), interpolation=0, p=1),
    )
    paste = alb.CopyAndPaste(blend_mode="gaussian", p=1)
    photometric = alb.RandomBrightnessContrast(p=1), alb.MultiplicativeNoise(elementwise=True, p=0.5)
    return {
        "sacup_plus": create_peer(*geometric, paste, *photometric, sample_donors=partial(sample_objects, 5)),
        "sacup": create_peer(paste, sample_donors=partial(sample_objects, 3)),
        "ta": create_peer(*geometric),
        "cutout": create_peer(alb.CoarseDropout((150, 150), patch_size, patch_size, p=1)),
        "cutmix": create_peer(alb.CopyAndPaste(p=1), sample_donors=sample_quarter_frame),
    }
