"""Classification of a data set's files by their names: frame, mask, subset."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath
from typing import Literal
from urllib.parse import unquote

from sacup.data.readers.images import IMAGE_SUFFIXES, list_files
from sacup.errors import ConfigError

Subset = Literal["train", "val", "test", ""]

_FRAME_WORDS = {"image", "images", "img", "imgs", "frame", "frames", "jpegimages", "pictures", "inputs"}
_LABEL_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "ann", "anns", "annot", "anno"),
    *("gt", "gts", "truth", "groundtruth"),
    *("seg", "segs", "segmentation", "segmentations", "segmentationclass"),
}
_FILLER_WORDS = {"jpeg", "ground", "class", "instances", "coco", "default", "set", "data"}
_VISUALIZATION_DIRECTORY = re.compile("visuali[sz]ation|overlay|preview|segmentationobject", re.IGNORECASE)
_VISUALIZATION_STEMS = {"label_viz", "contact-sheet", "contact_sheet", "stages"}
_CITYSCAPES_SUFFIX = re.compile(r"_(leftImg8bit|gt(Fine|Coarse)_(?P<variant>[a-z]+))$", re.IGNORECASE)
_SUBSET_WORDS: dict[str, Subset] = {
    **dict.fromkeys(("train", "training", "trainset", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_COMPOUND_WORD = re.compile(f"^({'|'.join(_SUBSET_WORDS)})({'|'.join(sorted(_FRAME_WORDS | _LABEL_WORDS))})$")
"""A subset word and a role word without a separator, such as `trainannot`."""


@dataclass(frozen=True)
class FileEntry:
    """A file, or one frame's record in a multi-frame label file."""

    path: Path
    directories: tuple[str, ...]
    """The directory names between the data set's root and the file."""
    stem: str

    @cached_property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def is_record(self) -> bool:
        return self.stem != self.path.stem

    def create_record(self, file_name: str, subset: str = "") -> FileEntry:
        """Create the entry of a frame that this label file lists as `file_name`."""
        listed_path = PureWindowsPath(file_name)  # Accepts both path separators.
        directories = (*self.directories, self.stem, subset, *listed_path.parts[:-1])
        return FileEntry(self.path, directories, strip_image_suffix(listed_path.name))


def list_entries(root: Path, pattern: str | None = None, setting: str = "") -> list[FileEntry]:
    """List the files under `root`, or those selected by `data.<setting>=<pattern>`, a path or a glob."""
    if pattern is None:
        return _list_directory(root, ())
    literal_path = root / Path(pattern).expanduser()
    if literal_path.exists():
        paths = [literal_path]
    else:
        paths = [] if Path(pattern).is_absolute() else sorted(root.glob(pattern))
    if not paths:
        raise ConfigError(f"data.{setting}={pattern} matches nothing in {root}.")
    entries = []
    for path in paths:
        parents = path.parts[len(root.parts) : -1] if path.is_relative_to(root) else ()
        if path.is_dir():
            # The setting determines the directory's role, so only the subset is taken from its name.
            entries += _list_directory(path, (*parents, f"{setting} {get_subset([path.name])}".strip()))
        else:
            entries.append(FileEntry(path, parents, path.stem))
    return entries


def _list_directory(directory: Path, parents: tuple[str, ...]) -> list[FileEntry]:
    depth = len(directory.parts)
    return [FileEntry(path, (*parents, *path.parts[depth:-1]), path.stem) for path in list_files(directory)]


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split a name into lower-case words: `TrainImages_2` gives train, images and 2."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name)).casefold()
    tokens = re.findall(r"[^\W\d_]+|\d+", spaced_name)
    return tuple(word for token in tokens for word in _COMPOUND_WORD.sub(r"\1 \2", token).split())


def normalize_name(name: str) -> str:
    """Remove differences of case and of Unicode normalization form (macOS stores NFD)."""
    return unicodedata.normalize("NFC", name).casefold()


def normalize_stem(stem: str) -> str:
    """Also decode percent escapes, which web-based labelling tools leave in label file names."""
    return normalize_name(unquote(stem))


def strip_image_suffix(file_name: str) -> str:
    stem, dot, suffix = file_name.rpartition(".")
    return stem if dot + suffix.lower() in IMAGE_SUFFIXES else file_name


def get_subset(directories: Sequence[str]) -> Subset:
    """Return the subset of the innermost directory that names exactly one, or ""."""
    for directory in reversed(directories):
        subsets = {_SUBSET_WORDS[word] for word in split_words(directory) if word in _SUBSET_WORDS}
        if len(subsets) == 1:
            return subsets.pop()
    return ""


