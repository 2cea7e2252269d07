"""The debugged job: a `drypod run`, with a link to each of its pods."""

import collections
import contextlib
import io
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Sequence
from typing import IO

from drypod import _later_pods, _library
from drypod._debugger.link import Link, Message

Dispatch = tuple[Link, str]
_SECONDS_TO_END = 5


class Job:
    """Starts the process. Each pod that joins is paused until a request resumes it.

    Other threads call `wake` when `pods`, `stops` or `status` has changed. If there is a `show`,
    they call it with each line that the job prints, and "stdout" or "stderr". The "dispatch" of a
    stop is a Dispatch, since each pod numbers its own.
    """

    def __init__(
        self,
        arguments: Sequence[str],
        wake: Callable[[], None],
        show: Callable[[str, str], None] | None,
    ) -> None:
        self.pods: list[Link] = []
        self.stops: collections.deque[Message] = collections.deque()
        self.status: int | None = None
        self._wake = wake
        first, their_first = socket.socketpair()
        channel, their_channel = socket.socketpair()
        output = subprocess.PIPE if show else None
        with their_first, their_channel:
            # In a session of its own, it does not get the Ctrl-C that is meant for the debugger.
            self._process = subprocess.Popen(
                [
                    _library.NATIVE / "drypod",
                    *("run", f"--debugger-socket={their_first.fileno()}", *arguments),
                ],
                env={
                    **os.environ,
                    "DRYPOD_PYTHON": sys.executable,
                    _later_pods.VARIABLE: str(their_channel.fileno()),
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[their_first.fileno(), their_channel.fileno()],
                start_new_session=True,
            )
        pipes = {"stdout": self._process.stdout, "stderr": self._process.stderr}
        self._printers = [_start(_print, pipe, name, show) for name, pipe in pipes.items() if show]
        _start(self._follow, Link(first))
        _start(self._await_pods, channel)
        _start(self._await_exit)

    def ask(self, seen: Collection[Dispatch], **request: object) -> list[Message]:
        """Returns the replies of all hosts of the pods that are still open."""
        return [reply for pod in list(self.pods) for reply in pod.ask(_for(pod, seen, request))]

    def end(self, seen: Collection[Dispatch], **request: object) -> None:
        """Sends a request to quit. If that does not do, it ends the process and its children."""
        if pods := list(self.pods):
            # One such request interrupts the whole process, and a second would cut its exit short.
            for pod in pods:
                pod.send(_for(pod, seen, {"quit": pod is pods[0], **request}))
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_SECONDS_TO_END)
        for number in (signal.SIGTERM, signal.SIGKILL):
            if self._process.returncode is None:
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(self._process.pid, number)
                    self._process.wait(_SECONDS_TO_END)
        for pod in self.pods:
            pod.close()

    def _follow(self, pod: Link) -> None:
        def on_join() -> None:
            self.pods.append(pod)
            self._wake()

        def on_stop(stop: Message) -> None:
            if "dispatch" in stop:
                stop["dispatch"] = (pod, stop["dispatch"])
            self.stops.append(stop)
            self._wake()

        pod.receive(on_join, on_stop)

    def _await_pods(self, channel: socket.socket) -> None:
        with channel:
            while descriptors := socket.recv_fds(channel, 1, 1)[1]:
                _start(self._follow, Link(socket.socket(fileno=descriptors[0])))

    def _await_exit(self) -> None:
        status = self._process.wait()
        # A process that the script has left behind may keep the sockets and pipes open.
        for pod in self.pods:
            pod.give_up()
        for printer in self._printers:
            printer.join(_SECONDS_TO_END)
        self.status = status if status >= 0 else 128 - status
        self._wake()


def _for(pod: Link, seen: Collection[Dispatch], request: Message) -> Message:
    return {**request, "seen": [number for owner, number in seen if owner is pod]}


def _start(target: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=target, args=arguments, daemon=True)
    thread.start()
    return thread


def _print(pipe: IO[bytes], name: str, show: Callable[[str, str], None]) -> None:
    for line in io.TextIOWrapper(pipe, "utf-8", errors="replace"):
        show(line, name)
