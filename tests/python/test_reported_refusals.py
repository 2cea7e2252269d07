"""drypod refuses what a TPU's compiler is reported to, and gives the size that the report does."""

import re

import jax
import pytest
from reported_refusals import REPORTS, compiled

# The first draws only a warning. JAX's own tests run reshapes much like the second.
MISSED = ("transpose_of_large_blocks", "vector_reshaped_to_pairs")
# JAX 0.12 lowers these to other kernels.
REPAIRED_IN_JAX = (
    "bfloat16_matmul_at_highest_precision",
    "mixed_matmul_at_highest_precision",
    "splash_attention_in_one_block",
)


@pytest.mark.parametrize(
    "report",
    [pytest.param(r, marks=pytest.mark.drypod(f"{r.chip}:1"), id=r.name) for r in REPORTS],
)
def test_reported_refusal(report):
    if report.name in REPAIRED_IN_JAX and jax.__version_info__ >= (0, 12):
        pytest.skip("this JAX no longer makes the kernel that was refused")
    findings = compiled(*report.make())
    is_refused = "error" in [finding["severity"] for finding in findings]
    assert is_refused == (report.name not in MISSED)
    if report.scoped_mib:
        # A report on a gradient does not say which of its kernels had the size.
        sizes = (re.search(r"needs (about )?([\d.]+) MiB", f["message"])[2] for f in findings)
        assert pytest.approx(report.scoped_mib, rel=0.15) in list(map(float, sizes))
