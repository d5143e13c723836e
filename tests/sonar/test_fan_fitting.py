import math

import cv2
import numpy as np
import pytest
from PIL import Image

from sacup.sonar.fan_fitting import GeometryFitter, fit_geometry
from sacup.sonar.geometry import Fan, ParallelBeams, deserialize_geometry

from .fans import (
    add_colour_bar,
    compress_jpeg,
    create_surround,
    draw_overlays,
    render_fan,
    render_speckle,
    sample_fan,
)


def assert_fan_close(actual, expected, size):
    assert isinstance(actual, Fan)
    # A boundary error of one pixel moves the apex of a narrow fan by 1 / sin(aperture / 2) pixels.
    apex_tolerance = 5 / min(1, 2 * math.sin(min(expected.aperture, math.pi) / 2))
    assert math.dist(actual.apex, expected.apex) < apex_tolerance
    assert actual.aperture == pytest.approx(expected.aperture, abs=math.radians(4))
    if not expected.is_full_circle:
        assert abs(math.remainder(actual.heading - expected.heading, math.tau)) < math.radians(3)
    actual_mask = actual.get_insonified_mask(size)
    expected_mask = expected.get_insonified_mask(size)
    assert (actual_mask & expected_mask).sum() > 0.93 * (actual_mask | expected_mask).sum()


@pytest.mark.parametrize("surround", ["black", "white", "grey", "noise", "gradient", "letterbox"])
@pytest.mark.parametrize("seed", range(12))
def test_fit_geometry_any_heading_aperture_and_surround_recovers_fan(seed, surround):
    rng = np.random.default_rng(seed)
    fan, size = sample_fan(rng)
    image = render_fan(fan, size, rng, create_surround(surround, size, rng))
    assert_fan_close(fit_geometry(image), fan, size)


@pytest.mark.parametrize("degrees", [170, 180, 190, 270, 330, 360])
@pytest.mark.parametrize("pixel_aspect", [1, 0.7])
def test_fit_geometry_wide_sector_recovers_aperture(degrees, pixel_aspect):
    fan = Fan((130, 180), 0.4, math.radians(degrees), 0, 120, pixel_aspect)
    assert_fan_close(fit_geometry(render_fan(fan, (260, 360), np.random.default_rng(0))), fan, (260, 360))


def test_fit_geometry_half_disc_on_frame_border_recovers_fan():
    fan = Fan((199.5, 200), 0, math.pi, 0, 195)
    assert_fan_close(fit_geometry(render_fan(fan, (200, 400), np.random.default_rng(0))), fan, (200, 400))


@pytest.mark.parametrize("seed", range(20))
def test_fit_geometry_anisotropic_resize_recovers_pixel_aspect(seed):
    rng = np.random.default_rng(seed)
    fan, size = sample_fan(rng)
    image = render_fan(fan, size, rng)
    height, width = (int(side * 2 ** rng.uniform(-0.7, 0.7)) for side in size)
    expected = fan.resize(height / size[0], width / size[1])
    assert_fan_close(fit_geometry(cv2.resize(image, (width, height))), expected, (height, width))


@pytest.mark.parametrize("seed", range(10))
def test_fit_geometry_rotated_image_rotates_heading(seed):
    rng = np.random.default_rng(seed)
    fan = Fan((330, 220), 0, math.radians(rng.uniform(30, 90)), 0, 250)
    degrees = rng.uniform(-180, 180)
    matrix = cv2.getRotationMatrix2D((220, 220), degrees, 1)
    image = cv2.warpAffine(render_fan(fan, (440, 440), rng), matrix, (440, 440))
    column, row = matrix @ (220, 330, 1)
    expected = Fan((row, column), -math.radians(degrees), fan.aperture, 0, 250)
    assert_fan_close(fit_geometry(image), expected, image.shape)


@pytest.mark.parametrize("seed", range(20))
def test_fit_geometry_overlays_and_colour_bar_are_ignored(seed):
    rng = np.random.default_rng(seed)
    fan, size = sample_fan(rng)
    image = add_colour_bar(draw_overlays(render_fan(fan, size, rng), fan, thickness=1 + seed % 2))
    assert_fan_close(fit_geometry(image), fan, image.shape)


@pytest.mark.parametrize("seed", range(12))
def test_fit_geometry_jpeg_ringing_is_ignored(seed):
    rng = np.random.default_rng(seed)
    fan, size = sample_fan(rng)
    assert_fan_close(fit_geometry(compress_jpeg(render_fan(fan, size, rng), 75)), fan, size)


def test_fit_geometry_black_band_and_shadow_keep_whole_fan():
    fan = Fan((390, 300), 0, math.radians(90), 0, 370)
    image = render_fan(fan, (400, 600), np.random.default_rng(0))
    ranges, bearings = fan.to_polar(*np.indices(image.shape))
    image[(np.abs(ranges - 160) < 15) | (np.abs(bearings - 0.2) < 0.06) & (ranges > 280)] = 0
    assert_fan_close(fit_geometry(add_colour_bar(image)), fan, image.shape)


