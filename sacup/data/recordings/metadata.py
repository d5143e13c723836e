"""Frames with the geometry, scale and navigation that their recording states, and the frames.jsonl file."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, with_config

from sacup.errors import DatasetError
from sacup.sonar.geometry import Geometry, Size, deserialize_geometry, serialize_geometry

METADATA_FILE = "frames.jsonl"
IMAGES_DIRECTORY = "images"
FORMAT_VERSION = 1

type _Metres = Annotated[float, Field(gt=0)]


@dataclass(frozen=True)
class Pose:
    """The sonar's state at one time. Angles are degrees, WGS 84; `heading` is clockwise from north."""

    seconds: float | None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: float | None = None
    heading: float | None = None
    altitude: float | None = None
    """Metres above the seabed."""


@dataclass(frozen=True)
class TileLocation:
    """A side-scan tile's position in its strip: a run of pings with one range setting and no gap."""

    strip_index: int
    first_row: int
    """The number of strip rows before the tile's bottom row. Time runs upwards in a tile."""


@with_config(ConfigDict(allow_inf_nan=False))
@dataclass(frozen=True)
class FrameMetadata:
    """One line of frames.jsonl."""

    name: str
    file: Path
    """The recording or video."""
    seconds: float | None = None
    geometry: Any = None
    """A `Geometry`, or None."""
    metres_per_pixel: _Metres | None = None
    max_range_metres: _Metres | None = None
    size: Size | None = None
    sequence: str | None = None
    start_time: float | None = None
    poses: tuple[Pose, ...] = ()
    tile: TileLocation | None = None

    def check_size(self, image_path: Path, size: Size) -> None:
        """Raise a `DatasetError` if the image was resized or cropped, which invalidates its geometry."""
        if self.geometry is not None and self.size not in (None, tuple(size)):
            raise DatasetError(
                f"{image_path} has size {tuple(size)}, but {METADATA_FILE} records {self.size}. "
                f"Extract it again, or remove its line from {METADATA_FILE}."
            )


@dataclass(frozen=True)
class StreamedFrame:
    """A grey uint8 (H, W) frame. Optional fields are None where its source does not state them."""

    name: str
    file: Path
    image: np.ndarray
    seconds: float | None = None
    """The time since the start of the video or recording."""
    geometry: Geometry | None = None
    metres_per_pixel: float | None = None
    """Set only where pixels are square."""
    max_range_metres: float | None = None
    """The slant range at the fan's far edge, or at either side of a side-scan tile."""
    sequence: str | None = None
    """The name shared by the consecutive frames of one sonar or video."""
    start_time: float | None = None
    """The POSIX time at `seconds` = 0."""
    poses: tuple[Pose, ...] = field(default=(), repr=False)
    """One for a fan. For a tile, at evenly spaced rows from the bottom row to the top row."""
    tile: TileLocation | None = None


_SHARED_FIELDS = [item.name for item in fields(FrameMetadata) if item.name not in ("name", "file", "size")]


def attach_metadata(name: str, path: Path, image: np.ndarray, metadata: FrameMetadata) -> StreamedFrame:
    """Return the frame that `sacup extract` saved as `path`."""
    metadata.check_size(path, image.shape)
    return StreamedFrame(name, path, image, **{key: getattr(metadata, key) for key in _SHARED_FIELDS})


def serialize_frame(frame: StreamedFrame, name: str | None = None) -> str:
    """Return the frames.jsonl line, without a newline, for `frame` saved as images/`name`.png."""
    record = {
        "format": FORMAT_VERSION,
        "name": name or frame.name,
        "file": str(frame.file),
        "size": frame.image.shape,
        **{key: getattr(frame, key) for key in _SHARED_FIELDS},
        "geometry": frame.geometry and serialize_geometry(frame.geometry),
    }
    return json.dumps(record, default=asdict, allow_nan=False)


@cache
def _get_adapter(record_type: Any) -> TypeAdapter[Any]:
    return TypeAdapter(record_type)


def iterate_metadata_lines(directory: Path) -> Iterator[tuple[str, FrameMetadata]]:
    """Yield each line of `directory`/frames.jsonl with its parsed value; nothing if there is no such file."""
    path = directory / METADATA_FILE
    if not path.is_file():
        return
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for line_number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                yield line.rstrip("\n"), _parse_line(line)
            except (ValueError, TypeError, AttributeError) as error:
                reason = _describe_validation_error(error) if isinstance(error, ValidationError) else error
                raise DatasetError(
                    f"{path}, line {line_number}, is invalid: {reason}. Run sacup extract again, "
                    "or remove the line."
                ) from error


def _parse_line(line: str) -> FrameMetadata:
    record = json.loads(line)
    if (version := record.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ValueError(f"its format is {version}, and this version of sacup reads format {FORMAT_VERSION}")
    if record.get("geometry") is not None:
        geometry = deserialize_geometry(record["geometry"])
        geometry_type: Any = type(geometry)
        record["geometry"] = _get_adapter(geometry_type).validate_python(asdict(geometry))
    return _get_adapter(FrameMetadata).validate_python(record)


def _describe_validation_error(error: ValidationError) -> str:
    details = error.errors()[0]
    return f"{'.'.join(map(str, details['loc']))}: {details['msg']}"


def read_frame_metadata(directory: Path) -> dict[str, FrameMetadata]:
    """Parse `directory`/frames.jsonl, by frame name. The result is empty if there is no such file."""
    return {metadata.name: metadata for _, metadata in iterate_metadata_lines(directory)}


def find_frame_metadata(image_paths: Iterable[Path]) -> dict[Path, FrameMetadata]:
    """Look up each DIR/images/NAME.* in DIR/frames.jsonl. Images without a line are omitted."""
    read_cached = cache(read_frame_metadata)
    metadata_by_path = {}
    for path in image_paths:
        absolute_path = path.absolute()
        for parent in absolute_path.parents:
            if parent.name == IMAGES_DIRECTORY:
                name = absolute_path.relative_to(parent).with_suffix("").as_posix()
                if metadata := read_cached(parent.parent).get(name):
                    metadata_by_path[path] = metadata
                    break
    return metadata_by_path
