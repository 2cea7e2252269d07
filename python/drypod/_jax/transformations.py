"""Lets Python rewrite a module's HLO in the middle of XLA:CPU's compilation, once partitioned."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax.extend.xla
from jax._src.interpreters import mlir
from jaxlib import _hlo
from jaxlib.mlir import ir

from drypod._jax import topology

_PASS = "apply-xla-transforms"
_NUMBERS_TRIED = 128
_MOST_NUMBERS = 1 << 22
# A frontend attribute of the module: the name of a rule, a space, and what to pass it.
_REQUEST = "drypod_transformation"
# Fields of HloModuleProto.
_OUTPUT_SHARDING, _PARAMETER_SHARDINGS = 12, 14

# Takes the module's text and an argument. Returns the new text, or None to change nothing.
Rule = Callable[[str, str], str | None]
_rules: dict[str, Rule] = {}
_first_number = 0
_calls = 0


def request(module: Any, rule: Rule, argument: str) -> None:
    """Marks a StableHLO module, so that compiling it calls `rule`."""
    _register()
    _rules[rule.__name__] = rule
    name = "mhlo.frontend_attributes"
    attributes = module.operation.attributes
    hints = {hint.name: hint.attr for hint in attributes[name]} if name in attributes else {}
    with module.context:
        mark = ir.StringAttr.get(f"{rule.__name__} {argument}")
        attributes[name] = ir.DictAttr.get(hints | {_REQUEST: mark})


def only(passes: Sequence[str]) -> list[tuple[str, str]]:
    """The compiler options that run these passes, and the one that calls our rules, and no other.

    A newer XLA gives that pass the next number in each compilation, and does not say which. So an
    empty module is compiled with one range of numbers after another, until a rule is called.
    """
    global _first_number

    def options(count: int) -> list[tuple[str, str]]:
        numbered = (f"{_PASS}-{_first_number + i}" for i in range(count))
        return [("xla_enable_hlo_passes_only", ",".join([*passes, _PASS, *numbered]))]

    while not _calls_rules(options(_NUMBERS_TRIED)):
        _first_number += _NUMBERS_TRIED
        if _first_number > _MOST_NUMBERS:
            raise RuntimeError("this version of XLA does not let drypod see a partitioned module")
    # Other threads may be compiling.
    return options(4 * _NUMBERS_TRIED)


def _calls_rules(options: list[tuple[str, str]]) -> bool:
    with mlir.make_ir_context():
        module = ir.Module.parse(topology.EMPTY_MODULE)
    request(module, _count_call, "")
    before = _calls
    topology.compile_on_host(module, options)
    return _calls > before


def _count_call(_text: str, _argument: str) -> None:
    global _calls
    _calls += 1


def text_of(module: Any) -> str:
    """Of an HloModule, as `hlo.Module` reads it."""
    options = _hlo.HloPrintOptions()
    options.print_large_constants = True
    options.print_operand_shape = False
    return str(module.to_string(options))


@functools.cache
def _register() -> None:
    jax.extend.xla.register_hlo_module_transformation(_transform, name=_REQUEST, platforms="cpu")


def _transform(serialized: bytes) -> bytes | None:
    if _REQUEST.encode() not in serialized:
        return None
    original = _hlo.HloModule.from_serialized_hlo_module_proto(serialized)
    text = text_of(original)
    asked = re.search(rf'{_REQUEST}="(\w+) ([^"]*)"', text)
    rewritten = asked and _rules[asked[1]](text, asked[2])
    if not rewritten:
        return None
    # The text leaves out the shardings. Protobuf merges fields that are appended to a message.
    shardings = [(_OUTPUT_SHARDING, original.spmd_output_sharding)]
    shardings += [(_PARAMETER_SHARDINGS, s) for s in original.spmd_parameters_shardings or ()]
    fields = (_field(number, s.SerializeToString()) for number, s in shardings if s is not None)
    module = _hlo.hlo_module_from_text(rewritten)
    return b"".join([module.as_serialized_hlo_module_proto(), *fields])


def _field(number: int, message: bytes) -> bytes:
    """A field of a protobuf message: its tag, its length in groups of seven bits, and its bytes."""
    length = [len(message) >> shift & 0x7F | 0x80 for shift in (0, 7, 14, 21)]
    return bytes([number << 3 | 2, *length[:-1], length[-1] & 0x7F]) + message
