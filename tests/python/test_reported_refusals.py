"""drypod refuses what a TPU's compiler is reported to, and gives the size that the report does."""

import re

import pytest
from reported_refusals import REPORTS, compiled

# The first draws only a warning. JAX's own tests run reshapes much like the second.
MISSED = ("transpose_of_large_blocks", "vector_reshaped_to_pairs")


@pytest.mark.parametrize(
    "report",
    [pytest.param(r, marks=pytest.mark.drypod(f"{r.chip}:1"), id=r.name) for r in REPORTS],
)
def test_reported_refusal(report):
    findings = compiled(*report.make())
    is_refused = "error" in [finding["severity"] for finding in findings]
    assert is_refused == (report.name not in MISSED)
    if report.scoped_mib:
        # A report on a gradient does not say which of its kernels had the size.
        sizes = (re.search(r"needs (about )?([\d.]+) MiB", f["message"])[2] for f in findings)
        assert pytest.approx(report.scoped_mib, rel=0.15) in list(map(float, sizes))
