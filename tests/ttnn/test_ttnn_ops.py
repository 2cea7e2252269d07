import drypod
import numpy as np
import pytest
import ttnn
from test_ttnn_findings import COPY
from ttnn_kit import draw, get, put, relative_error, run_kernels

A, B = draw(64, 96, seed=1), draw(96, 64, seed=2)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("op", "expected", "tolerance"),
    [
        (lambda a, b: ttnn.matmul(a, b), A @ B, 0.02),
        (lambda a, b: ttnn.exp(a), np.exp(A), 0.005),
        (lambda a, b: ttnn.softmax(a, dim=-1), softmax(A), 0.03),
        (lambda a, b: ttnn.transpose(b, 0, 1), B.T, 0),
        (lambda a, b: ttnn.tilize(ttnn.untilize(a)), A, 0),
        (lambda a, b: ttnn.typecast(ttnn.typecast(a, ttnn.bfloat8_b), ttnn.float32), A, 0.01),
    ],
    ids=["matmul", "exp", "softmax", "transpose", "tilize", "typecast"],
)
def test_an_op_matches_numpy(device, op, expected, tolerance):
    assert relative_error(get(op(put(A, device), put(B, device))), expected) <= tolerance
    assert drypod.take_findings() == []


def test_l1_persists_between_programs(device):
    shards = ttnn.create_sharded_memory_config(
        A.shape, ttnn.CoreGrid(y=1, x=2), ttnn.ShardStrategy.HEIGHT
    )
    kept = ttnn.to_memory_config(put(A, device), shards)
    ttnn.exp(put(A, device))
    np.testing.assert_array_equal(get(kept), A)


def test_sfpi_assigns_only_the_enabled_lanes(device):
    prologue = """
    #include "api/compute/compute_kernel_api.h"
    #ifdef TRISC_MATH
    #include "llk_math_eltwise_unary_sfpu_params.h"
    inline void piecewise() {
        for (int i = 0; i < 8; ++i) {
            sfpi::vFloat x = sfpi::dst_reg[0];
            v_if (x < -0.5f) { x = -x; }
            v_elseif (x < 0.25f && x > 0.0f) { x = x * 4.0f; }
            v_else { x = 2.0f; }
            v_endif;
            sfpi::dst_reg[0] = x;
            sfpi::dst_reg++;
        }
    }
    #endif
    """
    compute = COPY.format(
        init="copy_tile_init(0); abs_tile_init();",
        body="copy_tile(0, 0, 0);"
        " MATH((_llk_math_eltwise_unary_sfpu_params_(piecewise, 0, VectorMode::RC)));",
    )
    x = draw(32, 32)
    expected = np.select([x < -0.5, (x < 0.25) & (x > 0)], [-x, 4 * x], 2)
    result = run_kernels(put(x, device), compute=compute, prologue=prologue)
    np.testing.assert_array_equal(get(result), expected)


def test_a_profile_is_by_op(device):
    a, b = put(A, device), put(B, device)
    with drypod.profile() as profile:
        ttnn.exp(a)
        ttnn.matmul(a, b)
    kernels = {kernel["name"]: kernel for kernel in profile.prediction["kernels"]}
    assert set(kernels) == {"ttnn.exp", "ttnn.matmul"}
    assert int(kernels["ttnn.matmul"]["flops"]) == 2 * 64 * 96 * 64


def test_a_trace_runs_only_when_it_is_executed_and_on_what_its_input_then_holds(device):
    x = put(A, device)
    trace = ttnn.begin_trace_capture(device, cq_id=0)
    ttnn.add_(x, x)
    with pytest.raises(ValueError, match="cannot be read while"):
        ttnn.from_device(x)
    ttnn.end_trace_capture(device, trace, cq_id=0)
    np.testing.assert_array_equal(get(x), A)

    ttnn.copy_host_to_device_tensor(put(-A), x)
    for _ in range(2):
        ttnn.execute_trace(device, trace, cq_id=0, blocking=False)
    np.testing.assert_array_equal(get(x), -4 * A)
    ttnn.release_trace(device, trace)
    with pytest.raises(ValueError, match="released"):
        ttnn.execute_trace(device, trace)


def test_a_kernels_globals_start_as_zeros_in_every_launch(device):
    body = "static volatile uint32_t runs; if (++runs != 1) noc_semaphore_wait(flag, 1);"
    for _ in range(2):
        run_kernels(put(A, device), reader=body, writer=None)
    assert drypod.take_findings() == []
