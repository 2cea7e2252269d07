"""The small values of a program that runs without data: its kernels' scalars, and its results."""

import base64
import dataclasses
import functools
import json
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from drypod._jax import evaluation
from drypod._jax.partitioning import Partitioned
from drypod._xla import hlo
from drypod._xla.graph import Graph, Node, Value
from drypod._xla.model import KERNEL, number_of_kernel
from drypod._xla.slices import Slice

# An array of more elements has no values.
MOST_ELEMENTS = 1 << 20
# A result or a kernel's operand of more elements is taken to steer nothing.
_MOST_STEERING = 1 << 17
# Of a larger pod's chips, this many are asked whether their kernels differ.
_MOST_SIMULATED = 8
_BALANCE = "Data steers a kernel, as routing does. It is taken to be random, and so balanced."
_NO_INTEGERS = "Integers with no values are operands of a kernel. They are taken to be zeros."

# The arguments of a launch, by the numbers of its parameters. None stands for one with no values.
Arguments = Sequence[Any]


def is_large(array: Any) -> bool:
    return math.prod(getattr(array, "shape", ())) > MOST_ELEMENTS


def values_of(array: Any) -> Any:
    """An array as an executable gets it, or None if it has no values."""
    if is_large(array):
        return None
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return array._base_array if is_key else array


class _Slices:
    """A slice for each set of arguments that have values."""

    def __init__(self, module: hlo.Module, graph: Graph, wanted: Sequence[Value]) -> None:
        self._cut = functools.cache(functools.partial(Slice, module, graph, wanted))

    def given(self, arguments: Arguments) -> Slice:
        return self._cut(tuple(i for i, value in enumerate(arguments) if value is not None))


class SmallResults:
    """It takes the module before partitioning."""

    def __init__(self, module: hlo.Module) -> None:
        graph = Graph(module, module.entry)
        self._wanted = {i: value for i, value in enumerate(graph.results) if _may_steer(value)}
        self._slices = _Slices(module, graph, list(self._wanted.values()))

    def compute(self, arguments: Arguments) -> dict[int, Any]:
        """By their numbers. It leaves out the floats that follow from large arrays."""
        cut = self._slices.given(arguments)
        values = evaluation.evaluate(cut, arguments.__getitem__) if self._wanted else []
        results = zip(self._wanted.items(), values, cut.is_exact, strict=True)
        return {i: value for (i, v), value, is_exact in results if is_exact or not v.array.is_float}


@dataclasses.dataclass
class Scalars:
    # By partition, by the name of a kernel's call, and by position, in base 64.
    operands: dict[int, dict[str, dict[int, str]]]
    notes: list[str]


class KernelCalls:
    def __init__(self, partitioned: Partitioned, partitions: int) -> None:
        self._kernels = partitioned.kernels
        self._partitions = partitions
        graph = Graph(partitioned.module, partitioned.module.entry)
        self._wanted = {
            (node.op.name, position): value
            for node in graph.walk()
            if node.opcode == KERNEL
            for position, value in enumerate(node.operands)
            if _may_steer(value) and self._is_for_scalar_unit(value, node)
        }
        self._slices = _Slices(partitioned.module, graph, list(self._wanted.values()))

    def scalars(self, arguments: Arguments) -> Scalars:
        cut = self._slices.given(arguments)
        count = self._partitions
        chosen = np.linspace(0, count - 1, min(count, _MOST_SIMULATED), dtype=int).tolist()
        if any(call["kernel"]["has_communication"] for call in self._kernels):
            chosen = range(count)
        operands = {0: self._operands_of(0, cut, arguments)}
        are_alike = all(isinstance(source, hlo.Array) for source in cut.inputs)
        for partition in chosen[1:]:
            operands[partition] = (
                operands[0] if are_alike else self._operands_of(partition, cut, arguments)
            )
        return Scalars(operands, [_BALANCE] * cut.has_noise + [_NO_INTEGERS] * cut.lacks_integers)

    def describe(self, nodes: Sequence[Node], scalars: Scalars) -> tuple[list[str], int]:
        """Gives each as a Module.KernelCall in JSON, and says how many partitions to simulate."""
        calls = [self._call(node, scalars, is_everywhere=False) for node in nodes]
        are_alike = all(len(call["partitions"]) == 1 for call in calls)
        if are_alike or self._partitions > _MOST_SIMULATED:
            return list(map(json.dumps, calls)), 1
        calls = [self._call(node, scalars, is_everywhere=True) for node in nodes]
        return list(map(json.dumps, calls)), self._partitions

    def _is_for_scalar_unit(self, operand: Value, node: Node) -> bool:
        """Whether it may be a bound of the grid, or reach SMEM."""
        array = operand.array
        in_smem = f"i{array.bits}, #tpu.memory_space<smem>".encode()
        code = self._kernels[number_of_kernel(node)]["kernel"]["module"]
        return not array.is_float and (array.size == 1 or in_smem in base64.b64decode(code))

    def _operands_of(
        self, partition: int, cut: Slice, arguments: Arguments
    ) -> dict[str, dict[int, str]]:
        def shard(number: int) -> Any:
            array = arguments[number]
            return array if array.is_fully_replicated else array.addressable_data(partition)

        operands: dict[str, dict[int, str]] = {}
        values = evaluation.evaluate(cut, shard, partition) if self._wanted else []
        for (call, position), value in zip(self._wanted, values, strict=True):
            operands.setdefault(call, {})[position] = base64.b64encode(value.tobytes()).decode()
        return operands

    def _call(self, node: Node, scalars: Scalars, is_everywhere: bool) -> dict[str, Any]:
        """Unless it communicates, one partition runs it for all that give it the same scalars."""
        call = self._kernels[number_of_kernel(node)]
        is_everywhere |= call["kernel"]["has_communication"]
        partitions: dict[int, Any] = {}
        for partition, by_call in scalars.operands.items():
            own = {"operands": by_call.get(node.op.name, {})}
            if is_everywhere or own not in partitions.values():
                partitions[partition] = own
        return call | {"partitions": partitions}


def _may_steer(value: Value) -> bool:
    return 0 < value.array.size <= _MOST_STEERING and value.array.bits >= 8
