"""The behaviour that every file in conf/augmentation, and the custom adapter, must have."""

import pickle
import random
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from sacup.augmentations.base import FitContext
from sacup.augmentations.crops import CropRequest
from sacup.augmentations.custom import CustomAugmentation
from sacup.data.datasets.base import SuppliedFrames
from sacup.data.frames import IGNORE, Frames
from sacup.io.cache import Cache
from sacup.seeds import create_generator

OPTIONS = sorted(file.name.removesuffix(".yaml") for file in (files("sacup.conf") / "augmentation").iterdir())
CASES = [*OPTIONS, "sacup augmentation.inpaint=pix2pix", "custom"]
SMALL_GAN = ("augmentation.gan.steps=2", "augmentation.gan.width=4")
TRAIN_INDICES = range(6)
HELD_OUT_INDICES = range(6, 9)
FRAME_INDICES = torch.tensor([0, 1, 2, 3, 4, 5, 5, 0])


def create_mixed_frames(frames, randomize_held_out=False):
    """Return nine frames in three sizes."""
    pairs = [
        [plane[: 96 - 7 * (index % 3), : 64 - 5 * (index % 3)] for plane in frames[2 * index]]
        for index in range(9)
    ]
    if randomize_held_out:
        rng = np.random.default_rng(0)
        for index in HELD_OUT_INDICES:
            pairs[index] = [rng.integers(limit, size=(120, 90), dtype=np.uint8) for limit in (256, 3)]
    sizes = [image.shape for image, _ in pairs]
    conditions = ["a", "b", "b"] * 3
    mixed_frames = Frames.from_reader(frames.names[:9], sizes, pairs.__getitem__, frames.classes, conditions)
    return replace(mixed_frames, rules=frames.rules)


