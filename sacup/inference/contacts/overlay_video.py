"""Writing the overlays of each sequence as an H.264 video."""

from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import cv2
import numpy as np

from sacup.data.frame_streams import StreamedFrame
from sacup.errors import StorageError
from sacup.io.output_directory import OutputDirectory

if TYPE_CHECKING:
    from av.container import OutputContainer

VIDEOS_DIRECTORY = "videos"

_TIME_BASE = Fraction(1, 1000)
_DEFAULT_FRAME_MILLISECONDS = 100
_MAX_FRAME_MILLISECONDS = 1000
"""Longer intervals, such as those between side-scan tiles, are clamped to this."""
_MAX_SIDE_PIXELS = 4096


class OverlayVideoWriter:
    """Writes videos/SEQUENCE.mp4 with the frames' own timing. Use it as a context manager."""

    def __init__(self, outputs: OutputDirectory) -> None:
        self._outputs = outputs
        self._stack = ExitStack()
        self._encoders: dict[str, _Encoder] = {}
        self._file: Path | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._stack.__exit__(*exception)

    def add(self, frame: StreamedFrame, overlay: np.ndarray) -> None:
        """Append an RGB `overlay` to the video of the frame's sequence. A still image is ignored."""
        if frame.sequence is None:
            return
        if frame.sequence not in self._encoders:
            # Only the channels of one file interleave, so the videos of earlier files are complete.
            if frame.file != self._file:
                self._stack.close()
                self._encoders.clear()
                self._file = frame.file
            path = self._outputs.directory / VIDEOS_DIRECTORY / f"{frame.sequence}.mp4"
            self._encoders[frame.sequence] = self._stack.enter_context(
                self._open_encoder(path, overlay.shape)
            )
        self._encoders[frame.sequence].add_image(overlay, frame.seconds)

    @contextmanager
    def _open_encoder(self, path: Path, shape: tuple[int, ...]) -> Generator[_Encoder]:
        import av  # Imported lazily, because loading FFmpeg slows the startup of commands without video.

        self._outputs.claim([path])
        try:
            with (
                self._outputs.write_atomically(path) as partial_path,
                partial_path.open("wb") as file,
                av.open(file, "w", format="mp4") as container,
            ):
                encoder = _Encoder(container, shape)
                yield encoder
                encoder.flush()
        except av.FFmpegError as error:
            raise StorageError(
                f"Cannot write {path}: {error}. Free some space, or set video=false."
            ) from error


class _Encoder:
    def __init__(self, container: OutputContainer, shape: tuple[int, ...]) -> None:
        factor = min(_MAX_SIDE_PIXELS / max(shape), 1)
        # Chroma subsampling needs even sides.
        self._height, self._width = (2 * round(side * factor / 2 + 0.26) for side in shape[:2])
        self._container = container
        self._stream = container.add_stream(
            "libx264",
            rate=1000 // _DEFAULT_FRAME_MILLISECONDS,
            options={"preset": "veryfast", "tune": "zerolatency", "crf": "20"},
            width=self._width,
            height=self._height,
            pix_fmt="yuv420p",
            time_base=_TIME_BASE,
        )
        self._milliseconds: int | None = None
        self._previous_seconds: float | None = None

    def add_image(self, image: np.ndarray, seconds: float | None) -> None:
        import av

        interval = _DEFAULT_FRAME_MILLISECONDS
        if seconds is not None and self._previous_seconds is not None and seconds > self._previous_seconds:
            interval = min(max(round(1000 * (seconds - self._previous_seconds)), 1), _MAX_FRAME_MILLISECONDS)
        self._previous_seconds = seconds
        self._milliseconds = 0 if self._milliseconds is None else self._milliseconds + interval
        frame = av.VideoFrame.from_ndarray(self._resize_and_pad_image(image), format="rgb24")
        frame.pts = self._milliseconds
        frame.time_base = _TIME_BASE
        self._container.mux(self._stream.encode(frame))

    def flush(self) -> None:
        self._container.mux(self._stream.encode())

    def _resize_and_pad_image(self, image: np.ndarray) -> np.ndarray:
        """Downsample and pad `image` to the stream's size. The frame size varies with the range setting."""
        factor = min(self._height / image.shape[0], self._width / image.shape[1])
        if factor < 1:
            size = [max(int(side * factor), 1) for side in image.shape[1::-1]]
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        return np.pad(image, ((0, self._height - image.shape[0]), (0, self._width - image.shape[1]), (0, 0)))
