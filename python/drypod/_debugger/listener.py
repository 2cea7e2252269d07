"""Waits for an editor on a loopback port.

An editor can have Python evaluated, and any user of the machine can reach the port. So only a
connection of our own user, or of root, is served.
"""

import contextlib
import os
import pathlib
import socket
import sys
from typing import BinaryIO

from drypod._debugger import framing
from drypod._debugger.cores import DebugError
from drypod._debugger.link import Message

_ESTABLISHED = "01"


def await_editor(port: int) -> tuple[BinaryIO, BinaryIO, Message]:
    """Returns the two ends of its connection, and its first message. Raises DebugError."""
    try:
        server = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise DebugError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    print(f"drypod: waiting for an editor on 127.0.0.1:{server.getsockname()[1]}", file=sys.stderr)
    with server:
        while True:
            with server.accept()[0] as connection, contextlib.suppress(OSError, ValueError):
                if _user_of(connection) not in (0, os.geteuid()):
                    print("drypod: refused a connection of another user", file=sys.stderr)
                    continue
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                with contextlib.ExitStack() as unless_served:
                    reader = unless_served.enter_context(connection.makefile("rb"))
                    if (first := framing.read(reader)) is not None:
                        unless_served.pop_all()
                        return reader, connection.makefile("wb"), first


def _user_of(connection: socket.socket) -> int:
    """Of its far end. Raises ConnectionError if that is closed: Linux then calls it root's."""
    far, near = (
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    )
    # A client with an IPv6 socket is in the second table, under addresses that end the same.
    for table in pathlib.Path("/proc/net").glob("tcp*"):
        for row in table.read_text().splitlines()[1:]:
            _, own, peer, state, _, _, _, user, *_ = row.split()
            if own.endswith(far) and peer.endswith(near) and state == _ESTABLISHED:
                return int(user)
    raise ConnectionError
