"""The methods that use a GAN."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from sacup import SACuP
from sacup.augmentations.base import FitContext
from sacup.augmentations.generative.pix2pix import PoseJitterConfig
from sacup.augmentations.inpainting.pix2pix import Pix2PixInpainter, sample_holes
from sacup.errors import DatasetError
from sacup.io.cache import Cache
from sacup.seeds import create_generator

SMALL_GAN = ("augmentation.gan.steps=2", "augmentation.gan.width=4")


@pytest.fixture(scope="module")
def train_frames(frames):
    return replace(frames.take(range(8)), conditions=("low", "high") * 4)


def get_cache_mtimes(cache_directory, prefix):
    return {path.name: path.stat().st_mtime_ns for path in cache_directory.glob(f"{prefix}-*.pt")}


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_inpainter_changes_only_holes_and_ignores_their_content(create_group, train_frames, recipe):
    augmentation = create_group("augmentation", "augmentation=sacup", f"recipe={recipe}", *SMALL_GAN)
    inpainter = Pix2PixInpainter(train_frames, augmentation.gan, FitContext())
    image = train_frames[0][0][:75, :51]
    insonified_mask = train_frames.get_insonified_mask(0)[:75, :51]
    hole_mask = np.zeros_like(insonified_mask)
    hole_mask[20:40, :35] = True
    inpainted, inpainted_from_white = (
        inpainter(source, hole_mask, insonified_mask, np.random.default_rng(0))
        for source in (image, image | hole_mask * np.uint8(255))
    )
    assert np.array_equal(inpainted[~hole_mask], image[~hole_mask])
    assert np.array_equal(inpainted, inpainted_from_white)
    assert inpainted[hole_mask].mean() < 200


def test_holes_cover_only_insonified_background(train_frames):
    rng = np.random.default_rng(0)
    areas = []
    for index, (_, mask) in enumerate(train_frames):
        insonified_mask = train_frames.get_insonified_mask(index)
        hole_mask = sample_holes(mask, insonified_mask, train_frames[index - 1][1], rng)
        assert not mask[hole_mask].any()
        assert insonified_mask[hole_mask].all()
        areas.append(hole_mask.sum())
    assert np.median(areas) > 50


def test_ablations_reuse_cached_inpainter(create_group, train_frames, tmp_path):
    mtimes = []
    for setting in ("shadow=true", "shadow=false", "keep_regions=true"):
        overrides = ("augmentation=sacup", "recipe=paper", f"augmentation.{setting}", *SMALL_GAN)
        create_group("augmentation", *overrides).build_generator(train_frames, FitContext(Cache(tmp_path)))
        mtimes.append(get_cache_mtimes(tmp_path, "inpainter"))
    assert len(mtimes[0]) == 1
    assert mtimes[0] == mtimes[1] == mtimes[2]


def test_library_accepts_gan_settings(train_frames):
    (pix2pix_images, pix2pix_masks), (quick_images, quick_masks) = (
        SACuP(inpaint=inpaint, gan={"steps": 2, "width": 4})
        .fit(train_frames.images, train_frames.masks)
        .sample(8, seed=0)
        for inpaint in ("pix2pix", "quick")
    )
    assert not torch.equal(pix2pix_images, quick_images)
    assert torch.equal(pix2pix_masks, quick_masks)


def test_each_condition_has_separate_model(create_group, train_frames, tmp_path):
    overrides = ("augmentation=pix2pix", "augmentation.gan.guided=false", "augmentation.pool=1", *SMALL_GAN)
    augmentation = create_group("augmentation", *overrides)
    context = FitContext(Cache(tmp_path))
    images = train_frames.images.clone()
    images[0::2] //= 4
    attenuated_frames = replace(train_frames, images=images)
    batch = augmentation.build_generator(attenuated_frames, context).generate_batch(
        torch.arange(8), create_generator(0)
    )
    assert batch.images[0::2].float().mean() < 0.5 * batch.images[1::2].float().mean()

    mtimes = get_cache_mtimes(tmp_path, "pix2pix")
    augmentation.build_generator(attenuated_frames.take(range(1, 8, 2)), context)
    assert len(mtimes) == 2
    assert get_cache_mtimes(tmp_path, "pix2pix") == mtimes


@pytest.mark.parametrize("method", ["pix2pix", "sim2real"])
def test_samples_are_black_and_unlabelled_outside_fan(create_group, train_frames, method):
    augmentation = create_group("augmentation", f"augmentation={method}", *SMALL_GAN)
    batch_generator = augmentation.build_generator(train_frames, FitContext())
    batch = batch_generator.generate_batch(torch.arange(8), create_generator(0))
    outside_masks = torch.from_numpy(
        ~np.stack([train_frames.get_insonified_mask(index) for index in range(8)])
    )
    assert not batch.images[outside_masks].any()
    assert not batch.masks[outside_masks].any()
    assert not torch.equal(batch.masks, train_frames.masks)
    for mask, objects in zip(batch.masks, batch.objects, strict=True):
        assert {0, *objects[:, 0].tolist()} == set(mask.unique().tolist())


@pytest.mark.parametrize("seed", range(10))
def test_jittered_objects_stay_complete_disjoint_and_insonified(seed):
    mask = np.zeros((60, 60), np.uint8)
    mask[:8] = 3
    mask[20:32, 20:36] = 9
    mask[40:50, 30:40] = 1
    insonified_mask = np.ones((60, 60), bool)
    insonified_mask[:, :10] = False
    settings = PoseJitterConfig(rotation=90, scale=(1, 1), shift=0.3)
    jittered_mask = settings.jitter_objects(mask, insonified_mask, [3], np.random.default_rng(seed))
    assert set(np.unique(jittered_mask)) == {0, 1, 3, 9}
    assert np.array_equal(jittered_mask == 3, (mask == 3) & insonified_mask)
    assert not jittered_mask[~insonified_mask].any()
    assert not np.array_equal(jittered_mask == 9, mask == 9)
    for label in (1, 9):
        assert (jittered_mask == label).sum() == pytest.approx((mask == label).sum(), rel=0.1)


@pytest.mark.parametrize("method", ["pix2pix", "sim2real"])
def test_frames_without_objects_raise_dataset_error(create_group, train_frames, method):
    augmentation = create_group("augmentation", f"augmentation={method}", *SMALL_GAN)
    with pytest.raises(DatasetError, match="no labelled object"):
        augmentation.build_generator(train_frames.with_masks(0 * train_frames.masks), FitContext())


def test_generate_runs_with_lee_recipe(run_sacup, tmp_path):
    overrides = ("data.frames=30", "data.size=[96,64]", "count=3", f"output_dir={tmp_path}", *SMALL_GAN)
    assert run_sacup("generate", "augmentation=pix2pix", "recipe=lee", "augmentation.pool=1", *overrides) == 0
    provenance_lines = next(tmp_path.rglob("provenance.jsonl")).read_text().splitlines()
    assert len(provenance_lines) == 3
    assert any(json.loads(line)["objects"] for line in provenance_lines)
