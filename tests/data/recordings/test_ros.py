import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from sacup.data.frame_streams import find_inputs
from sacup.data.recordings import ros
from sacup.data.recordings.formats import read_pings
from sacup.errors import DatasetError

SONAR_TYPE = "marine_acoustic_msgs/msg/ProjectedSonarImage"
SAMPLES = np.random.default_rng(0).integers(0, 60_000, (6, 40, 16)).astype(">u2")
BEARINGS = np.radians(np.linspace(-20, 20, 16))
GREY = (SAMPLES[0] >> 8).astype(np.uint8)


def write_bag(directory, container, topics=("sonar",), compression=None):
    """Return the path of a bag with one message for each of `SAMPLES` on each topic."""
    is_ros1 = container == "bag"
    typestore = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.LATEST)
    for name, definition in ros.MESSAGE_DEFINITIONS.items():
        typestore.register(get_types_from_msg(definition, name))
    path = directory / ("dive.bag" if is_ros1 else "dive")
    if is_ros1:
        writer = rosbag1.Writer(path)
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
            writer.chunk_threshold = 1000
    else:
        plugin = rosbag2.StoragePlugin.MCAP if container == "mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    serialize = typestore.serialize_ros1 if is_ros1 else typestore.serialize_cdr
    with writer:
        connections = {}
        for index in range(len(SAMPLES)):
            for topic in topics:
                message = create_message(typestore.types, topic, index, is_ros1)
                if topic not in connections:
                    connections[topic] = writer.add_connection(
                        f"/{topic}", message.__msgtype__, typestore=typestore
                    )
                writer.write(connections[topic], (index + 5) * 10**9, serialize(message, message.__msgtype__))
    return path


def create_message(types, topic, index, is_ros1):
    stamp = types["builtin_interfaces/msg/Time"](index + 5, 0)
    header = types["std_msgs/msg/Header"](*([index] if is_ros1 else []), stamp, "sonar")
    if topic == "padded":
        rows = np.pad(GREY, ((0, 0), (0, 4)))
        return types["sensor_msgs/msg/Image"](header, 40, 16, "mono8", 0, 20, rows.ravel())
    if topic == "colour":
        return types["sensor_msgs/msg/Image"](header, 40, 16, "bgr8", 0, 48, GREY.repeat(3))
    if topic == "png":
        return types["sensor_msgs/msg/CompressedImage"](header, "png", cv2.imencode(".png", GREY)[1].ravel())
    empty_array = np.zeros(0, np.float32)
    return types[SONAR_TYPE](
        header,
        types["marine_acoustic_msgs/msg/PingInfo"](1e6, 1500, empty_array, empty_array),
        [types["geometry_msgs/msg/Vector3"](0, -np.sin(bearing), np.cos(bearing)) for bearing in BEARINGS],
        np.linspace(1, 4.9, 40, dtype=np.float32),
        types["marine_acoustic_msgs/msg/SonarImageData"](True, 2, 16, SAMPLES[index].view(np.uint8).ravel()),
    )


@pytest.mark.parametrize(
    ("container", "compression"), [("bag", None), ("db3", None), ("mcap", None), ("db3", "FILE")]
)
def test_sonar_topic_is_read_with_geometry_in_preference_to_images(container, compression, tmp_path):
    path = write_bag(tmp_path, container, ("sonar", "padded"), compression)
    pings = list(read_pings(path))
    assert np.array_equal([ping.samples for ping in pings], SAMPLES)
    assert pings[0].bearings == pytest.approx(BEARINGS)
    for input_path in (tmp_path, path):
        (input_file,) = find_inputs([input_path])
        frame = list(input_file.read_frames())[-1]
        assert (frame.name, frame.seconds, frame.max_range_metres) == ("dive/sonar/000005", 5, 5)


def test_image_topics_are_separate_sequences_without_geometry(tmp_path):
    frames = list(find_inputs([write_bag(tmp_path, "mcap", ("padded", "colour", "png"))])[0].read_frames())
    assert {frame.sequence for frame in frames} == {"dive/padded", "dive/colour", "dive/png"}
    assert all(np.array_equal(frame.image, GREY) and frame.geometry is None for frame in frames)


def test_bag_without_embedded_definitions_is_read(tmp_path):
    path = write_bag(tmp_path, "db3")
    with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
        database.execute("DELETE FROM message_definitions")
    assert len(list(read_pings(path))) == len(SAMPLES)


@pytest.mark.parametrize(
    ("container", "compression"), [("bag", None), ("bag", "BZ2"), ("bag", "LZ4"), ("mcap", None)]
)
def test_bag_without_its_index_yields_every_complete_message(container, compression, tmp_path, caplog):
    path = write_bag(tmp_path, container, compression=compression)
    path = path if path.is_file() else next(path.glob("*.mcap")).rename(tmp_path / "dive.mcap")
    content = path.read_bytes()
    end = content.rfind(b"op=\x05") + 200 if compression else content.find(SAMPLES[-1].tobytes()) + 200
    path.write_bytes(content[:end])
    assert np.array_equal([ping.samples for ping in read_pings(path)], SAMPLES[:-1])
    assert "is truncated" in caplog.text


def test_missing_extra_names_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(ros, "find_spec", lambda name: None)
    with pytest.raises(DatasetError, match=r"sacup\[ros\]"):
        next(read_pings(write_bag(tmp_path, "bag")))


@pytest.fixture(scope="module", params=["bag", "mcap"])
def bag_file(request, tmp_path_factory):
    path = write_bag(tmp_path_factory.mktemp("bag"), request.param)
    return path if path.is_file() else next(path.glob("*.mcap"))


@settings(
    max_examples=15, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
@given(fraction=st.floats(0, 0.9), replacement=st.binary(min_size=4, max_size=8))
def test_fuzzed_unindexed_bag_yields_frames_or_raises_dataset_error(
    bag_file, tmp_path, fraction, replacement
):
    content = bytearray(bag_file.read_bytes())
    offset = int(fraction * len(content))
    content[offset : offset + len(replacement)] = replacement
    path = tmp_path / bag_file.name
    path.write_bytes(content[: int(0.92 * len(content))])
    try:
        assert len(list(find_inputs([path])[0].read_frames())) <= len(SAMPLES)
    except DatasetError as error:
        message = str(error)
    else:
        return
    assert str(path) in message
