"""Generators of fan images, surrounds and overlays for the geometry tests."""

import math

import cv2
import numpy as np

from sacup.sonar.geometry import Fan


def sample_fan(rng, min_degrees=20, max_degrees=360, margin=30):
    """A fan of random heading and aperture, and the size of a frame that contains it."""
    degrees = min(math.exp(rng.uniform(math.log(min_degrees), math.log(1.3 * max_degrees))), max_degrees)
    # Gaps of a few degrees are below the resolution of the fit.
    aperture = math.tau if degrees > 340 else math.radians(degrees)
    far_range = rng.uniform(150, 300) * (1.5 if degrees < 60 else 1)
    near_range = rng.choice([0, 0.2 * far_range])
    outline = Fan(
        (0, 0), heading := rng.uniform(-math.pi, math.pi), aperture, near_range, far_range
    ).get_outline()
    apex = margin - outline.min(axis=0)
    size = np.ptp(outline, axis=0).astype(int) + 2 * margin
    return Fan(tuple(apex.tolist()), heading, aperture, near_range, far_range), tuple(size.tolist())


def render_speckle(size, rng):
    """A uint8 speckled seabed with smooth variations in reflectivity."""
    reflectivity = cv2.resize(rng.uniform(50, 110, (6, 6)), size[::-1], interpolation=cv2.INTER_CUBIC)
    return (reflectivity * cv2.blur(rng.gamma(6, 1 / 6, size), (2, 2))).clip(1, 254).astype(np.uint8)


def render_fan(fan, size, rng, surround=0):
    return np.where(fan.get_insonified_mask(size), render_speckle(size, rng), surround).astype(np.uint8)


def create_surround(kind, size, rng):
    if kind == "noise":
        return rng.normal(16, 2, size)
    if kind == "gradient":
        return np.broadcast_to(np.linspace(20, 200, size[0])[:, None], size)
    if kind == "letterbox":
        return np.pad(np.zeros(np.subtract(size, 24)), 12, constant_values=114)
    return np.full(size, {"black": 0, "grey": 80, "white": 255}[kind])


def draw_overlays(image, fan, grey=255, thickness=1, line_type=cv2.LINE_8):
    """A copy of `image` with range rings, their labels, bearing lines and a caption."""
    image = image.copy()

    def draw_curve(ranges, bearings):
        points = np.stack(fan.to_pixels(ranges, bearings)[::-1], axis=1)
        cv2.polylines(image, [np.rint(16 * points).astype(np.int32)], False, grey, thickness, line_type, 4)

    for index, radius in enumerate(np.linspace(fan.near, fan.far, 6)[1:-1]):
        draw_curve(radius, np.linspace(-0.5, 0.5, 200) * fan.aperture)
        row, column = fan.to_pixels(radius + 6, 0.05)
        cv2.putText(image, f"{index}.5 m", (int(column), int(row)), 0, 0.45, grey, 1, line_type)
    for fraction in (-0.25, 0.25):
        draw_curve(np.array([fan.near, fan.far]), fraction * fan.aperture)
    cv2.putText(image, "Gain 40 dB 12:30:05", (4, 14), 0, 0.45, grey, 1, line_type)
    return image


def add_colour_bar(image, gap=8):
    """A wider copy of `image` with a labelled colour bar `gap` pixels to the right of it."""
    height, width = image.shape
    image = np.pad(image, [(0, 0), (0, 70)], constant_values=image[-1, -1])
    image[8:-8, width + gap : width + gap + 22] = np.linspace(255, 0, height - 16)[:, None]
    for row in (16, height // 2, height - 10):
        cv2.putText(image, "-30", (width + gap + 23, row), 0, 0.4, 200)
    return image


def compress_jpeg(image, quality):
    _, buffer = cv2.imencode(".jpg", np.ascontiguousarray(image), [cv2.IMWRITE_JPEG_QUALITY, quality])
    return cv2.imdecode(buffer, cv2.IMREAD_GRAYSCALE)
