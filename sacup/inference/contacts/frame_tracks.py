"""The state of one object that is tracked from frame to frame."""

import statistics
from dataclasses import dataclass, field

import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.data.recordings.metadata import Pose
from sacup.inference.contacts.contact import LinkedObject, Measurement, Snapshot, measure_object
from sacup.inference.contacts.regions import Region
from sacup.sonar.geometry import Fan

MIN_DETECTION_COUNT = 3
"""Shorter tracks are false alarms, unless the sequence is too short or its frame rate too low."""
MAX_GAP_SECONDS = 3.0
MIN_GAP_FRAMES = 3
VELOCITY_GAIN = 0.3
_ERROR_GAIN = 0.2
_MAX_VIEW_COUNT = 16


@dataclass(frozen=True)
class _View:
    measurement: Measurement
    snapshot: Snapshot
    area: float
    confidence: float
    is_clipped: bool


@dataclass(frozen=True)
class Detection:
    region: Region
    position: complex
    """x + iy, which makes a rotation about the sonar a multiplication."""
    length: float
    area: float


@dataclass(eq=False)
class Track:
    position: complex
    detection: Detection
    first_seconds: float | None
    first_frame_index: int
    class_scores: np.ndarray
    last_seconds: float | None = None
    velocity: complex = 0j
    error: float = 0.0
    """A running mean of the distance between predicted and detected positions."""
    is_clipped: bool = False
    total_area: int = 0
    detection_count: int = 0
    gap_frames: int = 0
    gap_seconds: float = 0.0
    covered_frames: int = 0
    """Frames of the current gap in which its position lay inside another region of its class."""
    views: list[_View] = field(default_factory=list)
    """An evenly spaced sample of at most `_MAX_VIEW_COUNT` detections."""
    view_stride: int = 1

    @property
    def is_confirmed(self) -> bool:
        return self.detection_count >= MIN_DETECTION_COUNT

    def is_steady(self, interval: float) -> bool:
        """Test whether the motion in one frame `interval` is established, and larger than mask jitter."""
        step = abs(self.velocity) * interval
        return self.detection_count > MIN_DETECTION_COUNT and step > max(
            self.error, self.detection.length / 6
        )


def is_expired(track: Track) -> bool:
    if not track.is_confirmed:
        return track.gap_frames > 2 * MIN_GAP_FRAMES
    return track.gap_frames > MIN_GAP_FRAMES and track.gap_seconds > MAX_GAP_SECONDS


def update_velocity(track: Track, detection: Detection) -> None:
    residual = detection.position - track.position
    is_jitter = abs(residual) < detection.length / 4
    gain = VELOCITY_GAIN if is_jitter else max(1 / track.detection_count, VELOCITY_GAIN)
    track.velocity += gain * residual / track.gap_seconds
    track.error += _ERROR_GAIN * (abs(residual) / track.gap_frames - track.error)


def add_detection(track: Track, frame: StreamedFrame, detection: Detection) -> None:
    region = detection.region
    track.is_clipped = bool(measure_edge_distances(frame, *region.hull.T[::-1]).min() < 2)
    if track.detection_count % track.view_stride == 0:
        pose = frame.poses[0] if frame.poses else Pose(frame.seconds)
        measurement = measure_object(frame, region.centre, region.hull, pose)
        snapshot = Snapshot.from_region(frame, region)
        track.views.append(_View(measurement, snapshot, detection.area, region.confidence, track.is_clipped))
        if len(track.views) > _MAX_VIEW_COUNT:
            del track.views[1::2]
            track.view_stride *= 2
    track.position = detection.position
    track.detection = detection
    track.last_seconds = frame.seconds
    track.class_scores += region.class_scores
    track.total_area += region.area
    track.detection_count += 1
    track.gap_frames = track.covered_frames = 0
    track.gap_seconds = 0.0


def measure_edge_distances(frame: StreamedFrame, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each point's signed distance in pixels to the nearest frame or fan edge, negative outside."""
    height, width = frame.image.shape
    distances = [rows, columns, height - 1 - rows, width - 1 - columns]
    if isinstance(fan := frame.geometry, Fan):
        ranges, bearings = fan.to_polar(rows, columns)
        distances += [ranges - fan.near, fan.far - ranges]
        if not fan.is_full_circle:
            distances.append((fan.aperture / 2 - np.abs(bearings)) * ranges)
    return np.min(distances, axis=0)


def summarize_track(track: Track) -> LinkedObject:
    """Measure the object in its most confident view among the unclipped views of near-median area."""
    views = [view for view in track.views if not view.is_clipped] or track.views
    median_area = statistics.median_high(view.area for view in views)
    best_view = max(
        (view for view in views if 0.8 <= view.area / median_area <= 1.25), key=lambda view: view.confidence
    )
    displacement = views[0].measurement.measure_distance(views[-1].measurement)
    return LinkedObject(
        track.class_scores,
        track.total_area,
        track.detection_count,
        track.first_seconds,
        track.last_seconds,
        best_view.measurement,
        best_view.snapshot,
        is_stationary=displacement <= best_view.measurement.position_tolerance,
    )
