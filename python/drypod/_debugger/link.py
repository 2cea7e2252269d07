"""The socket to one pod, which carries the messages of core/proto/debug.proto."""

import contextlib
import json
import queue
import socket
from collections.abc import Callable, Iterator
from typing import Any

Message = dict[str, Any]


class Link:
    """One thread calls `receive`, and another the rest."""

    def __init__(self, connection: socket.socket) -> None:
        self.hosts = 0  # until all have joined
        self._socket = connection
        self._replies: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._owed = 0

    def ask(self, request: Message) -> list[Message]:
        """Returns the reply of each host, or none once the pod has closed."""
        # Ctrl-C may have cut the last call short.
        self._collect()
        self._owed = self.hosts
        self.send(request)
        return self._collect()

    def send(self, request: Message) -> None:
        with contextlib.suppress(ConnectionError):
            self._socket.sendall(json.dumps(request).encode() + b"\0")

    def receive(self, on_join: Callable[[], None], on_stop: Callable[[Message], None]) -> None:
        """Returns when the pod has closed."""
        with contextlib.suppress(OSError):
            for report in self._reports():
                if "reply" in report:
                    self._replies.put(report["reply"])
                elif "stop" in report:
                    on_stop(report["stop"])
                else:
                    self.hosts = report["hosts"]
                    on_join()
        self.give_up()

    def give_up(self) -> None:
        """Ends every wait for a reply. Any thread may call it."""
        self._replies.put(None)

    def close(self) -> None:
        self._socket.close()

    def _collect(self) -> list[Message]:
        replies = []
        while self._owed > 0:
            reply = self._replies.get()
            if reply is None:
                self.give_up()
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
