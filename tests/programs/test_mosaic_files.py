"""Mosaic modules in files, as text and as jaxlib's bytecode."""

import io

import numpy as np
import pytest
from jax._src.lib import tpu
from jaxlib.mlir import ir

PROGRAM = """
pod: "v5p:1"
kernels { name: "mine" mosaic { file: "mine.mlir" } }
ops { dispatch { kernel: "mine" } results { name: "y" type: "i32[8,128]" } on: "0" }
outputs: "y"
"""
REF = "memref<8x128xi32, #tpu.memory_space<vmem>>"
MASK, WORDS = "vector<8x128xi1>", "vector<8x128xi32>"


def storing(mask):
    literal = str(mask.tolist()).lower()
    return f""""builtin.module"() ({{ "@func.func"() ({{
      ^bb0(%y: {REF}):
        %0 = "@arith.constant"() {{value = 0 : index}} : () -> index
        %mask = "@arith.constant"() {{value = dense<{literal}> : {MASK}}} : () -> {MASK}
        %words = "@arith.extui"(%mask) : ({MASK}) -> {WORDS}
        "@tpu.vector_store"(%words, %y, %0, %0)
          {{operandSegmentSizes = array<i32: 1, 1, 2, 0>, strides = array<i32>}}
          : ({WORDS}, {REF}, index, index) -> ()
        "@func.return"() : () -> ()
      }}) {{dimension_semantics = [], scratch_operands = 0}} : () -> ()
    }}) {{stable_mosaic.version = 15}} : () -> ()""".replace('"@', '"stable_mosaic.')


def as_bytecode(text):
    out = io.BytesIO()
    with ir.Context() as context:
        context.allow_unregistered_dialects = True
        tpu.register_dialect(context)
        ir.Module.parse(text).operation.write_bytecode(out, desired_version=0)
    return out.getvalue()


@pytest.mark.parametrize("form", [str.encode, as_bytecode])
@pytest.mark.parametrize("density", [0, 0.5, 1])
def test_a_constant_mask_keeps_its_bits(desk, form, density):
    mask = np.random.default_rng(0).random((8, 128)) < density
    (desk.folder / "mine.mlir").write_bytes(form(storing(mask)))
    [y] = desk.run(desk.write(PROGRAM), {}, ["y"])
    np.testing.assert_array_equal(y, mask)


def test_damaged_bytecode_never_crashes_the_command(desk):
    whole = as_bytecode(storing(np.eye(8, 128, dtype=bool)))
    endings = []
    for place in range(4, len(whole), 9):
        (desk.folder / "mine.mlir").write_bytes(whole[:place] + b"\x10" + whole[place + 1 :])
        endings.append(desk.attempt(desk.write(PROGRAM), {}, ["y"]))
    assert {ended.returncode for ended in endings} <= {0, 1, 2}
    # Only a crash or a hang of the reader gives this message.
    assert any("its bytecode is damaged" in ended.stderr for ended in endings)
