"""The user's breakpoints and watchpoints."""

import ast
import dataclasses
import os
from collections.abc import Iterator, Sequence

from drypod._debugger import values
from drypod._debugger.cores import DebugError, Frame, short_path, source_lines
from drypod._debugger.link import Message

_LAST_LINE = 2**31 - 1


@dataclasses.dataclass
class Breakpoint:
    """It is at a line of a file, at a function, or on the writes to a variable."""

    file: str = ""
    line: int = 0
    function: str = ""
    variable: str = ""
    condition: str = ""
    is_temporary: bool = False
    is_enabled: bool = True
    to_ignore: int = 0
    hits: int = 0
    number: int = 0

    @property
    def title(self) -> str:
        return f"{'Watchpoint' if self.variable else 'Breakpoint'} {self.number}"

    @property
    def place(self) -> str:
        if self.variable:
            return f"on {self.variable}"
        return f"at {short_path(self.file)}:{self.line}" if self.line else f"at {self.function}()"

    def depth_in(self, stack: Sequence[Frame]) -> int:
        """Of its own frame, in the stack of a core that it has stopped."""
        for depth, frame in enumerate(stack):
            if frame.line == self.line or f".{frame.function}".endswith(f".{self.function}"):
                return depth
        return 0

    def message(self) -> Message:
        return {
            "number": self.number,
            "file": self.file,
            "line": self.line,
            "function": self.function,
            "variable": values.kernel_name(self.variable),
        }


def at_line(file: str, line: int) -> Breakpoint:
    """A file that is not found from here stands for any whose path ends so. Raises DebugError."""
    lines = source_lines(file)
    if not 1 <= line <= (len(lines) or _LAST_LINE):
        raise DebugError(f"{short_path(file)} has no line {line}")
    if lines and ((text := lines[line - 1].strip()) == "" or text.startswith(("#", "//"))):
        raise DebugError(f"line {line} is blank or a comment")
    return Breakpoint(file=os.path.realpath(file) if lines else file, line=line)


def check_condition(condition: str) -> str:
    try:
        ast.parse(condition.strip() or "True", mode="eval")
    except (SyntaxError, ValueError) as error:
        raise DebugError(f"the condition is no Python expression: {error}") from None
    return condition.strip()


class Breakpoints:
    def __init__(self) -> None:
        self._by_number: dict[int, Breakpoint] = {}
        self._last = 0

    def __iter__(self) -> Iterator[Breakpoint]:
        return iter(list(self._by_number.values()))

    def add(self, point: Breakpoint) -> Breakpoint:
        point.condition = check_condition(point.condition)
        self._last = point.number = self._last + 1
        self._by_number[point.number] = point
        return point

    def remove(self, point: Breakpoint) -> None:
        del self._by_number[point.number]

    def get(self, number: int) -> Breakpoint | None:
        return self._by_number.get(number)
