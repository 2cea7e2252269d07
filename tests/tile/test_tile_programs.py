"""The program format, the compiler and its cache, and what they refuse."""

import os

import numpy as np
import pytest
from tile_kit import buffer, kernel, random, run, run_text, tile_order, tiled

EMPTY = "void kernel_main() {}"
WORD = {"y": np.empty(1, np.int32)}


def printed(body, *options, head="", config="reader", more="", **fields):
    source = f'#include "debug/dprint.h"\n{head}\nvoid kernel_main() {{ {body} }}'
    ending = run(more + kernel(config, source=source, **fields), {}, WORD, *options)
    ending.clean()
    return sorted(ending.stdout.splitlines())


def test_dprint_takes_streams_and_formats():
    assert printed(
        'DPRINT << "a " << -3 << " " << HEX() << 255u << " " << BF16(0x3FC0) << ENDL();'
        'DPRINT("b {} {:#06x} {:.2f}\\n", 1ull << 40, 10, 0.5f);'
    ) == ["0:(0,0):NC: a -3 ff 1.5", "0:(0,0):NC: b 1099511627776 0x000a 0.50"]


def test_dprint_shows_a_slice_of_a_tile():
    source = """#include "compute_kernel_api/common.h"
        #include "debug/dprint.h"
        namespace NAMESPACE {
        void MAIN { DPRINT_UNPACK(DPRINT << TSLICE(0, 0, SliceRange::hw0_32_16())); }
        }"""
    text = 'tensors { name: "x" shards {} } tensors { name: "y" } cbs { index: 0 tensor: "x" }'
    x = tiled(np.arange(1024, dtype=np.float32).reshape(32, 32))
    ending = run(text + kernel("compute", source=source), {"x": x}, WORD)
    assert ending.stdout.splitlines() == ["0:(0,0):TR0: 0 16", "0:(0,0):TR0: 512 528"]


def test_expressions():
    cases = {
        "1 + 2 * 3 - 8 / 3 % 2, -1, 0x10 << 1 | 1": [7, -1, 33],
        "2 < 3, 3 <= 2, 1 == 1 && !0, 0 ? 1 / 0 : 5, 1 || 1 / 0": [1, 0, 1, 5, 1],
        "2..4, ceil_div(7, 2), log2(2048), min(3, 1, 2), max(1..4)": [2, 3, 4, 4, 11, 1, 4],
        "f32(1.0), bf16(1 / 4), bf16x2(2)": [0x3F800000, 0x3E80, 0x40004000],
        "y.shape[-1], y.bytes, noc_x(1), grid_y, twice": [1, 4, 19, 8, 8],
    }
    want = [number for numbers in cases.values() for number in numbers]
    lines = printed(
        f'for (int i = 0; i < {len(want)}; ++i) DPRINT << " " << get_arg_val<int>(i);',
        more='let: "twice = 2 * y.bytes"',
        arguments=", ".join(cases),
    )
    assert list(map(int, lines[0].split()[1:])) == want


def test_each_core_has_its_own_arguments_and_globals():
    assert printed(
        'total += get_arg_val<int>(0); DPRINT << total << " " << get_arg_val<int>(1);',
        head="int total = START;",
        defines="START=${100 * cores}",
        core_ranges=["1..2, 0", "0, 3"],
        arguments="share_start(7), share(7)",
    ) == ["0:(0,3):NC: 305 2", "0:(1,0):NC: 300 3", "0:(2,0):NC: 303 2"]


def test_named_arguments_and_bindings():
    source = """#include "api/dataflow/noc.h"
        template <uint32_t base>
        TT_KERNEL void fill(uint32_t step) {
          Scratchpad<uint32_t> words(scratch::words);
          for (uint32_t i = 0; i < words.size(); ++i) words[i] = base + step * i + dfb::out;
          Noc noc;
          noc.async_write(words, TensorAccessor(tensor::out), words.size_in_bytes(), {}, {});
          noc.async_write_barrier();
        }"""
    text = 'scratch { name: "s" size: "y.bytes" }' + kernel(
        "writer",
        source=source,
        named_compile_time_args="base = 100",
        named_runtime_args="step = 2",
        bindings=["dfb::out = 5", "tensor::out = y", "scratch::words = s"],
    )
    y = run(text, {}, {"y": np.empty(4, np.int32)}).clean()["y"]
    assert list(y) == [105, 107, 109, 111]


