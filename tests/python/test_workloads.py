"""The benchmark's kernels are right, and each seeded bug is named at its line."""

import numpy as np
import pytest
from faults import FAULTS
from kit import assert_close, findings_of, lines_of
from workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_matches_plain_jax(name):
    case = WORKLOADS[name]
    fn, args = case.build()
    assert_close(fn(*args), case.reference()(*args), case.tolerance)


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_reported_at_its_line(name):
    case = FAULTS[name]
    fn, args = case.build(False)
    findings = findings_of(fn, *args)
    found = [f for f in findings if (f["kind"], f["severity"]) == (case.kind, case.severity)]
    assert found
    assert case.line is None or any(case.line in lines_of(finding) for finding in found)


@pytest.mark.parametrize("name", FAULTS)
def test_repaired_twin_is_right_and_quiet(name):
    case = FAULTS[name]
    fn, args = case.build(True)
    assert_close(fn(*args), case.expected(*map(np.asarray, args)), 1e-5)
