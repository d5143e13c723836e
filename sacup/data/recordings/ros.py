"""ROS 1 bags, ROS 2 bags and MCAP files, through the optional `rosbags` library."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from importlib.util import find_spec
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from sacup.data.frames import MAX_PIXELS
from sacup.data.readers import images
from sacup.data.recordings.pings import FanPing, ImagePing
from sacup.errors import DatasetError

BAG_INDEX_FILE = "metadata.yaml"

_SONAR_TYPES = ("ProjectedSonarImage", "SonarImage")
_IMAGE_TYPES = ("Image", "CompressedImage")
_SONAR_DTYPES = ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8")
_IMAGE_ENCODINGS = {
    "mono8": ("u1", 1),
    "8UC1": ("u1", 1),
    "mono16": ("u2", 1),
    "16UC1": ("u2", 1),
    "32FC1": ("f4", 1),
    "rgb8": ("u1", 3),
    "bgr8": ("u1", 3),
    "8UC3": ("u1", 3),
    "rgba8": ("u1", 4),
    "bgra8": ("u1", 4),
}
MESSAGE_DEFINITIONS = {
    "marine_acoustic_msgs/msg/PingInfo": (
        "float32 frequency\nfloat32 sound_speed\nfloat32[] tx_beamwidths\nfloat32[] rx_beamwidths"
    ),
    "marine_acoustic_msgs/msg/SonarImageData": (
        "bool is_bigendian\nuint32 dtype\nuint32 beam_count\nuint8[] data"
    ),
    "marine_acoustic_msgs/msg/ProjectedSonarImage": (
        "std_msgs/Header header\nPingInfo ping_info\ngeometry_msgs/Vector3[] beam_directions\n"
        "float32[] ranges\nSonarImageData image"
    ),
}
"""For ROS 2 bags that do not embed their definitions."""


def read_pings(path: Path) -> Iterator[FanPing | ImagePing]:
    """Yield every sonar topic or, if there is none, every image topic. The channel is the topic's name."""
    if find_spec("rosbags") is None:
        raise DatasetError(f"{path} is a ROS recording, which needs an extra: pip install 'sacup[ros]'.")
    try:
        with ExitStack() as stack:
            reader = _open_bag(path, stack)
            connections = _select_connections(path, reader.connections)
            for connection, nanoseconds, data in reader.messages(connections):
                message = reader.deserialize(data, connection.msgtype)
                channel = re.sub(r"\W+", "_", connection.topic).strip("_")
                stamp = message.header.stamp
                timestamp = stamp.sec + stamp.nanosec / 1e9 or nanoseconds / 1e9
                if _get_type_name(connection) in _SONAR_TYPES:
                    yield _convert_sonar_message(message, timestamp, channel)
                else:
                    yield ImagePing(_decode_image_message(path, message), timestamp, channel)
    except DatasetError:
        raise
    except Exception as error:  # rosbags propagates the errors of its codecs, of SQLite and of YAML.
        raise DatasetError(
            f"{path} is damaged or is not a ROS recording: {error}. Reading stopped there. "
            "Copy or export it again."
        ) from error


def _open_bag(path: Path, stack: ExitStack) -> Any:
    from rosbags.highlevel import AnyReader, AnyReaderError
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    from sacup.data.recordings.ros_recovery import UnindexedBagReader

    typestore = get_typestore(Stores.LATEST)
    for name, definition in MESSAGE_DEFINITIONS.items():
        typestore.register(get_types_from_msg(definition, name))
    try:
        return stack.enter_context(AnyReader([path], default_typestore=typestore))
    except AnyReaderError:
        if path.is_dir() or path.suffix.lower() == ".db3":
            raise
        return UnindexedBagReader(path)


def _get_type_name(connection: Any) -> str:
    return connection.msgtype.rpartition("/")[2]


def _select_connections(path: Path, connections: list[Any]) -> list[Any]:
    for type_names in (_SONAR_TYPES, _IMAGE_TYPES):
        if selected_connections := [
            connection for connection in connections if _get_type_name(connection) in type_names
        ]:
            return selected_connections
    topics = ", ".join(
        sorted({f"{connection.topic} ({connection.msgtype})" for connection in connections})[:20]
    )
    raise DatasetError(
        f"{path} has no topic of type {', '.join(_SONAR_TYPES + _IMAGE_TYPES)}. "
        f"Its topics: {topics or 'none'}."
    )


def _convert_sonar_message(message: Any, timestamp: float, channel: str) -> FanPing:
    if hasattr(message, "beam_directions"):
        directions = np.array([(vector.y, vector.z) for vector in message.beam_directions]).reshape(-1, 2)
        bearings = np.arctan2(-directions[:, 0], directions[:, 1])
        image = message.image
        data = image.data
        dtype = (">" if image.is_bigendian else "<") + _SONAR_DTYPES[image.dtype]
    else:  # acoustic_msgs/SonarImage, which ProjectedSonarImage replaced.
        bearings = np.asarray(message.azimuth_angles, float)
        data = message.intensities
        dtype = f"{'>' if message.is_bigendian else '<'}u{message.data_size}"
    ranges = np.asarray(message.ranges, float)
    # The definition's comment says beam-major, but drivers and viewers store (ranges, beams).
    samples = np.frombuffer(data, dtype).reshape(len(ranges), len(bearings))
    uniform_ranges, spacing = np.linspace(ranges[0], ranges[-1], len(ranges), retstep=True)
    if np.abs(ranges - uniform_ranges).max() > spacing / 2:
        samples = samples[np.interp(uniform_ranges, ranges, np.arange(len(ranges))).round().astype(int)]
    return FanPing(samples, bearings, float(ranges[0]), float(spacing), timestamp, channel=channel)


def _decode_image_message(path: Path, message: Any) -> np.ndarray:
    if not hasattr(message, "encoding"):
        with images.open_image(path, BytesIO(message.data)) as image:
            is_grey = image.mode == "L" or image.mode in images.DEEP_MODES
            return np.array(image) if is_grey else images.convert_to_grey(np.array(image.convert("RGB")))
    if message.encoding not in _IMAGE_ENCODINGS:
        raise DatasetError(
            f"{path} has images of encoding {message.encoding}. Supported: {', '.join(_IMAGE_ENCODINGS)}."
        )
    if not 0 < message.height * message.width <= MAX_PIXELS:
        raise ValueError(f"an image declares {message.height:,} x {message.width:,} pixels")
    type_code, channel_count = _IMAGE_ENCODINGS[message.encoding]
    dtype = np.dtype((">" if message.is_bigendian else "<") + type_code)
    rows = np.frombuffer(message.data, np.uint8).reshape(message.height, message.step)
    pixels = rows[:, : message.width * channel_count * dtype.itemsize].copy().view(dtype)
    pixels = pixels.reshape(message.height, message.width, channel_count)
    if channel_count == 1:
        return pixels[..., 0]
    rgb = pixels[..., :3] if message.encoding.startswith("rgb") else pixels[..., 2::-1]
    return images.convert_to_grey(np.ascontiguousarray(rgb))
