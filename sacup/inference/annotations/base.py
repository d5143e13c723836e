"""The base class of the pre-label writers."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sacup.data.readers.text import clean_name
from sacup.inference.annotations.polygons import Convention, Polygon, trace_polygons
from sacup.io.output_directory import OutputDirectory
from sacup.sonar.geometry import Size

logger = logging.getLogger(__name__)


class AnnotationWriter(ABC):
    """Writes `images/<name>.png` and a marked pre-label for each frame. `add` may be called from threads.

    A frame whose label was saved by a person is skipped: neither its label nor its image is replaced.
    """

    convention: Convention = "edges"

    def __init__(self, outputs: OutputDirectory, classes: Sequence[str]) -> None:
        self.outputs = outputs
        self.classes = tuple(map(clean_name, classes))
        self.written_names: set[str] = set()
        self.skipped_names: set[str] = set()

    def add(self, name: str, image: np.ndarray, labels: np.ndarray) -> None:
        """Add a uint8 (H, W) `image` with its class ids. `name` may contain forward slashes."""
        image_path = self.outputs.directory / "images" / f"{name}.png"
        has_saved_label = self.has_saved_label(name)
        if not has_saved_label or not image_path.exists():
            self._write_image(image_path, image)
        if has_saved_label:
            self.skipped_names.add(name)
            return
        self._add_polygons(name, labels.shape, trace_polygons(labels, len(self.classes), self.convention))
        self.written_names.add(name)

    def close(self) -> None:
        """Write the remaining files, and log the counts."""
        logger.info(f"Wrote pre-labels for {len(self.written_names)} frames to {self.outputs.directory}.")
        if self.skipped_names:
            logger.info(
                f"Kept the existing labels of {len(self.skipped_names)} frames, which were saved or edited."
            )

    @abstractmethod
    def has_saved_label(self, name: str) -> bool:
        """Whether the frame has a label in a file that sacup did not write, or that changed since."""

    @abstractmethod
    def _add_polygons(self, name: str, size: Size, polygons: Sequence[Polygon]) -> None: ...

    def _write_image(self, path: Path, image: np.ndarray) -> None:
        png_bytes = cv2.imencode(".png", image)[1].tobytes()
        if not (path.is_file() and path.read_bytes() == png_bytes):
            self.outputs.claim([path])
            self.outputs.write(path, png_bytes)
