"""Lets Ctrl-C stop kernels, and end a process whose main thread still does not come back.

Python handles a signal only when the main thread returns to it, and JAX's waits do not.
"""

import contextlib
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT
_HANDLER_TIMEOUT = 5.0  # seconds

_is_watching = False
_handled = threading.Semaphore(0)


def watch(stop_kernels: Callable[[], None], may_end_process: bool) -> None:
    """Only the first call on the main thread counts.

    A program that ignores or handles Ctrl-C is left alone, as is one whose event loop takes
    signals.
    """
    global _is_watching
    if _is_watching or threading.current_thread() is not threading.main_thread():
        return
    reader, writer = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(writer, False)
    if (previous := signal.set_wakeup_fd(writer, warn_on_full_buffer=False)) != -1:
        signal.set_wakeup_fd(previous)
        os.close(reader)
        os.close(writer)
        return
    _is_watching = True

    def watch_signals() -> None:
        while number := os.read(reader, 1):
            handler = signal.getsignal(signal.SIGINT)
            if number[0] != signal.SIGINT or handler not in (signal.default_int_handler, _handle):
                continue
            stop_kernels()
            if handler is _handle and not _handled.acquire(timeout=_HANDLER_TIMEOUT):
                _end_process()

    def stop_watching() -> None:
        signal.set_wakeup_fd(-1)

    if may_end_process and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _handle)
    os.register_at_fork(after_in_child=stop_watching)
    threading.Thread(target=watch_signals, name="drypod interrupts", daemon=True).start()


def _handle(number: int, frame: FrameType | None) -> None:
    _handled.release()
    signal.default_int_handler(number, frame)


def _end_process() -> None:
    """Prints where the main thread waits, and exits. The other hosts then end too."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        place = traceback.format_stack(frame) if frame else []
        print("drypod: interrupted while waiting here:\n", *place, sep="", end="", file=sys.stderr)
        sys.stderr.flush()
    os._exit(INTERRUPTED)
