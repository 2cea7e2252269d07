"""The debugged job: a `drypod run` at the other end of a socket."""

import collections
import contextlib
import io
import json
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from drypod import _library

Message = dict[str, Any]
_SECONDS_TO_END = 5


class Job:
    """Starts the process, whose hosts are paused until a request resumes them.

    Other threads call `wake` when `hosts`, `stops` or `status` has changed. If there is a `show`,
    they call it with each line that the job prints, and "stdout" or "stderr".
    """

    def __init__(
        self,
        arguments: Sequence[str],
        wake: Callable[[], None],
        show: Callable[[str, str], None] | None,
    ) -> None:
        self.hosts = 0  # until all have joined
        self.stops: collections.deque[Message] = collections.deque()
        self.status: int | None = None
        self._wake = wake
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._owed = 0
        self._socket, theirs = socket.socketpair()
        output = subprocess.PIPE if show else None
        with theirs:
            # In a session of its own, it does not get the Ctrl-C that is meant for the debugger.
            self._process = subprocess.Popen(
                [
                    _library.NATIVE / "drypod",
                    *("run", f"--debugger-socket={theirs.fileno()}", *arguments),
                ],
                env={**os.environ, "DRYPOD_PYTHON": sys.executable},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        pipes = {"stdout": self._process.stdout, "stderr": self._process.stderr}
        self._printers = [_start(_print, pipe, name, show) for name, pipe in pipes.items() if show]
        _start(self._receive)
        _start(self._await_exit)

    def ask(self, **request: object) -> list[Message]:
        """Returns the reply of each host, or none once the job is ending."""
        # Ctrl-C may have cut the last call short.
        self._collect()
        self._owed = self.hosts
        self._send(request)
        return self._collect()

    def end(self, **request: object) -> None:
        """Sends a request to quit. If that does not do, it ends the process and its children."""
        if self.hosts:
            self._send({"quit": True, **request})
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_END)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.returncode is None:
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)
                    self._process.wait(_SECONDS_TO_END)
        self._socket.close()

    def _send(self, request: Message) -> None:
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(json.dumps(request).encode() + b"\0")

    def _collect(self) -> list[Message]:
        replies = []
        while self._owed > 0:
            reply = self._replies.get()
            if reply is None:
                self._replies.put(None)
                return []
            self._owed -= 1
            replies.append(reply)
        return replies

    def _reports(self) -> Iterator[Message]:
        pending = bytearray()
        while block := self._socket.recv(1 << 20):
            *ends, rest = block.split(b"\0")
            for end in ends:
                yield json.loads(pending + end)
                pending.clear()
            pending += rest

    def _receive(self) -> None:
        with contextlib.suppress(OSError):
            for report in self._reports():
                if "reply" in report:
                    self._replies.put(report["reply"])
                    continue
                if "stop" in report:
                    self.stops.append(report["stop"])
                else:
                    self.hosts = report["hosts"]
                self._wake()
        self._replies.put(None)

    def _await_exit(self) -> None:
        status = self._process.wait()
        self._replies.put(None)
        # A process that the script has left behind may keep the pipes open.
        for printer in self._printers:
            printer.join(_SECONDS_TO_END)
        self.status = status if status >= 0 else 128 - status
        self._wake()


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _print(pipe: IO[bytes], name: str, show: Callable[[str, str], None]) -> None:
    for line in io.TextIOWrapper(pipe, "utf-8", errors="replace"):
        show(line, name)
