"""Turns XLA's collectives into dispatches, after the partitioner has made the last of them.

That is done to all of them in a job of several hosts, so that they cross on drypod's transport. On
one host it is done where chips might not all arrive: in a branch, or in a loop whose length depends
on data. XLA would wait there for ever, and drypod reports a deadlock.

A dispatch only moves bytes. A reduction gathers its terms, and each chip adds them in the order of
the group, so all get the same bits. XLA:CPU has already put the dimension that is gathered or
scattered outermost. Failures are deferred to one checkpoint at the end of the module.
"""

import dataclasses
import json
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from drypod._jax import backend, kernel_calls, modules, transformations
from drypod._xla import hlo

_OPCODES = ("all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter")
# Below this many bytes, one dispatch that gathers all terms costs less than two that split them.
_LEAST_SCATTERED_BYTES = 1 << 16

_Value = tuple[str, hlo.Array]


def request_routing(module: Any, job: backend.Job, devices: Sequence[Any]) -> None:
    """Marks a StableHLO module, if XLA's compiler is to pass it to `_route`."""
    if len(devices) == 1:
        return
    is_all = job.session.pod["hosts"] > 1
    if not is_all and not _may_diverge(module):
        return
    request = f"{job.number}/{len(devices)}/{'all' if is_all else 'conditional'}"
    transformations.request(module, _route, request)


def _may_diverge(module: Any) -> bool:
    """Chips can disagree on a branch or a loop only inside a `shard_map`."""
    calls = modules.CallGraph(module)
    manual = calls.ops["sdy.manual_computation"]
    control_flow = list(calls.reached_from(manual, "stablehlo.case", "stablehlo.while"))
    return any(True for _ in calls.reached_from(control_flow, *kernel_calls.XLA_COLLECTIVES))


def _route(text: str, request: str) -> str | None:
    job, mesh_size, extent = request.split("/")
    return _Router(hlo.Module(text), int(job), int(mesh_size)).route(extent == "all")


def _find_at_risk(
    module: hlo.Module,
    computation: str,
    loop: str = "",
    is_open: bool = False,
    is_branch: bool = False,
) -> Iterator[tuple[str, str | None]]:
    """Yields the collectives in branches and in loops of unknown length, and their conditionals.

    A TPU pairs collectives by their order, so chips in different branches still meet if they do the
    same there. Those and the conditionals come with the name of their innermost loop or call.
    """
    for op in module.computations[computation].values():
        inside = [
            found
            for callee in (op.callees if op.opcode in ("call", "conditional", "while") else ())
            for found in _find_at_risk(
                module,
                callee,
                loop if op.opcode == "conditional" else op.name,
                is_open
                or is_branch
                or (op.opcode == "while" and "known_trip_count" not in op.attributes),
                op.opcode == "conditional",
            )
        ]
        yield from inside
        if (op.opcode == "conditional" and inside) or (op.opcode in _OPCODES and is_branch):
            yield op.name, loop
        elif op.opcode in _OPCODES and is_open:
            yield op.name, None


