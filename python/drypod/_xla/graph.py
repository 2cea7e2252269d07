"""A module's data flow, with its calls inlined and its tuples taken apart."""

import dataclasses
import re
from collections.abc import Iterator
from typing import TypeAlias

from drypod._xla import hlo

# Their result is their first operand. The rest are the targets of custom calls.
_IDENTITIES = (
    "add-dependency",
    "copy",
    "domain",
    "LayoutConstraint",
    "Sharding",
    "xla.sdy.FuncResultSharding",
)


@dataclasses.dataclass(eq=False)
class Value:
    array: hlo.Array
    node: "Node"
    users: list["Node"] = dataclasses.field(default_factory=list)
    is_on_host: bool = False


Tree: TypeAlias = "Value | list[Tree]"


class Node:
    """An instruction. The `opcode` of a custom call is its target."""

    def __init__(self, op: hlo.Instruction, opcode: str, inputs: list[Tree]) -> None:
        self.op = op
        self.opcode = opcode
        self.inputs = inputs
        self.operands = leaves(inputs)
        self.results = [Value(array, self) for array in op.arrays]
        self.bodies: list[Graph] = []  # a loop's body, or a conditional's branches
        for value in self.operands:
            value.users.append(self)

    def operands_of(self, body: "Graph") -> list[Value]:
        """What the body's parameters are at first."""
        if self.opcode == "while":
            return self.operands
        return leaves(self.inputs[1 + self.bodies.index(body)])

    def integers(self, attribute: str) -> list[int]:
        return hlo.integers(self.op.attribute(attribute) or "")

    def replace_operand(self, position: int, value: Value) -> None:
        self.operands[position].users.remove(self)
        self.operands[position] = value
        value.users.append(self)


class Graph:
    """A computation. Its nodes follow their operands, and leave out its parameters."""

    def __init__(self, module: hlo.Module, computation: str) -> None:
        self._module = module
        self.nodes: list[Node] = []
        ops = module.computations[computation].values()
        parameters = sorted(
            (op for op in ops if op.opcode == "parameter"), key=lambda op: int(op.arguments)
        )
        arguments = [_shaped(Node(op, "parameter", [])) for op in parameters]
        self.parameters = leaves(arguments)
        self.results = leaves(self._inline(computation, arguments))

    def walk(self) -> Iterator[Node]:
        """Yields its nodes, and those of their bodies."""
        for node in self.nodes:
            yield node
            for body in node.bodies:
                yield from body.walk()

    def _inline(self, computation: str, arguments: list[Tree]) -> Tree:
        trees: dict[str, Tree] = {}
        root: Tree = []
        for op in self._module.computations[computation].values():
            if op.opcode == "parameter":
                trees[op.name] = arguments[int(op.arguments)]
            else:
                trees[op.name] = self._add(op, [trees[name] for name in op.operands])
            root = trees[op.name] if op.is_root else root
        return root

    def _add(self, op: hlo.Instruction, inputs: list[Tree]) -> Tree:
        opcode = op.opcode
        if opcode == "custom-call":
            opcode = (op.attribute("custom_call_target") or "").strip('"')
        if opcode == "tuple":
            return inputs
        if opcode == "get-tuple-element" and isinstance(inputs[0], list):
            return inputs[0][int(op.attribute("index") or 0)]
        if opcode in _IDENTITIES:
            return inputs[0]
        if opcode in ("call", "fusion"):
            return self._inline(op.callees[0], inputs)
        node = Node(op, opcode, inputs)
        if opcode == "while":
            node.bodies = [Graph(self._module, (op.attribute("body") or "")[1:])]
        elif opcode == "conditional":
            node.bodies = [Graph(self._module, branch) for branch in op.callees]
        self.nodes.append(node)
        return _shaped(node)


def leaves(tree: Tree) -> list[Value]:
    return (
        [leaf for branch in tree for leaf in leaves(branch)] if isinstance(tree, list) else [tree]
    )


def _shaped(node: Node) -> Tree:
    """The node's results, nested as its type is."""
    results = iter(node.results)
    stack: list[list[Tree]] = [[]]
    for mark in re.findall(r"[()\[]", re.sub(r"\{[^}]*\}", "", node.op.type)):
        if mark == "(":
            stack.append([])
        elif mark == ")":
            stack[-2].append(stack.pop())
        else:
            stack[-1].append(next(results))
    return stack[0][0]
