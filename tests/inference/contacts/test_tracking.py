"""Simulated recordings, read from their real formats and segmented by a threshold with injected errors."""

import math
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest

from sacup.data.frame_streams import StreamedFrame, find_inputs
from sacup.inference.tracking import ContactTracker
from tests.data.recordings import scenes, writers

CLASSES = ["background", "mine", "rock"]


def segment_frame(image, generator, miss_rate=0.0, flicker_rate=0.0, false_alarm_rate=0.0):
    component_count, component_ids = cv2.connectedComponents((image > 160).view(np.uint8))
    class_ids = np.where(generator.random(component_count) < flicker_rate, 2, 1) * (
        generator.random(component_count) >= miss_rate
    )
    class_ids[0] = 0
    labels = class_ids[component_ids].astype(np.uint8)
    if generator.random() < false_alarm_rate:
        row, column = generator.integers(0, np.subtract(image.shape, 6))
        labels[row : row + 6, column : column + 6] = 2
    return labels, np.full(image.shape, generator.uniform(0.8, 1), np.float32)


def track_recording(path, seed=0, **error_rates):
    generator = np.random.default_rng(seed)
    with ContactTracker(CLASSES, 16) as tracker:
        for frame in find_inputs([path])[0].read_frames():
            tracker.update(frame, *segment_frame(frame.image, generator, **error_rates))
        return tracker.finish()


def track_masks(masks, confidence=0.9):
    with ContactTracker(CLASSES, 16) as tracker:
        for index, mask in enumerate(masks):
            frame = StreamedFrame(f"clip/{index}", Path("clip.mp4"), mask * 99, index / 10, sequence="clip")
            tracker.update(frame, mask, np.broadcast_to(np.float32(confidence), mask.shape))
        return tracker.finish()


