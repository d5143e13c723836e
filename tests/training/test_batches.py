from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sacup import SACuP
from sacup.augmentations.base import FitContext
from sacup.augmentations.upload import upload_arrays
from sacup.data.arrays import create_frames
from sacup.data.frames import IGNORE
from sacup.training.batches import BatchSource
from sacup.training.config import MixConfig

CPU = torch.device("cpu")
META = torch.device("meta")


class DeviceOperationCounter(TorchDispatchMode):
    """Counts the uploads to the meta device and its kernels. A copy from it to the host raises an error."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        inputs, outputs = (
            [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]
            for values in (args, result)
        )
        if any(tensor.is_meta for tensor in outputs) and not function.is_view:
            host_inputs = [tensor for tensor in inputs if not tensor.is_meta and tensor.ndim]
            if not host_inputs:
                self.counts["kernels"] += 1
            else:
                self.counts["uploads" if (kwargs or {}).get("non_blocking") else "blocking uploads"] += 1
                self.counts["bytes"] += sum(tensor.nbytes for tensor in host_inputs)
        return result


@pytest.fixture(scope="module")
def create_source(create_group, frames):
    hundred_frames = frames.take([index % len(frames) for index in range(100)])
    batch_generator = SACuP().build_generator(hundred_frames, FitContext())

    def create_batch_source(*overrides, real=1, synthetic=1):
        mix = MixConfig(real=real, synthetic=synthetic)
        return BatchSource(hundred_frames, batch_generator, mix, create_group("recipe", *overrides), 0, CPU)

    return create_batch_source


def list_epoch_images(source, epoch):
    steps = range(epoch * source.epoch_steps, (epoch + 1) * source.epoch_steps)
    return sorted(image.numpy().tobytes() for step in steps for image in source.get_batch(step)[0])


def create_real_source(frames, recipe):
    return BatchSource(frames, None, MixConfig(real=1, synthetic=0), recipe, 0, CPU)


def test_fixed_set_of_half_the_frames_has_exactly_50_samples(create_source, frames):
    source = create_source("recipe=paper", synthetic=0.5)
    real_images = {image.tobytes() for image, _ in frames}
    images = list_epoch_images(source, 0)
    assert len(images) == 150
    assert len(set(images) - real_images) == 50
    assert images == list_epoch_images(source, 1)


def test_fresh_samples_differ_between_epochs(create_source):
    source = create_source("recipe=paper", "recipe.fresh=true", real=0)
    assert len(set(list_epoch_images(source, 0)) & set(list_epoch_images(source, 1))) < 5


def test_real_crops_are_unmodified_windows(create_source, frames):
    images, _ = create_source("recipe.crop=32", "recipe.batch=8", synthetic=0).get_batch(0)
    windows = frames.images.unfold(1, 32, 1).unfold(2, 32, 1)
    assert images.shape == (8, 32, 32)
    assert all((windows[..., 16, :] == image[16]).all(dim=-1).any() for image in images)


def test_batch_depends_only_on_step_and_final_phase_uses_whole_frames(create_source):
    overrides = ("recipe.steps=100", "recipe.batch=32", "recipe.wide_finish=0.3")
    source, other_source = (create_source(*overrides) for _ in range(2))
    other_source.get_batch(3)
    assert all(map(torch.equal, source.get_batch(7), other_source.get_batch(7), strict=True))
    assert source.get_batch(69)[0].shape == (32, 64, 64)
    assert source.get_batch(70)[0].shape == (21, 96, 64)


@pytest.mark.parametrize(
    ("overrides", "real", "expected_count"),
    [
        (["recipe.real_finish=true"], 1, 21),
        (["recipe.real_finish=true"], 0, 0),
        (["recipe.real_finish=false"], 1, 10),
        (["recipe.real_finish=true", "recipe.balance_classes=false"], 1, 21),
    ],
)
def test_final_phase_is_real_unless_mix_has_no_real_frames(
    create_source, frames, overrides, real, expected_count
):
    real_images = {image.tobytes() for image, _ in frames}
    source = create_source(
        "recipe.steps=100", "recipe.batch=32", "recipe.wide_finish=0.3", *overrides, real=real
    )
    real_count = sum(image.numpy().tobytes() in real_images for image in source.get_batch(99)[0])
    assert real_count == pytest.approx(expected_count, abs=2)


@pytest.mark.parametrize("near_objects", [0, 1])
def test_crops_contain_small_object_only_if_near_objects(create_group, near_objects):
    masks = np.zeros((2, 300, 300), np.uint8)
    masks[:, 200:204, 20:24] = 1
    recipe = create_group(
        "recipe", "recipe.crop=64", "recipe.batch=64", f"recipe.near_objects={near_objects}"
    )
    images, crop_masks = create_real_source(create_frames(masks + 9, masks), recipe).get_batch(0)
    assert torch.equal(images, crop_masks + 9)
    assert crop_masks.amax(dim=(1, 2)).float().mean() == pytest.approx(near_objects, abs=0.15)


def test_crops_never_consist_only_of_ignored_pixels(create_group):
    masks = np.full((3, 300, 300), IGNORE, np.uint8)
    masks[:2, 20:60, 200:260] = 0
    masks[0, 30:40, 210:220] = 1
    recipe = create_group("recipe", "recipe.crop=64", "recipe.batch=64", "recipe.near_objects=0.5")
    _, crop_masks = create_real_source(create_frames(np.full_like(masks, 9), masks), recipe).get_batch(0)
    assert (crop_masks != IGNORE).flatten(1).any(dim=1).all()


def test_classes_are_sampled_by_square_root_of_frame_count(create_group):
    masks = np.zeros((17, 64, 64), np.uint8)
    masks[:, 20:40, 20:40] = np.array([1] * 16 + [2])[:, None, None]
    source = create_real_source(create_frames(masks + 9, masks), create_group("recipe"))
    labels = torch.cat([source.get_batch(step)[1].amax(dim=(1, 2)) for step in range(80)])
    assert (labels == 2).float().mean() == pytest.approx(1 / 5, abs=0.04)


def test_pseudo_labeled_frames_get_unlabeled_fraction_of_each_class(create_group):
    masks = np.zeros((22, 64, 64), np.uint8)
    masks[:, 20:40, 20:40] = np.array([1, 2] + [1] * 20)[:, None, None]
    images = np.broadcast_to(np.array([10, 20] + [30] * 20, np.uint8)[:, None, None], masks.shape)
    mix = MixConfig(real=1, synthetic=0)
    source = BatchSource(create_frames(images, masks), None, mix, create_group("recipe"), 0, CPU, 2, 0.6)
    intensities = torch.cat([source.get_batch(step)[0][:, 0, 0] for step in range(60)])
    fractions = [(intensities == intensity).float().mean().item() for intensity in (10, 20, 30)]
    assert fractions == pytest.approx([0.2, 0.5, 0.3], abs=0.04)


@pytest.mark.parametrize("name", ["sacup_plus", "sacup", "ta", "cutout", "cutmix", "objectaug"])
@pytest.mark.parametrize("real", [0, 1])
def test_device_batch_needs_one_upload_per_generator_and_no_download(create_group, frames, name, real):
    augmentation = create_group("augmentation", f"augmentation={name}")
    batch_generator = augmentation.build_generator(frames, FitContext(device=META))
    recipe = create_group("recipe", "recipe.batch=32", "recipe.crop=48")
    source = BatchSource(frames, batch_generator, MixConfig(real=real, synthetic=1), recipe, 0, META)
    source.get_batch(0)
    for step in (1, 2):
        with DeviceOperationCounter() as counter:
            images, masks = source.get_batch(step)
        assert images.is_meta
        assert images.shape == masks.shape == (32, 48, 48)
        assert counter.counts["uploads"] == 1 + real
        assert not counter.counts["blocking uploads"]
        assert counter.counts["kernels"] <= 150


def test_training_set_is_uploaded_once(create_group, frames):
    frames = frames.take(range(len(frames)))
    with DeviceOperationCounter() as counter:
        augmentation = create_group("augmentation", "augmentation=ta")
        batch_generator = augmentation.build_generator(frames, FitContext(device=META))
        BatchSource(frames, batch_generator, MixConfig(real=1, synthetic=1), create_group("recipe"), 0, META)
    assert counter.counts["blocking uploads"] == 1
    assert counter.counts["bytes"] == batch_generator.store.pixels.nbytes


def test_upload_arrays_preserves_values_types_and_shapes():
    rng = np.random.default_rng(0)
    arrays = [
        rng.integers(99, size=shape).astype(dtype).T
        for shape in [(3,), (2, 0), (5, 3, 1)]
        for dtype in (np.uint8, np.int16, np.int32, np.int64, np.float32)
    ]
    for array, tensor in zip(arrays, upload_arrays(arrays, CPU), strict=True):
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
