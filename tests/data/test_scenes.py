import io

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from sacup.data.frames import IGNORE, Frames
from sacup.data.scenes import SceneGroups
from sacup.data.signatures import SIGNATURE_BYTES, compute_signatures, find_copies
from sacup.io.cache import Cache
from sacup.sonar.geometry import Fan


def render_images(image_count, has_fan, seed=0):
    rng = np.random.default_rng(seed)
    insonified_mask = Fan((300, 100), 0, 0.68, 70, 295).get_insonified_mask((240, 200)) if has_fan else 1
    images = []
    for _ in range(image_count):
        reflectivity = cv2.resize(rng.uniform(40, 130, (14, 12)), (200, 240))
        speckle = cv2.blur(rng.gamma(3, 1 / 3, (240, 200)), (2, 2))
        images.append(((reflectivity * speckle).clip(1, 255) * insonified_mask).astype(np.uint8))
    return images


def recompress_image(image):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=60)
    return np.array(Image.open(buffer))


def rotate_image(image, degrees, expand=False):
    return np.array(Image.fromarray(image).rotate(degrees, Image.Resampling.BILINEAR, expand))


TRANSFORMS = {
    "jpeg": recompress_image,
    "mirror": np.fliplr,
    "flip_and_jpeg": lambda image: recompress_image(np.flipud(image)),
    "rotate_90": np.rot90,
    "transpose": np.transpose,
    "stretch": lambda image: cv2.resize(image, (320, 320)),
    "gamma_and_mirror": lambda image: (255 * (image[:, ::-1] / 255) ** 0.7).astype(np.uint8),
    "rotate": lambda image: rotate_image(image, 12),
    "rotate_and_mirror": lambda image: rotate_image(image[:, ::-1], -140),
    "rotate_and_expand": lambda image: rotate_image(image, 30, expand=True),
}


def create_unlabelled_frames(images):
    return Frames.from_reader(
        [str(index) for index in range(len(images))],
        [image.shape for image in images],
        lambda index: (images[index], np.full(images[index].shape, IGNORE, np.uint8)),
        ["background", "object"],
    )


@pytest.mark.parametrize("has_fan", [False, True])
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_find_copies_transformed_copy_matches_only_its_original(transform, has_fan):
    images = render_images(12, has_fan)
    copy_indices = find_copies(compute_signatures(map(transform, images)), compute_signatures(images[:8]))
    assert copy_indices.tolist() == [*range(8), -1, -1, -1, -1]


@pytest.mark.parametrize("size", [(1, 1), (3, 500), (2000, 40)])
def test_find_copies_degenerate_input_has_no_match(size):
    signatures = compute_signatures([np.zeros(size, np.uint8)])
    assert signatures.shape == (1, SIGNATURE_BYTES)
    assert find_copies(signatures, signatures).tolist() == [-1]
    assert find_copies(signatures, compute_signatures([])).tolist() == [-1]


@pytest.mark.parametrize("has_fan", [False, True])
def test_scene_groups_transformed_copies_join_their_original(has_fan):
    images = render_images(len(TRANSFORMS), has_fan)
    copies = [transform(image) for transform, image in zip(TRANSFORMS.values(), images, strict=True)]
    scenes = SceneGroups.from_frames(create_unlabelled_frames(images + copies), Cache())
    original_indices = list(range(len(images)))
    assert scenes.groups.tolist() == original_indices * 2
    correlations, nearest_indices = scenes.find_nearest(range(len(images), 2 * len(images)), original_indices)
    assert nearest_indices.tolist() == original_indices
    assert (correlations > 0.9).all()


def test_scene_groups_unlabelled_copy_joins_labelled_frame(frames):
    unlabelled_frames = create_unlabelled_frames([np.fliplr(frames[4][0]), *render_images(2, has_fan=False)])
    groups = SceneGroups.from_frames(Frames.concatenate([frames, unlabelled_frames]), Cache()).groups
    assert torch.equal(groups[: len(frames)], SceneGroups.from_frames(frames, Cache()).groups)
    assert groups[-3] == groups[4]
    assert groups.bincount()[groups[-2:]].tolist() == [1, 1]
