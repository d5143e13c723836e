"""SACuP and SACuP+ on frames with parallel beams."""

import cv2
import numpy as np
import pytest
import torch

from sacup import SACuP, SACuPPlus
from sacup.augmentations.base import FitContext
from sacup.augmentations.crops import CropRequest
from sacup.data.arrays import create_frames
from sacup.data.frames import IGNORE
from sacup.errors import DatasetError
from sacup.seeds import create_generator
from sacup.sonar.geometry import ParallelBeams

SEABED = 1
TARGET = 2
IDENTITY_GAIN = {"gain": {"overall": 1, "by_range": 1, "speckle": 0}}
METHODS = [pytest.param(SACuP(), id="sacup"), pytest.param(SACuPPlus(**IDENTITY_GAIN), id="sacup_plus")]


def create_tiles(directions, seabed_label=0, has_shadows=True):
    """Return speckled tiles with one target each, whose shadow points in the tile's direction."""
    rng = np.random.default_rng(0)
    images = rng.normal(90, 10, (len(directions), 128, 160))
    masks = np.full(images.shape, seabed_label, np.uint8)
    for image, mask, direction in zip(images, masks, directions, strict=True):
        top, left = rng.integers((30, 40), (85, 80))
        image[top : top + 14, left : left + 10] += 110
        mask[top : top + 14, left : left + 10] = TARGET
        if has_shadows:
            image[top : top + 14, left + 10 : left + 36] *= 0.15
        if direction == "left":
            image[:] = image[:, ::-1]
            mask[:] = mask[:, ::-1]
    return create_frames(images.clip(0, 255).astype(np.uint8), masks, ["background", "seabed", "target"])


