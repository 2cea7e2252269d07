"""Tensors from NumPy, and programs of a test's own kernels. Nothing here needs PyTorch."""

import drypod
import ml_dtypes
import numpy as np
import ttnn

TILE_BYTES = 2048
MOVER = """
#include "api/dataflow/dataflow_api.h"
void kernel_main() {
    const InterleavedAddrGen<true> in{get_arg_val<uint32_t>(0), 2048};
    const InterleavedAddrGen<true> out{get_arg_val<uint32_t>(1), 2048};
    auto* const flag = reinterpret_cast<volatile uint32_t*>(get_semaphore(0));
    const uint32_t core = get_absolute_logical_x();
    const auto at = [](uint32_t x, uint32_t address) {
        return get_noc_addr(my_x[0] - get_absolute_logical_x() + x, my_y[0], address);
    };
"""
COMPUTE = """
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary.h"
#include "api/compute/eltwise_unary/exp.h"
#include "api/compute/tile_move_copy.h"
void kernel_main() {
"""
READ = """
    cb_reserve_back(0, 1);
    noc_async_read(in.get_noc_addr(0), get_write_ptr(0), 2048);
    noc_async_read_barrier();
    cb_push_back(0, 1);
"""
WRITE = """
    cb_wait_front(16, 1);
    noc_async_write(get_read_ptr(16), out.get_noc_addr(0), 2048);
    noc_async_write_barrier();
    cb_pop_front(16, 1);
"""


def draw(*shape, seed=0):
    """Values that bf16 holds exactly."""
    values = np.random.default_rng(seed).uniform(-1, 1, shape)
    return values.astype(ml_dtypes.bfloat16).astype(np.float32)


def put(array, device=None, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT):
    return ttnn.Tensor(array.ravel().tolist(), array.shape, dtype, layout, device)


def get(tensor):
    return np.array(tensor.to_list(), np.float32)


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def run_kernels(x, *, reader=READ, compute=None, writer=WRITE, cores=1, prologue=""):
    """Runs the bodies on a tile `x`, and returns another. Buffers 0 and 16 hold bf16, and 1 f32."""
    grid = ttnn.CoreRangeSet([ttnn.CoreRange(ttnn.CoreCoord(0, 0), ttnn.CoreCoord(cores - 1, 0))])
    out = put(np.zeros((32, 32)), x.device())
    arguments = ttnn.RuntimeArgs()
    for core in range(cores):
        arguments[core][0] = [x.buffer_address(), out.buffer_address()]
    parts = (
        (MOVER, reader, ttnn.ReaderConfigDescriptor()),
        (MOVER, writer, ttnn.WriterConfigDescriptor()),
        (prologue + COMPUTE, compute, ttnn.ComputeConfigDescriptor()),
    )
    kernels = [
        ttnn.KernelDescriptor(
            kernel_source=head + body + "\n}\n",
            source_type=ttnn.KernelDescriptor.SourceType.SOURCE_CODE,
            core_ranges=grid,
            runtime_args=arguments,
            config=config,
        )
        for head, body, config in parts
        if body is not None
    ]
    formats = ((0, ttnn.bfloat16, 1), (1, ttnn.float32, 2), (16, ttnn.bfloat16, 1))
    buffers = [
        ttnn.CBDescriptor(
            2 * size * TILE_BYTES, grid, [ttnn.CBFormatDescriptor(index, dtype, size * TILE_BYTES)]
        )
        for index, dtype, size in formats
    ]
    semaphore = ttnn.SemaphoreDescriptor(0, core_ranges=grid, initial_value=0)
    ttnn.generic_op([x, out], ttnn.ProgramDescriptor(kernels, [semaphore], buffers))
    return out


def lines_of(finding):
    """The text of the innermost line of each site."""
    frames = [site["stack"][0] for site in finding["sites"]]
    return [read_line(frame["file"], frame["line"]) for frame in frames]


def read_line(file, number):
    with open(file) as lines:
        return list(lines)[number - 1].strip()


def only_finding():
    (finding,) = drypod.take_findings()
    return finding