def test_the_standard_library_floats_and_long_division():
    assert printed(
        "std::array<int, 3> a{get_arg_val<int>(0), 1, 2}; std::sort(a.begin(), a.end());"
        'DPRINT << a[2] << " " << std::sqrt(a[2] * 0.25f) << " " << (1ull << 40) / a[2] << " "'
        "       << a[2] / get_arg_val<int>(1);",
        head="#include <algorithm>\n#include <array>\n#include <cmath>",
        arguments="9, 0",
    ) == [f"0:(0,0):NC: 9 1.5 {2**40 // 9} -1"]


@pytest.mark.parametrize(
    "place",
    [
        "",
        "memory: L1",
        'shards { core_ranges: "0..2, 1" }',
        'shards { core_ranges: "0..1, 0..1" shape: "64, 64" column_major: true }',
    ],
)
@pytest.mark.parametrize("pod", ["wormhole:1", "blackhole:1"])
def test_an_accessor_finds_the_pages_wherever_they_lie(place, pod):
    source = """void kernel_main() {
          const auto x = TensorAccessor(TensorAccessorArgs<1>(), get_arg_val<uint32_t>(0));
          for (uint32_t i = 0; i < get_compile_time_arg_val(0); ++i) {
            noc_async_read_page(i, x, get_write_ptr(0) + i * 2048);
          }
          noc_async_read_barrier();
        }"""
    text = f'tensors {{ name: "x" {place} }} tensors {{ name: "y" shards {{}} }}'
    text += 'cbs { index: 0 tensor: "y" }'
    text += kernel("reader", "x.pages, x.accessor", "x.address", source=source)
    x = random(128, 96)
    y = run(text, {"x": tiled(x)}, {"y": x.ravel()}, pod=pod).clean()["y"]
    np.testing.assert_array_equal(y, tile_order(x))


def test_defines_and_paths_reach_clang_as_they_are(tmp_path):
    folder = tmp_path / "a b;$(touch ran) 'c\" \\"
    folder.mkdir()
    (folder / "value.h").write_text("constexpr const char* kValue = TEXT;")
    (folder / "-k.cpp").write_text(
        '#include "value.h"\n#include "dprint.h"\nvoid kernel_main() { DPRINT << kValue; }'
    )
    text = kernel("reader", path=str(folder / "-k.cpp"), defines='TEXT="`touch ran`; $HOME"')
    ending = run(text, {}, WORD, cwd=tmp_path)
    assert ending.stdout == "0:(0,0):NC: `touch ran`; $HOME\n", ending.stderr
    assert not list(tmp_path.rglob("ran"))


