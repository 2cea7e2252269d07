"""One chip's share of a partitioned module, as a TPU's compiler would make it."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from drypod._xla import footprint, fusion, hlo, liveness, rewrites, transfers, work
from drypod._xla.graph import Graph, Node, Value
from drypod._xla.target import Target

# The target of a kernel's custom call, whose `backend_config` is the kernel's number.
KERNEL = "drypod_kernel"
# XLA keeps a temporary of at most this share of VMEM there. It is an estimate.
_VMEM_SHARE = 1 / 8
_LISTED_BUFFERS = 10
_Json = dict[str, Any]


class Model:
    """Changes the graph. `kernels` are the calls that its ops refer to, by their positions."""

    def __init__(
        self, module: hlo.Module, entry: Graph, target: Target, on_host: Collection[int]
    ) -> None:
        self._module = module
        self._target = target
        self._transfers = transfers.Transfers(target)
        self._ops: dict[Graph, list[fusion.Op]] = {}
        self._computations: list[_Json] = []
        self._prefetches: set[Node] = set()
        self._notes: dict[str, None] = {}
        self.kernels: list[Node] = []

        for number in on_host:
            entry.parameters[number].is_on_host = True
        rewrites.separate_results(entry, module.donated)
        rewrites.simplify(entry)
        transfers.place_on_host(entry)
        self._add_computation(entry)
        self._liveness = liveness.Liveness(entry, self._ops, module.donated)
        self.memory = self._describe_memory()

    def message(self) -> _Json:
        """A drypod.proto.Module, but for its kernels and how it is to be simulated."""
        return {
            "name": self._module.name,
            "chips": list(self._target.chips),
            "computations": self._computations,
            "groups": self._transfers.groups,
            "memory": self.memory,
            "notes": list(self._notes),
            "buffers": [self._describe_buffer(buffer) for buffer in self._liveness.in_hbm],
        }

    def costs(self) -> dict[str, float]:
        """As XLA's `cost_analysis` has them: a loop counts once, and a kernel not at all."""
        ops = [
            op for computation in self._computations for op in computation["ops"] if "fusion" in op
        ]
        products = (product for op in ops for product in op["fusion"]["products"])
        return {
            "flops": sum(
                2.0 * p["batches"] * p["rows"] * p["contracted"] * p["columns"] for p in products
            ),
            "bytes accessed": sum(op["memory_bytes"] for op in ops),
        }

    def _add_computation(self, graph: Graph) -> int:
        ops = self._ops[graph] = fusion.fuse(graph)
        in_vmem = self._keep_in_vmem(graph, ops)
        described: list[_Json] = []
        makers: dict[Value, set[int]] = {}
        for op in ops:
            after = {maker for value in op.reads for maker in makers.get(value, ())}
            for fields in self._describe(op, in_vmem):
                described.append({**self._identify(op), **fields, "after": sorted(after)})
                after = {len(described) - 1}
            makers |= dict.fromkeys(op.writes, after)
        self._computations.append({"ops": described})
        return len(self._computations) - 1

    def _keep_in_vmem(self, graph: Graph, ops: Iterable[fusion.Op]) -> set[Value]:
        """The small arrays that pass from one fusion to others."""
        small: set[Value] = set()
        for op in ops:
            if _is_fusion(op) and not op.is_view and op.root.opcode not in fusion.UPDATES:
                limit = _VMEM_SHARE * self._target.vmem_bytes
                small.update(
                    value for value in op.writes if footprint.bytes_of(value.array) <= limit
                )
            else:
                small.difference_update(op.reads)
        return small.difference(graph.results)

    def _describe(self, op: fusion.Op, in_vmem: set[Value]) -> Iterator[_Json]:
        """Yields nothing for an op that takes no time."""
        root = op.root
        if root.bodies:
            body = max(root.bodies, key=_weight)
            trips = self._trips_of(root)
            if root.opcode == "while":
                self._prefetches |= transfers.find_prefetches(body)
            yield {"loop": {"body": self._add_computation(body), "trips": trips}}
        elif root.opcode == KERNEL:
            self.kernels.append(root)
            yield {"category": "custom-call", "kernel": len(self.kernels) - 1}
        elif not _is_fusion(op) and not op.is_view:
            if root.opcode == "ragged-all-to-all":
                self._note(root, "The ragged all-to-all{} is taken to be full and balanced.")
            yield from self._transfers.describe(root, root in self._prefetches)
        elif not _is_free(op):
            yield {
                "category": work.category(op),
                "fusion": work.count(op),
                "memory_bytes": work.memory_bytes(op, lambda value: value not in in_vmem),
            }

    def _trips_of(self, node: Node) -> int:
        if node.opcode == "conditional":
            self._note(node, "The conditional{} is taken to run its larger branch.")
            return 1
        known = re.search(r'known_trip_count\\?":\{\\?"n\\?":\\?"(\d+)', node.op.attributes)
        if known is None:
            self._note(node, "Data decides how long the loop{} runs. XLA's ops in it count once.")
        return int(known[1]) if known else 1

    def _note(self, node: Node, text: str) -> None:
        self._notes[text.format(self._module.place_of(node.op))] = None

    def _identify(self, op: fusion.Op) -> _Json:
        """A fusion goes by its product, or else by the last of its nodes that has a scope."""
        root = op.root
        main = min(op.nodes, key=lambda n: (n.opcode not in fusion.PRODUCTS, not n.op.scope))
        is_fused = len(op.nodes) > 1
        name = f"{main.op.name}.fusion" if is_fused else root.op.name
        results = ", ".join(str(value.array) for value in op.writes)
        operands = ", ".join(f"{value.array} %{value.node.op.name}" for value in op.reads)
        opcode = "fusion" if is_fused else root.op.opcode if root.opcode == KERNEL else root.opcode
        type_ = results if len(op.writes) == 1 else f"({results})"
        return self._origin(main.op) | {
            "name": name,
            "text": "" if root.bodies else f"%{name} = {type_} {opcode}({operands})",
        }

    def _origin(self, op: hlo.Instruction) -> _Json:
        frame = next(self._module.stack_of(op), {"file": "", "line": 0})
        return {"name": op.name, "scope": op.scope, "file": frame["file"], "line": frame["line"]}

    def _describe_buffer(self, buffer: liveness.Buffer) -> _Json:
        array, op = buffer.value.array, buffer.value.node.op
        return self._origin(op) | {
            "role": buffer.role,
            "type": array.element,
            "shape": array.shape,
            "bytes": buffer.size,
            "opcode": op.opcode,
            "first_step": buffer.first,
            "last_step": buffer.last,
        }

    def _describe_memory(self) -> _Json:
        at_peak = self._liveness.at_peak(self._liveness.in_hbm)
        largest = sorted(at_peak, key=lambda buffer: -buffer.size)[:_LISTED_BUFFERS]
        return {
            **{
                f"{role.lower()}_bytes": sum(b.size for b in at_peak if b.role == role)
                for role in (liveness.ARGUMENT, liveness.RESULT, liveness.TEMPORARY)
            },
            "limit_bytes": self._target.hbm_bytes,
            "host_bytes": sum(b.size for b in self._liveness.at_peak(self._liveness.on_host)),
            "buffers": [{"description": self._title_of(b), "bytes": b.size} for b in largest],
        }

    def _title_of(self, buffer: liveness.Buffer) -> str:
        op = buffer.value.node.op
        if buffer.role == liveness.ARGUMENT:
            return f"{buffer.value.array}, the argument {op.scope or op.arguments}"
        maker = os.path.basename(op.scope) or "a loop's value"
        return f"{buffer.value.array}, {maker}{self._module.place_of(op)}"


def number_of_kernel(node: Node) -> int:
    return node.integers("backend_config")[0]


def _is_fusion(op: fusion.Op) -> bool:
    root = op.root
    is_transfer = root.opcode in transfers.COLLECTIVES or transfers.is_host_copy(root)
    return not (is_transfer or root.bodies or root.opcode == KERNEL)


def _is_free(op: fusion.Op) -> bool:
    """The scalar unit works beside the others."""
    return (
        op.is_view
        or op.root.opcode in ("AllocateBuffer", "constant")
        or all(value.is_on_host for value in op.writes)
        or all(value.array.size <= 1 for value in (*op.reads, *op.writes))
    )


def _weight(graph: Graph) -> tuple[bool, int]:
    nodes = list(graph.walk())
    return (
        any(node.opcode == KERNEL for node in nodes),
        sum(value.array.size for node in nodes for value in node.results),
    )
