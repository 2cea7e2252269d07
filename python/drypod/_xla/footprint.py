"""How much of a chip's HBM an array or a compiled program takes."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Sequence

from drypod._xla import hlo

_LANES = 128
_SUBLANES = 8


def bytes_of(array: hlo.Array) -> int:
    return padded_bytes(array.shape, array.bits)


@functools.lru_cache(maxsize=4096)
def padded_bytes(shape: tuple[int, ...], bits: int, is_row_major: bool = False) -> int:
    """Two dimensions are cut into tiles of up to 8 rows of 128 words, and each tile is whole.

    Narrow elements share a word with those of the rows below. XLA puts whichever dimensions last
    that waste least, except in a kernel's arrays.
    """
    if bits == 0 or 0 in shape:
        return 0
    packing = max(32 // bits, 1)
    if len(shape) < 2:
        return (
            _round_up(math.prod(shape), _tile_side(math.prod(shape), _LANES * packing, 1024))
            * bits
            // 8
        )
    choices = [shape[-2:]] if is_row_major else itertools.permutations(shape, 2)
    return (
        min(
            math.prod(shape)
            // (rows * columns)
            * _round_up(rows, _tile_side(rows, packing, _SUBLANES))
            * _round_up(columns, _LANES)
            for rows, columns in choices
        )
        * bits
        // 8
    )


def _tile_side(size: int, least: int, most: int) -> int:
    """The power of two that holds `size`, within these limits."""
    return max(least, min(most, 1 << (size - 1).bit_length()))


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@dataclasses.dataclass(frozen=True)
class Buffer:
    description: str
    size: int
    is_on_host: bool = False


def total(buffers: Sequence[Buffer], on_host: bool = False) -> int:
    return sum(buffer.size for buffer in buffers if buffer.is_on_host == on_host)


class Program:
    """One chip's buffers, in a module that XLA:CPU has partitioned and scheduled."""

    def __init__(self, text: str, host_arguments: Sequence[bool], host_results: Sequence[bool]):
        self._module = module = hlo.Module(text)
        entry = list(module.computations[module.entry].values())
        parameters = sorted(
            (op for op in entry if op.opcode == "parameter"), key=lambda op: int(op.arguments)
        )
        root = next(op for op in entry if op.is_root)

        def buffers(named: list[tuple[str, hlo.Array]], on_host: Sequence[bool]) -> list[Buffer]:
            # Tokens of ordered effects come first, and have no place in `on_host`.
            kinds = [False] * (len(named) - len(on_host)) + list(on_host)
            return [
                Buffer(f"{array}, {name}", bytes_of(array), kind)
                for (name, array), kind in zip(named, kinds, strict=False)
            ]

        self.arguments = buffers(
            [
                (f"the argument {op.scope or op.arguments}", array)
                for op in parameters
                for array in op.arrays
            ],
            host_arguments,
        )
        self.results = buffers(
            [(f"result {i}", a) for i, a in enumerate(root.arrays)], host_results
        )
        aliases = re.findall(r"\{(\d*)\}: \((\d+), \{\}", module.lines[0])
        self.reused = {int(result or 0) for result, _ in aliases}
        self.donated = [self.arguments[int(argument)] for _, argument in aliases]

    def unavoidable(self) -> list[Buffer]:
        """Buffers that any compiler must hold at once, however it fuses, orders or recomputes."""
        at_end = [*self.arguments, *(b for i, b in enumerate(self.results) if i not in self.reused)]
        kept = list(self.arguments)
        for buffer in self.donated:
            kept.remove(buffer)
        largest = max((buffer.size for buffer in self.arguments), default=0)
        # One that is no larger than an argument may be that argument, updated in place.
        stored = [b for b in self._stored() if b.size > largest]
        meanwhile = [*kept, *sorted(stored, key=lambda b: b.size)[-1:]]
        return [b for b in max(at_end, meanwhile, key=total) if not b.is_on_host]

    def _stored(self) -> list[Buffer]:
        """A kernel's results exist in full, since nothing is fused into a kernel's output."""
        return [
            Buffer(
                f"{array}, a kernel's result{self._place_of(op)}",
                padded_bytes(array.shape, array.bits, is_row_major=True),
            )
            for body in self._module.computations.values()
            for op in body.values()
            if 'custom_call_target="drypod"' in op.attributes
            and "has_communication" in op.attributes
            and "output_to_operand_aliasing" not in op.attributes
            for array in op.arrays
        ]

    def _place_of(self, op: hlo.Instruction) -> str:
        frame = next(self._module.stack_of(op), None)
        return f" at {frame['file']}:{frame['line']}" if frame else ""
