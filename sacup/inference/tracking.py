"""Tracking objects across the predicted masks of a recording or video, to list each object once."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.inference.contacts.contact import LinkedObject, Measurement
from sacup.inference.contacts.frame_linking import FrameLinker
from sacup.inference.contacts.regions import find_regions
from sacup.inference.contacts.tile_linking import TileLinker

_MAX_OPEN_SEQUENCES = 16
"""The channels of one file interleave. Above this count, the least recently used sequence is flushed."""
_MAX_TRACK_POINTS = 2048
_GRID_DEGREES = 0.0005
"""The cell size, about 50 m, of the index of georeferenced contacts."""
_MIN_REVISIT_SECONDS = 20.0


@dataclass
class Contact:
    class_scores: np.ndarray
    total_area: int
    frame_count: int
    first_seconds: float | None
    last_seconds: float | None
    measurement: Measurement
    frame_name: str
    centre: tuple[float, float]
    """(row, column) in that frame."""
    file: Path
    sequence: str
    strip_index: int | None
    start_time: float | None
    thumbnail_extent: tuple[int, int]
    """The offset and size in the tracker's temporary file."""

    @property
    def class_index(self) -> int:
        return int(self.class_scores.argmax())

    @property
    def confidence(self) -> float:
        """The mean confidence of its pixels in all frames, where a pixel of another class counts as 0."""
        return float(self.class_scores.max() / self.total_area)


@dataclass
class SonarTrack:
    """The sonar's positions, subsampled evenly to at most `_MAX_TRACK_POINTS`."""

    points: list[tuple[float, float]] = field(default_factory=list)
    """(longitude, latitude). The last one is always the latest position."""
    last_seconds: float = -math.inf
    count: int = 0
    stride: int = 1

    def add_frame(self, frame: StreamedFrame) -> None:
        for pose in frame.poses:
            if pose.latitude is None or pose.longitude is None:
                continue
            if pose.seconds is not None:
                if frame.tile and 0 <= self.last_seconds - pose.seconds < self._get_duration(frame):
                    continue  # The previous tile had this position too.
                self.last_seconds = pose.seconds
            if self.points and (self.count - 1) % self.stride:
                self.points.pop()
            self.points.append((pose.longitude, pose.latitude))
            self.count += 1
            if len(self.points) > _MAX_TRACK_POINTS:
                del self.points[1:-1:2]
                self.stride *= 2

    @staticmethod
    def _get_duration(frame: StreamedFrame) -> float:
        return (frame.poses[-1].seconds or 0) - (frame.poses[0].seconds or 0)


