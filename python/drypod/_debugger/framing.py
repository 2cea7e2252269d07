"""The messages of the Debug Adapter Protocol: a header with a length, and then JSON."""

import json
import re
from typing import BinaryIO

from drypod._debugger.link import Message

_LONGEST_HEADER = 1024


def read(stream: BinaryIO) -> Message | None:
    """Returns None at the end of the stream. Raises ValueError for anything but a message.

    The length must come first. That keeps out a web page, which can send HTTP to a local port.
    """
    if not (line := stream.readline(_LONGEST_HEADER)):
        return None
    if not (length := re.fullmatch(rb"Content-Length: *([0-9]{1,8})\s*", line, re.IGNORECASE)):
        raise ValueError("a message does not start with its Content-Length")
    while stream.readline(_LONGEST_HEADER).strip():
        pass
    message = json.loads(stream.read(int(length[1])))
    if not isinstance(message, dict):
        raise ValueError("a message is no JSON object")
    return message


def write(stream: BinaryIO, message: Message) -> None:
    body = json.dumps(message).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    stream.flush()
