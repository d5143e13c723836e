"""Simulated surveys with known objects. Positions are metres, x east or starboard, y north or forward."""

import math

import numpy as np

from sacup.data.recordings.aris import compute_bearings
from tests.data.recordings import writers

ORIGIN = (48.0, -68.0)
OBJECT_LEVEL = 230
ARIS_DELAY = 2000
ARIS_PERIOD = 40
ARIS_ROWS = 300


def convert_to_degrees(east, north):
    """Offset `ORIGIN` by the WGS 84 radii of curvature, independently of pyproj."""
    eccentricity_squared = 0.00669437999014
    latitude = math.radians(ORIGIN[0])
    factor = 1 - eccentricity_squared * math.sin(latitude) ** 2
    meridian_radius = 6378137 * (1 - eccentricity_squared) / factor**1.5
    parallel_radius = 6378137 * math.cos(latitude) / math.sqrt(factor)
    return ORIGIN[0] + math.degrees(north / meridian_radius), ORIGIN[1] + math.degrees(east / parallel_radius)


def convert_to_metres(latitude, longitude):
    latitude_per_metre, longitude_per_metre = np.subtract(convert_to_degrees(1, 1), ORIGIN)
    return (longitude - ORIGIN[1]) / longitude_per_metre, (latitude - ORIGIN[0]) / latitude_per_metre


def render_beams(discs, ranges, bearings, rng):
    """Return uint8 (ranges, bearings) of speckle and bright (x, y, radius) discs."""
    x = np.outer(ranges, np.sin(bearings))
    y = np.outer(ranges, np.cos(bearings))
    samples = rng.integers(20, 70, x.shape, np.uint8)
    for disc_x, disc_y, radius in discs:
        if abs(math.atan2(disc_x, disc_y)) < np.abs(bearings).max() + 0.3:
            samples[(x - disc_x) ** 2 + (y - disc_y) ** 2 <= radius**2] = OBJECT_LEVEL
    return samples


def write_aris_scene(path, discs_by_frame, poses=None, periods=None):
    """Write 10 frames a second of 96 beams, from 1.5 m to 10.4 m at the default period."""
    rng = np.random.default_rng(0)
    frames = []
    for index, discs in enumerate(discs_by_frame):
        period = periods[index] if periods else ARIS_PERIOD
        ranges = (ARIS_DELAY + period * np.arange(ARIS_ROWS)) * writers.SOUND_SPEED / 2e6
        samples = render_beams(discs, ranges, compute_bearings(96, False), rng)
        pose = poses[index] if poses else (0, 0, 0)
        frames.append(writers.encode_aris_frame(samples, index / 10, ARIS_DELAY, period, pose))
    return writers.write_file(path, writers.encode_aris(frames))


def render_side_scan(boxes, along_track, max_range, altitude, sample_count, gain_exponent=1.0):
    """Return float (pings, 2 * sample_count) from port to starboard, with transmission loss.

    A box is (x, y, width, length) on the seabed, where y is along the track.
    """
    slant_ranges = ((np.arange(2 * sample_count) + 0.5) / sample_count - 1) * max_range
    ground_ranges = np.sign(slant_ranges) * np.sqrt((slant_ranges**2 - altitude**2).clip(min=0))
    lines = np.random.default_rng(0).uniform(0.7, 1.3, (len(along_track), len(slant_ranges)))
    for x, y, width, length in boxes:
        lines[np.ix_(np.abs(along_track - y) <= length / 2, np.abs(ground_ranges - x) <= width / 2)] = 4
    lines[:, np.abs(slant_ranges) < altitude] *= 0.02
    return lines / np.maximum(np.abs(slant_ranges) / max(altitude, 1), 1) ** gain_exponent


def write_xtf_scene(
    path, boxes, ping_count, *, heading=30.0, speed=2.0, altitude=5.0, layback=0.0, pair_count=1, omit=()
):
    """Write a straight line from `ORIGIN` at 30 m range and 10 pings a second, with one fix a second.

    `omit` names the fields that the file leaves at 0: "speed", "position" or "heading".
    """
    along_track = speed * np.arange(ping_count) / 10
    lines = (5000 * render_side_scan(boxes, along_track, 30, altitude, 256)).astype("<u2")
    content = [writers.encode_xtf_header(sides=(1, 2) * pair_count)]
    for index, line in enumerate(lines):
        fix_distance = along_track[index - index % 10] + layback
        position = convert_to_degrees(*rotate_to_world(0, fix_distance, heading))
        pose = (*((0, 0) if "position" in omit else position), 0 if "heading" in omit else heading)
        reported_speed = 0 if "speed" in omit else speed
        channels = np.split(line, 2) * pair_count
        content.append(
            writers.encode_xtf_ping(channels, 30, index / 10, pose, reported_speed, altitude, layback)
        )
    return writers.write_file(path, b"".join(content))


def rotate_to_world(starboard, forward, heading):
    sine = math.sin(math.radians(heading))
    cosine = math.cos(math.radians(heading))
    return forward * sine + starboard * cosine, forward * cosine - starboard * sine
