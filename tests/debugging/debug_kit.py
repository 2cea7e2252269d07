"""Sits at the prompt of `drypod debug`. It needs neither JAX nor ttnn."""

import os
import pathlib
import select
import signal
import subprocess
import sys

SCRIPTS = pathlib.Path(__file__).with_name("scripts")
DRYPOD = pathlib.Path(sys.executable).with_name("drypod")
PATIENCE = 120  # seconds
_PROMPT = "(drypod) "


def line_of(file, mark):
    """The number of the one line that ends in that comment."""
    lines = pathlib.Path(file).read_text().split("\n")
    [number] = [i for i, line in enumerate(lines, 1) if line.endswith((f"# {mark}", f"// {mark}"))]
    return number


def read_some(stream):
    assert select.select([stream], [], [], PATIENCE)[0], "the debugger does not answer"
    return os.read(stream.fileno(), 1 << 16)


class Debugger:
    """Call it with a command. It returns all that is printed until the next prompt, or the end."""

    def __init__(self, *arguments, prefix=(), cwd=SCRIPTS):
        self.process = subprocess.Popen(
            [*prefix, DRYPOD, "debug", *map(str, arguments)],
            cwd=cwd,
            env={name: value for name, value in os.environ.items() if not name.startswith("TT_")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self.read_until()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def __call__(self, command):
        self.type(command)
        return self.read_until().removeprefix(command).strip("\n")

    def type(self, command):
        self.process.stdin.write(f"{command}\n".encode())

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.read_until()

    def read_until(self, words=_PROMPT):
        printed = b""
        while words.encode() not in printed and (more := read_some(self.process.stdout)):
            printed += more
        print(printed.decode(), end="")
        return printed.decode().replace(_PROMPT, "")

    @property
    def status(self):
        return self.process.wait(PATIENCE)
