"""Decides what a module's collectives and host copies move, and which run beside other work."""

from collections.abc import Iterator, Sequence
from typing import Any

from drypod._xla import footprint, hlo
from drypod._xla.graph import Graph, Node, Value
from drypod._xla.target import Target

COLLECTIVES = {
    "all-gather": "ALL_GATHER",
    "all-reduce": "ALL_REDUCE",
    "reduce-scatter": "ALL_REDUCE",
    "all-to-all": "ALL_TO_ALL",
    "ragged-all-to-all": "ALL_TO_ALL",
    "collective-permute": "PERMUTE",
    "collective-broadcast": "ALL_GATHER",
}
TO_HOST, TO_DEVICE = "MoveToHost", "MoveToDevice"
# XLA does these to an array in the host's memory as part of a copy, and so leaves it there.
_ON_HOST = (
    "bitcast",
    "broadcast",
    "dynamic-slice",
    "dynamic-update-slice",
    "reshape",
    "slice",
    "transpose",
)
_Groups = tuple[tuple[int, ...], ...]


def place_on_host(graph: Graph) -> None:
    """Follows each offloaded array until it is moved back. The parameters are placed already."""
    for node in graph.nodes:
        if node.opcode == TO_HOST or (
            node.opcode in _ON_HOST and any(value.is_on_host for value in node.operands)
        ):
            node.results[0].is_on_host = True
        elif node.opcode == "opt-barrier":
            _inherit(node.results, node.operands)
        for body in node.bodies:
            _inherit(body.parameters, node.operands_of(body))
            place_on_host(body)
            if node.opcode == "while" and _inherit(body.parameters, body.results):
                place_on_host(body)
            _inherit(node.results, body.results)
        for value, result in zip(node.operands, node.results, strict=False):
            if node.opcode == "while" and value.node.opcode in ("broadcast", "AllocateBuffer"):
                value.is_on_host = result.is_on_host


def _inherit(values: Sequence[Value], sources: Sequence[Value]) -> bool:
    """Returns whether any has moved."""
    moved = [v for v, s in zip(values, sources, strict=True) if s.is_on_host and not v.is_on_host]
    for value in moved:
        value.is_on_host = True
    return bool(moved)


def find_prefetches(body: Graph) -> set[Node]:
    """The all-gathers of a loop that need nothing of the turn before but its counter."""
    ends = zip(body.parameters, body.results, strict=True)
    changing = {old for old, new in ends if old is not new and old.array.size > 1}
    for node in body.nodes:
        if node.opcode == "opt-barrier":
            pairs = zip(node.operands, node.results, strict=True)
            changing |= {result for operand, result in pairs if operand in changing}
        elif not changing.isdisjoint(node.operands):
            changing.update(node.results)
    return {n for n in body.nodes if n.opcode == "all-gather" and n.results[0] not in changing}


def is_host_copy(node: Node) -> bool:
    return node.opcode in (TO_HOST, TO_DEVICE) and node.operands[0].is_on_host == (
        node.opcode == TO_DEVICE
    )


