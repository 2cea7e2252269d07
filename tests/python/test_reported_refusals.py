"""drypod refuses what a TPU's compiler is reported to, and gives the size that the report does."""

import re

import pytest
from reported_refusals import REPORTS, compiled


@pytest.mark.parametrize(
    "report",
    [pytest.param(r, marks=pytest.mark.drypod(f"{r.chip}:1"), id=r.name) for r in REPORTS],
)
def test_reported_refusal(report):
    findings = compiled(*report.make())
    assert "error" in [finding["severity"] for finding in findings]
    if report.scoped_mib:
        # A report on a gradient does not say which of its kernels had the size.
        sizes = (re.search(r"needs (about )?([\d.]+) MiB", f["message"])[2] for f in findings)
        assert pytest.approx(report.scoped_mib, rel=0.15) in list(map(float, sizes))
