"""Counts the ops that passed, and the kernels of ttnn that they ran."""

import os
import pathlib


def pytest_terminal_summary(terminalreporter):
    def ops(outcome):
        reports = terminalreporter.stats.get(outcome, ())
        return {dict(report.user_properties).get("op") for report in reports}

    cache = pathlib.Path(os.environ["TT_METAL_CACHE"])
    kernels = {folder.name for folder in cache.glob("*/kernels/*")}
    terminalreporter.write_line(
        f"{len(ops('passed') - ops('failed'))} of {len(ops('passed') | ops('failed'))} distinct "
        f"ops passed in every case; {len(kernels)} distinct kernels have been built for this cache"
    )
