"""Sequential reading of a ROS 1 bag or MCAP file whose index is missing, which `rosbags` cannot open.

Both formats write their index last, so a power loss leaves only the records.
"""

import bz2
import struct
from collections.abc import Callable, Iterator
from compression import zstd
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import lz4.frame
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype

from sacup.data.recordings.records import MAX_RECORD_BYTES, log_truncation

_BAG_SIGNATURE = b"#ROSBAG V2.0\n"
_MCAP_SIGNATURE = b"\x89MCAP0\r\n"
_DECOMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"bz2": bz2.open,
    b"lz4": lz4.frame.open,
    b"zstd": zstd.open,
}

_BAG_MESSAGE, _BAG_CHUNK, _BAG_CONNECTION = b"\x02", b"\x05", b"\x07"
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = range(2, 7)

type _Message = tuple[int, int, bytes]
"""The connection's id, the time in nanoseconds and the serialized message."""


@dataclass(frozen=True)
class Connection:
    topic: str
    msgtype: str
    definition: str


class UnindexedBagReader:
    """The part of the interface of `rosbags.highlevel.AnyReader` that `ros.read_pings` uses."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connections: dict[int, Connection] = {}
        self._schemas: dict[int, tuple[str, str]] = {}
        self._typestore = get_typestore(Stores.EMPTY)
        self._is_ros1 = False
        self._end_offset = 0
        # The first pass only collects the connections. `messages` reports any damage, after the frames.
        try:
            for _ in self._scan_file():
                pass
        except ValueError:
            if not self._connections:
                raise
        self.connections = list(self._connections.values())

    def messages(self, connections: list[Connection]) -> Iterator[tuple[Connection, int, bytes]]:
        for connection in connections:
            self._register_types(connection)
        for connection_id, nanoseconds, data in self._scan_file():
            if (message_connection := self._connections.get(connection_id)) in connections:
                yield message_connection, nanoseconds, data
        log_truncation(self._path, self._end_offset)

    def deserialize(self, data: bytes, msgtype: str) -> Any:
        typestore = self._typestore
        return (
            typestore.deserialize_ros1(data, msgtype)
            if self._is_ros1
            else typestore.deserialize_cdr(data, msgtype)
        )

    def _register_types(self, connection: Connection) -> None:
        sections = connection.definition.split("=" * 80 + "\nIDL: ")
        if len(sections) == 1:
            self._typestore.register(get_types_from_msg(connection.definition, connection.msgtype))
        for section in sections[1:]:
            self._typestore.register(get_types_from_idl(section.partition("\n")[2]))

    def _scan_file(self) -> Iterator[_Message]:
        with self._path.open("rb") as file:
            signature = file.read(len(_BAG_SIGNATURE))
            self._is_ros1 = signature == _BAG_SIGNATURE
            if not (self._is_ros1 or signature.startswith(_MCAP_SIGNATURE)):
                raise ValueError("it has the signature of neither a ROS 1 bag nor an MCAP file")
            file.seek(len(_BAG_SIGNATURE if self._is_ros1 else _MCAP_SIGNATURE))
            try:
                while True:
                    self._end_offset = file.tell()
                    yield from self._read_record(file)
            except EOFError:
                return

    def _read_record(self, stream: Any) -> Iterator[_Message]:
        return self._read_bag_record(stream) if self._is_ros1 else self._read_mcap_record(stream)

    def _read_chunk(self, stream: Any, compression: bytes, size: int) -> Iterator[_Message]:
        """The records of an uncompressed chunk follow in `stream` itself, so they need no special case."""
        if compression in (b"", b"none"):
            return
        if compression not in _DECOMPRESSORS or size > MAX_RECORD_BYTES:
            raise ValueError(f"a chunk declares {size:,} bytes with compression {compression!r}")
        with _DECOMPRESSORS[compression](BytesIO(stream.read(size))) as records:
            while records.peek(1):
                yield from self._read_record(records)

    def _read_bag_record(self, stream: Any) -> Iterator[_Message]:
        header = _parse_bag_fields(_read_prefixed(stream))
        if b"op" not in header:  # Zero padding.
            raise EOFError
        if header[b"op"] == _BAG_CHUNK:
            yield from self._read_chunk(stream, header[b"compression"], *_unpack_fields(stream, "<I"))
            return
        data = _read_prefixed(stream)
        if header[b"op"] == _BAG_CONNECTION:
            fields = _parse_bag_fields(data)
            self._connections[int.from_bytes(header[b"conn"], "little")] = Connection(
                header[b"topic"].decode(),
                normalize_msgtype(fields[b"type"].decode()),
                fields[b"message_definition"].decode(),
            )
        elif header[b"op"] == _BAG_MESSAGE:
            seconds, nanoseconds = struct.unpack("<2I", header[b"time"])
            yield int.from_bytes(header[b"conn"], "little"), seconds * 10**9 + nanoseconds, data

    def _read_mcap_record(self, stream: Any) -> Iterator[_Message]:
        opcode, size = _unpack_fields(stream, "<BQ")
        if opcode in (0, _MCAP_FOOTER):
            raise EOFError
        if opcode == _MCAP_CHUNK:
            _read_exact(stream, 28)
            yield from self._read_chunk(stream, _read_prefixed(stream), *_unpack_fields(stream, "<Q"))
            return
        body = BytesIO(_read_exact(stream, size))
        if opcode == _MCAP_SCHEMA:
            (schema_id,) = _unpack_fields(body, "<H")
            msgtype, _, definition = (_read_prefixed(body).decode(errors="replace") for _ in range(3))
            self._schemas[schema_id] = (msgtype, definition)
        elif opcode == _MCAP_CHANNEL:
            channel_id, schema_id = _unpack_fields(body, "<2H")
            topic = _read_prefixed(body).decode()
            self._connections[channel_id] = Connection(topic, *self._schemas.get(schema_id, ("", "")))
        elif opcode == _MCAP_MESSAGE:
            channel_id, nanoseconds = _unpack_fields(body, "<H4xQ8x")
            yield channel_id, nanoseconds, body.read()


def _read_exact(stream: Any, size: int) -> bytes:
    if size > MAX_RECORD_BYTES:
        raise ValueError(f"a record declares {size:,} bytes, and the limit is {MAX_RECORD_BYTES:,}")
    if len(data := stream.read(size)) < size:
        raise EOFError
    return data


def _unpack_fields(stream: Any, struct_format: str) -> tuple[int, ...]:
    return struct.unpack(struct_format, _read_exact(stream, struct.calcsize(struct_format)))


def _read_prefixed(stream: Any) -> bytes:
    return _read_exact(stream, *_unpack_fields(stream, "<I"))


def _parse_bag_fields(data: bytes) -> dict[bytes, bytes]:
    stream = BytesIO(data)
    fields = {}
    while stream.tell() < len(data):
        name, _, value = _read_prefixed(stream).partition(b"=")
        fields[name] = value
    return fields