def get_role(directories: Sequence[str]) -> Literal["labels", "frames", ""]:
    """Return the role of the innermost directory whose name has a label word or a frame word."""
    for directory in reversed(directories):
        if not _LABEL_WORDS.isdisjoint(split_words(directory)):
            return "labels"
        if not _FRAME_WORDS.isdisjoint(split_words(directory)):
            return "frames"
    return ""


@lru_cache(maxsize=4096)
def get_context(directories: tuple[str, ...]) -> frozenset[str]:
    """Return the directory names without role words: equal for `train/img` and `masks/Training`."""
    stop_words = _FRAME_WORDS | _LABEL_WORDS | _FILLER_WORDS
    names = (
        " ".join(_SUBSET_WORDS.get(word, word) for word in split_words(directory) if word not in stop_words)
        for directory in directories
    )
    return frozenset(filter(None, names))


def get_stem_key(entry: FileEntry) -> tuple[str, ...]:
    """Return the stem's words without role words: equal for `IMG_1`, `img_1_mask` and `mask-1.jpg`."""
    return _compute_stem_key(entry.stem)


@lru_cache(maxsize=2**16)
def _compute_stem_key(stem: str) -> tuple[str, ...]:
    words = split_words(_CITYSCAPES_SUFFIX.sub("", normalize_stem(strip_image_suffix(stem))))
    if words:
        words = (*words[:-1], *re.split("(?<=.)(?=mask$)", words[-1]))
    return tuple(word for word in words if word not in _FRAME_WORDS and word not in _LABEL_WORDS)


def count_common_directories(entries: Iterable[FileEntry]) -> int:
    """Count the leading directories that all entries share. Their names carry no information."""
    levels = zip(*{entry.directories for entry in entries}, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def partition_images(entries: Sequence[FileEntry]) -> tuple[list[FileEntry], list[FileEntry]]:
    """Partition the image files into frames and masks, by directory name or else by file name."""
    images = [
        entry
        for entry in entries
        if entry.suffix in IMAGE_SUFFIXES and entry.stem not in _VISUALIZATION_STEMS
    ]
    depth = count_common_directories(images)
    images = [
        image for image in images if not _VISUALIZATION_DIRECTORY.search("/".join(image.directories[depth:]))
    ]
    depth = count_common_directories(images)
    masks = {image for image in images if get_role(image.directories[depth:]) == "labels"}
    masks = masks or _find_nested_masks(images) or _find_masks_by_stem(images)
    frames = [image for image in images if image not in masks]
    return frames, _select_cityscapes_variant([image for image in images if image in masks], entries)


def _find_nested_masks(images: Sequence[FileEntry]) -> set[FileEntry]:
    """Find masks in Keras's layout, in which `mask/img/` mirrors `image/img/`."""
    frame_contexts = {
        get_context(image.directories[:-1])
        for image in images
        if get_role(image.directories[-2:-1]) == "frames"
    }
    return {
        image
        for image in images
        if get_role(image.directories[-2:-1]) == "labels"
        and get_context(image.directories[:-1]) in frame_contexts
    }


def _select_cityscapes_variant(masks: Sequence[FileEntry], entries: Sequence[FileEntry]) -> list[FileEntry]:
    """Keep one of the masks that Cityscapes stores per frame: the colours, if a class file names them."""
    variants = {
        mask: (match["variant"] or "").lower()
        for mask in masks
        if (match := _CITYSCAPES_SUFFIX.search(mask.stem))
    }
    preference = ["labelids", "labeltrainids", "color"]
    if any(entry.path.name == "label_colors.txt" for entry in entries):
        preference.reverse()
    selected_variant = next((variant for variant in preference if variant in variants.values()), None)
    return [mask for mask in masks if variants.get(mask, selected_variant) == selected_variant]


def _find_masks_by_stem(images: Sequence[FileEntry]) -> set[FileEntry]:
    """Find the images that end in `mask`, or have more label words than another with the same stem key."""
    word_counts = {
        image: sum(word in _LABEL_WORDS or word.endswith("mask") for word in split_words(image.stem))
        for image in images
    }
    min_counts: dict[Hashable, int] = {}
    for image, word_count in word_counts.items():
        stem_key = get_stem_key(image)
        min_counts[stem_key] = min(word_count, min_counts.get(stem_key, word_count))
    return {
        image
        for image, word_count in word_counts.items()
        if word_count > min_counts[get_stem_key(image)] or split_words(image.stem)[-1:] == ("mask",)
    }
