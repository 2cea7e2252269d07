"""A compute call must agree with what the inits and reconfigurations before it have set."""

import pytest
from tile_kit import buffer, kernel, random, run, tiled

FORMATS = {0: "Float16_b", 1: "Bfp8_b", 2: "Float16_b", 3: "Float16", 16: "Float16_b", 17: "Bfp8_b"}
CURRENT, OLD = "api/compute", "compute_kernel_api"
COPY = "compute_kernel_hw_startup(0, 16); copy_init(0);"
ADD = "compute_kernel_hw_startup(0, 2, 16); add_init(0, 2);"
SUM = "<PoolType::SUM, ReduceDim::REDUCE_COL>"

# What comes first, the repair, the call at fault, and a part of the message.
FAULTS = {
    "another format in source A": (
        COPY, "reconfig_data_format_srca(0, 1);", "copy_tile(1, 0, 0);",
        "source A is set for Float16_b, and circular buffer 1 holds Bfp8_b"),
    "another format in source B": (
        ADD, "reconfig_data_format(0, 1);", "add_tiles(0, 1, 0, 0, 0);", "source B is set for"),
    "another format in the packer": (
        COPY, "pack_reconfig_data_format(17);", "pack_tile(0, 17);", "the packer is set for"),
    "a matmul's first factor goes to source B": (
        "compute_kernel_hw_startup(0, 0, 16); reconfig_data_format_srca(1); matmul_init(1, 1);",
        "reconfig_data_format<SrcOrder::Reverse>(1, 0); reconfig_data_format_srca(1);",
        "matmul_tiles(1, 1, 0, 0, 0);", "source B is set for"),
    "a reconfiguration from the wrong old buffer": (
        "compute_kernel_hw_startup(1, 16); copy_init(0); reconfig_data_format_srca(2, 0);",
        "reconfig_data_format_srca(1, 0);", "copy_tile(0, 0, 0);", "source A is set for Bfp8_b"),
    "a reconfiguration on the wrong processor": (
        COPY + "MATH(pack_reconfig_data_format(17));", "PACK(pack_reconfig_data_format(17));",
        "pack_tile(0, 17);", "the packer is set for"),
    "a copy after a sum": (
        ADD, "copy_init(0);", "copy_tile(0, 0, 0);", "a copy follows the init of an addition"),
    "another arithmetic": (
        ADD, "mul_init(0, 2);", "mul_tiles(0, 2, 0, 0, 0);", "a multiplication follows"),
    "another broadcast": (
        ADD + "add_bcast_cols_init(0, 2);", "add_bcast_rows_init(0, 2);",
        "add_tiles_bcast_rows(0, 2, 0, 0, 0);", "a row follows the init of an addition that"),
    "a transpose after a copy": (
        COPY, "transpose_init(0);", "transpose_tile(0, 0, 0);", "a transpose follows"),
    "a reduction after a matmul": (
        ADD + "matmul_init(0, 2);", f"reduce_init{SUM}(0, 2, 16);",
        f"reduce_tile{SUM}(0, 2, 0, 0, 0);", "a reduction follows the init of a matmul"),
    "a tile after an untilize": (
        COPY + "pack_untilize_init<1>(0, 16);", "pack_untilize_uninit(16);", "pack_tile(0, 16);",
        "is set up for rows"),
    "rows with no init": (
        COPY, "pack_untilize_dest_init<1>(16);", "pack_untilize_dest<1>(16);",
        "is set up for tiles"),
}  # fmt: skip


def run_lines(start, call, *options, paths=CURRENT):
    """The call is on line 2."""
    source = (
        f'#include "{paths}/reduce.h"\n#line 1\nvoid kernel_main() {{ {start} acquire_dst();\n'
        f"{call}\nrelease_dst(); }}"
    )
    text = "".join(buffer(index, name) for index, name in FORMATS.items())
    x = tiled(random(32, 32))
    return run(text + kernel("compute", source=source), {"x": x}, {"y": x}, *options)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_that_disagrees_is_an_error(fault):
    start, repair, call, message = FAULTS[fault]
    error = run_lines(start, call).error("broken-promise")
    assert message in error["message"]
    assert [site["stack"][0]["line"] for site in error["sites"]] == [2]
    run_lines(start + repair, call).clean()


@pytest.mark.parametrize(
    ("start", "call", "message"),
    [
        ("copy_init(0);", "copy_tile(0, 0, 0);", "nothing has given source A a format"),
        ("compute_kernel_hw_startup(0, 16);", "copy_tile(0, 0, 0);", "a copy has no init"),
        (COPY, "copy_tile(3, 0, 0);", "circular buffer 3 holds Float16"),
    ],
)
def test_what_may_be_right_on_the_chip_is_a_warning(start, call, message):
    ending = run_lines(start, call)
    [finding] = ending.findings
    assert (ending.status, finding["severity"]) == (0, "warning")
    assert message in finding["message"]


@pytest.mark.parametrize(("paths", "count"), [(OLD, 0), (CURRENT, 2)])
def test_only_the_old_release_starts_the_units_in_an_init(paths, count):
    ending = run_lines("pack_untilize_init<1>(0, 16);", "add_init(0, 0); add_tiles(0, 0, 0, 0, 0);",
                       paths=paths)  # fmt: skip
    assert (ending.status, len(ending.findings)) == (0, count)


def test_checks_off_reports_none_of_it():
    run_lines(ADD, "copy_tile(1, 0, 0);", "--checks", "off").clean()
