"""Lets Ctrl-C end a process whose main thread waits for a kernel that never finishes.

Python handles a signal only when the main thread returns to it, and JAX's waits do not.
"""

import contextlib
import os
import signal
import sys
import threading
import traceback
from types import FrameType

INTERRUPTED = 128 + signal.SIGINT
_HANDLER_TIMEOUT = 1.0  # seconds


def watch() -> None:
    """Call it on the main thread. A program that ignores or handles Ctrl-C is left alone."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        return
    handled = threading.Semaphore(0)

    def on_interrupt(number: int, frame: FrameType | None) -> None:
        handled.release()
        signal.default_int_handler(number, frame)

    def watch_signals() -> None:
        while number := os.read(reader, 1):
            is_ours = number[0] == signal.SIGINT and signal.getsignal(number[0]) is on_interrupt
            if is_ours and not handled.acquire(timeout=_HANDLER_TIMEOUT):
                _end_process()

    def stop_watching() -> None:
        signal.set_wakeup_fd(-1)

    reader, writer = os.pipe2(os.O_CLOEXEC)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGINT, on_interrupt)
    os.register_at_fork(after_in_child=stop_watching)
    threading.Thread(target=watch_signals, name="drypod interrupts", daemon=True).start()


def _end_process() -> None:
    """Prints where the main thread waits, and exits. The other hosts then end too."""
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
        place = traceback.format_stack(frame) if frame else []
        print("drypod: interrupted while waiting here:\n", *place, sep="", end="", file=sys.stderr)
        sys.stderr.flush()
    os._exit(INTERRUPTED)
