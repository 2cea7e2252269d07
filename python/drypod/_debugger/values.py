"""A core's refs and semaphores as NumPy arrays, and the user's expressions about them."""

import ast
import base64
import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drypod._debugger.cores import Core, DebugError
from drypod._debugger.link import Message

_MOST_READ_UNASKED = 1 << 22  # elements
_MOST_READ = 1 << 25
_WHOLE_ARRAY = "_hbm"


def user_name(name: str) -> str:
    """A kernel calls the second of `*refs` "refs.1", and its user `refs[1]`."""
    root, *keys = name.removesuffix(_WHOLE_ARRAY).split(".")
    root += _WHOLE_ARRAY if name.endswith(_WHOLE_ARRAY) else ""
    return root + "".join(f"[{key}]" if key.isdecimal() else f".{key}" for key in keys)


def kernel_name(name: str) -> str:
    root, *keys = re.sub(r"\[(\d+)\]", r".\1", name).split(".")
    suffix = _WHOLE_ARRAY if root.endswith(_WHOLE_ARRAY) else ""
    return ".".join([root.removesuffix(suffix), *keys]) + suffix


@dataclasses.dataclass(frozen=True, repr=False)
class Ref:
    """An array in a core's reach. Indexing it reads only the rows that are asked for."""

    name: str
    element_type: str
    shape: tuple[int, ...]
    description: str
    _fetch: Callable[[int, int], str]  # some rows, as 32-bit lanes in base 64

    @property
    def type_name(self) -> str:
        return f"{self.element_type}{list(self.shape)}"

    @property
    def dtype(self) -> np.dtype[Any]:
        """Every float fits a float32."""
        kind, bits = self.element_type[0], self.element_type[1:]
        if kind not in "iu":
            return np.dtype(np.float32)
        return np.dtype(bool if bits == "1" else f"{kind}{max(int(bits) // 8, 1)}")

    def value(self) -> "NDArray[Any] | Ref":
        return self if math.prod(self.shape) > _MOST_READ_UNASKED else self.__array__()

    def __repr__(self) -> str:
        return f"<{self.type_name} in {self.description}; index it to see a part>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        whole = self._rows(0, self.shape[0] if self.shape else 1).reshape(self.shape)
        return np.asarray(whole, dtype)

    def __getitem__(self, index: Any) -> Any:
        first, *rest = index if isinstance(index, tuple) and index else (index,)
        if not isinstance(first, slice | int | np.integer):
            return self.__array__()[index]
        rows = range(self.shape[0])[first]
        if isinstance(rows, int):
            return self._rows(rows, 1)[(0, *rest)]
        low, high = sorted((rows[0], rows[-1])) if rows else (0, -1)
        return self._rows(low, high + 1 - low)[(slice(None, None, rows.step), *rest)]

    def _rows(self, first: int, count: int) -> NDArray[Any]:
        shape = (count, *self.shape[1:])
        if math.prod(shape) > _MOST_READ:
            raise DebugError(f"that reads more than {_MOST_READ} elements; take fewer rows")
        lanes = base64.b64decode(self._fetch(first, count))
        array = np.frombuffer(lanes, np.float32 if self.dtype.kind == "f" else np.int32)
        array = array.astype(self.dtype).reshape(shape)
        # It is a copy, so an assignment would change nothing on the chip.
        array.flags.writeable = False
        return array


class Group(dict[Any, Any]):
    """The refs of one tuple, dictionary or dataclass of a kernel."""

    def __getitem__(self, key: Any) -> Any:
        member = super().__getitem__(key)
        return member.value() if isinstance(member, Ref) else member

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


@dataclasses.dataclass(frozen=True)
class Semaphore:
    name: str
    count: int
    unit: str


class Scope:
    """The names of one paused core. `read` takes the fields of a Read, and returns its Reply."""

    def __init__(self, reply: Message, read: Callable[..., Message]) -> None:
        def bind(variable: Message) -> Ref:
            name = variable["name"]
            return Ref(
                user_name(name),
                variable["type"],
                tuple(map(int, variable["shape"])),
                variable["description"],
                lambda first, rows: str(read(name=name, first=first, rows=rows)["lanes"]),
            )

        self.core = Core.of(reply["streams"][0])
        self.refs = {ref.name: ref for ref in map(bind, reply["variables"])}
        self.semaphores = [
            Semaphore(user_name(each["name"]), int(each["count"]), each["unit"])
            for each in reply["semaphores"]
        ]

    def names(self) -> Group:
        own = self.core.id
        names = Group(
            chip=own.chip, core=own.core, subcore=own.subcore, program_id=self.core.grid_index
        )
        members: list[tuple[str, object]] = [(each.name, each.count) for each in self.semaphores]
        for name, member in [*members, *self.refs.items()]:
            *path, last = (_key(word) for word in re.split(r"[.\[]", name.replace("]", "")))
            group = names
            for key in path:
                if not isinstance(group.get(key), Group):
                    group[key] = Group()
                group = group[key]
            group[last] = member
        return names


def _key(word: str) -> object:
    return ast.literal_eval(word) if re.fullmatch(r"(0|[1-9]\d*)(, ?\d+)*", word) else word


def evaluate(source: str, scope: Scope | None, own: dict[str, Any]) -> Any:
    """Returns an expression's value, or runs statements and returns None. Raises DebugError.

    What they assign is kept in `own`, whose names come after the core's.
    """
    source = source.strip()
    try:
        if scope and source in scope.refs:
            return scope.refs[source].value()
        tree = ast.parse(source)
        names = scope.names() if scope else Group()
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        bound = {name: names[name] for name in used & names.keys()}
        space = {"np": np, **own, **bound}
        if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            return eval(source, space)
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id in bound:
                raise DebugError(f"{node.id} is the core's, and the debugger cannot change it")
        exec(source, space)
        own.update({name: value for name, value in space.items() if name not in bound})
    except DebugError:
        raise
    except Exception as error:
        raise DebugError(f"{type(error).__name__}: {error}") from None
    return None
