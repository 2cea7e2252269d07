"""A program that takes the logarithm of two tiles, on each of two Wormholes."""

import numpy as np
from tile_kit import bf16

FILES = {
    "log.txtpb": """
        pod: "wormhole:2"
        kernels {
          name: "log"
          tile {
            core_ranges: "0, 0"
            tensors { name: "x" }
            tensors { name: "y" }
            cbs { index: 0 like: "x" pages: "2" }
            cbs { index: 16 like: "y" pages: "2" }
            kernels { path: "reader.cpp" reader {} runtime_args: "x.address" }
            kernels { path: "compute.cpp" compute {} }
            kernels { path: "writer.cpp" writer {} runtime_args: "y.address" }
          }
        }
        meshes { name: "both" chips: "all" }
        inputs {
          name: "x" type: "bf16[4, 32, 32]" encoding: "tiled_32x32"
          on: "both" split: ["chips", "", ""]
        }
        ops {
          dispatch { kernel: "log" }
          operands: "x"
          results {
            name: "y" type: "bf16[4, 32, 32]" encoding: "tiled_32x32" split: ["chips", "", ""]
          }
        }
        outputs: "y"
        """,
    "reader.cpp": """
        __attribute__((noinline)) void fetch(uint32_t page) {
          const InterleavedAddrGen<true> x{get_arg_val<uint32_t>(0), 2048};
          noc_async_read_page(page, x, get_write_ptr(0));  // read
          noc_async_read_barrier();  // barrier
        }
        void kernel_main() {
          for (uint32_t page = 0; page < 2; ++page) {
            cb_reserve_back(0, 1);
            fetch(page);  // call
            cb_push_back(0, 1);  // push
          }
          noc_async_full_barrier();
        }
        """,
    "compute.cpp": """
        #include "api/compute/common.h"
        void kernel_main() {
          init_sfpu(0, 16);
          log_tile_init();
          for (uint32_t page = 0; page < 2; ++page) {
            cb_wait_front(0, 1);  // wait
            acquire_dst();
            copy_tile(0, 0, 0);  // unpack
            log_tile(0);
            cb_pop_front(0, 1);
            cb_reserve_back(16, 1);
            pack_tile(0, 16);  // pack
            release_dst();
            cb_push_back(16, 1);
          }
        }
        """,
    "writer.cpp": """
        void kernel_main() {
          const InterleavedAddrGen<true> y{get_arg_val<uint32_t>(0), 2048};
          for (uint32_t page = 0; page < 2; ++page) {
            cb_wait_front(16, 1);  // await result
            noc_async_write_page(page, y, get_read_ptr(16));  // write
            noc_async_write_barrier();
            cb_pop_front(16, 1);
          }
        }
        """,
}


def write(folder, *, without=None, tiles=(1, 2, 3, 4)):
    """Leaves out the line with that comment. Returns the arguments that run it in the folder."""
    for name, text in FILES.items():
        lines = ["" if line.endswith(f"// {without}") else line for line in text.split("\n")]
        (folder / name).write_text("\n".join(lines))
    np.save(folder / "x.npy", np.repeat(tiles, 32 * 32).reshape(4, 32, 32).astype(bf16))
    return ["log.txtpb", "--input", "x=x.npy", "--output", "y=y.npy"]
