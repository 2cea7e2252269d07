"""Finds the kernels that a chip may run side by side: one on its TensorCores and one on its
SparseCores, of which neither needs a result of the other."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any

from drypod._jax import modules


@dataclasses.dataclass(frozen=True)
class _Call:
    """One call of a kernel, once all functions are inlined. Sets of calls are bit masks."""

    bit: int
    needs: int


def find(calls: modules.CallGraph, units: Mapping[Any, set[str]]) -> dict[Any, list[Any]]:
    """`units` says which kinds of core each kernel uses.

    Two kernels that are called several times pair up in order, and every pair must be independent.
    """
    if len(set().union(*units.values())) < 2:
        return {}
    tracer = _Tracer(calls)
    tracer.trace(calls.function_named("main").regions[0], {})

    def are_independent(first: list[_Call], second: list[_Call]) -> bool:
        return len(first) == len(second) and not any(
            a.needs & b.bit or b.needs & a.bit for a, b in zip(first, second, strict=True)
        )

    return {
        op: [
            other
            for other, others in tracer.found.items()
            if not units[op] & units[other] and are_independent(own, others)
        ]
        for op, own in tracer.found.items()
    }


class _Tracer:
    def __init__(self, calls: modules.CallGraph) -> None:
        self.calls = calls
        self.found: dict[Any, list[_Call]] = collections.defaultdict(list)
        self.count = 0

    def trace(self, region: Any, needs: dict[Any, int]) -> list[int]:
        """`needs` holds the calls that each value depends on. Returns those of the results."""
        inputs: list[int] = []
        for op in modules.ops_of(region):
            inputs = [needs.get(value, 0) for value in op.operands]
            needs.update(zip(op.results, self._results_of(op, inputs, needs), strict=True))
        return inputs

    def _results_of(self, op: Any, inputs: list[int], needs: dict[Any, int]) -> list[int]:
        if op.name == "func.call":
            body = self.calls.function_named(op.attributes["callee"].value).regions[0]
            return self.trace(body, dict(zip(body.blocks[0].arguments, inputs, strict=True)))
        if op.name == "sdy.manual_computation":
            body = op.regions[0]
            return self.trace(body, dict(zip(body.blocks[0].arguments, inputs, strict=True)))
        total = _union(inputs)
        for region in op.regions:
            needs.update(dict.fromkeys(region.blocks[0].arguments, total))
            total |= _union(self.trace(region, needs))
        if modules.kind_of(op) == "tpu_custom_call":
            self.found[op].append(_Call(1 << self.count, total))
            total |= 1 << self.count
            self.count += 1
        return [total] * len(op.results)


def _union(masks: list[int]) -> int:
    total = 0
    for mask in masks:
        total |= mask
    return total