class Transfers:
    """Gives the fields of a Module.Op for each, and gathers the module's groups."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._levels: dict[str, tuple[_Groups, _Groups]] = {}
        self._numbers: dict[int, int] = {}
        self.groups: list[dict[str, Any]] = []

    def describe(self, node: Node, is_prefetch: bool) -> Iterator[dict[str, Any]]:
        """A collective over several slices is two ops: one within each, and one between them."""
        if is_host_copy(node):
            copy = {"is_to_host": node.opcode == TO_HOST, "bytes": _bytes_of(node.results)}
            yield {
                "category": "host copy",
                "host_copy": copy,
                "is_async": True,
                "is_pipelined": True,
            }
            return
        kind = COLLECTIVES[node.opcode]
        within, between = self._levels_of(node)
        members = len(within[0]) if within else 1
        whole = node.results if kind == "ALL_GATHER" else node.operands
        size = _bytes_of(whole[:1] if node.opcode == "ragged-all-to-all" else whole)
        shares = node.operands[0].array.size // max(node.results[0].array.size, 1)
        steps: list[dict[str, Any]] = []
        collective: dict[str, float]
        if members > 1:
            collective = {"bytes": size, "groups": self._number(within), "shares": shares}
            is_async = self._is_async(node.opcode)
            is_pipelined = (
                is_async
                and is_prefetch
                and self._target.switch("xla_tpu_enable_ag_backward_pipelining")
            )
            steps.append(
                {"collective": collective, "is_async": is_async, "is_pipelined": is_pipelined}
            )
        if between:
            collective = {
                "bytes": size if kind == "ALL_TO_ALL" else size / members,
                "groups": self._number(between),
                "shares": shares // members,
            }
            is_pipelined = kind == "ALL_REDUCE" and self._target.switch(
                "xla_tpu_enable_data_parallel_all_reduce_opt"
            )
            steps.append({"collective": collective, "is_async": True, "is_pipelined": is_pipelined})
        for step in reversed(steps) if kind == "ALL_GATHER" else steps:
            yield step | {
                "category": node.opcode,
                "collective": step["collective"] | {"kind": kind},
            }

    def _is_async(self, opcode: str) -> bool:
        """A reduction needs a core to add, so it hides only on SparseCores or inside a product."""
        switch = self._target.switch
        name = opcode.replace("-", "_")
        if opcode == "all-gather":
            return switch("xla_enable_async_all_gather", default=True)
        if opcode == "collective-permute":
            return switch("xla_enable_async_collective_permute", default=True)
        names = ("all_reduce", name) if opcode == "reduce-scatter" else (name,)
        offloads = self._target.generation >= 7 and opcode in ("all-reduce", "reduce-scatter")
        return switch(f"xla_tpu_enable_async_{name}") or any(
            switch(f"xla_tpu_enable_sparse_core_collective_offload_{each}", default=offloads)
            or switch(f"xla_tpu_enable_async_collective_fusion_fuse_{each}")
            for each in names
        )

    def _levels_of(self, node: Node) -> tuple[_Groups, _Groups]:
        """Its groups within slices, and those between them. A permutation's pairs are the first."""
        is_permute = node.opcode == "collective-permute"
        text = node.op.attribute("source_target_pairs" if is_permute else "replica_groups") or "{}"
        key = f"{is_permute} {text}"
        if key not in self._levels:
            if is_permute:
                ends = hlo.integers(text)
                self._levels[key] = tuple(zip(ends[::2], ends[1::2], strict=True)), ()
            else:
                self._levels[key] = self._split(hlo.replica_groups(text, len(self._target.chips)))
        return self._levels[key]

    def _split(self, groups: Sequence[Sequence[int]]) -> tuple[_Groups, _Groups]:
        within: list[tuple[int, ...]] = []
        between: list[tuple[int, ...]] = []
        for group in groups:
            parts: dict[int, list[int]] = {}
            for partition in group:
                parts.setdefault(self._target.slices[partition], []).append(partition)
            within += map(tuple, parts.values())
            if len(parts) > 1:
                between += zip(*parts.values(), strict=False)
        return _largest(within), _largest(between)

    def _number(self, groups: _Groups) -> int:
        if id(groups) not in self._numbers:
            self._numbers[id(groups)] = len(self.groups)
            partitions = [partition for group in groups for partition in group]
            self.groups.append({"size": len(groups[0]), "partitions": partitions})
        return self._numbers[id(groups)]


def _largest(groups: Sequence[tuple[int, ...]]) -> _Groups:
    """If their sizes differ, these take longest."""
    size = max(map(len, groups), default=0)
    return tuple(group for group in groups if len(group) == size)


def _bytes_of(values: Sequence[Value]) -> int:
    return sum(footprint.bytes_of(value.array) for value in values)
