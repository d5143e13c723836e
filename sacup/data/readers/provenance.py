"""Recognition of the files that sacup wrote: generated frames, their sources, and predicted masks."""

import json
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from sacup.data.readers.discovery import FileEntry, normalize_stem
from sacup.data.readers.images import IMAGE_SUFFIXES
from sacup.data.readers.metadata import FITTED_FRAMES_FILE, PROVENANCE_FILE, get_listed_stem
from sacup.data.readers.text import read_lines, wrap_parse_errors
from sacup.errors import DatasetError
from sacup.io.output_directory import OutputDirectory

_GENERATED_STEM = re.compile(r"synthetic-\d{6}(?!\d)")
_PNG_MARKER = b"tEXtSource\0sacup generate"
_PNG_HEADER_BYTES = 33
"""The signature and the IHDR chunk."""
_PREDICTION_FILE = "objects.jsonl"
_MANIFEST_FILE = ".written-by-sacup"


class Origin(NamedTuple):
    sources: tuple[str, ...] = ()
    """The names of the real frames from which a synthetic frame was generated."""
    condition: str = ""


def mark_generated_png(png_bytes: bytes) -> bytes:
    """Insert a text chunk by which a generated frame or mask is recognized under any name."""
    chunk = (len(_PNG_MARKER) - 4).to_bytes(4) + _PNG_MARKER + zlib.crc32(_PNG_MARKER).to_bytes(4)
    return png_bytes[:_PNG_HEADER_BYTES] + chunk + png_bytes[_PNG_HEADER_BYTES:]


def find_generated_files(paths: Sequence[Path]) -> set[Path]:
    """Find the frames and labels from `sacup generate`: by provenance file, file name or PNG marker."""
    stems_by_directory = {
        path.parent: {stem for stem, _ in _read_records(path)}
        for path in paths
        if path.name == PROVENANCE_FILE
    }

    def is_generated(path: Path) -> bool:
        is_listed = any(
            normalize_stem(path.stem) in stems and path.is_relative_to(directory)
            for directory, stems in stems_by_directory.items()
        )
        return is_listed or bool(_GENERATED_STEM.search(path.stem)) or _has_png_marker(path)

    return set(filter(is_generated, paths))


def find_generated_directories(paths: Sequence[Path], real_frames: Sequence[Path]) -> list[Path]:
    """Find the directories that have a provenance file and contain no real frame."""
    directories = (path.parent for path in paths if path.name == PROVENANCE_FILE)
    return [
        directory
        for directory in directories
        if not any(path.is_relative_to(directory) for path in real_frames)
    ]


def find_predicted_masks(entries: Sequence[FileEntry], masks: Sequence[FileEntry]) -> list[FileEntry]:
    """Find the unedited masks in the output directories of `sacup predict annotations=...`."""
    predicted_masks = []
    for entry in entries:
        directory = entry.path.parent
        if entry.path.name == _PREDICTION_FILE and (directory / "images").is_dir():
            # Without the manifest, which a copy may omit, an edit cannot be detected.
            outputs = OutputDirectory(directory) if (directory / _MANIFEST_FILE).is_file() else None
            predicted_masks += [
                mask
                for mask in masks
                if mask.path.is_relative_to(directory / "masks")
                and (not outputs or outputs.is_replaceable(mask.path))
            ]
    return predicted_masks


def read_fitted_frames(entries: Sequence[FileEntry]) -> tuple[str, ...]:
    """Return the names of the real frames on which the generating methods were fitted."""
    paths = [entry.path for entry in entries if entry.path.name == FITTED_FRAMES_FILE]
    return tuple(sorted({name for path in paths for name in read_lines(path) if name}))


def read_origins(entries: Sequence[FileEntry], stems: Sequence[str]) -> list[Origin]:
    """Return each frame's origin from the provenance files among `entries`. Without any, all are empty."""
    paths = [entry.path for entry in entries if entry.path.name == PROVENANCE_FILE]
    origins: dict[str, Origin] = {}
    for path in paths:
        for stem, origin in _read_records(path):
            # Two directories may each have a frame with this stem. Both get the sources of both.
            previous_origin = origins.get(stem, origin)
            sources = tuple(dict.fromkeys([*previous_origin.sources, *origin.sources]))
            origins[stem] = Origin(
                sources, origin.condition if origin.condition == previous_origin.condition else ""
            )
    if paths and (missing_stems := [stem for stem in stems if normalize_stem(stem) not in origins]):
        raise DatasetError(
            f"{paths[0]} has no line for {len(missing_stems)} frames, which may derive from held-out frames: "
            f"{', '.join(missing_stems[:10])}. Remove them, or add their lines."
        )
    return [origins.get(normalize_stem(stem), Origin()) for stem in stems]


def _read_records(path: Path) -> Iterator[tuple[str, Origin]]:
    for line_number, line in enumerate(read_lines(path), 1):
        if line:
            with wrap_parse_errors(f"Line {line_number} of {path}", "provenance"):
                record = json.loads(line)
                if not isinstance(record["sources"], list):
                    raise TypeError("sources must be a list")
                stem = get_listed_stem(str(record["name"]))
                origin = Origin(tuple(map(str, record["sources"])), str(record.get("condition") or ""))
            yield stem, origin


def _has_png_marker(path: Path) -> bool:
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return False
    try:
        with path.open("rb", buffering=0) as file:
            return _PNG_MARKER in file.read(256)
    except OSError:
        return False  # Decoding reports the error.
