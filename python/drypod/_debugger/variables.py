"""The tree of values that an editor unfolds. A node is read only once it is opened."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from drypod._debugger import values
from drypod._debugger.cores import DebugError
from drypod._debugger.link import Message

# A node's children, given the slice of them that is wanted.
Children = Callable[[slice], Sequence[Message]]
_MOST_CHILDREN = 4096


class Variables:
    """Its references hold until `clear`, which goes with resuming the pod."""

    def __init__(self) -> None:
        self._nodes: list[Children] = []

    def clear(self) -> None:
        self._nodes.clear()

    def add_list(self, members: Callable[[], Iterable[tuple[str, Any]]]) -> int:
        return self._add(lambda part: [self.describe(*each) for each in list(members())[part]])

    def children(self, reference: int, start: int, count: int) -> Sequence[Message]:
        if not 1 <= reference <= len(self._nodes):
            raise DebugError("that value is gone, since the pod has run")
        return self._nodes[reference - 1](slice(start, start + (count or _MOST_CHILDREN)))

    def describe(self, name: str, value: Any) -> Message:
        """As a Variable of the protocol. A string stands for itself."""
        variable = {"name": name, "value": str(value), "variablesReference": 0}
        if isinstance(value, values.Ref):
            variable |= {"type": value.type_name, "evaluateName": name}
            variable["value"] = (
                f"{value.type_name}, {value.description}" if value.shape else str(value.value())
            )
        elif isinstance(value, np.ndarray):
            variable["type"] = f"{value.dtype}{list(value.shape)}"
            variable["value"] = np.array2string(value, threshold=16, separator=", ")
        if isinstance(value, values.Ref | np.ndarray) and value.shape:
            variable["variablesReference"] = self._add(functools.partial(self._rows, value))
            variable["indexedVariables"] = value.shape[0]
        elif isinstance(value, values.Group):
            members = [(str(key), member) for key, member in value.items()]
            variable["variablesReference"] = self.add_list(lambda: members)
        return variable

    def _add(self, children: Children) -> int:
        self._nodes.append(children)
        return len(self._nodes)

    def _rows(self, array: Any, part: slice) -> list[Message]:
        return [self.describe(f"[{i}]", row) for i, row in enumerate(array[part], part.start)]
