"""A cached binary is used only while a new compilation would give the same."""

import os
import pathlib
import shutil
from typing import Any

import numpy as np
import pytest
from tile_kit import kernel, run

PRINT = '#include "dprint.h"\nvoid kernel_main() { DPRINT << VALUE; }'
MAYBE = "#if __has_include({0})\n#include {0}\n#else\n#define VALUE 1\n#endif"


class Project:
    """A kernel in src/, with first/ and second/ as its include paths."""

    def __init__(self, folder: pathlib.Path, head: str) -> None:
        self.folder = folder
        self.write("src/k.cpp", f"{head}\n{PRINT}")

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def run(self, **environment: str) -> Any:
        text = f'include_paths: ["{self.folder}/first", "{self.folder}/second"]'
        text += kernel("reader", path=str(self.folder / "src/k.cpp"))
        env = {**os.environ, "DRYPOD_LOG": "debug", **environment}
        return run(text, {}, {"y": np.empty(1, np.int32)}, env=env)

    def value(self, cache: str, **environment: str) -> int:
        ending = self.run(**environment)
        assert f"tile cache {cache} for {self.folder}/src/k.cpp" in ending.stderr
        return int(ending.stdout.split()[-1])


@pytest.mark.parametrize(
    ("head", "new_file"),
    [
        ('#include "value.h"', "first/value.h"),
        ("#include <value.h>", "first/value.h"),
        ('#include "value.h"', "src/value.h"),
        ('#define NAME "value.h"\n#include NAME', "first/value.h"),
        (MAYBE.format('"new.h"'), "second/new.h"),
        ('std::tuple<int> needs_standard_headers;\n#include "value.h"', "first/value.h"),
    ],
    ids=["quotes", "brackets", "own folder", "macro", "has_include", "standard headers"],
)
def test_a_new_header_is_compiled_in(tmp_path: pathlib.Path, head: str, new_file: str) -> None:
    project = Project(tmp_path, head)
    project.write("second/value.h", "#define VALUE 1")
    assert project.value("miss") == project.value("hit") == project.value("hit", PATH="") == 1
    project.write(new_file, "#define VALUE 2")
    assert "apt install clang" in project.run(PATH="").refusal()
    assert project.value("miss") == 2


def test_a_change_that_only_the_preprocessor_sees(tmp_path: pathlib.Path) -> None:
    project = Project(tmp_path, '#define NAME "new.h"\n' + MAYBE.format("NAME"))
    assert project.value("miss") == 1
    project.write("first/new.h", "#define VALUE 2")
    assert project.value("miss") == 2


def test_a_change_of_columns_that_the_preprocessor_hides(tmp_path: pathlib.Path) -> None:
    project = Project(tmp_path, '#include "value.h"')
    for gap in " ", "    ":
        project.write("first/value.h", f"constexpr int{gap}VALUE = 1;")
        assert project.value("miss") == 1


def test_a_file_that_the_assembler_reads(tmp_path: pathlib.Path) -> None:
    head = r'asm(".section .rodata\nVALUE: .incbin \"value.bin\"\n.text"); extern const int VALUE;'
    project = Project(tmp_path, head)
    for value in 1, 2:
        project.write("src/value.bin", f"{value:c}\0\0\0")
        assert project.value("miss") == value


@pytest.mark.parametrize("tool", ["clang++", "ld.lld", "llvm-symbolizer"])
def test_another_tool_compiles_afresh(tmp_path: pathlib.Path, tool: str) -> None:
    project = Project(tmp_path, "#define VALUE 1")
    real = shutil.which(f"{tool}-22")
    for release in "old", "newer":
        project.write(f"bin/{tool}-30", f'#!/bin/sh\n# {release}\nexec {real} "$@"')
        (tmp_path / f"bin/{tool}-30").chmod(0o700)
        assert project.value("miss", PATH=f"{tmp_path}/bin:{os.environ['PATH']}") == 1
