import math
from pathlib import Path

import numpy as np
import pytest

from sacup.data.frame_streams import StreamedFrame
from sacup.inference.detections import find_objects
from sacup.sonar.fan_fitting import fit_geometry
from sacup.sonar.geometry import Fan, ParallelBeams

CLASSES = ["background", "can", "tire"]
FAN = Fan((210, 150), 0, math.radians(90), 30, 200)


def list_objects(labels, geometry):
    frame = StreamedFrame("a", Path("a.png"), labels, geometry=geometry, max_range_metres=10)
    confidence = np.where(labels == 1, 0.5, 0.75).astype(np.float16)
    return find_objects(frame, labels, confidence, CLASSES, min_area=4)


def test_find_objects_lists_regions_of_min_area_by_confidence():
    labels = np.zeros((40, 60), np.uint8)
    labels[2:5, 10:20] = labels[30:32, 50:53] = 1
    labels[5:9, 10:12] = labels[20, 20] = 2
    keys = ("class", "confidence", "area", "box", "centre")
    assert [tuple(map(detection.get, keys)) for detection in list_objects(labels, ParallelBeams())] == [
        ("tire", 0.75, 8, {"top": 5, "left": 10, "height": 4, "width": 2}, [6.5, 10.5]),
        ("can", 0.5, 30, {"top": 2, "left": 10, "height": 3, "width": 10}, [3, 14.5]),
        ("can", 0.5, 6, {"top": 30, "left": 50, "height": 2, "width": 3}, [30.5, 51]),
    ]


@pytest.mark.parametrize("variant", [0, 1, 2, 3, "stretched"])
def test_find_objects_in_rotated_or_stretched_fan_gives_same_position(variant):
    labels = np.zeros((200, 300), np.uint8)
    labels[88:93, 198:203] = 1  # 120 pixels ahead of the apex and 50 to its right
    if variant == "stretched":
        (detection,) = list_objects(labels.repeat(2, axis=1), FAN.resize(1, 2))
    else:
        image = 90 * np.rot90(FAN.get_insonified_mask(labels.shape), variant).astype(np.uint8, order="C")
        (detection,) = list_objects(np.rot90(labels, variant).copy(), fit_geometry(image))
    assert detection["bearing_degrees"] == pytest.approx(math.degrees(math.atan2(50, 120)), abs=0.5)
    assert detection["range_pixels"] == pytest.approx(130, abs=2)
    assert detection["range_metres"] == pytest.approx(6.5, abs=0.1)


@pytest.mark.parametrize(
    ("direction", "expected"),
    [
        ("up", 8),
        ("down", 2),
        ("left", 2.5),
        ("right", 7.5),
        ("left_and_right", 5),
        ("up_and_down", 6),
        (None, None),
    ],
)
def test_find_objects_with_parallel_beams_measures_range_along_them(direction, expected):
    labels = np.zeros((100, 200), np.uint8)
    labels[18:22, 148:152] = 1
    (detection,) = list_objects(labels, ParallelBeams(direction))
    assert (detection["range_metres"], detection["bearing_degrees"]) == (expected, None)
