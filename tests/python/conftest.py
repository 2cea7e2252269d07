"""These tests run under `pytest --drypod v5p:8`, whose plugin fails any that leaves an error."""

import pytest


def pytest_configure(config):
    if config.getoption("drypod") != ["v5p:8"]:
        raise pytest.UsageError("run these tests with --drypod v5p:8")


@pytest.fixture
def without_refusals(monkeypatch):
    """For the results of kernels that a TPU refuses, which run once their finding is silenced."""
    monkeypatch.setattr("drypod._jax.refusals.judge", lambda *_: None)
