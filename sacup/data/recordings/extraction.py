"""Writing streamed frames as images/NAME.png and frames.jsonl."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path, PurePosixPath

import cv2
from pydantic import Field

from sacup.config import BaseConfig
from sacup.data.frame_streams import InputFile
from sacup.data.recordings.metadata import (
    IMAGES_DIRECTORY,
    METADATA_FILE,
    StreamedFrame,
    iterate_metadata_lines,
    serialize_frame,
)
from sacup.errors import ConfigError, DatasetError
from sacup.io.output_directory import OutputDirectory
from sacup.progress import track_progress

# Speckle has no repeated strings, so entropy coding alone gives the smallest files, and fastest.
_PNG_OPTIONS = (cv2.IMWRITE_PNG_STRATEGY, cv2.IMWRITE_PNG_STRATEGY_HUFFMAN_ONLY)


class FrameExtractor(BaseConfig):
    stride: int = Field(ge=1, strict=True)
    white_level: float | None = Field(gt=0, allow_inf_nan=False)

    def extract_frames(self, inputs: Sequence[InputFile], outputs: OutputDirectory) -> tuple[int, list[str]]:
        """Return the number of frames written and one message for each damaged input.

        Frames that earlier commands wrote to `outputs` are preserved, with their lines in frames.jsonl.
        """
        _claim_outputs(inputs, outputs)
        errors: list[str] = []
        frames = self._read_frames(inputs, errors)
        if (first_frame := next(frames, None)) is None:
            return 0, errors
        written_names = set()
        with (
            outputs.write_atomically(outputs.directory / METADATA_FILE) as temporary_path,
            temporary_path.open("w", encoding="utf-8") as metadata_file,
        ):
            for frame in track_progress(chain([first_frame], frames), "Extracting"):
                png_bytes = cv2.imencode(".png", frame.image, _PNG_OPTIONS)[1].tobytes()
                outputs.write(_get_image_path(outputs, frame.name), png_bytes)
                print(serialize_frame(frame), file=metadata_file)
                written_names.add(frame.name)
            for line, metadata in iterate_metadata_lines(outputs.directory):
                if metadata.name not in written_names and _get_image_path(outputs, metadata.name).exists():
                    print(line, file=metadata_file)
        return len(written_names), errors

    def _read_frames(self, inputs: Sequence[InputFile], errors: list[str]) -> Iterator[StreamedFrame]:
        for input_file in inputs:
            try:
                for frame in input_file.read_frames(self.white_level or 255):
                    is_strided = input_file.is_sequence and frame.tile is None
                    if not is_strided or int(frame.name.rpartition("/")[2]) % self.stride == 0:
                        yield frame
            except DatasetError as error:
                errors.append(str(error))


def _get_image_path(outputs: OutputDirectory, name: str) -> Path:
    return outputs.directory / IMAGES_DIRECTORY / f"{name}.png"


def _claim_outputs(inputs: Sequence[InputFile], outputs: OutputDirectory) -> None:
    """Raise if writing would overwrite an edited file, or the frames of an equally named recording."""
    paths = [outputs.directory / METADATA_FILE]
    for input_file in inputs:
        if input_file.is_sequence:
            paths += (outputs.directory / IMAGES_DIRECTORY / input_file.name).rglob("[0-9]*.png")
        else:
            paths.append(_get_image_path(outputs, input_file.name))
    outputs.claim(paths)
    files_by_name = {input_file.name: input_file.file for input_file in inputs}
    for _, metadata in iterate_metadata_lines(outputs.directory):
        for name in (metadata.name, *map(str, PurePosixPath(metadata.name).parents)):
            file = files_by_name.get(name)
            if file and metadata.file.exists() and not metadata.file.samefile(file):
                raise ConfigError(
                    f"The frames of {file} would replace those of {metadata.file} in {outputs.directory}. "
                    "Choose another output_dir, or specify both files in one input=[A,B]."
                )
