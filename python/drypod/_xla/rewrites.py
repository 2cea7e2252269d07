"""What a TPU's compiler changes in a partitioned module before it fuses."""

import dataclasses
import math
from collections.abc import Collection

from drypod._xla.graph import Graph, Node


def separate_results(entry: Graph, donated: Collection[int]) -> None:
    """Copies each result that is also an earlier one, or an argument that the caller keeps."""
    kept = {value for number, value in enumerate(entry.parameters) if number not in donated}
    for position, value in enumerate(entry.results):
        if value in kept and not value.is_on_host:
            op = dataclasses.replace(value.node.op, name=f"copy.{position}", opcode="copy")
            entry.nodes.append(Node(op, "copy", [value]))
            entry.results[position] = entry.nodes[-1].results[0]
        kept.add(value)


def simplify(graph: Graph) -> None:
    """Also gives each loop arrays of its own to fill."""
    nodes = []
    for node in graph.nodes:
        for position, value in enumerate(node.operands if node.opcode == "while" else ()):
            if value.node.opcode in ("broadcast", "AllocateBuffer") and len(value.users) > 1:
                nodes.append(Node(value.node.op, value.node.opcode, [*value.node.operands]))
                node.replace_operand(position, nodes[-1].results[0])
        if node.opcode == "all-reduce" and node.results[0] not in graph.results:
            _scatter(node)
        if node.opcode == "scatter":
            _keep_scatter_local(node)
        if node.opcode == "dot":
            _reduce_strength(node)
        for body in node.bodies:
            simplify(body)
        nodes.append(node)
    graph.nodes = nodes


def _scatter(node: Node) -> None:
    """The partitioner writes a reduce-scatter as an all-reduce of which each chip keeps a part."""
    chain = node.results[:1]
    while len(chain[-1].users) == 1 and chain[-1].users[0].opcode in ("convert", "reshape"):
        chain.append(chain[-1].users[0].results[0])
    users = chain[-1].users
    if len(node.results) > 1 or [user.opcode for user in users] != ["dynamic-slice"]:
        return
    if all(index.node.opcode == "constant" for index in users[0].operands[1:]):
        return
    node.opcode = "reduce-scatter"
    users[0].opcode = "reshape"
    for value in chain:
        value.array = dataclasses.replace(value.array, shape=users[0].results[0].array.shape)


def _keep_scatter_local(node: Node) -> None:
    """Indices that are put together from several arrays mostly begin with a range over the batch.

    A TPU's compiler simplifies them before it partitions, and can see that. XLA:CPU cannot, and has
    every chip scatter the whole batch.
    """
    gathers = [value.node for value in node.operands[1:]]
    if all(gather.opcode == "all-gather" for gather in gathers):
        parts = [gather.operands[0] for gather in gathers]
        for position, part in enumerate(parts if parts[0].node.opcode == "concatenate" else (), 1):
            node.replace_operand(position, part)


def _reduce_strength(node: Node) -> None:
    """The vector unit does a product that sums nothing, or that has a vector for an operand."""
    left, right = (value.array for value in node.operands)
    batches, contracted = (
        math.prod(left.shape[axis] for axis in node.integers(f"lhs_{kind}_dims"))
        for kind in ("batch", "contracting")
    )
    if contracted == 1:
        node.opcode = "multiply"
    elif batches * contracted in (left.size, right.size):
        node.opcode = "reduce"
