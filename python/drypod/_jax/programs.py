"""The program behind each executable, as the timing model needs it. Nothing is done until asked."""

import base64
import functools
import json
import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from drypod import _library
from drypod._jax import evaluation, partitioning
from drypod._xla import hlo
from drypod._xla.graph import Graph, Node, Value
from drypod._xla.model import KERNEL, Model
from drypod._xla.slices import Slice
from drypod._xla.target import Target

# An array of more elements has no values, when a script runs without data.
MOST_ELEMENTS = 1 << 20
# A result or a kernel's operand of more elements is taken to steer nothing.
_MOST_STEERING = 1 << 17
# Of a larger pod's chips, this many are asked whether their kernels differ.
_MOST_SIMULATED = 8
_BALANCE = (
    "Data steers a kernel, as in routing to experts. It is taken to be random, and so balanced."
)
_NO_INTEGERS = "Integers with no values are operands of a kernel. They are taken to be zeros."

# The arguments of a launch, by the numbers of its parameters. None stands for one with no values.
Arguments = Sequence[Any]
_Json = dict[str, Any]
# Whether the script runs without data. Then chips that do the same work are simulated once.
is_dry_run = False
_programs: weakref.WeakValueDictionary[int, "Program"] = weakref.WeakValueDictionary()


def attach(executable: Any, program: "Program") -> Any:
    """Returns the executable. It cannot be referred to weakly, but can own the program."""
    executable.keep_alive(program)
    _programs[id(executable)] = program
    return executable


def find(executable: Any) -> "Program | None":
    return _programs.get(id(executable))


def is_large(array: Any) -> bool:
    return math.prod(getattr(array, "shape", ())) > MOST_ELEMENTS


def values_of(array: Any) -> Any:
    """An array as an executable gets it."""
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return array._base_array if is_key else array