def measure_side_brightness(image, mask):
    """Yield the mean grey level to the left and right of each target that has free space on both sides."""
    _, _, boxes, _ = cv2.connectedComponentsWithStats((mask == TARGET).view(np.uint8))
    for left, top, width, height, _ in boxes[1:]:
        row_slice = np.s_[max(top - 6, 0) : top + height + 6]
        is_isolated = (mask[row_slice] == TARGET).sum() == (
            mask[row_slice, left : left + width] == TARGET
        ).sum()
        if is_isolated and 14 <= left <= mask.shape[1] - width - 14 and height >= 10:
            centre_rows = image[top + height // 2 - 2 : top + height // 2 + 2]
            yield (
                centre_rows[:, left - 14 : left - 6].mean(),
                centre_rows[:, left + width + 6 :][:, :8].mean(),
            )


@pytest.mark.parametrize("augmentation", METHODS)
def test_objects_are_pasted_on_labelled_seabed(augmentation):
    frames = create_tiles(["right"] * 8, SEABED)
    batch_generator = augmentation.build_generator(frames, FitContext())
    batch = batch_generator.generate_batch(torch.arange(8).repeat(3), create_generator(0))
    assert (batch.objects[..., 0] == TARGET).sum() > 24
    assert batch.masks.unique().tolist() == [SEABED, TARGET]
    assert batch.images[batch.masks == TARGET].float().mean() == pytest.approx(200, abs=15)
    assert any(note.startswith("seabed: ") for note in batch_generator.notes())


@pytest.mark.parametrize("augmentation", METHODS)
@pytest.mark.parametrize("seabed_label", [0, SEABED])
def test_shadows_follow_direction_of_each_frame(augmentation, seabed_label):
    directions = ["left", "right"] * 5
    batch_generator = augmentation.build_generator(create_tiles(directions, seabed_label), FitContext())
    batch = batch_generator.generate_batch(torch.arange(10).repeat(6), create_generator(0))
    contrasts = [
        (left_intensity - right_intensity) * (1 if direction == "right" else -1)
        for image, mask, direction in zip(
            batch.images.numpy(), batch.masks.numpy(), directions * 6, strict=True
        )
        for left_intensity, right_intensity in measure_side_brightness(image, mask)
    ]
    assert len(contrasts) > 25
    assert np.median(contrasts) > 50
    # SACuP leaves the shadow of a removed object, which may lie in front of a pasted one.
    assert min(contrasts) > -25


def test_unknown_direction_disables_shadows_and_rotation_and_adds_note():
    frames = create_tiles(["right"] * 6)
    batch_generator = SACuPPlus(variation={"scale": 1, "turn": 45}, objects=(1, 1)).build_generator(
        frames, FitContext()
    )
    flat_images = torch.full_like(frames.images, 90)
    batch_generator.set_base_frames(
        batch_generator.with_frames(create_frames(flat_images, 0 * frames.masks)).store, [ParallelBeams()] * 6
    )
    batch = batch_generator.generate_with_stages(torch.arange(6).repeat(3), create_generator(0))
    for image, mask, ((_, row, column, _),) in zip(
        batch.stages["objects"], batch.masks, batch.objects, strict=True
    ):
        if 10 < row < 118 and 10 < column < 130:
            assert (mask[row - 7 : row + 7, column - 5 : column + 5] == TARGET).all()
            assert (image[row, column + 14 : column + 28] == 90).all()

    batch_generator = SACuPPlus().build_generator(
        create_tiles(["right"] * 6, has_shadows=False), FitContext()
    )
    assert not any(geometry.has_direction for geometry in batch_generator.geometry)
    assert any("direction" in note for note in batch_generator.notes())


@pytest.mark.parametrize("size", [None, (48, 64)])
def test_new_view_has_no_empty_pixels_and_no_duplicate_objects(size):
    frames = create_tiles(["right"] * 4)
    augmentation = SACuPPlus(view={"pan": 0.9, "zoom": 2}, objects=(0, 0), **IDENTITY_GAIN)
    request = size and CropRequest(size, np.zeros((64, 3)), np.random.default_rng(0).random((64, 3)))
    batch_generator = augmentation.build_generator(frames, FitContext())
    batch = batch_generator.generate_batch(torch.arange(4).repeat(16), create_generator(0), request)
    assert batch.images.min() > 0
    assert max(cv2.connectedComponents(mask.numpy())[0] - 1 for mask in batch.masks) == 1


def test_pasting_leaves_no_halo_and_keeps_seabed_speckle():
    frames = create_tiles(["right"] * 6)
    images = frames.images.clone()
    images[5] = torch.from_numpy(np.random.default_rng(1).normal(170, 19, (128, 160)).clip(0, 255))
    masks = frames.masks.clone()
    masks[5] = 0
    batch_generator = SACuPPlus(view={"zoom": 1}, **IDENTITY_GAIN).fit(images, masks, geometry="right")
    batch = batch_generator.generate_batch(torch.full((24,), 5), create_generator(0))
    object_masks = (batch.masks == TARGET).numpy()
    # The strip from 2 to 4 pixels in front of each object.
    strip_masks = np.roll(object_masks, -4, axis=2) & ~np.roll(object_masks, -2, axis=2) & ~object_masks
    strip_intensities = batch.images.numpy()[strip_masks]
    assert np.median(strip_intensities) == pytest.approx(170, abs=10)
    assert (strip_intensities == 255).mean() < 0.005
    assert np.subtract(*np.percentile(strip_intensities, [84, 50])) > 12


def test_objects_are_not_pasted_on_water_column():
    frames = create_tiles(["right"] * 6)
    images = frames.images.clone()
    images[5, :, :64] = 3
    images[5, :, 64:] = 90
    masks = frames.masks.clone()
    masks[5] = 0
    batch_generator = SACuPPlus(view={"zoom": 1}).fit(images, masks, geometry="right")
    object_masks = batch_generator.generate_batch(torch.full((40,), 5), create_generator(0)).masks == TARGET
    assert object_masks.sum() > 40 * 140
    assert object_masks[:, :, :64].sum() < 0.02 * object_masks.sum()


def test_sacup_plus_without_free_position_raises_dataset_error():
    frames = create_tiles(["right"] * 4, IGNORE)
    with pytest.raises(DatasetError, match=r"nothing can be pasted.*objects=\[0,0\]"):
        SACuPPlus().fit(frames.images, frames.masks, geometry="right")
    assert SACuPPlus(objects=(0, 0)).fit(frames.images, frames.masks).sample(2)[0].any()


def test_sacup_without_free_position_raises_dataset_error():
    masks = np.zeros((2, 64, 64), np.uint8)
    masks[:, 20:30] = 1
    with pytest.raises(DatasetError, match="nothing can be pasted"):
        SACuP().fit(50 + 100 * masks, masks, geometry="up", rules={"1": {"paste": True}})
