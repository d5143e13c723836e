"""Detection of the label formats among a data set's files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sacup.data.readers import coco, cvat, labelme, yolo
from sacup.data.readers.class_files import is_class_file
from sacup.data.readers.class_masks import Layers
from sacup.data.readers.discovery import FileEntry, get_role, normalize_stem
from sacup.data.readers.metadata import is_subset_list
from sacup.data.readers.rasterization import AnnotationSet
from sacup.data.readers.text import read_json
from sacup.errors import DatasetError

Format = Literal["auto", "masks", "labelme", "coco", "yolo", "cvat"]

FORMAT_TITLES = {
    "masks": "mask images",
    "labelme": "LabelMe JSON",
    "coco": "COCO JSON",
    "yolo": "YOLO text",
    "cvat": "CVAT XML",
}
LABEL_SUFFIXES = (".json", ".xml", ".txt")


@dataclass(frozen=True)
class LabelSource:
    """The labels of one format: either saved ones, or pre-labels."""

    format: str
    entries: Sequence[FileEntry]
    annotations: AnnotationSet = field(default_factory=AnnotationSet)
    """Empty for masks."""
    layers: Mapping[FileEntry, Layers] = field(default_factory=dict)
    """The files of each entry, where each class has its own mask directory."""
    is_prelabel: bool = False
    is_tentative: bool = False
    """True for files without any shape, which may not be labels. They pair only with label-less frames."""

    @property
    def title(self) -> str:
        return FORMAT_TITLES[self.format]


def parse_annotation_files(
    entries: Sequence[FileEntry], frames: Sequence[FileEntry]
) -> dict[str, AnnotationSet]:
    """Parse every file among `entries` that may hold vector labels, by format."""
    frame_stems = {normalize_stem(frame.stem) for frame in frames}
    annotation_sets = {
        "labelme": AnnotationSet(),
        "coco": AnnotationSet(),
        "yolo": yolo.read_files([entry for entry in entries if _is_yolo_candidate(entry, frame_stems)]),
        "cvat": cvat.read_files([entry for entry in entries if entry.suffix == ".xml"]),
    }
    for entry in (entry for entry in entries if entry.suffix == ".json"):
        # A file that is not valid JSON is attributed by its name.
        is_frame_file = normalize_stem(entry.stem) in frame_stems
        with annotation_sets["labelme" if is_frame_file else "coco"].collect_errors(
            entry if is_frame_file else None
        ):
            content = read_json(entry.path)
            if labelme.is_labelme(content):
                labelme.add_file(entry, content, annotation_sets["labelme"])
            elif coco.is_coco(content):
                coco.add_file(entry, content, annotation_sets["coco"])
    return annotation_sets


def select_sources(
    configured_format: Format,
    mask_sources: Sequence[LabelSource],
    annotation_sets: Mapping[str, AnnotationSet],
) -> list[LabelSource]:
    """Return the sources of `configured_format` or, for `auto`, of every format that has outlines."""
    sources = [source for source in mask_sources if source.entries and configured_format in ("auto", "masks")]
    unused_sources = []
    for name, annotations in annotation_sets.items():
        if configured_format not in ("auto", name):
            continue
        prelabels = [entry for entry, frame in annotations.frames.items() if frame.is_prelabel]
        labels = [entry for entry, frame in annotations.frames.items() if not frame.is_prelabel]
        shapes = [shape for entry in labels for shape in annotations.frames[entry].shapes]
        if prelabels:
            sources.append(LabelSource(name, prelabels, annotations, is_prelabel=True))
        if configured_format == name or prelabels or not all(shape.is_box for shape in shapes):
            sources.append(LabelSource(name, labels, annotations))
        elif not shapes and name == "labelme":
            sources.append(LabelSource(name, labels, annotations, is_tentative=True))
        else:
            unused_sources.append(LabelSource(name, labels, annotations))
    if any(source.entries and not source.is_tentative for source in sources):
        return sources
    for source in unused_sources:
        frames = [source.annotations.frames[entry] for entry in source.entries]
        if any(frame.shapes for frame in frames) and not any(frame.error for frame in frames):
            raise DatasetError(
                f"The {source.title} has bounding boxes but no outlines. Export the labels for segmentation, "
                f"or set data.format={source.format} to fill the boxes."
            )
    return sources + unused_sources


def _is_yolo_candidate(entry: FileEntry, frame_stems: set[str]) -> bool:
    if entry.suffix != ".txt" or is_class_file(entry.path) or is_subset_list(entry):
        return False
    stem = normalize_stem(entry.stem)
    is_in_labels = get_role(entry.directories[-2:]) == "labels" and not stem.startswith(("readme", "licen"))
    return stem in frame_stems or is_in_labels