class Program:
    def __init__(
        self,
        source: partitioning.Source,
        pod: Mapping[str, Any],
        chips: Sequence[int],
        flags: Mapping[str, str],
        session: _library.Session | None,
        has_data: bool,
    ) -> None:
        self._source = source
        self._session = session
        self.has_data = has_data
        slices = [pod["devices"][chip]["slice"] for chip in chips]
        self._target = Target(
            pod["generation"], pod["hbm_bytes"], pod["vmem_bytes"], chips, slices, flags
        )
        self._partitioned: partitioning.Partitioned | None = None
        self._last_plan: tuple[object, _library.Plan] | None = None
        self._slices: dict[tuple[bool, tuple[int, ...]], Slice] = {}

    def partition(self) -> Any:
        """Returns an executable that must not be run."""
        self._partitioned, stub = partitioning.partition(self._source, self.has_data)
        return stub

    @property
    def partitioned(self) -> partitioning.Partitioned:
        if self._partitioned is None:
            self.partition()
        assert self._partitioned is not None
        return self._partitioned

    def temporary_bytes(self) -> int:
        return int(self._model.memory["temporary_bytes"])

    def plan(self, arguments: Arguments = ()) -> _library.Plan:
        """Without data, the arguments may steer its kernels."""
        assert self._session is not None
        steering = {} if self.has_data else self._steer(arguments)
        if self._last_plan is None or self._last_plan[0] != steering:
            self._last_plan = steering, _library.Plan(self._session, self._message(steering))
        return self._last_plan[1]

    def small_results(self, arguments: Arguments) -> dict[int, Any]:
        """Those that can be computed without data, by their numbers."""
        module, graph = self._whole
        wanted = {i: v for i, v in enumerate(graph.results) if _may_steer(v)}
        cut = self._slice(module, graph, list(wanted.values()), arguments)
        values = evaluation.evaluate(cut, lambda number: arguments[number]) if wanted else []
        return {
            number: value
            for (number, result), value, is_exact in zip(
                wanted.items(), values, cut.is_exact, strict=True
            )
            if is_exact or not result.array.is_float
        }

    @functools.cached_property
    def _model(self) -> Model:
        module = self.partitioned.module
        on_host = self.partitioned.parameters_on_host
        return Model(module, Graph(module, module.entry), self._target, on_host)

    @functools.cached_property
    def _whole(self) -> tuple[hlo.Module, Graph]:
        module = partitioning.whole(self._source)
        return module, Graph(module, module.entry)

    @functools.cached_property
    def _steered(self) -> tuple[Graph, dict[tuple[str, int], Value]]:
        """A graph that the model has not changed, and its kernels' small integer operands."""
        graph = Graph(self.partitioned.module, self.partitioned.module.entry)
        return graph, {
            (node.op.name, position): value
            for node in graph.walk()
            if node.opcode == KERNEL
            for position, value in enumerate(node.operands)
            if _may_steer(value) and _is_for_scalar_unit(value, self._kernel_of(node))
        }

    def _kernel_of(self, node: Node) -> _Json:
        return dict(self.partitioned.kernels[_number_of(node)]["kernel"])

    def _slice(
        self, module: hlo.Module, graph: Graph, wanted: Sequence[Value], arguments: Arguments
    ) -> Slice:
        known = tuple(number for number, value in enumerate(arguments) if value is not None)
        key = module is self.partitioned.module, known
        if key not in self._slices:
            self._slices[key] = Slice(module, graph, wanted, known)
        return self._slices[key]

    def _steer(self, arguments: Arguments) -> _Json:
        """Returns the notes, and for some partitions, the bytes of each call's scalar operands."""
        if not self.partitioned.kernels:
            return {}
        graph, wanted = self._steered
        cut = self._slice(self.partitioned.module, graph, list(wanted.values()), arguments)
        count = len(self._target.chips)
        chosen = np.linspace(0, count - 1, min(count, _MOST_SIMULATED), dtype=int).tolist()
        if any(call["kernel"]["has_communication"] for call in self.partitioned.kernels):
            chosen = range(count)
        scalars: dict[int, dict[str, dict[int, str]]] = {}
        for partition in chosen:
            if not wanted or (scalars and all(isinstance(s, hlo.Array) for s in cut.inputs)):
                scalars[partition] = scalars.get(0, {})
                continue
            scalars[partition] = {}
            shard = functools.partial(_shard_of, arguments, partition)
            values = evaluation.evaluate(cut, shard, partition)
            for (call, position), value in zip(wanted, values, strict=True):
                encoded = base64.b64encode(value.tobytes()).decode()
                scalars[partition].setdefault(call, {})[position] = encoded
        notes = [_BALANCE] * cut.has_noise + [_NO_INTEGERS] * cut.lacks_integers
        return {"scalars": scalars, "notes": notes}

    def _message(self, steering: _Json) -> _Json:
        message = self._model.message()
        count = len(self._target.chips)
        if self.has_data:
            numbers = list(map(_number_of, self._model.kernels))
            kernels = self.partitioned.kernels
            simulated = count if kernels or not is_dry_run else 1
        else:
            calls = [self._call(node, steering["scalars"]) for node in self._model.kernels]
            are_alike = all(len(call["partitions"]) == 1 for call in calls)
            simulated = 1 if are_alike or count > _MOST_SIMULATED else count
            if simulated > 1:
                calls = [self._call(n, steering["scalars"], True) for n in self._model.kernels]
            distinct: dict[str, int] = {}
            numbers = [distinct.setdefault(json.dumps(call), len(distinct)) for call in calls]
            kernels = list(map(json.loads, distinct))

        def renumber(op: _Json) -> _Json:
            if "kernel" not in op:
                return op
            number = numbers[op["kernel"]]
            return op | {"kernel": number, "name": kernels[number]["kernel"]["name"]}

        return message | {
            "computations": [{"ops": [*map(renumber, c["ops"])]} for c in message["computations"]],
            "kernels": kernels,
            "is_without_data": not self.has_data,
            "simulated_partitions": simulated,
            "notes": message["notes"] + steering.get("notes", []),
        }

    def _call(self, node: Node, scalars: Mapping[int, Any], is_everywhere: bool = False) -> _Json:
        """Unless it communicates, one partition runs it for all that give it the same scalars."""
        call = self.partitioned.kernels[_number_of(node)]
        is_everywhere |= call["kernel"]["has_communication"]
        partitions: dict[int, _Json] = {}
        for partition, by_call in scalars.items():
            own = {"operands": by_call.get(node.op.name, {})}
            if is_everywhere or own not in partitions.values():
                partitions[partition] = own
        return call | {"partitions": partitions}


def _may_steer(value: Value) -> bool:
    return 0 < value.array.size <= _MOST_STEERING and value.array.bits >= 8


def _is_for_scalar_unit(operand: Value, kernel: _Json) -> bool:
    """Whether it may be a bound of the grid, or reach SMEM."""
    array = operand.array
    in_smem = f"i{array.bits}, #tpu.memory_space<smem>".encode()
    return not array.is_float and (array.size == 1 or in_smem in base64.b64decode(kernel["module"]))


def _number_of(kernel: Node) -> int:
    return kernel.integers("backend_config")[0]


def _shard_of(arguments: Arguments, partition: int, number: int) -> Any:
    array = arguments[number]
    return array if array.is_fully_replicated else array.addressable_data(partition)
