import cv2
import numpy as np
import pytest

from sacup.data.arrays import create_frames
from sacup.sonar.margins import remove_margins

from .fans import add_colour_bar, compress_jpeg, render_speckle


def render_side_scan(seed, water_level=0):
    image = render_speckle((200, 300), np.random.default_rng(seed))
    image[:, 135:165] = water_level
    return image


@pytest.mark.parametrize(
    ("level", "width", "has_bar"), [(255, 20, False), (114, 9, False), (255, 20, True), (0, 3, True)]
)
@pytest.mark.parametrize("is_transposed", [False, True])
def test_remove_margins_surround_becomes_black_and_data_is_unchanged(level, width, has_bar, is_transposed):
    data = render_side_scan(width)
    image = np.pad(data, width, constant_values=level)
    image = add_colour_bar(image) if has_bar else image
    expected = np.zeros_like(image)
    expected[width : width + 200, width : width + 300] = data
    actual = remove_margins(image.T.copy()).T if is_transposed else remove_margins(image)
    assert (actual == expected).all()


def test_remove_margins_jpeg_keeps_data_and_removes_colour_bar():
    image = compress_jpeg(add_colour_bar(np.pad(render_side_scan(0), 20, constant_values=255)), 90)
    actual = remove_margins(image)
    assert (actual[20:220, 20:320] == image[20:220, 20:320]).all()
    assert not actual[:, 330:].any()


@pytest.mark.parametrize("seed", range(4))
def test_remove_margins_flat_sonar_data_is_unchanged(seed):
    image = render_side_scan(seed, water_level=255)
    thresholded = image * (cv2.blur(image, (31, 31)) > 85)
    for frame in (image, image[:, 135:], thresholded, np.pad(image, 20), np.full((64, 64), 200, np.uint8)):
        assert remove_margins(frame) is frame


def test_create_frames_without_fan_removes_margins():
    image = np.pad(render_side_scan(0), 20, constant_values=255)
    frames = create_frames([image], [np.zeros_like(image)], ["background", "boat"])
    assert (frames[0][0] == np.pad(render_side_scan(0), 20)).all()
