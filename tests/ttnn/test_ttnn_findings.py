import drypod
import numpy as np
import pytest
from ttnn_kit import READ, draw, get, lines_of, only_finding, put, read_line, run_kernels

COPY = """
    compute_kernel_hw_startup(0, 16);
    {init}
    cb_wait_front(0, 1);
    tile_regs_acquire();
    {body}
    tile_regs_commit();
    cb_pop_front(0, 1);
    cb_reserve_back(16, 1);
    tile_regs_wait();
    pack_tile(0, 16);
    tile_regs_release();
    cb_push_back(16, 1);
"""
PLAIN = COPY.format(init="copy_tile_init(0);", body="copy_tile(0, 0, 0);")
VALUES = draw(32, 32)


@pytest.fixture
def x(device):
    return put(VALUES, device)


def fault_of(x, **kernels):
    with pytest.raises(RuntimeError, match=r"\[drypod:fault\]"):
        run_kernels(x, **kernels)
    return only_finding()


def test_a_race_names_the_kernels_lines_and_the_scripts(x):
    race = fault_of(
        x,
        reader=READ.replace("noc_async_read_barrier();", "") + "noc_async_read_barrier();",
        compute=PLAIN,
    )
    assert race["kind"] == "race"
    assert sorted(lines_of(race)) == [
        "copy_tile(0, 0, 0);",
        "noc_async_read(in.get_noc_addr(0), get_write_ptr(0), 2048);",
    ]
    script = race["sites"][0]["stack"][-1]
    assert read_line(script["file"], script["line"]).startswith("race = fault_of(")


def test_the_next_op_starts_clean_after_a_deadlock(x):
    deadlock = fault_of(x, reader="", compute=PLAIN)
    assert deadlock["kind"] == "deadlock"
    assert "cb_wait_front(0, 1);" in lines_of(deadlock)
    np.testing.assert_array_equal(get(run_kernels(x, compute=PLAIN)), VALUES)


@pytest.mark.parametrize(
    ("kind", "message", "body"),
    [
        (
            "uninitialized-read",
            "nothing wrote decides",
            "if (*(volatile uint32_t*)get_write_ptr(0) > 3) *flag = 1;",
        ),
        (
            "out-of-bounds",
            "more than a packet",
            "noc_async_read_one_packet(in.get_noc_addr(0), 0x100000, 32768);"
            " noc_async_read_barrier();",
        ),
        (
            "semaphore-leak",
            "write in flight",
            "noc_async_write<NOC_MAX_BURST_SIZE, true, true>(MEM_ZEROS_BASE,"
            " out.get_noc_addr(0), 64); noc_async_writes_flushed();",
        ),
        (
            "deadlock",
            "",
            "noc_async_write_multicast(MEM_ZEROS_BASE, get_noc_multicast_addr(my_x[0] + 1, my_y[0],"
            " my_x[0] + 2, my_y[0], get_write_ptr(0)), 64, 3); noc_async_write_barrier();",
        ),
        (
            "memory-exhausted",
            "stack overflows",
            "volatile uint32_t large[4096]; large[core] = 1; *flag = large[0];",
        ),
        (
            "illegal-instruction",
            "another kind of processor",
            "*(volatile uint32_t*)INSTRN_BUF_BASE = 0x02000000;",
        ),
    ],
    ids=["unwritten", "packet", "posted", "receivers", "stack", "processor"],
)
def test_faults_of_a_data_mover(x, kind, message, body):
    finding = fault_of(x, reader=body, writer=None)
    assert finding["kind"] == kind
    assert message in finding["message"]
    assert lines_of(finding)[0] == body


def test_what_nothing_wrote_is_followed_to_an_output(x):
    run_kernels(x, reader="cb_push_back(0, 1);", compute=PLAIN)
    warning = only_finding()
    assert (warning["kind"], warning["severity"]) == ("uninitialized-read", "warning")


@pytest.mark.parametrize(
    ("init", "body", "message"),
    [
        ("", "copy_tile(0, 0, 0);", "has had no init"),
        ("copy_tile_init(0);", "copy_tile(0, 0, 0); exp_tile(0);", "constant that this kernel"),
        ("add_init(0, 0);", "sub_tiles(0, 0, 0, 0, 0);", "follows the init of"),
        (
            "reconfig_data_format_srca(1); copy_tile_init(0);",
            "copy_tile(0, 0, 0);",
            "holds Float16_b, and the unpacker is set for Float32",
        ),
    ],
    ids=["none", "vector", "another", "format"],
)
def test_a_missing_init_or_reconfiguration(x, init, body, message):
    with pytest.raises(RuntimeError):
        run_kernels(x, compute=COPY.format(init=init, body=body))
    finding = next(each for each in drypod.take_findings() if each["kind"] == "broken-promise")
    assert message in finding["message"]
    assert lines_of(finding)[0] == body


def test_a_semaphore_that_moves_on_before_its_wait(x):
    body = (
        "for (uint32_t i = 1; i < 3; ++i) noc_inline_dw_write(at(0, (uint32_t)flag), i);\n"
        "noc_async_write_barrier();\n"
        "noc_semaphore_wait(flag, 1);"
    )
    race = fault_of(x, reader=body, writer=None)
    assert (race["kind"], lines_of(race)) == ("race", ["noc_semaphore_wait(flag, 1);"])


def test_a_source_that_is_reused_before_its_flush(x):
    body = (
        "auto* word = (volatile uint32_t*)get_write_ptr(0); *word = 1;\n"
        "noc_async_write(get_write_ptr(0), out.get_noc_addr(0), 64);\n"
        "*word = 2;\n"
        "noc_async_write_barrier();"
    )
    race = fault_of(x, reader=body, writer=None)
    assert (race["kind"], lines_of(race)[0]) == ("race", "*word = 2;")
