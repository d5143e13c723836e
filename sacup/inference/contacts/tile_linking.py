"""Linking of regions across the overlapping tiles of a side-scan strip."""

from dataclasses import astuple, dataclass

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.data.recordings.metadata import Pose
from sacup.data.recordings.navigation import create_pose
from sacup.inference.contacts.contact import LinkedObject, Snapshot, measure_object
from sacup.inference.contacts.regions import Region


@dataclass
class _StripObject:
    """Points are (column, strip row). Strip rows increase with time."""

    hull: np.ndarray
    class_scores: np.ndarray
    total_area: int
    frame_names: set[str]
    poses: dict[float, Pose]
    """By strip row, for each tile that shows the object."""
    snapshot: Snapshot
    snapshot_area: int
    snapshot_centre: np.ndarray

    def merge(self, other: _StripObject) -> None:
        self.hull = cv2.convexHull(np.concatenate([self.hull, other.hull]))[:, 0]
        self.class_scores = self.class_scores + other.class_scores
        self.total_area += other.total_area
        self.frame_names |= other.frame_names
        self.poses |= other.poses
        if other.snapshot_area > self.snapshot_area:
            self.snapshot = other.snapshot
            self.snapshot_area = other.snapshot_area
            self.snapshot_centre = other.snapshot_centre


class TileLinker:
    """Regions of consecutive tiles that share pixels of the strip are one object, regardless of class."""

    def __init__(self) -> None:
        self._frame: StreamedFrame | None = None
        self._objects: dict[int, _StripObject] = {}
        self._object_ids: np.ndarray = np.zeros((0, 0), np.int32)
        """For each pixel of the previous tile, its key in `_objects`, or 0."""
        self._next_id = 1

    def update(self, frame: StreamedFrame, regions: list[Region]) -> list[LinkedObject]:
        """Add the next tile, and return the objects that do not continue into it."""
        previous_ids = self._align_previous_ids(frame)
        ended_objects = [] if previous_ids.any() else self.flush()
        object_ids = np.zeros(frame.image.shape, np.int32)
        for region in regions:
            object_id = self._next_id
            self._next_id += 1
            self._objects[object_id] = _create_object(frame, region)
            for previous_id in self._find_overlapping_ids(previous_ids, region):
                self._objects[object_id].merge(self._objects.pop(previous_id))
                # Later regions of this tile can overlap the same object.
                previous_ids[previous_ids == previous_id] = object_id
                object_ids[object_ids == previous_id] = object_id
            object_ids[region.window][region.mask] = object_id
        first_new_id = self._next_id - len(regions)
        self._frame = frame
        self._object_ids = object_ids
        return ended_objects + self._finish_objects([key for key in self._objects if key < first_new_id])

    def flush(self) -> list[LinkedObject]:
        return self._finish_objects(list(self._objects))

    def _align_previous_ids(self, frame: StreamedFrame) -> np.ndarray:
        """Return the previous tile's object ids at the pixels of `frame`."""
        aligned_ids: np.ndarray = np.zeros(frame.image.shape, np.int32)
        previous_frame = self._frame
        if not (previous_frame and previous_frame.tile and frame.tile) or not self._objects:
            return aligned_ids
        row_offset = frame.tile.first_row - previous_frame.tile.first_row
        overlap_rows = min(len(previous_frame.image) - row_offset, len(aligned_ids))
        is_same_grid = (
            frame.tile.strip_index == previous_frame.tile.strip_index
            and previous_frame.image.shape[1] == aligned_ids.shape[1]
        )
        if is_same_grid and row_offset >= 0 and overlap_rows > 0:
            aligned_ids[::-1][:overlap_rows] = self._object_ids[::-1][row_offset : row_offset + overlap_rows]
        return aligned_ids

    def _find_overlapping_ids(self, previous_ids: np.ndarray, region: Region) -> list[int]:
        """Two adjacent objects can share a few pixels between tiles, so small overlaps do not count."""
        window_ids = previous_ids[region.window][region.mask]
        unique_ids, pixel_counts = np.unique(window_ids[window_ids > 0], return_counts=True)
        return [
            int(object_id)
            for object_id, pixel_count in zip(unique_ids, pixel_counts, strict=True)
            if 4 * pixel_count >= min(region.area, int(np.count_nonzero(previous_ids == object_id)))
        ]

    def _finish_objects(self, object_ids: list[int]) -> list[LinkedObject]:
        frame = self._frame
        return [_summarize_object(frame, self._objects.pop(object_id)) for object_id in object_ids if frame]


def _create_object(frame: StreamedFrame, region: Region) -> _StripObject:
    first_row = frame.tile.first_row if frame.tile else 0
    top_row = first_row + len(frame.image) - 1
    poses = frame.poses or (Pose(frame.seconds),)
    return _StripObject(
        (region.hull * [1, -1] + [0, top_row]).astype(np.float32),
        region.class_scores,
        region.area,
        {frame.name},
        dict(zip(np.linspace(first_row, top_row, len(poses)).tolist(), poses, strict=True)),
        Snapshot.from_region(frame, region),
        region.area,
        region.centre * [1, -1] + [0, top_row],
    )


def _summarize_object(frame: StreamedFrame, strip_object: _StripObject) -> LinkedObject:
    """`frame` is any tile of the object's strip."""
    origin = strip_object.hull.min(axis=0)
    moments = cv2.moments(strip_object.hull - origin)
    centre = strip_object.snapshot_centre
    if len(strip_object.frame_names) > 1 and moments["m00"]:
        centre = origin + np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    row_coordinates = strip_object.hull[:, 1]
    return LinkedObject(
        strip_object.class_scores,
        strip_object.total_area,
        len(strip_object.frame_names),
        _interpolate_pose(strip_object.poses, row_coordinates.min()).seconds,
        _interpolate_pose(strip_object.poses, row_coordinates.max()).seconds,
        measure_object(frame, centre, strip_object.hull, _interpolate_pose(strip_object.poses, centre[1])),
        strip_object.snapshot,
        is_stationary=True,
        strip_index=frame.tile.strip_index if frame.tile else None,
    )


def _interpolate_pose(poses: dict[float, Pose], row: float) -> Pose:
    pose_rows = sorted(poses)
    index = int(np.searchsorted(pose_rows, row))
    pose_rows = pose_rows[max(index - 1, 0) : index + 1]
    values = np.array([astuple(poses[pose_row]) for pose_row in pose_rows], float)  # None becomes NaN.
    values[:, 2:4] = np.unwrap(values[:, 2:4], period=360, axis=0)
    return create_pose(*(float(np.interp(row, pose_rows, column)) for column in values.T))
