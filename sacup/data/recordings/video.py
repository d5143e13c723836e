"""Video files as grey frames, decoded by FFmpeg through PyAV."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from sacup.data.frames import MAX_PIXELS
from sacup.data.readers import images
from sacup.data.recordings.metadata import StreamedFrame
from sacup.errors import DatasetError

if TYPE_CHECKING:
    from av import VideoFrame

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".avi", ".mov", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm", ".wmv", ".ts", ".mts", ".m2ts", ".flv"}
)

_WHITE_LEVEL_FRAME_COUNT = 30
_MIN_COMPLETE_FRACTION = 0.95


def read_video_frames(path: Path, name: str, white_level: float, color_map: str) -> Iterator[StreamedFrame]:
    """Yield frames named `name`/index. Raises a `DatasetError` after the last one if the file is damaged.

    `white_level` is the 16-bit value that becomes 255. If it is 255, it is inferred from the first frames.
    """
    for index, (frame, seconds) in enumerate(_decode_frames(path)):
        if frame.format.components[0].bits < 16:
            try:
                image = images.convert_to_grey(frame.to_ndarray(format="rgb24"), color_map)
            except DatasetError as error:
                raise DatasetError(f"{path}, frame {index}: {error}") from error
        else:
            if white_level == 255 and index == 0:
                white_level = _infer_white_level(path)
            image = images.scale_to_uint8(_get_16_bit_values(frame), white_level, str(path))
        image = np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))
        yield StreamedFrame(f"{name}/{index:06d}", path, image, round(seconds, 3), sequence=name)


def _get_16_bit_values(frame: VideoFrame) -> np.ndarray:
    if frame.format.is_rgb:
        return cv2.cvtColor(frame.to_ndarray(format="rgb48le"), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return frame.to_ndarray(format="gray16le").astype(np.float32)


def _infer_white_level(path: Path) -> int:
    frames = islice(_decode_frames(path), _WHITE_LEVEL_FRAME_COUNT)
    peak = max(images.compute_peak(_get_16_bit_values(frame)) for frame, _ in frames)
    return images.infer_white_level(peak)


def _decode_frames(path: Path) -> Iterator[tuple[VideoFrame, float]]:
    """Yield each frame with its time in seconds since the first one."""
    import av  # Imported lazily: loading FFmpeg would slow down commands that read no video.

    frame_count = 0
    try:
        # Given a file object and no protocols, FFmpeg cannot open a URL that a playlist in the file names.
        with path.open("rb") as file, av.open(file, "r", options={"protocol_whitelist": "none"}) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise DatasetError(
                    f"{path} has no video stream that FFmpeg can decode. Convert or remove it."
                )
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise DatasetError(f"{path} has more than {MAX_PIXELS:,} pixels a frame. Scale it down.")
            frame_rate = float(stream.average_rate or stream.guessed_rate or 25)
            first_seconds: float | None = None
            end_seconds = 0.0
            for packet in container.demux():
                if packet.pts is not None and packet.time_base is not None:
                    end_seconds = max(
                        end_seconds, float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    )
                for frame in stream.decode(packet) if packet.stream is stream else ():
                    seconds = frame_count / frame_rate if frame.time is None else frame.time
                    first_seconds = seconds if first_seconds is None else first_seconds
                    end_seconds = max(end_seconds, seconds)
                    yield frame, seconds - first_seconds
                    frame_count += 1
            # AVI declares a frame count. Other containers declare the duration of their longest stream.
            is_avi = container.format.name == "avi"
            declared_seconds = (
                stream.frames / frame_rate if is_avi else (container.duration or 0) / av.time_base
            )
    except (av.FFmpegError, OSError) as error:
        if frame_count:
            raise DatasetError(f"{path} is damaged: decoding stops after {frame_count} frames.") from error
    if not frame_count:
        raise DatasetError(f"{path} cannot be read: it is damaged, or not a video. Replace or remove it.")
    if end_seconds + 2 / frame_rate < _MIN_COMPLETE_FRACTION * declared_seconds:
        raise DatasetError(
            f"{path} is damaged: it stops after {frame_count} frames, "
            f"at {end_seconds:.1f} of {declared_seconds:.1f} seconds."
        )
