"""Finds and replaces ops in a StableHLO module."""

import collections
import concurrent.futures
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
from jax._src import dtypes
from jax._src.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import func

# The `api_version` of a custom call that has named attributes.
TYPED_FFI = 4


def copy_of(module: Any) -> Any:
    """JAX keeps the module that it lowered, to print it or to compile it again."""
    copy = ir.Module.create(module.operation.location)
    for name in list(module.operation.attributes):
        copy.operation.attributes[name] = module.operation.attributes[name]
    with ir.InsertionPoint(copy.body):
        for op in module.body.operations:
            op.operation.clone()
    return copy


def kind_of(op: Any) -> str:
    """The op's name, or the target of a custom call."""
    name: str = op.name
    return op.attributes["call_target_name"].value if name == "stablehlo.custom_call" else name


def ops_by_kind(root: Any) -> dict[str, list[Any]]:
    """Lists `root` and the ops inside it."""
    found = collections.defaultdict(list)

    def visit(op: Any) -> Any:
        found[kind_of(op)].append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found


class CallGraph:
    """An index of a module. It does not see ops that are added later."""

    def __init__(self, module: Any) -> None:
        self.ops = ops_by_kind(module.operation)
        self._functions = {op.attributes["sym_name"].value: op for op in self.ops["func.func"]}

    def reached_from(self, roots: Sequence[Any], *kinds: str) -> Iterator[Any]:
        """Yields the ops of these kinds inside `roots`, and in the functions that they call."""
        pending = list(roots)
        seen: set[str] = set()
        while pending:
            ops = ops_by_kind(pending.pop())
            yield from (op for kind in kinds for op in ops[kind])
            callees = {call.attributes["callee"].value for call in ops["func.call"]} - seen
            seen |= callees
            pending += [self._functions[name] for name in sorted(callees)]

    def function_named(self, name: str) -> Any:
        return self._functions[name]

    def callers_of(self, function: Any) -> list[Any]:
        name = function.attributes["sym_name"].value
        return [call for call in self.ops["func.call"] if call.attributes["callee"].value == name]

    def is_within(self, op: Any, kind: str) -> bool:
        """Whether an op of that kind encloses it, or one of the calls that lead to it."""
        while op.name not in ("func.func", kind):
            op = op.parent
        return op.name == kind or any(self.is_within(call, kind) for call in self.callers_of(op))

    def may_repeat(self, op: Any) -> bool:
        """Whether one run of the module may run it more than once."""
        while op.name not in ("func.func", "stablehlo.while"):
            op = op.parent
        if op.name != "func.func":
            return True
        callers = self.callers_of(op)
        return len(callers) > 1 or any(map(self.may_repeat, callers))

    def sources_of(self, argument: Any) -> list[Any] | None:
        """What is passed for the argument of a `shard_map`, or of a function other than `main`."""
        position = ir.BlockArgument(argument).arg_number
        owner = argument.owner.owner.operation
        if owner.name == "sdy.manual_computation":
            return [owner.operands[position]]
        callers = self.callers_of(owner) if owner.name == "func.func" else []
        return [call.operands[position] for call in callers] or None

    def is_donated(self, argument: Any) -> bool:
        """Whether it is an argument of `main` that the caller has given up."""
        owner = argument.owner.owner.operation
        if owner.name != "func.func" or "arg_attrs" not in owner.attributes:
            return False
        marks = owner.attributes["arg_attrs"][ir.BlockArgument(argument).arg_number]
        return "tf.aliasing_output" in marks or "jax.buffer_donor" in marks


def ops_of(region: Any) -> list[Any]:
    return [op.operation for block in region.blocks for op in block.operations]


def replace(op: Any, values: Sequence[Any]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def integer(value: int, bits: int = 64) -> Any:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)


def dtype_of(value: Any) -> Any:
    name = str(value.type.element_type)
    return next(
        dtype
        for dtype in mlir._dtype_to_ir_type
        if str(mlir.dtype_to_ir_type(dtype)) == name
        if dtype != dtypes.float0
    )


def call(module: Any, function: Callable[..., Any], operands: Sequence[Any], *static: Any) -> Any:
    """Lowers `function(*static, *operands)` for a CPU, and calls it at the insertion point."""
    shapes = tuple(jax.ShapeDtypeStruct(v.type.shape, dtype_of(v)) for v in operands)
    callee = ir.Module.parse(_lower(function, static, shapes))
    results = ir.SymbolTable(callee.operation)["main"].type.results
    name = mlir.merge_mlir_modules(module, function.__name__, callee)
    return list(func.CallOp(results, name, operands).results)


@functools.lru_cache(maxsize=256)
def _lower(function: Callable[..., Any], static: Any, shapes: Any) -> bytes:
    def lower() -> bytes:
        with (
            jax.enable_x64(True),
            jax.numpy_rank_promotion("allow"),
            jax.numpy_dtype_promotion("standard"),
            jax.default_matmul_precision(None),
        ):
            traced = jax.jit(functools.partial(function, *static), keep_unused=True).trace(*shapes)
            return mlir.module_to_bytecode(traced.lower(lowering_platforms=("cpu",)).compiler_ir())

    # The user's trace and mesh are still in force on this thread, and are not meant for this.
    with concurrent.futures.ThreadPoolExecutor(1, thread_name_prefix="drypod") as thread:
        return thread.submit(lower).result()
