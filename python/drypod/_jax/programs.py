"""The program behind each executable, as the timing model needs it. Nothing is done until asked."""

import functools
import json
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from drypod import _library
from drypod._jax import backend, partitioning, steering
from drypod._xla.graph import Graph
from drypod._xla.model import Model, number_of_kernel
from drypod._xla.target import Target

_programs: weakref.WeakValueDictionary[int, "Program"] = weakref.WeakValueDictionary()


def attach(executable: Any, program: "Program") -> Any:
    """Returns the executable. It cannot be referred to weakly, but can own the program."""
    executable.keep_alive(program)
    _programs[id(executable)] = program
    return executable


def find(executable: Any) -> "Program | None":
    return _programs.get(id(executable))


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
        self._last_plan: tuple[steering.Scalars | None, _library.Plan] | None = None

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

    def costs(self) -> dict[str, float]:
        return self._model.costs()

    def small_results(self, arguments: steering.Arguments) -> dict[int, Any]:
        return self._small_results.compute(arguments)

    def plan(self, arguments: steering.Arguments = ()) -> _library.Plan:
        """Without data, the arguments may steer its kernels."""
        assert self._session is not None
        is_steered = not self.has_data and self.partitioned.kernels
        scalars = self._kernel_calls.scalars(arguments) if is_steered else None
        if self._last_plan is None or self._last_plan[0] != scalars:
            self._last_plan = scalars, _library.Plan(self._session, self._message(scalars))
        return self._last_plan[1]

    @functools.cached_property
    def _model(self) -> Model:
        module = self.partitioned.module
        on_host = self.partitioned.parameters_on_host
        return Model(module, Graph(module, module.entry), self._target, on_host)

    @functools.cached_property
    def _small_results(self) -> steering.SmallResults:
        return steering.SmallResults(partitioning.whole(self._source))

    @functools.cached_property
    def _kernel_calls(self) -> steering.KernelCalls:
        return steering.KernelCalls(self.partitioned, len(self._target.chips))

    def _message(self, scalars: steering.Scalars | None) -> dict[str, Any]:
        if scalars is None:
            kernels = self.partitioned.kernels
            numbers = list(map(number_of_kernel, self._model.kernels))
            is_once = not kernels and (backend.is_dry_run or not self.has_data)
            simulated = 1 if is_once else len(self._target.chips)
        else:
            calls, simulated = self._kernel_calls.describe(self._model.kernels, scalars)
            distinct: dict[str, int] = {}
            numbers = [distinct.setdefault(call, len(distinct)) for call in calls]
            kernels = list(map(json.loads, distinct))

        def renumber(op: dict[str, Any]) -> dict[str, Any]:
            if "kernel" not in op:
                return op
            number = numbers[op["kernel"]]
            return op | {"kernel": number, "name": kernels[number]["kernel"]["name"]}

        message = self._model.message()
        return message | {
            "computations": [{"ops": [*map(renumber, c["ops"])]} for c in message["computations"]],
            "kernels": kernels,
            "is_without_data": not self.has_data,
            "simulated_partitions": simulated,
            "notes": message["notes"] + (scalars.notes if scalars else []),
        }
