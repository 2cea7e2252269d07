"""Cuts out of a module what computes some small values, when its large arrays have none.

A value is exact if it follows from small arguments alone. Any other float is replaced by noise,
and the integers that follow from it are computed from that. So a choice among experts comes out
balanced. A value inside a loop is that of the first turn, and a collective is taken to get from
each chip what this one gives.
"""

import re
from collections.abc import Collection, Sequence

from drypod._xla import hlo, transfers
from drypod._xla.graph import Graph, Node, Tree, Value

_MOST_ELEMENTS = 1 << 25
_MOST_EXACT_ELEMENTS = 1 << 21
_UNSUPPORTED = (
    *("after-all", "custom-call", "infeed", "outfeed", "parameter", "ragged-all-to-all"),
    *("ragged-dot", "recv", "replica-id", "rng", "send"),
)
_ONLY_WHOLE = ("collective-broadcast", "partition-id", *transfers.COLLECTIVES)
_ANNOTATION = re.compile(r", (sharding|frontend_attributes|metadata|backend_config|control-pred).*")


class Slice:
    """`text` is a module that returns `wanted`. `known` numbers the parameters that have values.

    For each of its `inputs`, it takes that parameter if it is a number, the partition's id if it
    is None, and otherwise noise of that shape.
    """

    def __init__(
        self, module: hlo.Module, entry: Graph, wanted: Sequence[Value], known: Collection[int]
    ) -> None:
        self._module = module
        self._writer = hlo.Writer("slice")
        self._callees: dict[str, None] = {}
        self._names: dict[Value, str] = {}
        self._known = {entry.parameters[number]: number for number in known}
        self._same: dict[Value, Value] = {}
        self._exact = set(self._known)
        self._computable: set[Node] = set()
        self.inputs: list[int | hlo.Array | None] = []
        self.lacks_integers = False

        self._survey(entry)
        self.is_exact = [self._resolve(value) in self._exact for value in wanted]
        needed = self._find_needed(wanted)
        for node in entry.walk():
            if node in needed:
                self._emit(node)
        types = ", ".join(str(value.array) for value in wanted)
        self._writer.add(f"({types})", "tuple", *map(self._name_of, wanted))
        callees = (self._text_of(name) for name in module.computations if name in self._callees)
        self.text = "\n".join(
            ["HloModule slice", *callees, f"ENTRY {self._writer.as_computation()}"]
        )

    @property
    def has_noise(self) -> bool:
        return any(isinstance(source, hlo.Array) for source in self.inputs)

    def _resolve(self, value: Value) -> Value:
        while value in self._same:
            value = self._same[value]
        return value

    def _survey(self, graph: Graph) -> None:
        for node in graph.nodes:
            if node.opcode in ("opt-barrier", transfers.TO_HOST, transfers.TO_DEVICE):
                self._same |= zip(node.results, node.operands, strict=True)
                continue
            for body in node.bodies:
                self._same |= zip(body.parameters, node.operands_of(body), strict=True)
                self._survey(body)
            if node.opcode == "while":
                [body] = node.bodies
                ends = zip(node.results, node.operands, body.parameters, body.results, strict=True)
                self._same |= {result: first for result, first, old, new in ends if old is new}
            largest = max((value.array.size for value in node.operands + node.results), default=0)
            if largest > _MOST_ELEMENTS or not self._is_supported(node.op):
                continue
            self._computable.add(node)
            if largest <= _MOST_EXACT_ELEMENTS and self._exact.issuperset(
                map(self._resolve, node.operands)
            ):
                self._exact.update(node.results)

    def _is_supported(self, op: hlo.Instruction, is_inner: bool = False) -> bool:
        if is_inner and op.opcode == "parameter":
            return True
        if op.opcode in _UNSUPPORTED or op.arguments == "{...}" or "token" in op.type:
            return False
        if is_inner and (
            op.opcode in _ONLY_WHOLE or any(a.size > _MOST_EXACT_ELEMENTS for a in op.arrays)
        ):
            return False
        inner = (each for name in op.callees for each in self._module.computations[name].values())
        return all(self._is_supported(each, is_inner=True) for each in inner)

    def _is_computed(self, value: Value) -> bool:
        return value.node in self._computable and (value in self._exact or not value.array.is_float)

    def _find_needed(self, wanted: Sequence[Value]) -> set[Node]:
        needed: set[Node] = set()
        pending = list(wanted)
        while pending:
            value = self._resolve(pending.pop())
            if self._is_computed(value) and value.node not in needed:
                needed.add(value.node)
                pending += value.node.operands
        return needed

    def _name_of(self, value: Value) -> str:
        value = self._resolve(value)
        if value in self._names:
            return self._names[value]
        array, node = value.array, value.node
        if value in self._known or array.is_float:
            name = self._add_input(array, self._known.get(value, array))
        elif node.opcode == "reduce" and array.element == "pred" and len(node.results) == 1:
            # So that all is finite, and nothing is NaN.
            start = self._resolve(node.operands[1]).node
            name = self._fill(array, start.op.arguments if start.opcode == "constant" else "false")
        else:
            self.lacks_integers = True
            name = self._fill(array, "false" if array.element == "pred" else "0")
        return self._names.setdefault(value, name)

    def _add_input(self, array: hlo.Array, source: int | hlo.Array | None) -> str:
        self.inputs.append(source)
        return self._writer.add(array, "parameter", literal=str(len(self.inputs) - 1))

    def _fill(self, array: hlo.Array, literal: str) -> str:
        scalar = self._writer.add(f"{array.element}[]", "constant", literal=literal)
        return self._writer.add(array, "broadcast", scalar, attributes="dimensions={}")

    def _pack(self, tree: Tree) -> tuple[str, str]:
        """Returns its name and its type."""
        if isinstance(tree, Value):
            return self._name_of(tree), str(tree.array)
        parts = [self._pack(branch) for branch in tree]
        type_ = f"({', '.join(type_ for _, type_ in parts)})"
        return self._writer.add(type_, "tuple", *(name for name, _ in parts)), type_

    def _emit(self, node: Node) -> None:
        op, add = node.op, self._writer.add
        if node.opcode == "partition-id":
            names = [self._add_input(node.results[0].array, None)]
        elif node.opcode in transfers.COLLECTIVES:
            pairs = zip(node.operands, node.results, strict=True)
            names = [self._mirror(node, operand, result.array) for operand, result in pairs]
        else:
            self._include(op.callees)
            whole = add(
                op.type,
                op.opcode,
                *(self._pack(tree)[0] for tree in node.inputs),
                literal="" if node.inputs else op.arguments,
                attributes=_ANNOTATION.sub("", op.attributes)[2:],
            )
            names = [whole]
            if op.type.startswith("("):
                names = [
                    add(value.array.type, "get-tuple-element", whole, attributes=f"index={i}")
                    for i, value in enumerate(node.results)
                ]
        self._names |= zip(node.results, names, strict=True)

    def _mirror(self, node: Node, operand: Value, result: hlo.Array) -> str:
        add, name = self._writer.add, self._name_of(operand)
        if node.opcode == "all-gather":
            copies = [name] * (result.size // operand.array.size)
            axis = f"dimensions={node.op.attribute('dimensions')}"
            return add(result, "concatenate", *copies, attributes=axis)
        if node.opcode == "reduce-scatter":
            ranges = ", ".join(f"[0:{size}]" for size in result.shape)
            name = add(result, "slice", name, attributes=f"slice={{{ranges}}}")
        reducers = (
            op for name in node.op.callees for op in self._module.computations[name].values()
        )
        if result.element == "pred" or not any(
            op.is_root and op.opcode == "add" for op in reducers
        ):
            return name
        groups = hlo.replica_groups(node.op.attribute("replica_groups") or "{}", 1)
        return add(result, "multiply", name, self._fill(result, str(len(groups[0]))))

    def _include(self, computations: Sequence[str]) -> None:
        for name in computations:
            self._callees[name] = None
            for op in self._module.computations[name].values():
                self._include(op.callees)

    def _text_of(self, computation: str) -> str:
        ops = self._module.computations[computation].values()
        lines = (_ANNOTATION.sub("", self._module.lines[op.line]) for op in ops)
        return "\n".join([f"%{computation} {{", *lines, "}"])
