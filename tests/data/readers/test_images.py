import cv2
import matplotlib
import numpy as np
import pytest
from PIL import Image

from sacup.data.readers.images import convert_to_grey, infer_white_level, probe_image, read_image
from sacup.errors import DatasetError


def create_speckle(seed=0):
    """Return a dark frame with correlated speckle, a bright echo and a black background."""
    speckle = cv2.GaussianBlur(np.random.default_rng(seed).rayleigh(40, (120, 96)), (0, 0), 0.8)
    speckle[40:60, 30:60] *= 3.5
    speckle[:, :12] = 0
    return speckle.clip(0, 255).astype(np.uint8)


def apply_color_map(image, name):
    if name == "amber":
        return (image[..., None] * np.array([1, 0.75, 0])).round().astype(np.uint8)
    if name.isupper():
        return cv2.applyColorMap(image, getattr(cv2, f"COLORMAP_{name}"))[..., ::-1]
    return matplotlib.colormaps[name](image, bytes=True)[..., :3]


COLOR_MAPS = [
    "jet",
    "JET",
    "viridis",
    "VIRIDIS",
    "amber",
    "copper",
    "hot",
    "HOT",
    "turbo",
    "inferno",
    "PARULA",
]


@pytest.mark.parametrize("name", COLOR_MAPS)
@pytest.mark.parametrize(("suffix", "max_error"), [("png", 0.6), ("jpg", 5)])
def test_read_image_with_color_map_recovers_intensity(tmp_path, name, suffix, max_error):
    image = create_speckle()
    Image.fromarray(apply_color_map(image, name)).save(tmp_path / f"a.{suffix}", quality=85)
    recovered = read_image(tmp_path / f"a.{suffix}")
    assert np.abs(recovered.astype(int) - image).mean() < max_error
    assert np.median(recovered[:, :8]) <= (0 if suffix == "png" else 2)


@pytest.mark.parametrize("name", ["jet", "viridis", "amber"])
@pytest.mark.parametrize("level", [0, 255])
def test_convert_to_grey_with_neutral_background_preserves_its_level(name, level):
    image = create_speckle()
    rgb = apply_color_map(image, name).copy()
    rgb[:, :12] = level
    recovered = convert_to_grey(rgb)
    assert (recovered[:, :12] == level).all()
    assert np.abs(recovered.astype(int) - image)[:, 12:].mean() < 0.6


def test_convert_to_grey_without_color_map_returns_luma():
    annotated = np.dstack([create_speckle()] * 3)
    cv2.circle(annotated, (48, 60), 30, (0, 255, 0), 2)
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    for rgb in (annotated, noise, np.full((5, 4, 3), (200, 30, 30), np.uint8)):
        assert np.array_equal(convert_to_grey(rgb), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY))


def test_read_image_with_unknown_rainbow_map_raises_until_named(tmp_path):
    image = np.random.default_rng(0).integers(256, size=(64, 64), dtype=np.uint8)
    Image.fromarray(apply_color_map(image, "Spectral")).save(tmp_path / "a.png")
    with pytest.raises(DatasetError, match=r"a\.png.*color_map"):
        read_image(tmp_path / "a.png")
    assert np.abs(read_image(tmp_path / "a.png", color_map="Spectral").astype(int) - image).max() <= 1


@pytest.mark.parametrize(
    ("suffix", "dtype", "channel_count"),
    [
        ("ppm", np.uint16, 3),
        ("pgm", np.uint16, 1),
        ("png", np.uint16, 3),
        ("tif", np.float64, 1),
        ("tif", np.float32, 3),
    ],
)
def test_read_image_with_12_bit_values_scales_by_white_level(tmp_path, suffix, dtype, channel_count):
    image = create_speckle()
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(
        path, np.dstack([image.astype(dtype) * 16] * channel_count), [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )
    size, peak = probe_image(path)
    assert (size, infer_white_level(peak)) == (image.shape, 4095)
    assert np.abs(read_image(path, 4095).astype(int) - image).max() <= 1


@pytest.mark.parametrize(("gain", "expected"), [(1, 255), (16, 4095), (257, 65535)])
def test_probe_image_with_hot_pixels_ignores_them(tmp_path, gain, expected):
    values = create_speckle().astype(np.uint16) * gain
    values[5, 50] = values[90, 20] = 65535
    cv2.imwrite(tmp_path / "a.png", values)
    assert infer_white_level(probe_image(tmp_path / "a.png")[1]) == expected
    assert read_image(tmp_path / "a.png", expected)[5, 50] == 255


def test_read_image_with_truncated_float64_tiff_raises(tmp_path):
    cv2.imwrite(tmp_path / "a.tif", create_speckle().astype(np.float64))
    (tmp_path / "a.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:3000])
    with pytest.raises(DatasetError, match="damaged"):
        read_image(tmp_path / "a.tif")
