"""Image files, directories, video and sonar recordings, as streams of named frames."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sacup.data.readers import images
from sacup.data.recordings import formats
from sacup.data.recordings.metadata import (
    IMAGES_DIRECTORY,
    METADATA_FILE,
    FrameMetadata,
    StreamedFrame,
    attach_metadata,
    find_frame_metadata,
    read_frame_metadata,
)
from sacup.data.recordings.rendering import render_frames
from sacup.data.recordings.video import VIDEO_SUFFIXES, read_video_frames
from sacup.errors import DatasetError

__all__ = ["FRAME_VERSION", "InputFile", "StreamedFrame", "find_inputs", "read_frame_metadata"]

log = logging.getLogger(__name__)

FRAME_VERSION = 1
"""For cache keys. Increment it when a recording or video would give different frames."""

_SUPPORTED_INPUTS = (
    f"Supported recordings: {formats.SUPPORTED_FORMATS}. Video: {' '.join(sorted(VIDEO_SUFFIXES))}. "
    f"Images: {' '.join(sorted(images.IMAGE_SUFFIXES))}."
)
_SIDECAR_SUFFIXES = frozenset({".idx", ".son"})


@dataclass(frozen=True)
class InputFile:
    file: Path
    name: str
    """The name of its outputs: a relative path with forward slashes, unique among the inputs."""
    metadata: FrameMetadata | None = None
    """The line of frames.jsonl, for an image that `sacup extract` wrote."""

    @property
    def is_video(self) -> bool:
        return self.file.suffix.lower() in VIDEO_SUFFIXES

    @property
    def is_sequence(self) -> bool:
        """True for a video or a recording, whose frames are named `name`/[channel/]index."""
        return _is_sequence(self.file)

    @property
    def is_tracked(self) -> bool:
        """True if its frames belong to a sequence, in which objects can be tracked."""
        return self.is_sequence or bool(self.metadata and self.metadata.sequence)

    @property
    def source_files(self) -> list[Path]:
        return formats.list_source_files(self.file)

    def read_frames(self, white_level: float = 255, color_map: str = "auto") -> Iterator[StreamedFrame]:
        """Stream the frames. Raises a `DatasetError` after the last readable one if the file is damaged."""
        if self.is_video:
            yield from read_video_frames(self.file, self.name, white_level, color_map)
        elif self.is_sequence:
            yield from render_frames(formats.read_pings(self.file), self.file, self.name)
        elif self.metadata:
            yield attach_metadata(
                self.name, self.file, self._read_image(white_level, color_map), self.metadata
            )
        else:
            yield StreamedFrame(self.name, self.file, self._read_image(white_level, color_map))

    def _read_image(self, white_level: float, color_map: str) -> np.ndarray:
        try:
            return images.read_image(self.file, white_level, color_map)
        except DatasetError as error:
            if self.file.suffix.lower() in images.IMAGE_SUFFIXES or error.__cause__ is None:
                raise
            raise DatasetError(f"{self.file} has an unsupported format. {_SUPPORTED_INPUTS}") from error


def find_inputs(paths: Sequence[Path]) -> list[InputFile]:
    """List the images, videos and recordings in `paths`, named relative to their common directory."""
    paths = [_resolve_input_path(path) for path in paths]
    files = list(dict.fromkeys(file for path in paths for file in _list_input_files(path)))
    root = os.path.commonpath([*(path for path in paths if path.is_dir()), *(file.parent for file in files)])
    relative_paths = [file.relative_to(root) for file in files]
    # Names are compared without case, which some file systems ignore.
    stems = [str(path.with_suffix("")).casefold() for path in relative_paths]
    name_counts = Counter([*stems, *(str(path).casefold() for path in relative_paths)])
    directories = {str(parent).casefold() for path in relative_paths for parent in path.parents}
    metadata_by_file = find_frame_metadata(file for file in files if not _is_sequence(file))
    inputs = []
    for file, path, stem in zip(files, relative_paths, stems, strict=True):
        is_ambiguous = name_counts[stem] > (1 if path.suffix else 2) or (
            _is_sequence(file) and stem in directories
        )
        name = (path if is_ambiguous else path.with_suffix("")).as_posix()
        metadata = metadata_by_file.get(file)
        if metadata and metadata.sequence and name.endswith(f"/{metadata.name}"):
            # Disambiguate equally named sequences of different extracted directories.
            metadata = replace(metadata, sequence=name.removesuffix(metadata.name) + metadata.sequence)
        inputs.append(InputFile(file, name, metadata))
    return inputs


def _resolve_input_path(path: Path) -> Path:
    """Make `path` absolute. An extracted directory resolves to images/, so frames keep their names."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (symbolic links keep their own names)
    is_extracted = (path / METADATA_FILE).is_file() and (path / IMAGES_DIRECTORY).is_dir()
    return path / IMAGES_DIRECTORY if is_extracted else path


def _is_sequence(file: Path) -> bool:
    return file.suffix.lower() in VIDEO_SUFFIXES or formats.is_recording(file)


def _list_input_files(path: Path) -> list[Path]:
    if path.is_file():
        return [formats.find_recording(path) or path]
    if not path.is_dir():
        raise DatasetError(
            f"{path} does not exist. Set input to an image, a video, a recording or a directory of them."
        )
    media_suffixes = images.IMAGE_SUFFIXES | VIDEO_SUFFIXES
    input_files = []
    skipped_suffixes = set()
    for file in images.list_files(path):
        if input_file := (file if file.suffix.lower() in media_suffixes else formats.find_recording(file)):
            input_files.append(input_file)
        elif file.suffix.lower() not in _SIDECAR_SUFFIXES and file.name != METADATA_FILE:
            skipped_suffixes.add(file.suffix.lower() or file.name)
    if not input_files:
        raise DatasetError(f"{path} holds no images, videos or recordings. {_SUPPORTED_INPUTS}")
    if any(input_file.is_dir() for input_file in input_files):
        skipped_suffixes.discard(".yaml")  # The index of a ROS 2 bag.
    if skipped_suffixes:
        log.info(f"Skipping unsupported files in {path}: {' '.join(sorted(skipped_suffixes)[:10])}")
    return input_files
