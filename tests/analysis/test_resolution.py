import numpy as np
import pytest

from sacup.analysis.resolution import get_downsample_factor
from sacup.data.arrays import create_frames


@pytest.mark.parametrize(
    ("region", "expected"),
    [(np.s_[100:130, 20:50], 2), (np.s_[100:108, 20:28], 1), (np.s_[100:102, :], 1), (np.s_[:0], 2)],
    ids=["large", "small", "thin", "absent"],
)
def test_downsample_factor_is_2_only_if_every_class_is_large_and_thick(region, expected):
    masks = np.zeros((3, 200, 300), np.uint8)
    masks[:, 20:80, 20:80] = 1
    masks[0][region] = 2
    frames = create_frames(masks + 9, masks, ["floor", "wreck", "other"])
    assert get_downsample_factor(frames, "auto") == expected
    assert get_downsample_factor(frames, 1) == 1


@pytest.mark.parametrize(("height", "width", "count"), [(2, 2, 20), (1, 30, 5), (6, 6, 1)])
def test_downsample_factor_is_1_for_small_objects_with_large_object_of_same_class(height, width, count):
    masks = np.zeros((3, 200, 300), np.uint8)
    masks[:, 20:80, 20:80] = 1
    for top in range(0, 10 * count, 10):
        masks[:, top : top + height, 150 : 150 + width] = 1
    assert get_downsample_factor(create_frames(masks + 9, masks, ["floor", "wreck"]), "auto") == 1
