"""Detection of the rows that two side-scan tiles of one recording share."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np

from sacup.data.recordings.metadata import FrameMetadata, StreamedFrame


@dataclass(frozen=True)
class TileExtent:
    """The part of a recording that a tile shows. It does not depend on the tile's name or directory."""

    recording_id: str
    """The recording's start time or, if it has no calendar clock, its file stem."""
    grid: tuple[int, float | None]
    """The strip index and metres per pixel. Tiles with equal values share row indices."""
    first_row: int
    pose_seconds: tuple[float, ...]
    """The times of evenly spaced rows, from the bottom row to the top row. Empty if any is unknown."""

    def find_shared_rows(self, row_count: int, other: TileExtent, other_row_count: int) -> np.ndarray:
        """Return bool (`row_count`,), top row first: the rows whose pings are also in `other`."""
        row_indices = np.arange(row_count)[::-1]
        if self.recording_id == other.recording_id:
            if self.grid == other.grid:
                other_row_indices = row_indices + self.first_row - other.first_row
                return (other_row_indices >= 0) & (other_row_indices < other_row_count)
            # A second frequency shows the same seabed at the same time, but can have another scale.
            if self.pose_seconds and other.pose_seconds:
                pose_row_indices = np.linspace(0, row_count - 1, len(self.pose_seconds))
                seconds = np.interp(row_indices, pose_row_indices, self.pose_seconds)
                return (seconds > other.pose_seconds[0]) & (seconds < other.pose_seconds[-1])
        return np.zeros(row_count, bool)


def create_tile_extent(frame: FrameMetadata | StreamedFrame) -> TileExtent | None:
    """Return None if `frame` is not a side-scan tile."""
    if frame.tile is None:
        return None
    file_stem = PurePosixPath(re.sub(r"/channel\d+$", "", frame.sequence or "")).stem
    pose_seconds = tuple(pose.seconds for pose in frame.poses if pose.seconds is not None)
    return TileExtent(
        file_stem if frame.start_time is None else f"{frame.start_time:.3f}",
        (frame.tile.strip_index, frame.metres_per_pixel),
        frame.tile.first_row,
        pose_seconds if len(pose_seconds) == len(frame.poses) else (),
    )