class ContactTracker:
    """Call `update` with every frame in order, then `finish`. Use it as a context manager.

    Memory holds the objects in view and one small record for each contact. Thumbnails go to a temporary file.
    """

    def __init__(self, classes: Sequence[str], min_area: int) -> None:
        self.classes = classes
        self.tracks: dict[str, SonarTrack] = {}
        """By sequence. It has an entry for every sequence, with or without navigation."""
        self._min_area = min_area
        self._linkers: dict[str, FrameLinker | TileLinker] = {}
        self._contacts: list[Contact] = []
        self._grid: defaultdict[tuple[int, int], list[Contact]] = defaultdict(list)
        self._thumbnails = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._thumbnails.close()

    def update(self, frame: StreamedFrame, labels: np.ndarray, confidence: np.ndarray) -> None:
        """Add a frame with its (H, W) class indices and confidences. A still image is ignored."""
        if frame.sequence is None:
            return
        linker = self._linkers.pop(frame.sequence, None) or (TileLinker() if frame.tile else FrameLinker())
        self._linkers[frame.sequence] = linker
        if len(self._linkers) > _MAX_OPEN_SEQUENCES:
            self._add_contacts(self._linkers.pop(next(iter(self._linkers))).flush())
        self.tracks.setdefault(frame.sequence, SonarTrack()).add_frame(frame)
        regions = find_regions(labels, confidence, len(self.classes), self._min_area)
        self._add_contacts(linker.update(frame, regions))

    def finish(self) -> list[Contact]:
        """End all tracks, and return the contacts, most confident first."""
        while self._linkers:
            self._add_contacts(self._linkers.pop(next(iter(self._linkers))).flush())
        return sorted(self._contacts, key=lambda contact: -contact.confidence)

    def read_thumbnail(self, contact: Contact) -> bytes:
        """Return a JPEG file's content."""
        offset, size = contact.thumbnail_extent
        self._thumbnails.seek(offset)
        return self._thumbnails.read(size)

    def _add_contacts(self, objects: list[LinkedObject]) -> None:
        for linked_object in objects:
            snapshot = linked_object.snapshot
            offset = self._thumbnails.seek(0, 2)
            contact = Contact(
                linked_object.class_scores,
                linked_object.total_area,
                linked_object.frame_count,
                linked_object.first_seconds,
                linked_object.last_seconds,
                linked_object.measurement,
                snapshot.frame_name,
                snapshot.centre,
                snapshot.file,
                snapshot.sequence,
                linked_object.strip_index,
                snapshot.start_time,
                (offset, self._thumbnails.write(snapshot.encode_thumbnail())),
            )
            if not (linked_object.is_stationary and self._merge_by_position(contact)):
                self._contacts.append(contact)

    def _merge_by_position(self, contact: Contact) -> bool:
        """Merge a stationary contact into an earlier one, or else index it. Return whether it merged."""
        measurement = contact.measurement
        if measurement.latitude is None or measurement.longitude is None:
            return False
        row = math.floor(measurement.latitude / _GRID_DEGREES)
        column = math.floor(measurement.longitude / _GRID_DEGREES)
        candidates = [
            (distance, indexed_contact)
            for cell in product(range(row - 1, row + 2), range(column - 1, column + 2))
            for indexed_contact in self._grid.get(cell, ())
            if _is_separate_observation(contact, indexed_contact)
            and (distance := measurement.measure_distance(indexed_contact.measurement))
            <= max(measurement.position_tolerance, indexed_contact.measurement.position_tolerance)
        ]
        if not candidates:
            self._grid[row, column].append(contact)
            return False
        _merge_contacts(min(candidates, key=lambda candidate: candidate[0])[1], contact)
        return True


def _is_separate_observation(first: Contact, second: Contact) -> bool:
    """Test for two observations of one class in one recording that the linkers could not join."""
    if first.class_index != second.class_index or first.start_time != second.start_time:
        return False
    if first.sequence != second.sequence:  # The two frequencies of a side-scan sonar.
        shorter_name, longer_name = sorted((first.sequence, second.sequence), key=len)
        return str(PurePosixPath(longer_name).parent) == shorter_name
    times = (first.first_seconds, first.last_seconds, second.first_seconds, second.last_seconds)
    if first.strip_index != second.strip_index:
        return True
    if None in times:
        return False
    gap_seconds = max(times[0] - times[3], times[2] - times[1])  # type: ignore[operator]
    return gap_seconds > (0 if first.strip_index is None else _MIN_REVISIT_SECONDS)


def _merge_contacts(contact: Contact, other: Contact) -> None:
    """Update `contact` in place. The observation that shows more of the object provides the measurement."""
    if (other.measurement.length_metres or 0) > (contact.measurement.length_metres or 0):
        contact.measurement = other.measurement
        contact.frame_name = other.frame_name
        contact.centre = other.centre
        contact.file = other.file
        contact.thumbnail_extent = other.thumbnail_extent
    times = [
        seconds
        for observation in (contact, other)
        for seconds in (observation.first_seconds, observation.last_seconds)
        if seconds is not None
    ]
    contact.first_seconds = min(times, default=None)
    contact.last_seconds = max(times, default=None)
    contact.class_scores = contact.class_scores + other.class_scores
    contact.total_area += other.total_area
    contact.frame_count += other.frame_count