def test_fit_geometry_far_arc_outside_frame_recovers_sides():
    image = render_fan(Fan((290, 200), 0, math.radians(60), 0, 600), (300, 400), np.random.default_rng(0))
    fan = fit_geometry(image)
    assert math.dist(fan.apex, (290, 200)) < 3
    assert (fan.get_insonified_mask(image.shape) == (image > 0)).mean() > 0.98


@pytest.mark.parametrize("margin", [0, 12, 100])
def test_fit_geometry_rectangle_or_blank_frame_has_no_fan(margin):
    image = np.pad(render_speckle((200, 500), np.random.default_rng(0))[2 * margin :], margin)
    assert fit_geometry(image) == ParallelBeams()


@pytest.mark.parametrize("seed", range(20))
def test_fit_geometry_thresholded_polar_frame_has_no_fan(seed):
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[-1:1:256j, -1:1:256j]
    band = np.exp(-(((rows - rng.uniform(-0.4, 0.4)) / 0.4) ** 2) - (columns / rng.uniform(1, 2)) ** 2)
    image = (band * render_speckle((256, 256), rng)).astype(np.uint8)
    assert fit_geometry(image * (image > np.quantile(image, 0.7))) == ParallelBeams()


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (300, 3), (8, 8)])
def test_fit_geometry_degenerate_size_has_no_fan(size):
    image = np.random.default_rng(0).integers(0, 2, size, np.uint8) * np.uint8(200)
    assert fit_geometry(image) == ParallelBeams()


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("degrees", [5, 20, 45, 70])
@pytest.mark.parametrize("size", [(200, 200), (160, 320)])
def test_fit_geometry_rotated_strip_has_no_fan(size, degrees, expand):
    image = Image.fromarray(render_speckle(size, np.random.default_rng(0))).rotate(degrees, expand=expand)
    assert fit_geometry(np.array(image)) == ParallelBeams()


@pytest.mark.parametrize("seed", range(12))
def test_fit_geometry_irregular_region_has_no_fan(seed):
    rng = np.random.default_rng(seed)
    reflectivity = cv2.resize(rng.normal(0, 1, (5, 5)), (300, 240), interpolation=cv2.INTER_CUBIC)
    assert fit_geometry(render_speckle((240, 300), rng) * (reflectivity > 0)) == ParallelBeams()


@pytest.mark.parametrize("change", [{"far": 350}, {"near": 120}, {"aperture": 1.1}, {"heading": 0.05}])
def test_geometry_fitter_reuses_fan_only_while_it_matches(change):
    rng = np.random.default_rng(0)
    fan = Fan((390, 300), 0, 1, 90, 370)
    changed_fan = Fan(**vars(fan) | change)
    fitter = GeometryFitter()
    first_fit, second_fit, third_fit = (
        fitter.fit(render_fan(frame_fan, (400, 600), rng)) for frame_fan in (fan, changed_fan, fan)
    )
    assert third_fit is first_fit
    assert second_fit != first_fit
    assert_fan_close(second_fit, changed_fan, (400, 600))


def test_fan_polar_conversion_round_trips_after_resize():
    fan = Fan((100, 40), 0.3, 1, 10, 90)
    row, column = fan.to_pixels(50, 0.2)
    polar = fan.resize(2, 0.5).to_polar((row + 0.5) * 2 - 0.5, (column + 0.5) * 0.5 - 0.5)
    assert polar == pytest.approx((100, 0.2))


def test_deserialize_geometry_without_pixel_aspect_has_square_pixels():
    fields = {"apex": [601.0, 160.0], "heading": 0.0, "aperture": 0.52, "near": 140.0, "far": 578.0}
    assert deserialize_geometry(fields) == Fan((601, 160), 0, 0.52, 140, 578, pixel_aspect=1)


def read_images(directory, step=1):
    return (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(directory.iterdir())[::step])


@pytest.mark.slow
def test_geometry_fitter_marine_debris_has_two_fans(real_data_directory):
    fans = list(map(GeometryFitter().fit, read_images(real_data_directory / "marine-debris/Images")))
    counts = [sum(math.dist(fan.apex, (row, 159.4)) <= 3 for fan in fans) for row in (601, 747)]
    assert counts == [1109, 759]
    # Both are the ARIS's 30 degrees. The second was resized anisotropically, and spans 24.4 on the screen.
    assert [math.degrees(fan.aperture) for fan in set(fans)] == pytest.approx([30, 30], abs=0.5)


@pytest.mark.parametrize("is_stretched", [False, True])
def test_fit_geometry_boat_plane_fan_points_down(real_data_directory, is_stretched):
    for image in read_images(real_data_directory / "boat-plane/JPEGImages", 8):
        fan = fit_geometry(cv2.resize(image, (640, 640)) if is_stretched else image)
        assert abs(fan.apex[0]) < 15
        assert math.cos(fan.heading) < -0.99
        assert math.degrees(fan.aperture) == pytest.approx(130, abs=5)
        assert fan.pixel_aspect == pytest.approx(
            image.shape[1] / image.shape[0] if is_stretched else 1, rel=0.04
        )
