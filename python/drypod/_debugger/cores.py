"""What the debugger knows of a core, and of the source that it runs."""

import dataclasses
import os
import pathlib
from typing import NamedTuple

from drypod._debugger.link import Message


class DebugError(Exception):
    """A request that cannot be met. Its text is for the user."""


@dataclasses.dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str

    @classmethod
    def of(cls, message: Message) -> "Frame":
        return cls(message["file"], message["line"], message["function"])

    def __str__(self) -> str:
        return f"{short_path(self.file)}:{self.line}"


class CoreId(NamedTuple):
    chip: int
    kind: int
    core: int
    subcore: int


@dataclasses.dataclass(frozen=True)
class Core:
    """One instruction stream: a TensorCore, a subcore, or a processor of a Tensix core."""

    id: CoreId
    name: str
    place: str
    kernel: str
    state: str  # paused, waiting, finished or halted
    wait: str
    stack: tuple[Frame, ...]  # innermost first
    grid_index: tuple[int, ...]

    @classmethod
    def of(cls, message: Message) -> "Core":
        return cls(
            CoreId(**message["core"]),
            message["name"] or f"chip {message['core']['chip']}",
            message["place"],
            message["kernel"],
            message["state"] or "finished",
            message["wait"],
            tuple(map(Frame.of, message["stack"])),
            tuple(message["grid_index"]),
        )

    @property
    def title(self) -> str:
        notes = [self.place, f"program_id={list(self.grid_index)}" if self.grid_index else ""]
        return f"{self.name} ({', '.join(filter(None, notes))})" if any(notes) else self.name

    @property
    def activity(self) -> str:
        return self.wait or self.state


def short_path(file: str) -> str:
    return file.removeprefix(os.getcwd() + os.sep)


def source_lines(file: str) -> list[str]:
    """Gives none if there is no such file, as for a kernel that is written inside its program."""
    if not os.path.isfile(file) or not os.access(file, os.R_OK):
        return []
    return pathlib.Path(file).read_text("utf-8-sig", "replace").removesuffix("\n").split("\n")
