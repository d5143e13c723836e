"""Identification of a recording's format, by its suffix and first bytes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sacup.data.recordings import aris, didson, humminbird, lowrance, oculus, ros, xtf
from sacup.data.recordings.pings import Ping
from sacup.errors import DatasetError


@dataclass(frozen=True)
class RecordingFormat:
    name: str
    suffixes: tuple[str, ...]
    signatures: tuple[bytes, ...]
    """The file starts with one of these."""
    read_pings: Callable[[Path], Iterator[Ping]]


_HUMMINBIRD = RecordingFormat("Humminbird", (".dat", ".son"), (b"",), humminbird.read_pings)
_ROS = RecordingFormat("ROS", (".bag", ".mcap", ".db3"), (b"",), ros.read_pings)
FORMATS = (
    RecordingFormat("ARIS", (".aris",), aris.SIGNATURES, aris.read_pings),
    RecordingFormat("DIDSON", (".ddf",), didson.SIGNATURES, didson.read_pings),
    RecordingFormat("Oculus", (".oculus", ".raw"), oculus.SIGNATURES, oculus.read_pings),
    RecordingFormat("XTF", (".xtf",), xtf.SIGNATURES, xtf.read_pings),
    RecordingFormat("Lowrance", (".sl2", ".sl3"), lowrance.SIGNATURES, lowrance.read_pings),
    _HUMMINBIRD,
    _ROS,
)
_FORMATS_BY_SUFFIX = {suffix: entry for entry in FORMATS for suffix in entry.suffixes}

SUPPORTED_FORMATS = ", ".join(f"{entry.name} ({' '.join(entry.suffixes)})" for entry in FORMATS)


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(16)


def find_recording(path: Path) -> Path | None:
    """Return the canonical path of the recording that the file `path` is part of, or None.

    That is the .DAT file of a Humminbird recording, and the directory of a ROS 2 bag.
    """
    suffix = path.suffix.lower()
    if suffix == ".zstd":  # A ROS 2 bag with file compression.
        return path.parent if (path.parent / ros.BAG_INDEX_FILE).is_file() else None
    if suffix not in _FORMATS_BY_SUFFIX:
        return None
    if suffix in _HUMMINBIRD.suffixes:
        side_file = next(filter(None, humminbird.find_side_files(path)), None)
        return side_file and (humminbird.find_summary_file(path) or side_file)
    if suffix in _ROS.suffixes and (path.parent / ros.BAG_INDEX_FILE).is_file() and suffix != ".bag":
        return path.parent
    if suffix == ".raw":  # Cameras and other instruments use this suffix too.
        return path if _read_signature(path).startswith(oculus.MESSAGE_SIGNATURE) else None
    return path


def list_source_files(path: Path) -> list[Path]:
    """Return every file that `read_pings(path)` reads."""
    if path.is_dir():
        return sorted(file for file in path.iterdir() if file.is_file())
    if path.suffix.lower() in _HUMMINBIRD.suffixes:
        return list(dict.fromkeys(filter(None, [path, *humminbird.find_side_files(path)])))
    return [path]


def is_recording(path: Path) -> bool:
    """Test a path that `find_inputs` listed, in which a directory is a ROS 2 bag."""
    return path.suffix.lower() in _FORMATS_BY_SUFFIX or path.is_dir()


def read_pings(path: Path) -> Iterator[Ping]:
    """Stream the pings of a recording. Raises a `DatasetError` after the last ping if the file is damaged."""
    try:
        yield from _identify_format(path).read_pings(path)
    except OSError as error:
        raise DatasetError(f"{path} cannot be read: {error.strerror or error}.") from error


def _identify_format(path: Path) -> RecordingFormat:
    if path.is_dir():
        return _ROS
    signature = _read_signature(path)
    # Sound Metrics software writes either suffix for every version of its format.
    candidates = [_FORMATS_BY_SUFFIX.get(path.suffix.lower()), *FORMATS[:2]]
    for candidate in filter(None, candidates):
        if signature.startswith(candidate.signatures):
            return candidate
    description = f"starts with bytes {signature[:4].hex(' ')}" if signature else "is empty"
    raise DatasetError(
        f"{path} is not a valid {path.suffix} recording: it {description}. "
        f"Supported recordings: {SUPPORTED_FORMATS}."
    )
