import re
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
import torch
from PIL import Image

from sacup import load_model
from sacup.errors import DatasetError
from sacup.inference.predictor import Predictor
from sacup.models.segmenter import Segmenter

DEPLOY_PAGE = Path(__file__).parents[2] / "docs/deploy.md"


@pytest.fixture(scope="module")
def model(model_directory):
    return load_model(model_directory, device="cpu")


@pytest.fixture(scope="module")
def expected_labels(model_directory, frames):
    labels = Predictor([Segmenter.load(model_directory)], torch.device("cpu")).predict_labels(
        frames.images[:1]
    )
    assert labels.any()
    return labels[0].numpy()


def compute_object_agreement(labels, expected):
    return (labels == expected)[(labels > 0) | (expected > 0)].mean()


def test_documented_example_segments_array(model_directory, frames, expected_labels):
    example = re.search(r"```python\n(from sacup import .*?)```", DEPLOY_PAGE.read_text("utf-8"), re.DOTALL)[
        1
    ]
    assert len([line for line in example.splitlines() if line]) == 3
    namespace = {"image": frames[0][0]}
    exec(example.replace("outputs/RUN", str(model_directory)), namespace)
    assert compute_object_agreement(namespace["mask"], expected_labels) > 0.95


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(torch.from_numpy, id="tensor"),
        pytest.param(Image.fromarray, id="pillow"),
        pytest.param(lambda image: np.dstack([image] * 3), id="rgb"),
        pytest.param(lambda image: image / 255, id="unit_range"),
        pytest.param(lambda image: image.astype(np.int64), id="int64"),
        pytest.param(lambda image: image.astype(np.uint16) * 257, id="16_bit"),
        pytest.param(lambda image: matplotlib.colormaps["viridis"](image, bytes=True), id="viridis"),
    ],
)
def test_predict_with_any_array_form_gives_same_labels(model, frames, expected_labels, transform):
    assert compute_object_agreement(model.predict(transform(frames[0][0])), expected_labels) > 0.95


def test_predict_with_white_surround_gives_same_labels(model, frames, expected_labels):
    image = np.where(frames.get_insonified_mask(0), frames[0][0], np.uint8(255))
    assert compute_object_agreement(model.predict(image), expected_labels) > 0.85


def test_predict_with_enlarged_frame_returns_mask_of_input_size(model, frames, expected_labels):
    labels = model.predict(frames[0][0].repeat(3, axis=0).repeat(3, axis=1), scale=1 / 3)
    assert np.array_equal(labels, expected_labels.repeat(3, axis=0).repeat(3, axis=1))


def test_predict_without_profile_reads_color_as_luma(model_directory, frames, tmp_path):
    segmenter = Segmenter.load(model_directory)
    segmenter.profile = None
    segmenter.save(tmp_path)
    rgb = matplotlib.colormaps["copper"](frames[0][0], bytes=True)[..., :3]
    old_model = load_model(tmp_path)
    assert np.array_equal(old_model.predict(rgb), old_model.predict(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)))
    assert not np.array_equal(old_model.predict(rgb), old_model.predict(rgb, color_map="auto"))


def test_find_objects_in_file_covers_mask(model, frames, expected_labels, save_image, tmp_path):
    objects = model.find_objects(save_image(tmp_path / "a.png", frames[0][0]), min_area=1)
    assert sum(detection["area"] for detection in objects) == np.count_nonzero(expected_labels)


@pytest.mark.parametrize("image", [np.zeros((2, 96, 64), np.uint8), np.zeros((0, 5)), np.full((9, 9), -1.0)])
def test_predict_with_invalid_array_raises(model, image):
    with pytest.raises(DatasetError, match="image"):
        model.predict(image)
