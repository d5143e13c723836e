"""The record of one object, and its measurement in metres and degrees."""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.data.recordings.metadata import Pose
from sacup.data.recordings.navigation import WGS84
from sacup.inference.contacts.regions import Region, measure_rectangle
from sacup.sonar.geometry import Fan, ParallelBeams
from sacup.visualization import stretch_contrast

_THUMBNAIL_PIXELS = 192
_MIN_CROP_PIXELS = 64
_CROP_MARGIN = 0.5
"""On each side, as a fraction of the object's length. The margin includes the shadow."""
_OUTLINE_BGR = (0, 200, 255)
_POSITION_ERROR_PER_RANGE = 0.03
"""A heading error of about 2 degrees."""


@dataclass(frozen=True)
class Measurement:
    """An object's position and size at one time. Fields are None where the frame does not determine them."""

    seconds: float | None
    range_metres: float | None
    """The slant range to the centre."""
    bearing_degrees: float | None
    """Clockwise from the sonar's heading."""
    length_metres: float | None
    width_metres: float | None
    length_pixels: float
    width_pixels: float
    latitude: float | None
    longitude: float | None

    @property
    def position_tolerance(self) -> float:
        """The distance in metres within which two measurements can be of one object."""
        return (self.length_metres or 0) / 2 + _POSITION_ERROR_PER_RANGE * (self.range_metres or 0)

    def measure_distance(self, other: Measurement) -> float:
        """Return the distance over ground in metres, or infinity if a position is unknown."""
        if self.latitude is None or other.latitude is None:
            return math.inf
        return WGS84.inv(self.longitude, self.latitude, other.longitude, other.latitude)[2]


@dataclass(frozen=True)
class Snapshot:
    """An object's appearance in one frame."""

    frame_name: str
    file: Path
    sequence: str
    start_time: float | None
    centre: tuple[float, float]
    """(row, column)."""
    crop: np.ndarray
    crop_mask: np.ndarray

    @classmethod
    def from_region(cls, frame: StreamedFrame, region: Region) -> Snapshot:
        crop_side = max(round((1 + 2 * _CROP_MARGIN) * max(region.mask.shape)), _MIN_CROP_PIXELS)
        window = []
        padding = []
        for axis_slice, axis_length in zip(region.window, frame.image.shape, strict=True):
            start = max(
                min((axis_slice.start + axis_slice.stop - crop_side) // 2, axis_length - crop_side), 0
            )
            window.append(slice(start, min(start + crop_side, axis_length)))
            padding.append((axis_slice.start - start, window[-1].stop - axis_slice.stop))
        crop = frame.image[tuple(window)].copy()
        crop_mask = np.pad(region.mask, padding).view(np.uint8)
        if max(crop.shape) > _THUMBNAIL_PIXELS:
            crop, crop_mask = _resize_to_thumbnail(crop, crop_mask)
        centre = (float(region.centre[1]), float(region.centre[0]))
        return cls(frame.name, frame.file, frame.sequence or "", frame.start_time, centre, crop, crop_mask)

    def encode_thumbnail(self) -> bytes:
        """Return a JPEG file of the object with its outline."""
        crop, crop_mask = _resize_to_thumbnail(self.crop, self.crop_mask)
        image = cv2.cvtColor(stretch_contrast(crop), cv2.COLOR_GRAY2BGR)
        # Dilation prevents the contour from occluding the echo.
        dilated_mask = cv2.dilate(crop_mask, np.ones((5, 5), np.uint8))
        contours, _ = cv2.findContours(dilated_mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(image, contours, -1, _OUTLINE_BGR, 1, cv2.LINE_AA)
        return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, 85))[1].tobytes()


def _resize_to_thumbnail(crop: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = _THUMBNAIL_PIXELS / max(crop.shape)
    size = [max(round(side * factor), 1) for side in crop.shape[::-1]]
    interpolation = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    resized_mask = cv2.resize(mask * 255, size, interpolation=interpolation) > 100
    return cv2.resize(crop, size, interpolation=interpolation), resized_mask.view(np.uint8)


@dataclass(frozen=True)
class LinkedObject:
    """A linker's output for an object that has left the sonar's field of view."""

    class_scores: np.ndarray
    """The sum of the pixels' confidences over all frames, by class index."""
    total_area: int
    frame_count: int
    first_seconds: float | None
    last_seconds: float | None
    measurement: Measurement
    snapshot: Snapshot
    is_stationary: bool
    strip_index: int | None = None


def get_metres_per_pixel(frame: StreamedFrame) -> float | None:
    """Return the scale of square pixels, which a fan and its range also determine."""
    if frame.metres_per_pixel is None and frame.max_range_metres and isinstance(frame.geometry, Fan):
        return frame.max_range_metres / frame.geometry.far
    return frame.metres_per_pixel


def measure_object(frame: StreamedFrame, centre: np.ndarray, hull: np.ndarray, pose: Pose) -> Measurement:
    """Measure an object from its (column, row) `centre` and `hull`. In a tile, rows may lie outside it."""
    scale = get_metres_per_pixel(frame)
    range_metres, bearing = _locate_point(frame, centre)
    length_pixels, width_pixels = (side + 1 for side in measure_rectangle(hull))
    altitude = pose.altitude or 0.0
    length_metres = width_metres = None
    if scale:
        points = hull * [getattr(frame.geometry, "pixel_aspect", 1), 1] * scale
        if frame.tile:
            points[:, 0] = _project_to_seabed(points[:, 0] - (frame.image.shape[1] - 1) / 2 * scale, altitude)
        length_metres, width_metres = (side + scale for side in measure_rectangle(points))
    latitude = longitude = None
    if not (pose.latitude is None or pose.heading is None or range_metres is None or bearing is None):
        ground_range = math.sqrt(max(range_metres**2 - altitude**2, 0))
        longitude, latitude, _ = WGS84.fwd(
            pose.longitude, pose.latitude, pose.heading + bearing, ground_range
        )
    return Measurement(
        pose.seconds, range_metres, bearing, length_metres, width_metres, length_pixels, width_pixels,
        latitude, longitude,
    )  # fmt: skip


def _project_to_seabed(slant_ranges: np.ndarray, altitude: float) -> np.ndarray:
    """Convert signed slant ranges to ground ranges, unless the object overlaps the water column."""
    if np.abs(slant_ranges).min() <= altitude:
        return slant_ranges
    return np.sign(slant_ranges) * np.sqrt(slant_ranges**2 - altitude**2)


def _locate_point(frame: StreamedFrame, point: np.ndarray) -> tuple[float | None, float | None]:
    """Return the range in metres and the bearing in degrees of (column, row)."""
    geometry = frame.geometry
    if isinstance(geometry, Fan):
        range_pixels, bearing = geometry.to_polar(point[1], point[0])
        scale = get_metres_per_pixel(frame)
        return scale and float(range_pixels * scale), math.degrees(bearing)
    if not (isinstance(geometry, ParallelBeams) and geometry.direction and frame.max_range_metres):
        return None, None
    axis = 0 if geometry.direction in ("up", "down", "up_and_down") else 1
    fraction = float(point[1 - axis] + 0.5) / frame.image.shape[axis]
    if geometry.direction in ("left_and_right", "up_and_down"):
        side_bearing = math.copysign(90, fraction - 0.5) if frame.tile else None
        return abs(2 * fraction - 1) * frame.max_range_metres, side_bearing
    return (
        fraction if geometry.direction in ("down", "right") else 1 - fraction
    ) * frame.max_range_metres, None
