"""Puts the pods that a script installs for itself under `drypod debug`, as its first pod is.

Each gets a socket of its own, whose far end goes to the debugger through an inherited one.
"""

import os
import socket

VARIABLE = "DRYPOD_DEBUGGER_CHANNEL"


def take_channel() -> socket.socket | None:
    """Keeps it from child processes, which are not debugged."""
    if (descriptor := os.environ.pop(VARIABLE, None)) is None:
        return None
    channel = socket.socket(fileno=int(descriptor))
    channel.set_inheritable(False)
    return channel


def debugger_option(channel: socket.socket) -> str:
    ours, theirs = socket.socketpair()
    with theirs:
        socket.send_fds(channel, [b"."], [theirs.fileno()])
    return f"--debugger-socket={ours.detach()}"
