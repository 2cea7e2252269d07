"""Reads the text of an HLO module. jaxlib's bindings show neither shapes nor attributes."""

import dataclasses
import functools
import math
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

_COMPUTATION = re.compile(r"(ENTRY )?%([\w.-]+) \(.*\{$")
_INSTRUCTION = re.compile(r"\s+(ROOT )?%([\w.-]+) = (\(.*?\)|\S+) ([a-z][\w-]*)\((.*?)\)(, .*)?$")
_ARRAY = re.compile(r"(\w+)\[([\d,<=]*)\](\{[^}]*\})?")
# A kernel's metadata is JSON of several lines. A computation's own "}" has a blank line after it.
_JSON_LINE_BREAK = re.compile(r"(?<=[{\[,])\n(?![ \n])|\n(?=\]|\}(?!\n\n))")
_NAME = re.compile(r"%([\w.-]+)")


@dataclasses.dataclass(frozen=True)
class Array:
    element: str  # as in "bf16"
    shape: tuple[int, ...]
    layout: str = ""  # with its braces

    @property
    def bits(self) -> int:
        """Of an element."""
        width = re.search(r"\d+", self.element)
        return int(width[0]) if width else {"pred": 8}.get(self.element, 0)

    @property
    def is_float(self) -> bool:
        return self.element[0] in "bcf"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> str:
        return f"{self}{self.layout}"

    def __str__(self) -> str:
        return f"{self.element}[{','.join(map(str, self.shape))}]"


@dataclasses.dataclass(frozen=True)
class Instruction:
    line: int  # in the module's text, from 0
    is_root: bool
    name: str
    type: str
    opcode: str
    arguments: str
    attributes: str

    @property
    def arrays(self) -> list[Array]:
        """Those of its result, which may be a tuple."""
        return [
            Array(element, tuple(map(int, re.findall(r"\d+", sizes))), layout)
            for element, sizes, layout in _ARRAY.findall(self.type)
        ]

    @property
    def operands(self) -> list[str]:
        return _NAME.findall(self.arguments)

    @property
    def callees(self) -> list[str]:
        return _NAME.findall(
            re.split(", (?:control-predecessors|frontend_attributes|metadata)=", self.attributes)[0]
        )

    @property
    def scope(self) -> str:
        """JAX's path to the op, or a parameter's name."""
        found = re.search(r'op_name=("(?:[^"\\]|\\.)*")', self.attributes)
        return _unescape(found[1]) if found else ""

    def attribute(self, name: str) -> str | None:
        """The text of an attribute, up to the next one."""
        found = re.search(rf", {name}=(.*?)(?=, (?!device_ids)[a-z][a-z_-]*=|$)", self.attributes)
        return found[1] if found else None


class Module:
    def __init__(self, text: str) -> None:
        self.lines = _JSON_LINE_BREAK.sub(" ", text.rstrip() + "\n\n").split("\n")
        self.computations: dict[str, dict[str, Instruction]] = {}
        self.entry = ""
        self._tables: dict[str, dict[int, str]] = {}
        table: dict[int, str] = {}
        instructions: dict[str, Instruction] = {}
        for number, line in enumerate(self.lines):
            if found := _INSTRUCTION.match(line):
                root, *parts = found.groups("")
                instructions[parts[0]] = Instruction(number, bool(root), *parts)
            elif found := _COMPUTATION.match(line):
                instructions = self.computations[found[2]] = {}
                self.entry = found[2] if found[1] else self.entry
            elif found := re.match(r"(\d+) (.*)", line):
                table[int(found[1])] = found[2]
            elif line.isalpha():
                table = self._tables[line] = {}

    @property
    def name(self) -> str:
        return self.lines[0].partition(",")[0].removeprefix("HloModule ")

    @functools.cached_property
    def donated(self) -> set[int]:
        """The numbers of the parameters that the caller gives up."""
        return set(map(int, re.findall(r"\((\d+), \{\}", self.lines[0])))

    def place_of(self, instruction: Instruction) -> str:
        """As in " at model.py:12", or else empty."""
        frame = next(self.stack_of(instruction), None)
        return f" at {os.path.basename(str(frame['file']))}:{frame['line']}" if frame else ""

    def stack_of(self, instruction: Instruction) -> Iterator[dict[str, object]]:
        """Yields the user's frames, innermost first, as a finding has them."""
        found = re.search(r"stack_frame_id=(\d+)", instruction.attributes)
        frame = int(found[1]) if found else 0
        while frame in self._tables.get("StackFrames", {}):
            location, parent = self._numbers("StackFrames", frame)
            file, function, line, _, column, _ = self._numbers("FileLocations", location)
            yield {
                "file": _unescape(self._tables["FileNames"][file]),
                "line": line,
                "column": column,
                "function": _unescape(self._tables["FunctionNames"][function]),
            }
            frame = parent - 1  # XLA prints a parent's id one too high.

    def _numbers(self, table: str, row: int) -> list[int]:
        return [int(number) for number in re.findall(r"=(-?\d+)", self._tables[table][row])]