class _Router:
    def __init__(self, module: hlo.Module, job: int, mesh_size: int) -> None:
        self._module = module
        self._job = job
        self._mesh_size = mesh_size
        self._at_risk = dict(_find_at_risk(module, module.entry))

    def route(self, routes_all: bool) -> str | None:
        """Returns the module's new text, or None if it has nothing to route."""
        lines = list(self._module.lines)
        for body in self._module.computations.values():
            # A computation must stand before those that call it.
            header = next(iter(body.values())).line - 1
            previous: hlo.Instruction | None = None
            for op in body.values():
                writer = hlo.Writer(f"{op.name}.step")
                fusions: list[str] = []
                # Those that pair by order must run in order.
                is_ordered = self._at_risk.get(op.name) is not None
                after = previous if is_ordered else None
                if op.opcode in _OPCODES and (routes_all or op.name in self._at_risk):
                    inputs = [(name, body[name].arrays[0]) for name in op.operands]
                    inputs = [_delay(writer, value, after, fusions) for value in inputs]
                    self._expand(writer, op, inputs, fusions)
                elif after:
                    choice = op.operands[0]
                    delayed, _ = _delay(writer, (choice, body[choice].arrays[0]), after, fusions)
                    writer.lines.append(lines[op.line].replace(f"(%{choice},", f"(%{delayed},", 1))
                previous = op if is_ordered else previous
                if writer.lines:
                    lines[op.line] = "\n".join(writer.lines)
                    lines[header] = "\n".join([*fusions, lines[header]])
        if lines == self._module.lines:
            return None
        entry = list(self._module.computations[self._module.entry].values())
        lines[entry[-1].line] += "\n" + self._checkpoint(next(op for op in entry if op.is_root))
        return "\n".join(lines)

    def _checkpoint(self, root: hlo.Instruction) -> str:
        """It reads the results, and so runs last."""
        writer = hlo.Writer("checkpoint")
        results = [name for name, _ in _results_of(writer, root)]
        self._call(writer, "()", results, kernel="", shared_key=0, defers_failure=0)
        return "\n".join(writer.lines)

    def _expand(
        self, writer: hlo.Writer, op: hlo.Instruction, inputs: list[_Value], fusions: list[str]
    ) -> None:
        if op.opcode == "all-to-all":
            self._move(writer, op, "all_to_all", op.type, inputs)
        else:
            results = []
            for array, operand in zip(op.arrays, inputs, strict=True):
                if op.opcode in ("all-reduce", "reduce-scatter"):
                    results.append(self._reduce(writer, op, array.type, operand, fusions))
                else:
                    movement = "all_gather" if op.opcode == "all-gather" else "permute"
                    results.append(self._move(writer, op, movement, array.type, [operand]))
            if op.type.startswith("("):
                writer.add(op.type, "tuple", *results)
        writer.rename_last(op.name, op.is_root)

    def _groups_of(self, op: hlo.Instruction) -> list[list[int]]:
        return hlo.replica_groups(op.attribute("replica_groups") or "{}", self._mesh_size)

    def _reduce(
        self,
        writer: hlo.Writer,
        op: hlo.Instruction,
        result: str,
        operand: _Value,
        fusions: list[str],
    ) -> str:
        array, members = operand[1], len(self._groups_of(op)[0])
        is_large = array.size * array.bits >= 8 * _LEAST_SCATTERED_BYTES
        scatters = op.opcode == "reduce-scatter" or (
            is_large and members > 2 and array.size % members == 0
        )
        row = hlo.Array(array.element, (array.size // members if scatters else array.size,), "{0}")
        stack = hlo.Array(array.element, (members * row.size,), "{0}")
        terms = self._move(
            writer, op, "all_to_all" if scatters else "all_gather", stack.type, [operand]
        )
        fusions.append(self._fold(f"{terms}.fold", op.callees[0], stack, row))
        total = writer.add(row.type, "fusion", terms, attributes=f"kind=kLoop, calls=%{terms}.fold")
        if scatters and op.opcode == "all-reduce":
            return self._move(writer, op, "all_gather", result, [(total, row)])
        return writer.add(result, "bitcast", total)

    def _fold(self, name: str, reducer: str, stack: hlo.Array, row: hlo.Array) -> str:
        """A computation that reduces a stack's rows. Unlike `reduce`, it needs no identity."""
        writer = hlo.Writer(name)
        terms = writer.add(stack.type, "parameter", literal="0")
        total = ""
        for start in range(0, stack.size, row.size):
            where = f"slice={{[{start}:{start + row.size}]}}"
            term = writer.add(row.type, "slice", terms, attributes=where)
            total = self._apply(writer, reducer, [total, term], row.size) if total else term
        writer.add(row.type, "copy", total)
        return writer.as_computation()

    def _apply(
        self, writer: hlo.Writer, computation: str, arguments: list[str], length: int
    ) -> str:
        """Repeats the instructions of a computation on scalars, for vectors."""
        ops = self._module.computations[computation].values()
        values: dict[str, str] = {}
        for op in ops:
            vector = f"{op.arrays[0].element}[{length}]{{0}}"
            operands = [values[name] for name in op.operands]
            if op.opcode == "parameter":
                values[op.name] = arguments[int(op.arguments)]
            elif op.opcode == "constant":
                scalar = writer.add(op.type, "constant", literal=op.arguments)
                values[op.name] = writer.add(
                    vector, "broadcast", scalar, attributes="dimensions={}"
                )
            elif op.opcode in ("call", "fusion"):
                values[op.name] = self._apply(writer, op.callees[0], operands, length)
            else:
                values[op.name] = writer.add(
                    vector, op.opcode, *operands, attributes=op.attributes[2:]
                )
        return values[next(op.name for op in ops if op.is_root)]

    def _move(
        self,
        writer: hlo.Writer,
        op: hlo.Instruction,
        movement: str,
        result: str,
        inputs: list[_Value],
    ) -> str:
        stack = list(self._module.stack_of(op))
        pairs = hlo.integers(op.attribute("source_target_pairs") or "")
        collective = {
            "movement": movement,
            "bytes": sum(_bytes_of(array) for _, array in inputs),
            "groups": self._groups_of(op),
            "pairs": list(zip(pairs[::2], pairs[1::2], strict=True)),
        }
        label = None
        if (loop := self._at_risk.get(op.name)) is not None:
            earlier_calls = sum("custom-call(" in line for line in writer.lines)
            label = f"{loop} {op.opcode} {op.type} {collective} {earlier_calls}"
        return self._call(
            writer,
            result,
            [name for name, _ in inputs],
            kernel=json.dumps({"name": f"{op.opcode} of {inputs[0][1]}", "call_stack": stack}),
            collective=json.dumps(collective),
            all_reach=int(op.name not in self._at_risk),
            # Far below the keys of kernels.
            shared_key=-(1 << 32) - zlib.crc32(label.encode()) if label else 0,
            defers_failure=1,
        )

    def _call(
        self, writer: hlo.Writer, result: str, operands: list[str], **settings: int | str
    ) -> str:
        settings |= {"job": self._job, "mesh_size": self._mesh_size}
        # MLIR reads the dictionary, and shares JSON's escapes for quotes and backslashes.
        entries = ", ".join(f"{name} = {json.dumps(value)}" for name, value in settings.items())
        attributes = (
            f'custom_call_target="{kernel_calls.TARGET}", api_version=API_VERSION_TYPED_FFI, '
            f"custom_call_has_side_effect=true, backend_config={json.dumps('{' + entries + '}')}"
        )
        partition = writer.add("u32[]", "partition-id")
        return writer.add(result, "custom-call", *operands, partition, attributes=attributes)


def _results_of(writer: hlo.Writer, op: hlo.Instruction) -> list[_Value]:
    if not op.type.startswith("("):
        return [(op.name, array) for array in op.arrays if array.element != "token"]
    return [
        (writer.add(array.type, "get-tuple-element", op.name, attributes=f"index={i}"), array)
        for i, array in enumerate(op.arrays)
        if array.element != "token"
    ]


def _delay(
    writer: hlo.Writer, value: _Value, after: hlo.Instruction | None, fusions: list[str]
) -> _Value:
    """A copy that waits for another instruction. XLA:CPU orders work only by the memory it uses."""
    if after is None:
        return value
    operands = [value, *(result for result in _results_of(writer, after) if result[1].size)]
    body = hlo.Writer(f"{writer.prefix}.delay{len(writer.lines)}")
    names = [
        body.add(array.type, "parameter", literal=str(i)) for i, (_, array) in enumerate(operands)
    ]
    copy = body.add(value[1].type, "copy", names[0])
    # A fusion must use each parameter, so one element of each chooses between two equal values.
    for name, (_, array) in zip(names[1:], operands[1:], strict=True):
        flat = body.add(f"{array.element}[{array.size}]{{0}}", "bitcast", name)
        first = body.add(f"{array.element}[1]{{0}}", "slice", flat, attributes="slice={[0:1]}")
        first = body.add(f"{array.element}[]", "bitcast", first)
        choice = body.add("pred[]", "compare", first, first, attributes="direction=EQ")
        choices = dataclasses.replace(value[1], element="pred").type
        choice = body.add(choices, "broadcast", choice, attributes="dimensions={}")
        copy = body.add(value[1].type, "select", choice, copy, copy)
    fusions.append(body.as_computation())
    calls = f"kind=kLoop, calls=%{body.prefix}"
    return writer.add(
        value[1].type, "fusion", *(name for name, _ in operands), attributes=calls
    ), value[1]


def _bytes_of(array: hlo.Array) -> int:
    """XLA:CPU packs narrow elements only where the layout says so."""
    return -(-array.size * (array.bits if "E(" in array.layout else max(array.bits, 8)) // 8)