def simulate_discs(motion, frame_count, generator):
    """Return the (frames, objects, 3) discs in the sonar's coordinates."""
    seconds = np.arange(frame_count)[:, None] / 10
    if motion == "fish":  # A fixed sonar, and fish that cross it in both directions.
        object_count = 24
        speeds = generator.uniform(0.5, 1.5, object_count) * generator.choice([-1, 1], object_count)
        x = speeds * (seconds - generator.uniform(1, frame_count / 10 - 1, object_count))
        y = generator.permutation(np.linspace(3, 9.8, object_count)) + 0.1 * np.sin(
            seconds + np.arange(object_count)
        )
        positions = x + 1j * y
    else:  # A sonar that advances over fixed objects, steadily or with abrupt pans of up to 6 degrees.
        object_count = 24
        world_positions = generator.uniform(-1, 1, object_count) + 1j * (5 + 0.9 * np.arange(object_count))
        pans = np.repeat(generator.uniform(-3, 3, frame_count // 5), 5)[:, None] * (motion == "panning")
        positions = (world_positions - 1.5j * seconds) * np.exp(1j * np.radians(pans + 3 * np.sin(seconds)))
    radii = np.broadcast_to(generator.uniform(0.08, 0.16, object_count), positions.shape)
    return np.stack([positions.real, positions.imag, radii], axis=-1)


def score_fan_contacts(contacts, discs):
    """Return the fraction of objects that are listed exactly once, within 2% of their range."""
    match_counts = Counter()
    for contact in contacts:
        measurement = contact.measurement
        expected_discs = discs[round(10 * measurement.seconds)]
        position = 1j * measurement.range_metres * np.exp(-1j * math.radians(measurement.bearing_degrees))
        distances = np.abs(expected_discs[:, 0] + 1j * expected_discs[:, 1] - position)
        index = distances.argmin()
        range_error = abs(measurement.range_metres / np.hypot(*expected_discs[index, :2]) - 1)
        if distances[index] < 0.3:
            match_counts[index] += 1 if range_error <= 0.02 else 2
    return sum(match_count == 1 for match_count in match_counts.values()) / discs.shape[1]


@pytest.mark.parametrize("motion", ["fish", "advancing", "panning"])
def test_aris_objects_with_misses_and_flicker_are_listed_once(motion, tmp_path):
    discs = simulate_discs(motion, 150, np.random.default_rng(0))
    path = scenes.write_aris_scene(tmp_path / "scene.aris", discs)
    contacts = track_recording(path, miss_rate=0.2, flicker_rate=0.2, false_alarm_rate=0.2)
    assert score_fan_contacts(contacts, discs) >= 0.95
    assert len(contacts) <= discs.shape[1] + 1
    assert sum(contact.class_index == 1 for contact in contacts) >= discs.shape[1] - 1


def test_range_setting_change_keeps_one_contact_with_metric_size(tmp_path):
    path = scenes.write_aris_scene(
        tmp_path / "zoom.aris", [[(0.4, 5, 0.25)]] * 12, periods=[40] * 6 + [22] * 6
    )
    (contact,) = track_recording(path)
    assert (contact.frame_count, contact.first_seconds, contact.last_seconds) == (12, 0, 1.1)
    assert contact.measurement.range_metres == pytest.approx(math.hypot(0.4, 5), rel=0.005)
    assert contact.measurement.bearing_degrees == pytest.approx(math.degrees(math.atan2(0.4, 5)), abs=0.2)
    assert contact.measurement.length_metres == pytest.approx(0.5, rel=0.1)


def test_aris_with_navigation_georeferences_and_merges_a_second_observation(tmp_path):
    headings = [70] * 5 + [160] * 40 + [75] * 5
    east, north = scenes.rotate_to_world(0.5, 8, 70)
    discs = [[(*scenes.rotate_to_world(east, north, -heading), 0.2)] for heading in headings]
    poses = [(*scenes.ORIGIN, heading) for heading in headings]
    (contact,) = track_recording(scenes.write_aris_scene(tmp_path / "pan.aris", discs, poses))
    position = scenes.convert_to_metres(contact.measurement.latitude, contact.measurement.longitude)
    assert math.dist(position, (east, north)) < 0.1
    assert (contact.frame_count, contact.last_seconds) == (10, 4.9)


@pytest.mark.parametrize(
    "options", [{}, {"omit": ("speed", "heading"), "layback": 25.0}, {"pair_count": 2, "heading": 359.9}]
)
def test_side_scan_objects_across_tile_borders_are_listed_once_within_1_metre(options, tmp_path):
    generator = np.random.default_rng(0)
    x = generator.uniform(6, 22, 40) * generator.choice([-1, 1], 40)
    boxes = [(x[index], 4 + 5.3 * index, 1.2, 2.4) for index in range(40)]
    boxes.append((26, 100, 1, 130))  # A pipeline that spans several tiles.
    contacts = track_recording(scenes.write_xtf_scene(tmp_path / "line.xtf", boxes, 1100, **options))
    assert len(contacts) == len(boxes)
    measurements = [contact.measurement for contact in contacts]
    positions = np.array(
        [
            scenes.convert_to_metres(measurement.latitude, measurement.longitude)
            for measurement in measurements
        ]
    )
    for x, y, width, length in boxes:
        distances = np.hypot(*(positions - scenes.rotate_to_world(x, y, options.get("heading", 30))).T)
        measurement = measurements[distances.argmin()]
        assert distances.min() < 0.5
        assert measurement.range_metres == pytest.approx(math.hypot(x, 5), rel=0.02)
        assert measurement.bearing_degrees == math.copysign(90, x)
        assert measurement.seconds == pytest.approx(y / 2, abs=0.15)
        assert measurement.length_metres == pytest.approx(length, abs=0.4, rel=0.01)
        assert measurement.width_metres == pytest.approx(width, abs=0.3)


def test_lowrance_objects_with_quantized_positions_are_within_1_metre(tmp_path):
    boxes = [(-12, 20, 1, 2), (9, 41, 1, 2)]
    along_track = np.arange(400) * 0.15
    pings = (50 * scenes.render_side_scan(boxes, along_track, 20, 3, 300, gain_exponent=0.2)).astype(np.uint8)
    poses = [(*scenes.convert_to_degrees(*scenes.rotate_to_world(0, y, 200)), 200) for y in along_track]
    frames = [
        writers.encode_lowrance_frame(3, ping, 20, index / 10, poses[index], 1.5, 3)
        for index, ping in enumerate(pings)
    ]
    contacts = track_recording(writers.write_file(tmp_path / "lake.sl3", writers.encode_lowrance(3, frames)))
    contacts.sort(key=lambda contact: contact.first_seconds)
    for contact, box in zip(contacts, boxes, strict=True):
        position = scenes.convert_to_metres(contact.measurement.latitude, contact.measurement.longitude)
        assert math.dist(position, scenes.rotate_to_world(*box[:2], 200)) < 1


def test_side_scan_without_speed_reports_range_but_no_size(tmp_path):
    path = scenes.write_xtf_scene(tmp_path / "line.xtf", [(-15, 90, 2, 8)], 700, omit=("speed", "position"))
    (contact,) = track_recording(path)
    assert contact.measurement.range_metres == pytest.approx(math.hypot(15, 5), rel=0.01)
    assert (contact.measurement.length_metres, contact.measurement.latitude) == (None, None)


def test_many_fixed_objects_with_unstable_masks_are_listed_once():
    generator = np.random.default_rng(0)
    masks = np.zeros((40, 200, 300), np.uint8)
    for mask in masks:
        for centre in np.mgrid[25:300:50, 25:200:50].reshape(2, -1).T[generator.random(24) > 0.2]:
            cv2.circle(
                mask, (centre + generator.integers(-1, 2, 2)).tolist(), int(generator.integers(5, 9)), 1, -1
            )
    assert len(track_masks(masks)) == 24


def test_crossing_objects_have_no_identity_switch():
    masks = np.zeros((40, 100, 200), np.uint8)
    for index, mask in enumerate(masks):
        mask[45:55, 4 * index + 10 : 4 * index + 20] = 1
        mask[45:55, 180 - 4 * index : 190 - 4 * index] = 2
    contacts = track_masks(masks)
    assert sorted(contact.class_index for contact in contacts) == [1, 2]
    assert all(contact.confidence == pytest.approx(0.9) for contact in contacts)


@pytest.mark.parametrize("split_frames", [slice(0, 8), slice(8, 16), slice(1, None, 2)])
def test_object_that_splits_in_some_frames_is_listed_once(split_frames):
    masks = np.zeros((24, 100, 200), np.uint8)
    masks[:, 40:50, 50:110] = 1
    masks[split_frames, :, 85:93] = 0
    assert len(track_masks(masks)) == 1


@pytest.mark.parametrize(("confidence", "expected_count"), [(0.55, 1), (0.95, 2)])
def test_touching_classes_merge_only_when_uncertain(confidence, expected_count):
    masks = np.zeros((5, 100, 200), np.uint8)
    masks[:, 40:60, 50:80] = 1
    masks[:, 40:60, 80:95] = 2
    assert len(track_masks(masks, confidence)) == expected_count


@pytest.mark.parametrize(("frame_count", "expected_count"), [(1, 1), (3, 1), (20, 0)])
def test_single_detection_is_listed_only_in_short_sequence(frame_count, expected_count):
    masks = np.zeros((frame_count, 50, 50), np.uint8)
    masks[0, 10:20, 10:20] = 1
    assert len(track_masks(masks)) == expected_count


def test_noise_masks_are_tracked_without_error():
    noise = np.random.default_rng(0).integers(0, 3, (6, 30, 30), np.uint8)
    contacts = track_masks(noise.repeat(5, axis=1).repeat(5, axis=2), confidence=0.5)
    assert all(0 < contact.confidence <= 0.5 for contact in contacts)
    assert contacts
