"""Streaming input files as preprocessed frames."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from sacup.data.frame_streams import InputFile
from sacup.data.readers.images import read_deep_values
from sacup.errors import DatasetError
from sacup.inference.conversion import ConvertedFrame, FrameConverter, InputConfig, prepare_frame
from sacup.inference.ensemble import Ensemble
from sacup.inference.intensity import select_white_level
from sacup.sonar.fan_fitting import GeometryFitter

log = logging.getLogger(__name__)

_DEPTH_SAMPLE_COUNT = 16
_SEQUENCE_SAMPLE_STEP = 5


class InputReader:
    """Reads and converts frames. A file that fails is recorded in `errors`, and does not stop the others."""

    def __init__(self, inputs: Sequence[InputFile], ensemble: Ensemble, config: InputConfig) -> None:
        self.inputs = inputs
        self.errors: list[str] = []
        self._ensemble = ensemble
        self._config = config
        self._converter = FrameConverter(ensemble.profile, config)
        self._fitter = GeometryFitter()
        self._white_levels = self._select_white_levels()

    def __iter__(self) -> Iterator[ConvertedFrame]:
        for input_file in self.inputs:
            try:
                yield from self.read_file(input_file)
            except DatasetError as error:
                self.errors.append(str(error))

    def read_file(self, input_file: InputFile) -> Iterator[ConvertedFrame]:
        white_level = self._white_levels[input_file.file.parent]
        for frame in input_file.read_frames(white_level, self._config.get_color_map(self._ensemble)):
            prepared_frame = prepare_frame(frame, self._config, self._ensemble, self._fitter)
            yield self._converter.convert(prepared_frame, is_recording=frame.geometry is not None)

    def _select_white_levels(self) -> dict[Path, float]:
        """Return one white level per directory, since one dark frame can resemble a lower bit depth."""
        paths_by_directory: dict[Path, list[Path]] = {
            input_file.file.parent: [] for input_file in self.inputs
        }
        if self._config.white_level != "auto":
            return dict.fromkeys(paths_by_directory, self._config.white_level)
        for input_file in self.inputs:
            if not input_file.is_sequence:
                paths_by_directory[input_file.file.parent].append(input_file.file)
        white_levels = {
            directory: select_white_level(_sample_deep_values(paths), self._ensemble)
            for directory, paths in paths_by_directory.items()
        }
        for white_level in set(white_levels.values()) - {self._ensemble.white_level}:
            log.info(f"Using white_level={white_level:g}; the run's is {self._ensemble.white_level}.")
        return white_levels


def _sample_deep_values(paths: Sequence[Path]) -> Iterator[np.ndarray]:
    for path in paths[:: len(paths) // _DEPTH_SAMPLE_COUNT + 1]:
        # An unreadable file is reported when it is predicted.
        with suppress(DatasetError):
            if (values := read_deep_values(path)) is not None:
                yield values


def sample_images(
    inputs: Sequence[InputFile], ensemble: Ensemble, config: InputConfig, count: int
) -> Iterator[np.ndarray]:
    """Yield at most `count` converted images, sampled evenly from `inputs`. Raises on a read error."""
    reader = InputReader(inputs[:: -(-len(inputs) // count)], ensemble, config)
    stop = count // len(reader.inputs) * _SEQUENCE_SAMPLE_STEP
    for input_file in reader.inputs:
        yield from (
            frame.image for frame in islice(reader.read_file(input_file), 0, stop, _SEQUENCE_SAMPLE_STEP)
        )
