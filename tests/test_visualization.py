import numpy as np
import pytest

from sacup import visualization
from sacup.visualization import PALETTE

CLASSES = ("background", "tire", "épave")


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 256, (120, 160), np.uint8)


@pytest.fixture
def mask():
    mask = np.zeros((120, 160), np.uint8)
    mask[10:30, 10:30] = 1
    mask[100:, 140:] = 2
    mask[50:60, 50:60] = 255
    return mask


def has_colour(figure, label):
    return (figure == PALETTE[label]).all(axis=-1).any()


def test_overlay_outlines_objects_without_changing_their_pixels(image, mask):
    overlay = visualization.overlay_mask(image, mask, stretch=False)
    is_changed = (overlay != image[..., None]).any(axis=-1)
    assert not is_changed[mask > 0].any()
    assert is_changed.sum() == (22**2 - 20**2) + (21**2 - 20**2)
    assert (overlay[9, 9:31] == PALETTE[1]).all()
    assert (overlay[99, 140:] == PALETTE[2]).all()


def test_overlay_object_inside_region_has_both_colours(image):
    mask = np.full(image.shape, 2, np.uint8)
    mask[10:30, 10:30] = 1
    overlay = visualization.overlay_mask(image, mask)
    assert overlay[20, 9:11].tolist() == PALETTE[[2, 1]].tolist()


def test_overlay_footer_keeps_coordinates_and_shows_name_and_every_class(image, mask):
    overlay = visualization.overlay_mask(image, mask, classes=CLASSES, name="a\udcff" * 200)
    assert np.array_equal(overlay[:120], visualization.overlay_mask(image, mask))
    assert has_colour(overlay[120:], 1)
    assert has_colour(overlay[120:], 2)
    assert not np.array_equal(overlay, visualization.overlay_mask(image, mask, classes=CLASSES, name="b"))


def test_stretch_contrast_brightens_dark_frame_and_keeps_bright_frame(image):
    assert np.array_equal(visualization.stretch_contrast(image), image)
    dark = np.random.default_rng(0).rayleigh(5, (200, 200)).astype(np.uint8)
    dark[:10, :10] = 255
    stretched = visualization.stretch_contrast(dark)
    assert np.median(stretched) > 5 * np.median(dark)
    assert not stretched[dark == 0].any()
    assert not visualization.stretch_contrast(np.zeros((1, 1), np.uint8)).any()


@pytest.mark.parametrize("size", [(1, 1), (8, 3000), (1024, 2048)])
def test_contact_sheet_mixed_sizes_fits_width_and_keeps_outlines(image, mask, size):
    images = [image] * 6 + [np.ones(size, np.uint8)]
    masks = [mask] * 6 + [np.zeros(size, np.uint8)]
    sheet = visualization.make_contact_sheet(images, masks, names="abcdefg", predictions=masks, max_width=900)
    assert sheet.shape[1] <= 900
    assert has_colour(sheet, 1)


def test_select_example_frames_covers_scenes_and_classes():
    scene_ids = [0] * 20 + [7] * 3 + [9]
    pixel_counts = np.zeros((24, 3), int)
    pixel_counts[:, 1] = 5
    pixel_counts[11, 2] = 5
    selected = visualization.select_example_frames(scene_ids, 3, pixel_counts)
    assert {scene_ids[index] for index in selected} == {0, 7, 9}
    assert 11 in selected
    assert sorted(visualization.select_example_frames(scene_ids, 99)) == list(range(24))