def _unescape(quoted: str) -> str:
    """XLA writes a string as C does, with each byte beyond ASCII in octal."""
    return quoted[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def replica_groups(text: str, devices: int) -> list[list[int]]:
    """Reads any of XLA's forms: a list, an iota, or some axes of a mesh."""

    def iota(text: str) -> Any:
        sizes, _, order = text.partition("T")
        ids = np.arange(np.prod(integers(sizes))).reshape(integers(sizes))
        return ids.transpose(integers(order) or range(ids.ndim)).ravel()

    if text.startswith("{"):
        groups = [integers(group) for group in re.findall(r"\{[\d, ]+\}", text)]
        return groups or [list(range(devices))]
    if text.startswith("["):
        shape, _, ids = text.partition("<=")
        return list(iota(ids).reshape(integers(shape)).tolist())
    mesh, _, chosen = text.rpartition(" {")
    axes = {name: int(size) for name, size in re.findall(r"'([^']*)'=(\d+)", mesh)}
    given = mesh.partition("device_ids=")[2].removeprefix("(")
    order = iota(given) if given.startswith("[") else np.array(integers(given) or range(devices))
    # A member's number has a digit for each axis, or sub-axis "NAME:(SIZE_BEFORE)SIZE", and a
    # group is the devices that agree on all else.
    positions = np.arange(len(order))
    member, rest = np.zeros_like(positions), positions.copy()
    for name, before, size in re.findall(r"'([^']*)'(?::\((\d+)\)(\d+))?", chosen):
        size = int(size or axes[name])
        within = np.prod(list(axes.values())[list(axes).index(name) :])
        stride = within // (int(before or 1) * size)
        digit = positions // stride % size
        member, rest = member * size + digit, rest - digit * stride
    return list(order[np.lexsort((member, rest))].reshape(-1, member.max() + 1).tolist())


def integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


class Writer:
    """Collects new instructions, with names that no other writer of this `prefix` uses."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.lines: list[str] = []

    def add(
        self, type_: object, opcode: str, *operands: str, literal: str = "", attributes: str = ""
    ) -> str:
        name = f"{self.prefix}.{len(self.lines)}"
        arguments = literal or ", ".join(f"%{operand}" for operand in operands)
        self.lines.append(
            f"  %{name} = {type_} {opcode}({arguments}){attributes and ', '}{attributes}"
        )
        return name

    def rename_last(self, name: str, is_root: bool) -> None:
        self.lines[-1] = f"  {'ROOT ' * is_root}%{name} = {self.lines[-1].partition(' = ')[2]}"

    def as_computation(self) -> str:
        """Under the name `prefix`, and with the last instruction as its root."""
        self.rename_last(f"{self.prefix}.root", is_root=True)
        return "\n".join([f"%{self.prefix} {{", *self.lines, "}"])
