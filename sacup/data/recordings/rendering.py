"""Conversion of a recording's pings to named frames."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sacup.data.recordings.fans import get_projection
from sacup.data.recordings.metadata import StreamedFrame
from sacup.data.recordings.navigation import create_pose
from sacup.data.recordings.pings import FanPing, Ping, SideScanPing
from sacup.data.recordings.side_scan import SideScanTiler, Tile
from sacup.errors import DatasetError
from sacup.sonar.geometry import ParallelBeams

_ROWS_PER_POSE = 32
_MIN_POSIX_TIME = 631_152_000
"""1990. A smaller timestamp is relative to power-on or to the start of the file."""
_MAX_POSIX_TIME = 2**33
_WHITE_QUANTILE = 0.999
_WHITE_LEVEL_UPDATE_RATE = 0.05


def render_frames(pings: Iterable[Ping], path: Path, name: str) -> Iterator[StreamedFrame]:
    """Yield frames named `name`/[channel/]index. A parser's error is raised after the buffered frames."""
    renderers: dict[str, _ChannelRenderer] = {}
    first_timestamp = math.nan
    parse_error = None
    try:
        for ping in pings:
            if not 0 <= ping.timestamp < _MAX_POSIX_TIME:
                ping.timestamp = math.nan
            if math.isnan(first_timestamp):
                first_timestamp = ping.timestamp
            if ping.channel not in renderers:
                sequence = f"{name}/{ping.channel}" if ping.channel else name
                renderers[ping.channel] = _ChannelRenderer(path, sequence)
            renderers[ping.channel].first_timestamp = first_timestamp
            yield from renderers[ping.channel].add_ping(ping)
    except DatasetError as error:
        parse_error = error
    for renderer in renderers.values():
        yield from renderer.flush()
    if parse_error:
        raise parse_error
    if not renderers:
        raise DatasetError(
            f"{path} contains no complete side-scan or forward-looking ping. Check that the sonar's imaging "
            "channel was recorded, and that the file was copied in full."
        )


class _ChannelRenderer:
    def __init__(self, path: Path, sequence: str) -> None:
        self.first_timestamp = math.nan
        self._path = path
        self._sequence = sequence
        self._frame_count = 0
        self._tiler = SideScanTiler()
        self._white_level = 0.0

    def add_ping(self, ping: Ping) -> Iterator[StreamedFrame]:
        if isinstance(ping, SideScanPing):
            yield from map(self._render_tile, self._tiler.add_ping(ping))
        elif isinstance(ping, FanPing):
            yield self._render_fan(ping)
        else:
            yield self._create_frame(self._convert_to_uint8(ping.samples), ping.timestamp)

    def flush(self) -> Iterator[StreamedFrame]:
        return map(self._render_tile, self._tiler.flush())

    def _render_fan(self, ping: FanPing) -> StreamedFrame:
        projection = get_projection(ping)
        pose = create_pose(ping.timestamp - self.first_timestamp, ping.latitude, ping.longitude, ping.heading)
        return self._create_frame(
            projection.project(self._convert_to_uint8(ping.samples)),
            ping.timestamp,
            geometry=projection.fan,
            metres_per_pixel=projection.metres_per_pixel,
            max_range_metres=round(ping.max_range_metres, 4),
            poses=() if pose.latitude is None else (pose,),
        )

    def _render_tile(self, tile: Tile) -> StreamedFrame:
        row_count = len(tile.track)
        track = tile.track - [self.first_timestamp, 0, 0, 0, 0]
        track[:, 2:4] = np.unwrap(track[:, 2:4], period=360, axis=0)
        pose_row_indices = np.linspace(0, row_count - 1, math.ceil(row_count / _ROWS_PER_POSE) + 1)
        columns = [np.interp(pose_row_indices, np.arange(row_count), column).tolist() for column in track.T]
        return self._create_frame(
            tile.image,
            float(tile.track[0, 0]),
            geometry=ParallelBeams("left_and_right"),
            metres_per_pixel=tile.metres_per_pixel,
            max_range_metres=round(tile.max_range_metres, 4),
            poses=tuple(map(create_pose, *columns, strict=True)),
            tile=tile.location,
        )

    def _create_frame(self, image: np.ndarray, timestamp: float, **metadata: Any) -> StreamedFrame:
        seconds = timestamp - self.first_timestamp
        self._frame_count += 1
        return StreamedFrame(
            f"{self._sequence}/{self._frame_count - 1:06d}",
            self._path,
            image,
            round(seconds, 3) + 0.0 if math.isfinite(seconds) else None,
            sequence=self._sequence,
            start_time=self.first_timestamp if self.first_timestamp >= _MIN_POSIX_TIME else None,
            **metadata,
        )

    def _convert_to_uint8(self, samples: np.ndarray) -> np.ndarray:
        """Scale samples of more than 8 bits by a running estimate of the `_WHITE_QUANTILE` quantile."""
        if samples.dtype == np.uint8:
            return samples
        values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0).clip(min=0)
        peak = float(np.quantile(values.ravel()[:: max(values.size // 50_000, 1)], _WHITE_QUANTILE))
        # The white level rises immediately to avoid saturation, and decays exponentially to avoid flicker.
        self._white_level = max(
            peak, self._white_level + _WHITE_LEVEL_UPDATE_RATE * (peak - self._white_level)
        )
        white_level = max(self._white_level, 1e-20)
        return cv2.convertScaleAbs(np.minimum(values, white_level), alpha=255 / white_level)
