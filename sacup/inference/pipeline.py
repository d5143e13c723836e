"""Prediction from files to files, with reading, inference and writing running concurrently."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import cv2
import numpy as np
from pydantic import Field, StrictBool

from sacup import visualization
from sacup.config import BaseConfig
from sacup.data.frame_streams import InputFile, StreamedFrame
from sacup.errors import ConfigError
from sacup.inference.annotations import AnnotationFormat
from sacup.inference.contacts import OverlayVideoWriter, list_contact_files, write_contact_files
from sacup.inference.conversion import ConvertedFrame, batch_frames, predict_frames
from sacup.inference.detections import Detection, find_objects
from sacup.inference.input_reader import InputReader
from sacup.inference.predictor import Predictor
from sacup.inference.prelabels import open_prelabel_writer
from sacup.inference.tracking import ContactTracker
from sacup.io.output_directory import OutputDirectory
from sacup.parallel import map_ordered
from sacup.progress import track_progress

FORMAT = 1
OBJECTS_FILE = "objects.jsonl"
CLASSES_FILE = "classes.txt"

_MAX_JPEG_SIDE = 65_500
_WORKER_COUNT = 2
_MAX_CAPTION_COUNT = 50
# Chroma subsampling would desaturate the outlines.
_JPEG_PARAMETERS = [
    *(cv2.IMWRITE_JPEG_QUALITY, 90),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
]


class OutputConfig(BaseConfig):
    """The settings in `conf/predict.yaml` that select what is written."""

    overlays: StrictBool
    video: StrictBool
    annotations: AnnotationFormat | None
    min_area: int = Field(ge=1)


@dataclass
class PredictionCounts:
    frames: int = 0
    objects: Counter[str] = field(default_factory=Counter)
    unlocated_objects: int = 0
    """Objects in frames whose geometry is unknown."""
    contacts: int | None = None
    """None if no input was a video or a recording."""


@dataclass(frozen=True)
class _Prediction:
    frame: StreamedFrame
    labels: np.ndarray
    confidence: np.ndarray
    objects: list[Detection]
    overlay: np.ndarray | None


@dataclass(frozen=True)
class PredictionPipeline:
    predictor: Predictor
    outputs: OutputDirectory
    config: OutputConfig

    def predict_inputs(self, reader: InputReader) -> PredictionCounts:
        """Predict every readable frame, holding only a few batches in memory."""
        self._claim_outputs(reader.inputs)
        frames = iter(reader)
        # Without a readable frame, existing outputs are left unchanged.
        if (first_frame := next(frames, None)) is None:
            return PredictionCounts()
        has_sequence = any(input_file.is_sequence for input_file in reader.inputs)
        frame_count = None if has_sequence else len(reader.inputs)
        # This thread reads the next batch while the workers predict and write the earlier ones.
        batches = batch_frames(chain([first_frame], frames), self.predictor)
        worker_count = min(_WORKER_COUNT, frame_count or _WORKER_COUNT)
        with closing(map_ordered(self._predict_batch, batches, worker_count)) as results:
            predictions = track_progress(chain.from_iterable(results), "Predicting", frame_count)
            return self._write_ordered_outputs(predictions)

    def _claim_outputs(self, inputs: Sequence[InputFile]) -> None:
        paths = [path for path in self._list_outputs(inputs) if path.exists()]
        if paths and (
            conflicts := {*map(Path.resolve, paths)} & {input_file.file.resolve() for input_file in inputs}
        ):
            raise ConfigError(f"This would overwrite the input {min(conflicts)}. Choose another output_dir.")
        self.outputs.claim(paths)

    def _list_outputs(self, inputs: Sequence[InputFile]) -> Iterator[Path]:
        directory = self.outputs.directory
        yield from (directory / OBJECTS_FILE, directory / CLASSES_FILE)
        if any(input_file.is_tracked for input_file in inputs):
            yield from list_contact_files(directory)
        formats = [
            ("masks", "png"),
            *([("overlays", "jpg"), ("overlays", "png")] if self.config.overlays else []),
        ]
        for input_file in inputs:
            for subdirectory, suffix in formats:
                if input_file.is_sequence:
                    yield from (directory / subdirectory / input_file.name).rglob(f"[0-9]*.{suffix}")
                else:
                    yield directory / subdirectory / f"{input_file.name}.{suffix}"

    def _predict_batch(self, batch: Sequence[ConvertedFrame]) -> list[_Prediction]:
        """Runs in a worker, which also writes the per-frame files."""
        classes = self.predictor.classes
        predictions = []
        for converted_frame, (labels, confidence) in zip(
            batch, predict_frames(self.predictor, batch), strict=True
        ):
            frame = converted_frame.source
            objects = find_objects(frame, labels, confidence, classes, self.config.min_area)
            self._write_image(f"masks/{frame.name}.png", labels)
            overlay = None
            if self.config.overlays or (self.config.video and frame.sequence):
                overlay = _render_overlay(frame, labels, objects, classes)
                if self.config.overlays:
                    suffix = "jpg" if max(overlay.shape) <= _MAX_JPEG_SIDE else "png"
                    self._write_image(
                        f"overlays/{frame.name}.{suffix}", cv2.cvtColor(overlay, cv2.COLOR_RGB2BGR)
                    )
            predictions.append(
                _Prediction(frame, labels, confidence, objects, overlay if self.config.video else None)
            )
        return predictions

    def _write_image(self, name: str, image: np.ndarray) -> None:
        path = self.outputs.directory / name
        parameters = _JPEG_PARAMETERS if path.suffix == ".jpg" else []
        self.outputs.write(path, cv2.imencode(path.suffix, image, parameters)[1].tobytes())

    def _write_ordered_outputs(self, predictions: Iterable[_Prediction]) -> PredictionCounts:
        """Write the files that depend on the order of the frames."""
        classes = self.predictor.classes
        counts = PredictionCounts()
        with ExitStack() as stack:
            add_prelabel = None
            if self.config.annotations is not None:
                prelabel_context = open_prelabel_writer(self.config.annotations, self.outputs, classes)
                add_prelabel = stack.enter_context(prelabel_context)
            self.outputs.write(self.outputs.directory / CLASSES_FILE, "\n".join([*classes, ""]).encode())
            objects_path = stack.enter_context(
                self.outputs.write_atomically(self.outputs.directory / OBJECTS_FILE)
            )
            objects_file = stack.enter_context(objects_path.open("w"))
            tracker = stack.enter_context(ContactTracker(classes, self.config.min_area))
            video_writer = stack.enter_context(OverlayVideoWriter(self.outputs))
            for prediction in predictions:
                frame = prediction.frame
                print(_format_record(prediction), file=objects_file)
                tracker.update(frame, prediction.labels, prediction.confidence)
                if prediction.overlay is not None:
                    video_writer.add(frame, prediction.overlay)
                if add_prelabel:
                    add_prelabel(frame, prediction.labels)
                counts.frames += 1
                counts.objects.update(detection["class"] for detection in prediction.objects)
                counts.unlocated_objects += sum(
                    detection["range_pixels"] is None for detection in prediction.objects
                )
            counts.contacts = write_contact_files(tracker, self.outputs)
        return counts


def _format_record(prediction: _Prediction) -> str:
    frame = prediction.frame
    record = {
        "format": FORMAT,
        "name": frame.name,
        "file": str(frame.file),
        "seconds": frame.seconds,
        "size": frame.image.shape,
        "objects": prediction.objects,
    }
    return json.dumps(record)


def _render_overlay(
    frame: StreamedFrame, labels: np.ndarray, objects: Sequence[Detection], classes: Sequence[str]
) -> np.ndarray:
    """Return the RGB frame with outlines, a caption above each object, and its name and a legend below."""
    overlay = visualization.overlay_mask(frame.image, labels, classes=classes, name=frame.name)
    font = (cv2.FONT_HERSHEY_SIMPLEX, min(max(min(labels.shape) / 1000, 0.4), 1))
    for detection in objects[:_MAX_CAPTION_COUNT]:
        caption = f"{detection['class']} {detection['confidence']:.2f}"
        (width, height), descent = cv2.getTextSize(caption, *font, 1)
        left = max(min(detection["box"]["left"], labels.shape[1] - width), 0)
        baseline = max(detection["box"]["top"] - descent - 4, height)
        # Light text on a darkened background is legible over any speckle.
        overlay[baseline - height : baseline + descent + 1, left : left + width] //= 4
        color = (128 + visualization.PALETTE[classes.index(detection["class"])] // 2).tolist()
        cv2.putText(overlay, caption, (left, baseline), *font, color, 1, cv2.LINE_AA)
    return overlay
