import cv2
import numpy as np
import pytest

from sacup.data.arrays import create_frames
from sacup.sonar.fan_fitting import GeometryFitter
from sacup.sonar.geometry import Fan
from sacup.sonar.overlays import remove_overlays

from .fans import add_colour_bar, create_surround, draw_overlays, render_fan, render_speckle, sample_fan

FAN = Fan((420, 160), 0, 0.75, 100, 400)
SIZE = (340, 320)


def count_mismatched_pixels(actual, expected):
    return np.count_nonzero(cv2.absdiff(actual, expected) > 70)


@pytest.mark.parametrize("seed", range(12))
def test_remove_overlays_clean_frame_is_returned_unchanged(seed):
    rng = np.random.default_rng(seed)
    image = render_fan(*sample_fan(rng), rng)
    assert remove_overlays(image) is image


def test_remove_overlays_frame_without_fan_is_returned_unchanged():
    image = render_speckle(SIZE, np.random.default_rng(0))
    assert remove_overlays(image) is image


@pytest.mark.parametrize("seed", range(12))
def test_remove_overlays_rings_lines_and_text_are_inpainted(seed):
    rng = np.random.default_rng(seed)
    fan, size = sample_fan(rng)
    clean_image = render_fan(fan, size, rng)
    image = draw_overlays(clean_image, fan, 240, 1 + seed % 2, cv2.LINE_AA if seed % 3 else cv2.LINE_8)
    assert count_mismatched_pixels(remove_overlays(image), clean_image) < 0.15 * count_mismatched_pixels(
        image, clean_image
    )


@pytest.mark.parametrize("ring_fan", [FAN, Fan((560, 160), 0, 0.6, 230, 540)])
def test_remove_overlays_rings_alone_are_detected_at_any_curvature(ring_fan):
    clean_image = render_fan(FAN, SIZE, np.random.default_rng(0))
    image = draw_overlays(clean_image, ring_fan) * FAN.get_insonified_mask(SIZE)
    assert count_mismatched_pixels(remove_overlays(image), clean_image) < 0.1 * count_mismatched_pixels(
        image, clean_image
    )


@pytest.mark.parametrize("ring_grey", [0, 255])
def test_remove_overlays_translucent_rings_are_inpainted(ring_grey):
    clean_image = render_fan(FAN, SIZE, np.random.default_rng(0))
    ranges, _ = FAN.to_polar(*np.indices(SIZE))
    ring_mask = (ranges % 70 < 2) & FAN.get_insonified_mask(SIZE)
    image = np.where(ring_mask, 0.4 * clean_image + 0.6 * ring_grey, clean_image).astype(np.uint8)
    assert remove_overlays(image)[ring_mask].mean() == pytest.approx(clean_image[ring_mask].mean(), abs=8)


@pytest.mark.parametrize("surround", ["black", "white", "grey", "noise", "gradient", "letterbox"])
def test_remove_overlays_surround_and_colour_bar_become_black_and_echo_is_kept(surround):
    rng = np.random.default_rng(0)
    image = render_fan(FAN, SIZE, rng, create_surround(surround, SIZE, rng))
    image[150:153, 140:170] = rng.integers(150, 256, (3, 30))
    image = add_colour_bar(image)
    result = remove_overlays(image)
    assert not result[~FAN.get_insonified_mask(image.shape, -4)].any()
    interior_mask = FAN.get_insonified_mask(image.shape, 5)
    assert (result == image)[interior_mask].mean() > 0.998
    assert np.array_equal(result[150:153, 140:170], image[150:153, 140:170])


def test_frames_from_reader_removes_overlays():
    image = draw_overlays(render_fan(FAN, SIZE, np.random.default_rng(0), 255), FAN)
    frames = create_frames(image[None], np.zeros((1, *SIZE), np.uint8))
    assert np.array_equal(frames[0][0], remove_overlays(image))
    assert frames[0][0][-1, 0] == 0


@pytest.mark.parametrize("directory", ["marine-debris/Images", "boat-plane/JPEGImages"])
def test_remove_overlays_real_frames_are_returned_unchanged(real_data_directory, directory):
    fitter = GeometryFitter()
    for path in sorted((real_data_directory / directory).iterdir())[::4]:
        image = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        assert remove_overlays(image, fitter.fit(image)) is image, path.name


@pytest.mark.parametrize("surround_level", [0, 255])
def test_remove_overlays_keeps_thin_echoes_beside_a_colour_bar(frames, surround_level):
    for index in range(8):
        clean_image = np.pad(frames[index][0], ((0, 0), (0, 30)))
        interior_mask = np.pad(frames.get_insonified_mask(index, 3), ((0, 0), (0, 30)))
        insonified_mask = np.pad(frames.get_insonified_mask(index), ((0, 0), (0, 30)))
        image = np.where(insonified_mask, clean_image, np.uint8(surround_level))
        image[10:80, -8:-3] = np.linspace(0, 255, 70, dtype=np.uint8)[:, None]
        errors = np.abs(remove_overlays(image, frames.geometry[index]).astype(int) - clean_image)
        assert (errors[interior_mask] > 40).mean() < 0.01
