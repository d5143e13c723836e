"""Writing predictions as a data set of pre-labels that keeps each frame's geometry and scale."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.data.recordings import formats
from sacup.data.recordings.metadata import (
    IMAGES_DIRECTORY,
    METADATA_FILE,
    iterate_metadata_lines,
    serialize_frame,
)
from sacup.inference.annotations import AnnotationFormat, create_annotation_writer
from sacup.io.output_directory import OutputDirectory


@contextmanager
def open_prelabel_writer(
    annotation_format: AnnotationFormat | None, outputs: OutputDirectory, classes: Sequence[str]
) -> Iterator[Callable[[StreamedFrame, np.ndarray | None], None]]:
    """Yield a function that adds a frame with its labels. Existing frames of the data set are preserved.

    Without `annotation_format`, or with labels None, only the image and its metadata are written.
    """
    metadata_path = outputs.directory / METADATA_FILE
    outputs.claim([metadata_path])
    existing_lines = {metadata.name: line for line, metadata in iterate_metadata_lines(outputs.directory)}
    writer = (
        None if annotation_format is None else create_annotation_writer(annotation_format, outputs, classes)
    )
    with outputs.write_atomically(metadata_path) as path, path.open("w", encoding="utf-8") as metadata_file:

        def add_frame(frame: StreamedFrame, labels: np.ndarray | None) -> None:
            if writer is None or labels is None:
                _write_image(frame, outputs)
            else:
                writer.add(frame.name, frame.image, labels)
            existing_lines.pop(frame.name, None)
            # A still image's or a video's geometry is fitted, so a reader can recompute it.
            if frame.metres_per_pixel or frame.max_range_metres or formats.is_recording(frame.file):
                print(serialize_frame(frame), file=metadata_file)

        yield add_frame
        metadata_file.writelines(f"{line}\n" for line in existing_lines.values())
        if writer is not None:
            writer.close()


def _write_image(frame: StreamedFrame, outputs: OutputDirectory) -> None:
    path = outputs.directory / IMAGES_DIRECTORY / f"{frame.name}.png"
    png_bytes = cv2.imencode(".png", frame.image)[1].tobytes()
    if not (path.is_file() and path.read_bytes() == png_bytes):
        outputs.claim([path])
        outputs.write(path, png_bytes)
