"""These tests run under `pytest --drypod v5p:8`, whose plugin fails any that leaves an error."""

import pytest


def pytest_configure(config):
    if config.getoption("drypod") != ["v5p:8"]:
        raise pytest.UsageError("run these tests with --drypod v5p:8")
