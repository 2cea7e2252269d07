"""Gives a module's arrays their buffers, and finds which are in use together."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping, Sequence

from drypod._xla import footprint, fusion
from drypod._xla.graph import Graph, Node, Value

TEMPORARY, ARGUMENT, RESULT = "TEMPORARY", "ARGUMENT", "RESULT"


@dataclasses.dataclass(eq=False)
class Buffer:
    value: Value  # the first that it holds
    first: int
    last: int
    role: str = TEMPORARY
    may_change: bool = True

    @property
    def size(self) -> int:
        return footprint.bytes_of(self.value.array)


class Liveness:
    """`ops` has those of the entry and of the bodies that run. `donated` numbers parameters."""

    def __init__(
        self, entry: Graph, ops: Mapping[Graph, Sequence[fusion.Op]], donated: Collection[int]
    ) -> None:
        self._ops = ops
        self._step = 0
        self._buffers = {
            value: Buffer(value, 0, 0, ARGUMENT, may_change=number in donated)
            for number, value in enumerate(entry.parameters)
        }
        self._run(entry)
        results = dict.fromkeys(self._buffers[value] for value in entry.results)
        spare = [
            self._buffers[value]
            for value in entry.parameters
            if self._buffers[value].may_change and self._buffers[value] not in results
        ]
        overwriting = set()
        for buffer in (buffer for buffer in results if buffer.role == TEMPORARY):
            buffer.role = RESULT
            if same := next((other for other in spare if other.size == buffer.size), None):
                spare.remove(same)
                overwriting.add(buffer)
        everywhere = [
            buffer
            for buffer in dict.fromkeys(self._buffers.values())
            if buffer.size and buffer not in overwriting
        ]
        self.in_hbm = [buffer for buffer in everywhere if not buffer.value.is_on_host]
        self.on_host = [buffer for buffer in everywhere if buffer.value.is_on_host]

    def at_peak(self, buffers: Sequence[Buffer]) -> list[Buffer]:
        changes = [0] * (self._step + 2)
        for buffer in buffers:
            if buffer.role == TEMPORARY:
                changes[buffer.first] += buffer.size
                changes[buffer.last + 1] -= buffer.size
        totals = list(itertools.accumulate(changes))
        step = totals.index(max(totals))
        return [b for b in buffers if b.role != TEMPORARY or b.first <= step <= b.last]

    def _run(self, graph: Graph) -> None:
        for op in self._ops[graph]:
            self._step += 1
            for body in op.root.bodies:
                if body in self._ops:
                    self._run_body(op.root, body)
            for value, source in _aliases(op).items():
                if op.is_view or self._buffers[source].may_change:
                    self._buffers[value] = self._buffers[source]
            self._use(op.reads + op.writes)
        self._use(graph.results)

    def _run_body(self, node: Node, body: Graph) -> None:
        """A body writes its results where the next turn, or the caller, reads them."""
        operands = node.operands_of(body)
        for parameter, operand in zip(body.parameters, operands, strict=True):
            self._buffers[parameter] = self._buffers[operand]
        if node.opcode == "while":
            for parameter, result, operand in zip(
                body.parameters, body.results, operands, strict=True
            ):
                is_needed_again = len(operand.users) > 1 or not self._buffers[operand].may_change
                if result is not parameter and is_needed_again:
                    self._buffers[parameter] = Buffer(parameter, self._step, self._step)
                self._buffers.setdefault(result, self._buffers[parameter])
        self._run(body)
        kept = body.parameters if node.opcode == "while" else body.results
        for value, source in zip(node.results, kept, strict=True):
            self._buffers[value] = self._buffers[source]

    def _use(self, values: Sequence[Value]) -> None:
        for value in values:
            if value not in self._buffers:
                self._buffers[value] = Buffer(value, self._step, self._step)
            self._buffers[value].last = self._step


def _aliases(op: fusion.Op) -> dict[Value, Value]:
    """The results that can lie where an operand does."""
    root = op.root
    if root.opcode == "opt-barrier":
        return dict(zip(root.results, root.operands, strict=True))
    if root.opcode in fusion.UPDATES:
        return {root.results[0]: root.operands[0]}
    if op.is_view:
        return {root.results[0]: op.reads[0]}
    pairs = re.findall(
        r"\{(\d*)\}: \((\d+),", root.op.attribute("output_to_operand_aliasing") or ""
    )
    return {root.results[int(result or 0)]: root.operands[int(i)] for result, i in pairs}
