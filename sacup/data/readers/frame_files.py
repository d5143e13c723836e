"""A set of image files read as frames, with one white level and the metadata that frames.jsonl states."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xxhash

from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.images import infer_white_level, probe_image, read_image
from sacup.data.recordings.metadata import METADATA_FILE, FrameMetadata, find_frame_metadata
from sacup.data.recordings.tile_overlap import TileExtent, create_tile_extent
from sacup.errors import DatasetError
from sacup.io.cache import hash_values
from sacup.sonar.geometry import Geometry, Size

_MAX_PADDED_PIXELS = 2**33
_MAX_PADDING_RATIO = 8


class FrameFiles:
    """Errors are recorded in `errors`. A file whose header is unreadable is missing from `sizes`."""

    def __init__(
        self, paths: Sequence[Path], white_level: int | None, color_map: str, errors: ErrorCollector
    ) -> None:
        probes = errors.map_items(probe_image, paths)
        self.sizes = {path: size for path, (size, _) in probes.items()}
        self.peak = max((peak for _, peak in probes.values() if peak is not None), default=None)
        """The highest value of the frames that have more than 8 bits."""
        self.white_level = white_level or infer_white_level(self.peak)
        self._color_map = color_map
        self._errors = errors
        self._metadata = _find_metadata(list(self.sizes))
        for path, metadata in self._metadata.items():
            with errors.collect_errors():
                metadata.check_size(path, self.sizes[path])
        check_padding(list(self.sizes), list(self.sizes.values()))

    def read_frame(self, path: Path) -> np.ndarray:
        """Return uint8 (H, W), or zeros after recording an error."""
        with self._errors.collect_errors():
            image = read_image(path, self.white_level, self._color_map)
            if image.shape != self.sizes[path]:
                raise DatasetError(f"{path} does not have the size that its header states. Save it again.")
            return image
        return np.zeros(self.sizes[path], np.uint8)

    def get_geometry(self, path: Path) -> Geometry | None:
        return self._metadata[path].geometry if path in self._metadata else None

    def get_scale(self, path: Path) -> float | None:
        return self._metadata[path].metres_per_pixel if path in self._metadata else None


def check_padding(sources: Sequence[Path | str], sizes: Sequence[Size]) -> None:
    """Raise if padding all frames to the largest height and width would exceed the limit."""
    if not sizes:
        return
    max_height_index, max_width_index = np.argmax(sizes, axis=0).tolist()
    pixel_count = sum(height * width for height, width in sizes)
    if len(sizes) * sizes[max_height_index][0] * sizes[max_width_index][1] > max(
        _MAX_PADDED_PIXELS, _MAX_PADDING_RATIO * pixel_count
    ):
        outliers = " and ".join(sorted({str(sources[max_height_index]), str(sources[max_width_index])}))
        raise DatasetError(
            f"Every frame would be padded to the size of {outliers}. Cut the largest into tiles."
        )


def hash_file(path: Path) -> str | None:
    """Hash in chunks, because a recording may exceed the memory. Return None for an unreadable file."""
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(2**18):
                digest.update(chunk)
    except OSError:
        return None  # Decoding reports the error, with those of all other files.
    return digest.hexdigest()


def hash_frame_metadata(paths: Sequence[Path]) -> str:
    """Hash the geometry and scale that frames.jsonl files state for the images in `paths`."""
    metadata = _find_metadata(paths)
    records = (metadata.get(path) for path in paths)
    return hash_values(
        [record and (repr(record.geometry), record.metres_per_pixel, record.size) for record in records]
    )


def find_tile_extents(paths: Sequence[Path]) -> list[TileExtent | None]:
    """Return None for each image in `paths` that no frames.jsonl file lists as a side-scan tile."""
    metadata = _find_metadata(paths)
    return [create_tile_extent(metadata[path]) if path in metadata else None for path in paths]


def _find_metadata(paths: Sequence[Path]) -> dict[Path, FrameMetadata]:
    """Skip the per-file lookup for the usual data set, which has no metadata file."""
    directories = {
        parent for directory in {path.parent for path in paths} for parent in directory.absolute().parents
    }
    has_metadata = any((directory / METADATA_FILE).is_file() for directory in directories)
    return find_frame_metadata(paths) if has_metadata else {}
