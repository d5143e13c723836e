"""Removal of the rows that side-scan tiles share with held-out tiles."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sacup.data.frames import Frames
from sacup.data.recordings.tile_overlap import TileExtent

MIN_TILE_ROWS = 64
"""A tile is dropped if trimming leaves fewer rows."""

type _SizedExtent = tuple[TileExtent, int]


class TileTrimmer:
    """`extents` holds the tiles by frame name. Other frames are never changed."""

    def __init__(self, extents: Mapping[str, TileExtent], frames: Frames, held_out: Iterable[int]) -> None:
        self._extents = extents
        self._held_out_tiles: defaultdict[str, list[_SizedExtent]] = defaultdict(list)
        for index in held_out:
            if extent := extents.get(frames.names[index]):
                self._held_out_tiles[extent.recording_id].append((extent, frames.sizes[index][0]))

    def trim_frames(self, frames: Frames, indices: Sequence[int]) -> tuple[Frames, list[int]]:
        """Return `frames` with the tiles at `indices` cropped, and `indices` without the dropped tiles."""
        row_slices = {}
        remaining_indices = []
        for index in indices:
            row_slice = self._find_unshared_rows(frames.names[index], frames.sizes[index][0])
            if row_slice is None:
                remaining_indices.append(index)
            elif row_slice.stop - row_slice.start >= MIN_TILE_ROWS:
                remaining_indices.append(index)
                row_slices[index] = row_slice
        return _crop_rows(frames, row_slices) if row_slices else frames, remaining_indices

    def _find_unshared_rows(self, name: str, row_count: int) -> slice | None:
        """Return the longest run of rows that are in no held-out tile, or None if that is every row."""
        if (extent := self._extents.get(name)) is None:
            return None
        is_shared = np.zeros(row_count, bool)
        for other_extent, other_row_count in self._held_out_tiles[extent.recording_id]:
            is_shared |= extent.find_shared_rows(row_count, other_extent, other_row_count)
        if not is_shared.any():
            return None
        boundaries = np.r_[-1, np.flatnonzero(is_shared), row_count]
        longest_run_index = np.diff(boundaries).argmax()
        return slice(int(boundaries[longest_run_index]) + 1, int(boundaries[longest_run_index + 1]))


def _crop_rows(frames: Frames, row_slices: Mapping[int, slice]) -> Frames:
    """The geometry of a tile does not depend on its rows."""

    def read_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
        image, mask = frames[index]
        row_slice = row_slices.get(index, slice(None))
        return image[row_slice], mask[row_slice]

    cropped_frames = Frames.from_reader(
        frames.names,
        [read_frame(index)[0].shape for index in range(len(frames))],
        read_frame,
        frames.classes,
        frames.conditions,
        frames.geometry,
        frames.metres_per_pixel,
    )
    return replace(cropped_frames, rules=frames.rules)
