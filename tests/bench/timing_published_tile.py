"""Compares the timing model with Tenstorrent's published measurements, for docs/timing.md.

    PYTHONPATH=tests/tile python timing_published_tile.py

The kernels are the examples, which are not the tuned ones that were measured.
The matmul's L1 operands are interleaved here and sharded there. Its published rows of 8192 cubed
need more L1 than the example's blocking leaves, and the other collectives need Tenstorrent's own
library. The wormhole's DRAM efficiency is that of row T2. The sources are:

- T1, T2, T3: tenstorrent/tt-metal, tech_reports/: GEMM_FLOPS at a950cbd, Saturating_DRAM_bandwidth
  at 204168a, CCLs at 78eec65. T2 is given as 267 GB/s.
"""

import numpy as np
from tile_kit import ROOT, bf16, kernel, random, run, run_text, tiled

EXAMPLES = ROOT / "examples/tile"
OPTIONS = ("--predict", "--checks=off")


def example(name, changes):
    text = (EXAMPLES / name).read_text().replace('path: "', f'path: "{EXAMPLES}/')
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    return text


def matmul(size, fidelity):
    """The left operand and the result are in L1."""
    changes = {f'tensors {{ name: "{n}"': f'tensors {{ name: "{n}" memory: L1' for n in "ac"}
    text = example("matmul.txtpb", changes | {"HiFi4": fidelity})
    square = random(size, size)
    return run_text(text, {"a": square, "b": square}, {"c": bf16}, *OPTIONS), "multicast_matmul"


def all_gather(size):
    x = np.zeros((8, size // 32), np.float32)
    text = example("all_gather.txtpb", {})
    return run_text(text, {"x": x}, {"y": np.float32}, *OPTIONS), "ring_all_gather"


def read_dram(size, readers=12):
    source = f"""void kernel_main() {{
      const auto x = TensorAccessor(TensorAccessorArgs<1>(), get_arg_val<uint32_t>(0));
      constexpr uint32_t pages = get_compile_time_arg_val(0);
      for (uint32_t i = get_arg_val<uint32_t>(1); i < pages; i += {readers}) {{
        noc_async_read_page(i, x, get_write_ptr(0));
      }}
      noc_async_read_barrier();
    }}"""
    text = f'core_ranges: "0..{readers // 2 - 1}, 0..1" cbs {{ index: 0 like: "x" pages: "1" }}'
    text += kernel("reader", "x.pages, x.accessor", "x.address, 2 * core_x + core_y", source=source)
    return run(text, {"x": tiled(np.zeros((size // 2048, 1024), bf16))}, {}, *OPTIONS), "test"


ROWS = [
    ("T1", "512³, HiFi2", lambda: matmul(512, "HiFi2"), 13.051, False),
    ("T1", "2048³, HiFi2", lambda: matmul(2048, "HiFi2"), 218.179, False),
    ("T1", "1024³, HiFi4", lambda: matmul(1024, "HiFi4"), 46.296, False),
    ("T2", "12 cores read 24 MiB of DRAM", lambda: read_dram(24 << 20), (24 << 20) / 267e3, True),
    ("T3", "All-gather of 16 KiB on a ring of 8", lambda: all_gather(16 << 10), 17.61, False),
]


def main() -> None:
    for source, name, measure, published, is_fitted in ROWS:
        ending, kernel_name = measure()
        ending.clean()
        [row] = (each for each in ending.prediction["kernels"] if kernel_name in each["name"])
        predicted = 1e6 * row["seconds"]
        cells = [source, "wormhole", name, f"{published:,.1f}", f"{predicted:,.1f}"]
        cells += [f"{predicted / published - 1:+.1%}", "fitted" if is_fitted else ""]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
