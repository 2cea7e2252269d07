"""The `drypod` command: it hands over to the native program, and tells that which Python to use."""

import os
import sys

from drypod import _library


def main() -> None:
    program = str(_library.NATIVE / "drypod")
    os.execve(program, [program, *sys.argv[1:]], {**os.environ, "DRYPOD_PYTHON": sys.executable})
