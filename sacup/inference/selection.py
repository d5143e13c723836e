"""`FrameSelector`: selects the input frames to label, and writes them as a data set."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby

import cv2
import numpy as np
import torch
from torch import Tensor

from sacup import visualization
from sacup.analysis import frame_selection
from sacup.data.datasets.unlabeled import hash_image
from sacup.data.frame_streams import InputFile, StreamedFrame
from sacup.data.frames import Frames
from sacup.data.readers.error_collector import ErrorCollector
from sacup.data.readers.frame_files import FrameFiles
from sacup.data.recordings.metadata import IMAGES_DIRECTORY
from sacup.errors import DatasetError
from sacup.inference.annotations import AnnotationFormat
from sacup.inference.conversion import FrameConverter, InputConfig, predict_frames, prepare_frame
from sacup.inference.ensemble import Ensemble
from sacup.inference.predictor import Predictor
from sacup.inference.prelabels import open_prelabel_writer
from sacup.io.output_directory import OutputDirectory
from sacup.progress import track_progress
from sacup.sonar.fan_fitting import GeometryFitter

FORMAT_VERSION = 1
SELECTION_FILE = "selection.jsonl"
CONTACT_SHEET_FILE = "contact-sheet.png"

_SAMPLES_PER_SELECTED_FRAME = 4
_MAX_SHEET_FRAMES = 60
_SHEET_COLUMNS = 10


class FrameSelector:
    """Streams the inputs once for their features, and again for the frames that it selects."""

    def __init__(
        self,
        inputs: Sequence[InputFile],
        config: InputConfig,
        ensemble: Ensemble | None,
        device: torch.device,
    ) -> None:
        self.inputs = inputs
        self.config = config
        self.ensemble = ensemble
        self.device = device
        self.errors = ErrorCollector()
        self.candidates: list[tuple[InputFile, str]] = []
        """The file and frame name of each distinct, unlabelled frame."""
        image_paths = [input_file.file for input_file in inputs if not input_file.is_sequence]
        self._color_map = config.get_color_map(ensemble) if ensemble else config.color_map or "auto"
        self._white_level = (
            FrameFiles(image_paths, None, self._color_map, ErrorCollector()).white_level
            if config.white_level == "auto"
            else config.white_level
        )
        if ensemble:
            self._predictor = Predictor(ensemble.segmenters, device)
            self._converter = FrameConverter(ensemble.profile, config)
            self._fitter = GeometryFitter()

    def select_frames(self, count: int, labeled: Frames | None) -> list[int]:
        """Return indices into `candidates`, in descending order of priority."""
        labeled_images = [image for image, _ in labeled or ()]
        images = track_progress(self._stream_candidates(set(map(hash_image, labeled_images))), "Embedding")
        features = frame_selection.extract_features(chain(labeled_images, images), self.device)
        if not self.candidates:
            self.errors.raise_errors()
            raise DatasetError(
                "Every frame of input is already labelled in data.root. Set input to other frames."
            )
        all_embeddings = frame_selection.standardize_features(features)
        labeled_embeddings, embeddings = all_embeddings.tensor_split([len(labeled_images)])
        weights = self._estimate_uncertainty(embeddings, count) if self.ensemble else None
        return frame_selection.select_by_coverage(embeddings, count, labeled_embeddings, weights)

    def write_frames(
        self, indices: Sequence[int], outputs: OutputDirectory, annotation_format: AnnotationFormat
    ) -> None:
        names = dict(zip(indices, self._create_output_names(indices), strict=True))
        outputs.claim([outputs.directory / SELECTION_FILE, outputs.directory / CONTACT_SHEET_FILE])
        classes = self.ensemble.classes if self.ensemble else ()
        records = {}
        previews = {}
        with open_prelabel_writer(
            annotation_format if self.ensemble else None, outputs, classes
        ) as add_frame:
            for index, frame in self._read_frames(indices):
                labels = self._predict_frame(frame)[0] if self.ensemble else None
                names[index] = _avoid_name_collision(names[index], frame.image, outputs)
                add_frame(replace(frame, name=names[index]), labels)
                records[index] = {"name": names[index], "file": str(frame.file), "seconds": frame.seconds}
                if index in indices[:_MAX_SHEET_FRAMES]:
                    previews[index] = (frame.image, labels)
        json_lines = (
            json.dumps({"format": FORMAT_VERSION, "rank": rank, **records[index]}) + "\n"
            for rank, index in enumerate(indices, 1)
        )
        outputs.write(outputs.directory / SELECTION_FILE, "".join(json_lines).encode())
        images, masks = zip(*(previews[index] for index in indices[:_MAX_SHEET_FRAMES]), strict=True)
        contact_sheet = visualization.make_contact_sheet(
            images,
            masks if self.ensemble else None,
            _SHEET_COLUMNS,
            classes=classes,
            names=list(names.values())[:_MAX_SHEET_FRAMES],
        )
        outputs.write(
            outputs.directory / CONTACT_SHEET_FILE,
            cv2.imencode(".png", contact_sheet[..., ::-1])[1].tobytes(),
        )

    def _stream_candidates(self, excluded_hashes: set[str]) -> Iterator[np.ndarray]:
        for input_file in self.inputs:
            with self.errors.collect_errors():
                for frame in input_file.read_frames(self._white_level, self._color_map):
                    if (image_hash := hash_image(frame.image)) not in excluded_hashes:
                        excluded_hashes.add(image_hash)
                        self.candidates.append((input_file, frame.name))
                        yield frame.image

    def _read_frames(self, indices: Collection[int]) -> Iterator[tuple[int, StreamedFrame]]:
        """Yield the candidates at `indices` in file order, decoding each file up to its last such frame."""
        for input_file, file_indices in groupby(sorted(indices), lambda index: self.candidates[index][0]):
            frames = input_file.read_frames(self._white_level, self._color_map)
            for index in file_indices:
                yield index, next(frame for frame in frames if frame.name == self.candidates[index][1])

    def _predict_frame(self, frame: StreamedFrame) -> tuple[np.ndarray, np.ndarray]:
        assert self.ensemble is not None
        prepared_frame = prepare_frame(frame, self.config, self.ensemble, self._fitter)
        converted_frame = self._converter.convert(prepared_frame, is_recording=frame.geometry is not None)
        return predict_frames(self._predictor, [converted_frame])[0]

    def _estimate_uncertainty(self, embeddings: Tensor, count: int) -> Tensor:
        """Return (N,) weights: the model's uncertainty on a covering sample, copied to the nearest frames."""
        sample_indices = sorted(
            frame_selection.select_by_coverage(embeddings, _SAMPLES_PER_SELECTED_FRAME * count)
        )
        uncertainties = [
            _measure_uncertainty(*self._predict_frame(frame))
            for _, frame in self._read_frames(sample_indices)
        ]
        return torch.tensor(uncertainties)[
            frame_selection.find_nearest_rows(embeddings, embeddings[sample_indices])
        ]

    def _create_output_names(self, indices: Sequence[int]) -> list[str]:
        """A still image keeps its stem unless another input has it too. Other names are flattened paths."""
        stem_counts = Counter(input_file.file.stem.casefold() for input_file in self.inputs)
        names: dict[str, str] = {}
        for index in indices:
            input_file, frame_name = self.candidates[index]
            use_stem = not input_file.is_tracked and stem_counts[input_file.file.stem.casefold()] == 1
            name = input_file.file.stem if use_stem else frame_name.replace("/", "-")
            while name.casefold() in names:
                name = f"{name}-{index}"
            names[name.casefold()] = name
        return list(names.values())


def _avoid_name_collision(name: str, image: np.ndarray, outputs: OutputDirectory) -> str:
    """Append a hash to `name` if `outputs` has another image of that name, which may be labelled already."""
    path = outputs.directory / IMAGES_DIRECTORY / f"{name}.png"
    if not path.is_file() or np.array_equal(np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)), image):
        return name
    return f"{name}-{hash_image(image)[:8]}"


def _measure_uncertainty(labels: np.ndarray, confidence: np.ndarray) -> float:
    """Return one minus the mean confidence of the least confident predicted class, or 0.25 without one."""
    class_confidences = [
        confidence[labels == label].mean(dtype=float) for label in np.unique(labels) if label
    ]
    return 1 - float(min(class_confidences, default=0.75))
