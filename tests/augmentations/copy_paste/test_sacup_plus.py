import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from sacup import SACuPPlus
from sacup.analysis.label_errors import LabelIssue
from sacup.augmentations.base import FitContext
from sacup.augmentations.copy_paste import sacup_plus
from sacup.augmentations.copy_paste.databank import DataBank
from sacup.augmentations.crops import CropRequest
from sacup.data.arrays import create_frames
from sacup.data.frames import IGNORE
from sacup.errors import DatasetError
from sacup.io.cache import Cache
from sacup.seeds import create_generator
from sacup.sonar.geometry import Fan

IDENTITY_VIEW = {"view": {"pan": 0, "orbit": 0, "advance": 0, "zoom": 1, "mirror": 0}}
IDENTITY_GAIN = {"gain": {"overall": 1, "by_range": 1, "speckle": 0}}
NO_JITTER = {"variation": {"turn": 0, "scale": 1, "stretch": 1, "echo": 1}}
ONE_EXACT_COPY = IDENTITY_VIEW | IDENTITY_GAIN | NO_JITTER | {"objects": (1, 1)}
EMPTY_FRAME_INDICES = torch.ones(24, dtype=torch.long)


def generate_batch(frames, frame_indices=None, seed=0, **settings):
    frame_indices = torch.arange(len(frames)) if frame_indices is None else frame_indices
    batch_generator = SACuPPlus(**settings).build_generator(frames, FitContext())
    return batch_generator.generate_batch(frame_indices, create_generator(seed))


def create_block_frames(block_grey=160):
    """Return a block on a background of 60 with its shadow above it, and an empty background of 120."""
    images = np.stack([np.full((256, 256), grey, np.uint8) for grey in (60, 120)])
    masks = np.zeros_like(images)
    images[0, 130:146, 120:136] = block_grey
    masks[0, 130:146, 120:136] = 1
    images[0, 90:130, 120:136] = 15
    return create_frames(images, masks, geometry="up")


def compute_object_weights(frames):
    bank = DataBank.from_frames(frames, Cache(), with_shadows=True)
    return sacup_plus.compute_object_weights(frames, bank, Cache())


def test_library_matches_config(create_group):
    frames = create_block_frames()
    batch_generator = SACuPPlus(objects=(2, 2), view={"pan": 0}).fit(
        frames.images, frames.masks, geometry="up"
    )
    overrides = ("augmentation=sacup_plus", "augmentation.objects=[2,2]", "augmentation.view.pan=0")
    expected = (
        create_group("augmentation", *overrides).build_generator(frames, FitContext()).sample(4, seed=1)
    )
    assert all(map(torch.equal, batch_generator.sample(4, seed=1), expected, strict=True))


def test_all_stages_disabled_returns_real_frames(frames):
    batch = generate_batch(frames, **IDENTITY_VIEW, **IDENTITY_GAIN, objects=(0, 0))
    assert torch.equal(batch.images, frames.images)
    assert torch.equal(batch.masks, frames.masks)


@pytest.mark.parametrize("seed", range(3))
def test_new_view_stays_inside_fan_and_covers_most_of_it(frames, seed):
    batch = generate_batch(frames, seed=seed)
    outside_mask = torch.from_numpy(~frames.get_insonified_mask(0, -3))
    assert not batch.images[:, outside_mask].any()
    assert not batch.masks[:, outside_mask].any()
    assert (batch.images > 0).sum() > 0.7 * (frames.images > 0).sum()


def test_new_view_of_fan_never_repeats_recorded_pixels():
    fan = Fan(apex=(250.0, 128.0), heading=0.0, aperture=math.radians(60), near=60.0, far=240.0)
    rows, columns = np.indices((256, 256), np.uint8) * fan.get_insonified_mask((256, 256))
    masks = np.stack([columns > 128] * 2).astype(np.uint8)
    frames = replace(create_frames(np.stack([rows, columns]), masks), geometry=(fan, fan))
    view = {"pan": 0.5, "advance": 0.4, "zoom": 1, "mirror": 0}
    row_views, column_views = (
        generate_batch(
            frames, torch.full((16,), index), view=view, objects=(0, 0), **IDENTITY_GAIN
        ).images.int()
        for index in (0, 1)
    )
    # A reflection would reverse the order of the source coordinates, and with it the shadows.
    for differences, views in (
        (row_views.diff(dim=1), row_views),
        (column_views.mT.diff(dim=1), column_views.mT),
    ):
        assert differences[(views[:, 1:] > 0) & (views[:, :-1] > 0)].min() >= 0


