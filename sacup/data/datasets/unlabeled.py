"""Unlabelled frames from images, video and recordings: an evenly spaced sample, cached by content."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import xxhash

from sacup.data.frame_streams import FRAME_VERSION, InputFile, find_inputs
from sacup.data.frames import FRAMES_VERSION, IGNORE, Frames
from sacup.data.readers.discovery import FileEntry, Subset, get_subset, normalize_name, partition_images
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.frame_files import (
    FrameFiles,
    check_padding,
    find_tile_extents,
    hash_file,
    hash_frame_metadata,
)
from sacup.data.readers.images import IMAGE_SUFFIXES
from sacup.data.readers.metadata import PROVENANCE_FILE
from sacup.data.readers.pairing import sanitize_name
from sacup.data.readers.provenance import find_generated_files
from sacup.data.recordings.tile_overlap import TileExtent, create_tile_extent
from sacup.errors import ConfigError
from sacup.io.cache import Cache, make_cache_key
from sacup.io.serialization import State
from sacup.sonar.geometry import Geometry, Size

MAX_UNLABELED_PIXELS = 10**9
"""The total over all frames. The cache entry takes two bytes per pixel."""

_VERSION = 2


@dataclass(frozen=True)
class UnlabeledImage:
    path: Path
    name: str
    subset: Subset = ""
    condition: str = ""


@dataclass(frozen=True)
class _Candidate:
    """A frame that may be sampled: an image file, or a frame of a sequence saved as a temporary .npy file."""

    source: UnlabeledImage
    size: Size
    geometry: Geometry | None
    metres_per_pixel: float | None
    tile_extent: TileExtent | None

    @property
    def is_temporary(self) -> bool:
        return self.source.path.suffix == ".npy"


def hash_image(image: np.ndarray) -> str:
    return xxhash.xxh3_64_hexdigest(image.tobytes(), seed=image.shape[1])


def load_unlabeled_frames(
    images: Sequence[UnlabeledImage],
    paths: Sequence[Path],
    labeled_frames: Frames,
    white_level: int,
    color_map: str,
    max_count: int,
    cache: Cache,
) -> tuple[Frames | None, tuple[Subset, ...], dict[str, TileExtent], list[str]]:
    """Load `images` and the inputs in `paths`, without copies of `labeled_frames` or of each other.

    Returns the frames, which have the classes of `labeled_frames`, their subsets, the extents of side-scan
    tiles by name, and notes.
    """
    extra_images, sequences = _list_inputs(paths)
    known_paths = {image.path.resolve() for image in images} if extra_images else set()
    images = [*images, *(image for image in extra_images if image.path.resolve() not in known_paths)]
    if not images and not sequences:
        return None, (), {}, ["data.unlabeled holds only masks and generated frames, which are not used."]
    image_extents = find_tile_extents([image.path for image in images])
    cache_key = make_cache_key(
        "unlabeled",
        _VERSION,
        [FRAMES_VERSION, FRAME_VERSION, white_level, color_map, max_count],
        [(image.name, image.subset, image.condition, hash_file(image.path)) for image in images],
        hash_frame_metadata([image.path for image in images]),
        [extent and astuple(extent) for extent in image_extents],
        [(sequence.name, list(map(hash_file, sequence.source_files))) for sequence in sequences],
    )
    state = cache.get_or_build(
        cache_key, lambda: _decode_sample(images, image_extents, sequences, white_level, color_map, max_count)
    )
    frames = Frames.from_state_dict(state["frames"])
    notes = []
    if len(frames) < state["total_count"]:
        notes.append(
            f"Took {len(frames)} evenly spaced unlabelled frames of {state['total_count']}. The limits are "
            f"data.max_unlabeled={max_count} and {MAX_UNLABELED_PIXELS:,} pixels."
        )
    indices = _find_unique_indices(state, {hash_image(image) for image, _ in labeled_frames})
    if len(indices) < len(frames):
        notes.append(
            f"Skipped {len(frames) - len(indices)} unlabelled frames that are copies of other frames."
        )
        if not indices:
            return None, (), {}, notes
        frames = frames.take(indices)
    frames = replace(
        frames,
        names=_make_names_unique(frames.names, labeled_frames.names),
        classes=labeled_frames.classes,
        pixel_counts=torch.zeros(len(frames), len(labeled_frames.classes), dtype=torch.long),
    )
    extents = [state["tile_extents"][index] for index in indices]
    return (
        frames,
        tuple(state["subsets"][index] for index in indices),
        {name: TileExtent(*extent) for name, extent in zip(frames.names, extents, strict=True) if extent},
        [*notes, f"{len(frames)} unlabelled frames."],
    )


def find_frame_inputs(paths: Sequence[Path]) -> list[InputFile]:
    """List the images, videos and recordings in `paths`, without masks, overlays and generated frames."""
    inputs = find_inputs(paths)
    images = [
        FileEntry(input_file.file, _get_directories(input_file), input_file.file.stem)
        for input_file in inputs
        if input_file.file.suffix.lower() in IMAGE_SUFFIXES
    ]
    image_paths = {image.path for image in images}
    directories = {directory for path in image_paths for directory in path.parents[:2]}
    provenance_paths = filter(Path.is_file, (directory / PROVENANCE_FILE for directory in directories))
    frame_paths = {frame.path for frame in partition_images(images)[0]}
    skipped_paths = (image_paths - frame_paths) | find_generated_files([*frame_paths, *provenance_paths])
    return [input_file for input_file in inputs if input_file.file not in skipped_paths]


def _get_directories(input_file: InputFile) -> tuple[str, ...]:
    return tuple(input_file.name.split("/")[:-1])


def _list_inputs(paths: Sequence[Path]) -> tuple[list[UnlabeledImage], list[InputFile]]:
    """Return the images and the sequences in `data.unlabeled`."""
    if missing_paths := [path for path in paths if not path.exists()]:
        raise ConfigError(
            f"data.unlabeled={missing_paths[0]} does not exist. Set it to images, a video or a recording."
        )
    inputs = find_frame_inputs(paths) if paths else []
    for input_file in inputs:
        if not input_file.is_sequence and input_file.file.suffix.lower() not in IMAGE_SUFFIXES:
            next(input_file.read_frames())  # Its error for an unknown format lists the supported ones.
    images = [
        UnlabeledImage(input_file.file, input_file.name, get_subset(_get_directories(input_file)))
        for input_file in inputs
        if not input_file.is_sequence
    ]
    return images, [input_file for input_file in inputs if input_file.is_sequence]


def _decode_sample(
    images: Sequence[UnlabeledImage],
    image_extents: Sequence[TileExtent | None],
    sequences: Sequence[InputFile],
    white_level: int,
    color_map: str,
    max_count: int,
) -> State:
    errors = ErrorCollector()
    # 8-bit labelled frames, such as those that `sacup select` writes, do not fix the scale of 16-bit files.
    files = FrameFiles(
        [image.path for image in images], None if white_level == 255 else white_level, color_map, errors
    )
    errors.raise_errors()
    with TemporaryDirectory(prefix="sacup-") as directory:

        def stream_candidates() -> Iterator[tuple[_Candidate, np.ndarray | None]]:
            for image, extent in zip(images, image_extents, strict=True):
                path = image.path
                yield (
                    _Candidate(
                        image, files.sizes[path], files.get_geometry(path), files.get_scale(path), extent
                    ),
                    None,
                )
            for sequence_index, sequence in enumerate(sequences):
                subset = get_subset(_get_directories(sequence))
                for frame_index, frame in enumerate(sequence.read_frames(white_level, color_map)):
                    source = UnlabeledImage(
                        Path(directory, f"{sequence_index}-{frame_index}.npy"), frame.name, subset
                    )
                    yield (
                        _Candidate(
                            source,
                            frame.image.shape,
                            frame.geometry,
                            frame.metres_per_pixel,
                            create_tile_extent(frame),
                        ),
                        frame.image,
                    )

        sample, total_count = _sample_evenly(stream_candidates(), max_count)
        names = [sanitize_name(candidate.source.name.replace("/", "-")) for candidate in sample]
        sizes = [candidate.size for candidate in sample]
        check_padding(names, sizes)

        def read_frame(index: int) -> tuple[np.ndarray, np.ndarray]:
            path = sample[index].source.path
            image = np.load(path) if sample[index].is_temporary else files.read_frame(path)
            return image, np.full(image.shape, IGNORE, np.uint8)

        frames = Frames.from_reader(
            names,
            sizes,
            read_frame,
            classes=["background"],
            conditions=[candidate.source.condition for candidate in sample],
            geometry=[candidate.geometry for candidate in sample],
            metres_per_pixel=[candidate.metres_per_pixel for candidate in sample],
        )
    errors.raise_errors()
    return {
        "frames": frames.state_dict(),
        "subsets": [candidate.source.subset for candidate in sample],
        "tile_extents": [candidate.tile_extent and astuple(candidate.tile_extent) for candidate in sample],
        "image_hashes": [hash_image(image) for image, _ in frames],
        "total_count": total_count,
    }


def _sample_evenly(
    stream: Iterable[tuple[_Candidate, np.ndarray | None]], max_count: int
) -> tuple[list[_Candidate], int]:
    """Sample a stream of unknown length within both limits, and return the sample and the stream's length.

    Every `stride`-th frame is retained, on disk. The stride doubles whenever they reach twice a limit.
    """
    sample: list[_Candidate] = []
    stride = 1
    pixel_count = 0
    total_count = 0
    for total_count, (candidate, image) in enumerate(stream, 1):
        if (total_count - 1) % stride:
            continue
        if image is not None:
            np.save(candidate.source.path, image)
        sample.append(candidate)
        pixel_count += candidate.size[0] * candidate.size[1]
        if len(sample) > 2 * max_count or pixel_count > 2 * MAX_UNLABELED_PIXELS:
            for dropped_candidate in sample[1::2]:
                pixel_count -= dropped_candidate.size[0] * dropped_candidate.size[1]
                if dropped_candidate.is_temporary:
                    dropped_candidate.source.path.unlink()
            sample = sample[::2]
            stride *= 2
    sample_count = min(len(sample), max_count, len(sample) * MAX_UNLABELED_PIXELS // pixel_count)
    return [
        sample[round(position)] for position in np.linspace(0, len(sample) - 1, sample_count)
    ], total_count


def _find_unique_indices(state: State, labeled_hashes: set[str]) -> list[int]:
    """Select one frame of each set of identical ones. A copy in a held-out subset has priority."""
    indices_by_hash: dict[str, int] = {}
    for index, (image_hash, subset) in enumerate(zip(state["image_hashes"], state["subsets"], strict=True)):
        if image_hash not in labeled_hashes and (
            image_hash not in indices_by_hash or subset in ("val", "test")
        ):
            indices_by_hash[image_hash] = index
    return sorted(indices_by_hash.values())


def _make_names_unique(names: Sequence[str], reserved_names: Sequence[str]) -> tuple[str, ...]:
    used_names = set(map(normalize_name, reserved_names))
    unique_names = []
    for index, name in enumerate(names):
        while normalize_name(name) in used_names:
            name = f"{name}-unlabeled-{index}"
        used_names.add(normalize_name(name))
        unique_names.append(name)
    return tuple(unique_names)
