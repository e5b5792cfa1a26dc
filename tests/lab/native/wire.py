"""The frames of the native layer."""

import json
import struct


def send(connection, header, payload=b""):
    text = json.dumps(header, allow_nan=False).encode()
    connection.sendall(struct.pack(">I", len(text)) + text + struct.pack(">I", len(payload)) + payload)


def receive(stream):
    """The next header and its raw bytes. Raises EOFError once the other side has gone."""
    return json.loads(_part(stream)), _part(stream)


def _part(stream):
    return _exactly(stream, struct.unpack(">I", _exactly(stream, 4))[0])


def _exactly(stream, count):
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data
