"""Groups a computation's nodes into the ops that a TPU runs, and orders those.

A fusion reads its operands from memory once, and writes only what other ops need. It has at most
one product, with the elementwise work before and after that, and ends at a reduction.

Nodes are taken from the last to the first. One is repeated in every fusion that uses it if it
takes few steps to compute, from no more bytes than it has. Any other joins the earliest of its
users' ops if it can, and is written out for the rest. So the ops stay in the order of their roots.
"""

import dataclasses
import functools
import heapq
from collections.abc import Collection

from drypod._xla import footprint, transfers
from drypod._xla.graph import Graph, Node, Value

PRODUCTS = ("dot", "convolution", "ragged-dot")
SLICES = ("slice", "dynamic-slice")
# These write into their first operand.
UPDATES = ("dynamic-update-slice", "scatter")
_SOURCES = ("broadcast", "constant", "iota", "partition-id", "replica-id")
_MOVES = ("bitcast", "bitcast-convert", "convert", "reshape", "transpose", *SLICES)
# Each is an op by itself, into which only sources fuse.
_ALONE = (
    "cholesky",
    "fft",
    "gather",
    "reduce-window",
    "rng",
    "rng-bit-generator",
    "scatter",
    "select-and-scatter",
    "sort",
    "topk",
    "triangular-solve",
)
_UNFUSED = ("after-all", "conditional", "opt-barrier", "while", *transfers.COLLECTIVES)
_MAY_HAVE_EFFECTS = ("conditional", "custom-call", "while")
_MOST_REPEATED_STEPS = 12
_SLACK = 1.1  # for the small operands beside a large one


@dataclasses.dataclass(eq=False)
class Op:
    nodes: list[Node]  # its root first
    position: int
    writes: list[Value]
    has_product: bool = False

    @property
    def root(self) -> Node:
        return self.nodes[0]

    @functools.cached_property
    def reads(self) -> list[Value]:
        """Valid once the op is whole."""
        own = set(self.nodes)
        operands = (value for node in self.nodes for value in node.operands)
        return list(dict.fromkeys(value for value in operands if value.node not in own))

    @property
    def is_view(self) -> bool:
        """Whether its results are its operands' memory, so that it takes no time."""
        root = self.root
        if root.opcode in (transfers.TO_HOST, transfers.TO_DEVICE):
            return not transfers.is_host_copy(root)
        if root.opcode == "opt-barrier":
            return True
        return (
            all(node.opcode in ("bitcast", "reshape") for node in self.nodes)
            and _row_of(self.reads[0]) == _row_of(self.writes[0])
        ) or (_is_fusible(root, on_host=True) and any(value.is_on_host for value in root.operands))

    def takes(self, node: Node) -> bool:
        if not _is_fusible(self.root):
            return False
        if self.root.opcode in UPDATES and self.root.operands[0].node is node:
            return False
        if self.root.opcode in _ALONE:
            return node.opcode in _SOURCES or node.opcode == "reshape"
        return not (self.has_product and node.opcode in PRODUCTS)


def fuse(graph: Graph) -> list[Op]:
    """Leaves out what no result needs, unless it has an effect."""
    ops: list[Op] = []
    homes: dict[Node, list[Op]] = {}
    returned = set(graph.results)
    cheap = _find_cheap(graph)
    for position, node in reversed(list(enumerate(graph.nodes))):
        needs = (op for value in node.results for user in value.users for op in homes.get(user, ()))
        users = list(dict.fromkeys(needs))
        is_returned = not returned.isdisjoint(node.results)
        if not users and not is_returned and node.op.opcode not in _MAY_HAVE_EFFECTS:
            continue
        takers = [op for op in users if _may_join(node) and op.takes(node)]
        is_written = is_returned or not users or len(takers) < len(users)
        is_repeated = _moves_only(node) or (node in cheap and not is_written)
        if not is_repeated:
            earliest = min(users, key=lambda op: op.position, default=None)
            takers = [op for op in takers if op is earliest]
            is_written |= len(users) > 1
        for op in takers:
            op.nodes.append(node)
            op.has_product |= node.opcode in PRODUCTS
        if is_written and takers and not is_repeated:
            takers[0].writes += node.results
        elif is_written:
            ops.append(Op([node], position, [*node.results], node.opcode in PRODUCTS))
            takers.append(ops[-1])
        homes[node] = takers
    return _order(ops[::-1], returned)


def _find_cheap(graph: Graph) -> Collection[Node]:
    cheap: dict[Node, tuple[set[Node], set[Value]]] = {}  # its steps, and what they start from
    for node in graph.nodes:
        if not _may_join(node) or node.opcode in PRODUCTS:
            continue
        steps = set() if _moves_only(node) else {node}
        sources: set[Value] = set()
        for value in node.operands:
            earlier_steps, earlier_sources = cheap.get(value.node, (set(), {value}))
            steps |= earlier_steps
            sources |= earlier_sources
        is_small = sum(map(hbm_bytes, sources)) <= _SLACK * hbm_bytes(node.results[0])
        if is_small and len(steps) <= _MOST_REPEATED_STEPS:
            cheap[node] = steps, sources
    return cheap


def _may_join(node: Node) -> bool:
    return _is_fusible(node) and node.opcode not in ("reduce", *UPDATES, *_ALONE)


def _is_fusible(node: Node, on_host: bool = False) -> bool:
    return (
        node.op.opcode not in ("custom-call", *_UNFUSED)
        and bool(node.results)
        and node.results[0].is_on_host == on_host
    )


def _moves_only(node: Node) -> bool:
    if node.opcode in _SOURCES:
        return True
    return node.opcode in _MOVES and node.operands[0].array.bits <= node.results[0].array.bits


def _row_of(value: Value) -> int:
    """A reshape that keeps this moves nothing."""
    return next((size for size in reversed(value.array.shape) if size > 1), 1)


def _order(ops: list[Op], returned: set[Value]) -> list[Op]:
    """Keeps their order, but an op that frees as much memory as it takes runs as soon as it can."""
    makers = {value: op for op in ops for value in op.writes}
    readers: dict[Value, set[Op]] = {}
    missing = {}
    for op in ops:
        missing[op] = sum(value in makers for value in op.reads)
        for value in op.reads:
            readers.setdefault(value, set()).add(op)
    by_position = {op.position: op for op in ops}
    ready = [(True, op.position) for op in ops if not missing[op]]

    def offer(op: Op) -> None:
        freed = (v for v in op.reads if v in makers and len(readers[v]) == 1 and v not in returned)
        taken = op.writes[1:] if op.root.opcode in UPDATES else op.writes
        growth = sum(map(hbm_bytes, taken)) - sum(map(hbm_bytes, freed))
        heapq.heappush(ready, (growth > 0, op.position))

    ordered = []
    while ready:
        _, position = heapq.heappop(ready)
        if position not in by_position:
            continue
        op = by_position.pop(position)
        ordered.append(op)
        for value in op.reads:
            readers[value].remove(op)
            if len(readers[value]) == 1 and not missing[last := next(iter(readers[value]))]:
                offer(last)
        for reader in (reader for value in op.writes for reader in readers.get(value, ())):
            missing[reader] -= 1
            if not missing[reader]:
                offer(reader)
    return ordered


def hbm_bytes(value: Value) -> int:
    return 0 if value.is_on_host else footprint.bytes_of(value.array)