def test_the_cache_follows_content_and_spares_the_compiler(tmp_path):
    (tmp_path / "value.h").write_text("constexpr int kValue = 1;")
    source = '#include "value.h"\n#include "dprint.h"\nvoid kernel_main() { DPRINT << kValue; }'
    text = kernel("reader", path=str(tmp_path / "k.cpp"))
    (tmp_path / "k.cpp").write_text(source)
    env = {**os.environ, "DRYPOD_CACHE_DIR": str(tmp_path / "cache")}
    bare = {**env, "PATH": str(tmp_path)}

    assert "apt install clang-19 lld-19" in run(text, {}, WORD, env=bare).refusal()
    assert run(text, {}, WORD, env=env).stdout.endswith(" 1\n")
    assert run(text, {}, WORD, env=bare).stdout.endswith(" 1\n")
    (tmp_path / "value.h").write_text("constexpr int kValue = 2;")
    assert run(text, {}, WORD, env=env).stdout.endswith(" 2\n")
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-5])
    assert run(text, {}, WORD, env=env).stdout.endswith(" 2\n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (kernel("reader", source="void kernel_main() {\n int x = ; }"), ":2:10: error: expected"),
        (kernel("reader", source="void kernel_main() { eth_send(); }"), "Unsupported: eth_send"),
        (kernel("reader", source='#include "sfpi.h"'), "Unsupported: sfpi.h"),
        (kernel("reader", source="void f(); void kernel_main() { f(); }"), "Unsupported: f()"),
        (
            kernel(
                "compute", source='#include "api/compute/common.h"\nvoid MAIN { rand_tile(0); }'
            ),
            "Unsupported: void ckernel::rand_tile",
        ),
        (kernel("reader", source=""), "defines kernel_main"),
        (kernel("reader", source="int a = get_compile_time_arg_val(0);"), "more compile-time"),
        (kernel("reader", path="absent.cpp"), "absent.cpp"),
        (kernel("reader", source=EMPTY) * 2, "need the same processor of core (0,0)"),
        (kernel("reader", source=EMPTY, core_ranges="8, 0"), "outside the grid of 8 by 8"),
        (kernel("reader", "core", source=EMPTY), "only in a core's runtime arguments"),
        (kernel("reader", "y.adress", source=EMPTY), "did you mean 'y.address'"),
        (kernel("reader", "1 / 0", source=EMPTY), "divides by zero"),
        (kernel("reader", "1 << 32", source=EMPTY), "exceeds 32 bits"),
        (kernel("reader", "(" * 500, source=EMPTY), "nested too deeply"),
        (kernel("reader", source=EMPTY, defines="-o x"), "is not a name"),
        ('let: "a = a + 1"' + kernel("reader", "a", source=EMPTY), "depends on itself"),
        (f'kernels {{ source: "{EMPTY}" }}', "it needs one of reader"),
        (buffer(32, "Int32"), "no circular buffer 32"),
        (buffer(0, "Int32") * 2, "circular buffer 0 twice"),
        ('cbs { index: 0 tensor: "y" }', "'y' has no shards"),
        ("semaphores { id: 16 }", "16 semaphores"),
        ('tensors { name: "a" } tensors { name: "b" }', "it lists 2 tensor(s)"),
    ],
    ids=lambda value: value if len(value) < 36 else "",
)
def test_refusal(text, message):
    assert message in run(text, {}, WORD).refusal()


def test_l1_has_its_real_size():
    tiles = (1499136 - 100 * 1024) // 4096
    run(buffer(0, "Int32", tiles), {}, WORD).clean()
    error = run(buffer(0, "Int32", tiles + 1), {}, WORD).error("memory-exhausted")
    assert "circular buffer 0" in error["message"]


def test_each_dispatch_starts_with_zeros_in_l1():
    source = """int count;
        void kernel_main() {
          DPRINT << ++count + ++*reinterpret_cast<int*>(get_write_ptr(0) + 5000);
        }"""
    tile = 'tensors { name: "y" }' + buffer(0, "Int32") + kernel("reader", source=source)
    text = f'pod: "wormhole:1" kernels {{ name: "count" tile {{ {tile} }} }}'
    for name in "abc":
        text += f"""ops {{ dispatch {{ kernel: "count" }} on: "0"
            results {{ name: "{name}" type: "i32[1]" }} }} outputs: "{name}" """
    assert run_text(text, {}, {}).stdout == "0:(0,0):NC: 2\n" * 3


def test_page_iterators_cover_the_shards():
    source = """void kernel_main() {
          const auto y = TensorAccessor(tensor::y);
          for (const auto& page : y.shard_pages(3)) DPRINT << page.page_id() << " ";
          for (const auto& page : y.pages(7)) DPRINT << (page.noc_addr() == y.get_noc_addr(8));
        }"""
    text = 'tensors { name: "y" shards { core_ranges: "0..3, 0" shape: "64, 64" } }'
    text += kernel("reader", source=source, bindings="tensor::y = y")
    assert run(text, {}, {"y": tiled(random(96, 96))}).stdout == "0:(0,0):NC: 8 01\n"