@pytest.mark.parametrize(("adjust_brightness", "echo", "shadow"), [(True, 220, 30), (False, 160, 30)])
def test_echo_keeps_excess_and_shadow_keeps_ratio(adjust_brightness, echo, shadow):
    settings = ONE_EXACT_COPY | {"adjust_brightness": adjust_brightness}
    batch = generate_batch(create_block_frames(), EMPTY_FRAME_INDICES, **settings)
    is_interior = ((batch.objects[:, 0, 1:3] > 40) & (batch.objects[:, 0, 1:3] < 215)).all(dim=1)
    assert is_interior.sum() > 20
    for index in is_interior.nonzero()[:, 0]:
        image = batch.images[index]
        row, column = batch.objects[index, 0, 1:3]
        assert (batch.masks[index] == 1).sum() == 16 * 16
        assert int(image[row, column]) == pytest.approx(echo, abs=5)
        assert int(image[row - 30, column]) == pytest.approx(shadow, abs=5)
        assert image[row + 40, column] == 120


def test_bright_object_on_brighter_background_does_not_saturate():
    frames = create_block_frames(block_grey=230)
    frames.images[0, 130:146, 120:128] = 200
    batch = generate_batch(frames, EMPTY_FRAME_INDICES, **ONE_EXACT_COPY | {"variation": {"echo": 2}})
    assert (batch.images[batch.masks == 1] == 255).float().mean() < 0.5
    assert batch.images[batch.masks == 0].max() < 150


def test_disabling_shadows_keeps_masks():
    with_shadows, without_shadows = (
        generate_batch(create_block_frames(), EMPTY_FRAME_INDICES, **ONE_EXACT_COPY, shadow=shadow)
        for shadow in (True, False)
    )
    assert torch.equal(with_shadows.masks, without_shadows.masks)
    rows, columns = without_shadows.objects[:, 0, 1:3].T
    assert (without_shadows.images[torch.arange(len(rows)), rows - 30, columns] == 120).all()


@pytest.mark.parametrize("pixel_aspect", [1, 1.5])
def test_pasted_object_faces_sonar(pixel_aspect):
    fan = Fan((250.0, 200.0), 0.0, math.radians(130), near=0.0, far=210.0, pixel_aspect=pixel_aspect)
    images = np.stack([fan.get_insonified_mask((256, 400)) * np.uint8(60)] * 2)
    masks = np.zeros_like(images)
    images[0, 110:140, 197:204] = 200
    masks[0, 110:140, 197:204] = 1
    frames = replace(create_frames(images, masks), geometry=(fan, fan))
    batch = generate_batch(frames, EMPTY_FRAME_INDICES, **ONE_EXACT_COPY)
    bearings = []
    for mask in batch.masks[(batch.masks == 1).sum(dim=(1, 2)) > 190]:
        points = (mask == 1).nonzero().double()
        range_vector = points.mean(dim=0) - torch.tensor(fan.apex)
        major_axis = torch.linalg.eigh(points.T.cov()).eigenvectors[:, 1]
        assert abs(major_axis @ range_vector) / range_vector.norm() > math.cos(math.radians(5))
        bearings.append(abs(math.degrees(math.atan2(range_vector[1], -range_vector[0]))))
    assert max(bearings) > 25


def test_pasting_keeps_view_gain_and_real_objects(frames):
    without_objects, with_objects = (generate_batch(frames, objects=(count, count)) for count in (0, 6))
    real_masks = without_objects.masks > 0
    assert torch.equal(with_objects.masks[real_masks], without_objects.masks[real_masks])
    assert torch.equal(with_objects.images[real_masks], without_objects.images[real_masks])
    assert (with_objects.objects[..., 0] > 0).sum() > 1.5 * len(frames)
    for mask, real_mask, objects in zip(with_objects.masks, real_masks, with_objects.objects, strict=True):
        assert set(mask[~real_mask].tolist()) - {0} == set(objects[:, 0].tolist()) - {0}


