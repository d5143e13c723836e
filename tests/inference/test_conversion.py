import math
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from sacup.data.frame_streams import StreamedFrame
from sacup.data.frames import Frames
from sacup.errors import DatasetError
from sacup.inference.conversion import ConversionConfig, FrameConverter
from sacup.models.profile import TrainingProfile
from sacup.sonar.fan_fitting import fit_geometry
from sacup.sonar.geometry import Fan

SIZE = (240, 160)
NARROW_FAN = Fan((375, 79.5), 0, math.radians(24.4), 145, 362)
WIDE_FAN = Fan((302, 79.5), 0, math.radians(30), 70, 290)


def create_image(size=SIZE, fan=None, seed=0):
    speckle = cv2.GaussianBlur(np.random.default_rng(seed).rayleigh(50, size), (0, 0), 0.6)
    image = speckle.clip(1, 255).astype(np.uint8)
    return image * fan.get_insonified_mask(size) if fan else image


def create_converter(images, metres_per_pixel=None, scale="auto", gain="auto"):
    frames = Frames.from_reader(
        [str(index) for index in range(len(images))],
        [image.shape for image in images],
        lambda index: (images[index], np.zeros_like(images[index])),
        ["background", "can"],
        metres_per_pixel=metres_per_pixel,
    )
    return FrameConverter(TrainingProfile.from_frames(frames, None), ConversionConfig(scale=scale, gain=gain))


def convert_image(converter, image, is_recording=False, **fields):
    frame = StreamedFrame("a", Path("a.png"), image, geometry=fit_geometry(image))
    return converter.convert(replace(frame, **fields), is_recording).image


@pytest.mark.parametrize("fan", [NARROW_FAN, WIDE_FAN])
@pytest.mark.parametrize("factors", [(1, 1), (0.5, 0.5), (0.8, 0.8), (1.25, 1.25), (2, 2), (1, 1.5), (2, 3)])
def test_convert_resized_fan_restores_matching_training_size(fan, factors):
    converter = create_converter([create_image(fan=NARROW_FAN), create_image(fan=WIDE_FAN)])
    resized = cv2.resize(create_image(fan=fan, seed=1), None, fy=factors[0], fx=factors[1])
    assert convert_image(converter, resized).shape == pytest.approx(SIZE, rel=0.04)


def test_convert_padded_or_cropped_fan_preserves_scale():
    converter = create_converter([create_image(fan=NARROW_FAN)])
    image = create_image(fan=NARROW_FAN, seed=1)
    for variant in (np.pad(image, ((120, 120), (80, 80))), image[60:], image[60:180, 40:120]):
        assert convert_image(converter, variant) is variant


def test_convert_with_several_native_scales_leaves_each_unchanged():
    images = [
        create_image((int(240 * factor), int(160 * factor)), WIDE_FAN.resize(factor, factor))
        for factor in (0.5, 1, 2)
    ]
    converter = create_converter(images)
    assert all(convert_image(converter, image) is image for image in images)


@pytest.mark.parametrize(("metres_per_pixel", "expected"), [(0.0102, 1), (0.005, 0.5), (0.04, 1), (0.08, 2)])
def test_convert_with_metres_per_pixel_uses_nearest_training_scale(metres_per_pixel, expected):
    converter = create_converter([create_image(), create_image(seed=1)], metres_per_pixel=[0.01, 0.04])
    converted = convert_image(converter, create_image(seed=2), metres_per_pixel=metres_per_pixel)
    assert converted.shape == (240 * expected, 160 * expected)


def test_convert_above_upsampling_limit_raises():
    converter = create_converter([create_image()], metres_per_pixel=[0.01])
    with pytest.raises(DatasetError, match="enlarged 100 times"):
        convert_image(converter, create_image(), metres_per_pixel=1)


@pytest.mark.parametrize("factor", [0.5, 0.75, 1.5, 2])
def test_convert_resized_strip_raises_until_scale_is_set(factor):
    resized = cv2.resize(create_image(seed=1), None, fx=factor, fy=factor)
    with pytest.raises(DatasetError, match=rf"a\.png.*scale={1 / factor:.3g}"):
        convert_image(create_converter([create_image()]), resized)
    assert convert_image(create_converter([create_image()], scale=1 / factor), resized).shape == SIZE


def test_convert_upsampled_longer_strip_raises():
    upsampled = cv2.resize(create_image((500, 160), seed=1), None, fx=2, fy=2)
    with pytest.raises(DatasetError, match="scale="):
        convert_image(create_converter([create_image()]), upsampled)


@pytest.mark.parametrize("size", [(2000, 160), (60, 160), (480, 320), (275, 800), (1, 1)])
def test_convert_strip_of_other_size_at_same_scale_is_unchanged(size):
    image = create_image(size, seed=1)
    assert convert_image(create_converter([create_image()]), image) is image


@pytest.mark.parametrize("transform", [lambda image: image // 8, np.invert], ids=["dark", "inverted"])
def test_convert_with_other_intensity_scale_raises(transform):
    with pytest.raises(DatasetError, match="gain="):
        convert_image(create_converter([create_image()]), transform(create_image(seed=1)))


def test_convert_dark_recording_applies_gain_of_first_frame_to_all():
    converter = create_converter([create_image()])
    image = create_image((120, 80), seed=1)
    first_image, second_image = (
        convert_image(converter, image // divisor, is_recording=True, sequence="dive") for divisor in (6, 12)
    )
    assert first_image.mean() == pytest.approx(image.mean(), rel=0.1)
    assert second_image.mean() == pytest.approx(image.mean() / 2, rel=0.15)


def test_convert_without_profile_returns_input_unchanged():
    image = create_image((480, 320)) // 8
    assert convert_image(FrameConverter(None, ConversionConfig(scale="auto", gain="auto")), image) is image