def build_generator(augmentation, frames, cache_directory, device="cpu"):
    train_frames = frames.take(TRAIN_INDICES)
    synthetic_frames = Frames.from_reader(
        [f"synthetic-{index}" for index in range(12)],
        train_frames.sizes * 2,
        lambda index: (train_frames[index % 6][0] // (2 + index // 6), train_frames[index % 6][1]),
        train_frames.classes,
        train_frames.conditions * 2,
    )
    supplied = SuppliedFrames(synthetic_frames, tuple((name,) for name in train_frames.names * 2))
    context = FitContext(Cache(cache_directory), torch.device(device), supplied=supplied)
    return augmentation.build_generator(train_frames, context)


def create_request(frames, count, size=(40, 24)):
    return CropRequest(
        size, np.ones((count, len(frames.classes))), np.random.default_rng(0).random((count, 3))
    )


def get_global_rng_state():
    numpy_state = np.random.get_state()  # noqa: NPY002
    return torch.get_rng_state().tolist(), pickle.dumps(numpy_state), random.getstate()


def are_batches_equal(first_batch, second_batch):
    return all(
        torch.equal(getattr(first_batch, name), getattr(second_batch, name))
        for name in ("images", "masks", "sources")
    )


def scale_brightness(images, masks):
    return images * (1 - 0.1 * (torch.rand(()).item() + random.random() + np.random.rand())), masks  # noqa: NPY002


@pytest.fixture(scope="module", params=CASES)
def augmentation(request, create_group):
    if request.param == "custom":
        return CustomAugmentation(name="custom", transform=scale_brightness)
    overrides = f"augmentation={request.param}".split()
    has_gan = hasattr(create_group("augmentation", *overrides), "gan")
    return create_group("augmentation", *overrides, *(SMALL_GAN if has_gan else ()))


@pytest.fixture(scope="module")
def mixed_frames(frames):
    return create_mixed_frames(frames)


@pytest.fixture(scope="module")
def cache_directory(augmentation, tmp_path_factory):
    return tmp_path_factory.mktemp(augmentation.name)


@pytest.fixture(scope="module")
def batch_generator(augmentation, mixed_frames, cache_directory):
    return build_generator(augmentation, mixed_frames, cache_directory)


@pytest.mark.parametrize("count", [1, len(FRAME_INDICES)])
def test_batch_has_expected_shapes_types_and_labels(batch_generator, mixed_frames, count):
    batch = batch_generator.generate_batch(FRAME_INDICES[:count], create_generator(0))
    assert batch.images.shape == batch.masks.shape == (count, 96, 64)
    assert batch.images.dtype == batch.masks.dtype == torch.uint8
    assert set(batch.masks.unique().tolist()) <= {*range(len(mixed_frames.classes)), IGNORE}
    assert batch.images.flatten(1).any(dim=1).all()
    assert batch.sources.dtype == torch.int64
    assert len(batch.sources) == count
    assert set(batch.sources.unique().tolist()) <= {-1, *TRAIN_INDICES}


def test_samples_keep_padding_of_base_frames(augmentation, batch_generator, mixed_frames):
    padding_mask = mixed_frames.masks[FRAME_INDICES] == IGNORE
    for seed in range(5):
        batch = batch_generator.generate_batch(FRAME_INDICES, create_generator(seed))
        ignored_mask = batch.masks == IGNORE
        assert ignored_mask[padding_mask].all()
        assert augmentation.name == "ta" or not ignored_mask[~padding_mask].any()
        assert not batch.images[ignored_mask].any()


def test_same_seed_generates_same_batch(augmentation, batch_generator):
    first_batch, other_batch, repeated_batch = (
        batch_generator.generate_batch(FRAME_INDICES, create_generator(seed)) for seed in (0, 1, 0)
    )
    assert are_batches_equal(first_batch, repeated_batch)
    assert are_batches_equal(
        first_batch, batch_generator.generate_with_stages(FRAME_INDICES, create_generator(0))
    )
    assert are_batches_equal(first_batch, other_batch) == (augmentation.name == "baseline")


def test_crop_equals_window_of_whole_sample(augmentation, batch_generator, mixed_frames):
    # Frames 0 and 3 have a fan. Without one, SACuP+ adapts the view to the size of the window.
    frame_indices = torch.tensor([0, 3] * 4)
    full_batch = batch_generator.generate_batch(frame_indices, create_generator(0))
    crops = batch_generator.generate_batch(
        frame_indices, create_generator(0), create_request(mixed_frames, 8)
    )
    assert crops.images.shape == crops.masks.shape == (8, 40, 24)
    for index in range(8):
        images, masks = (
            planes[index].unfold(0, 40, 1).unfold(1, 24, 1).flatten(0, 1)
            for planes in (full_batch.images, full_batch.masks)
        )
        errors = (images.float() - crops.images[index]).abs().mean(dim=(1, 2))
        # SACuP's shadow noise is the only part that depends on the window.
        assert errors.min() < (3 if augmentation.name == "sacup" else 0.5)
        assert (masks[errors.argmin()] == crops.masks[index]).float().mean() > 0.995
    assert ((crops.masks > 0) & (crops.masks < IGNORE)).flatten(1).any(dim=1).sum() >= 7


def test_autocast_does_not_change_batch(batch_generator):
    expected = batch_generator.generate_batch(FRAME_INDICES, create_generator(0))
    with torch.autocast("cpu", torch.bfloat16):
        assert are_batches_equal(batch_generator.generate_batch(FRAME_INDICES, create_generator(0)), expected)


def test_chunked_rendering_generates_same_batch(batch_generator, monkeypatch):
    expected = batch_generator.generate_batch(FRAME_INDICES, create_generator(0))
    monkeypatch.setattr("sacup.augmentations.windowed._CPU_PIXELS_PER_CHUNK", 3 * 96 * 64)
    assert are_batches_equal(batch_generator.generate_batch(FRAME_INDICES, create_generator(0)), expected)


def test_streaming_from_host_generates_same_batch(
    augmentation, batch_generator, mixed_frames, cache_directory, monkeypatch
):
    expected = batch_generator.generate_batch(FRAME_INDICES, create_generator(0))
    monkeypatch.setattr("sacup.augmentations.frame_store.fits_on_device", lambda *_: False)
    streaming_generator = build_generator(augmentation, mixed_frames, cache_directory)
    assert are_batches_equal(streaming_generator.generate_batch(FRAME_INDICES, create_generator(0)), expected)


def test_with_frames_uses_new_frames_and_never_labels_ignored_pixels(augmentation, batch_generator, frames):
    new_frames = frames.take(range(20, 24))
    ignored_frames = new_frames.with_masks(torch.full_like(new_frames.masks, IGNORE))
    images, masks = batch_generator.with_frames(ignored_frames).sample(8, seed=0)
    assert images.shape == (8, 96, 64)
    assert images.flatten(1).any(dim=1).all()
    assert set(masks.unique().tolist()) <= {IGNORE, *([0] if augmentation.name == "sacup_plus" else [])}
    assert not images[masks == 0].any()
    assert batch_generator.frame_count == len(TRAIN_INDICES)


def test_modifying_batch_leaves_generator_unchanged(batch_generator):
    expected = [planes.clone() for planes in batch_generator.sample(7, seed=0)]
    batch = batch_generator.generate_batch(torch.tensor(TRAIN_INDICES), create_generator(0))
    batch.images.zero_()
    batch.masks.zero_()
    assert all(map(torch.equal, expected, batch_generator.sample(7, seed=0), strict=True))


def test_warm_cache_generates_same_batch(augmentation, batch_generator, mixed_frames, cache_directory):
    cached_generator = build_generator(augmentation, mixed_frames, cache_directory)
    assert are_batches_equal(
        batch_generator.generate_batch(FRAME_INDICES, create_generator(0)),
        cached_generator.generate_batch(FRAME_INDICES, create_generator(0)),
    )


def test_batch_is_independent_of_held_out_frames_and_global_rng(
    augmentation, batch_generator, frames, tmp_path
):
    with torch.random.fork_rng(devices=[]):
        torch.rand(1)
        initial_state = get_global_rng_state()
        randomized_frames = create_mixed_frames(frames, randomize_held_out=True)
        other_generator = build_generator(augmentation, randomized_frames, tmp_path)
        batch = other_generator.generate_batch(FRAME_INDICES, create_generator(0))
        assert get_global_rng_state() == initial_state
    assert are_batches_equal(batch, batch_generator.generate_batch(FRAME_INDICES, create_generator(0)))


def test_operation_count_does_not_grow_with_batch_size(batch_generator):
    class OperationCounter(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.count += 1
            return function(*args, **kwargs or {})

    with OperationCounter() as small_batch_counter:
        batch_generator.generate_batch(FRAME_INDICES.repeat(2), create_generator(0))
    with OperationCounter() as large_batch_counter:
        batch_generator.generate_batch(FRAME_INDICES.repeat(16), create_generator(0))
    assert large_batch_counter.count <= 1.1 * small_batch_counter.count


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_gpu_batch_matches_cpu_batch(augmentation, batch_generator, mixed_frames, cache_directory):
    gpu_generator = build_generator(augmentation, mixed_frames, cache_directory, "cuda")
    for request in (None, create_request(mixed_frames, len(FRAME_INDICES))):
        batch = gpu_generator.generate_batch(FRAME_INDICES, create_generator(0), request)
        expected = batch_generator.generate_batch(FRAME_INDICES, create_generator(0), request)
        assert batch.images.is_cuda
        assert (batch.masks.cpu() == expected.masks).float().mean() > 0.999
        assert (batch.images.cpu().float() - expected.images).abs().mean() < 0.5