def test_crops_setting_repeats_each_scene_in_different_windows(frames):
    request = CropRequest(
        (32, 32), np.ones((7, len(frames.classes))), np.random.default_rng(0).random((7, 3))
    )
    batch_generator = SACuPPlus(crops=3).build_generator(frames, FitContext())
    batch = batch_generator.generate_batch(torch.arange(7), create_generator(0), request)
    assert batch.sources[:, 0].tolist() == [0, 0, 0, 3, 3, 3, 6]
    assert torch.equal(batch.objects[0], batch.objects[2])
    assert len(batch.images.unique(dim=0)) == 7


def test_regions_only_generates_new_views_and_note():
    masks = np.zeros((3, 64, 64), np.uint8)
    masks[:, 20:40] = 1
    batch_generator = SACuPPlus(**IDENTITY_GAIN).fit(50 + 100 * masks, masks)
    images, labels = batch_generator.sample(6, seed=0)
    assert torch.equal(images, 50 + 100 * labels)
    assert len(labels.unique(dim=0)) > 1
    assert "no object is added" in batch_generator.notes()[-1]


def test_regions_only_with_view_and_gain_disabled_raises():
    masks = np.zeros((3, 64, 64), np.uint8)
    masks[:, 20:40] = 1
    view = {"pan": 0, "orbit": 0, "advance": 0, "zoom": 1, "mirror": 0}
    with pytest.raises(DatasetError, match="can add nothing"):
        SACuPPlus(view=view, **IDENTITY_GAIN).fit(50 + 100 * masks, masks)


def test_frames_without_labels_raise_dataset_error(frames):
    with pytest.raises(DatasetError, match="no labelled pixels"):
        SACuPPlus().fit(frames.images, 0 * frames.masks)


def test_weights_equalise_classes_and_scale_scenes_by_square_root():
    images = np.random.default_rng(0).integers(40, 90, (3, 64, 64), dtype=np.uint8)[[0] * 9 + [1, 2]]
    masks = np.zeros_like(images)
    masks[:, 28:36, 28:36] = np.array([1] * 10 + [2])[:, None, None]
    weights = compute_object_weights(create_frames(images, masks))
    assert [weights[:9].sum(), weights[9], weights[10]] == pytest.approx([0.75, 0.25, 1])


def test_suspect_frame_has_nonzero_weight_only_if_class_has_no_other(monkeypatch):
    masks = np.zeros((3, 64, 64), np.uint8)
    masks[:, 28:36, 28:36] = np.array([1, 1, 2])[:, None, None]
    issues = [LabelIssue(frame_index, 9, "", None) for frame_index in (1, 2)]
    monkeypatch.setattr(sacup_plus, "rank_label_issues", lambda *_: issues)
    assert compute_object_weights(create_frames(50 + 50 * masks, masks)).tolist() == [1, 0, 1]


def test_ignored_surround_stays_ignored(frames):
    surround_mask = torch.from_numpy(~frames.get_insonified_mask(0, -3)).expand_as(frames.masks)
    batch = generate_batch(frames.with_masks(frames.masks.masked_fill(surround_mask, IGNORE)))
    assert torch.equal(batch.masks == IGNORE, surround_mask)


def test_white_surround_is_preserved_and_never_warped_into_fan(frames):
    surround_mask = torch.from_numpy(~frames.get_insonified_mask(0)).expand_as(frames.masks)
    images = frames.images.clamp(max=200).masked_fill(surround_mask, 255)
    masks = frames.masks.masked_fill(torch.from_numpy(~frames.get_insonified_mask(0, 2)), 0)
    batch = generate_batch(replace(frames, images=images, masks=masks), objects=(0, 0), **IDENTITY_GAIN)
    assert torch.equal(batch.images == 255, surround_mask)


def test_with_frames_preserves_ignored_pixels():
    frames = create_block_frames()
    masks = torch.zeros_like(frames.masks)
    masks[:, :, 128:] = IGNORE
    batch_generator = SACuPPlus(**IDENTITY_VIEW, **IDENTITY_GAIN).build_generator(frames, FitContext())
    batch = batch_generator.with_frames(frames.with_masks(masks)).generate_batch(
        EMPTY_FRAME_INDICES, create_generator(0)
    )
    assert (batch.masks[:, :, 128:] == IGNORE).all()
    assert (batch.images[:, :, 128:] == 120).all()
    assert (batch.masks == 1).flatten(1).any(dim=1).sum() > 20
