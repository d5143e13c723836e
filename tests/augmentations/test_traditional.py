import cv2
import numpy as np
import pytest
import torch

from sacup.augmentations.base import FitContext
from sacup.augmentations.frame_store import FrameStore, decode_labels, unpack_pixels
from sacup.augmentations.upload import upload_records
from sacup.data.arrays import create_frames
from sacup.data.frames import IGNORE
from sacup.seeds import create_generator

IDENTITY_OVERRIDES = ("augmentation.rotation=0", "augmentation.scale=[1,1]", "augmentation.shift=0")


@pytest.mark.parametrize("seed", range(5))
def test_warp_matches_opencv(seed):
    rng = np.random.default_rng(seed)
    images, masks = rng.integers(250, size=(2, 3, 70, 45), dtype=np.uint8)
    matrices = np.eye(3) + rng.normal(0, [0.3, 0.3, 8], (3, 3, 3))
    store = FrameStore.from_arrays(zip(images, masks, strict=True), [(70, 45)] * 3, torch.device("cpu"))
    pixels, frame_offsets = store.locate_frames(np.arange(3))
    warp = store.plan_warp(frame_offsets, matrices, np.zeros((3, 2), int), (70, 45))
    canvas = unpack_pixels(store.read_warped(pixels, *upload_records(store.device, warp)))
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    for planes, warped, border in ((images, canvas.images, 0), (masks, decode_labels(canvas.labels), IGNORE)):
        for index in range(3):
            xy_matrix = matrices[index][[1, 0]][:, [1, 0, 2]]
            expected = cv2.warpAffine(planes[index], xy_matrix, (45, 70), flags=flags, borderValue=border)
            assert (warped[index].numpy() == expected).mean() > 0.995


def test_transforms_span_papers_ranges(create_group):
    sizes = np.tile([480, 320], (4000, 1))
    augmentation = create_group("augmentation", "augmentation=ta")
    matrices = augmentation.sample_transforms(sizes, 0 * sizes, np.random.default_rng(0))
    determinants = np.linalg.det(matrices)
    for values, expected_range in (
        (np.degrees(np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])), (-15, 15)),
        (np.sqrt(np.abs(determinants)), (0.8, 1.2)),
        (matrices[:, :2, 2] / sizes, (-0.03, 0.03)),
    ):
        assert (values.min(), values.max()) == pytest.approx(expected_range, rel=0.01)
    assert (determinants < 0).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(("flip", "axes"), [(0, []), (1, [2])])
def test_identity_and_flip_are_exact(create_group, frames, flip, axes):
    augmentation = create_group(
        "augmentation", "augmentation=ta", *IDENTITY_OVERRIDES, f"augmentation.flip={flip}"
    )
    batch_generator = augmentation.build_generator(frames, FitContext())
    batch = batch_generator.generate_batch(torch.arange(len(frames)), create_generator(0))
    assert torch.equal(batch.images, frames.images.flip(axes))
    assert torch.equal(batch.masks, frames.masks.flip(axes))


def test_labels_align_with_pixels_and_padding_is_ignored(create_group):
    masks = 9 * np.random.default_rng(0).integers(2, size=(2, 40, 30), dtype=np.uint8)
    augmentation = create_group("augmentation", "augmentation=ta")
    batch_generator = augmentation.build_generator(create_frames(20 * masks + 5, masks), FitContext())
    images, masks = batch_generator.sample(16, seed=0)
    assert masks.unique().tolist() == [0, 9, IGNORE]
    assert torch.equal(images, torch.where(masks == IGNORE, 0, 20 * masks + 5))
